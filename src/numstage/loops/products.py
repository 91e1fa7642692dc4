"""Products that are better as fused loops than as calls: those with a vector or a small matrix,
and integers'."""

from __future__ import annotations

import numpy as np

from .. import ops
from ..graph import BOOL, Editor, Graph, Node, Param, Size, Value, emit, walk
from ..rewrite import hoist_invariants
from ..rewrite.columns import BY_COLUMNS, Grains


def expand_products(graph: Graph) -> None:
    if any(isinstance(node, ops.MatMul) for node in walk(graph.body.nodes)):
        expander = _Expander(graph)
        expander.run()
        if expander.has_copies:
            hoist_invariants(graph)


class _Expander(Editor):
    def __init__(self, graph: Graph) -> None:
        super().__init__(graph)
        self.grains = Grains()
        self.has_copies = False

    def visit(self, node: Node) -> None:
        self.grains.note(node)
        if isinstance(node, ops.MatMul):
            self.replace(node, [self._expanded(node)])
        else:
            self.keep(node)

    def _expanded(self, node: ops.MatMul) -> Value:
        a, b = node.a, node.b
        rows, columns = node.shape[-2:]
        if columns == 1 and rows != 1 and self._is_transposed(a) and a.dtype.kind == "f":
            return _flipped(self._of_reals(_flipped(b), _flipped(a)))
        if columns == 1 or (rows == 1 and self._is_transposed(b)):
            return _sum_of_products(a, b, inner_last=True)
        if a.dtype.kind == "c":
            return emit(ops.Foreign(np.matmul, (a, b), given=[Param(node.type)])).given[0]
        if a.dtype.kind != "f" or (rows == 1 and _is_gathered(b)):
            return _sum_of_products(a, b, inner_last=False)
        return self._of_reals(a, b)

    def _of_reals(self, a: Value, b: Value) -> Value:
        (m, k), n, is_turned = a.shape[-2:], b.shape[-1], self._is_transposed(b)
        is_shallow = _at_most(k, ops.SHORT_CHAIN)
        is_small = _at_most(m, ops.SHORT_SIDE) and _at_most(k, ops.SHORT_SIDE)
        must_gather = is_turned and b.ndim > 2
        if not (_at_most(n, ops.SHORT_SIDE) and (is_shallow or (is_small and not must_gather))):
            return emit(ops.MatMul(a, b))
        if is_turned and not must_gather:
            b = emit(ops.Reshape(b, b.shape))  # Every row reads all of it, and by whole vectors.
            self.has_copies = True
        return emit(ops.ShortProduct(a, b))

    def _is_transposed(self, x: Value) -> bool:
        if x.ndim == 2:
            return self.grains[x] == BY_COLUMNS
        x = x.reference if isinstance(x, ops.Read) else x
        return isinstance(x, ops.View) and x.steps[-2][-1:] == (1,) and x.shape[-1] != 1


def _is_gathered(x: Value) -> bool:
    """Whether a call would need a copy of these rows, which it is to read only once."""
    return isinstance(x.base if isinstance(x, ops.View) else x, ops.Gather)


def _at_most(length: Size, limit: int) -> bool:
    return isinstance(length, int) and 0 < length <= limit


def _flipped(x: Value) -> Value:
    return ops.transpose(x, [*range(x.ndim - 2), x.ndim - 1, x.ndim - 2])


def _sum_of_products(a: Value, b: Value, inner_last: bool) -> Value:
    lead = a.ndim - 2
    (m, k), n = a.shape[lead:], b.shape[-1]
    order = (0, 2, 1) if inner_last else (0, 1, 2)

    def spread(x: Value, *axes: int | None) -> Value:
        core = [((m, k, n)[i], axes[i], 1) for i in order]
        return ops.view(x, [*((size, axis, 1) for axis, size in enumerate(x.shape[:lead])), *core])

    terms = ops.apply("multiply", spread(a, lead, lead + 1, None), spread(b, None, lead, lead + 1))
    function = "logical_or" if a.dtype == BOOL else "add"
    return emit(ops.Reduce(function, terms, (lead + order.index(1),)))
