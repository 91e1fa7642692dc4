"""`obj.name`, for reading and writing."""

from __future__ import annotations

import dataclasses
import functools
import inspect
import types
from collections.abc import Callable
from typing import Any

import numpy as np

from .. import library
from ..graph import sizes
from ..graph.interface import MISSING, Path
from ..library import PYTHON_NUMBERS, Traced
from ..library.operands import require
from .containers import Container
from .forms import Either, Unusable, unusable
from .iterators import Range
from .markers import Wrapper
from .objects import Instance
from .outside import Bound, Opaque
from .state import Slot, StandIn, forced, refuse, stager

_SELF_CONTAINED = (
    *(*PYTHON_NUMBERS, str, bytes, frozenset, range, slice, types.NoneType),
    *(np.generic, np.dtype, np.finfo, np.iinfo, np.ufunc),
)


class Super(StandIn):
    python_type = super

    def __init__(self, cls: type, instance: Any) -> None:
        self.cls, self.instance = cls, instance


def bound_value(slot: Slot, missing: Callable[[str], Exception]) -> Any:
    """What a slot holds, raising on the paths where it holds nothing."""
    value = forced(slot.value)
    if isinstance(value, Unusable):
        raise unusable(slot.name)
    if value is MISSING:
        raise missing(slot.name)
    if not isinstance(value, Either):
        return value
    bound = {tag: choice for tag, choice in value.by_tag.items() if choice is not MISSING}
    for tag in value.by_tag.keys() - bound:
        error = missing(slot.name)
        require(1 - sizes.equal(value.tag, tag), type(error), str(error))
    return Either(value.tag, bound) if len(bound) > 1 else next(iter(bound.values()))


def get_attribute(obj: Any, name: str) -> Any:
    if isinstance(obj, Traced):
        return obj.python_type if name == "__class__" else library.attribute(obj, name)
    if isinstance(obj, Either):
        return obj.split(lambda choice: get_attribute(choice, name))
    if isinstance(obj, types.ModuleType):
        if name not in vars(obj):
            getattr(obj, name)  # Packages load their submodules on first use.
        if name not in vars(obj):
            return stager().outside.attribute(obj, Path.to(obj), name)
        return stager().read(stager().global_variable(name, vars(obj)))
    if isinstance(obj, Instance):
        return _from_instance(obj, name)
    if isinstance(obj, Super):
        cls = obj.instance.python_type if isinstance(obj.instance, Instance) else type(obj.instance)
        after = cls.__mro__[cls.__mro__.index(obj.cls) + 1 :]
        owner = next((base for base in after if name in vars(base)), object)
        return _bind(stager().outside.class_attribute(owner, name), obj.instance, cls, name)
    if isinstance(obj, StandIn):
        return _from_stand_in(obj, name)
    if isinstance(obj, tuple):
        if name in getattr(obj, "_fields", ()) or not hasattr(obj, "_fields"):
            return getattr(obj, name)
        return _bind(stager().outside.class_attribute(type(obj), name), obj, type(obj), name)
    if isinstance(obj, _SELF_CONTAINED):
        return getattr(obj, name)
    getattr(obj, name)
    return stager().outside.attribute(obj, Path.to(obj), name)


def _from_stand_in(obj: StandIn, name: str) -> Any:
    if name == "__class__":
        return obj.python_type
    if isinstance(obj, Opaque):
        if inspect.isroutine(getattr(obj.python_type, name, None)):
            return Bound(getattr(obj.python_type, name), obj)
    elif not hasattr(obj.python_type, name):
        raise AttributeError(f"'{obj.python_type.__name__}' object has no attribute '{name}'")
    elif isinstance(obj, (Container, Range)) and not name.startswith("_") and hasattr(obj, name):
        return getattr(obj, name)
    refuse(f"`{obj.python_type.__name__}.{name}`")


def _from_instance(obj: Instance, name: str) -> Any:
    cls = obj.python_type
    if name == "__class__":
        return cls
    if name == "__dict__":
        refuse("`__dict__`")
    static = inspect.getattr_static(cls, name, MISSING)
    if not isinstance(static, property):
        own = forced(obj.slot(name).value)
        may_be_missing = isinstance(own, Either) and any(x is MISSING for x in own.choices)
        if may_be_missing and static is not MISSING:
            refuse("an attribute that only some paths set", "set it before the branch or loop")
        if own is not MISSING:
            return bound_value(obj.slot(name), functools.partial(_no_attribute, cls))
    found = stager().outside.class_attribute(cls, name)
    if found is MISSING and (result := obj.special("__getattr__", name)) is not NotImplemented:
        return result
    return _bind(found, obj, cls, name)


def _no_attribute(cls: type, name: str) -> AttributeError:
    return AttributeError(f"'{cls.__name__}' object has no attribute '{name}'")


def _bind(found: Any, instance: Any, cls: type, name: str) -> Any:
    if found is MISSING or isinstance(found, types.MemberDescriptorType):
        raise _no_attribute(cls, name)
    if isinstance(found, property):
        return stager().call(found.fget, (instance,), {})
    if isinstance(found, (staticmethod, classmethod)):
        return Bound(found.__func__, cls) if isinstance(found, classmethod) else found.__func__
    if isinstance(found, (types.FunctionType, Wrapper)) or (
        inspect.ismethoddescriptor(found) and callable(found)
    ):
        return Bound(found, instance)
    if not isinstance(found, (Traced, StandIn)) and hasattr(type(found), "__get__"):
        refuse(f"the {type(found).__name__} `{name}`", "read it before the call")
    return found


def set_attribute(obj: Any, name: str, value: Any) -> None:
    if isinstance(obj, Either):
        obj.split(lambda choice: set_attribute(choice, name, value))
    elif isinstance(obj, types.ModuleType):
        stager().assign(stager().global_variable(name, vars(obj)), value)
    elif not isinstance(obj, Instance):
        refuse(f"setting `.{name}` on this object")
    elif dataclasses.is_dataclass(obj.python_type) and obj.python_type.__dataclass_params__.frozen:  # type: ignore[attr-defined]
        raise dataclasses.FrozenInstanceError(f"cannot assign to field '{name}'")
    elif (
        obj.python_type is types.SimpleNamespace
        or obj.special("__setattr__", name, value) is NotImplemented
    ):
        set_own_attribute(obj, name, value)


def set_own_attribute(obj: Instance, name: str, value: Any) -> None:
    cls = obj.python_type
    static = inspect.getattr_static(cls, name, MISSING)
    if isinstance(static, property):
        setter = stager().outside.class_attribute(cls, name).fset
        if setter is None:
            raise AttributeError(f"property '{name}' of '{cls.__name__}' object has no setter")
        stager().call(setter, (obj, value), {})
    elif isinstance(static, types.MemberDescriptorType) or (
        cls.__dictoffset__ and not hasattr(type(static), "__set__")
    ):
        obj.store(name, value)
    elif cls.__dictoffset__:
        refuse(f"setting the {type(static).__name__} `{name}`")
    else:
        raise _no_attribute(cls, name)


class Attributes:
    """What converted code finds before the dot."""

    __slots__ = ("obj",)

    def __init__(self, obj: Any) -> None:
        object.__setattr__(self, "obj", obj)

    def __getattribute__(self, name: str) -> Any:
        return get_attribute(object.__getattribute__(self, "obj"), name)

    def __setattr__(self, name: str, value: Any) -> None:
        set_attribute(object.__getattribute__(self, "obj"), name, value)

    def __delattr__(self, name: str) -> None:
        refuse("deleting an attribute")
