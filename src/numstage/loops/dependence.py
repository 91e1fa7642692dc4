"""Whether different trips of a loop can touch the same element.

One test serves three ends: two loops may be fused, a loop may run in any order, and a buffer may
shrink to what one trip needs.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import product

from .. import ops
from ..graph import Graph, Node, Size, Value, sizes, walk
from ..ops import Index
from ..rewrite import Aliases


@dataclass(frozen=True)
class Access:
    array: Value
    index: Index | None  # None for all of it
    is_write: bool


class Footprint:
    """The memory that a loop touches, and the values that it defines."""

    def __init__(self, nodes: Iterable[Node]) -> None:
        self.accesses: dict[Value, set[Access]] = defaultdict(set)
        self.written: set[Value] = set()
        self.defined: set[Value] = set()
        self.is_ordered = self.has_inner_loop = False
        self.size = 0
        for node in walk(nodes):
            self.size += 1
            self.is_ordered |= node.is_ordered
            self.has_inner_loop |= self.size > 1 and isinstance(node, ops.Loop)
            self.defined.update(node.outputs, *(region.params for region in node.regions))
            index = node.index if isinstance(node, (ops.Load, ops.Store)) else None
            for x in [node.array] if isinstance(node, ops.Load) else node.reads():
                self.accesses[x].add(Access(x, index, False))
            for x in node.writes():
                self.accesses[x].add(Access(x, index, True))
                self.written.add(x)

    def absorb(self, other: Footprint) -> None:
        for x, accesses in other.accesses.items():
            self.accesses[x] |= accesses
        self.written |= other.written
        self.defined |= other.defined
        self.is_ordered |= other.is_ordered
        self.has_inner_loop |= other.has_inner_loop
        self.size += other.size - 1


def moves_with(position: Size, index: Value, defined: set[Value]) -> bool:
    """Whether a position is different on each trip, and the same throughout one."""
    if defined.intersection(sizes.symbols(position)) - {index}:
        return False
    slope = sizes.slope(position, index)
    return slope is not None and (sizes.nonnegative(slope - 1) or sizes.nonnegative(-1 - slope))


class Dependence:
    def __init__(self, graph: Graph) -> None:
        self.facts, self.aliases = graph.facts, Aliases(graph)

    def pairs(self, a: Footprint, b: Footprint) -> Iterable[tuple[Access, Access]]:
        """The accesses of `a` and of `b` that may meet, where at least one of the two writes."""
        for x, y in {*product(a.written, b.accesses), *product(a.accesses, b.written)}:
            if any(z in footprint.defined for z in (x, y) for footprint in (a, b)) and x is not y:
                may_meet = not self.aliases.origins(x).isdisjoint(self.aliases.origins(y))
            else:
                may_meet = self.aliases.may_overlap(x, y)
            if may_meet:
                both = product(a.accesses[x], b.accesses[y])
                yield from ((p, q) for p, q in both if p.is_write or q.is_write)

    def is_private(self, x: Value, footprint: Footprint) -> bool:
        return self.aliases.origins(x) <= footprint.defined

    def within_a_trip(self, a: Access, b: Access, index: Value, defined: set[Value]) -> bool:
        """Whether two accesses can meet only on one and the same trip."""
        if a.array is not b.array or a.index is None or b.index is None or a.array in defined:
            return False
        if not self.aliases.has_distinct_elements(a.array):
            return False
        for x, y in zip(a.index, b.index):
            if x == y and moves_with(x, index, defined):
                return True
            one_is_fixed = any(defined.isdisjoint(sizes.symbols(z)) for z in (x, y))
            if x != y and one_is_fixed and any(map(self.facts.nonnegative, (x - y - 1, y - x - 1))):
                return True
        return False

    def has_independent_trips(self, loop: ops.Loop, footprint: Footprint) -> bool:
        """Whether memory lets the trips run in any order. The loop's state is another matter."""
        return loop.trips is not None and all(
            self.is_private(a.array, footprint)
            or self.within_a_trip(a, b, loop.index, footprint.defined)
            for a, b in self.pairs(footprint, footprint)
        )
