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
from .dependence import Dependence, Footprint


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
        position = direction * self.node.index[axis]
        for loop in reversed(self.loops):
            slope = sizes.slope(position, loop.index)
            if isinstance(slope, int) and loop.stop is not None:
                end = loop.stop - 1 if slope > 0 else loop.start
                position = sizes.substitute(position, {loop.index: end})
        return position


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
        self.dependence = Dependence(graph)

    def visit(self, node: Node) -> None:
        if not isinstance(node, ops.Loop):
            self.keep(node)
            return
        visits: dict[Value, list[_Visit]] = defaultdict(list)
        for visit in _visits([node], ()):
            visits[visit.node.array].append(visit)
        footprint = Footprint([node])
        paying = (x for x in visits if _pays(visits[x]))
        chosen = [x for x in paying if self.dependence.can_work_on_a_copy(x, node, footprint)]
        copies = [(x, self._turn(x, visits[x], footprint.defined)) for x in chosen]
        self.keep(node)
        for x, (turned, corner) in copies:
            if x in footprint.written:
                _copy_back(turned, x, corner)

    def _turn(self, x: Value, visits: list[_Visit], varying: set[Value]) -> tuple[Value, ops.Index]:
        """Copy the part of `x` that the visits can reach. Gives the copy and its first index."""

        def farthest(axis: int, direction: int, limit: Size) -> Size:
            reaches = {visit.reach(axis, direction): None for visit in visits}
            is_known = varying.isdisjoint(values_in(reaches)) and all(map(sizes.fits, reaches))
            return sizes.minimum(sizes.maximum(*reaches), limit) if is_known else limit

        top, left = (-farthest(axis, -1, 0) for axis in (0, 1))
        bottom, right = (farthest(axis, 1, x.shape[axis] - 1) + 1 for axis in (0, 1))
        shape = sizes.maximum(right - left, 0), sizes.maximum(bottom - top, 0)
        turned = emit(ops.New(x.dtype, shape))

        def copy(at: ops.Index) -> None:
            emit(ops.Store(turned, at, emit(ops.Load(x, (top + at[1], left + at[0])))))

        ops.nest(shape, copy)
        for node, _ in visits:
            row, column = node.index
            node.redirect(turned, (column - left, row - top))
        return turned, (top, left)


def _pays(visits: list[_Visit]) -> bool:
    depth = max(len(visit.loops) for visit in visits)
    return all(visit.repeats_a_column for visit in visits if len(visit.loops) == depth)


def _copy_back(turned: Value, x: Value, corner: ops.Index) -> None:
    def copy(at: ops.Index) -> None:
        place = corner[0] + at[0], corner[1] + at[1]
        emit(ops.Store(x, place, emit(ops.Load(turned, at[::-1]))))

    ops.nest(turned.shape[::-1], copy)
