"""Watched arrays, which are the caller's own memory under a name that has its own cotangents."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

from .. import ops
from ..errors import NotDifferentiable
from ..graph import Editor, Graph, Node, Region, Value, free_values, values_in, walk
from ..library.operands import copy_of
from ..rewrite import Aliases
from .activity import Activity


def watch_values(graph: Graph) -> None:
    """Watch a copy wherever nothing could tell it from the array.

    It is then a value even if the array is updated between calls, and the cotangents of values
    fuse, while those of references lie in memory.
    """
    regions = [graph.body, *(inner for node in walk(graph.body.nodes) for inner in node.regions)]
    ends = [(region, x) for region in regions for x in region.nodes if isinstance(x, ops.Unwatch)]
    if ends:
        memory = Aliases(graph)
        _Copier(graph, {x for end in ends for x in _only_read(graph, memory, *end)}).run()


def _only_read(graph: Graph, memory: Aliases, region: Region, end: ops.Unwatch) -> Iterator[Value]:
    """The watches whose memory does not change during the function, and that do not outlive it."""
    inside, names = _function(region, end), Aliases(graph, apart=end.watches)
    later = region.nodes[region.nodes.index(end) + 1 :]
    kept = {*region.results, *memory.shared, *(x for node in walk(later) for x in _operands(node))}
    kept |= {node.base for node in walk(inside) if isinstance(node, ops.Detached)}
    older = frozenset().union(*map(free_values, inside)).difference(*(x.outputs for x in inside))
    if any(x.type.nesting for x in kept | older):
        kept |= {node.item for node in walk(inside) if isinstance(node, ops.Put)}
    outliving = frozenset().union(*map(names.origins, kept))
    written = [x for node in walk(inside) for x in node.writes()]
    for watch in end.watches:
        if watch not in outliving and not any(memory.may_overlap(watch, x) for x in written):
            yield watch


def _operands(node: Node) -> frozenset[Value]:
    if isinstance(node, ops.Pullback):  # It names its watches, but does not look at them.
        return frozenset()
    return node.uses | values_in(region.results for region in node.regions)


def _function(region: Region, end: ops.Unwatch) -> Sequence[Node]:
    nodes: Sequence[Value] = region.nodes
    return region.nodes[nodes.index(end.watches[0]) : nodes.index(end)]


class _Copier(Editor):
    def __init__(self, graph: Graph, watches: set[Value]) -> None:
        super().__init__(graph)
        self.watches = watches

    def visit(self, node: Node) -> None:
        if isinstance(node, ops.Watch) and node in self.watches:
            node.update(base=copy_of(node.base))
        self.keep(node)


def refuse_second_names(region: Region, activity: Activity) -> None:
    """Two names for one memory have a shadow each, so no derivative may pass between them."""
    memory, names = activity.memory, activity.aliases

    def is_second_name(x: Value, watch: Value) -> bool:
        others: frozenset[Any] = names.origins(x) - {watch}
        is_shared = any(memory.origins(y) & memory.origins(watch) for y in others)
        return is_shared and memory.may_overlap(x, watch)

    ends = (x for x in region.nodes if isinstance(x, ops.Unwatch))
    inside = [x for end in ends if end.watches == activity.watches for x in _function(region, end)]
    written = names.written(inside)
    for watch in (x for x in activity.watches if x.type.is_reference):
        for node in walk(inside):
            carries = watch in written and activity.affects_results(node)
            reached = [*node.writes(), *(node.reads() if carries else ())]
            if any(is_second_name(x, watch) for x in reached):
                raise NotDifferentiable(
                    "an argument to differentiate by may share memory with another array, "
                    "and the function writes to one of them",
                    hint="pass a copy",
                    at=node.source,
                )
