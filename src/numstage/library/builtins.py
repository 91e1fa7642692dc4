"""Python's numeric built-ins."""

from __future__ import annotations

import functools
import math
import operator
from typing import Any

import numpy as np

from .. import ops
from ..graph import BOOL, Value, constant, emit, sizes
from .integers import modular_power, round_to_tens
from .numbers import MOST_DECIMALS, python, whole
from .operands import (
    DTYPES,
    FLOAT,
    Series,
    Unsupported,
    as_dtype,
    condition,
    is_python,
    number,
    require,
    scalar_value,
    test,
    trace,
)
from .registry import implements
from .traced import FUNCTIONS, Kind, Traced

COMPLEX = np.dtype(complex)


def as_scalar(x: Any, kinds: str = "biuf") -> Value:
    if isinstance(x, (tuple, list, Series)):
        raise TypeError("a number is required")
    x = trace(x)
    if x.ndim or x.dtype.kind not in kinds:
        raise TypeError("only a real number or an array of no axes can be converted")
    return scalar_value(x)


def as_real(x: Any) -> Value:
    return as_dtype(x, FLOAT) if type(x) is int else ops.cast(as_scalar(x), FLOAT)


@implements(bool)
def to_bool(x: Any) -> Any:
    return number(condition(x), BOOL)


@implements(int)
def to_int(x: Any) -> Any:
    return whole(as_scalar(x))


@implements(math.trunc)
def truncate(x: Traced) -> Any:
    if not hasattr(x.python_type, "__trunc__"):
        raise TypeError(f"type {x.python_type.__name__} doesn't define __trunc__ method")
    return to_int(x)


@implements(float)
def to_float(x: Any) -> Traced:
    return python(as_real(x))


@implements(complex)
def to_complex(real: Any, imag: Any = None) -> Traced:
    if imag is None:
        return python(ops.cast(as_scalar(real, "biufc"), COMPLEX))
    return python(ops.apply("complex", as_real(real), as_real(imag), result=COMPLEX))


def _to_numpy_scalar(dtype: Any, x: Any) -> Traced:
    converted = FUNCTIONS[np.asarray](x, dtype)
    return converted if converted.ndim else Traced(scalar_value(converted), Kind.SCALAR)


for _dtype in DTYPES:
    FUNCTIONS[_dtype.type] = functools.partial(_to_numpy_scalar, _dtype)


@implements(np.ndarray.item)
def item(x: Traced) -> Any:
    require(
        sizes.equal(sizes.product(x.sizes), 1), ValueError, "can only convert an array of size 1"
    )
    value = emit(ops.Load(x.value, (0,) * x.ndim))
    if x.dtype.kind in "iu":
        return whole(value)
    return python(ops.cast(value, {"b": BOOL, "f": FLOAT, "c": COMPLEX}[x.dtype.kind]))


@implements(len)
def length(x: Traced) -> Any:
    if not x.ndim:
        raise TypeError("len() of unsized object")
    return number(x.sizes[0])


@implements(abs)
def absolute(x: Traced) -> Any:
    return x.__abs__()


@implements(pow)
def power(base: Any, exp: Any, mod: Any = None) -> Any:
    return base**exp if mod is None else modular_power(base, exp, mod)


@implements(divmod)
def quotient_and_remainder(a: Any, b: Any) -> tuple[Any, Any]:
    if is_python(a) and is_python(b):
        return a // b, a % b
    return np.divmod(a, b)


@implements(round)
def round_half_even(number: Any, ndigits: Any = None) -> Any:
    x = trace(number)
    if not hasattr(x.python_type, "__round__"):
        raise TypeError(f"type {x.python_type.__name__} doesn't define __round__ method")
    if ndigits is None:
        value = as_scalar(x)
        return whole(ops.apply("rint", value) if x.dtype.kind == "f" else value)
    if x.kind is Kind.SCALAR:
        return np.round(x, ndigits)
    decimals = operator.index(ndigits)
    if x.dtype != FLOAT:
        return +x if decimals >= 0 else round_to_tens(+x, 10**-decimals)
    if abs(decimals) > MOST_DECIMALS:
        raise Unsupported("so many decimals are not supported", hint="use `np.round`")
    return python(_round_exactly(Traced(x.value, Kind.SCALAR), decimals).value)


def _round_exactly(x: Traced, decimals: int) -> Any:
    """Python rounds the exact value, so a tie that only scaling has made is no tie."""
    scale = 10.0 ** abs(decimals)
    scaled = x * scale if decimals >= 0 else x / scale
    factor, term = (x, -scaled) if decimals >= 0 else (-scaled, x)
    lost = Traced(ops.apply("fma", factor.value, constant(scale), term.value), Kind.SCALAR)
    is_false_tie = (abs(scaled - np.rint(scaled)) == 0.5) & (lost != 0)
    nearest = np.copysign(np.where(is_false_tie, np.floor(scaled) + (lost > 0), np.rint(scaled)), x)
    return np.where(abs(scaled) < 2.0**53, nearest / scale if decimals >= 0 else nearest * scale, x)


def _rounded(function: str, x: Traced) -> Any:
    """`math.floor` or `math.ceil`, which take anything but a Python int as a float."""
    if x.kind is Kind.PYTHON and x.dtype.kind in "bi":
        return +x
    return whole(ops.apply(function, as_real(x)))


FUNCTIONS[math.floor] = functools.partial(_rounded, "floor")
FUNCTIONS[math.ceil] = functools.partial(_rounded, "ceil")


@implements(float.is_integer, np.float64.is_integer, np.float32.is_integer)
def is_integer(x: Traced) -> Any:
    return number(
        test("equal", ops.apply("floor", x.value), x.value) * test("isfinite", x.value), BOOL
    )
