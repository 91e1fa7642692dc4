"""Work on several rows of a two-dimensional recurrence at once.

    for i in range(n):                             for i in range(0, n, 4):
        for j in range(m):                 =>          for j in range(m):
            d[i, j] = f(d[i - 1, j], d[i, j - 1])          d[i, j] = ...; ...; d[i + 3, j] = ...

Along one row each element waits for the last. With four rows in flight the processor finds the
wavefront by itself, and each row hands its element to the next in a register.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import product

from .. import ops
from ..graph import Editor, Graph, Node, Size, Substitution, Value, emit, from_size, sizes, walk
from .dependence import Dependence, Footprint

_ROWS = 4
_LARGEST_BODY = 50  # nodes; a longer one has enough to do while it waits


def interleave_rows(graph: Graph) -> bool:
    has_nest = any(map(_inner_loop, walk(graph.body.nodes)))
    return has_nest and not graph.may_overlap and _Interleaver(graph).run()


def _inner_loop(outer: Node) -> ops.Loop | None:
    """The one loop in a rectangular nest of the user's, which does nothing but arithmetic."""
    if not isinstance(outer, ops.Loop) or outer.is_library or outer.state or outer.trips is None:
        return None
    nodes = list(walk(outer.body.nodes))
    match [x for x in nodes if not isinstance(x, ops.Map | ops.Load | ops.Store)]:
        case [ops.Loop() as inner] if len(nodes) <= _LARGEST_BODY and inner.trips is not None:
            bounds = sizes.symbols(inner.start) | sizes.symbols(inner.trips)
            # A reduction has its own order, which a plain loop would not keep.
            is_plain = not any(inner.folds)
            return inner if is_plain and bounds.isdisjoint([outer.index, *nodes]) else None
    return None


def _parts(outer: ops.Loop, inner: ops.Loop) -> tuple[list[Node], list[Node], list[Node]]:
    at = outer.body.nodes.index(inner)
    return outer.body.nodes[:at], inner.body.nodes, outer.body.nodes[at + 1 :]


class _Interleaver(Editor):
    def __init__(self, graph: Graph) -> None:
        super().__init__(graph)
        self.dependence = Dependence(graph)

    def visit(self, node: Node) -> None:
        inner = _inner_loop(node)
        if isinstance(node, ops.Loop) and inner and self._is_wavefront(node, inner):
            self.region(node.body)
            self._interleave(node, inner)
            self.has_changed = True
        else:
            self.keep(node)

    def _is_wavefront(self, outer: ops.Loop, inner: ops.Loop) -> bool:
        footprint, is_independent = Footprint([outer]), self.dependence.has_independent_trips
        if is_independent(outer, footprint):
            return False
        if not inner.state and is_independent(inner, Footprint([inner])):
            return False
        return all(
            x is y
            and self.dependence.aliases.has_distinct_elements(x)
            and all(_orders_kept(x, outer, inner, footprint.defined))
            for x, y in self.dependence.conflicts(footprint, footprint)
        )

    def _interleave(self, outer: ops.Loop, inner: ops.Loop) -> None:
        assert inner.stop is not None
        (before, body, after), stop = _parts(outer, inner), inner.stop

        def group(first: Size) -> None:
            rows = [Substitution([(outer.index, from_size(first + k))]) for k in range(_ROWS)]

            def each_row(nodes: list[Node], old: Sequence[Value] = (), *new: Value) -> None:
                for k, row in enumerate(rows):
                    for x, y in zip(old, new[k * len(old) :]):
                        row[x] = y
                    for node in nodes:
                        emit(node.copy(row))

            def column(j: Size, *state: Value) -> list[Value]:
                for row in rows:
                    row[inner.index] = from_size(j)
                each_row(body, inner.state, *state)
                return [x for row in rows for x in row(inner.following)]

            each_row(before)
            initial = [x for row in rows for x in row(inner.initial)]
            final = ops.loop(inner.start, stop, column, initial, is_library=False)
            each_row(after, inner.given, *final)

        ops.in_groups(outer, _ROWS, group)


def _orders_kept(
    array: Value, outer: ops.Loop, inner: ops.Loop, defined: set[Value]
) -> Iterator[bool]:
    """For each two uses of an array, whether the one in the earlier row still comes first."""
    uses = [
        (part, node)
        for part, nodes in enumerate(_parts(outer, inner))
        for node in nodes
        if isinstance(node, ops.Load | ops.Store) and node.fields()[0] is array
    ]
    for (part, first), (later_part, second) in product(uses, uses):
        if not (first.writes() or second.writes()) or part < later_part:
            continue
        rows = _distance(first.index, second.index, outer.index, defined)
        if rows is None or 0 < rows < _ROWS:
            columns = _distance(first.index, second.index, inner.index, defined)
            is_outside = part != 1
            yield part == later_part and (is_outside or (columns is not None and columns >= 0))


def _distance(a: ops.Index, b: ops.Index, index: Value, defined: set[Value]) -> int | None:
    """How many trips after `a` is at an element `b` can be at it, if that is a fixed number."""
    for p, q in zip(a, b):
        slope, gap = sizes.slope(p, index), p - q
        if slope in (1, -1) and isinstance(gap, int) and defined & sizes.symbols(p) == {index}:
            return gap if slope == 1 else -gap
    return None
