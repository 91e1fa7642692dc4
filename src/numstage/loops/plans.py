"""What loops cost, by a rough count of instructions, and so which should run in vector lanes.

That is often not the innermost: a per-pixel `while`, or a sum over three coordinates, runs best
with neighbouring pixels or points side by side.
"""

from __future__ import annotations

from collections.abc import Callable

from .. import ops
from ..graph import Facts, Node, Size, Value, sizes
from ..rewrite import Aliases
from . import sums
from .lanes import STRIDES, Lanes, can_use_lanes, is_side_by_side

GUESSED_TRIPS = 32
_SHORT_SUM = 96  # terms
_LIGHT_NEST = 36  # nodes
_CACHED_BYTES = 1 << 20
_EXACT_LANES = 16  # A loop of known length up to this gets a vector of just that length.


def work_of(nodes: list[Node], varying: set[Value]) -> Size:
    """About how many operations these nodes take, in terms of what is known before them."""
    total: Size = 0
    for node in nodes:
        if isinstance(node, ops.Loop):
            varying.update(node.body.params)
            trips = GUESSED_TRIPS if node.stop is None else node.stop - node.start
            trips = trips if varying.isdisjoint(sizes.symbols(trips)) else GUESSED_TRIPS
            total += trips * (work_of(node.body.nodes, varying) + 1)
        elif isinstance(node, ops.Gemm) and varying.isdisjoint(node.uses):
            total += sizes.product([*node.a.shape, node.b.shape[1]])
        else:
            total += sum(work_of(side.nodes, varying) for side in node.usual_regions) + _cost(node)
        varying.update(node.outputs)
    return total


def _cost(node: Node) -> int:
    return node.cost if isinstance(node, ops.Map) else 1 if node.type.is_scalar else 20


def likely_trips(loop: ops.Loop) -> int:
    return max(loop.trips, 1) if isinstance(loop.trips, int) else GUESSED_TRIPS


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


def bytes_per_lane(lanes: Lanes) -> Size:
    return sum(sizes.product(x.shape) * x.dtype.itemsize for x in lanes.buffers)


class Planner:
    def __init__(self, facts: Facts, aliases: Aliases, obstacle: Callable[[ops.Loop], str]) -> None:
        self.facts, self.aliases, self.obstacle = facts, aliases, obstacle
        self._plans: dict[Node, tuple[float, int]] = {}  # the cost of each loop, and its lanes

    def lanes(self, loop: ops.Loop) -> int:
        self.cost([loop])
        return self._plans[loop][1]

    def cost(self, nodes: list[Node]) -> float:
        """The cost of these nodes under the best choice for each loop in them."""
        total = 0.0
        for node in nodes:
            if node in self._plans:
                total += self._plans[node][0]
                continue
            inside = sum(self.cost(region.nodes) for region in node.usual_regions)
            if isinstance(node, ops.Loop):
                plans = [(likely_trips(node) * (inside + 1), 1), *self._in_lanes(node)]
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
        lanes, trips = Lanes(loop), likely_trips(loop)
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
        needed, trips = map(self.facts.in_example, (bytes_per_lane(lanes), loop.trips or 0))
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
                    likely_trips(node) * (1 + diverges / 2) if isinstance(node, ops.Loop) else 1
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
