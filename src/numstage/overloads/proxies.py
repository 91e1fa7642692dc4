"""What the `attributes`, `items` and `context` hooks put in an object's place, for one use."""

from __future__ import annotations

import inspect
import operator
from types import ModuleType
from typing import Any

from ..conversion.calls import CallHook
from .calls import refuse_as_keys
from .run import refuse_if_handling, run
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


class Lookup:
    """A dict, whose keys must be concrete."""

    def __init__(self, mapping: Any) -> None:
        self.mapping = mapping

    def _with(self, key: Any) -> Any:
        refuse_as_keys([key])
        return self.mapping

    def __getitem__(self, key: Any) -> Any:
        return self._with(key)[key]

    def __setitem__(self, key: Any, value: Any) -> None:
        self._with(key)[key] = value

    def __delitem__(self, key: Any) -> None:
        del self._with(key)[key]


class Context:
    """A context manager, which must not suppress an error that Python would not have raised."""

    def __init__(self, manager: Any) -> None:
        self.enter, self.exit = (_bound(manager, name) for name in ("__enter__", "__exit__"))

    def __enter__(self) -> Any:
        return self.enter()

    def __exit__(self, kind: Any, error: BaseException | None, traceback: Any) -> Any:
        is_suppressed = self.exit(kind, error, traceback)
        refuse_if_handling(error)
        return is_suppressed


def _bound(obj: Any, name: str) -> Any:
    """A special method, which Python looks for in the class alone."""
    found = inspect.getattr_static(type(obj), name)
    return found.__get__(obj, type(obj)) if hasattr(type(found), "__get__") else found
