"""Stand-ins for dicts and sets, and what a list has in common with a dict."""

from __future__ import annotations

import numbers
import operator
from collections.abc import Callable, Iterable, Iterator, KeysView
from typing import Any

import numpy as np

from .. import library
from ..library import Traced, Unreachable
from ..library.operands import refuse_unless
from . import callbacks
from .state import Compound, Either, Mutable, Slot, StandIn, forced, on_each, refuse, stager

MOST_UNROLLED = 10_000
_MOST_TRIED = 64  # keys, each of which costs a branch
_RUN_TIME_KEY = "a key that is known only at run time"
_USE_AN_ARRAY = "use an array, indexed by an integer"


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
            refuse("changing a container that an earlier branch or trip has handed to Python")
        callbacks.share(args)
        stager().outside.keep_apart(x)
        callbacks.perform(change, (real, *args))


class Dict(Container):
    python_type = dict

    @staticmethod
    def of(entries: dict[Any, Any]) -> Dict:
        """A dict that is made by the user's instruction that is running."""
        made = Dict(entries)
        stager().identify(made, stager().site())
        return made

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

    def _at(self, key: Any, use: Callable[[Any], Any], otherwise: Callable[[], Any]) -> Any:
        """Use a key as a constant. One that depends on the data is tried against each in turn."""
        if isinstance(key, Either):
            return key.split(lambda choice: self._at(choice, use, otherwise))
        is_integer = isinstance(key, Traced) and issubclass(key.python_type, (int, np.integer))
        if not is_integer or stager().can_unroll(library.size(key)):
            return use(plain_key(key))
        candidates = [x for x in self._entries if isinstance(x, numbers.Number)]
        if not 0 < len(candidates) <= _MOST_TRIED:
            refuse(_RUN_TIME_KEY, _USE_AN_ARRAY)

        def chain(first: Any, *rest: Any) -> Any:
            is_found = stager().operate(operator.eq, key, first)
            return stager().if_exp(
                is_found, lambda: use(first), (lambda: chain(*rest)) if rest else otherwise
            )

        return chain(*candidates)

    def __getitem__(self, key: Any) -> Any:
        def fail() -> None:
            callbacks.throw(KeyError, (key,), {}, None, stager().locate())
            raise Unreachable

        return self._at(key, lambda plain: forced(self._entries[plain]), fail)

    def __setitem__(self, key: Any, value: Any) -> None:
        def store(plain: Any) -> None:
            self._change(self._entries | {plain: value}, "__setitem__", plain, value)

        def fail() -> None:
            refuse_unless(0, f"adding {_RUN_TIME_KEY} is not supported", _USE_AN_ARRAY)

        self._at(key, store, fail)

    def __delitem__(self, key: Any) -> None:
        self.pop(key)

    def __or__(self, other: Any) -> Any:
        return (
            Dict.of(self._entries | other._entries) if isinstance(other, Dict) else NotImplemented
        )

    def __ior__(self, other: Any) -> Dict:
        self.update(other)
        return self

    def keys(self) -> Any:
        return DictView(self, "keys")

    def values(self) -> Any:
        return DictView(self, "values")

    def items(self) -> Any:
        return DictView(self, "items")

    def get(self, key: Any, default: Any = None) -> Any:
        return self._at(
            key, lambda plain: forced(self._entries.get(plain, default)), lambda: default
        )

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
        return Dict.of(self._entries)


def plain_key(key: Any) -> Any:
    if isinstance(key, Traced):
        return key.python_type(library.FUNCTIONS["concrete"](key, hash))
    if isinstance(key, Container):
        raise TypeError(f"unhashable type: '{key.python_type.__name__}'")
    if isinstance(key, StandIn):
        refuse(_RUN_TIME_KEY, _USE_AN_ARRAY)
    return tuple.__new__(type(key), map(plain_key, key)) if isinstance(key, tuple) else key


class DictView(Compound):
    python_type = KeysView

    def __init__(self, source: Dict | Either, kind: str) -> None:
        self.source, self.kind = source, kind

    def parts(self) -> tuple[Any, ...]:
        return self.source, self.kind

    @staticmethod
    def realise(*parts: Any) -> Any:
        return getattr(*parts)()

    def entry(self, key: Any) -> Any:
        if self.kind == "keys":
            return key
        value = on_each(self.source, lambda source: source[key])
        return value if self.kind == "values" else (key, value)

    def __len__(self) -> int:
        return len(self._keys())

    def _keys(self) -> tuple[Any, ...]:
        sources = self.source.choices if isinstance(self.source, Either) else [self.source]
        keys, *others = (tuple(source._entries) for source in sources)
        if any(other != keys for other in others):
            raise callbacks.unlike_keys(dict)
        return keys

    def __bool__(self) -> bool:
        return bool(self._keys())

    def __iter__(self) -> Iterator[Any]:
        keys = self._keys()
        for key in keys:
            yield self.entry(key)
            if on_each(self.source, len) != len(keys):
                raise RuntimeError("dictionary changed size during iteration")


class Set(frozenset[Any]):
    """A set of constants, which compiled code may read but not change."""

    python_type = set

    def __init__(self, items: Iterable[Any]) -> None:
        # A copy of a set may give its items in another order.
        self.order = tuple(items)

    def __iter__(self) -> Iterator[Any]:
        return iter(self.order)
