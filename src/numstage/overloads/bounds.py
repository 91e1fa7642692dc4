"""Interval arithmetic: what an operator can give, for numbers within known bounds."""

from __future__ import annotations

import itertools
import math
import operator
from collections.abc import Callable, Sequence
from operator import add, and_, eq, floordiv, ge, gt, le, lt, mod, ne, or_, sub
from typing import Any

from .framework import Number
from .numbers import MANY

Operator = Callable[..., Any]
Bounds = tuple[float, float]
COMPARISONS = (eq, ne, lt, le, gt, ge)
BITWISE = (and_, or_, operator.xor)
DIVISIONS = (operator.truediv, floordiv, mod)
_UNBOUNDED = (-math.inf, math.inf)


def result_bounds(function: Operator, numbers: Sequence[Number]) -> Bounds:
    a, b = numbers[0], numbers[-1]
    size = max(-a.low, a.high)
    if function in COMPARISONS:
        return 0, 1
    if function is operator.abs:
        return max(a.low, -a.high, 0), size
    if function is mod:
        return min(b.low, 0), max(b.high, 0)
    if function in BITWISE:
        return _bitwise_bounds(function, a, b)
    if function in DIVISIONS and b.low <= 0 <= b.high:
        return (-size, size) if b.kind is not float else _UNBOUNDED
    if function is operator.pow:
        return _power_bounds(a, b)
    low, high = _at_corners(function, *(x[1:] for x in numbers))
    if function in (add, sub) and any(x.low >= -1 and x.high <= 1 for x in numbers):  # a count
        return -MANY if low == -MANY - 1 else low, MANY if high == MANY + 1 else high
    return low, high


def _at_corners(function: Operator, *bounds: Sequence[float]) -> Bounds:
    """For a function that only rises or only falls with each operand."""
    try:
        values = [function(*corner) for corner in itertools.product(*bounds)]
    except (ArithmeticError, TypeError, ValueError):
        return _UNBOUNDED
    return _UNBOUNDED if any(x != x for x in values) else (min(values), max(values))


def _power_bounds(base: Number, exponent: Number) -> Bounds:
    sizes = max(base.low, -base.high, 0), max(-base.low, base.high)
    low, high = _at_corners(math.pow, sizes, exponent[1:])
    low = max(low, sizes[0] >= 1 and exponent.low >= 0)  # in case a corner has overflowed
    is_even = exponent.low == exponent.high and exponent.low % 2 == 0
    return (low if base.low >= 0 or is_even else -high), high


def _bitwise_bounds(function: Operator, a: Number, b: Number) -> Bounds:
    natural = [x.high for x in (a, b) if x.low >= 0]
    if function is and_ and natural:
        return 0, min(natural)
    return (0, sum(natural)) if len(natural) == 2 else _UNBOUNDED
