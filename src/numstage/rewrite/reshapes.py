"""Whether the reshape of a reference that may have gaps is a view or a copy."""

from __future__ import annotations

import functools
from contextlib import suppress
from typing import TypeGuard

import numpy as np

from .. import ops
from ..graph import (
    INT,
    Argument,
    Editor,
    Graph,
    Node,
    Param,
    Shape,
    Size,
    Type,
    Value,
    as_size,
    emit,
    from_size,
    sizes,
    walk,
)
from .aliasing import Aliases, c_strides
from .references import stored


def settle_reshapes(graph: Graph) -> None:
    reshapes = list(filter(_is_of_reference, walk(graph.body.nodes)))
    # Settling one may take the contiguity from another that follows it.
    while reshapes:
        aliases = Aliases(graph)
        unsure = [x for x in reshapes if not aliases.is_contiguous(x.base)]
        if not unsure:
            break
        bases = {x: aliases.strides(x.base) for x in unsure}
        reshapes = [x for x in reshapes if x not in bases]
        _Settler(graph, bases).run()


def _is_of_reference(node: Node) -> TypeGuard[ops.Reshape]:
    return isinstance(node, ops.Reshape) and node.type.is_reference


class _Settler(Editor):
    def __init__(self, graph: Graph, strides: dict[ops.Reshape, Shape | None]) -> None:
        super().__init__(graph)
        self.strides = strides

    def visit(self, node: Node) -> None:
        if not (isinstance(node, ops.Reshape) and node in self.strides):
            self.keep(node)
            return
        base, shape = node.base, node.extents
        known = self.change(self.strides[node]) if _is_plain_view(base) else None
        if known is not None and (node.always_copies_gaps or 1 in (base.ndim, node.ndim)):
            is_view, strides = _through_a_line(node, known)
        else:
            is_view, strides = _ask_numpy(node)
        is_dense = node.always_copies_gaps or strides == c_strides(shape)
        view = ops.Reshape(
            base, shape, None if is_dense else strides, is_same_object=node.is_same_object
        )
        reshaped = ops.cond(
            is_view,
            lambda: [emit(view)],
            lambda: [emit(ops.Reshape(stored(emit(ops.Read(base))), shape))],
        )
        self.replace(node, reshaped)


def _is_plain_view(x: Value) -> bool:
    """Whether its strides owe nothing to a reshape, which may be yet to settle."""
    while isinstance(x, ops.View):
        x = x.base
    return isinstance(x, ops.New | Argument)


def _through_a_line(node: ops.Reshape, strides: Shape) -> tuple[Size, Shape]:
    """It is a view if the elements are evenly spaced."""
    shape = node.base.shape
    step: Size = 1
    for n, stride in () if node.always_copies_gaps else zip(shape, strides):
        step += (stride - step) * sizes.less(1, n)
    fits = (
        sizes.either(sizes.less(n, 2), sizes.equal(stride, step * unit))
        for n, stride, unit in zip(shape, strides, c_strides(shape))
    )
    return sizes.product(fits), tuple(step * unit for unit in c_strides(node.shape))


def _ask_numpy(node: ops.Reshape) -> tuple[Size, Shape]:
    given = [Param(Type(INT), "", 0, 1), *(Param(Type(INT)) for _ in node.shape)]
    ask = functools.partial(_strides_of_view, node.always_copies_gaps)
    emit(ops.Callback(ask, (node.base, *map(from_size, node.shape)), asks_layout=True, given=given))
    is_view, *strides = map(as_size, given)
    return is_view, tuple(strides)


def _strides_of_view(copies_gaps: bool, x: np.ndarray, *lengths: int) -> list[int]:
    if x.flags.c_contiguous or not copies_gaps:
        with suppress(ValueError):
            return [1, *(n // x.itemsize for n in x.reshape(lengths, copy=False).strides)]
    return [0] * (1 + len(lengths))
