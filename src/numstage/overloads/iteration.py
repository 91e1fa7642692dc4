"""Iterating when a traced condition may have stopped the loop.

The graph needs every item, so we take some that Python would not. Nothing may show that.
"""

from __future__ import annotations

import gc
import itertools
from collections.abc import Iterable, Iterator
from types import GeneratorType
from typing import Any, NoReturn

from ..clock import now
from ..conversion import defaults
from ..errors import StagingError
from .control import on_path
from .effects import isolated
from .objects import reachable
from .run import Isolation, locate, run

MOST_UNROLLED = 1000  # trips over an iterator that may have no end
_ENDLESS = (itertools.count, itertools.cycle)
_CALLING = (map, filter, type(iter(int, 0)))
_CANNOT_STOP = "a traced condition cannot stop this iterator"
_HINT = "loop over a list or a range, or write a `while` loop"
_END = object()


class Items:
    """The items of an iterable. The loop says under which condition the next is `wanted`."""

    def __init__(self, iterable: Iterable[Any]) -> None:
        run().refuse_older_iterator(iterable)
        self.start = now()
        self.iterator = iter(iterable)
        self.wanted: tuple[Any, bool] | None = None  # None while every path wants them

    def __iter__(self) -> Iterator[Any]:
        while self.wanted is None:
            if (item := next(self.iterator, _END)) is _END:
                return
            yield item
        sources = _sources(self.iterator)
        self._spend(sources)
        for trips in itertools.count():
            if (item := self._ahead(sources)) is _END:
                return
            if trips > MOST_UNROLLED and not all(map(_is_transparent, sources)):
                _refuse()
            yield item

    def _spend(self, sources: list[Any]) -> None:
        """Where these stand now depends on the path, so nobody else may use them."""
        active, ids = run(), set(map(id, sources))
        values = [x.value for x in active.variables if id(x.value) not in ids]
        roots = [active.arguments, *active.outside.values(), *values]
        others = reachable(roots, active.framework.is_tensor)
        if isinstance(self.iterator, _ENDLESS) or any(id(x) in ids for x in others):
            _refuse()
        error = StagingError(f"{_CANNOT_STOP}, which is used later", _HINT, locate())
        active.spent |= {id(x): (x, error) for x in sources}

    def _ahead(self, sources: list[Any]) -> Any:
        if all(map(_is_passive, sources)):
            return next(self.iterator, _END)
        assert self.wanted
        active, scope, item = run(), Isolation(), _END
        scope.start = self.start  # A generator's own variables are younger, and so are left alone.
        with on_path([*active.path, self.wanted]), isolated(scope):
            if not all(map(_is_transparent, sources)):
                # It may have been handed anything, before we began to watch.
                for variable in list(active.variables):
                    if variable.born < self.start and id(variable.value) not in active.spent:
                        active.watch_here(variable.value, variable.name)
            item = next(self.iterator, _END)
        for slot in scope.changed():
            active.refuse(f"{_CANNOT_STOP}, which changes `{slot.name}`", _HINT)
        return item


def _refuse() -> NoReturn:
    run().refuse(_CANNOT_STOP, _HINT)


def _sources(iterator: Iterator[Any]) -> list[Any]:
    """An iterator, and those that it draws from."""
    found = [iterator]
    for x in found:
        for held in gc.get_referents(x):
            for inner in held if type(held) is tuple else [held]:
                if isinstance(inner, Iterator) and not any(inner is y for y in found):
                    found.append(inner)
    return found


def _is_passive(x: Any) -> bool:
    """Whether an iterator calls no function, but for the iterators that it draws from."""
    is_builtin = type(x).__module__ in ("builtins", "collections", "_collections")
    return is_builtin and not isinstance(x, (GeneratorType, *_CALLING))


def _is_transparent(x: Any) -> bool:
    """Whether it ends when its sources do, and reaches all else through the hooks."""
    is_expression = isinstance(x, GeneratorType) and x.gi_code.co_filename == defaults.__file__
    return is_expression or _is_passive(x)
