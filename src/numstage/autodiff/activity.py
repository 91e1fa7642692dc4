"""What one pullback has to care about.

A value is active if it depends on a watch and a result depends on it. Memory is active by its
origins, so one analysis covers views, swapped buffers and lists.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from .. import ops
from ..graph import Graph, Node, Substitution, Value, walk
from ..rewrite import Aliases
from ..rewrite.aliasing import flows, root


def is_mutable(x: Value) -> bool:
    return x.type.is_reference or x.type.nesting > 0


def is_inexact(x: Value) -> bool:
    return x.dtype.kind in "fc"


class Activity:
    def __init__(
        self, graph: Graph, pullback: ops.Pullback, forward: Sequence[Node], holder: Node
    ) -> None:
        """`forward` runs from the first watch up to `holder`, which is or contains the pullback."""
        self.level, self.watches = pullback.level, pullback.watches
        # A watch shares its memory with the array that it watches, but not its cotangents.
        self.memory, self.aliases = Aliases(graph), Aliases(graph, apart=self.watches)
        self._originals: dict[Value, Value] = {}
        nodes = list(walk(forward))
        edges = [edge for node in nodes for edge in self._edges(node)]
        varied = _reachable(pullback.watches, edges)
        self._useful = _reachable(pullback.results, [(b, a) for a, b in edges])
        self._active = varied & self._useful
        self._travelling: set[object] = set()
        self._spread(nodes)
        self._repeatable = self._find_repeatable([*forward, holder])

    def _origins(self, x: Value) -> frozenset[object]:
        """Those of a list's item include every value that any list holds, which is no memory."""
        found = self.aliases.origins(x)
        return frozenset(y for y in found if not isinstance(y, Value) or is_mutable(y))

    def _keys(self, x: Value) -> Iterable[object]:
        return self._origins(x) if is_mutable(x) else [x]

    def _edges(self, node: Node) -> Iterator[tuple[object, object]]:
        pairs: list[tuple[Iterable[Value], Iterable[Value]]]
        match node:
            case ops.CustomRule():
                is_ours = node.level == self.level
                pairs = (
                    [(node.inputs, node.given)]
                    if is_ours
                    else [([x], [y]) for x, y in zip(node.results, node.given)]
                )
            case ops.Cond() | ops.Loop() | ops.Recursive():
                pairs = [(flow.sources, [x]) for x, flow in flows(node) if not is_mutable(x)]
            case ops.Write(target, x) | ops.Store(target, _, x) | ops.Put(target, _, x):
                pairs = [([x], [target])]
            case ops.KnownRule():
                pairs = [(node.inputs, node.given)]
            case ops.Stop() | ops.Recurse():
                pairs = []
            case _ if is_mutable(node):
                pairs = []
            case _:
                pairs = [(node.uses, [*node.outputs, *node.writes()])]
        for sources, targets in pairs:
            ours, theirs = (
                [key for x in side if is_inexact(x) for key in self._keys(x)]
                for side in (sources, targets)
            )
            yield from ((a, b) for a in ours for b in theirs)

    def _spread(self, nodes: list[Node]) -> None:
        """Memory that is passed along with active memory needs a shadow too, made in advance."""
        passed = (x for node in nodes for x, _ in flows(node) if x not in self.watches)
        groups = [self._origins(x) for x in passed if is_mutable(x)]
        for node in nodes:
            if isinstance(node, ops.Put | ops.Get):
                item = node.item if isinstance(node, ops.Put) else node
                listed = self._origins(item) if is_mutable(item) else frozenset()
                groups.append(self._origins(node.items) | listed)
        while touched := [group for group in groups if not group.isdisjoint(self._active)]:
            groups = [group for group in groups if group.isdisjoint(self._active)]
            self._travelling.update(*touched)
            self._active |= self._travelling

    def _find_repeatable(self, nodes: Sequence[Node]) -> set[Node]:
        """The reads that would give the same if they were done again at the pullback."""
        found, later = set(), frozenset[object]()
        for outer in reversed(nodes):
            later |= self.memory.written([outer])
            for node in walk([outer]):
                if all(later.isdisjoint(self.memory.origins(x)) for x in node.reads()):
                    found.add(node)
        return found

    def alias(self, copies: Substitution) -> None:
        """Take copied nodes, and copies of memory, to be as their originals are."""
        self._originals |= {new: self.original(old) for old, new in copies.values.items()}

    def original(self, x: Value) -> Any:
        return self._originals.get(x, x)

    def __contains__(self, x: Value) -> bool:
        if not is_mutable(x):
            return self.original(x) in self._active
        # Shadows are made after the analysis, and one taken from a list looks like any item.
        memory = self.original(root(x))
        return memory in self.aliases.order and not self._active.isdisjoint(
            self.aliases.origins(memory)
        )

    def travels(self, x: Value) -> bool:
        """Whether the shadow of this memory goes through branches, loops and lists beside it."""
        return not self._travelling.isdisjoint(self.aliases.origins(self.original(root(x))))

    def may_repeat(self, x: Value) -> bool:
        return self.aliases.may_repeat(self.original(root(x)))

    def affects_results(self, node: Node) -> bool:
        """Whether a derivative would pass through this node, if its operands varied."""
        return any(target in self._useful for _, target in self._edges(node))

    def is_overwritten(self, read: Node) -> bool:
        return self.original(read) not in self._repeatable


def _reachable(starts: Iterable[object], edges: Iterable[tuple[object, object]]) -> set[object]:
    following = defaultdict(list)
    for a, b in edges:
        following[a].append(b)
    reached = set(starts)
    pending = list(reached)
    for x in pending:
        new = set(following[x]) - reached
        reached |= new
        pending += new
    return reached
