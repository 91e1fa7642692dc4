"""Python's search for the method behind an operator, so that the user's own can be converted."""

from __future__ import annotations

import inspect
import operator
from collections.abc import Callable, Sequence
from types import FunctionType
from typing import Any

from ..conversion.calls import CallHook
from ..conversion.defaults import PLAIN_OPERATORS
from .origins import is_users

_MIRRORED = {"lt": "gt", "le": "ge", "gt": "lt", "ge": "le", "eq": "eq", "ne": "ne"}
_SEQUENCES = (list, tuple, str, bytes, bytearray)
_JOINS = ("__add__", "__iadd__", "__mul__", "__imul__")
_LAST_RESORTS = [getattr(cls, name, None) for cls in _SEQUENCES for name in _JOINS]

Attempt = tuple[Any, tuple[Any, ...]]  # a method, and its arguments


def users_method(obj: Any, name: str) -> FunctionType | None:
    found = inspect.getattr_static(type(obj), name, None)
    return found if _is_users(found) else None


def _is_users(method: Any) -> bool:
    return isinstance(method, FunctionType) and is_users(method)


def users_attempts(function: Callable[..., Any], operands: Sequence[Any]) -> list[Attempt]:
    """The methods that Python would try in turn, or none if the user wrote none of them."""
    if not any(is_users(type(x)) for x in operands):
        return []
    attempts = [x for x in _attempts(function, *operands) if x[0] is not None]
    attempts.sort(key=lambda x: x[0] in _LAST_RESORTS)  # `[0] * x` asks `x` first.
    return attempts if any(_is_users(method) for method, _ in attempts) else []


def _attempts(function: Callable[..., Any], *operands: Any) -> list[Attempt]:
    name = function.__name__.strip("_")
    own = _attempt(name, *operands)
    if function in PLAIN_OPERATORS:
        return [own, *_attempts(PLAIN_OPERATORS[function], *operands)]
    if len(operands) == 1:
        return [own]
    a, b = operands
    is_derived = type(a) is not type(b) and issubclass(type(b), type(a))
    if name in _MIRRORED:
        mirrored = _attempt(_MIRRORED[name], b, a)
        return [mirrored, own] if is_derived else [own, mirrored]
    if type(a) is type(b):
        return [own]
    reflected = _attempt(f"r{name}", b, a)
    overrides = is_derived and reflected[0] is not _attempt(f"r{name}", a)[0]
    return [reflected, own] if overrides else [own, reflected]


def _attempt(name: str, *args: Any) -> Attempt:
    owner = next((cls for cls in type(args[0]).__mro__ if f"__{name}__" in vars(cls)), None)
    return (getattr(owner, f"__{name}__") if owner else None), args


def first_answer(function: Callable[..., Any], attempts: list[Attempt], call: CallHook) -> Any:
    for method, args in attempts:
        answer = call(method, args, {}) if _is_users(method) else method(*args)
        if answer is not NotImplemented:
            return answer
    if function in (operator.eq, operator.ne):
        return operator.is_(*args) == (function is operator.eq)
    kinds = " and ".join(repr(type(x).__name__) for x in attempts[0][1])
    raise TypeError(f"unsupported operand type(s) for {function.__name__}: {kinds}")
