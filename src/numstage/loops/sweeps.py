"""Take one part of the arrays through all the trips of a loop, and then the next.

    for t in range(steps):                for each strip:
        for i in range(n):       =>           for t in range(steps):
            v[i] += f(v[i], t)                    for i in strip: v[i] += f(v[i], t)

A strip stays in the cache, and threads meet once and not on every trip. Over many trips it works on
its own copy of the state, or else two cores would fight on each trip for the lines where they meet.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import NamedTuple

from .. import ops
from ..graph import (
    Node,
    Param,
    Size,
    Substitution,
    Value,
    as_size,
    current,
    emit,
    from_size,
    regions_in,
    sizes,
    values_in,
    walk,
)
from ..threads import thread_count
from .dependence import Dependence, Footprint
from .obstacles import Obstacles

_FEW_TRIPS, _MANY_TRIPS = 32, 128
_UNIT, LONGEST_STRIP = 16, 512  # elements
_LONGEST_STREAM = 8192  # Where each trip reads a new row, the processor must see it coming.
_LEAST_STRIP_WORK = 1200  # operations on each trip, which also repeats the scalar work
PADDING = 24  # elements, so that rows of 2**k do not all fall in one set of the cache

_SCALAR = ops.Map | ops.Load | ops.Wrap | ops.Check
_Access = ops.Load | ops.Store
_Place = tuple[Value, ops.Index]


class Sweep(NamedTuple):
    """A loop around one loop over elements, none of which ever needs another."""

    loop: ops.Loop
    inner: ops.Loop

    @property
    def has_few_trips(self) -> bool:
        return self.loop.trips in range(_FEW_TRIPS)

    def separate_scalars(self) -> None:
        """Emit a loop for the checks and the final state, which the parts then need not give."""
        loop, given, nodes = self.loop, self.loop.given, self.loop.body.nodes
        checks = [node for node in nodes if node.is_ordered]
        if not (loop.state or checks):
            return
        loop.body.nodes = [node for node in nodes if node is not self.inner]
        emit(loop.copy(Substitution())).update(given=given)
        loop.update(given=[Param(x.type) for x in given])
        loop.body.nodes = [node for node in nodes if node not in checks]
        change = Substitution()
        for wrap in (node for node in checks if isinstance(node, ops.Wrap)):
            change[wrap] = from_size(sizes.remainder(*change(wrap.details)))
        for node in walk(loop.body.nodes):
            node.substitute(change)
        for region in regions_in([loop]):
            region.results = change(region.results)

    def state(self, dependence: Dependence) -> list[Value]:
        """The arrays whose same rows are rewritten on each of many trips, and that may move."""
        loop, index = self.loop, as_size(self.inner.index)
        if dependence.facts.in_example(loop.trips or 0) in range(_MANY_TRIPS):
            return []
        always = set(self.inner.body.nodes)
        accesses = [x for x in walk([loop]) if isinstance(x, _Access)]
        irregular = {
            x.array
            for x in accesses
            if x not in always or [i for i in x.index if not isinstance(i, int)] != [index]
        }
        stored = dict.fromkeys(x.array for x in accesses if x.writes() and x.array not in irregular)
        footprint = Footprint([loop])
        return [x for x in stored if dependence.can_work_on_a_copy(x, loop, footprint)]

    def emit_in_strips(
        self, work: Size, cost: float, state: list[Value], schedule: Callable[[ops.Loop], None]
    ) -> None:
        """`cost` is that of one element on one trip."""
        loop, inner = self
        self.separate_scalars()
        assert inner.stop is not None
        stop = inner.stop
        accesses = (x for x in walk([inner]) if isinstance(x, _Access))
        streams = any(loop.index in values_in(x.index) for x in accesses)
        longest, threads = _LONGEST_STREAM if streams else LONGEST_STRIP, thread_count()
        count = threads * _rounded_up(sizes.maximum(stop, 1), threads * longest)
        share = sizes.maximum(_rounded_up(stop, count), int(_LEAST_STRIP_WORK // cost) + 1)
        length = _as_node("minimum", _UNIT * _rounded_up(share, _UNIT), longest)

        def strip(number: Size) -> None:
            first = _as_node("maximum", number * length, 0)
            count = _as_node("minimum", length, stop - first)
            inner.update(start=first, stop=first + sizes.minimum(count, longest))
            with _on_a_copy(state, inner, longest):
                schedule(loop)

        # Without a trip, nothing says that the state is as long as the strips.
        is_run = sizes.less(loop.start, loop.stop or 0) if state else 1
        ops.loop(0, is_run * _rounded_up(stop, length), strip)
        current().region.nodes[-1].update(work=work)


@contextmanager
def _on_a_copy(arrays: list[Value], strip: ops.Loop, longest: int) -> Iterator[None]:
    """Copy in the rows that a strip uses, send its accesses there, and then copy them back."""
    if not arrays:
        yield
        return
    accesses = [x for x in strip.body.nodes if isinstance(x, _Access) and x.array in arrays]
    rows = list(dict.fromkeys((x.array, x.index) for x in accesses))
    copies: dict[_Place, tuple[ops.New, int]] = {}
    for dtype in dict.fromkeys(x.dtype for x in arrays):  # One register then points at them all.
        alike = [row for row in rows if row[0].dtype == dtype]
        buffer = emit(ops.New(dtype, (len(alike), longest + PADDING)))
        copies |= {row: (buffer, k) for k, row in enumerate(alike)}
    first, count = strip.start, strip.trips or 0
    for node in accesses:
        buffer, k = copies[node.array, node.index]
        node.redirect(buffer, (k, as_size(strip.index) - first))

    def move(is_back: bool, offset: Size) -> None:
        for (x, index), (buffer, k) in copies.items():
            original = x, tuple(i if isinstance(i, int) else first + offset for i in index)
            copy = buffer, (k, offset)
            source, target = (copy, original) if is_back else (original, copy)
            emit(ops.Store(*target, emit(ops.Load(*source))))

    ops.loop(0, count, partial(move, False))
    yield
    ops.loop(0, count, partial(move, True))


def _rounded_up(dividend: Size, divisor: Size) -> Size:
    return sizes.quotient(dividend + divisor - 1, divisor)


def _as_node(function: str, a: Size, b: Size) -> Size:
    """As a size, it would be spelt out in every index and bound that follows from it."""
    return as_size(ops.apply(function, from_size(a), from_size(b)))


def looks_like_a_sweep(loop: Node) -> Sweep | None:
    if not isinstance(loop, ops.Loop) or loop.trips is None:
        return None
    match [node for node in loop.body.nodes if not isinstance(node, _SCALAR)]:
        case [ops.Loop(start=0, is_library=True) as inner] if inner.trips and not inner.state:
            pass
        case _:
            return None
    is_plain = all(
        isinstance(x, ops.Map | ops.Load | ops.Store | ops.Loop | ops.New) for x in walk([inner])
    )
    has_scalar_state = all(x.type.is_scalar for x in loop.state)
    is_steady = inner.uses.isdisjoint([*loop.body.params, *loop.body.nodes])
    return Sweep(loop, inner) if is_plain and has_scalar_state and is_steady else None


def sweep_of(loop: Node, obstacles: Obstacles) -> Sweep | None:
    if not (sweep := looks_like_a_sweep(loop)):
        return None
    footprint = Footprint([loop])
    # An interrupt would leave some parts at the last trip, and others at the first.
    if obstacles.is_watched(loop) and (footprint.is_ordered or not sweep.has_few_trips):
        return None
    return sweep if obstacles.dependence.has_independent_trips(sweep.inner, footprint) else None
