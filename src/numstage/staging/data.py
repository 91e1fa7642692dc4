"""The hooks for subscripts and displays."""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import Any

from ..library import Series, Traced
from . import calls
from .containers import Dict, Set, plain_key
from .lists import List, index_into
from .objects import Instance, special
from .outside import is_subscriptable
from .state import Either
from .tensors import Tensor, as_index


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
    if isinstance(obj, Traced | Tensor) and operation is not operator.delitem:
        return calls.call_foreign(operation, (obj, index, *value), {})
    if isinstance(obj, Instance):
        return obj.required(f"__{operation.__name__}__", index, *value)
    if (own := special(obj, f"__{operation.__name__}__", index, *value)) is not NotImplemented:
        return own
    if is_subscriptable(obj) and operation is operator.getitem:
        return calls.call_foreign(obj.__getitem__, (index,), {})
    if isinstance(index, Either):
        return index.split(lambda choice: _subscript(operation, obj, choice, *value))
    index = as_index(index) if isinstance(obj, tuple | Series) else index
    if isinstance(obj, tuple) and isinstance(index, Traced) and operation is operator.getitem:
        return index_into(obj, index, "tuple index out of range")
    return operation(obj, index, *value)


def display(value: Any) -> Any:
    if type(value) is list:
        return List.of(value)
    if type(value) is dict:
        return Dict.of({plain_key(key): item for key, item in value.items()})
    return Set(list(map(plain_key, value)))
