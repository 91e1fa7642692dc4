"""Assignments in which NumPy overwrites its source as it goes.

NumPy copies a source that overlaps its target first, except where both have one axis and run the
same way. With equal strides that makes no difference, but in `a[k] = a[:, 0]` it does.
"""

from __future__ import annotations

import numpy as np

from .. import ops
from ..graph import INT, Editor, Graph, Node, Param, Size, Type, Value, as_size, emit, sizes, walk
from .aliasing import Aliases, root


def stream_overlaps(graph: Graph) -> None:
    writes = [x for x in walk(graph.body.nodes) if isinstance(x, ops.Write) and x.target.ndim == 1]
    if any(isinstance(x, ops.View) or graph.may_overlap for w in writes for x in w.fields()):
        streamer = _Streamer(graph)
        streamer.writes = set(filter(streamer.may_differ, writes))
        if streamer.writes:
            streamer.run()


class _Streamer(Editor):
    def __init__(self, graph: Graph) -> None:
        super().__init__(graph)
        self.aliases, self.writes = Aliases(graph), set[ops.Write]()

    def may_differ(self, node: ops.Write) -> bool:
        target, source = node.target, node.contents
        if source.ndim != 1 or not self.aliases.may_overlap(target, source):
            return False
        if root(target) is root(source):
            step = _step(source)
            return any(step) and _step(target) not in (step, tuple(-n for n in step))
        ours, theirs = map(self.aliases.strides, (target, source))
        return ours is None or ours != theirs

    def visit(self, node: Node) -> None:
        if not (isinstance(node, ops.Write) and node in self.writes):
            self.keep(node)
            return
        target, source = node.target, node.contents
        (n,) = target.shape
        if root(target) is root(source) and self._is_placed(target) and self._is_placed(source):
            copies_first, is_backwards = _order(n, *self._place(target), *self._place(source))
        else:  # Only the run knows where these two lie.
            given = [Param(Type(INT), "", 0, 1) for _ in range(2)]
            emit(ops.Callback(_order_of_arrays, (target, source), asks_layout=True, given=given))
            copies_first, is_backwards = map(as_size, given)

        def move(i: Size) -> None:
            at = (i + is_backwards * (n - 1 - 2 * i),)
            emit(ops.Store(target, at, emit(ops.Load(source, at))))

        def copy_first() -> None:
            emit(ops.Write(target, source))

        ops.cond(copies_first, copy_first, lambda: ops.loop(0, n, move))

    def _is_placed(self, x: Value) -> bool:
        """Whether sizes can say where it lies. A reshape across gaps is yet to be settled."""
        while isinstance(x, ops.View | ops.Reshape):
            if isinstance(x, ops.Reshape) and not self.aliases.is_contiguous(x.base):
                return False
            x = x.base
        return self.aliases.is_contiguous(x)

    def _place(self, x: Value) -> tuple[Size, Size]:
        """Where a line of elements starts in its buffer, and its stride."""
        (stride,) = self.aliases.strides(x) or (1,)
        start: Size = 0
        while isinstance(x, ops.View | ops.Reshape):
            if isinstance(x, ops.View):
                start += sum(i * n for i, n in zip(x.start, self.aliases.strides(x.base) or ()))
            x = x.base
        return start, stride


def _order(n: Size, to: Size, to_step: Size, start: Size, step: Size) -> tuple[Size, Size]:
    """Whether NumPy copies the source first, and if not, whether it starts from the far end."""
    # NumPy first turns both around if the target runs downwards.
    is_flipped = sizes.less(to_step, 0)
    to, start = to + is_flipped * (n - 1) * to_step, start + is_flipped * (n - 1) * step
    step *= 1 - 2 * is_flipped
    is_reversed = sizes.less(start, to) * sizes.less(to, start + n * step)
    return sizes.less(step, 0), 1 - sizes.equal(is_flipped, is_reversed)


def _order_of_arrays(target: np.ndarray, source: np.ndarray) -> tuple[Size, Size]:
    places = (n for x in (target, source) for n in (x.ctypes.data, *x.strides))
    return _order(len(target), *places)


def _step(x: Value) -> tuple[Size, ...]:
    """From one element of a line to the next, as an index of the array that it is a view of."""
    step: tuple[Size, ...] = (1,)
    while isinstance(x, ops.View):
        step, x = x.base_index(step, (0,) * x.base.ndim), x.base
    return step if x is root(x) else (*step, x.number)
