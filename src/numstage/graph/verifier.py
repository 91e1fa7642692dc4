"""The rules that every graph keeps, between any two passes.

1. A value is defined once, before its uses, in their region or one around it. That goes for the
   symbols in sizes and types too.
2. A node's type is the one that its operands give it.
3. Each op's own demands on its operands hold: `result_type` asserts them.
"""

from __future__ import annotations

from collections.abc import Iterable

from .nodes import Graph, Node, Region, values_in
from .printer import show
from .values import Value


class InvalidGraph(Exception):
    """A fault in numstage itself, or in a rewrite."""

    def __init__(self, graph: Graph, node: Node | None, complaint: str) -> None:
        super().__init__(f"{complaint}\n{show(graph, (node, complaint))}")
        self.node = node


def verify(graph: Graph) -> None:
    visible: set[Value] = set()
    defined: set[Value] = set()

    def use(values: frozenset[Value], node: Node | None) -> None:
        if not values <= visible:
            raise InvalidGraph(graph, node, "a value is used where it is not defined")

    def define(values: Iterable[Value], node: Node | None) -> None:
        values = list(values)
        if not defined.isdisjoint(values):
            raise InvalidGraph(graph, node, "a value is defined twice")
        defined.update(values)
        visible.update(values)
        use(values_in(value.shape for value in values), node)

    def check(region: Region, owner: Node | None) -> None:
        define(region.params, owner)
        for node in region.nodes:
            use(node.uses, node)
            for inner in node.regions:
                check(inner, node)
            try:
                assert node.result_type() == node.type, "its type is out of date"
            except AssertionError as error:
                raise InvalidGraph(graph, node, f"a node is ill-typed: {error}") from error
            define(node.outputs, node)
        use(values_in(region.results), owner)
        visible.difference_update(region.params, *(node.outputs for node in region.nodes))

    check(graph.body, None)
