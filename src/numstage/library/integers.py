"""Functions of Python's ints. A result that leaves 64 bits is refused, as in `numbers`."""

from __future__ import annotations

import functools
import math
from typing import Any

import numpy as np

from .. import ops
from ..graph import INT, Size, Value, as_size, constant, emit, sizes
from .numbers import python, refuse_overflow, select, smaller, whole
from .operands import FLOAT, as_dtype, condition, is_python, number, require, size, test
from .registry import implements, native_only_if
from .traced import Kind, Traced

_FACTORIALS = np.array([math.factorial(n) for n in range(21)])  # all that fit


def _index(n: Any) -> Any:
    """`operator.index(n)`"""
    found = size(n)
    return whole(n[()].value) if isinstance(n, Traced) and n.dtype == np.uint64 else number(found)


def _wrapping(n: Any) -> Any:
    """An int as a NumPy scalar, whose arithmetic needs no checks."""
    return Traced(as_dtype(_index(n), INT), Kind.SCALAR)


def _natural(n: Any, message: str) -> Any:
    n = _index(n)
    require(1 - sizes.less(size(n), 0), ValueError, message)
    return n


@implements(int.bit_length)
def bit_length(n: Any) -> Any:
    if isinstance(n, int):
        return n.bit_length()
    magnitude = abs(_wrapping(n)).astype(np.uint64)
    # Clearing each bit below a set one keeps the float from rounding up to the next power of two.
    _, exponent = np.frexp((magnitude & ~(magnitude >> 1)).astype(FLOAT))
    return number(as_size(exponent.value))


@implements(int.bit_count)
def bit_count(n: Any) -> Any:
    return number(as_size(np.bitwise_count(_wrapping(n)).value))


@implements(math.gcd)
def gcd(*integers: Any) -> Traced:
    result = functools.reduce(np.gcd, map(_wrapping, integers), _wrapping(0))
    refuse_overflow(test("greater_equal", result.value, 0))
    return python(result.value)


@implements(math.lcm)
def lcm(*integers: Any) -> Any:
    def of_two(a: Any, b: Any) -> Any:
        divisor = gcd(a, b)
        return abs(a // (divisor + (divisor == 0)) * b)

    return functools.reduce(of_two, map(_index, integers), 1)


@implements(math.isqrt)
def isqrt(n: Any, /) -> Traced:
    n = _wrapping(_natural(n, "isqrt() argument must be nonnegative"))
    root = np.sqrt(n).astype(INT)  # Rounding may make this one too many, but never too few.
    return python((root - (root * root > n)).value)


@implements(math.factorial)
def factorial(n: Any, /) -> Traced:
    count = size(_natural(n, "factorial() not defined for negative values"))
    refuse_overflow(sizes.less(count, len(_FACTORIALS)))
    return python(emit(ops.Load(constant(_FACTORIALS), (count,))))


def _choices(n: Any, k: Any) -> tuple[Any, Any]:
    return _natural(n, "n must be a non-negative integer"), _natural(
        k, "k must be a non-negative integer"
    )


def _product(count: Any, step: Any, is_possible: Any) -> Traced:
    """`total = step(total, i)` from one, `count` times, or zero if there is no way to choose."""

    def trip(i: Size, total: Value) -> list[Value]:
        return [as_dtype(step(python(total), number(i)), INT)]

    trips = size(select(condition(is_possible), count, 0))
    return python(ops.loop(0, trips, trip, [as_dtype(is_possible, INT)])[0])


@implements(math.perm)
def perm(n: Any, k: Any = None, /) -> Traced:
    if k is None:
        return factorial(n)
    n, k = _choices(n, k)
    return _product(k, lambda total, i: total * (n - i), k <= n)


@implements(math.comb)
def comb(n: Any, k: Any, /) -> Traced:
    n, k = _choices(n, k)

    def step(total: Any, i: Any) -> Any:
        # Dividing first means that nothing overflows before the result does.
        shared = gcd(total, i + 1)
        return total // shared * ((n - i) // ((i + 1) // shared))

    return _product(smaller(k, n - k), step, k <= n)


def round_to_tens(n: Traced, unit: int) -> Any:
    """The nearest multiple of a power of ten, and the even one at a tie."""
    units, rest = n // unit, n % unit
    return (units + (rest + units % 2 > unit // 2)) * unit


def modular_power(base: Any, exponent: Any, modulus: Any) -> Traced:
    if not all(map(is_python, (base, exponent, modulus))):
        raise TypeError("pow() with a modulus needs Python ints")
    base, bits, m = map(_wrapping, (base, exponent, modulus))
    require(1 - sizes.equal(size(modulus), 0), ValueError, "pow() 3rd argument cannot be 0")
    is_power = 1 - sizes.less(size(exponent), 0)
    native_only_if(is_power, "a modular inverse is not supported here", "use a positive exponent")

    def multiply(a: Any, b: Any) -> Any:
        """Something congruent to `a * b` and no larger than `m`, taking `b` in two halves. Floats
        find each quotient closely enough that the wrapped difference is the true one."""
        total = _wrapping(0)
        for half in (b >> 32, b & (2**32 - 1)):
            quotient = np.rint((total * 2.0**32 + a * half.astype(FLOAT)) / m).astype(INT)
            total = (total << 32) + a * half - quotient * m
        return total

    def trip(i: Size, *state: Value) -> list[Value]:
        result, square = (Traced(x, Kind.SCALAR) for x in state)
        is_set = condition((bits >> number(i)) & 1)
        return [
            select(is_set, multiply(result, square), result).value,
            multiply(square, square).value,
        ]

    result, _ = ops.loop(0, size(bit_length(exponent)), trip, [constant(1), (base % m).value])
    return python((Traced(result, Kind.SCALAR) % m).value)
