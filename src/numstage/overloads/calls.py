"""What a call means: the user's functions are converted too, and a tracer has no text or hash."""

from __future__ import annotations

import functools
from collections import Counter
from collections.abc import Callable, Iterable
from types import FunctionType, MethodType
from typing import Any

from ..conversion import is_converted
from .numbers import traced_number
from .objects import is_instance, reachable
from .origins import is_users
from .run import current_run, run

_KEYED_METHODS = ("get", "pop", "setdefault", "add", "discard", "remove")


def callee(function: Any, convert: Callable[[FunctionType], Any]) -> Any | None:
    """Our form of a callable, if it is the user's."""
    match function:
        case FunctionType() if is_converted(function):
            return function
        case FunctionType() if is_users(function):
            return None if is_generated(function) else convert(function)
        case type() if _is_plain_class(function) and (init := callee(function.__init__, convert)):  # type: ignore[misc]
            return functools.partial(_construct, function, init)
        case MethodType() if inner := callee(function.__func__, convert):
            return MethodType(inner, function.__self__)
    if callable(function) and not isinstance(function, type) and is_instance(function):
        return callee(MethodType(type(function).__call__, function), convert)
    return None


def is_generated(function: FunctionType) -> bool:
    return function.__code__.co_filename == "<string>"  # as by `dataclass`


def _is_plain_class(cls: Any) -> bool:
    return type(cls).__call__ is type.__call__ and cls.__new__ is object.__new__


def _construct(cls: type, init: Callable[..., None], /, *args: Any, **keywords: Any) -> Any:
    made: Any = object.__new__(cls)
    init(made, *args, **keywords)
    return made


def makes_text(function: Any) -> bool:
    is_method = isinstance(getattr(function, "__self__", None), str)
    is_builtin = any(function is x for x in (str, repr, ascii, format))
    return is_builtin or (is_method and "format" in function.__name__)


def refuse_text(values: Iterable[Any]) -> None:
    """The text would be the tracer's. That does no harm in a message that is never raised."""
    if active := current_run():
        framework = active.framework
        is_traced = any(map(framework.is_traced, reachable(values, framework.is_tensor)))
        if is_traced and framework.is_reachable(active.path):
            active.refuse("a traced value has no text yet", "use the framework's own printing")


def keys_in(function: Any, args: tuple[Any, ...]) -> Iterable[Any]:
    """What a call would hash."""
    if isinstance(getattr(function, "__self__", None), dict | set):
        return args[:1] if function.__name__ in _KEYED_METHODS else ()
    is_keyed = any(function is x for x in (hash, set, frozenset, Counter))
    return args[:1] if is_keyed and args and not isinstance(args[0], dict) else ()


def refuse_as_keys(keys: Iterable[Any]) -> None:
    """A set or dict would tell equal numbers apart."""
    for key in (pending := list(keys)):
        if isinstance(key, tuple | list):
            pending += key
        elif traced_number(key):
            run().refuse("a traced number cannot be in a set, or the key of a dict", "use a tensor")
