"""Keep a list of small arrays as the rows of one, where its loops say how long it gets.

    path = []                             path = np.empty((steps, 3))
    for t in range(steps):       =>       for t in range(steps):
        path.append(x)                        path[t] = x

In a list, each has a block of its own, which takes far longer to get and return than to fill.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from .. import ops
from ..graph import Editor, Facts, Graph, Node, Region, Shape, Size, Type, Value, emit, sizes, walk
from ..rewrite import Aliases

_LARGEST_ROW = 2 << 10  # bytes; a list holds a larger one without copying it
_MOST_BYTES = 128 << 20  # They are taken before the first trip could fail.


def tabulate_lists(graph: Graph) -> None:
    if any(map(_holds_values, walk(graph.body.nodes))):
        _Tabulator(graph).run()


def has_room(facts: Facts, count: Size, each: Size) -> bool:
    """Whether so many items of so many bytes may be set aside, given a guard if they may."""
    # The count has a test of its own, since the product could wrap.
    return facts.guess(sizes.less(count, _MOST_BYTES) * sizes.less(count * each, _MOST_BYTES))


def _holds_values(node: Node) -> bool:
    """Whether it makes a list of arrays that nothing writes and Python never sees."""
    if not isinstance(node, ops.NewList):
        return False
    return not (node.item.is_scalar or node.item.is_reference or node.item.nesting)


class _Use(NamedTuple):
    user: Node | Region
    loops: tuple[ops.Loop, ...]


def _uses(region: Region, loops: tuple[ops.Loop, ...]) -> Iterator[tuple[Value, _Use]]:
    yield from ((x, _Use(region, loops)) for x in region.results if x.type.nesting)
    for node in region.nodes:
        yield from ((x, _Use(node, loops)) for x in node.uses if x.type.nesting)
        for inner in node.regions:
            yield from _uses(inner, (*loops, node) if isinstance(node, ops.Loop) else loops)


class _Tabulator(Editor):
    def __init__(self, graph: Graph) -> None:
        super().__init__(graph)
        self.aliases, uses = Aliases(graph), defaultdict[Value, list[_Use]](list)
        for x, use in _uses(graph.body, ()):
            uses[x].append(use)
        self.shapes = {
            x: self._shape(x, uses[x]) for x in walk(graph.body.nodes) if _holds_values(x)
        }
        self.tables: dict[Value, Value] = {}

    def _shape(self, items: Value, uses: list[_Use]) -> Shape | None:
        """Of a table that can stand for a list. It needs only the call's own sizes."""
        rows: list[Type] = []
        ends = []
        for user, loops in uses:
            match user:
                case ops.Get():
                    rows.append(user.type)
                case ops.Put(_, position, item) if not self.aliases.may_be_undefined(item):
                    rows.append(item.type)
                    ends.append(ops.reach(position, loops) + 1)
                case _:
                    return None
        if not ends or any(x.is_reference or x.shape != rows[0].shape for x in rows):
            return None
        # Each by itself: a maximum would use the bounds of an index, which hold only in its loop.
        if None in map(self.facts.in_example, (*ends, *rows[0].shape)):
            return None
        if not all(map(sizes.fits, ends)):
            return None
        shape = (sizes.maximum(*ends, 0), *rows[0].shape)
        each = sizes.product(shape[1:]) * items.dtype.itemsize
        if self.facts.in_example(each) not in range(_LARGEST_ROW + 1):
            return None
        return shape if has_room(self.facts, shape[0], each) else None

    def visit(self, node: Node) -> None:
        match node:
            case ops.NewList() if shape := self.shapes.get(node):
                self.tables[node] = emit(ops.New(node.dtype, shape))
            case ops.Put(items, position, item) if items in self.tables:
                emit(ops.Write(ops.part(self.tables[items], (position,)), item))
            case ops.Get(items, position) if items in self.tables:
                self.replace(node, [emit(ops.Read(ops.part(self.tables[items], (position,))))])
            case _:
                self.keep(node)
