"""Elementwise functions that are not ufuncs."""

from __future__ import annotations

import operator
from typing import Any

import numpy as np

from .. import ops
from ..graph import BOOL, Value, constant, emit, sizes
from . import numbers
from .creation import asarray
from .operands import (
    Unsupported,
    as_dtype,
    broadcast,
    computed,
    condition,
    is_python,
    layout_after,
    number,
    operand,
    promoted,
    stretch,
    trace,
    weak_dtype,
    with_shape,
)
from .registry import implements, provides
from .traced import FUNCTIONS, Kind, Traced
from .ufuncs import store_into


@implements(np.where)
def where(test: Any, *choices: Any) -> Any:
    if not choices:
        return FUNCTIONS[np.nonzero](test)
    test, (a, b) = trace(test), map(operand, choices)
    dtype = promoted(a, b)
    traced = [trace(x) for x in (a, b)]
    sides = broadcast(ops.cast(test.value, BOOL), *(ops.cast(x.value, dtype) for x in traced))
    return Traced(ops.apply("where", *sides), Kind.ARRAY, layout_after(test, *traced))


@implements(np.real)
@provides("real")
def real(x: Any) -> Traced:
    return _part(trace(x), "real")


@implements(np.imag)
@provides("imag")
def imag(x: Any) -> Traced:
    return _part(trace(x), "imag")


def _part(x: Traced, name: str) -> Traced:
    if x.dtype.kind == "c":
        part = ops.apply(name, x.value, result=x.dtype.type(0).real.dtype)
        return Traced(
            emit(ops.Detached(part, x.value, name)) if x.kind is Kind.ARRAY else part,
            x.kind,
            layout_after(x),
        )
    if x.kind is Kind.PYTHON:
        x = +x
    if name == "real":
        return x
    zero = constant(0, x.dtype)
    return Traced(stretch(zero, x.sizes, True) if x.kind is Kind.ARRAY else zero, x.kind)


@implements(np.ndarray.conj, np.ndarray.conjugate)
def conjugate(x: Traced) -> Traced:
    if x.dtype.kind != "c":
        return +x if x.kind is Kind.PYTHON else x
    result: Any = np.conjugate(x)
    return Traced(result.value, Kind.PYTHON) if x.kind is Kind.PYTHON else result


@implements(np.angle)
def angle(z: Any, deg: Any = False) -> Any:
    z = asarray(z)[()]
    radians = np.arctan2(imag(z) if z.dtype.kind == "c" else 0, real(z))
    return radians * (180 / np.pi) if deg else radians


@implements(np.sinc)
def sinc(x: Any) -> Any:
    x = np.pi * asarray(x)
    y = where(x, x, np.finfo(x.dtype).eps if x.dtype.kind == "f" else 1e-20)
    return np.sin(y) / y


def _is_infinity(is_negative: bool, x: Any) -> Any:
    x = asarray(x)
    if x.dtype.kind == "c":
        raise TypeError("the sign of a complex infinity is ambiguous")
    return x == (-np.inf if is_negative else np.inf)


implements(np.isposinf)(lambda x: _is_infinity(False, x))
implements(np.isneginf)(lambda x: _is_infinity(True, x))


def _by_parts(function: Any, z: Traced) -> Traced:
    """A function of reals, applied to each part of a complex array."""
    parts = (ops.apply(name, z.value, result=np.finfo(z.dtype).dtype) for name in ("real", "imag"))
    changed = (function(Traced(part)).value for part in parts)
    return computed(ops.apply("complex", *changed, result=z.dtype), z)


@implements(np.nan_to_num)
def nan_to_num(
    x: Any, copy: Any = True, nan: Any = 0.0, posinf: Any = None, neginf: Any = None
) -> Traced:
    x = asarray(x)
    if not all(
        y is None or (is_python(y) and promoted(y).kind != "c") for y in (nan, posinf, neginf)
    ):
        raise Unsupported("these replacements are not supported", hint="pass Python floats")

    def replace(part: Traced) -> Traced:
        largest = float(np.finfo(part.dtype).max)
        result = where(np.isnan(part), nan, part)
        result = where(part == np.inf, largest if posinf is None else posinf, result)
        return where(part == -np.inf, -largest if neginf is None else neginf, result)

    kind = x.dtype.kind
    result = _by_parts(replace, x) if kind == "c" else replace(x) if kind == "f" else x.copy("K")
    result = result if copy else store_into(x, result.value)
    return result if x.ndim else asarray(result)[()]


# Limits and rounding


def _deliver(result: Traced, out: Any) -> Traced:
    if out is not None and not np.can_cast(result.dtype, out.dtype, "same_kind"):
        raise TypeError(f"cannot cast the result from {result.dtype} to {out.dtype}")
    return result if out is None else store_into(out, result.value)


@implements(np.ndarray.clip)
def clip_method(x: Any, min: Any = None, max: Any = None, out: Any = None) -> Any:
    x = asarray(x)
    low, high = (None if limit is None else operand(limit) for limit in (min, max))
    if x.dtype.kind in "iu" and x.dtype != np.int64:
        # A Python int beyond the dtype's range is no limit at all.
        info = np.iinfo(x.dtype)
        if is_python(low) and weak_dtype(low) is int:
            low = numbers.larger(low, int(info.min))
        if is_python(high) and weak_dtype(high) is int and x.dtype != np.uint64:
            high = numbers.smaller(high, int(info.max))
    if low is None and high is None:
        return np.positive(x, out=out)
    if low is None or high is None:
        ufunc: Any = np.minimum if low is None else np.maximum
        return ufunc(x, high if low is None else low, out=out)
    operands = [x, low, high]
    dtype = promoted(*operands)
    result: Any
    result, low, high = (Traced(as_dtype(y, dtype)) for y in operands)
    if dtype.kind == "c":
        raise Unsupported("clipping complex numbers is not supported", hint="clip each part")
    if dtype.kind == "f" and not (low.ndim or high.ndim):
        # Against lone limits, NumPy leaves the sign of a zero as it is.
        result = where((result < low) | np.isnan(low), low, result)
        result = where((result > high) | np.isnan(high), high, result)
    else:
        result = np.minimum(np.maximum(result, low), high)
    return _deliver(computed(result.value, *(y for y in operands if isinstance(y, Traced))), out)


@implements(np.clip)
def clip(x: Any, *args: Any, **keywords: Any) -> Any:
    def between(a_min: Any, a_max: Any, out: Any = None) -> Any:
        return clip_method(x, a_min, a_max, out)

    has_older_names = args or "a_min" in keywords or "a_max" in keywords
    return between(*args, **keywords) if has_older_names else clip_method(x, **keywords)


@implements(np.round, np.around, np.ndarray.round)
def around(a: Any, decimals: Any = 0, out: Any = None) -> Any:
    x, decimals = asarray(a), operator.index(decimals)
    is_other_dtype = out is not None and (out.dtype, out.ndim) != (x.dtype, x.ndim)
    if x.dtype == BOOL or abs(decimals) > numbers.MOST_DECIMALS or is_other_dtype:
        raise Unsupported("this use of `round` is not supported", hint="round an array of floats")
    scale = 10.0 ** abs(decimals)

    def rounded(part: Traced) -> Any:
        if decimals == 0:
            return np.rint(part)
        return np.rint(part * scale) / scale if decimals > 0 else np.rint(part / scale) * scale

    if x.dtype.kind in "iu":
        return _deliver(+x if decimals >= 0 else rounded(x).astype(x.dtype), out)
    return _deliver(_by_parts(rounded, x) if x.dtype.kind == "c" else rounded(x), out)


# Closeness and equality


@implements(np.isclose)
def isclose(a: Any, b: Any, rtol: Any = 1e-5, atol: Any = 1e-8, equal_nan: Any = False) -> Any:
    x, y, rtol, atol = map(trace, (a, b, rtol, atol))
    if x.kind is y.kind is Kind.PYTHON:
        x = asarray(x)  # so that nothing raises as Python's own numbers do
    y = y if y.dtype.kind in "fc" else y * 1.0
    is_close = (np.less_equal(abs(x - y), atol + rtol * abs(y)) & np.isfinite(y)) | (x == y)
    return is_close | (np.isnan(x) & np.isnan(y)) if equal_nan else is_close


@implements(np.allclose)
def allclose(a: Any, b: Any, *args: Any, **keywords: Any) -> Any:
    return number(condition(isclose(a, b, *args, **keywords).all()), BOOL)


@implements(np.array_equal)
def array_equal(a1: Any, a2: Any, equal_nan: Any = False) -> Any:
    a, b = asarray(a1), asarray(a2)
    if a.ndim != b.ndim:
        return False

    def compare() -> list[Value]:
        x, y = a, Traced(with_shape(b.value, a.sizes))
        are_equal: Any = (x == y) | (np.isnan(x) & np.isnan(y)) if equal_nan else x == y
        return [are_equal.all().value]

    same_shape = sizes.product(map(sizes.equal, a.sizes, b.sizes))
    return numbers.python(ops.cond(same_shape, compare, lambda: [constant(False)])[0])
