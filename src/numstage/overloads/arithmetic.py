"""Python's arithmetic, on the tensors that stand for its numbers.

    True + True is 2        2 ** -1 is 0.5        1 // 0 raises        an int does not wrap

Where Python would raise, or the dtype has no room for its answer, the graph gets a check. Z3
proves that it holds, and the other frameworks raise as they run.
"""

from __future__ import annotations

import functools
import itertools
import operator
from collections.abc import Sequence
from decimal import Decimal
from numbers import Rational
from operator import add, and_, eq, floordiv, ge, gt, lshift, lt, mod, mul, ne, or_, rshift, sub
from typing import Any

import numpy as np

from ..conversion.defaults import PLAIN_OPERATORS
from ..errors import StagingError
from .bounds import BITWISE, COMPARISONS, DIVISIONS, Operator, result_bounds
from .framework import Number, Type
from .numbers import MANY, bounds_of, number_of, remember, traced_number, type_of
from .run import locate, run

_GROWING = (add, sub, mul, floordiv, operator.pow, operator.neg, operator.abs)
_NUMERIC = (complex, np.generic, np.ndarray)
_NO_ROOM = "use a wider dtype, or compute with the framework's own integers"


def operate(function: Operator, *operands: Any) -> Any:
    """An operator, on any numbers or tensors."""
    framework = run().framework
    if not any(map(traced_number, operands)):
        is_traced = any(map(framework.is_traced, operands))
        return framework.operate(function, *operands) if is_traced else function(*operands)
    if number_of(operands[0]):  # which nothing changes in place
        function = PLAIN_OPERATORS.get(function, function)
    if all(map(number_of, operands)):
        return _on_numbers(function, operands)
    a, b = operands
    other = b if traced_number(a) else a
    if framework.is_traced(other) or framework.is_tensor(other) or isinstance(other, _NUMERIC):
        return framework.operate(function, _giving_way(a, b), _giving_way(b, a))
    if function in (eq, ne) and isinstance(other, Sequence | None):
        return function is ne
    if isinstance(other, Sequence | Rational | Decimal):
        run().refuse(f"this needs a concrete number beside a {type(other).__name__}")
    return function(a, b)


def _giving_way(x: Any, other: Any) -> Any:
    """Beside a tensor, a Python number takes its dtype."""
    framework, number = run().framework, traced_number(x)
    if not number or framework.type_of(x).is_weak:
        return x
    common = framework.promote(type_of(x), framework.type_of(other)._replace(shape=()))
    return framework.cast(x, common) if _fits(number, common) else x


def _on_numbers(function: Operator, operands: Sequence[Any]) -> Any:
    """Make sure that Python has an answer, compute it in one dtype, and see that it fits."""
    framework, kinds = run().framework, _result_kinds(function, operands)
    if function is operator.pos:
        return operate(mul, operands[0], 1)
    if function is lshift:
        return operate(mul, operands[0], operate(operator.pow, 2, _natural(operands[1])))
    if function is operator.pow:
        operands, kinds = _for_power(operands[0], operands[1], kinds)
    elif function is rshift:
        operands = operands[0], _natural(operands[1])
    elif function in DIVISIONS:
        operands = operands[0], _nonzero(operands[1])
    numbers = list(map(bounds_of, operands))
    result = Number(kinds, *result_bounds(function, numbers))
    kind = Number(kinds.union(*(x.kinds for x in numbers)), 0, 0).kind
    kind = int if kind is bool and function not in (*BITWISE, eq, ne) else kind
    operands = [x if framework.is_tensor(x) else kind(x) for x in operands]
    common = functools.reduce(framework.promote, map(type_of, [kind(0), *operands]))
    constants = (bounds_of(x) for x in operands if not framework.is_tensor(x))
    if function in COMPARISONS and not all(_fits(x, common) for x in constants):
        # It is beyond all that the tensor can hold.
        return function(*(0 if framework.is_tensor(x) else x for x in operands))
    value = framework.calculate(function, *(cast(x, common) for x in operands))
    if function in _GROWING and not _fits(result, common):
        value = _unwrapped(value, function, operands, common)
    return remember(value, result)


def _result_kinds(function: Operator, operands: Sequence[Any]) -> frozenset[type]:
    """Python itself says, for a sample of each type. It also raises as it would on every path."""

    def samples(x: Any) -> list[Any]:
        number = traced_number(x)
        return [Number.base_of(kind)(1) for kind in number.kinds] if number else [x]

    cases = list(itertools.product(*map(samples, operands)))
    try:
        return frozenset(type(function(*case)) for case in cases)
    except TypeError as error:
        if len(cases) > 1:
            run().refuse(f"the type of this number depends on a traced condition: {error}")
        raise


def _for_power(base: Any, exponent: Any, kinds: frozenset[type]) -> tuple[Any, frozenset[type]]:
    """The checked operands and the result's types, which for a power depend on their signs."""
    if complex in kinds:
        run().refuse("this power is a complex number")
    if bounds_of(exponent).kind is float and bounds_of(base).low < 0:
        is_real = operate(or_, operate(ge, base, 0), operate(eq, operate(mod, exponent, 1), 0))
        base = checked(base, is_real, "this power may be a complex number")
    low, high = bounds_of(exponent)[1:]
    if low < 0 and kinds == {int}:
        if low <= -MANY and high > 0:  # We know nothing of it, and a float would lose digits.
            reason = "this power of an int may be a float, as the exponent may be negative"
            return (base, _natural(exponent, reason)), kinds
        kinds = frozenset([float] if high < 0 else [int, float])
    if low < 0 and _may_be_zero(base):
        is_finite = operate(or_, operate(ne, base, 0), operate(ge, exponent, 0))
        base = checked(base, is_finite, "this may divide by zero")
    return (base, exponent), kinds


def _may_be_zero(x: Any) -> bool:
    return bounds_of(x).low <= 0 <= bounds_of(x).high


def _nonzero(x: Any) -> Any:
    return checked(x, operate(ne, x, 0), "this may divide by zero") if _may_be_zero(x) else x


def _natural(x: Any, reason: str = "this may shift by a negative count") -> Any:
    if (number := bounds_of(x)).low >= 0:
        return x
    return checked(x, operate(ge, x, 0), reason, number._replace(low=0))


def _unwrapped(value: Any, function: Operator, operands: Sequence[Any], type: Type) -> Any:
    """An int that has wrapped is far from the same result in floats."""
    framework, room = run().framework, run().framework.room_in(type)
    assert room
    real = framework.type_of(0.0)
    estimate = function(*(framework.cast(x, real) for x in operands))
    is_near = abs(estimate - framework.cast(value, real)) < float(room.high)
    return _require(value, is_near, f"this int does not fit in {type}", _NO_ROOM)


def checked(x: Any, holds: Any, reason: str, known: Number | None = None) -> Any:
    """The number `x`, which can be had only if `holds`."""
    if holds is True:
        return x
    number = known or bounds_of(x)
    x = run().framework.cast(x, type_of(x))
    return remember(_require(x, holds, reason, "test for it first"), number)


def _require(x: Any, holds: Any, reason: str, hint: str) -> Any:
    return run().framework.check(x, holds, StagingError(reason, hint, locate()))


def _fits(number: Number, type: Type) -> bool:
    room = run().framework.room_in(type)
    return room is None or (room.low <= number.low and number.high <= room.high)


def cast(x: Any, type: Type) -> Any:
    """The framework's cast, but a Python number never wraps."""
    framework, number = run().framework, number_of(x)
    if number and not _fits(number, type) and (room := framework.room_in(type)):
        if not framework.is_tensor(x):
            run().refuse(f"the number {x} does not fit in {type}", _NO_ROOM)
        holds = operate(and_, operate(ge, x, room.low), operate(lt, x, room.high + 1))
        x = _require(x, holds, f"this number does not fit in {type}", _NO_ROOM)
    return framework.cast(x, type)


def converted(x: Any, kind: type) -> Any:
    """A scalar tensor as Python's `int` or `float`. For an int, it must already be whole."""
    framework = run().framework
    own = framework.type_of(x)
    number = number_of(x) or framework.room_in(own)
    assert number
    target = type_of(kind(0))
    if number.kind is kind:  # It may be wider already.
        target = framework.promote(target, own._replace(is_weak=True))
    value = cast(remember(framework.copy(x), number), target)
    return remember(value, number._replace(kinds=frozenset([kind])))


def rounded(x: Any, unit: float) -> Any:
    """The nearest multiple of `unit`, and of two the even one."""
    count, rest = operate(floordiv, x, unit), operate(mul, operate(mod, x, unit), 2)
    is_odd_tie = operate(and_, operate(eq, rest, unit), operate(eq, operate(mod, count, 2), 1))
    rounds_up = operate(or_, operate(gt, rest, unit), is_odd_tie)
    return operate(mul, operate(add, count, rounds_up), unit)
