"""Make one long loop of a nest that walks contiguous arrays from end to end.

for i in range(n):
    for j in range(3):        =>      for k in range(3 * n):
        y[i, j] = x[i, j] + 1             y.flat[k] = x.flat[k] + 1
"""

from __future__ import annotations

from .. import ops
from ..graph import Editor, Graph, Node, Value, emit, sizes, values_in, walk
from ..rewrite import Aliases
from . import sums
from .unroll import few_trips


def collapse_nests(graph: Graph) -> None:
    _Collapser(graph).run()


class _Collapser(Editor):
    def __init__(self, graph: Graph) -> None:
        super().__init__(graph)
        self.aliases = Aliases(graph)
        self.merged: dict[Value, Value] = {}  # each reshape made here, and its base
        self.in_batch = False

    def visit(self, node: Node) -> None:
        while isinstance(node, ops.Loop) and (inner := self._collapsible(node)):
            node = self._collapse(node, inner)
        is_batch = isinstance(node, ops.Loop) and node.is_library and few_trips(node) is None
        outer, self.in_batch = self.in_batch, is_batch
        self.keep(node)
        self.in_batch = outer

    def _collapsible(self, outer: ops.Loop) -> ops.Loop | None:
        inner = outer.body.nodes[0] if outer.body.nodes else None
        if not (isinstance(inner, ops.Loop) and _is_whole(outer) and _is_whole(inner)):
            return None
        if self.in_batch and few_trips(outer) and few_trips(inner):
            return None  # Unrolled, it leaves the lanes and threads to the loop around it.
        moving: set[Value] = {outer.index, inner.index, *outer.state}
        if not (moving.isdisjoint(inner.uses) and _folds_on(outer, inner)):
            return None
        for node in walk(inner.body.nodes):
            if not isinstance(node, ops.Map | ops.Load | ops.Store | ops.Loop):
                return None
            if not (moving.isdisjoint(node.uses) or self._walks(node, outer, inner, moving)):
                return None
        return inner

    def _walks(self, node: Node, outer: ops.Loop, inner: ops.Loop, moving: set[Value]) -> bool:
        """Whether a node uses the nest only to visit elements that lie one after another."""
        if not isinstance(node, ops.Load | ops.Store):
            return False
        array, axis = node.array, _axis(node, outer, inner)
        if axis is None or array.shape[axis + 1] != inner.stop:
            return False
        others = (node.index[:axis], node.index[axis + 2 :], node.fields()[2:])
        return self.aliases.is_contiguous(array) and moving.isdisjoint(values_in(others))

    def _collapse(self, outer: ops.Loop, inner: ops.Loop) -> ops.Loop:
        assert outer.stop is not None and inner.stop is not None
        stop = sizes.maximum(outer.stop, 0) * inner.stop
        index = ops.loop_index(0, stop)
        flat: dict[tuple[Value, int], Value] = {}
        for node in walk(inner.body.nodes):
            if (
                isinstance(node, (ops.Load, ops.Store))
                and (axis := _axis(node, outer, inner)) is not None
            ):
                array = node.array
                if (array, axis) not in flat:
                    shape = array.shape
                    merged = (*shape[:axis], shape[axis] * shape[axis + 1], *shape[axis + 2 :])
                    whole = self.merged.get(array, array)
                    flat[array, axis] = emit(ops.Reshape(whole, merged))
                    self.merged[flat[array, axis]] = whole
                position = (*node.index[:axis], index.as_polynomial, *node.index[axis + 2 :])
                node.redirect(flat[array, axis], position)
        inner.body.params[0] = index
        inner.update(stop=stop, initial=outer.initial, given=outer.given)
        return inner


def _is_whole(loop: ops.Loop) -> bool:
    return loop.is_library and loop.start == 0 and loop.trips is not None


def _axis(node: ops.Load | ops.Store, outer: ops.Loop, inner: ops.Loop) -> int | None:
    indices = (outer.index.as_polynomial, inner.index.as_polynomial)
    return next((k for k in range(len(node.index)) if node.index[k : k + 2] == indices), None)


def _folds_on(outer: ops.Loop, inner: ops.Loop) -> bool:
    """Whether the outer loop only folds each result of the inner one, and may in any order."""
    folding = outer.body.nodes[1:]
    return (
        len(folding) == len(outer.state) == len(inner.state)
        and None not in outer.folds + inner.folds
        and not sums.required_lanes(outer)
        and all(
            isinstance(node, ops.Map)
            and node is following
            and node.inputs == (state, given)
            and fold
            and fold.startswith(node.function)
            for node, following, state, given, fold in zip(
                folding, outer.following, outer.state, inner.given, inner.folds
            )
        )
    )
