"""The stretches of nodes that `checkpoint` marks, which the backward pass runs again.

Only what they start from is saved: their operands, and a copy of the memory that they read. One
that cannot run twice, since it prints or draws random numbers, is taped as usual. So is one that
makes memory for later writes.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence

from .. import ops
from ..graph import Node, Value, free_in, free_values, values_in, walk
from ..rewrite import Aliases
from ..rewrite.aliasing import root
from ..structs import Struct
from .activity import is_mutable


class Segment(Struct):
    start: Node
    nodes: list[Node]  # between the marks
    snapshots: dict[Value, Node]  # a read of each outside root that it touches
    views: list[Node]  # of those roots, made outside


def find_segments(
    nodes: list[Node],
    later: Sequence[object],
    aliases: Aliases,
    original: Callable[[Value], Value] = lambda x: x,
) -> dict[Node, Segment]:
    """The outermost segments by their ends, in these nodes or inside them. Adds their snapshots.

    `later` has the values that are used after the nodes. If the nodes are copies, `aliases` knows
    each value only as its `original`.
    """
    found: dict[Node, Segment] = {}
    ends = {node.start: node for node in nodes if isinstance(node, ops.Checkpoint)}
    position = 0
    while position < len(nodes):
        node = nodes[position]
        position += 1
        if node in ends:
            stop = nodes.index(ends[node])
            used = values_in(later).union(*map(free_values, nodes[stop:]))
            if segment := _segment(node, nodes[position:stop], used, aliases, original):
                found[ends[node]] = segment
                nodes[position - 1 : position - 1] = segment.snapshots.values()
                position = nodes.index(ends[node])
        for region in () if isinstance(node, ops.CustomRule) else node.regions:
            found |= find_segments(region.nodes, region.results, aliases, original)
    return found


def _segment(
    start: Node,
    nodes: list[Node],
    used_later: frozenset[Value],
    aliases: Aliases,
    original: Callable[[Value], Value],
) -> Segment | None:
    defined = {x for node in nodes for x in node.outputs}
    outside = free_in(nodes)
    inside = list(walk(nodes))
    if any(
        node.is_ordered and isinstance(node, ops.Callback | ops.Routine | ops.Recurse)
        for node in inside
    ):
        return None
    if any(is_mutable(x) and root(x) in defined for x in defined & used_later) or any(
        x.type.nesting for x in outside
    ):
        return None
    memory = list(dict.fromkeys(root(x) for x in outside if is_mutable(x)))
    known = list(map(original, memory))
    if any(map(aliases.may_be_undefined, known)):
        return None  # It would have no elements to copy.
    if any(aliases.may_overlap(a, b) for k, a in enumerate(known) for b in known[:k]):
        return None
    views: list[Node] = []
    for x in outside:
        chain = []
        while is_mutable(x) and isinstance(x, ops.View | ops.Reshape):
            chain.append(x)
            x = x.base
        views += [view for view in reversed(chain) if view not in views]
    return Segment(start, nodes, {x: ops.Read(x) for x in memory}, views)
