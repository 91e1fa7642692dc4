"""Give a nest that goes down a matrix's columns again and again a transposed copy to work on.

    for t in range(steps):                    turned = x.T.copy()
        for j in range(m):           =>       for t in range(steps):
            r -= w[j] * x[:, j]                   for j in range(m):
                                                      r -= w[j] * turned[j]

Each element of a column costs a cache line and a lane's own load. Only addresses change, so every
sum keeps its order.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from .. import ops
from ..graph import Editor, Graph, Node, Size, Value, emit, sizes, values_in
from .dependence import Footprint
from .obstacles import Obstacles

_MOST_BYTES = 128 << 20  # in one nest's copies, which NumPy would not have made


def turn_matrices(graph: Graph) -> None:
    if any(visit.repeats_a_column for visit in _visits(graph.body.nodes, ())):
        _Turner(graph).run()


class _Visit(NamedTuple):
    """A load or store in a matrix, and the loops around it."""

    node: ops.Load | ops.Store
    loops: tuple[ops.Loop, ...]

    @property
    def repeats_a_column(self) -> bool:
        """Whether it is part of a slice down a column, to which some loop comes back."""
        if len(self.loops) < 3:
            return False
        *outer, inner = self.loops
        row, column = self.node.index
        across = [loop for loop in outer if sizes.slope(column, loop.index) != 0]
        return (
            inner.is_library
            and (sizes.slope(row, inner.index), sizes.slope(column, inner.index)) == (1, 0)
            and bool(across)
            and not any(loop.is_library for loop in across)  # Lanes would go to that one.
            and any(loop.index not in values_in(self.node.index) for loop in outer)
        )

    def reach(self, axis: int, direction: int) -> Size:
        """The most that `direction * position` can be."""
        return ops.reach(direction * self.node.index[axis], self.loops)


def _visits(nodes: list[Node], loops: tuple[ops.Loop, ...]) -> Iterator[_Visit]:
    for node in nodes:
        if isinstance(node, ops.Load | ops.Store) and len(node.index) == 2:
            yield _Visit(node, loops)
        for region in node.regions:
            yield from _visits(
                region.nodes, (*loops, node) if isinstance(node, ops.Loop) else loops
            )


class _Turner(Editor):
    def __init__(self, graph: Graph) -> None:
        super().__init__(graph)
        self.obstacles = Obstacles(graph)
        self.dependence = self.obstacles.dependence

    def visit(self, node: Node) -> None:
        if not isinstance(node, ops.Loop):
            self.keep(node)
            return
        visits: dict[Value, list[_Visit]] = defaultdict(list)
        for visit in _visits([node], ()):
            visits[visit.node.array].append(visit)
        footprint = Footprint([node])
        paying = (x for x in visits if _pays(visits[x]) and not self._is_watched(visits[x]))
        chosen = [x for x in paying if self.dependence.can_work_on_a_copy(x, node, footprint)]
        parts = [_part_of(x, visits[x], footprint.defined) for x in chosen]
        needed = sum(sizes.product(part.shape) * part.matrix.dtype.itemsize for part in parts)
        if not (parts and self.facts.guess(sizes.less(needed, _MOST_BYTES + 1))):
            parts = []
        copies = [part.turn() for part in parts]
        self.keep(node)
        for part, turned in zip(parts, copies):
            if part.matrix in footprint.written:
                part.copy_back(turned)

    def _is_watched(self, visits: list[_Visit]) -> bool:
        """An interrupt would lose all that had been written to the copy."""
        return any(self.obstacles.is_watched(visit.node) for visit in visits)


class _Part(NamedTuple):
    """The block of a matrix that some visits can reach."""

    matrix: Value
    visits: list[_Visit]
    top: Size
    left: Size
    shape: tuple[Size, Size]

    def turn(self) -> Value:
        """Make a transposed copy, and send the visits there."""
        turned = emit(ops.New(self.matrix.dtype, self.shape[::-1]))

        def copy(at: ops.Index) -> None:
            emit(ops.Store(turned, at, emit(ops.Load(self.matrix, self._place(at[::-1])))))

        ops.nest(turned.shape, copy)
        for node, _ in self.visits:
            row, column = node.index
            node.redirect(turned, (column - self.left, row - self.top))
        return turned

    def copy_back(self, turned: Value) -> None:
        def copy(at: ops.Index) -> None:
            emit(ops.Store(self.matrix, self._place(at), emit(ops.Load(turned, at[::-1]))))

        ops.nest(self.shape, copy)

    def _place(self, at: ops.Index) -> ops.Index:
        return self.top + at[0], self.left + at[1]


def _part_of(x: Value, visits: list[_Visit], varying: set[Value]) -> _Part:
    def farthest(axis: int, direction: int, limit: Size) -> Size:
        reaches = {visit.reach(axis, direction): None for visit in visits}
        is_known = varying.isdisjoint(values_in(reaches)) and all(map(sizes.fits, reaches))
        return sizes.minimum(sizes.maximum(*reaches), limit) if is_known else limit

    top, left = (-farthest(axis, -1, 0) for axis in (0, 1))
    bottom, right = (farthest(axis, 1, x.shape[axis] - 1) + 1 for axis in (0, 1))
    shape = sizes.maximum(bottom - top, 0), sizes.maximum(right - left, 0)
    return _Part(x, visits, top, left, shape)


def _pays(visits: list[_Visit]) -> bool:
    depth = max(len(visit.loops) for visit in visits)
    return all(visit.repeats_a_column for visit in visits if len(visit.loops) == depth)
