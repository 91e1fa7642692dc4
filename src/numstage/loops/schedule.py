"""Choose, in each nest, the loop that runs on threads and the loop that runs in vector lanes.

Threads take the outermost independent loop. Lanes go wherever a rough count of instructions is
least, which is often not innermost: a per-pixel `while`, or a sum over three coordinates, runs best
with neighbouring pixels or points side by side.
"""

from __future__ import annotations

import functools
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

from .. import ops
from ..graph import Editor, Graph, Node, Size, Value, emit, sizes, walk
from . import blocks, sums
from .compaction import emit_by_words, is_compaction
from .lanes import STRIDES, Lanes, can_use_lanes, is_side_by_side
from .obstacles import Obstacles
from .searches import Search
from .splitting import Parts, ways_to_split
from .sweeps import sweep_of
from .tallies import emit_tally, tables_of

_GUESSED_TRIPS = 32
_LEAST_THREADED_WORK = 8000  # operations; waking another core costs about as much
_LEAST_SPLIT_GAIN = 6  # operations on each trip
_TRIP_COST = 4  # operations, to count a trip and branch
_SHORT_SUM = 96  # terms
_LIGHT_NEST = 36  # nodes
_CACHED_BYTES = 1 << 20
_MOST_BYTES_PER_LANE = 1 << 20  # A call that needs more gets a variant of its own.
_EXACT_LANES = 16  # A loop of known length up to this gets a vector of just that length.


def schedule_loops(graph: Graph) -> None:
    _Scheduler(graph).run()
    for loop in walk(graph.body.nodes):
        if isinstance(loop, ops.Loop) and loop.lanes > 1 and ops.has_loop(loop.body.nodes):
            _InnerSums(graph).run(loop.body)


class _InnerSums(Editor):
    def visit(self, node: Node) -> None:
        if isinstance(node, ops.Loop) and sums.needs_lanes(node):
            self.replace(node, sums.emit_without_lanes(node))
        else:
            self.keep(node)


def work_of(nodes: list[Node], varying: set[Value]) -> Size:
    """About how many operations these nodes take, in terms of what is known before them."""
    total: Size = 0
    for node in nodes:
        if isinstance(node, ops.Loop):
            varying.update(node.body.params)
            trips = _GUESSED_TRIPS if node.stop is None else node.stop - node.start
            trips = trips if varying.isdisjoint(sizes.symbols(trips)) else _GUESSED_TRIPS
            total += trips * (work_of(node.body.nodes, varying) + 1)
        elif isinstance(node, ops.Gemm) and varying.isdisjoint(node.uses):
            total += sizes.product([*node.a.shape, node.b.shape[1]])
        else:
            total += sum(work_of(side.nodes, varying) for side in node.usual_regions) + _cost(node)
        varying.update(node.outputs)
    return total


def _cost(node: Node) -> int:
    return node.cost if isinstance(node, ops.Map) else 1 if node.type.is_scalar else 20


def _trips(loop: ops.Loop) -> int:
    return max(loop.trips, 1) if isinstance(loop.trips, int) else _GUESSED_TRIPS


def _waits(lanes: Lanes, loop: ops.Loop) -> bool:
    """Whether a loop is all latency, as around a dot product, so more lanes are free."""
    inner = [x for x in lanes.nodes if isinstance(x, ops.Loop)]
    return (
        (loop.is_library or not loop.state)
        and bool(inner)
        and len(lanes.nodes) <= _LIGHT_NEST * (4 if any(map(_chases, inner)) else 1)
        and all(len(x.state) == 1 and not lanes.diverges(x) for x in inner)
    )


def _chases(loop: ops.Loop) -> bool:
    """Whether each trip's load waits for the one before, as in a binary search."""
    waiting = set[Value](loop.state)
    for node in loop.body.nodes:
        if not waiting.isdisjoint(node.uses):
            if isinstance(node, ops.Load):
                return True
            waiting.update(node.outputs)
    return False


def _bytes_per_lane(lanes: Lanes) -> Size:
    return sum(sizes.product(x.shape) * x.dtype.itemsize for x in lanes.buffers)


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
        self._plans: dict[Node, tuple[float, int]] = {}
        self._plan(graph.body.nodes)

    # Lanes

    def _plan(self, nodes: list[Node]) -> float:
        """The cost of these nodes under the best choice for each loop in them."""
        total = 0.0
        for node in nodes:
            if node in self._plans:
                total += self._plans[node][0]
                continue
            inside = sum(self._plan(region.nodes) for region in node.usual_regions)
            if isinstance(node, ops.Loop):
                plans = [(_trips(node) * (inside + 1), 1), *self._in_lanes(node)]
                self._plans[node] = plans[-1] if sums.required_lanes(node) else min(plans)
                total += self._plans[node][0]
            else:
                total += inside + _cost(node)
        return total

    def _in_lanes(self, loop: ops.Loop) -> list[tuple[float, int]]:
        required = sums.required_lanes(loop)
        if (
            required == 1
            or (None in loop.folds and not required)
            or not can_use_lanes(loop, self.facts)
        ):
            return []
        if not (required or loop.reads_ahead) and self.obstacle(loop):
            return []
        lanes, trips = Lanes(loop), _trips(loop)
        if self._has_long_sum(lanes) and (required or not self._has_recurrence(lanes)):
            return []
        if lanes.buffers and not (required or self._has_room(loop, lanes)):
            return []
        is_exact = trips <= _EXACT_LANES and not loop.state
        if is_exact and any(self._plans[x][1] > 1 for x in lanes.nodes if x in self._plans):
            return []  # Rows fill a vector as well as columns would, and need no gathers.
        width = required or (trips if is_exact else lanes.width() * (1 + _waits(lanes, loop)))
        registers = -(-2 * width // lanes.width())
        cost = self._lane_cost(loop.body.nodes, lanes, width, registers, masked=False)
        return [
            (-(-trips // width) * (cost + 1) + (12 if required else 6) * len(loop.state), width)
        ]

    def _has_long_sum(self, lanes: Lanes) -> bool:
        """Whether an inner sum of the example takes longer to fill its lanes than to fold them."""
        inner = (x for x in lanes.nodes if isinstance(x, ops.Loop) and sums.needs_lanes(x))
        return any(self.facts.in_example(x.trips or 0) not in range(_SHORT_SUM + 1) for x in inner)

    def _has_recurrence(self, lanes: Lanes) -> bool:
        """Whether an inner loop of the user's would otherwise have no lanes at all."""
        return any(
            isinstance(x, ops.Loop)
            and not x.is_library
            and None in x.folds
            and not ops.has_loop(x.body.nodes)
            for x in lanes.nodes
        )

    def _has_room(self, loop: ops.Loop, lanes: Lanes) -> bool:
        """Whether the example fills the lanes, and their buffers stay in the cache."""
        needed, trips = map(self.facts.in_example, (_bytes_per_lane(lanes), loop.trips or 0))
        is_full = trips is None or trips >= lanes.width()
        return is_full and needed is not None and needed * lanes.width() <= _CACHED_BYTES

    def _lane_cost(
        self, nodes: list[Node], lanes: Lanes, width: int, registers: int, masked: bool
    ) -> float:
        total = 0.0
        for node in nodes:
            if node.regions:
                diverges = lanes.diverges(node)
                inside = sum(
                    self._lane_cost(r.nodes, lanes, width, registers, masked or diverges)
                    for r in node.usual_regions
                )
                inside += 1 + diverges * registers * (2 + len(node.outputs))
                if isinstance(node, ops.Loop) and sums.needs_lanes(node):
                    inside += 2 * registers * len(node.state)  # Its partial sums are in memory.
                total += inside * (
                    _trips(node) * (1 + diverges / 2) if isinstance(node, ops.Loop) else 1
                )
            elif node not in lanes.varying or isinstance(node, ops.New | ops.Reshape):
                total += _cost(node)
            elif isinstance(node, (ops.Load, ops.Store)):
                is_store, step = isinstance(node, ops.Store), self._step(node, lanes)
                if step == 1:
                    total += registers * (1 + 4 * (masked and is_store))
                elif isinstance(step, int) and step in STRIDES and not lanes.has_loop:
                    total += registers * (step + 4 * (masked and is_store))
                else:
                    total += width * (1.5 * (1 + is_store) + masked)
            else:
                is_division = (
                    isinstance(node, ops.Map) and node.dtype.kind in "iu" and node.cost > 1
                )
                total += _cost(node) * (width if is_division else registers)
        return total

    def _step(self, node: ops.Load | ops.Store, lanes: Lanes) -> Size | None:
        """How far apart the lanes' elements are, with 1 for all that are loaded as a whole."""
        if node.array in lanes.varying:
            return None if lanes.vary(node.index) else 1
        strides = self.aliases.strides(node.array)
        if strides is None:
            return None
        position = sum(i * stride for i, stride in zip(node.index, strides))
        step = lanes.step(position)
        if step is None:
            return 1 if lanes.period(position) else None
        return 1 if is_side_by_side(step) else step

    # Threads and blocks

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

    def _plan_and_schedule(self, loop: ops.Loop) -> None:
        self._plan([loop])
        self._schedule(loop)

    def _schedule(self, node: ops.Loop) -> None:
        around = self.around
        work = None if around.is_serial else self._threaded_work(node)
        lanes = (sums.required_lanes(node) or 1) if around.is_rare else self._plans[node][1]
        node.update(lanes=1 if around.has_lanes else lanes)
        if node.lanes > 1 and any(isinstance(x, ops.New) for x in walk([node])):
            self.facts.guess(sizes.less(_bytes_per_lane(Lanes(node)), _MOST_BYTES_PER_LANE))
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
        is_long = _trips(loop) >= _GUESSED_TRIPS
        return is_long and self._plans[loop][1] == 1 and bool(self.obstacle(loop))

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
        if not sweep or isinstance(sweep.inner.trips, int) or self._plans[sweep.inner][1] == 1:
            return False
        work, cost = work_of([loop], set()), self._plan(sweep.inner.body.nodes)
        with self._within(is_serial=True):
            sweep.emit_in_strips(work, cost, self._plan_and_schedule)
        return True

    def _compact(self, loop: ops.Loop) -> bool:
        with self._within(is_serial=True):
            self.replace(loop, emit_by_words(loop, self._plan_and_schedule))
        return True

    def _skip_blocks(self, loop: ops.Loop) -> bool:
        if not (search := Search(loop)).is_one():
            return False
        probe = search.probe(0, loop.initial)
        if 2 * self._plan([probe]) >= _trips(probe) * (self._plan(loop.body.nodes) + _TRIP_COST):
            return False
        with self._within(is_serial=True):
            self.replace(loop, search.emit(self._plan_and_schedule))
        return True

    def _tally(self, loop: ops.Loop) -> bool:
        if not (self._may_share(loop.body.nodes) and (tables := tables_of(loop, self.obstacles))):
            return False
        with self._within(is_serial=True):
            emit_tally(loop, tables, work_of([loop], set()), self._plan_and_schedule)
        return True

    def _split(self, loop: ops.Loop) -> bool:
        ways = ways_to_split(loop, self.aliases, self.facts)
        gain, parts = max(((self._gain(x), x) for x in ways), key=lambda x: x[0], default=(0, None))
        if not parts or gain < 0:
            return False
        for_threads = self._may_share(parts.free)
        with self._within(is_serial=not for_threads):
            self.replace(loop, parts.emit(self._plan_and_schedule, for_threads))
        return True

    def _gain(self, parts: Parts) -> float:
        """In operations on each trip."""
        before, after = self._plan(parts.free), self._plan([parts.sketch()]) / _trips(parts.loop)
        after /= 2 if self._may_share(parts.free) and ops.has_loop(parts.free) else 1
        # While the tied part waits for its own results, the processor overlaps the rest with it.
        always = [node for node in parts.tied if not isinstance(node, ops.Cond)]
        hidden = max(self._plan(always), _LEAST_SPLIT_GAIN) + self._plan(parts.lead)
        return before - after - 2 * len(parts.terms) - len(parts.ahead) - hidden

    def _may_share(self, trip: list[Node]) -> bool:
        """Whether threads are free, and the loop is likely to be long enough to pay for buffers."""
        return not self.around.is_serial and (ops.has_loop(trip) or not self.around.is_loop)
