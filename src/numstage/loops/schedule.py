"""Choose, in each nest, the loop that runs on threads and the loop that runs in vector lanes.

Threads take the outermost independent loop, and lanes go where `plans` finds them cheapest.
"""

from __future__ import annotations

import functools
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

from .. import ops
from ..graph import Editor, Graph, Node, Size, emit, sizes, walk
from . import blocks, sums
from .compaction import emit_by_words, is_compaction
from .lanes import Lanes
from .obstacles import Obstacles
from .plans import GUESSED_TRIPS, Planner, bytes_per_lane, likely_trips, work_of
from .searches import Search
from .splitting import Parts, ways_to_split
from .sweeps import sweep_of
from .tallies import emit_tally, tables_of

_LEAST_THREADED_WORK = 8000  # operations; waking another core costs about as much
_LEAST_SPLIT_GAIN = 6  # operations on each trip
_TRIP_COST = 4  # operations, to count a trip and branch
_MOST_BYTES_PER_LANE = 1 << 20  # A call that needs more gets a variant of its own.


def schedule_loops(graph: Graph) -> None:
    _Scheduler(graph).run()
    for loop in walk(graph.body.nodes):
        if isinstance(loop, ops.Loop) and loop.lanes > 1 and ops.has_loop(loop.body.nodes):
            _InnerSums(graph).run(loop.body)


class _InnerSums(Editor):
    def visit(self, node: Node) -> None:
        if isinstance(node, ops.Loop) and sums.needs_lanes(node):
            self.region(node.body)  # which may use a sum that has just been replaced
            self.replace(node, sums.emit_without_lanes(node))
        else:
            self.keep(node)


class _Around(NamedTuple):
    """What encloses the node that is being scheduled."""

    is_loop: bool = False
    is_serial: bool = False  # threads are taken already, or not worth having
    has_lanes: bool = False
    is_rare: bool = False


class _Scheduler(Editor):
    def __init__(self, graph: Graph) -> None:
        super().__init__(graph)
        self.obstacles = Obstacles(graph)
        self.aliases, self.obstacle = self.obstacles.aliases, functools.cache(self.obstacles.of)
        self.around = _Around()
        self.planner = Planner(self.facts, self.aliases, self.obstacle)
        self.planner.cost(graph.body.nodes)  # while every loop is still whole

    def visit(self, node: Node) -> None:
        if isinstance(node, ops.Loop):
            if not (self._is_stuck(node) and self._remedy(node)):
                self._schedule(node)
        elif isinstance(node, ops.Cond) and node.is_likely:
            self.region(node.then)
            with self._within(is_rare=True, is_serial=True):
                self.region(node.otherwise)
            emit(node)
        else:
            self.keep(node)

    @contextmanager
    def _within(self, **more: bool) -> Iterator[None]:
        outer = self.around
        self.around = outer._replace(**{name: True for name in more if more[name]})
        yield
        self.around = outer

    def _schedule(self, node: ops.Loop) -> None:
        around, best = self.around, self.planner.lanes(node)
        work = None if around.is_serial else self._threaded_work(node)
        lanes = (sums.required_lanes(node) or 1) if around.is_rare else best
        node.update(lanes=1 if around.has_lanes else lanes)
        if node.lanes > 1 and any(isinstance(x, ops.New) for x in walk([node])):
            self.facts.guess(sizes.less(bytes_per_lane(Lanes(node)), _MOST_BYTES_PER_LANE))
        with self._within(
            is_loop=True, is_serial=work is not None or lanes > 1, has_lanes=lanes > 1
        ):
            self.region(node.body)
        fits_a_block = node.trips is not None and sizes.nonnegative(
            sums.block_length(node) - node.trips
        )
        if node.state and not fits_a_block and (work is not None or sums.required_lanes(node)):
            given = node.given
            is_often_short = (
                around.is_loop
                and node.is_library
                and (work is not None or self._is_one_block(node))
            )
            emit_fold = blocks.emit_whole_or_in_blocks if is_often_short else blocks.emit_in_blocks
            for old, new in zip(given, emit_fold(node, work)):
                self.change[old] = new
        else:
            node.update(work=None if node.state else work)
            emit(node)

    def _is_one_block(self, loop: ops.Loop) -> bool:
        """In the example."""
        return self.facts.in_example(sizes.less(sums.block_length(loop), loop.trips or 0)) == 0

    def _threaded_work(self, loop: ops.Loop) -> Size | None:
        if None in loop.folds or any(
            isinstance(node, ops.CallLoop) and node.ufunc.signature for node in walk([loop])
        ):
            return None
        if loop.state and not (loop.is_library or self._may_share(loop.body.nodes)):
            return None
        work: Size = self.change(work_of([loop], set()))
        is_worthwhile = not isinstance(work, int) or work >= _LEAST_THREADED_WORK
        return work if is_worthwhile and not self.obstacle(loop) else None

    # Remedies for a loop that must run in order. Each tells whether it has emitted one.

    def _is_stuck(self, loop: ops.Loop) -> bool:
        """Whether a loop may be long, and would run one trip at a time."""
        if self.around.has_lanes or self.around.is_rare:
            return False
        if loop.is_library and loop.state and not is_compaction(loop):
            return False
        is_long = likely_trips(loop) >= GUESSED_TRIPS
        return is_long and self.planner.lanes(loop) == 1 and bool(self.obstacle(loop))

    def _remedy(self, loop: ops.Loop) -> bool:
        if self.change.values:  # Remedies copy the body, so its operands must be current.
            editor = Editor(self.graph)
            editor.change = self.change
            editor.run(loop.body)
        if loop.is_library:
            return self._compact(loop) if loop.state else self._sweep(loop) or self._tally(loop)
        remedies = (self._sweep, self._skip_blocks, self._tally, self._split)
        return any(remedy(loop) for remedy in remedies)

    def _sweep(self, loop: ops.Loop) -> bool:
        sweep = None if self.around.is_serial else sweep_of(loop, self.obstacles)
        if not sweep or isinstance(sweep.inner.trips, int) or self.planner.lanes(sweep.inner) == 1:
            return False
        work, cost = work_of([loop], set()), self.planner.cost(sweep.inner.body.nodes)
        with self._within(is_serial=True):
            sweep.emit_in_strips(work, cost, sweep.state(self.obstacles.dependence), self._schedule)
        return True

    def _compact(self, loop: ops.Loop) -> bool:
        with self._within(is_serial=True):
            self.replace(loop, emit_by_words(loop, self._schedule))
        return True

    def _skip_blocks(self, loop: ops.Loop) -> bool:
        if not (search := Search(loop)).is_one():
            return False
        probe = search.probe(0, loop.initial)
        if 2 * self.planner.cost([probe]) >= likely_trips(probe) * (
            self.planner.cost(loop.body.nodes) + _TRIP_COST
        ):
            return False
        with self._within(is_serial=True):
            self.replace(loop, search.emit(self._schedule))
        return True

    def _tally(self, loop: ops.Loop) -> bool:
        if not (self._may_share(loop.body.nodes) and (tables := tables_of(loop, self.obstacles))):
            return False
        with self._within(is_serial=True):
            emit_tally(loop, tables, work_of([loop], set()), self._schedule)
        return True

    def _split(self, loop: ops.Loop) -> bool:
        ways = ways_to_split(loop, self.aliases, self.facts)
        gain, parts = max(((self._gain(x), x) for x in ways), key=lambda x: x[0], default=(0, None))
        if not parts or gain < 0:
            return False
        for_threads = self._may_share(parts.free)
        with self._within(is_serial=not for_threads):
            self.replace(loop, parts.emit(self._schedule, for_threads))
        return True

    def _gain(self, parts: Parts) -> float:
        """In operations on each trip."""
        before, after = (
            self.planner.cost(parts.free),
            self.planner.cost([parts.sketch()]) / likely_trips(parts.loop),
        )
        after /= 2 if self._may_share(parts.free) and ops.has_loop(parts.free) else 1
        # While the tied part waits for its own results, the processor overlaps the rest with it.
        always = [node for node in parts.tied if not isinstance(node, ops.Cond)]
        hidden = max(self.planner.cost(always), _LEAST_SPLIT_GAIN) + self.planner.cost(parts.lead)
        return before - after - 2 * len(parts.terms) - len(parts.ahead) - hidden

    def _may_share(self, trip: list[Node]) -> bool:
        """Whether threads are free, and the loop is likely to be long enough to pay for buffers."""
        return not self.around.is_serial and (ops.has_loop(trip) or not self.around.is_loop)
