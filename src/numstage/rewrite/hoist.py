"""Move out of a loop what is the same on every trip."""

from __future__ import annotations

from .. import ops
from ..graph import Graph, Node, Region, Value
from .aliasing import Aliases


def hoist_invariants(graph: Graph) -> None:
    aliases = Aliases(graph)

    def hoist_from(region: Region) -> None:
        nodes: list[Node] = []
        for node in region.nodes:
            for inner in node.regions:
                hoist_from(inner)
            if isinstance(node, ops.Loop):
                nodes += take(node.body, set(node.body.params), aliases.written([node]), True)
            nodes.append(node)
        region.nodes = nodes

    def take(
        region: Region, varying: set[Value], written: frozenset[object], always: bool
    ) -> list[Node]:
        """Remove a region's invariants. Where it may not run at all, only the cheap ones."""
        moved, staying = [], []
        for node in region.nodes:
            if (
                varying.isdisjoint(node.uses)
                and (always or _is_cheap(node))
                and not any(map(aliases.may_be_undefined, node.uses))
                and all(written.isdisjoint(aliases.origins(x)) for x in node.reads())
                and node.is_safe_anywhere(graph.facts)
            ):
                moved.append(node)
                continue
            if isinstance(node, ops.Cond):
                for side in node.regions:
                    moved += take(side, varying, written, False)
            staying.append(node)
            varying.update(node.outputs)
        region.nodes = staying
        return moved

    hoist_from(graph.body)


def _is_cheap(node: Node) -> bool:
    return isinstance(node, (ops.Map, ops.Load)) and not node.shape
