"""Once a block has been undone, all that it could reach from outside must be as it was.

The journal follows variables and the user's containers. Whatever else differs afterwards is an
effect that would happen on every path: on a global, a closure, an iterator, a random generator or
a library's object.
"""

from __future__ import annotations

import array
import functools
import gc
import io
import itertools
import operator
import pickle
import types
from collections import deque
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from enum import Enum, auto
from typing import Any, NamedTuple

import numpy as np

from .objects import attributes, is_special
from .origins import Origin, origin

State = dict[Any, Any]
_CONSTANTS = (int, float, complex, str, bytes, types.NoneType, range, np.generic)
_INERT = (*_CONSTANTS, types.FrameType, types.CodeType, types.ModuleType)
_WRAPPERS = (
    *(types.CellType, types.MethodType, types.BuiltinMethodType, types.MappingProxyType),
    *(property, staticmethod, classmethod, functools.partial, np.random.Generator),
)
_SELF_KEEPING = ("logging", "weakref", "_weakrefset")  # They change unasked, and it does not show.


class Keeper(Enum):
    """Who keeps an object, which decides the changes to it that are no effect."""

    PROGRAM = auto()  # Every change is an effect.
    LIBRARY = auto()  # It may fill a private cache, by adding an entry or replacing a None.
    FRAMEWORK = auto()  # None is, but to the mode of a layer.


class Noted(NamedTuple):
    name: str
    state: State
    read: Callable[[], State]
    is_cache: Callable[[Any], bool]

    def changed_keys(self) -> Iterator[Any]:
        before, now = self.state, self.read()
        for key in before | now:
            old, new = before.get(key), now.get(key)
            is_equal = type(old) is type(new) and isinstance(old, _CONSTANTS) and old == new
            is_kept = (old is new or is_equal) and (key in before) == (key in now)
            if not is_kept and not (old is None and self.is_cache(key)):
                yield key


class Snapshot:
    """Each object as it was when the block first reached it."""

    def __init__(self) -> None:
        self.reached: dict[tuple[int, Keeper], Any] = {}
        self.namespaces: set[int] = set()
        self.noted: list[Noted] = []

    def __contains__(self, x: Any) -> bool:
        return any((id(x), keeper) in self.reached for keeper in Keeper)

    def take(self, root: Any, name: str, keeper: Keeper = Keeper.PROGRAM) -> None:
        pending = [(root, keeper)]
        for x, keeper in pending:
            if issubclass(type(x), _INERT) or (id(x), keeper) in self.reached:
                continue
            self.reached[id(x), keeper] = x
            if _is_closed(x):
                continue
            state, keeper_of = _state(x), _keepers(x, keeper)
            pending += ((part, keeper_of(key)) for key, part in state.items())
            if keeper_of("") is not Keeper.FRAMEWORK:
                self._note(name, state, functools.partial(_state, x), keeper_of)
            elif "training" in state:  # `eval` and `train` set this, in a layer of torch's.
                self._note(name, _mode(x), functools.partial(_mode, x), lambda _: Keeper.PROGRAM)

    def take_settings(self, read: Callable[[], State]) -> None:
        self._note("", read(), read, lambda _: Keeper.PROGRAM)

    def take_globals(self, namespace: State, names: tuple[str, ...], is_users: bool) -> None:
        """The bindings of a module, and the values of those that some code of it names."""

        def keeper_of(name: str) -> Keeper:
            return Keeper.PROGRAM if is_users or not _is_private(name) else Keeper.LIBRARY

        def bindings() -> State:
            # An import binds a submodule in its package.
            found = namespace.copy().items()
            return {k: x for k, x in found if not is_special(k) and type(x) is not types.ModuleType}

        if id(namespace) not in self.namespaces:
            self.namespaces.add(id(namespace))
            self._note("", bindings(), bindings, keeper_of)
        for name in namespace.keys() & names:
            value = namespace[name]
            if is_users and isinstance(value, types.ModuleType):
                self._take_attributes(value, names)
            elif not is_special(name):
                self.take(value, name, keeper_of(name))

    def _take_attributes(self, module: types.ModuleType, names: tuple[str, ...]) -> None:
        if (whose := origin(module)) in (Origin.USER, Origin.LIBRARY):
            own = tuple(x for x in names if not isinstance(vars(module).get(x), types.ModuleType))
            self.take_globals(vars(module), own, whose is Origin.USER)

    def _note(
        self, name: str, state: State, read: Callable[[], State], keeper_of: Callable[..., Keeper]
    ) -> None:
        self.noted.append(Noted(name, state, read, lambda k: keeper_of(k) is not Keeper.PROGRAM))

    def changed(self) -> str | None:
        """The name through which something that has changed was reached."""
        return next((x.name or key for x in self.noted for key in x.changed_keys()), None)


def _is_closed(x: Any) -> bool:
    """A framework's layers and transformed functions are entered, for the user's within them."""
    whose = origin(x)
    if isinstance(x, type):
        return whose is not Origin.USER
    if whose is Origin.FRAMEWORK:
        return not callable(x)
    return whose is Origin.OURS or type(x).__module__ in _SELF_KEEPING


def _keepers(x: Any, keeper: Keeper) -> Callable[[Any], Keeper]:
    """The keeper of each part of `x`."""
    whose = origin(x)
    if whose is Origin.USER:
        return lambda _: Keeper.PROGRAM
    if whose is Origin.FRAMEWORK:
        return lambda _: Keeper.FRAMEWORK
    if keeper is not Keeper.PROGRAM:
        return lambda _: keeper

    if isinstance(x, types.FunctionType):
        return lambda _: Keeper.LIBRARY

    def keeper_of(key: Any) -> Keeper:
        if not isinstance(key, str):
            return keeper
        is_lazy = isinstance(getattr(type(x), key, None), functools.cached_property)
        return Keeper.LIBRARY if is_lazy or _is_private(key) else keeper

    return keeper_of


def _is_private(name: str) -> bool:
    return name.startswith("_") or "cache" in name.lower()


def _state(x: Any) -> State:
    """The attributes of `x` by name, and all else that it holds by number."""
    if isinstance(x, type):
        members = {k: v for k, v in vars(x).items() if callable(v) or not is_special(k)}
        return members | dict(enumerate(x.__bases__))
    return attributes(x) | _items(x) | {0: type(x)}


def _mode(layer: Any) -> State:
    return {"training": layer.training}


def _items(x: Any) -> State:
    if isinstance(x, dict):
        return {_key(k): v for k, v in dict.items(x)}
    if isinstance(x, set | frozenset):
        return {_key(item): item for item in x}
    parts = _parts(x)
    return dict(enumerate([len(parts), *parts], 1))


def _key(x: Any) -> tuple[Any]:
    """Hashing might run the user's code."""
    return (x if type(x) in _CONSTANTS else id(x),)


def _parts(x: Any) -> list[Any]:
    match x:
        case list() | tuple() | deque():
            return list(x)
        case np.ndarray() | array.array():
            return [x.tobytes()]
        case bytearray():
            return [bytes(x)]
        case types.FunctionType():
            return [x.__closure__, x.__defaults__, x.__kwdefaults__]
        case np.random.RandomState():
            return [pickle.dumps(x.get_state(legacy=False))]
        case np.random.BitGenerator():
            return [pickle.dumps(x.state)]
        case io.StringIO() | io.BytesIO() if not x.closed:
            return [x.getvalue(), x.tell()]
        case ContextVar():
            return [x.get(None)]
        case itertools.count():
            return [repr(x)]
        case types.GeneratorType():
            return [x.gi_frame and x.gi_frame.f_lasti, *_referents(x)]
        case Iterator() if type(x).__module__ in ("builtins", "itertools", "collections"):
            return [operator.length_hint(x), *_referents(x)]
    return _referents(x) if isinstance(x, _WRAPPERS) else []


def _referents(x: Any) -> list[Any]:
    own = getattr(x, "__dict__", None)
    return [part for part in gc.get_referents(x) if own is None or part is not own]
