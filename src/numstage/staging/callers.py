"""The stack that Python would have had, which a warning's `stacklevel` counts along.

Compiled calls have no frames at run time, so their places are noted while staging. A place is a
number, so that a recursion can pass the innermost few down. A negative one counts the real frames
around the compiled call.
"""

from __future__ import annotations

import functools
import itertools
import operator
import sys
import traceback
import warnings
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple, TypeVar

from . import callbacks
from .state import StartOver, stager, type_of

T = TypeVar("T")
REAL_FRAMES = range(-1, -sys.maxsize, -1)


class Place(NamedTuple):
    filename: str
    line: int
    module: str | None
    registry: dict[Any, Any]  # of the warnings already shown


def in_own_frame(block: Callable[..., T]) -> Callable[..., T]:
    return functools.partial(_frame, block)


def _frame(block: Callable[..., T], /, *args: Any, **keywords: Any) -> T:
    return block(*args, **keywords)


def called_from(places: Sequence[Any], block: Callable[[], T]) -> T:
    """Stage a block whose callers are these, whatever is on our own stack."""
    return block()


def innermost(count: int) -> tuple[Any, ...]:
    places = tuple(itertools.islice(_places(), count))
    if len(places) < count:
        stager().lessons.stacklevel = count
        raise StartOver
    return places


def _places() -> Iterator[Any]:
    """One function is several closures to us, and the innermost of them is at its running line."""
    active, unplaced = stager(), 1
    for frame, line in traceback.walk_stack(sys._getframe()):
        if frame.f_code is called_from.__code__:
            yield from frame.f_locals["places"]
            return
        if frame.f_code is _frame.__code__:
            unplaced += 1
        elif unplaced and (filename := frame.f_code.co_filename) in active.sources:
            registry = frame.f_globals.setdefault("__warningregistry__", {})
            active.places.append(Place(filename, line, frame.f_globals.get("__name__"), registry))
            yield from [len(active.places) - 1] * unplaced
            unplaced = 0


def warn(message: Any, category: Any = None, stacklevel: Any = 1) -> None:
    places = stager().places

    def issue(message: Any, category: Any, place: int) -> None:
        if place >= 0:
            warnings.warn_explicit(message, category or UserWarning, *places[place])
            return
        stack = traceback.walk_stack(sys._getframe())
        modules = (frame.f_globals.get("__name__", "") for frame, _ in stack)
        ours = itertools.takewhile(lambda name: name.startswith("numstage."), modules)
        warnings.warn(message, category, stacklevel=len(list(ours)) - place)

    place = innermost(max(operator.index(stacklevel), 1))[-1]
    callbacks.perform(issue, (message, category, place), is_kept=type_of(message) is not str)
