"""Give lanes their elements side by side, where a loop keeps coming back to an array of records.

    for q in queries:                          packed = points.T.copy()
        for i in lanes:               =>       for q in queries:
            points[i, 0], points[i, 1]             for i in lanes: packed[0, i], packed[1, i]

This follows scheduling, which has decided the axis that the lanes walk.
"""

from __future__ import annotations

from collections import defaultdict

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
from ..rewrite import Aliases
from .lanes import Lanes

_LARGEST_RECORD = 32  # elements
_LEAST_VISITS = 12  # A copy costs about as much as two visits.
_MOST_BYTES = 64 << 20  # in a copy, which NumPy would not have made
_PADDING = 24  # elements, so that rows of 2**k do not all fall in one set of the cache


def pack_records(graph: Graph) -> None:
    if any(_record_loads(node) for node in walk(graph.body.nodes)):
        _Packer(graph).run()


def _record_loads(loop: Node) -> list[ops.Load]:
    """The loads in which a loop's lanes walk the first axis of an array, past records."""
    if not isinstance(loop, ops.Loop) or loop.lanes == 1 or isinstance(loop.trips, int):
        return []
    inside = list(walk(loop.body.nodes))
    walks = {as_size(x.index): x.trips for x in inside if isinstance(x, ops.Loop) and x.start == 0}
    loads = [
        x
        for x in inside
        if isinstance(x, ops.Load)
        and x.index[:1] == (as_size(loop.index),)
        and _is_record(x, walks)
    ]
    lanes = Lanes(loop) if loads else None
    return [x for x in loads if lanes and not lanes.vary(x.index[1:])]


def _is_record(load: ops.Load, walks: dict[Size, Size | None]) -> bool:
    """Whether the row is short, or else read from end to end, so that none is copied in vain."""
    row = load.array.shape[1:]
    if isinstance(length := sizes.product(row), int) and length <= _LARGEST_RECORD:
        return length > 1
    return all(walks.get(i) == ops.loop_bound(n) for i, n in zip(load.index[1:], row))


class _Packer(Editor):
    def __init__(self, graph: Graph) -> None:
        super().__init__(graph)
        self.aliases = Aliases(graph)

    def visit(self, node: Node) -> None:
        if isinstance(node, ops.Loop) and node.lanes == 1 and self._is_long(node):
            self._pack_before(node)
        self.keep(node)

    def _is_long(self, loop: ops.Loop) -> bool:
        trips = None if loop.trips is None else self.facts.in_example(loop.trips)
        return trips is None or trips >= _LEAST_VISITS

    def _pack_before(self, loop: ops.Loop) -> None:
        parts: dict[tuple[Value, Size, Size], list[ops.Load]] = defaultdict(list)
        for inner in walk(loop.body.nodes):
            for load in _record_loads(inner):
                assert isinstance(inner, ops.Loop) and inner.stop is not None
                # The triangle of `for j in range(i, n)` covers half of the whole.
                is_triangle = isinstance(inner.start - as_size(loop.index), int)
                parts[load.array, 0 if is_triangle else inner.start, inner.stop].append(load)
        for (x, start, stop), loads in parts.items():
            if free_values(loop) >= values_in([x, start, stop]) and self._may_copy(x, loop):
                _pack(x, sizes.maximum(start, 0), sizes.minimum(stop, x.shape[0]), loads)

    def _may_copy(self, x: Value, loop: ops.Loop) -> bool:
        aliases, padded = self.aliases, (x.shape[0] + _PADDING) * sizes.product(x.shape[1:])
        return (
            aliases.is_contiguous(x)
            and not aliases.may_be_undefined(x)
            and aliases.written([loop]).isdisjoint(aliases.origins(x))
            and self.facts.guess(sizes.less(padded * x.dtype.itemsize, _MOST_BYTES))
        )


def _pack(x: Value, start: Size, stop: Size, loads: list[ops.Load]) -> None:
    count, record = sizes.maximum(stop - start, 0), x.shape[1:]
    packed = emit(ops.New(x.dtype, (*record, count + _PADDING)))

    def copy(at: ops.Index) -> None:
        element = emit(ops.Load(x, (start + at[0], *at[1:])))
        emit(ops.Store(packed, (*at[1:], at[0]), element))

    ops.nest((count, *record), copy)
    for load in loads:
        load.redirect(packed, (*load.index[1:], load.index[0] - start))
