"""Where a gradient may flow in a staged graph, on any path and in any order."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping

from .. import ops
from ..graph import Graph, Node, Value, free_values, walk
from ..rewrite import Aliases
from ..rewrite.aliasing import root


class Flow:
    """A write counts for all of the memory that it may reach, as it does in autograd."""

    def __init__(self, graph: Graph) -> None:
        self.graph, self.aliases = graph, Aliases(graph)
        self._sources = defaultdict[object, set[Value]](set)
        self._heirs = defaultdict[object, set[Value]](set)
        for x in self.aliases.flows:
            self._link([x], inexact(self.aliases.sources(x)))
        for node in walk(graph.body.nodes):
            if isinstance(node, ops.Get):
                self._link([node], inexact(self.aliases.sources(node)))
            elif not passes_values_on(node):
                self._link([*node.outputs, *self.origins(node.writes())], operands(node))

    def _link(self, targets: Iterable[Value], sources: Iterable[Value]) -> None:
        sources = set(sources)
        for target in targets:
            if target.dtype.kind in "fc" and not target.type.nesting:
                self._sources[target] |= sources
                for source in sources:
                    self._heirs[source].add(target)

    def origins(self, values: Iterable[Value]) -> set[Value]:
        return {y for y in self.aliases.origins_of(inexact(values)) if isinstance(y, Value)}

    def sources(self, values: Iterable[Value]) -> set[Value]:
        """All that these values depend on."""
        return _closure(self._sources, values)

    def heirs(self, values: Iterable[Value]) -> set[Value]:
        """All that depends on these values."""
        return _closure(self._heirs, values)


def _closure(edges: Mapping[object, set[Value]], values: Iterable[Value]) -> set[Value]:
    reached = set(inexact(values))
    pending = list(reached)
    for x in pending:
        pending += edges[x] - reached
        reached |= edges[x]
    return reached


def inexact(values: Iterable[Value]) -> Iterator[Value]:
    """The buffers of those that can have a gradient."""
    return (root(x) for x in values if x.dtype.kind in "fc" and not x.type.nesting)


def passes_values_on(node: Node) -> bool:
    return isinstance(node, ops.Cond | ops.Loop | ops.Recursive | ops.Recurse | ops.Put | ops.Get)


def operands(node: Node) -> set[Value]:
    """The buffers whose gradients come from what this node gives or writes."""
    return set() if isinstance(node, ops.Stop) else set(inexact(free_values(node)))


def is_one_operation(node: Node) -> bool:
    """Whether this is a step of a framework's function, even if the library made a loop for it."""
    if isinstance(node, ops.Loop) and node.is_library:
        return not any(isinstance(inner, ops.Put | ops.Get) for inner in walk([node]))
    return not passes_values_on(node)


def targets(node: Node) -> set[Value]:
    """The buffers from outside it that one operation writes."""
    written = {root(x) for inner in walk([node]) for x in inner.writes()}
    return written.intersection(map(root, free_values(node)))
