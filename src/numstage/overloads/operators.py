"""What an operator means: a call of the user's method, a comparison by items, or arithmetic."""

from __future__ import annotations

import dataclasses
import enum
import operator
from collections import deque
from collections.abc import KeysView, Sequence, ValuesView
from typing import Any

from ..conversion.calls import CallHook
from ..conversion.defaults import PLAIN_OPERATORS
from . import arithmetic
from .bounds import COMPARISONS, Operator
from .calls import is_generated, refuse_text
from .control import branch
from .logic import all_, any_, bool_, not_
from .numbers import number_of, traced_number
from .objects import reachable
from .run import current_run, is_isolated, run
from .specials import first_answer, users_attempts, users_method

_SEQUENCES = (tuple, list, deque)
_COLLECTIONS = (*_SEQUENCES, set, frozenset, dict, range, KeysView, ValuesView)


def operate(call: CallHook, function: Operator, *operands: Any) -> Any:
    if (active := current_run()) is None:
        return function(*operands)
    target = operands[0]
    inverts_eq = function is operator.ne and type(target).__ne__ is object.__ne__
    if inverts_eq and users_method(target, "__eq__"):
        return not_(operate(call, operator.eq, *operands))
    if function in COMPARISONS and (sequences := _traced_sequences(function, *operands)):
        return _compare(call, function, *sequences)
    if attempts := users_attempts(function, operands):
        return first_answer(function, attempts, call)
    if function in (operator.mod, operator.imod) and isinstance(target, str):
        refuse_text(operands)
    is_in_place = function in PLAIN_OPERATORS and active.framework.is_tensor(target)
    if is_in_place and is_isolated() and active.identity(target):
        return _updated(PLAIN_OPERATORS[function], *operands)
    return arithmetic.operate(function, *operands)


def _holds_traced(*roots: Any) -> bool:
    framework = run().framework
    return any(map(framework.is_traced, reachable(roots, framework.is_tensor)))


def _traced_sequences(function: Operator, a: Any, b: Any) -> list[list[Any]] | None:
    """What Python would compare item by item, if it holds anything traced."""
    if method := users_method(a, f"__{function.__name__}__"):
        if not (dataclasses.is_dataclass(a) and is_generated(method) and type(a) is type(b)):
            return None
        names = [field.name for field in dataclasses.fields(a) if field.compare]
        a, b = ([getattr(x, name) for name in names] for x in (a, b))
    are_alike = any(isinstance(a, cls) and isinstance(b, cls) for cls in _SEQUENCES)
    return [list(a), list(b)] if are_alike and _holds_traced(a, b) else None


def _are_equal(call: CallHook, a: Any, b: Any) -> Any:
    return a is b or operate(call, operator.eq, a, b)


def _compare(call: CallHook, function: Operator, a: Sequence[Any], b: Sequence[Any]) -> Any:
    if function in (operator.eq, operator.ne):
        equal = len(a) == len(b) and all_([*zip(a, b)], lambda pair: _are_equal(call, *pair))
        return equal if function is operator.eq else not_(equal)
    if not (a and b):
        return function(len(a), len(b))
    return branch(
        _are_equal(call, a[0], b[0]),
        lambda: _compare(call, function, a[1:], b[1:]),
        lambda: operate(call, function, a[0], b[0]),
    )


def _updated(function: Operator, target: Any, other: Any) -> Any:
    """`x += y` on a tensor that nothing else refers to may as well make a new one."""
    active = run()
    framework, memory = active.framework, active.identity(target)
    holders = [x for x in active.references() if framework.is_tensor(x)]
    holders = [x for x in holders if active.identity(x) == memory]
    if len(holders) != 1 or holders[0] is not target or memory in active.frozen:
        active.refuse(
            "a tensor that has another name cannot change in place under a traced condition",
            "write `x = x + y` for `x += y`",
        )
    return framework.cast(arithmetic.operate(function, target, other), framework.type_of(target))


def contains(call: CallHook, container: Any, item: Any) -> Any:
    if method := users_method(container, "__contains__"):
        return bool_(call(method, (container, item), {}))
    if not (current_run() and isinstance(container, _COLLECTIONS)):
        return item in container
    if not _holds_traced(item, container if isinstance(container, _SEQUENCES) else None):
        return item in container
    return any_(container, lambda x: _are_equal(call, x, item))


def is_(a: Any, b: Any) -> Any:
    """A merged tensor is a new object, where Python would have one of the old."""
    if a is b or (active := current_run()) is None:
        return a is b
    framework = active.framework
    for x, other in ((a, b), (b, a)):
        number, is_merged = traced_number(x), id(x) in active.merged
        if number and isinstance(other, bool | enum.Enum) and (is_merged or number.kind is bool):
            if type(other) not in number.kinds:
                return False
            if len(number.kinds) == 1:
                return arithmetic.operate(operator.eq, x, other)
        may_be_it = is_merged and (number_of(other) if number else framework.is_tensor(other))
        if may_be_it or (framework.is_traced(x) and isinstance(other, bool)):
            active.refuse("`is` cannot test a traced value", "test the value itself")
    return False
