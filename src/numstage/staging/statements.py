"""The hooks for `if`, `while`, `for`, `assert` and comprehensions."""

from __future__ import annotations

import functools
import sys
from collections.abc import Callable, Hashable, Iterator, Sequence
from types import FunctionType
from typing import Any

from .. import library, ops
from ..conversion import For, If, defaults, run_clauses
from ..errors import StagingError
from ..graph import BOOL, Size, Value, current, sizes
from ..library import NeedsConcrete, Series, number
from ..library.operands import concrete, refuse_unless
from . import iterators, rolling
from .callers import in_own_frame
from .containers import MOST_UNROLLED, Dict, DictView
from .exceptions import Raised
from .lists import List
from .logic import condition
from .state import Either, Slot, refuse, stager
from .storage import Shared

_RESIZED = "changing the length of a list while looping over it"

Closure = Callable[[], Any]
Body = Callable[[Any], Any]


def if_stmt(test: Any, body: Closure, orelse: Closure, writes: Sequence[str]) -> None:
    if_exp(test, body, orelse)


def if_exp(test: Any, body: Closure, orelse: Closure) -> Any:
    return stager().control.branch(condition(test), body, orelse)


def assert_stmt(test: Any, message: Closure | None) -> None:
    def fail() -> None:
        raise Raised(AssertionError, () if message is None else (message(),), {})

    if_exp(test, defaults.skip, fail)


def _goes_on(proceed: Closure | None) -> Size:
    return 1 if proceed is None else condition(proceed())


def _written(names: Sequence[str]) -> dict[str, Slot]:
    frame = stager().frames[-1]
    return {name: frame[name] for name in names if name in frame}


def while_stmt(
    test: Closure, body: Closure, proceed: Closure | None, writes: Sequence[str]
) -> None:
    def go_on() -> Any:
        body()
        return number(_goes_on(proceed), BOOL)

    def trip(index: Size) -> Size:
        return condition(if_exp(test(), go_on, lambda: False))

    stager().control.loop(0, None, trip, test.__code__, _written(writes))


def for_stmt(iterable: Any, body: Body, proceed: Closure | None, writes: Sequence[str]) -> None:
    iterable = iterators.iterable_of(iterable)
    if isinstance(iterable, Either):
        iterable.split(lambda choice: for_stmt(choice, body, proceed, writes))
    elif isinstance(iterable, iterators.Generator):
        iterable.consume()
        clauses = _Clauses(proceed, unrolls=False)
        run_clauses(clauses, iterable.first, iterable.clauses, lambda: body(iterable.element()))
    elif isinstance(iterable, (Dict, DictView)):
        _unroll(iter(iterable), body, proceed)
    else:
        _for_series(iterators.as_series(iterable), body, proceed, writes)


def _for_series(series: Series, body: Body, proceed: Closure | None, writes: Sequence[str]) -> None:
    lists = iterators.watched(series)

    def check(lengths: Sequence[Size]) -> None:
        for (watched, _), length in zip(lists, lengths):
            is_same = sizes.equal(watched.length, length)
            if is_same != 1 and not isinstance(watched.state.value, Shared):
                refuse(_RESIZED, "loop over a copy")
            refuse_unless(is_same, f"{_RESIZED} is not supported", "loop over a copy")

    def trip(item: Any) -> None:
        before = [watched.length for watched, _ in lists]
        body(item)
        check(before)

    check([length for _, length in lists])
    site = getattr(body, "__code__", None)
    if iterators.is_fixed(series):
        count = concrete(series.length, "the length of this sequence")
        _fixed(range(count), lambda i: trip(series.item(i)), site, proceed)
    elif isinstance(series, iterators.Range) and type(series.step) is int and series.step == 1:
        start, stop = library.size(series.start), library.size(series.stop)
        each(start, stop, lambda i: trip(number(i)), site, proceed, writes)
    else:
        stop = ops.loop_bound(series.length)
        each(0, stop, lambda i: trip(series.item(i)), site, proceed, writes)
    if isinstance(series, iterators.Computed) and series.after:
        stager().control.branch(_goes_on(proceed), series.after, defaults.skip)


def each(
    start: Size,
    stop: Size,
    body: Callable[[Size], Any],
    site: Hashable,
    proceed: Closure | None = None,
    writes: Sequence[str] = (),
) -> None:
    """A counted loop. It stays a loop unless its body turns out to need a concrete index."""
    active = stager()
    if sizes.nonnegative(start - stop):
        return
    ends = [current().facts.resolve(end) for end in (start, stop)]
    can_unroll = all(map(active.can_unroll, ends))
    indices: set[Value] = set()

    def trip(index: Size) -> Size:
        indices.update(sizes.symbols(index))
        if can_unroll:
            active.unrollable |= indices
        body(index)
        return _goes_on(proceed)

    try:
        active.control.loop(start, stop, trip, site, _written(writes))
    except NeedsConcrete as need:
        if need.symbols.isdisjoint(indices) or not can_unroll:
            raise
        bounds = (concrete(end, "the length of this loop") for end in ends)
        _fixed(range(*bounds), body, site, proceed)


def _fixed(trips: range, body: Body, site: Hashable, proceed: Closure | None) -> None:
    """A loop whose trips may need their index as a constant."""
    _unroll(iter(trips if proceed else rolling.roll(trips, body, site)), body, proceed)


def _unroll(items: Iterator[Any], body: Body, proceed: Closure | None) -> None:
    active = stager()
    for count, item in enumerate(items):
        active.unrolled += 1
        if count >= MOST_UNROLLED or active.unrolled > 10 * MOST_UNROLLED:
            raise StagingError(
                f"this loop would have to be unrolled more than {MOST_UNROLLED} times",
                hint="loop over an array, and index only arrays with the loop variable",
            )
        going = _goes_on(proceed) if count else 1
        if going == 0:
            break
        active.control.branch(going, functools.partial(body, item), defaults.skip)


def comprehension(
    kind: type | None, first: Any, clauses: Sequence[For | If], element: Closure
) -> Any:
    is_users = (
        isinstance(element, FunctionType) and element.__code__.co_filename in stager().sources
    )
    if is_users and (kind is None or sys.version_info < (3, 12)):
        if isinstance(first, iterators.Generator):  # which this frame is the one to resume
            first.clauses, first.element = _in_own_frame(first.clauses, first.element)
        clauses, element = _in_own_frame(clauses, element)
    if kind is None:
        return iterators.Generator(first, clauses, element)
    items = List.of(())
    run_clauses(_Clauses(None, unrolls=True), first, clauses, lambda: items.append(element()))
    return items if kind is list else stager().call(kind, (items,), {})


def _in_own_frame(clauses: Sequence[For | If], element: Closure) -> tuple[list[For | If], Closure]:
    def framed(clause: For | If) -> For | If:
        if isinstance(clause, If):
            return If(in_own_frame(clause.test), clause.writes)
        return For(clause.iterable and in_own_frame(clause.iterable), clause.bind, clause.writes)

    return list(map(framed, clauses)), in_own_frame(element)


class _Clauses:
    """The hooks for a comprehension's clauses, whose consumer may stop early."""

    if_stmt = staticmethod(if_stmt)

    def __init__(self, proceed: Closure | None, unrolls: bool) -> None:
        self.proceed, self.unrolls = proceed, unrolls

    def for_stmt(self, iterable: Any, body: Body, _: None, writes: Sequence[str]) -> None:
        items = iterators.short_range_as_tuple(iterable) if self.unrolls else iterable
        for_stmt(items, body, self.proceed, writes)
