"""Give lanes their elements side by side, where a loop keeps coming back to an array of records.

    for q in queries:                          packed = points.T.copy()
        for i in lanes:               =>       for q in queries:
            points[i, 0], points[i, 1]             for i in lanes: packed[0, i], packed[1, i]

A copy that the loop writes goes back afterwards. This follows scheduling, which has decided the
axis that the lanes walk.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable
from typing import NamedTuple

from .. import ops
from ..graph import (
    Editor,
    Graph,
    Node,
    Size,
    Value,
    as_size,
    emit,
    free_values,
    sizes,
    values_in,
    walk,
)
from .dependence import Footprint
from .lanes import Lanes
from .obstacles import Obstacles
from .sweeps import LONGEST_STRIP, PADDING

_LARGEST_RECORD = 32  # elements
_LEAST_VISITS = 12  # A copy costs about as much as two visits.
_MOST_BYTES = 64 << 20  # in a copy, which NumPy would not have made

_Access = ops.Load | ops.Store


def pack_records(graph: Graph) -> None:
    if any(_record_accesses(node) for node in walk(graph.body.nodes)):
        _Packer(graph).run()


def _record_accesses(loop: Node) -> list[_Access]:
    """Those in which a loop's lanes walk the first axis of an array, past records."""
    if not isinstance(loop, ops.Loop) or loop.lanes == 1 or isinstance(loop.trips, int):
        return []
    inside = list(walk(loop.body.nodes))
    walks = {as_size(x.index): x.trips for x in inside if isinstance(x, ops.Loop) and x.start == 0}
    found = [
        x
        for x in inside
        if isinstance(x, _Access) and x.index[:1] == (as_size(loop.index),) and _is_record(x, walks)
    ]
    lanes = Lanes(loop) if found else None
    return [x for x in found if lanes and not lanes.vary(x.index[1:])]


def _is_record(access: _Access, walks: dict[Size, Size | None]) -> bool:
    """Whether the row is short, or else read from end to end, so that none is copied in vain."""
    row = access.array.shape[1:]
    if isinstance(length := sizes.product(row), int) and length <= _LARGEST_RECORD:
        return length > 1
    return all(walks.get(i) == ops.loop_bound(n) for i, n in zip(access.index[1:], row))


class _Rows(NamedTuple):
    array: Value
    start: Size
    stop: Size

    def is_a_strip(self) -> bool:
        return sizes.nonnegative(self.start + LONGEST_STRIP - self.stop)

    def pack(self, accesses: list[_Access]) -> Value:
        """Make the copy, and send the accesses there."""
        x, (start, count) = self.array, self._span()
        # With a constant length, one register points at all the fields.
        room = LONGEST_STRIP if self.is_a_strip() else count
        packed = emit(ops.New(x.dtype, (*x.shape[1:], room + PADDING)))
        self._each(lambda at, there: ops.Store(packed, there, emit(ops.Load(x, at))))
        for node in accesses:
            node.redirect(packed, (*node.index[1:], node.index[0] - start))
        return packed

    def unpack(self, packed: Value) -> None:
        self._each(lambda at, there: ops.Store(self.array, at, emit(ops.Load(packed, there))))

    def _span(self) -> tuple[Size, Size]:
        # Both are clamped, since the distance between a user's bounds may not fit in 64 bits.
        start, stop = sizes.maximum(self.start, 0), sizes.maximum(self.stop, 0)
        return start, sizes.maximum(sizes.minimum(stop, self.array.shape[0]) - start, 0)

    def _each(self, move: Callable[[ops.Index, ops.Index], Node]) -> None:
        """`move` gets an element's place in the array, and in the copy."""
        start, count = self._span()
        shape = (count, *self.array.shape[1:])
        ops.nest(shape, lambda at: emit(move((start + at[0], *at[1:]), (*at[1:], at[0]))))


class _Packer(Editor):
    def __init__(self, graph: Graph) -> None:
        super().__init__(graph)
        self.obstacles = Obstacles(graph)
        self.aliases = self.obstacles.aliases

    def visit(self, node: Node) -> None:
        written = []
        if isinstance(node, ops.Loop) and node.lanes == 1 and self._is_long(node):
            for rows, accesses in _parts(node).items():
                if self._may_copy(rows, accesses, node):
                    packed = rows.pack(accesses)
                    written += [(rows, packed)] * any(x.writes() for x in accesses)
        self.keep(node)
        for rows, packed in written:
            rows.unpack(packed)

    def _is_long(self, loop: ops.Loop) -> bool:
        trips = None if loop.trips is None else self.facts.in_example(loop.trips)
        return trips is None or trips >= _LEAST_VISITS

    def _may_copy(self, rows: _Rows, accesses: list[_Access], loop: ops.Loop) -> bool:
        x, aliases = rows.array, self.aliases
        if not (free_values(loop) >= values_in(rows) and aliases.is_contiguous(x)):
            return False
        is_written = not aliases.written([loop]).isdisjoint(aliases.origins(x))
        if aliases.may_be_undefined(x) or (is_written and not self._may_move(x, accesses, loop)):
            return False
        length = LONGEST_STRIP if rows.is_a_strip() else x.shape[0]
        padded = (length + PADDING) * sizes.product(x.shape[1:])
        return self.facts.guess(sizes.less(padded * x.dtype.itemsize, _MOST_BYTES))

    def _may_move(self, x: Value, accesses: list[_Access], loop: ops.Loop) -> bool:
        """Whether nothing else can see an array while a loop writes it."""
        return (
            # Another thread might have the other fields of a record that is picked by an index.
            all(isinstance(field, int) for node in accesses for field in node.index[1:])
            and sum(x in node.uses for node in walk([loop])) == len(accesses)
            and self.obstacles.visible.isdisjoint(self.aliases.origins(x))
            and self.obstacles.dependence.can_work_on_a_copy(x, loop, Footprint([loop]))
        )


def _parts(loop: ops.Loop) -> dict[_Rows, list[_Access]]:
    parts: dict[_Rows, list[_Access]] = defaultdict(list)
    for inner in walk(loop.body.nodes):
        for node in _record_accesses(inner):
            assert isinstance(inner, ops.Loop) and inner.stop is not None
            # The triangle of `for j in range(i, n)` covers half of the whole.
            is_triangle = isinstance(inner.start - as_size(loop.index), int)
            parts[_Rows(node.array, 0 if is_triangle else inner.start, inner.stop)].append(node)
    return parts
