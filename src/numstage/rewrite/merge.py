"""Do each thing once: equal nodes, repeated checks, and reads of what was just read or written."""

from __future__ import annotations

from typing import Any

from .. import ops
from ..graph import Editor, Graph, Node, Region, Shape, Value, emit
from .aliasing import Aliases

_REMEMBERED_READS = 64  # Each write looks through them all.


class MergeOptimizer:
    def __call__(self, graph: Graph) -> bool:
        return _Merger(graph).run()


class _Merger(Editor):
    def __init__(self, graph: Graph) -> None:
        super().__init__(graph)
        self.aliases = Aliases(graph)
        self.known: dict[Any, Node] = {}
        self.contents: dict[tuple[Value, Shape | None], Value] = {}  # of memory, at this point

    def region(self, region: Region) -> None:
        count, contents = len(self.known), self.contents.copy()
        super().region(region)
        while len(self.known) > count:
            self.known.popitem()
        self.contents = contents

    def visit(self, node: Node) -> None:
        if isinstance(node, (ops.Load, ops.Read)) and node.reads():
            self._read(node)
        elif isinstance(node, ops.Control) or node.writes():
            self._act(node)
        elif node.is_fresh or node.reads() or isinstance(node, ops.Routine):
            emit(node)
        else:
            key = node.condition if isinstance(node, ops.Check) else (type(node), node.fields())
            first = self.known.setdefault(key, node)
            if first is node:
                emit(node)
            else:
                self.replace(node, [first])

    def _read(self, node: ops.Load | ops.Read) -> None:
        place = (node.reads()[0], node.index if isinstance(node, ops.Load) else None)
        if place in self.contents:
            self.replace(node, [self.contents[place]])
        else:
            self._remember(place, emit(node))

    def _remember(self, place: tuple[Value, Shape | None], value: Value) -> None:
        if len(self.contents) >= _REMEMBERED_READS:
            del self.contents[next(iter(self.contents))]
        self.contents[place] = value

    def _act(self, node: Node) -> None:
        if isinstance(node, ops.Store):
            self.contents = {
                place: value for place, value in self.contents.items() if self._spares(node, *place)
            }
            self._remember((node.target, node.index), node.element)
        elif self.contents and (written := self.aliases.written([node])):
            self.contents = {
                place: value
                for place, value in self.contents.items()
                if written.isdisjoint(self.aliases.origins(place[0]))
            }
        self.keep(node)

    def _spares(self, store: ops.Store, reference: Value, index: Shape | None) -> bool:
        if not self.aliases.may_overlap(store.target, reference):
            return True
        if reference is not store.target or index is None:
            return False
        gaps = (a - b for a, b in zip(index, store.index))
        return self.aliases.has_distinct_elements(reference) and any(
            isinstance(gap, int) and gap != 0 for gap in gaps
        )
