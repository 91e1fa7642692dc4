"""Python's numeric built-ins and the `math` module."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from .. import ops
from ..graph import BOOL, INT, Size, Value, constant, emit, sizes
from .numbers import python, refuse_overflow, whole
from .operands import (
    DTYPES,
    FLOAT,
    Series,
    Unsupported,
    as_dtype,
    condition,
    number,
    require,
    scalar_value,
    size,
    test,
    trace,
)
from .registry import implements
from .traced import FUNCTIONS, Kind, Traced

COMPLEX = np.dtype(complex)


def _scalar(x: Any, kinds: str = "biuf") -> Value:
    if isinstance(x, (tuple, list, Series)):
        raise TypeError("a number is required")
    x = trace(x)
    if x.ndim or x.dtype.kind not in kinds:
        raise TypeError("only a real number or an array of no axes can be converted")
    return scalar_value(x)


def _real(x: Any) -> Value:
    return as_dtype(x, FLOAT) if type(x) is int else ops.cast(_scalar(x), FLOAT)


@implements(bool)
def to_bool(x: Any) -> Any:
    return number(condition(x), BOOL)


@implements(int, math.trunc)
def to_int(x: Any) -> Any:
    return whole(_scalar(x))


@implements(float)
def to_float(x: Any) -> Traced:
    return python(_real(x))


@implements(complex)
def to_complex(real: Any, imag: Any = None) -> Traced:
    if imag is None:
        return python(ops.cast(_scalar(real, "biufc"), COMPLEX))
    return python(ops.apply("complex", _real(real), _real(imag), result=COMPLEX))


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
def power(base: Any, exponent: Any) -> Any:
    return base**exponent


@implements(divmod)
def quotient_and_remainder(a: Any, b: Any) -> tuple[Any, Any]:
    return a // b, a % b


@implements(round)
def round_half_even(x: Traced, ndigits: Any = None) -> Any:
    if x.kind is Kind.ARRAY:
        raise TypeError("type numpy.ndarray doesn't define __round__ method")
    if ndigits is None:
        return _rounded("rint", x)
    if x.kind is Kind.PYTHON:
        raise Unsupported("`round` to decimals is not supported", hint="use np.round")
    return np.round(x, ndigits)


def _rounded(function: str, x: Any) -> Any:
    value = _scalar(x)
    return whole(ops.apply(function, value) if value.dtype.kind == "f" else value)


FUNCTIONS[math.floor] = functools.partial(_rounded, "floor")
FUNCTIONS[math.ceil] = functools.partial(_rounded, "ceil")


@implements(float.is_integer)
def is_integer(x: Traced) -> Any:
    return number(
        test("equal", ops.apply("floor", x.value), x.value) * test("isfinite", x.value), BOOL
    )


def _above_one(x: Value, function: str) -> Size:
    return test(function, ops.apply("absolute", x), 1)


# Where each function raises ValueError. One that `_GROWING` names may raise OverflowError.
_DOMAIN_ERRORS: dict[str, Callable[..., Size]] = {
    "sqrt": lambda x: test("less", x, 0),
    **dict.fromkeys(("log", "log2", "log10"), lambda x: test("less_equal", x, 0)),
    "log1p": lambda x: test("less_equal", x, -1),
    **dict.fromkeys(("sin", "cos", "tan"), lambda x: test("isinf", x)),
    **dict.fromkeys(("arcsin", "arccos"), lambda x: _above_one(x, "greater")),
    "arctanh": lambda x: _above_one(x, "greater_equal"),
    "arccosh": lambda x: test("less", x, 1),
    "fmod": lambda x, y: sizes.either(
        test("isinf", x) * (1 - test("isnan", y)), test("equal", y, 0) * (1 - test("isnan", x))
    ),
    "power": lambda x, y: (
        test("isfinite", x)
        * test("isfinite", y)
        * sizes.either(
            test("equal", x, 0) * test("less", y, 0),
            test("less", x, 0) * test("not_equal", ops.apply("floor", y), y),
        )
    ),
}
_GROWING = ("exp", "exp2", "expm1", "sinh", "cosh", "power")


def _math(function: str, arity: int, *args: Any) -> Traced:
    if len(args) != arity:
        raise TypeError(f"expected {arity} arguments")
    values = [_real(x) for x in args]
    if function in _DOMAIN_ERRORS:
        require(1 - _DOMAIN_ERRORS[function](*values), ValueError, "math domain error")
    result = ops.apply(function, *values)
    if function in _GROWING:
        finite = sizes.product(test("isfinite", x) for x in values)
        require(1 - test("isinf", result) * finite, OverflowError, "math range error")
    return python(result)


_SAME_NAME = """sqrt cbrt exp exp2 expm1 log2 log10 log1p sin cos tan sinh cosh tanh erf erfc fabs
    isnan isinf isfinite degrees radians"""
for _name in _SAME_NAME.split():
    FUNCTIONS[getattr(math, _name)] = functools.partial(_math, _name, 1)
for _name in ("sin", "cos", "tan", "sinh", "cosh", "tanh"):
    FUNCTIONS[getattr(math, f"a{_name}")] = functools.partial(_math, f"arc{_name}", 1)
for _name, _ufunc in (
    ("atan2", "arctan2"),
    ("pow", "power"),
    ("fmod", "fmod"),
    ("copysign", "copysign"),
):
    FUNCTIONS[getattr(math, _name)] = functools.partial(_math, _ufunc, 2)


@implements(math.log)
def log(x: Any, base: Any = None) -> Any:
    return _math("log", 1, x) if base is None else _math("log", 1, x) / _math("log", 1, base)


@implements(math.hypot)
def hypot(*coordinates: Any) -> Traced:
    first, *rest = map(_real, coordinates)
    start = first if rest else ops.apply("absolute", first)
    return python(functools.reduce(functools.partial(ops.apply, "hypot"), rest, start))


@implements(math.gcd)
def gcd(*integers: Any) -> Traced:
    values = (as_dtype(number(size(n)), INT) for n in integers)
    result = functools.reduce(functools.partial(ops.apply, "gcd"), [constant(0), *values])
    refuse_overflow(test("greater_equal", result, 0))
    return python(result)
