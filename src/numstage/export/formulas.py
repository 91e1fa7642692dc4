"""Elementwise functions with NumPy's meaning, in terms of those that a target has.

The frameworks agree with NumPy on ordinary floats. They part from it on booleans, on integer
division, powers and shifts, and on casts that lose something.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from .. import ops
from ..graph import BOOL, INT, Value, constant, emit
from ..rewrite.rules import apply
from . import special
from .target import Target

Definition = Callable[..., Value]
_FLOAT = np.dtype(float)
_LN2 = math.log(2)
_COMPARISONS = ("less", "less_equal", "greater", "greater_equal", "equal", "not_equal")
_LOGICAL = ("logical_and", "logical_or", "logical_xor", "logical_not")
OF_BOOLEANS = {
    **dict.fromkeys(("add", "maximum", "fmax", "bitwise_or"), "logical_or"),
    **dict.fromkeys(("multiply", "minimum", "fmin", "bitwise_and"), "logical_and"),
    "bitwise_xor": "logical_xor",
    "invert": "logical_not",
}


def exact_cast(x: Value, dtype: np.dtype[Any]) -> Value:
    if dtype == BOOL and x.dtype != BOOL:
        return apply("not_equal", x, 0)
    if x.dtype.kind == "c" and dtype.kind != "c":
        x = ops.apply("real", x, result=np.finfo(x.dtype).dtype)
    return ops.cast(x, dtype)


class Functions:
    """`f.name(*operands)` emits NumPy's function. `apply` emits the target's, as it stands."""

    def __init__(self, target: type[Target]) -> None:
        self.native = target.functions

    def __getattr__(self, function: str) -> Definition:
        def call(*operands: Any) -> Value:
            typed = operands[function == "where" :]
            dtype = next(x.dtype for x in reversed(typed) if isinstance(x, Value))
            inputs = tuple(x if isinstance(x, Value) else constant(x, dtype) for x in operands)
            found = self.definition(function, inputs)
            return found(self, *inputs) if found else apply(function, *inputs)

        return call

    def definition(self, function: str, inputs: tuple[Value, ...]) -> Definition | None:
        """None where the target's own function is right, or there is nothing to offer instead."""
        kinds = {x.dtype.kind for x in inputs}
        if function in _LOGICAL and kinds != {"b"}:
            return lambda f, *xs: apply(function, *(exact_cast(x, BOOL) for x in xs))
        if kinds == {"b"} and function in OF_BOOLEANS:
            return lambda f, *xs: apply(OF_BOOLEANS[function], *xs)
        if kinds == {"b"} and function not in (*_LOGICAL, "where", "equal", "not_equal"):
            return lambda f, *xs: getattr(f, function)(*(ops.cast(x, INT) for x in xs))
        if kinds == {"i", "u"} and function in _COMPARISONS:
            return lambda f, a, b: _compare_mixed(function, a, b)
        if kinds <= {"i", "u"} and function in _OF_INTEGERS:
            return _OF_INTEGERS[function]
        if kinds == {"c"} and function in _OF_COMPLEXES:
            return _OF_COMPLEXES[function]
        if function in self.native:
            return _OF_FLOATS.get(function) if kinds == {"f"} else None
        return _COMPOSED.get(function)


def _compare_mixed(function: str, a: Value, b: Value) -> Value:
    signed = a if a.dtype.kind == "i" else b
    if_negative = getattr(np, function)(*((-1, 0) if signed is a else (0, -1)))
    otherwise = apply(function, *(ops.cast(x, np.dtype(np.uint64)) for x in (a, b)))
    return apply("where", apply("less", signed, 0), if_negative, otherwise)


def _division(function: str) -> Definition:
    """Dividing by zero gives zero. The least integer over -1 wraps, where hardware would trap."""

    def divide(f: Any, a: Value, b: Value) -> Value:
        is_zero, is_minus_one = f.equal(b, 0), f.equal(b, -1 if b.dtype.kind == "i" else 0)
        result = apply(function, a, f.where(f.logical_or(is_zero, is_minus_one), 1, b))
        if function == "floor_divide":
            result = f.where(is_zero, 0, f.where(is_minus_one, f.subtract(0, a), result))
        return result

    return divide


def _integer_power(f: Any, x: Value, n: Value) -> Value:
    """By squaring, so that it wraps as NumPy's does."""
    known = getattr(n, "data", None) if not n.shape else None
    result: Value = constant(1, x.dtype)
    for bit in range(np.iinfo(n.dtype).max.bit_length() if known is None else 0):
        is_set = f.not_equal(f.bitwise_and(n, 1 << bit), 0)
        result, x = f.where(is_set, f.multiply(result, x), result), f.multiply(x, x)
    for digit in f"{max(int(known), 0):b}" if known is not None else "":
        result = f.multiply(result, result)
        result = f.multiply(result, x) if digit == "1" else result
    return result


def _shift(function: str) -> Definition:
    """A count outside the width shifts everything out."""

    def shift(f: Any, x: Value, count: Value) -> Value:
        bits = 8 * x.dtype.itemsize
        fits = f.logical_and(f.greater_equal(count, 0), f.less(count, bits))
        shifted = apply(function, x, f.where(fits, count, bits - 1))
        keeps_sign = function == "right_shift" and x.dtype.kind == "i"
        return shifted if keeps_sign else f.where(fits, shifted, 0)

    return shift


def _gcd(f: Any, a: Value, b: Value) -> Value:
    """A target's own may never end for the least integer, whose divisors are the powers of two."""
    if a.dtype.kind == "u":
        return apply("gcd", a, b)
    least, bits = np.iinfo(a.dtype).min, f.bitwise_or(a, b)
    is_least = f.logical_or(f.equal(a, least), f.equal(b, least))
    usual = apply("gcd", f.where(is_least, 0, a), f.where(is_least, 0, b))
    return f.where(is_least, f.bitwise_and(bits, f.negative(bits)), usual)


def _multiply_overflows(f: Any, a: Value, b: Value) -> Value:
    """A product that wraps is out by 2**64 or more, which no rounding can hide."""
    rounded = f.multiply(ops.cast(a, _FLOAT), ops.cast(b, _FLOAT))
    return f.greater(f.absolute(f.subtract(rounded, ops.cast(f.multiply(a, b), _FLOAT))), 2.0**63)


def _by_size(f: Any, a: Value, b: Value) -> tuple[Value, Value]:
    """At a tie each has its own derivative, which `maximum` and `minimum` do not promise."""
    is_first = f.greater(a, b)
    return f.where(is_first, a, b), f.where(is_first, b, a)


def _logaddexp(f: Any, a: Value, b: Value) -> Value:
    large, small = _by_size(f, a, b)
    gap = f.where(f.isinf(large), f.minimum(small, 0), f.subtract(small, large))
    return f.add(large, f.log1p(f.exp(gap)))


def _hypot(f: Any, a: Value, b: Value) -> Value:
    large, small = _by_size(f, f.absolute(a), f.absolute(b))
    ratio = f.divide(small, f.where(f.equal(large, 0), 1, large))
    length = f.multiply(large, f.sqrt(f.add(1, f.square(ratio))))
    return f.where(f.logical_or(f.isinf(a), f.isinf(b)), np.inf, length)


def _signbit(f: Any, x: Value) -> Value:
    return f.logical_or(f.less(x, 0), f.less(f.divide(1, x), 0))


def _frexp_exponent(f: Any, x: Value) -> Value:
    """The logarithm may round across an integer, which two comparisons put right."""
    size = f.absolute(ops.cast(x, _FLOAT))
    size = f.where(f.logical_and(f.isfinite(size), f.greater(size, 0)), size, 0.5)
    guess = f.floor(f.log2(size))
    reached = (ops.cast(f.greater_equal(size, f.exp2(f.add(guess, k))), _FLOAT) for k in (0, 1))
    return f.add(guess, f.add(*reached))


def _frexp_mantissa(f: Any, x: Value) -> Value:
    return f.multiply(
        f.divide(ops.cast(x, _FLOAT), f.exp2(f.subtract(_frexp_exponent(f, x), 1))), 0.5
    )


def _of_parts(test: str, joined: str) -> Definition:
    def both(f: Any, z: Value) -> Value:
        parts = (ops.apply(part, z, result=np.finfo(z.dtype).dtype) for part in ("real", "imag"))
        return apply(joined, *(apply(test, x) for x in parts))

    return both


def _reciprocal(f: Any, x: Value) -> Value:
    with np.errstate(all="ignore"):
        of_zero = np.reciprocal(x.dtype.type(0))
    return f.where(f.equal(x, 0), of_zero, f.where(f.equal(f.absolute(x), 1), x, 0))


def _floor_divide(f: Any, a: Value, b: Value) -> Value:
    """NumPy's steps. To round the quotient first would make `1 // 0.1` ten and not nine."""
    a, b = emit(ops.Stop(a)), emit(ops.Stop(b))
    rest = f.fmod(a, b)
    is_past = f.logical_and(f.not_equal(rest, 0), f.not_equal(f.less(b, 0), f.less(rest, 0)))
    whole = f.subtract(f.rint(f.divide(f.subtract(a, rest), b)), ops.cast(is_past, a.dtype))
    return f.where(f.equal(b, 0), f.divide(a, b), whole)


def _scale(zeros: int) -> Definition:
    """A product that is zero if one of its first factors is, even against NaN or infinity.

    Any other zero must stay a product, for the sake of its derivative.
    """

    def scale(f: Any, *factors: Value) -> Value:
        is_zero = functools.reduce(f.logical_or, (f.equal(x, 0) for x in factors[:zeros]))
        is_spoilt = f.logical_and(is_zero, f.isnan(f.multiply(*factors)))
        return f.where(is_spoilt, 0, f.multiply(*factors))

    return scale


_OF_INTEGERS: dict[str, Definition] = {
    **dict.fromkeys(("floor", "ceil", "trunc", "conjugate", "real"), lambda f, x: x),
    **dict.fromkeys(("isnan", "isinf"), lambda f, x: constant(False)),
    **{name: _division(name) for name in ("floor_divide", "remainder", "fmod")},
    **{name: _shift(name) for name in ("left_shift", "right_shift")},
    "isfinite": lambda f, x: constant(True),
    "absolute": lambda f, x: x if x.dtype.kind == "u" else apply("absolute", x),
    "negative": lambda f, x: f.subtract(0, x),
    "sign": lambda f, x: f.where(f.greater(x, 0), 1, f.negative(ops.cast(f.less(x, 0), x.dtype))),
    "reciprocal": _reciprocal,
    "fmax": lambda f, a, b: f.maximum(a, b),
    "fmin": lambda f, a, b: f.minimum(a, b),
    "power": _integer_power,
    "gcd": _gcd,
    "lcm": lambda f, a, b: f.multiply(f.absolute(f.floor_divide(a, f.gcd(a, b))), f.absolute(b)),
    "add_overflows": lambda f, a, b: f.not_equal(f.less(f.add(a, b), a), f.less(b, 0)),
    "subtract_overflows": lambda f, a, b: f.not_equal(f.greater(f.subtract(a, b), a), f.less(b, 0)),
    "multiply_overflows": _multiply_overflows,
}
_OF_FLOATS: dict[str, Definition] = {**special.CORRECTED, "floor_divide": _floor_divide}
_OF_COMPLEXES = {
    "isnan": _of_parts("isnan", "logical_or"),
    "isinf": _of_parts("isinf", "logical_or"),
    "isfinite": _of_parts("isfinite", "logical_and"),
}
_COMPOSED: dict[str, Definition] = {
    **special.COMPOSED,
    **dict.fromkeys(("deg2rad", "radians"), lambda f, x: f.multiply(x, math.pi / 180)),
    **dict.fromkeys(("rad2deg", "degrees"), lambda f, x: f.multiply(x, 180 / math.pi)),
    "positive": lambda f, x: x,
    "fabs": lambda f, x: f.absolute(x),
    "square": lambda f, x: f.multiply(x, x),
    "float_power": lambda f, a, b: f.power(a, b),
    "trunc": lambda f, x: f.where(f.less(x, 0), f.ceil(x), f.floor(x)),
    "cbrt": lambda f, x: f.copysign(f.power(f.absolute(x), 1 / 3), x),
    "exp2": lambda f, x: f.power(2, x),
    "log2": lambda f, x: f.divide(f.log(x), _LN2),
    "log10": lambda f, x: f.divide(f.log(x), math.log(10)),
    "fmax": lambda f, a, b: f.where(f.logical_or(f.greater_equal(a, b), f.isnan(b)), a, b),
    "fmin": lambda f, a, b: f.where(f.logical_or(f.less_equal(a, b), f.isnan(b)), a, b),
    "copysign": lambda f, a, b: f.where(f.equal(f.signbit(a), f.signbit(b)), a, f.negative(a)),
    "heaviside": lambda f, x, half: f.where(f.equal(x, 0), half, f.maximum(f.sign(x), 0)),
    "logaddexp2": lambda f, *xs: f.divide(f.logaddexp(*(f.multiply(x, _LN2) for x in xs)), _LN2),
    "scale": _scale(1),
    "scale_both": _scale(2),
    "signbit": _signbit,
    "frexp_exponent": _frexp_exponent,
    "frexp_mantissa": _frexp_mantissa,
    "hypot": _hypot,
    "logaddexp": _logaddexp,
}
