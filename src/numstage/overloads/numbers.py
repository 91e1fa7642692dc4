"""Tensors that stand for Python's numbers, and what is known about each.

    k = 2 if x > 0 else -3          an int in [-3, 2]
    found = not x                   a bool

The run remembers them, so that `arithmetic` can treat them as Python would. The bounds spare it
most checks for a zero divisor or an overflow.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from .framework import Number, Type
from .run import current_run, run

# The bound of a count that a loop steps by one. We take it that no loop runs long enough to pass
# this, or else each counter would need a check.
MANY = 2**30 - 1


def number_of(x: Any) -> Number | None:
    """For a Python number, or a tensor that stands for one."""
    if isinstance(x, int | float) and not isinstance(x, np.generic):
        low, high = (-math.inf, math.inf) if x != x else (x, x)
        return Number(frozenset([type(x)]), low, high)
    return traced_number(x)


def bounds_of(x: Any) -> Number:
    """`number_of`, where `x` is known to be one."""
    number = number_of(x)
    assert number
    return number


def traced_number(x: Any) -> Number | None:
    active = current_run()
    if active is None or not active.framework.is_tensor(x):
        return None
    _, number = active.merged.get(id(x), (x, None))
    return number or active.framework.number_of(x)


def remember(x: Any, number: Number | None) -> Any:
    """Note that a new tensor stands for a Python number, or else for one of several tensors."""
    active = run()
    if number and (room := active.framework.room_in(active.framework.type_of(x))):
        number = number.within(room)
    if number and not active.framework.number_of(x):
        active.note_number_class(type(x))
    active.merged[id(x)] = x, number
    return x


def type_of(x: Any) -> Type:
    active, number = run(), number_of(x)
    found = active.framework.type_of(x)
    if isinstance(x, float) and number:
        found = active.framework.promote(found, active.float_type)
    return found._replace(is_weak=True) if number and number.kind is not bool else found


Hull = Callable[[Number, Number], Number]


def hull(a: Number, b: Number) -> Number:
    kinds = a.kinds | b.kinds
    if kinds == {bool}:
        return Number(kinds, 0, 1)
    return Number(kinds, min(a.low, b.low), max(a.high, b.high))


def widened_hull(before: Number, after: Number) -> Number:
    """A bound that one trip has moved may move on every trip."""
    both = hull(before, after)

    def reach(old: float, new: float) -> float:
        is_count = both.kind is int and new - old == 1 and new <= MANY
        return old if new == old else MANY if is_count else math.inf

    if both.kind is bool:
        return both
    return Number(both.kinds, -reach(-before.low, -both.low), reach(before.high, both.high))
