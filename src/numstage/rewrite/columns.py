"""Work on arrays in Fortran order column by column, as NumPy does.

Across the grain each element costs a cache line. So a reduction of such an array becomes one of its
transpose, and a result that is computed from such arrays is laid out like them.
"""

from __future__ import annotations

from collections import Counter

from .. import ops
from ..graph import Argument, Builder, Editor, Graph, Node, Value, building, emit, values_in, walk

BY_ROWS, EITHER_WAY, BY_COLUMNS = 1, 0, -1


class Grains(dict[Value, int]):
    """Which way each array runs. Noting each as it is defined keeps the recursion shallow."""

    def note(self, x: Value) -> int:
        self[x] = grain = self._of(x) if x.ndim > 1 else EITHER_WAY
        return grain

    __missing__ = note

    def _of(self, x: Value) -> int:
        match x:
            case Argument() if x.is_by_columns:
                return BY_COLUMNS
            case ops.Read(reference):
                return self[reference]
            case ops.Map(function, inputs) if not (
                function == "cast" and inputs[0].dtype == x.dtype
            ):
                grains = {self[y] for y in inputs} - {EITHER_WAY}
                return BY_COLUMNS if grains == {BY_COLUMNS} else BY_ROWS
            case ops.View(base, extents, _, steps):
                moving = (step for step, n in zip(steps, extents) if n != 1)
                axes = [axis for step in moving for axis, amount in enumerate(step) if amount != 0]
                if len(axes) < 2:
                    return EITHER_WAY
                if axes == sorted(set(axes)):
                    return self[base]
                if axes == sorted(set(axes), reverse=True):
                    return -self[base]
        return BY_ROWS


def follow_columns(graph: Graph) -> None:
    grains, nodes = Grains(), list(walk(graph.body.nodes))
    by_columns = {node for node in nodes if grains[node] == BY_COLUMNS}
    reductions = {x for x in nodes if isinstance(x, ops.Reduce) and _may_turn(x, grains)}
    results = graph.body.results
    if not by_columns.isdisjoint(results):
        # A result can be swapped for a copy only if nothing else can reach its memory.
        holders = Counter(results)
        for node in nodes:
            if not isinstance(node, ops.Map | ops.Reduce):
                holders.update([*node.uses, *values_in(side.results for side in node.regions)])
        with building(Builder(graph.facts)) as builder, builder.inside(graph.body):
            for position, x in enumerate(results):
                if isinstance(x, ops.Map) and x in by_columns and holders[x] == 1:
                    builder.source = x.source
                    copy = emit(ops.Map("cast", (ops.reverse_axes(x),), x.dtype))
                    results[position] = ops.reverse_axes(copy)
    if reductions:
        _Turner(graph, reductions).run()


def _may_turn(node: ops.Reduce, grains: Grains) -> bool:
    """Turning must not change the result's layout, nor the order of a fold that keeps one."""
    is_unordered = len(node.axes) == 1 or node.function in ("add", "maximum", "minimum")
    return grains[node.x] == BY_COLUMNS and node.ndim < 2 and is_unordered


class _Turner(Editor):
    def __init__(self, graph: Graph, reductions: set[ops.Reduce]) -> None:
        super().__init__(graph)
        self.reductions = reductions

    def visit(self, node: Node) -> None:
        if isinstance(node, ops.Reduce) and node in self.reductions:
            axes = tuple(node.x.ndim - 1 - axis for axis in reversed(node.axes))
            node.update(x=ops.reverse_axes(node.x), axes=axes)
        self.keep(node)
