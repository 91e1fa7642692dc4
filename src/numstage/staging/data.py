"""The hooks for subscripts, displays and f-strings."""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import Any

from .. import library
from ..conversion import defaults
from ..library import Kind, Traced
from ..library.indexing import position
from . import callbacks, calls
from .containers import Dict, List, Set, pick, plain_key
from .forms import Either
from .objects import Text
from .state import Mutable


class Subscripts:
    """What converted code finds before the brackets."""

    def __init__(self, obj: Any) -> None:
        self.obj = obj

    def __getitem__(self, index: Any) -> Any:
        return _subscript(operator.getitem, self.obj, index)

    def __setitem__(self, index: Any, value: Any) -> None:
        _subscript(operator.setitem, self.obj, index, value)

    def __delitem__(self, index: Any) -> None:
        _subscript(operator.delitem, self.obj, index)


def _subscript(operation: Callable[..., Any], obj: Any, index: Any, *value: Any) -> Any:
    if isinstance(obj, Either):
        return obj.split(lambda choice: _subscript(operation, choice, index, *value))
    if isinstance(obj, Traced) and operation is not operator.delitem:
        return calls.call_foreign(operation, (obj, index, *value), {})
    if isinstance(index, Either):
        return index.split(lambda choice: _subscript(operation, obj, choice, *value))
    if isinstance(obj, tuple) and isinstance(index, Traced) and operation is operator.getitem:
        return pick(obj, position(library.size(index), len(obj), "tuple index out of range"))
    return operation(obj, index, *value)


def display(value: Any) -> Any:
    if type(value) is list:
        return List.of(value)
    if type(value) is dict:
        return Dict({plain_key(key): item for key, item in value.items()})
    return Set(map(plain_key, value))


def format_string(parts: tuple[Any, ...]) -> Any:
    if calls.is_constant(parts):
        return defaults.format_string(calls.real(parts))
    text = Text(*parts)
    if not any(_may_change(part[0]) for part in parts if not isinstance(part, str)):
        return text
    return Text((callbacks.handle_of(str, (text,), is_kept=False), None, ""))


def _may_change(x: Any) -> bool:
    """What can change has to be formatted now, and not when the string is used."""
    return isinstance(x, (Mutable, tuple, Either)) or (
        isinstance(x, Traced) and x.kind is Kind.ARRAY
    )
