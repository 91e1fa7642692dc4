"""Stand-ins for instances, methods, and strings with run-time values in them."""

from __future__ import annotations

import enum
import functools
import operator
import types
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from ..graph import DType
from ..graph.interface import MISSING, Path
from ..library import Kind, Traced
from . import callbacks
from .containers import Dict, write_through
from .lists import List, item_form, share
from .state import (
    Compound,
    Either,
    Mutable,
    Slot,
    StandIn,
    held_by,
    on_each,
    refuse,
    stager,
    type_of,
)
from .storage import Items
from .tensors import Lengths
from .watching import HOOKS, has_hooks


class Instance(Mutable):
    """An instance of one of the user's classes."""

    def __init__(
        self, cls: type, outside: tuple[Any, Path] | None = None, handle: Any = None
    ) -> None:
        super().__init__(handle)
        self.python_type = cls
        self.outside = outside
        self.slots: dict[str, Slot] = {}

    def slot(self, name: str) -> Slot:
        if name not in self.slots:
            start = (
                MISSING
                if self.outside is None
                else stager().outside.own_attribute(*self.outside, name)
            )
            self.slots[name] = Slot(name, start, self.born)
        return self.slots[name]

    def contents(self) -> Any:
        return {name: slot.value for name, slot in self.slots.items() if slot.value is not MISSING}

    @classmethod
    def from_contents(cls, python_type: type, contents: Any) -> Mutable:
        made = cls(python_type)
        made.slots = {name: Slot(name, value, made.born) for name, value in contents.items()}
        return made

    def store(self, name: str, value: Any) -> None:
        slot, sites = self.slot(name), [(origin, name) for origin in self.origins]
        held = slot.value.choices if isinstance(slot.value, Either) else [slot.value]
        if all(isinstance(x, Cell) for x in held):
            on_each(slot.value, lambda cell: cell.set(value))
        elif (
            (self.is_copy or any(isinstance(x, Cell) for x in held))
            and sites
            and slot.value is not MISSING
        ):
            share(sites, item_form(Items([value])))
        else:
            self.refuse_if_copy()
            site = next((x for x in sites if x in stager().lessons.shared), None)
            slot.set(value if site is None else Cell(List.of([value], site)))
        write_through(self, object.__setattr__, name, value)

    def required(self, name: str, *args: Any) -> Any:
        result = special(self, name, *args)
        if result is NotImplemented:
            raise TypeError(f"'{self.python_type.__name__}' object has no {name}")
        return result

    def __iter__(self) -> Iterator[Any]:
        items = special(self, "__iter__")
        return self._unsupported() if items is NotImplemented else iter(items)


class Cell(Compound):
    """An attribute that several names may change, as in an instance in a growing list."""

    def __init__(self, items: List | Either) -> None:
        self.items = items

    def get(self) -> Any:
        return on_each(self.items, lambda items: items.item(0))

    def set(self, value: Any) -> None:
        on_each(self.items, lambda items: items.__setitem__(0, value))

    def parts(self) -> tuple[Any, ...]:
        return (self.items,)

    @staticmethod
    def realise(*parts: Any) -> Any:
        return parts[0][0] if parts[0] else None


def opened(x: Any) -> Any:
    """The value of an attribute, from what its slot holds."""
    if isinstance(x, Either) and any(isinstance(choice, Cell) for choice in x.choices):
        return x.split(opened)
    return x.get() if isinstance(x, Cell) else x


def special(x: Any, name: str, *args: Any) -> Any:
    """Call a special method that the user's class defines, or give NotImplemented."""
    if not is_users_object(x):
        return NotImplemented
    method = stager().outside.class_attribute(type_of(x), name)
    inherited = (getattr(base, name, MISSING) for base in (object, tuple, int, str, *_ENUMS))
    if method is MISSING or any(method is each for each in inherited):
        return NotImplemented
    return stager().call(method, (x, *args), {})


_ENUMS = (enum.Enum, enum.Flag)


def is_users_object(x: Any) -> bool:
    return isinstance(x, (Instance, enum.Enum)) or (isinstance(x, tuple) and not _is_plain(x))


def _is_plain(x: tuple[Any, ...]) -> bool:
    return type(x) is tuple or isinstance(x, Lengths)


class Bound(Compound):
    """A method, with its instance."""

    python_type = types.MethodType
    realise = staticmethod(types.MethodType)

    def __init__(self, function: Any, instance: Any) -> None:
        self.function, self.instance = function, instance

    def parts(self) -> tuple[Any, ...]:
        return self.function, self.instance


class Partial(Compound):
    python_type = functools.partial
    realise = staticmethod(lambda f, args, keywords: functools.partial(f, *args, **keywords))

    def __init__(self, function: Any, args: tuple[Any, ...], keywords: Dict) -> None:
        self.function, self.args, self.keywords = function, args, keywords

    def parts(self) -> tuple[Any, ...]:
        return self.function, self.args, self.keywords


class Text(Compound):
    """The string `function(*args)`, which can only be joined, printed, raised and returned."""

    python_type = str

    def __init__(self, function: Callable[..., str], *args: Any) -> None:
        self.function, self.args = function, args

    def parts(self) -> tuple[Any, ...]:
        return self.function, *self.args

    @staticmethod
    def realise(*parts: Any) -> str:
        return operator.call(*parts)

    def _unsupported(self, *args: Any) -> Any:
        refuse("this use of a string that holds run-time values", "only join, print or return it")


def text(function: Callable[..., str], *args: Any) -> Text:
    """What can change or fail has to be formatted now, and not when the string is used."""
    if _may_change(args) or may_run_hooks(args) or _fails(function, args, lambda dtype: 1):
        return Text(str, callbacks.handle_of(function, args, is_kept=False))
    if _fails(function, args, _awkward):  # as `%d` does for NaN, and `%c` for -1
        callbacks.perform(function, args, is_kept=False)
    return Text(function, *args)


def may_run_hooks(x: Any, names: Sequence[str] = HOOKS) -> bool:
    """Whether using a constant, such as an enum's member, may run the user's code."""
    items = x if isinstance(x, tuple) else x.known if isinstance(x, List) else None
    return any(may_run_hooks(item, names) for item in items or ()) or (
        is_users_object(x) and has_hooks(x, names)
    )


def _may_change(x: Any) -> bool:
    if isinstance(x, (tuple, Either)):
        return any(map(_may_change, held_by(x)))
    if isinstance(x, Traced):
        return x.kind is Kind.ARRAY
    return isinstance(x, StandIn) and not isinstance(x, Text)


def _awkward(dtype: DType) -> Any:
    return np.array(np.nan if dtype.kind in "fc" else -1).astype(dtype).item()


def _fails(
    function: Callable[..., str], args: tuple[Any, ...], number: Callable[[DType], Any]
) -> bool:
    def example(x: Any) -> Any:
        if isinstance(x, tuple):
            return tuple.__new__(type(x), map(example, x))
        if isinstance(x, Traced):
            return type_of(x)(number(x.dtype))
        return "1" if isinstance(x, Text) else x

    try:
        function(*example(args))
    except Exception:
        return True
    return False
