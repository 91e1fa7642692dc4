"""Stand-ins for dicts and sets, and what a list has in common with a dict."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, KeysView
from typing import Any

from .. import library
from ..library import Traced
from . import callbacks
from .state import Either, Mutable, Slot, StandIn, forced, refuse, stager

MOST_UNROLLED = 10_000


class Container(Mutable):
    """A list or dict. A method that is public here is the one that the user calls."""

    def __init__(self, state: Any, handle: Any = None) -> None:
        super().__init__(handle)
        self.state = Slot(f"a {self.python_type.__name__}", state, self.born)

    def contents(self) -> Any:
        return self.state.value

    @classmethod
    def from_contents(cls, python_type: type, contents: Any) -> Mutable:
        return cls(contents)


def write_through(x: Mutable, change: Callable[..., Any], *args: Any) -> None:
    real = forced(x.real.value)
    if real is not None:
        if not isinstance(real, Traced):
            refuse("changing a container that only some paths have handed to Python")
        callbacks.share(args)
        stager().outside.keep_apart(x)
        callbacks.perform(change, (real, *args))


class Dict(Container):
    python_type = dict

    @property
    def _entries(self) -> dict[Any, Any]:
        if isinstance(self.state.value, Either):
            raise callbacks.unlike_keys(dict)
        return self.state.value

    def _change(self, entries: dict[Any, Any], method: str, *args: Any) -> None:
        self.refuse_if_copy()
        self.state.set(entries)
        write_through(self, getattr(dict, method), *args)

    def __len__(self) -> int:
        return len(self._entries)

    def __bool__(self) -> bool:
        return bool(self._entries)

    def __iter__(self) -> Iterator[Any]:
        return iter(self.keys())

    def __contains__(self, key: Any) -> bool:
        return plain_key(key) in self._entries

    def __getitem__(self, key: Any) -> Any:
        return forced(self._entries[plain_key(key)])

    def __setitem__(self, key: Any, value: Any) -> None:
        self._change(self._entries | {plain_key(key): value}, "__setitem__", key, value)

    def __delitem__(self, key: Any) -> None:
        self.pop(key)

    def __or__(self, other: Any) -> Any:
        return Dict(self._entries | other._entries) if isinstance(other, Dict) else NotImplemented

    def __ior__(self, other: Any) -> Dict:
        self.update(other)
        return self

    def keys(self) -> Any:
        return DictView(self, lambda key: key)

    def values(self) -> Any:
        return DictView(self, self.__getitem__)

    def items(self) -> Any:
        return DictView(self, lambda key: (key, self[key]))

    def get(self, key: Any, default: Any = None) -> Any:
        return forced(self._entries.get(plain_key(key), default))

    def setdefault(self, key: Any, default: Any = None) -> Any:
        if key not in self:
            self[key] = default
        return self[key]

    def pop(self, key: Any, *default: Any) -> Any:
        entries = self._entries.copy()
        value = forced(entries.pop(plain_key(key), *default))
        self._change(entries, "pop", key, None)
        return value

    def update(self, other: Any = (), /, **more: Any) -> None:
        for key, value in (*(other.items() if isinstance(other, Dict) else other), *more.items()):
            self[key] = value

    def clear(self) -> None:
        self._change({}, "clear")

    def copy(self) -> Dict:
        return Dict(self._entries)


def plain_key(key: Any) -> Any:
    if isinstance(key, Traced):
        return key.python_type(library.FUNCTIONS["concrete"](key, hash))
    if isinstance(key, Container):
        raise TypeError(f"unhashable type: '{key.python_type.__name__}'")
    if isinstance(key, StandIn):
        refuse("a key that is known only at run time", "use an array, indexed by an integer")
    return tuple.__new__(type(key), map(plain_key, key)) if isinstance(key, tuple) else key


class DictView(StandIn):
    python_type = KeysView

    def __init__(self, source: Dict, entry: Callable[[Any], Any]) -> None:
        self.source, self.entry = source, entry

    def __len__(self) -> int:
        return len(self.source)

    def __bool__(self) -> bool:
        return bool(self.source)

    def __iter__(self) -> Iterator[Any]:
        keys = tuple(self.source._entries)
        for key in keys:
            yield self.entry(key)
            if len(self.source) != len(keys):
                raise RuntimeError("dictionary changed size during iteration")


class Set(frozenset[Any]):
    """A set of constants, which compiled code may read but not change."""

    python_type = set

    def __init__(self, items: Iterable[Any]) -> None:
        # A copy of a set may give its items in another order.
        self.order = tuple(items)

    def __iter__(self) -> Iterator[Any]:
        return iter(self.order)
