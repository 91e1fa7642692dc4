"""Made-up addresses, which tell apart arrays that a branch, a loop or a list has given.

Each buffer takes the next free stretch, counted in elements. Arrays whose stretches do not meet
share no memory, unless they lie in arguments that overlap.
"""

from __future__ import annotations

from ... import ops
from ...graph import INT, Graph, Node, Value, as_size, constant, emit, from_size, sizes, walk
from ...library.operands import LONGEST
from ...rewrite import Aliases
from ..marks import Marks
from .overlaps import Apart
from .strides import ancestry, as_one_view, strides_of


def measure_distances(graph: Graph) -> None:
    """Fill in `Apart.distance` where nothing else would spare a call to Python."""
    checks = [x for x in walk(graph.body.nodes) if isinstance(x, Apart)]
    checks = [x for x in checks if as_one_view(x.target).base is not as_one_view(x.operand).base]
    if not checks:
        return
    aliases = Aliases(graph)
    doubtful = (x for x in checks if aliases.may_overlap(x.target, x.operand))
    lineages = {x: _lineage(x, aliases) for x in doubtful}
    if placed := {x: found for x, found in lineages.items() if _has_strides(found, aliases)}:
        _Addresses(graph, set().union(*placed.values()), set(placed)).add_to_graph()


def _lineage(check: Apart, aliases: Aliases) -> set[Value]:
    pair = check.target, check.operand
    return {y for x in pair for y in ancestry(x, aliases, past_ravels=True)}


def _has_strides(arrays: set[Value], aliases: Aliases) -> bool:
    return all(strides_of(x.base, aliases) is not None for x in arrays if isinstance(x, ops.View))


class _Addresses(Marks):
    def __init__(self, graph: Graph, arrays: set[Value], checks: set[Apart]) -> None:
        super().__init__(graph, arrays, [])
        self.arrays, self.checks = arrays, checks
        with self.building(self.prelude):
            self.free = emit(ops.New(INT, (1,)))
            emit(ops.Store(self.free, (0,), constant(LONGEST)))  # An empty view may start anywhere.

    def made(self, x: Value) -> Value:
        address = emit(ops.Load(self.free, (0,)))
        emit(ops.Store(self.free, (0,), from_size(as_size(address) + sizes.product(x.shape))))
        return address

    def visit(self, node: Node) -> None:
        if isinstance(node, Apart) and node in self.checks:
            node.update(distance=self.of(node.operand) - self.of(node.target))
        super().visit(node)
        if isinstance(node, ops.View) and node in self.marked:
            strides = strides_of(node.base, self.aliases) or ()
            offset = sum(i * n for i, n in zip(node.start, strides))
            self.companions[node] = from_size(self.of(node.base) + offset)
