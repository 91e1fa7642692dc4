"""Move out of a loop what is the same on every trip."""

from __future__ import annotations

from .. import ops
from ..graph import Graph, Node, Region, Substitution, Value, sizes
from .aliasing import Aliases


def hoist_invariants(graph: Graph) -> None:
    aliases = Aliases(graph)

    def hoist_from(region: Region) -> None:
        nodes: list[Node] = []
        for node in region.nodes:
            for inner in node.regions:
                hoist_from(inner)
            if isinstance(node, ops.Loop):
                written, is_sure = aliases.written([node]), _runs(node) == 1
                moved = take(node.body, set(node.body.params), written, True, is_sure)
                nodes += _only_if_it_runs(node, moved) if _may_be_vast(moved) else [*moved, node]
            else:
                nodes.append(node)
        region.nodes = nodes

    def take(
        region: Region, varying: set[Value], written: frozenset[object], always: bool, is_sure: bool
    ) -> list[Node]:
        """Remove a region's invariants. Where it may not run at all, only the cheap ones."""
        moved, staying = [], []
        for node in region.nodes:
            if (
                varying.isdisjoint(node.uses)
                and (always or _is_cheap(node))
                and (is_sure or not (graph.is_exported and _may_have_nan_slope(node)))
                and not any(map(aliases.may_be_undefined, node.uses))
                and all(written.isdisjoint(aliases.origins(x)) for x in node.reads())
                and node.is_safe_anywhere(graph.facts)
            ):
                moved.append(node)
                continue
            if isinstance(node, ops.Cond):
                for side in node.regions:
                    moved += take(side, varying, written, False, False)
            staying.append(node)
            varying.update(node.outputs)
        region.nodes = staying
        return moved

    hoist_from(graph.body)


def _may_be_vast(nodes: list[Node]) -> bool:
    """Whether these may compute an array far larger than any that is already in memory."""
    grows = any(
        isinstance(x, ops.Arange | ops.MatMul) or (isinstance(x, ops.View) and x.repeats_operands)
        for x in nodes
    )
    return grows and any(isinstance(x, ops.MatMul) or _is_array_work(x) for x in nodes)


def _is_array_work(node: Node) -> bool:
    has_arrays = any(x.shape for x in node.uses)
    return (
        has_arrays and isinstance(node, ops.ArrayOp) and not isinstance(node, ops.View | ops.Read)
    )


def _may_have_nan_slope(node: Node) -> bool:
    """Another framework would multiply that by zero, where Python never ran the node."""
    return isinstance(node, ops.Map) and node.dtype.kind in "fc" and node.function != "cast"


def _runs(loop: ops.Loop) -> sizes.Size:
    return 1 if loop.stop is None else sizes.less(loop.start, loop.stop)


def _only_if_it_runs(loop: ops.Loop, moved: list[Node]) -> list[Node]:
    if (runs := _runs(loop)) == 1:
        return [*moved, loop]
    given, change = loop.given, Substitution()
    loop.given = [change.fresh(x) for x in given]
    sides = Region([], [*moved, loop], list(loop.given)), Region([], [], list(loop.initial))
    return [ops.Cond(runs, *sides, given=given)]


def _is_cheap(node: Node) -> bool:
    return isinstance(node, (ops.Map, ops.Load)) and not node.shape
