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
from .containers import Container, Set
from .draws import RandomSource
from .iterators import Range
from .markers import Intrinsic, Wrapper
from .objects import Bound, Instance, Text, opened, special
from .prelude import PRELUDE
from .state import Either, Lost, Slot, StandIn, forced, refuse, stager, type_of
from .tensors import Tensor

_SELF_CONTAINED = (
    *(*PYTHON_NUMBERS, str, bytes, frozenset, range, slice, types.NoneType),
    *(np.generic, np.dtype, np.finfo, np.iinfo, np.ufunc),
)
_METHODS = (
    types.FunctionType,
    Wrapper,
    Intrinsic,
    types.MethodDescriptorType,
    types.WrapperDescriptorType,
)


class Super(StandIn):
    python_type = super

    def __init__(self, cls: type, instance: Any) -> None:
        self.cls, self.instance = cls, instance


def bound_value(slot: Slot, missing: Callable[[str], Exception]) -> Any:
    """What a slot holds, raising on the paths where it holds nothing."""
    value = forced(slot.value)
    if isinstance(value, Lost):
        raise value.refusal(f"`{slot.name}`")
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
    if isinstance(obj, Either):
        return obj.split(lambda choice: get_attribute(choice, name))
    if name == "__class__":
        return type_of(obj)
    if isinstance(obj, Traced):
        return library.attribute(obj, name)
    if isinstance(obj, Tensor):
        return obj.dialect.attribute(obj, name)
    stager().watch.attributes.add(name)
    # Packages load their submodules on first use, so `hasattr` may add the name.
    if isinstance(obj, types.ModuleType) and hasattr(obj, name) and name in vars(obj):
        return stager().read(stager().global_variable(name, vars(obj)))
    if isinstance(obj, Instance):
        return _from_instance(obj, name)
    if isinstance(obj, Super):
        return _from_base(obj, name)
    if isinstance(obj, Set) and hasattr(frozenset, name):
        return Bound(getattr(set, name), obj)
    if isinstance(obj, (StandIn, Set)):
        return _from_stand_in(obj, name)
    if isinstance(obj, tuple) and name not in getattr(obj, "_fields", ()):
        return _bind(stager().outside.class_attribute(type(obj), name), obj, type(obj), name)
    if isinstance(obj, (tuple, *_SELF_CONTAINED)):
        return getattr(obj, name)
    found = stager().outside.attribute(obj, Path.to(obj), name)
    return getattr(obj, name) if found is MISSING else found


def _from_base(obj: Super, name: str) -> Any:
    cls = obj.instance if isinstance(obj.instance, type) else type_of(obj.instance)
    after = cls.__mro__[cls.__mro__.index(obj.cls) + 1 :]
    owner = next((base for base in after if name in vars(base)), object)
    return _bind(stager().outside.class_attribute(owner, name), obj.instance, cls, name)


def _from_stand_in(obj: Any, name: str) -> Any:
    cls = obj.python_type
    found = getattr(cls, name, MISSING)
    is_public = found is not MISSING and not name.startswith("_")
    if is_public and isinstance(obj, (Container, Range)) and hasattr(obj, name):
        return getattr(obj, name)
    if inspect.isroutine(found) and (isinstance(obj, (RandomSource, Text)) or found in PRELUDE):
        return Bound(found, obj)
    if found is MISSING and isinstance(obj, (Container, Range, Text, Set, RandomSource)):
        raise _no_attribute(cls, name)
    refuse(f"`{cls.__name__}.{name}`")


def _from_instance(obj: Instance, name: str) -> Any:
    cls = obj.python_type
    if name == "__dict__":
        refuse("`__dict__`", "name each attribute")
    static = inspect.getattr_static(cls, name, MISSING)
    if hasattr(type(static), "__set__") and not isinstance(static, types.MemberDescriptorType):
        return _from_class(obj, name)
    own = forced(obj.slot(name).value)
    if isinstance(own, Either) and _has_fallback(cls, name):
        return own.split(lambda x: _from_class(obj, name) if x is MISSING else opened(x))
    if own is MISSING:
        return _from_class(obj, name)
    return opened(bound_value(obj.slot(name), functools.partial(_no_attribute, cls)))


def _has_fallback(cls: type, name: str) -> bool:
    static = inspect.getattr_static(cls, name, MISSING)
    is_slot = isinstance(static, types.MemberDescriptorType)
    return (static is not MISSING and not is_slot) or hasattr(cls, "__getattr__")


def _from_class(obj: Instance, name: str) -> Any:
    found = stager().outside.class_attribute(obj.python_type, name)
    if isinstance(found, functools.cached_property):
        obj.store(name, value := stager().call(found.func, (obj,), {}))
        return value
    is_absent = found is MISSING or isinstance(found, types.MemberDescriptorType)
    if is_absent and (result := special(obj, "__getattr__", name)) is not NotImplemented:
        return result
    return _bind(found, obj, obj.python_type, name)


def get_attribute_or(obj: Any, name: str, default: Any) -> Any:
    if isinstance(obj, Instance):
        stager().watch.attributes.add(name)
        cls, own = obj.python_type, forced(obj.slot(name).value)
        if isinstance(own, Either) and not _has_fallback(cls, name):
            return own.split(lambda x: default if x is MISSING else opened(x))
        # The user's code might raise at run time, where nothing would catch it.
        is_computed = isinstance(inspect.getattr_static(cls, name, None), property)
        if is_computed or (
            hasattr(cls, "__getattr__") and (own is MISSING or isinstance(own, Either))
        ):
            refuse("`hasattr` or a default for a computed attribute", "read it directly")
    try:
        return get_attribute(obj, name)
    except AttributeError:
        return default


def _no_attribute(cls: type, name: str) -> AttributeError:
    return AttributeError(f"'{cls.__name__}' object has no attribute '{name}'")


def _bind(found: Any, instance: Any, cls: type, name: str) -> Any:
    if found is MISSING or isinstance(found, types.MemberDescriptorType):
        raise _no_attribute(cls, name)
    if isinstance(found, property):
        return stager().call(found.fget, (instance,), {})
    if isinstance(found, (staticmethod, classmethod)):
        return Bound(found.__func__, cls) if isinstance(found, classmethod) else found.__func__
    if isinstance(found, _METHODS):
        return Bound(found, instance)
    if not isinstance(found, (Traced, StandIn)) and hasattr(type(found), "__get__"):
        refuse(f"the {type(found).__name__} `{name}`", "read it before the call")
    return found


def set_attribute(obj: Any, name: str, value: Any) -> None:
    if isinstance(obj, Either):
        obj.split(lambda choice: set_attribute(choice, name, value))
    elif isinstance(obj, types.ModuleType):
        stager().assign(stager().global_variable(name, vars(obj)), value)
    elif name == "data" and _is_same_memory(obj, value):
        pass  # `x.data -= step` has done its work by now.
    elif not isinstance(obj, Instance):
        refuse(f"setting `.{name}` on a {type_of(obj).__name__}", "keep it on an instance")
    elif _is_frozen(obj.python_type, name):
        raise dataclasses.FrozenInstanceError(f"cannot assign to field '{name}'")
    elif (
        obj.python_type is types.SimpleNamespace
        or special(obj, "__setattr__", name, value) is NotImplemented
    ):
        set_own_attribute(obj, name, value)


def _is_same_memory(a: Any, b: Any) -> bool:
    return isinstance(a, Tensor) and isinstance(b, Tensor) and a.array.value is b.array.value


def _is_frozen(cls: Any, name: str) -> bool:
    if not (dataclasses.is_dataclass(cls) and cls.__dataclass_params__.frozen):  # type: ignore[union-attr]
        return False
    return "__dataclass_params__" in vars(cls) or name in cls.__dataclass_fields__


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
