"""Exceptions. One that is met while staging a path becomes a `raise` on that path."""

from __future__ import annotations

import dis
import functools
import re
from collections.abc import Callable, Iterator
from typing import Any, NoReturn, cast

from ..errors import StagingError
from ..library import Series, Traced, Unreachable
from . import callbacks
from .state import Either, Mutable, StandIn, stager, type_of

# Packages and modules in which no exception is ever the user's.
_MACHINERY = (
    r"numstage\.(graph|ops|frameworks|staging\.(control|forms|state|storage|recursion|callers))\b"
)


class Raised(Exception, StandIn):
    """An exception that the user's code makes, which will exist only at run time."""

    def __init__(self, cls: type, args: Any, keywords: Any, make: Any = None) -> None:
        self.python_type, self.call = cls, (make or cls, args, keywords)


def exception(x: Any) -> Any:
    """The hook for the operands of `raise`."""
    if isinstance(x, Either):
        x.split(lambda choice: _raise(exception(choice)))
    if isinstance(x, type) and issubclass(x, BaseException):
        return Raised(x, (), {})
    if isinstance(x, Mutable) and issubclass(type_of(x), BaseException):
        return Raised(type_of(x), (x,), {}, lambda real: real)
    return x


def _raise(error: Any) -> NoReturn:
    raise error


def run(block: Callable[[], Any]) -> Any:
    """Stage a block. If it raises, so does the graph, and this path ends."""
    try:
        return block()
    except (StagingError, RecursionError, AssertionError):
        raise  # The user's arrive as `Raised`.
    except Raised as error:
        callbacks.throw(*error.call, cause=error.__cause__, at=stager().locate(error))
    except Exception as error:
        at = stager().locate(error)
        if _is_ours(error):
            reason = f"this operation is not supported here ({error})"
            raise StagingError(reason, "move it out of the compiled function", at) from error
        if stager().lessons.promotion.may_have_caused(error):
            reason = f"a number's type may depend on the path taken, and fails here ({error})"
            error = StagingError(reason, "give it one type, with int() or float()", at)
        # A copy holds no frames, and so none of this call's arguments.
        callbacks.throw(_copy, (_copy(error),), {}, cause=None, at=at)
    raise Unreachable


def _copy(error: Exception) -> Exception:
    """Not `copy.copy`, which keeps the traceback once Dask has registered its own reducers."""
    make, args, *states = cast(tuple[Any, ...], error.__reduce__())
    twin: Exception = make(*args)
    for state in states:
        twin.__setstate__(state)
    return twin


def _is_ours(error: Exception) -> bool:
    """Whether Python might not have raised this, given the real objects for our stand-ins."""
    entry = error.__traceback__
    while entry and entry.tb_next:
        entry = entry.tb_next
    assert entry
    module = entry.tb_frame.f_globals.get("__name__", "")
    is_call = module.endswith((".recursion", ".callers"))  # with arguments that do not fit
    if re.match(_MACHINERY, module) and not (is_call and isinstance(error, TypeError)):
        return True
    is_deliberate = dis.opname[entry.tb_frame.f_code.co_code[entry.tb_lasti]] == "RAISE_VARARGS"
    if is_deliberate and module.startswith("numstage.staging"):
        return False
    words = re.findall(r"\w+", str(error)) if isinstance(error, (TypeError, AttributeError)) else ()
    return not _our_classes().isdisjoint(words)


@functools.cache
def _our_classes() -> frozenset[str]:
    def family(cls: Any) -> Iterator[str]:
        yield cls.__name__
        for subclass in cls.__subclasses__():
            yield from family(subclass)

    return frozenset(["Set", "Method", *family(StandIn), *family(Series), *family(Traced)])
