"""What decides the order of a sum of floats. It is settled before a graph is specialised, so that
all variants give the same bits."""

from __future__ import annotations

from collections.abc import Iterator

from .. import ops
from ..graph import Graph, Size, Value, walk
from .aliasing import Aliases


def join_rows(graph: Graph) -> None:
    """Let a sum run on from one row into the next, where its terms lie end to end in memory."""
    sums = [node for node in _sums(graph) if node.axes[1:]]
    if not sums:
        return
    aliases = Aliases(graph)
    for node in sums:
        axis = node.x.ndim - 1
        while {axis - 1, axis} <= {*node.axes} and _runs_on(node.x, axis, aliases):
            axis -= 1
        node.update(joined=node.x.ndim - axis)


def _runs_on(x: Value, axis: int, aliases: Aliases) -> bool:
    """Whether all that `x` is computed from goes on from the end of an axis to its next start."""
    reached, pending = {x}, [x]
    for y in pending:
        if isinstance(y, ops.Map):
            new = {z for z in y.inputs if z.shape} - reached
            reached |= new
            pending += new
            continue
        strides = aliases.strides(y)
        if strides is None or strides[axis - 1] != strides[axis] * y.shape[axis]:
            return False
        if isinstance(y, ops.View):
            if not all(_runs_on(y.base, k, aliases) for k in range(1, y.base.ndim)):
                return False
        elif isinstance(y, ops.ArrayOp) and not isinstance(y, ops.Reshape):
            return False
    return True


def deciding_extents(graph: Graph) -> Iterator[Size]:
    """The extents that turn a matrix into a vector if they are one, and so change a sum's order."""
    for node in walk(graph.body.nodes):
        if isinstance(node, ops.MatMul):
            yield from (*node.a.shape[-2:], *node.b.shape[-2:])
    for node in _sums(graph):
        yield from node.x.shape if node.x.ndim > 1 else ()


def _sums(graph: Graph) -> Iterator[ops.Reduce]:
    for node in walk(graph.body.nodes):
        if isinstance(node, ops.Reduce) and node.function == "add" and node.dtype.kind in "fc":
            yield node
