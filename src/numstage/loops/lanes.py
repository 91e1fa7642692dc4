"""What it means to run several trips of a loop at once, one in each lane of a vector.

Any independent loop can run so, inner loops and branches included: where lanes disagree about a
test, both sides run under a mask.
"""

from __future__ import annotations

from collections.abc import Iterable

from .. import ops
from ..graph import Facts, Node, Size, Value, sizes, values_in, walk
from ..rewrite.aliasing import flows, root
from . import sums

# Those that neither write, make arrays nor call out.
SCALAR_NODES = ops.Map | ops.Load | ops.Check | ops.Wrap | ops.Cond | ops.Loop
STRIDES = range(2, 5)  # Elements this far apart are picked out of whole vectors.
_IN_LANES = SCALAR_NODES | ops.Store | ops.New | ops.Reshape


class Lanes:
    """Which values in a loop differ from lane to lane."""

    def __init__(self, loop: ops.Loop) -> None:
        self.index = loop.index
        self.nodes = list(walk(loop.body.nodes))
        # Each lane has its own copy of a buffer that a trip makes, interleaved with the others'.
        self.buffers = [node for node in self.nodes if isinstance(node, ops.New)]
        self.varying: set[Value] = {*loop.body.params, *self.buffers}
        self.has_regions = any(node.regions for node in self.nodes)
        self.has_loop = any(isinstance(node, ops.Loop) for node in self.nodes)
        count = 0
        while count != len(self.varying):
            count = len(self.varying)
            for node in self.nodes:
                self._spread(node)
            count = count if self.has_regions else len(self.varying)

    def _spread(self, node: Node) -> None:
        if not node.regions:
            if not self.varying.isdisjoint(node.uses):
                self.varying.add(node)
            return
        diverges = self.diverges(node)
        self.varying.update(x for x, flow in flows(node) if diverges or self.vary(flow.sources))
        if isinstance(node, ops.Loop) and self.vary([node.start]):
            self.varying.add(node.index)

    def vary(self, operands: Iterable[object]) -> bool:
        return not self.varying.isdisjoint(values_in(operands))

    def diverges(self, node: Node) -> bool:
        if isinstance(node, ops.Loop):
            return self.vary([node.start, node.stop, node.body.results[0]])
        return isinstance(node, ops.Cond) and self.vary([node.test])

    def gathers(self, node: Node) -> bool:
        """Whether it loads from places that the lanes have worked out."""
        return isinstance(node, ops.Load) and self.vary(values_in(node.index) - {self.index})

    def have_like_arrays(self) -> bool:
        """Whether each array that a trip makes has one shape in all the lanes."""
        reshapes = [x for x in self.nodes if isinstance(x, ops.Reshape)]
        is_plain = all(x.strides is None and not isinstance(x.base, ops.View) for x in reshapes)
        return is_plain and not self.vary(x.shape for x in (*self.buffers, *reshapes))

    def step(self, position: Size) -> Size | None:
        """How a position grows from one lane to the next, if it does so evenly."""
        others = self.varying.intersection(sizes.symbols(position)) - {self.index}
        return None if others else sizes.slope(position, self.index)

    def period(self, position: Size) -> sizes.Remainder | None:
        """The `(i + k) % n` in a position that goes to the next element, or else back round."""
        match [atom for atom in sizes.atoms(position) if not self.varying.isdisjoint(atom.symbols)]:
            case [sizes.Remainder(args=(moving, length)) as atom]:
                is_ring = self.step(length) == 0 and sizes.nonnegative(length)
                if is_ring and self.step(moving) == 1 == sizes.split(position, atom)[0]:
                    return atom
        return None

    def width(self) -> int:
        """As many lanes as fit the widest element."""
        data = (x for x in self.nodes if x in self.varying and isinstance(x, (ops.Map, ops.Load)))
        stored = (x.element for x in self.nodes if isinstance(x, ops.Store))
        widest = max(
            (x.dtype.itemsize // (1 + (x.dtype.kind == "c")) for x in (*data, *stored)), default=8
        )
        return sums.VECTOR_BYTES // max(widest, 2)


def is_side_by_side(step: Size) -> bool:
    """Whether a step is to the next element, or else none because an axis is broadcast."""
    return step in (1, -1) if isinstance(step, int) else sizes.is_condition(step)


def can_use_lanes(loop: ops.Loop, facts: Facts) -> bool:
    """Whether all that the body does can be done in lanes, given that trips are independent."""
    has_checks = has_arrays = False
    for node in walk(loop.body.nodes):
        has_checks |= node.is_ordered
        if not isinstance(node, _IN_LANES):
            return False
        if node.regions and not all(x.type.is_scalar for x in node.outputs):
            return False
        has_arrays |= isinstance(node, ops.New | ops.Reshape)
    if has_arrays and not Lanes(loop).have_like_arrays():
        return False
    if has_checks and _may_wait_to_fail(loop.body.nodes):
        return False
    return not must_retry(loop, facts) or _can_start_again(loop.body.nodes)


def must_retry(loop: ops.Loop, facts: Facts) -> bool:
    """Whether, when a lane fails, the lanes before it must run on to find the error to raise.

    Lanes meet their checks out of order, which shows only if they raise different things.
    """
    kinds = {x.failure.kind for x in walk(loop.body.nodes) if isinstance(x, ops.Check | ops.Wrap)}
    return len(kinds) > 1 and not _checks_all_at_once(loop.body.nodes, facts)


def _can_start_again(nodes: list[Node]) -> bool:
    """Whether a trip that has got as far as its last check has changed nothing that it reads."""
    last = max(k for k, node in enumerate(nodes) if any(x.is_ordered for x in walk([node])))
    early = list(walk(nodes[: last + 1]))
    stored = {root(x.target) for x in early if isinstance(x, ops.Store)}.difference(early)
    return stored.isdisjoint(root(x.array) for x in early if isinstance(x, ops.Load))


def may_pass_checks(node: Node, facts: Facts) -> bool:
    """Whether a node can do no harm by running ahead of the checks before it."""
    return isinstance(node, ops.Map) or (isinstance(node, ops.Load) and node.is_harmless(facts))


def _checks_all_at_once(nodes: list[Node], facts: Facts) -> bool:
    """Whether every lane's checks are known together, so that the first failure can be picked."""
    at = [k for k, node in enumerate(nodes) if any(x.is_ordered for x in walk([node]))]
    span = nodes[at[0] : at[-1] + 1]
    return all(isinstance(x, ops.Check) or may_pass_checks(x, facts) for x in span)


def _may_wait_to_fail(nodes: list[Node]) -> bool:
    """Whether one lane may be kept from a check by another, whose loop never ends."""

    def checks(nodes: list[Node]) -> int:
        return sum(node.is_ordered for node in walk(nodes))

    return any(
        isinstance(inner, ops.Loop) and inner.stop is None and checks(nodes[k:]) > checks([inner])
        for k, node in enumerate(nodes)
        for inner in walk([node])
    )
