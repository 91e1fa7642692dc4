"""Whether different trips of a loop can touch the same element.

One test serves three ends: two loops may be fused, a loop may run in any order, and a buffer may
shrink to what one trip needs.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import product
from typing import NamedTuple

from .. import ops
from ..graph import INT, Graph, Node, Param, Size, Type, Value, sizes, values_in, walk
from ..ops import Index
from ..rewrite import Aliases

_ANYWHERE = Param(Type(INT), "anywhere")  # the position along an axis that is used as a whole


class Access(NamedTuple):
    at: Index
    is_write: bool


class Footprint:
    """The memory that a loop touches, and the values that it defines."""

    def __init__(self, nodes: Iterable[Node]) -> None:
        self.accesses: dict[Value, set[Access]] = defaultdict(set)
        self.written: set[Value] = set()
        self.defined: set[Value] = {_ANYWHERE}
        self.is_ordered = self.has_inner_loop = False
        self.size = 0
        for node in walk(nodes):
            self.size += 1
            self.is_ordered |= node.is_ordered
            self.has_inner_loop |= self.size > 1 and isinstance(node, ops.Loop)
            self.defined.update(node.outputs, *(region.params for region in node.regions))
            if isinstance(node, (ops.Load, ops.Store)):
                self._note(node.array, node.index, isinstance(node, ops.Store))
            elif not isinstance(node, ops.Map):
                for x in node.reads():
                    self._note(*span(x), False)
                for x in node.writes():
                    self._note(*span(x), True)

    def _note(self, x: Value, at: Index, is_write: bool) -> None:
        self.accesses[x].add(Access(at, is_write))
        if is_write:
            self.written.add(x)

    @property
    def scatters(self) -> bool:
        """Whether it stores to places that it works out as it goes, one after another."""
        places = (at for x in self.written for at, is_write in self.accesses[x] if is_write)
        return any(isinstance(x, Node) for x in self.defined.intersection(values_in(places)))

    @property
    def only_fills(self) -> bool:
        return not self.is_ordered and all(x.is_write for xs in self.accesses.values() for x in xs)

    def absorb(self, other: Footprint) -> None:
        for x, accesses in other.accesses.items():
            self.accesses[x] |= accesses
        self.written |= other.written
        self.defined |= other.defined
        self.is_ordered |= other.is_ordered
        self.has_inner_loop |= other.has_inner_loop
        self.size += other.size - 1


def span(x: Value) -> tuple[Value, Index]:
    """The array that `x` is a part of, and an index that stands for all of that part."""
    anywhere = _ANYWHERE.as_polynomial
    if not isinstance(x, ops.View):
        return x, (anywhere,) * x.ndim
    spread = [any(step[axis] != 0 for step in x.steps) for axis in range(x.base.ndim)]
    return x.base, tuple(anywhere if moves else start for moves, start in zip(spread, x.start))


def moves_with(position: Size, index: Value, defined: set[Value]) -> bool:
    """Whether a position is different on each trip, and the same throughout one."""
    if defined.intersection(sizes.symbols(position)) - {index}:
        return False
    slope = sizes.slope(position, index)
    return slope is not None and (sizes.nonnegative(slope - 1) or sizes.nonnegative(-1 - slope))


def walked_axis(indices: Iterable[Index], index: Value, defined: set[Value]) -> int | None:
    """An axis along which all these indices have one position, which moves with a loop."""
    for axis, positions in enumerate(zip(*indices)):
        if len(set(positions)) == 1 and moves_with(positions[0], index, defined):
            return axis
    return None


class Dependence:
    def __init__(self, graph: Graph) -> None:
        self.facts, self.aliases = graph.facts, Aliases(graph)

    def conflicts(self, a: Footprint, b: Footprint) -> Iterator[tuple[Value, Value]]:
        """The arrays of `a` and of `b` that may meet, where at least one of the two is written."""
        for x, y in {*product(a.written, b.accesses), *product(a.accesses, b.written)}:
            if any(z in footprint.defined for z in (x, y) for footprint in (a, b)) and x is not y:
                may_meet = not self.aliases.origins(x).isdisjoint(self.aliases.origins(y))
            else:
                may_meet = self.aliases.may_overlap(x, y)
            if may_meet:
                yield x, y

    def are_apart(self, a: Index, b: Index, varying: set[Value]) -> bool:
        """Whether two indices differ, even if each has its own values for those that vary."""
        return any(
            any(varying.isdisjoint(sizes.symbols(position)) for position in (p, q))
            and any(map(self.facts.nonnegative, (p - q - 1, q - p - 1)))
            for p, q in zip(a, b)
        )

    def _share_a_run(self, positions: Index, index: Value, defined: set[Value]) -> bool:
        """Whether positions such as `i * n + j` keep to a stretch that is their trip's alone."""
        step, *others = (sizes.slope(position, index) for position in positions)
        if not step or set(others) - {step} or not defined.isdisjoint(sizes.symbols(step)):
            return False
        offsets = [position - step * index.as_polynomial for position in positions]
        steady = [sizes.without(x, defined) for x in offsets]
        return any(
            all(self._is_within(x - first, step, defined) for x in offsets)
            for first in dict.fromkeys([0, *steady])
        )

    def _is_within(self, offset: Size, length: Size, defined: set[Value]) -> bool:
        """Given that the inner loops whose indices it uses are running."""
        if isinstance(offset, int):
            return offset >= 0 and self.facts.guess_nonnegative(length - 1 - offset)
        indices = (x for x in defined & sizes.symbols(offset) if isinstance(x, Param))
        ranges = ((x.low, x.high) for x in indices if x.low is not None and x.high is not None)
        with self.facts.given(*(sizes.less(low, high + 1) for low, high in ranges)):
            return self.facts.nonnegative(offset) and self.facts.nonnegative(length - 1 - offset)

    def within_a_trip(
        self, x: Value, ours: set[Access], theirs: set[Access], index: Value, defined: set[Value]
    ) -> bool:
        """Whether two sets of accesses to an array can conflict only on one and the same trip."""
        if x in defined or not self.aliases.has_distinct_elements(x):
            return False

        def keep_to_a_trip(*indices: Index) -> bool:
            return walked_axis(indices, index, defined) is not None or any(
                self._share_a_run(positions, index, defined) for positions in zip(*indices)
            )

        # The usual case takes no look at each pair, of which a long body has too many.
        if keep_to_a_trip(*(access.at for access in ours | theirs)):
            return True
        pairs = ((a.at, b.at) for a, b in product(ours, theirs) if a.is_write or b.is_write)
        return all(self.are_apart(a, b, defined) or keep_to_a_trip(a, b) for a, b in pairs)

    def has_independent_trips(self, loop: ops.Loop, footprint: Footprint) -> bool:
        """Whether memory lets the trips run in any order. The loop's state is another matter."""
        accesses, defined = footprint.accesses, footprint.defined
        return loop.trips is not None and all(
            self.aliases.origins(x) <= defined
            or (x is y and self.within_a_trip(x, accesses[x], accesses[x], loop.index, defined))
            for x, y in self.conflicts(footprint, footprint)
        )

    def can_work_on_a_copy(self, x: Value, loop: ops.Loop, footprint: Footprint) -> bool:
        """Whether a loop may use other memory for `x`, which is copied back when it ends."""
        aliases = self.aliases
        if x in footprint.defined or aliases.may_be_undefined(x) or not aliases.is_contiguous(x):
            return False
        for node in walk([loop]):
            is_yielded = any(x in region.results for region in node.regions)
            if is_yielded or (x in node.uses and not isinstance(node, ops.Load | ops.Store)):
                return False
        if any(a is x and b is not x for a, b in self.conflicts(footprint, footprint)):
            return False
        # After an error, nothing would copy back what had been written.
        is_private = all(isinstance(y, ops.New) for y in aliases.origins(x)) and not aliases.shared
        return is_private or not (footprint.is_ordered and x in footprint.written)
