"""The contents of Python's mutable objects, as slots of the journal.

Staging puts stand-ins in the place of lists and instances. Here they must stay real, for a
framework's functions to take them. So a block notes what an object holds when it first reaches it,
and the journal compares that with what it holds in the end.
"""

from __future__ import annotations

import operator
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from functools import partial
from types import (
    BuiltinMethodType,
    FunctionType,
    MemberDescriptorType,
    MethodType,
    SimpleNamespace,
)
from typing import Any

import numpy as np

from ..conversion.journal import Slot
from .origins import is_users

_COLLECTIONS = (list, deque, set, bytearray)


def is_instance(x: Any) -> bool:
    """Whether `x` is made of attributes that the user's code looks after."""
    return type(x) is SimpleNamespace or (type(x) is not FunctionType and is_users(x))


def contents(x: Any) -> Any:
    """A copy of what can change in `x`: a tuple, a dict, or bytes. None if nothing can."""
    if isinstance(x, _COLLECTIONS):
        return tuple(x)
    if isinstance(x, dict):
        return dict(x)
    if isinstance(x, np.ndarray):
        return x.tobytes()
    if isinstance(x, tuple) or not is_instance(x):
        return None
    return {name: value for name, value in attributes(x).items() if not is_special(name)}


def attributes(x: Any) -> dict[str, Any]:
    """What `x` has in its slots and its `__dict__`, without asking its own `__getattr__`."""
    found: dict[str, Any] = {}
    for cls in type(x).__mro__:
        members = vars(cls).items() if "__slots__" in vars(cls) else ()
        for name, member in members:
            if isinstance(member, MemberDescriptorType):
                with suppress(AttributeError):
                    found[name] = member.__get__(x)
    with suppress(AttributeError):
        found |= vars(x) if isinstance(x, type) else object.__getattribute__(x, "__dict__")
    return found


def is_special(name: str) -> bool:
    return name.startswith("__") and name.endswith("__")


def fill(x: Any, new: Any) -> None:
    """Give `x` these contents."""
    if isinstance(x, np.ndarray):
        x[...] = np.frombuffer(new, x.dtype).reshape(x.shape)
    elif isinstance(x, (dict, *_COLLECTIONS)):
        x.clear()
        if isinstance(x, dict):
            for key, value in new.items():  # `update` would add to a `Counter`
                x[key] = value
        else:
            (x.update if isinstance(x, set) else x.extend)(new)
    else:
        base: Any = type if isinstance(x, type) else object  # past the user's own `__setattr__`
        for name in contents(x).keys() - new.keys():
            base.__delattr__(x, name)
        for name, value in new.items():
            base.__setattr__(x, name, value)


def are_same(a: Any, b: Any) -> bool:
    """Whether two contents hold the very same objects. `==` would ask the framework."""
    if isinstance(a, bytes):
        return bool(a == b)
    first, second = ((*x, *x.values()) if isinstance(x, dict) else x for x in (a, b))
    return len(first) == len(second) and all(map(operator.is_, first, second))


class Contents(Slot):
    """The slot whose value is the contents of `obj`. All for one object are equal."""

    def __init__(self, obj: Any, name: str) -> None:
        self.obj, self.name = obj, name

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Contents) and self.obj is other.obj

    def __hash__(self) -> int:
        return id(self.obj)

    def set(self, value: Any) -> None:
        """Each scope that is older than the object has already noted it, on the way to it."""
        if not are_same(value, self.value):
            fill(self.obj, value)

    value = property(lambda self: contents(self.obj), set)


def reachable(roots: Iterable[Any], stops: Callable[[Any], bool]) -> Iterator[Any]:
    """Each object, once for each reference to it. The walk does not enter one that `stops` it."""
    seen: dict[int, Any] = {}
    pending = list(roots)
    for x in pending:
        yield x
        if id(x) not in seen and not isinstance(x, int | float | str) and not stops(x):
            seen[id(x)] = x
            pending += _held_by(x)


def _held_by(x: Any) -> Iterable[Any]:
    if isinstance(x, partial):
        return x.func, x.args, x.keywords
    if isinstance(x, MethodType | BuiltinMethodType):
        return [x.__self__]
    if isinstance(x, np.ndarray):
        return ()
    held = x if isinstance(x, tuple) else contents(x) or ()
    if isinstance(held, dict):
        return [*held.values(), type(x)]
    return held
