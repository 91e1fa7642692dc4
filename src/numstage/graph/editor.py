"""The walk that most passes share."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from .builder import Builder, building, emit
from .nodes import Graph, Node, Region, Substitution
from .values import Value


class Editor:
    """Goes through a graph once, in order and in place.

    `visit` gets each node with its operands already replaced, and emits what should stand there.
    """

    def __init__(self, graph: Graph) -> None:
        self.graph, self.facts = graph, graph.facts
        self.builder = Builder(graph.facts)
        self.change = Substitution()
        self.has_changed = False

    def run(self, region: Region | None = None) -> bool:
        with building(self.builder):
            self.region(region or self.graph.body)
        return self.has_changed

    def region(self, region: Region) -> None:
        nodes, region.nodes = region.nodes, []
        with self.builder.inside(region):
            self.nodes(nodes)
            region.results = self.results(self.change(region.results))

    def nodes(self, nodes: Iterable[Node]) -> None:
        for node in nodes:
            node.substitute(self.change)
            self.builder.source = node.source
            self.visit(node)

    def results(self, values: list[Value]) -> list[Value]:
        return values

    def visit(self, node: Node) -> None:
        self.keep(node)

    def keep(self, node: Node) -> None:
        for region in node.regions:
            self.region(region)
        emit(node)

    def replace(self, node: Node, values: Sequence[Value]) -> None:
        """Leave a node out. One that has no result needs no values."""
        self.has_changed = True
        for old, new in zip(node.outputs, values):
            self.change[old] = new
