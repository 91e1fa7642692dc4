"""What a call means: the user's functions are converted too, and outside effects are refused."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Iterable, Iterator
from types import FunctionType, MethodType
from typing import Any

from ..conversion import is_converted
from ..structs import Struct
from .control import branch, known_truth
from .iteration import Items
from .objects import is_instance, reachable
from .origins import is_users
from .run import current_run, run


def callee(function: Any, convert: Callable[[FunctionType], Any]) -> Any | None:
    """Our form of a callable, if it is the user's or a builtin that needs one."""
    if own := _BUILTINS.get(id(function)):
        return own
    match function:
        case FunctionType() if is_converted(function):
            return function
        case FunctionType() if is_users(function):
            is_generated = function.__code__.co_filename == "<string>"  # as by `dataclass`
            return None if is_generated else convert(function)
        case type() if _is_plain_class(function) and (init := callee(function.__init__, convert)):  # type: ignore[misc]
            return functools.partial(_construct, function, init)
        case MethodType() if inner := callee(function.__func__, convert):
            return MethodType(inner, function.__self__)
    if callable(function) and not isinstance(function, type) and is_instance(function):
        return callee(MethodType(type(function).__call__, function), convert)
    return None


def _is_plain_class(cls: Any) -> bool:
    return type(cls).__call__ is type.__call__ and cls.__new__ is object.__new__


def _construct(cls: type, init: Callable[..., None], /, *args: Any, **keywords: Any) -> Any:
    made: Any = object.__new__(cls)
    init(made, *args, **keywords)
    return made


def makes_text(function: Any) -> bool:
    is_method = isinstance(getattr(function, "__self__", None), str)
    return function is str or function is format or (is_method and "format" in function.__name__)


def refuse_text(values: Iterable[Any]) -> None:
    """The text would be the tracer's. That does no harm in a message that is never raised."""
    if active := current_run():
        framework = active.framework
        is_traced = any(map(framework.is_traced, reachable(values, framework.is_tensor)))
        if is_traced and framework.is_reachable(active.path):
            active.refuse("a traced value has no text yet", "use the framework's own printing")


class Range(Struct):
    """A range with a traced bound. Only a `for` statement can use it."""

    start: Any
    stop: Any
    step: int

    def __iter__(self) -> Iterator[int]:
        run().refuse("a range with a traced bound can only be used by a `for` statement")


def _range(*args: Any) -> range | Range:
    is_traced = run().framework.is_traced
    if not any(map(is_traced, args)):
        return range(*args)
    start, stop, step = (0, *args, 1) if len(args) == 1 else (*args, 1)[:3]
    if is_traced(step):
        run().refuse("the step of a range cannot be traced", "write a `while` loop")
    return Range(start, stop, range(0, 0, step).step)


def truth(x: Any) -> Any:
    holds = known_truth(x)
    return run().framework.truth(x) if holds is None else holds


def not_(x: Any) -> Any:
    return branch(x, lambda: False, lambda: True)


def any_(iterable: Iterable[Any], test: Callable[[Any], Any] = truth) -> Any:
    found: Any = False
    for item in (items := Items(iterable)):
        found = branch(found, lambda: True, functools.partial(test, item))
        if found is True:
            break
        if found is not False:
            items.wanted = found, False
    return found


def all_(iterable: Iterable[Any]) -> Any:
    return not_(any_(iterable, not_))


def _extreme(builtin: Any, beats: Callable[[Any, Any], Any], *args: Any, **options: Any) -> Any:
    items = list(args[0]) if len(args) == 1 else args
    if options or not any(map(run().framework.is_traced, items)):
        return builtin(items, **options)

    def better(best: Any, x: Any) -> Any:
        return branch(beats(x, best), lambda: x, lambda: best)

    return functools.reduce(better, items)


# The builtins that would ask a tensor for its truth, or for an integer
_BUILTINS = {
    id(range): _range,
    id(bool): lambda x=False: truth(x),
    id(any): any_,
    id(all): all_,
    id(min): functools.partial(_extreme, min, operator.lt),
    id(max): functools.partial(_extreme, max, operator.gt),
}
