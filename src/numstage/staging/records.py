"""The methods that `dataclass` and `namedtuple` write, which have no source to convert."""

from __future__ import annotations

import dataclasses
import inspect
import operator
import types
from collections.abc import Callable
from typing import Any

from ..graph.interface import Path
from ..library.traced import COMPARISONS
from .constants import staged
from .objects import Instance, special
from .state import Either, refuse, stager, type_of


def generated(function: types.FunctionType) -> Callable[..., Any] | None:
    """What to call in the place of a generated method, with the method as its first argument."""
    name, module = function.__name__, function.__globals__.get("__name__", "")
    if function is dataclasses.replace:
        return _replace
    if module == "collections" and name in ("_make", "_replace", "_asdict"):
        return lambda function, *args, **keywords: staged(function(*args, **keywords))
    if function.__code__.co_filename not in ("<string>", "<dynamic-code>"):  # once cloudpickled
        return None
    if name == "__new__" and module.startswith("namedtuple_"):
        return _new_named_tuple
    if function.__code__.co_qualname.startswith("__create_fn__"):
        return (
            _initialise if name == "__init__" else _compare if name[2:-2] in COMPARISONS else None
        )
    return None


def _new_named_tuple(function: types.FunctionType, cls: Any, /, *args: Any, **keywords: Any) -> Any:
    given = inspect.signature(function).bind(cls, *args, **keywords).arguments
    count = len(cls._fields)

    def default(position: int) -> Any:
        return stager().outside.attribute(function, Path.to(function), "__defaults__")[position]

    items = (given[x] if x in given else default(k - count) for k, x in enumerate(cls._fields))
    return tuple.__new__(cls, items)


def _owner(function: types.FunctionType, x: Any) -> Any:
    """The dataclass that a method was written for, whose fields may be fewer than a subclass's."""
    return next(cls for cls in type_of(x).__mro__ if vars(cls).get(function.__name__) is function)


def _is_init_var(field: Any) -> bool:
    return field._field_type.name == "_FIELD_INITVAR"


def _initialise(function: types.FunctionType, x: Instance, /, *args: Any, **keywords: Any) -> None:
    active, cls = stager(), _owner(function, x)
    given = inspect.signature(function).bind(x, *args, **keywords).arguments
    store = object.__setattr__ if cls.__dataclass_params__.frozen else setattr

    def value_of(field: dataclasses.Field[Any]) -> Any:
        if field.name in given:
            return given[field.name]
        if field.default_factory is not dataclasses.MISSING:
            return active.call(active.outside.constant(field.default_factory), (), {})
        return active.outside.constant(field.default)

    for field in dataclasses.fields(cls):
        has_slot = "__slots__" in vars(cls) and field.default is not dataclasses.MISSING
        if field.init or has_slot or field.default_factory is not dataclasses.MISSING:
            active.call(store, (x, field.name, value_of(field)), {})
    if hasattr(cls, "__post_init__"):
        extras = map(value_of, filter(_is_init_var, cls.__dataclass_fields__.values()))
        special(x, "__post_init__", *extras)


def _compare(function: types.FunctionType, x: Instance, other: Any) -> Any:
    if type_of(x) is not type_of(other):
        return NotImplemented
    names = [field.name for field in dataclasses.fields(_owner(function, x)) if field.compare]
    sides = (tuple(_field(each, name) for name in names) for each in (x, other))
    return stager().operate(getattr(operator, function.__name__), *sides)


def _field(x: Instance, name: str) -> Any:
    return stager().call(getattr, (x, name), {})


def _replace(_: types.FunctionType, x: Any, /, **changes: Any) -> Any:
    if isinstance(x, Either):
        return x.split(lambda choice: _replace(_, choice, **changes))
    cls: Any = type_of(x)
    if not (isinstance(x, Instance) and dataclasses.is_dataclass(cls)):
        raise TypeError("replace() should be called on dataclass instances")
    fields = dataclasses.fields(cls)
    has_init_var = any(map(_is_init_var, cls.__dataclass_fields__.values()))
    if has_init_var or any(field.name in changes for field in fields if not field.init):
        refuse("`replace` with an `InitVar` or `init=False` field", "call the class instead")
    kept = (field.name for field in fields if field.init and field.name not in changes)
    return stager().call(cls, (), {name: _field(x, name) for name in kept} | changes)
