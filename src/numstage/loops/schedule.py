"""Choose, in each nest, the loop that runs on threads and the loop that runs in vector lanes.

Threads take the outermost independent loop. Lanes go wherever a rough count of instructions is
least, which is often not innermost: a per-pixel `while`, or a sum over three coordinates, runs best
with neighbouring pixels or points side by side.
"""

from __future__ import annotations

import functools

from .. import ops
from ..graph import Argument, Editor, Graph, Node, Size, Value, emit, sizes, walk
from ..rewrite.aliasing import ARGUMENTS
from . import sums
from .dependence import Dependence, Footprint
from .lanes import Lanes, can_use_lanes

_GUESSED_TRIPS = 32
_LEAST_THREADED_WORK = 8000  # operations; waking another core costs about as much
_EXACT_LANES = 16  # A loop of known length up to this gets a vector of just that length.


def schedule_loops(graph: Graph) -> None:
    _Scheduler(graph).run()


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
            total += sum(work_of(side.nodes, varying) for side in node.regions) + _cost(node)
        varying.update(node.outputs)
    return total


def _cost(node: Node) -> int:
    return node.cost if isinstance(node, ops.Map) else 1 if node.type.is_scalar else 20


def _trips(loop: ops.Loop) -> int:
    return max(loop.trips, 1) if isinstance(loop.trips, int) else _GUESSED_TRIPS


class _Scheduler(Editor):
    def __init__(self, graph: Graph) -> None:
        super().__init__(graph)
        self.dependence = Dependence(graph)
        self.aliases = self.dependence.aliases
        shared = map(self.aliases.origins, self.aliases.shared)
        arguments = (x for x in graph.body.params if isinstance(x, Argument))
        self.visible = frozenset([ARGUMENTS, *arguments]).union(*shared)
        self.in_threads = self.in_lanes = False
        self.obstacle = functools.cache(self._obstacle)
        self._plans: dict[ops.Loop, tuple[float, int]] = {}
        self._plan(graph.body.nodes)

    def _obstacle(self, loop: ops.Loop) -> str:
        """Why the trips must run in order, or nothing if they need not."""
        if loop.trips is None:
            return "it may stop early"
        if None in loop.folds:
            return "each trip needs a value from the one before"
        calls = ops.Callback | ops.Routine | ops.Recurse
        if any(isinstance(node, calls) and node.is_ordered for node in walk([loop])):
            return "it makes calls that must stay in order"
        footprint = Footprint([loop])
        if footprint.is_ordered and not self.visible.isdisjoint(self.aliases.written([loop])):
            return "a trip may raise, and the caller would see what later trips had written"
        if not self.dependence.has_independent_trips(loop, footprint):
            return "one trip may write what another uses"
        return ""

    # Lanes

    def _plan(self, nodes: list[Node]) -> float:
        """The cost of these nodes under the best choice for each loop in them."""
        total = 0.0
        for node in nodes:
            inside = sum(self._plan(region.nodes) for region in node.regions)
            if isinstance(node, ops.Loop):
                plans = [(_trips(node) * (inside + 1), 1), *self._in_lanes(node)]
                self._plans[node] = plans[-1] if sums.required_lanes(node) else min(plans)
                total += self._plans[node][0]
            else:
                total += inside + _cost(node)
        return total

    def _in_lanes(self, loop: ops.Loop) -> list[tuple[float, int]]:
        required = sums.required_lanes(loop)
        if required == 1 or not (can_use_lanes(loop) and (required or not self.obstacle(loop))):
            return []
        lanes, trips = Lanes(loop), _trips(loop)
        is_exact = trips <= _EXACT_LANES and not loop.state
        if is_exact and any(self._plans[x][1] > 1 for x in lanes.nodes if x in self._plans):
            return []  # Rows fill a vector as well as columns would, and need no gathers.
        width = required or (trips if is_exact else lanes.width())
        registers = -(-2 * width // lanes.width())
        cost = self._lane_cost(loop.body.nodes, lanes, width, registers, masked=False)
        return [(-(-trips // width) * (cost + 1) + 6 * len(loop.state), width)]

    def _lane_cost(
        self, nodes: list[Node], lanes: Lanes, width: int, registers: int, masked: bool
    ) -> float:
        total = 0.0
        for node in nodes:
            if node.regions:
                diverges = lanes.diverges(node)
                inside = sum(
                    self._lane_cost(r.nodes, lanes, width, registers, masked or diverges)
                    for r in node.regions
                )
                inside += 1 + diverges * registers * (2 + len(node.outputs))
                total += inside * (
                    _trips(node) * (1 + diverges / 2) if isinstance(node, ops.Loop) else 1
                )
            elif node not in lanes.varying:
                total += _cost(node)
            elif isinstance(node, (ops.Load, ops.Store)):
                is_store = isinstance(node, ops.Store)
                if self._is_consecutive(node, lanes):
                    total += registers * (1 + 4 * (masked and is_store))
                else:
                    total += width * (1.5 + is_store / 2 + masked)
            else:
                is_division = (
                    isinstance(node, ops.Map) and node.dtype.kind in "iu" and node.cost > 1
                )
                total += _cost(node) * (width if is_division else registers)
        return total

    def _is_consecutive(self, node: ops.Load | ops.Store, lanes: Lanes) -> bool:
        strides = self.aliases.strides(node.fields()[0])
        if strides is None:
            return False
        return lanes.step(sum(i * stride for i, stride in zip(node.index, strides))) in (1, -1)

    # Threads and blocks

    def visit(self, node: Node) -> None:
        if not isinstance(node, ops.Loop):
            self.keep(node)
            return
        work = None if self.in_threads or self.in_lanes else self._threaded_work(node)
        lanes = 1 if self.in_lanes else self._plans[node][1]
        node.update(lanes=lanes, obstacle=self.obstacle(node))
        outer = self.in_threads, self.in_lanes
        self.in_threads, self.in_lanes = (
            self.in_threads or work is not None,
            self.in_lanes or node.lanes > 1,
        )
        self.region(node.body)
        self.in_threads, self.in_lanes = outer
        fits_a_block = node.trips is not None and sizes.nonnegative(
            sums.block_length(node) - node.trips
        )
        if node.state and not fits_a_block and (work is not None or sums.required_lanes(node)):
            given = node.given
            for old, new in zip(given, sums.emit_in_blocks(node, work)):
                self.change[old] = new
        else:
            node.update(work=None if node.state else work)
            emit(node)

    def _threaded_work(self, loop: ops.Loop) -> Size | None:
        if None in loop.folds or any(
            isinstance(node, ops.CallLoop) and node.ufunc.signature for node in walk([loop])
        ):
            return None
        work = work_of([loop], set())
        is_worthwhile = not isinstance(work, int) or work >= _LEAST_THREADED_WORK
        return work if is_worthwhile and not self.obstacle(loop) else None
