"""Noticing when the user's code, run by the interpreter, changes what compiled code relies on.

Python calls `__repr__` to print a list of instances, and `write` to print to one. Compiled code
has already read its globals and attributes by then, and would go on with the old ones.
"""

from __future__ import annotations

import functools
import gc
import operator
import sys
import types
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import field
from typing import Any

import numpy as np

from ..conversion.defaults import Variable
from ..errors import Source, StagingError
from ..structs import Struct
from .tensors import FRAMEWORKS

CONVERSIONS = (
    "__float__",
    "__int__",
    "__index__",
    "__complex__",
    "__array__",
    "__abs__",
    "__round__",
)
COMPARING = ("__eq__", "__ne__", "__lt__", "__le__", "__gt__", "__ge__")
HOOKS = (
    *CONVERSIONS,
    *("__str__", "__repr__", "__format__", "__getitem__", "__getattr__", "write", "flush"),
)
_LIBRARIES = sys.stdlib_module_names | {"numpy", "scipy", "numstage", *FRAMEWORKS}
_PLAIN = {object, tuple, list, dict, str, int, float, np.ndarray, np.float64}
_CODE = (type, types.ModuleType, types.FunctionType, types.FrameType)


def is_users(function: Any) -> bool:
    if not isinstance(function, types.FunctionType):
        return False
    return function.__globals__.get("__name__", "").partition(".")[0] not in _LIBRARIES


def has_hooks(x: Any, names: Sequence[str] = HOOKS) -> bool:
    """Whether printing or converting an object, or calling a class, may run the user's code."""
    cls: Any = x if isinstance(x, type) else type(x)
    methods = (getattr(cls, name, None) for name in names)
    return any(map(is_users, methods)) or (x is cls and is_users(cls.__init__))


def _has_properties(x: Any) -> bool:
    """`"{0.name}".format(x)` reads attributes."""
    members = (member for base in type(x).__mro__ for member in vars(base).values())
    return any(isinstance(member, property) and is_users(member.fget) for member in members)


def runs_users_code(args: Sequence[Any], keywords: Mapping[str, Any]) -> bool:
    def parts(x: Any) -> Iterable[Any]:
        return (part for part in gc.get_referents(x) if not isinstance(part, _CODE))

    operands = (*args, *keywords.values())
    reached = _reach((x for x in operands if not isinstance(x, _CODE)), parts)
    one_of_each = {type(x): x for x in reached if type(x) not in _PLAIN}.values()
    return any(map(has_hooks, (*operands, *one_of_each))) or any(map(_has_properties, one_of_each))


class Watch(Struct):
    """What one staging reads from outside, by name. It is complete before anything runs."""

    function: Any
    variables: list[Variable] = field(default_factory=list)
    attributes: set[str] = field(default_factory=set)

    @contextmanager
    def unchanged(
        self, roots: Iterable[Any], copied: Collection[type], at: Source | None
    ) -> Iterator[None]:
        """An instance of a `copied` class stands in for ours, so any change to it would be lost."""
        objects, contents = self._snapshot(roots, copied)
        yield
        objects_now, contents_now = self._snapshot(roots, copied)
        is_same = len(objects) == len(objects_now) and all(map(operator.is_, objects, objects_now))
        if not is_same or contents != contents_now:
            raise StagingError(
                "a method that Python calls here, such as `__repr__` or `write`, "
                "changes something that the compiled function uses",
                "call the method yourself, or make the change elsewhere",
                at,
            )

    def _snapshot(
        self, roots: Iterable[Any], copied: Collection[type]
    ) -> tuple[list[Any], list[bytes]]:
        parts = functools.partial(self._parts, copied)
        objects = _reach([self.function, *roots, *self.variables], parts)
        arrays = {id(x): x for x in objects if isinstance(x, np.ndarray)}
        return objects, [x.tobytes() for x in arrays.values()]

    def _parts(self, copied: Collection[type], x: Any) -> Iterable[Any]:
        """What compiled code may have read from an object."""
        match x:
            case int() | float() | str() | np.generic() | np.ndarray() | types.ModuleType():
                return ()
            case list() | tuple() | set() | dict() | types.CellType() | types.MethodType():
                return [*x, *x.values()] if isinstance(x, dict) else gc.get_referents(x)
            case types.FunctionType():
                return x.__closure__, x.__defaults__, x.__kwdefaults__
            case functools.partial():
                return x.func, x.args, x.keywords
            case type():
                return *x.__bases__, *self._read_from(vars(x))
        if isinstance(x, Variable):
            with suppress(NameError):
                return [x.read()]
            return ()
        state: Any = object.__getstate__(x)
        own: dict[str, Any] = {}
        for names in state if isinstance(state, tuple) else [state]:  # its dict, and its slots
            own |= names or {}
        return type(x), *(own.values() if type(x) in copied else self._read_from(own))

    def _read_from(self, names: Any) -> Iterator[Any]:
        return (names[name] for name in self.attributes if name in names)


def _reach(roots: Iterable[Any], parts: Callable[[Any], Iterable[Any]]) -> list[Any]:
    """Every object, once for each way to it, and with a mark after the parts of each."""
    reached, seen = list(roots), {id(_END)}
    for x in reached:
        if id(x) not in seen:
            seen.add(id(x))
            reached += (*parts(x), _END)
    return reached


_END = object()
