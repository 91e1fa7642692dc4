"""What the `attributes` and `items` hooks put in an object's place, for one access."""

from __future__ import annotations

import inspect
import operator
from types import ModuleType
from typing import Any

from ..conversion.calls import CallHook
from .run import run
from .specials import users_method

_own = object.__getattribute__


class Instance:
    """One of the user's instances, whose properties and subscripts are calls like any other."""

    def __init__(self, obj: Any, call: CallHook) -> None:
        _own(self, "__dict__").update(obj=obj, call=call)

    def __getattribute__(self, name: str) -> Any:
        obj = _own(self, "obj")
        if getter := _accessor(obj, name, "fget"):
            return _own(self, "call")(getter, (obj,), {})
        return getattr(obj, name)

    def __setattr__(self, name: str, value: Any) -> None:
        obj = _own(self, "obj")
        if setter := _accessor(obj, name, "fset"):
            _own(self, "call")(setter, (obj, value), {})
        else:
            setattr(obj, name, value)

    def __delattr__(self, name: str) -> None:
        delattr(_own(self, "obj"), name)

    def __getitem__(self, index: Any) -> Any:
        return _subscript(self, operator.getitem, index)

    def __setitem__(self, index: Any, value: Any) -> None:
        _subscript(self, operator.setitem, index, value)

    def __delitem__(self, index: Any) -> None:
        _subscript(self, operator.delitem, index)


def _subscript(proxy: Instance, function: Any, *args: Any) -> Any:
    obj = _own(proxy, "obj")
    method = users_method(obj, f"__{function.__name__}__")
    return _own(proxy, "call")(method, (obj, *args), {}) if method else function(obj, *args)


def _accessor(obj: Any, name: str, role: str) -> Any:
    found = inspect.getattr_static(type(obj), name, None)
    return getattr(found, role) if type(found) is property else None


class ReadOnly:
    """An object whose changes the journal would miss, as a traced branch sees it."""

    def __init__(self, obj: Any) -> None:
        object.__setattr__(self, "obj", obj)

    def __getattribute__(self, name: str) -> Any:
        obj = _own(self, "obj")
        value = getattr(obj, name)
        if isinstance(obj, ModuleType | type):  # which no walk enters
            run().watch(value, name)
        return value

    def __getitem__(self, index: Any) -> Any:
        return _own(self, "obj")[index]

    def _refuse(self, *args: Any) -> None:
        kind = type(_own(self, "obj")).__name__
        run().refuse(f"a change to this {kind} cannot depend on a traced condition")

    __setattr__ = __delattr__ = __setitem__ = __delitem__ = _refuse
