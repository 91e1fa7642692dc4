"""Fill or copy only the frame of an array whose interior is about to be overwritten.

r = zeros_like(u)                      r = empty_like(u); r[0] = r[-1] = 0
r[1:-1] = u[2:] - u[:-2]      =>       r[1:-1] = u[2:] - u[:-2]
"""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Sequence

from .. import ops
from ..graph import Argument, Editor, Graph, Node, Size, Value, emit, free_values, regions_in, sizes
from ..rewrite.aliasing import root

Margins = list[tuple[int, int]]  # before and after, on each axis
_THICKEST_FRAME = 8  # elements along one axis, both sides together


def thin_frame(array: Value, start: Iterable[Size], extents: Iterable[Size]) -> Margins | None:
    """What a block leaves of an array."""
    margins = []
    for before, extent, n in zip(start, extents, array.shape, strict=True):
        after = n - before - ops.loop_bound(extent)
        if not (isinstance(before, int) and isinstance(after, int)):
            return None
        margins.append((before, after))
    is_thin = all(min(pair) >= 0 and sum(pair) <= _THICKEST_FRAME for pair in margins)
    # An array of constant size is better off as it is, which may be in registers.
    return margins if is_thin and not isinstance(sizes.product(array.shape), int) else None


def copy_frame(source: Value, target: Value, margins: Margins) -> None:
    """The source may be a scalar."""

    def copy_sides(axis: int, places: Sequence[Size]) -> None:
        def copy_at(at: ops.Index) -> None:
            for index in ((*at[:axis], place, *at[axis:]) for place in places):
                element = emit(ops.Load(source, index)) if source.shape else source
                emit(ops.Store(target, index, element))

        ops.nest(target.shape[:axis] + target.shape[axis + 1 :], copy_at)

    def copy_all_sides() -> None:
        for axis, ((before, after), n) in enumerate(zip(margins, target.shape)):
            # An axis may be shorter than its margins.
            places = [sizes.minimum(k, n - 1) if k else 0 for k in range(before)]
            places += [sizes.maximum(n - 1 - k, 0) if k else n - 1 for k in range(after)]
            if places:
                copy_sides(axis, places)

    ops.cond(sizes.product(sizes.less(0, n) for n in target.shape), copy_all_sides)


def fill_only_frames(graph: Graph) -> None:
    frames: dict[Node, Margins] = {}
    for region in (graph.body, *regions_in(graph.body.nodes)):
        frames |= _frames(region.nodes)
    if frames:
        _Framer(graph, frames).run()


def _frames(nodes: list[Node]) -> dict[Node, Margins]:
    frames: dict[Node, Margins] = {}
    fills: dict[Value, ops.Write] = {}  # of the new buffers that nothing else has touched yet
    for before, node in itertools.pairwise(nodes):
        if isinstance(node, ops.Write) and node.target is before and isinstance(before, ops.New):
            if not root(node.contents).shape or isinstance(node.contents, ops.Read | Argument):
                fills[before] = node
        elif fills and not isinstance(node, ops.View):
            for fill in [fills.pop(x) for x in {*map(root, free_values(node))} & fills.keys()]:
                if margins := _left_by(node, fill.target):
                    frames[fill] = margins
    return frames


def _left_by(node: Node, buffer: Value) -> Margins | None:
    match node:
        case ops.Write(ops.View(base, extents, start, steps)) if base is buffer:
            axes = range(base.ndim)
            if steps == tuple(tuple(int(i == j) for j in axes) for i in axes):
                return thin_frame(base, start, extents)
    return None


class _Framer(Editor):
    def __init__(self, graph: Graph, frames: dict[Node, Margins]) -> None:
        super().__init__(graph)
        self.frames = frames

    def visit(self, node: Node) -> None:
        if isinstance(node, ops.Write) and node in self.frames:
            copy_frame(node.contents, node.target, self.frames[node])
        else:
            self.keep(node)
