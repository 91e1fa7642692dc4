"""Arithmetic on Python's own numbers, which raises where NumPy's gives NaN or wraps.

An int is a size for as long as that stays small, so that `i + 1` can index without a check.
"""

from __future__ import annotations

import contextlib
import operator
from typing import Any

import numpy as np

from .. import ops
from ..graph import BOOL, INT, Size, Value, as_size, constant, current, from_size, sizes
from .operands import (
    FLOAT,
    Unreachable,
    as_dtype,
    condition,
    is_python,
    number,
    operand,
    promoted,
    refuse_unless,
    require,
    size,
    test,
    trace,
)
from .traced import COMPARISONS, Kind, Traced

_NAMES = {
    "add": "add", "sub": "subtract", "mul": "multiply", "truediv": "divide",
    "floordiv": "floor_divide", "mod": "remainder",
    "and": "bitwise_and", "or": "bitwise_or", "xor": "bitwise_xor",
    "lt": "less", "le": "less_equal", "gt": "greater", "ge": "greater_equal",
    "eq": "equal", "ne": "not_equal",
}  # fmt: skip
_EXACT = 2**53  # Every int up to this is a float.
_MOST_TERMS = 8
_MOST_SQUARED = 100  # Python raises a complex number to a whole power up to this by squaring.
MOST_DECIMALS = 22  # Every power of ten up to this is a float.


def python(value: Value) -> Traced:
    return Traced(value, Kind.PYTHON)


def refuse_overflow(fits: Size) -> None:
    refuse_unless(
        fits,
        "a Python int does not fit in 64 bits here",
        "use floats, or NumPy integers if it should wrap around",
    )


def operate(name: str, *operands: Any) -> Any:
    dtype = promoted(*operands)
    if len(operands) == 1:
        return _unary(name, operands[0])
    if name in COMPARISONS:
        return _compare(name, *operands)
    if dtype == BOOL and name in ("and", "or", "xor"):
        a, b = map(condition, operands)
        either = {"and": a * b, "or": sizes.either(a, b), "xor": 1 - sizes.equal(a, b)}
        return number(either[name], BOOL)
    if dtype.kind in "bi":
        return _integer(name, *operands)
    if name not in ("add", "sub", "mul", "truediv", "pow") and (
        dtype.kind == "c" or name not in ("floordiv", "mod")
    ):
        raise TypeError("unsupported operand types")
    x, y = (as_dtype(z, dtype) for z in operands)
    if name == "pow":
        return _float_power(x, y, operands[1]) if dtype == FLOAT else _complex_power(x, operands[1])
    if dtype.kind == "c" and name in ("mul", "truediv"):
        return python(_complex_product(x, y) if name == "mul" else _complex_quotient(x, y))
    if name in ("truediv", "floordiv", "mod"):
        require(condition(operands[1]), ZeroDivisionError, "division by zero")
    return python(ops.apply(_NAMES[name], x, y))


def _unary(name: str, x: Traced) -> Any:
    if x.dtype.kind in "bi":
        n = size(x)
        if name == "abs":
            return number(sizes.maximum(n, size(_integer("sub", 0, x))))
        return _integer("sub", 0, x) if name == "neg" else number(n if name == "pos" else -1 - n)
    if name == "invert":
        raise TypeError("bad operand type for unary ~")
    if name != "abs":
        return python(ops.apply("negative", x.value)) if name == "neg" else x
    result = ops.apply("absolute", x.value, result=FLOAT)
    if x.dtype.kind == "c":
        overflowed = test("isinf", result) * test("isfinite", x.value)
        require(1 - overflowed, OverflowError, "absolute value too large")
    return python(result)


def _integer(name: str, left: Any, right: Any) -> Any:
    if name == "truediv":
        return _divide(left, right)
    a, b = size(trace(left)), size(trace(right))
    x, y = from_size(a), from_size(b)
    if name in ("add", "sub", "mul"):
        result = getattr(operator, name)(a, b)
        if not sizes.fits(result):
            refuse_overflow(1 - test(f"{_NAMES[name]}_overflows", x, y))
        is_small = isinstance(result, int) or (
            len(result.terms) <= _MOST_TERMS
            and all(len(m) <= 2 and abs(f) <= 2**32 for m, f in result.terms.items())
        )
        return number(result) if is_small else python(ops.apply(_NAMES[name], x, y))
    if name in ("floordiv", "mod"):
        require(1 - sizes.equal(b, 0), ZeroDivisionError, "integer division or modulo by zero")
        if name == "mod":
            return number(sizes.remainder(a, b))
        refuse_overflow(1 - sizes.equal(a, sizes.INT_MIN) * sizes.equal(b, -1))
        return number(sizes.quotient(a, b))
    if name in ("lshift", "rshift"):
        require(1 - sizes.less(b, 0), ValueError, "negative shift count")
        if name == "rshift":
            return python(ops.apply("right_shift", x, y))
        shifted = ops.apply("left_shift", x, y)
        refuse_overflow(test("equal", ops.apply("right_shift", shifted, y), x))
        return python(shifted)
    if name == "pow":
        return _integer_power(left, right, b)
    return python(ops.apply(_NAMES[name], x, y))


def _divide(left: Any, right: Any) -> Traced:
    require(condition(right), ZeroDivisionError, "division by zero")
    # Python rounds the exact quotient once. So does scaling a rounded int by a power of two.
    if not (type(right) is int and right.bit_count() == 1):
        for n in map(size, (left, right)):
            refuse_unless(
                (1 - sizes.less(n, -_EXACT)) * (1 - sizes.less(_EXACT, n)),
                "dividing ints beyond 2**53 would round differently from Python",
                "convert them with float() first",
            )
    return python(ops.apply("divide", as_dtype(left, FLOAT), as_dtype(right, FLOAT)))


def _integer_power(base: Any, exponent: Any, n: Size) -> Any:
    facts = current().facts
    if facts.guess_equal(sizes.less(n, 0), 1):
        return _float_power(as_dtype(base, FLOAT), as_dtype(exponent, FLOAT), exponent)
    if isinstance(n, int) and n <= 4:
        result = 1
        for _ in range(n):
            result = _integer("mul", result, base)
        return result
    if not facts.guess_equal(sizes.less(n, 0), 0):
        refuse_unless(
            1 - sizes.less(n, 0),
            "an int to a negative power is a float, but this was compiled for an int",
            "write the base as a float",
        )
    estimate = ops.apply("power", as_dtype(base, FLOAT), as_dtype(exponent, FLOAT))
    refuse_overflow(test("less", ops.apply("absolute", estimate), 2.0**63 * (1 - 2.0**-40)))
    return python(ops.apply("power", as_dtype(base, INT), from_size(n)))


def _float_power(x: Value, y: Value, exponent: Any) -> Traced:
    is_known = not isinstance(exponent, Traced)
    finite = test("isfinite", x) * (int(np.isfinite(exponent)) if is_known else test("isfinite", y))
    if not (is_known and exponent >= 0):
        is_pole = test("equal", x, 0) * test("less", y, 0) * finite
        require(1 - is_pole, ZeroDivisionError, "0.0 cannot be raised to a negative power")
    if trace(exponent).dtype == FLOAT and not (is_known and exponent.is_integer()):
        is_complex = test("less", x, 0) * test("not_equal", ops.apply("floor", y), y) * finite
        refuse_unless(
            1 - is_complex,
            "a negative number to a fractional power is complex, but this was compiled for a float",
            "write the base as complex(x)",
        )
    result = ops.apply("power", x, y)
    if not (is_known and 0 <= exponent <= 1):
        require(1 - test("isinf", result) * finite, OverflowError, "Numerical result out of range")
    return python(result)


def _parts(z: Value) -> list[Any]:
    return [Traced(ops.apply(part, z, result=FLOAT), Kind.SCALAR) for part in ("real", "imag")]


def _from_parts(real: Traced, imag: Traced) -> Value:
    return ops.apply("complex", real.value, imag.value, result=np.dtype(complex))


def _complex_product(z: Value, w: Value) -> Value:
    (a, b), (c, d) = _parts(z), _parts(w)
    return _from_parts(a * c - b * d, a * d + b * c)


def _complex_quotient(z: Value, w: Value) -> Value:
    """Smith's method. Python divides at the end, where NumPy multiplies by a reciprocal."""
    require(test("not_equal", w, 0), ZeroDivisionError, "complex division by zero")
    (a, b), (c, d) = _parts(z), _parts(w)
    is_wide = condition(abs(c) >= abs(d))
    large, small = select(is_wide, c, d), select(is_wide, d, c)
    ratio = small / large
    scale = large + small * ratio
    real = select(is_wide, a + b * ratio, a * ratio + b)
    return _from_parts(real / scale, select(is_wide, b - a * ratio, b * ratio - a) / scale)


def _complex_power(z: Value, exponent: Any) -> Traced:
    w, one = as_dtype(exponent, z.dtype), constant(1 + 0j)
    x, y = _parts(w)

    def by_squaring(n: Any) -> list[Value]:
        power: Value = one
        square, bits = z, abs(n)
        for bit in range(bits.bit_length() if type(n) is int else _MOST_SQUARED.bit_length()):
            product = python(_complex_product(power, square))
            power = select(condition(bits >> bit & 1), product, python(power)).value
            square = _complex_product(square, square)
        return [
            *ops.cond(condition(n > 0), lambda: [power], lambda: [_complex_quotient(one, power)])
        ]

    def of_zero() -> list[Value]:
        is_pole = condition((x < 0) | (y != 0))
        require(1 - is_pole, ZeroDivisionError, "zero to a negative or complex power")
        return [constant(0j)]

    def by_angle() -> list[Value]:
        a, b = _parts(z)
        radius, angle, turns = np.hypot(a, b), np.arctan2(b, a), condition(y != 0)
        length = select(turns, radius**x / np.exp(angle * y), radius**x)
        phase = select(turns, angle * x + y * np.log(radius), angle * x)
        require(1 - condition(np.isinf(phase)), ZeroDivisionError, "an infinite angle")
        return [_from_parts(length * np.cos(phase), length * np.sin(phase))]

    if type(exponent) in (int, float) and exponent in range(-_MOST_SQUARED, _MOST_SQUARED + 1):
        (result,) = by_squaring(int(exponent))
    else:
        (result,) = ops.cond(
            condition((y == 0) & (x == np.floor(x)) & (abs(x) <= _MOST_SQUARED)),
            lambda: by_squaring(x.astype(INT)),
            lambda: ops.cond(test("equal", z, 0), of_zero, by_angle),
        )
    require(1 - test("isinf", result), OverflowError, "complex exponentiation")
    return python(result)


def _compare(name: str, left: Any, right: Any) -> Any:
    dtype = promoted(left, right)
    if dtype.kind in "bi":
        a, b = size(left), size(right)
        if not (sizes.fits(a) or isinstance(left, Traced)) or not (
            sizes.fits(b) or isinstance(right, Traced)
        ):
            return getattr(operator, name)(
                *(0 if isinstance(x, Traced) else x for x in (left, right))
            )
        a, b = (b, a) if name in ("gt", "le") else (a, b)
        holds = sizes.equal(a, b) if name in ("eq", "ne") else sizes.less(a, b)
        return number(1 - holds if name in ("ne", "le", "ge") else holds, BOOL)
    if dtype.kind == "c" and name not in ("eq", "ne"):
        raise TypeError("complex numbers have no order")
    x, y = as_dtype(left, dtype), as_dtype(right, dtype)
    result = ops.apply(_NAMES[name], x, y)
    sides = trace(left), trace(right)
    if dtype == FLOAT and any(z.dtype == INT and not sizes.fits(size(z), _EXACT) for z in sides):
        # Where the int rounds to the float, the float is whole and the ints settle it. The one
        # exception is 2**63, which is above every int that rounds to it.
        as_ints = ops.apply(_NAMES[name], *(ops.cast(z.value, INT) for z in sides))
        above = getattr(operator, name)(*(z.dtype == FLOAT for z in sides))
        as_ints = ops.apply(
            "where", ops.apply("equal", x, constant(2.0**63)), constant(above), as_ints
        )
        result = ops.apply("where", ops.apply("equal", x, y), as_ints, result)
    return python(result)


def select(holds: Size, a: Any, b: Any) -> Any:
    """`a if holds else b` for two scalars, in their promoted type."""
    if isinstance(holds, int):
        return a if holds else b
    a, b = operand(a), operand(b)
    dtype = promoted(a, b)
    chosen = ops.apply("where", from_size(holds, BOOL), as_dtype(a, dtype), as_dtype(b, dtype))
    return Traced(chosen, Kind.PYTHON if is_python(a) and is_python(b) else Kind.SCALAR)


def _are_small_ints(a: Any, b: Any) -> bool:
    return all(is_python(x) and promoted(x) == INT and sizes.fits(size(x), 2**60) for x in (a, b))


def smaller(a: Any, b: Any) -> Any:
    """`min(a, b)`, which keeps `a` unless `b` is less: a NaN stays only if it comes first."""
    if _are_small_ints(a, b):
        return number(sizes.minimum(size(a), size(b)))
    return select(condition(b < a), b, a)


def larger(a: Any, b: Any) -> Any:
    if _are_small_ints(a, b):
        return number(sizes.maximum(size(a), size(b)))
    return select(condition(b > a), b, a)


def whole(x: Value) -> Traced:
    """`int(x)` for a real scalar."""
    if x.dtype.kind == "f":
        x = ops.cast(x, FLOAT)

        def fail() -> None:
            require(1 - test("isnan", x), ValueError, "cannot convert float NaN to integer")
            require(1 - test("isinf", x), OverflowError, "cannot convert float infinity to integer")
            with contextlib.suppress(Unreachable):
                refuse_overflow(0)

        ops.cond(test("less", ops.apply("absolute", x), 2.0**63), tuple, fail, is_likely=True)
    elif x.dtype == np.uint64:
        refuse_overflow(test("less_equal", x, sizes.INT_MAX))
    else:
        return number(as_size(x))
    return python(ops.cast(x, INT))
