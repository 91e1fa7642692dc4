"""Merge loops that run over the same range, and shrink the buffers between them.

e = new[n, m]                          for i in range(n):
for i: for j: e[i, j] = exp(...)           e = new[m]
for i: s[i] = sum(e[i, :])       =>        for j: e[j] = exp(...); s += e[j]
for i: for j: y[i, j] = e[i, j] / s[i]     for j: y[i, j] = e[j] / s
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from typing import TypeGuard

from .. import ops
from ..graph import (
    Editor,
    Graph,
    Node,
    Region,
    Substitution,
    Value,
    free_values,
    values_in,
    walk,
)
from ..rewrite.aliasing import root
from . import sums
from .dependence import Access, Footprint, span, walked_axis
from .lanes import can_use_lanes
from .obstacles import Obstacles
from .speculation import may_run_ahead, run_ahead, unproved_loads
from .unroll import few_trips

_FARTHEST = 40  # nodes between two loops that are tried
_LARGEST_BODY = 400


def fuse_loops(graph: Graph) -> None:
    _Fuser(graph).region(graph.body, in_library_loop=False)


class _Fuser:
    def __init__(self, graph: Graph) -> None:
        self.graph, self.obstacles = graph, Obstacles(graph)
        self.dependence = self.obstacles.dependence
        self._summaries: dict[Node, tuple[Footprint, frozenset[Value]]] = {}

    def summary(self, node: Node) -> tuple[Footprint, frozenset[Value]]:
        if node not in self._summaries:
            self._summaries[node] = Footprint([node]), free_values(node)
        return self._summaries[node]

    def region(self, region: Region, in_library_loop: bool) -> None:
        nodes, region.nodes = region.nodes, []
        for node in nodes:
            if not (
                _is_library_loop(node) and self._join_earlier(region.nodes, node, in_library_loop)
            ):
                region.nodes.append(node)
        self._contract(region)
        for node in region.nodes:
            for inner in node.regions:
                self.region(inner, _is_library_loop(node))

    def _join_earlier(self, nodes: list[Node], loop: ops.Loop, is_nested: bool) -> bool:
        """Move a loop up into an earlier one, along with the small nodes that it needs."""
        moving: list[Node] = []
        for position in range(len(nodes) - 1, max(len(nodes) - _FARTHEST, 0) - 1, -1):
            node = nodes[position]
            if isinstance(node, ops.Loop) and self._can_fuse(node, loop, is_nested):
                if any(self._must_follow(x, node) for x in moving):
                    return False
                passed = [x for x in nodes[position + 1 :] if x not in moving]
                if any(x.is_ordered for x in passed):
                    # Holding indices in range pays only if it spares a buffer between the loops.
                    feeds = self.summary(node)[0].written & self.summary(loop)[0].accesses.keys()
                    if not feeds and any(unproved_loads([loop], self.graph.facts)):
                        return False
                    run_ahead([loop, *moving], self.graph.facts)
                nodes[position:] = [*reversed(moving), self._fuse(node, loop), *passed]
                return True
            if any(self._must_follow(x, node) for x in (loop, *moving)):
                is_fill = _is_library_loop(node) and self.summary(node)[0].only_fills
                if not is_fill and (isinstance(node, ops.Control) or node.writes()):
                    return False
                moving.append(node)
        return False

    def _must_follow(self, later: Node, earlier: Node) -> bool:
        (ours, needs), (theirs, _) = self.summary(later), self.summary(earlier)
        if not needs.isdisjoint(earlier.outputs):
            return True
        if theirs.is_ordered and not isinstance(later, ops.Map):
            return not may_run_ahead(later, earlier, self.obstacles, self.graph.facts)
        return any(self.dependence.conflicts(ours, theirs))

    def _can_fuse(self, a: ops.Loop, b: ops.Loop, is_nested: bool) -> bool:
        if not _is_library_loop(a) or (a.start, a.stop) != (b.start, b.stop):
            return False
        (first, _), (second, needs) = self.summary(a), self.summary(b)
        if first.is_ordered or second.is_ordered or first.size + second.size > _LARGEST_BODY:
            return False
        if not needs.isdisjoint(a.given) or not _are_compatible((a, first), (b, second), is_nested):
            return False
        if (
            not (first.has_inner_loop and second.has_inner_loop)
            and first.scatters != second.scatters
        ):
            return False  # The other would lose its lanes.
        if any(map(sums.needs_lanes, (a, b))) and not all(map(self._suits_lanes, (a, b))):
            return False
        # Loops with no array in common gain little, and apart they may have twins to share with.
        is_short = isinstance(a.trips, int) and not (first.has_inner_loop or second.has_inner_loop)
        if first.accesses.keys().isdisjoint(second.accesses) and not (is_short and is_nested):
            return False
        # A short fold is unrolled, and would take with it a map that fills a vector.
        is_mixed = is_short and bool(a.state) != bool(b.state) and not all(map(few_trips, (a, b)))
        if is_mixed and first.written.isdisjoint(second.accesses):
            return False
        renaming, defined = Substitution([(b.index, a.index)]), first.defined | second.defined

        def agree_on(x: Value) -> bool:
            theirs = {Access(renaming(index), is_write) for index, is_write in second.accesses[x]}
            return self.dependence.within_a_trip(x, first.accesses[x], theirs, a.index, defined)

        return all(x is y and agree_on(x) for x, y in self.dependence.conflicts(first, second))

    def _suits_lanes(self, loop: ops.Loop) -> bool:
        """A sum of floats must run in lanes, and so must all that joins it."""
        return sums.needs_lanes(loop) or (
            can_use_lanes(loop, self.graph.facts)
            and self.dependence.has_independent_trips(loop, self.summary(loop)[0])
        )

    def _fuse(self, a: ops.Loop, b: ops.Loop) -> ops.Loop:
        editor = Editor(self.graph)
        editor.change[b.index] = a.index
        editor.run(b.body)
        footprint, needs = self.summary(a)
        footprint.absorb(Footprint([b]))
        self._summaries[a] = footprint, needs | self.summary(b)[1]
        a.body.params += b.state
        a.body.nodes += b.body.nodes
        a.body.results += b.following
        a.update(initial=a.initial + b.initial, folds=a.folds + b.folds, given=a.given + b.given)
        return a

    def _contract(self, region: Region) -> None:
        """Move a buffer into the one loop that uses it, without the axis that the loop walks."""
        buffers = [node for node in region.nodes if isinstance(node, ops.New) and node.shape]
        users: dict[Value, list[Node | None]] = defaultdict(list)
        for node in region.nodes if buffers else ():
            for x in self.summary(node)[1] if node.regions else node.uses:
                users[x].append(node)
        for x in values_in(region.results):
            users[x].append(None)
        for buffer in buffers:
            idle = [x for x in users[buffer] if isinstance(x, ops.View) and x not in users]
            match [x for x in users[buffer] if x not in idle]:
                case [ops.Loop() as loop] if self._shrink(buffer, loop):
                    for node in (buffer, *idle):
                        region.nodes.remove(node)
                    loop.body.nodes.insert(0, buffer)

    def _shrink(self, buffer: ops.New, loop: ops.Loop) -> bool:
        users = [node for node in walk([loop]) if buffer in node.uses]
        touching = [node for node in users if isinstance(node, ops.Load | ops.Store | ops.View)]
        if len(touching) < len(users) or any(root(x) is buffer for x in _passed_on(loop)):
            return False
        indices = [span(x)[1] if isinstance(x, ops.View) else x.index for x in touching]
        axis = walked_axis(indices, loop.index, self.summary(loop)[0].defined)
        if axis is None:
            return False

        def cut(index: ops.Index) -> ops.Index:
            return index[:axis] + index[axis + 1 :]

        buffer.update(extents=cut(buffer.extents))
        for x in touching:
            if isinstance(x, ops.View):
                x.update(start=cut(x.start), steps=tuple(map(cut, x.steps)))
            else:
                x.update(index=cut(x.index))
        for node in walk(loop.body.nodes):
            self._summaries.pop(node, None)
        return True


def _passed_on(loop: ops.Loop) -> Iterator[Value]:
    """What may outlast the trip that made it, or be taken to have strides that it has now."""
    for node in walk([loop]):
        yield from (x for region in node.regions for x in region.results)
        yield from node.uses if isinstance(node, ops.Control | ops.Put | ops.Reshape) else ()


def _is_library_loop(node: Node) -> TypeGuard[ops.Loop]:
    return isinstance(node, ops.Loop) and node.is_library and node.trips is not None


def _are_compatible(
    a: tuple[ops.Loop, Footprint], b: tuple[ops.Loop, Footprint], is_nested: bool
) -> bool:
    """Whether the fused loop can still run in vectors as each would, and add in the same order."""
    folds = {
        (fold, x.dtype.itemsize if fold == "add" else 0)
        for loop, _ in (a, b)
        for fold, x in zip(loop.folds, loop.state)
        if fold in (None, "add in order") or (fold == "add" and x.dtype.kind in "fc")
    }
    kinds = {fold for fold, _ in folds}
    if len(folds) > 1 or ("add" in kinds and (a[1].has_inner_loop or b[1].has_inner_loop)):
        return False
    return is_nested or kinds <= {"add"} or all(kinds & set(loop.folds) for loop, _ in (a, b))
