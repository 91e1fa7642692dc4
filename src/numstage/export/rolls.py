"""A roll as copies of blocks, which every target can do."""

from __future__ import annotations

from .. import ops
from ..graph import Editor, Graph, Node, Value, emit
from ..library.joins import slab
from ..library.operands import length, write


def expand_rolls(graph: Graph) -> None:
    _Expander(graph).run()


class _Expander(Editor):
    def visit(self, node: Node) -> None:
        if not isinstance(node, ops.Roll):
            self.keep(node)
            return
        result = emit(ops.New(node.dtype, node.shape))
        blocks: list[tuple[Value, Value]] = [(result, node.x)]
        for axis, (n, tail) in enumerate(zip(node.shape, node.shifts)):
            head = length(n - tail)
            parts = [(0, head, tail), (tail, 0, head)] if tail != 0 else [(0, 0, n)]
            blocks = [
                (slab(target, axis, to, count), slab(source, axis, start, count))
                for target, source in blocks
                for to, start, count in parts
            ]
        for target, source in blocks:
            write(target, source)
        self.replace(node, [result])
