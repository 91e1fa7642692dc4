"""Where a gradient may flow in a staged graph: on any path, or on those that one call took."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Container, Iterable, Iterator, Sequence
from functools import partial
from typing import NamedTuple

from .. import ops
from ..graph import INT, Graph, Region, Size, Value, current, emit, from_size, sizes, walk
from ..rewrite import Aliases
from ..rewrite.aliasing import root


class Fork(NamedTuple):
    """One way through a branch, or through a loop: into its body or past it."""

    node: ops.Cond | ops.Loop
    is_entered: bool

    def test(self) -> Size:
        node = self.node
        if isinstance(node, ops.Cond):
            holds = node.test
        else:
            holds = 1 if node.stop is None else sizes.less(node.start, node.stop)
        return holds if self.is_entered else 1 - holds


class Edge(NamedTuple):
    source: Value
    fork: Fork | None  # which the call must take for the gradient to pass


class Flow:
    """A write counts for all of the memory that it may reach, as it does in autograd."""

    def __init__(self, graph: Graph) -> None:
        self.graph, self.aliases = graph, Aliases(graph)
        self._edges = defaultdict[object, list[Edge]](list)
        self._puts: list[Edge] = []
        self._survey(graph.body, None)
        for get in (node for node in walk(graph.body.nodes) if isinstance(node, ops.Get)):
            for item, fork in self._puts:
                self._link(get, {item}.intersection(self.aliases.sources(get)), fork)

    def _survey(self, region: Region, fork: Fork | None) -> None:
        for node in region.nodes:
            forks: Sequence[Fork | None] = [fork] * len(node.regions)
            if isinstance(node, ops.Cond):
                forks = Fork(node, True), Fork(node, False)
                self._pass_along(node.given, forks)
            elif isinstance(node, ops.Loop) and not node.is_library:
                forks = (Fork(node, True),)
                self._pass_along(node.given, (Fork(node, False), *forks))
                self._pass_along(node.state, (None, None))
            elif isinstance(node, ops.Loop | ops.Recursive):
                self._pass_along([*node.given, *node.regions[0].params])
            elif isinstance(node, ops.Recurse):
                self._pass_along(node.given)
            elif isinstance(node, ops.Put):
                self._puts.append(Edge(node.item, fork))
            elif node.writes():
                for target in self.origins(node.writes()):
                    self._link(target, node.uses.difference(node.writes()), fork)
            elif not isinstance(node, ops.Stop | ops.Get):
                for target in node.outputs:
                    self._link(target, node.uses, None)
            for inner, inner_fork in zip(node.regions, forks):
                self._survey(inner, inner_fork)

    def _pass_along(self, values: Iterable[Value], forks: Sequence[Fork | None] = ()) -> None:
        for x in values:
            for k, source in enumerate(self.aliases.sources(x)):
                self._link(x, [source], forks[k] if forks else None)

    def _link(self, target: object, sources: Iterable[Value], fork: Fork | None) -> None:
        self._edges[target] += (Edge(x, fork) for x in _inexact(sources))

    def origins(self, values: Iterable[Value]) -> set[object]:
        return {y for x in _inexact(values) for y in self.aliases.origins(x)}

    def sources(self, values: Iterable[Value], untaken: Container[Fork] = ()) -> set[Value]:
        """All that these values depend on."""
        reached = set(_inexact(values))
        pending = list(reached)
        for x in pending:
            new = {source for source, fork in self._edges[x] if fork not in untaken} - reached
            reached |= new
            pending += new
        return reached

    def deciding(self, outputs: Sequence[Value], inputs: Iterable[Value]) -> list[Fork]:
        """The forks on the ways from these inputs to these outputs."""
        varying, given = self.sources(outputs), set(inputs)
        gated = (edge for x in varying for edge in self._edges[x] if edge.fork)
        forks = {fork for source, fork in gated if fork and self.sources([source]) & given}
        return sorted(forks, key=lambda fork: (fork.node.number, fork.is_entered))

    def record(self, forks: Sequence[Fork]) -> Value:
        """Make the graph note which of these forks it takes, in an array that this returns."""
        body = self.graph.body
        with current().inside(Region()) as start:
            taken = emit(ops.New(INT, (len(forks),)))
            emit(ops.Write(taken, from_size(0)))
        for region in [body, *(inner for node in walk(body.nodes) for inner in node.regions)]:
            for k, fork in enumerate(forks):
                if fork.node in region.nodes:
                    with current().inside(Region()) as note:
                        ops.cond(fork.test(), partial(_mark, taken, k))
                    place = region.nodes.index(fork.node)
                    region.nodes[place:place] = note.nodes
        body.nodes[:0] = start.nodes
        return taken


def _mark(taken: Value, position: int) -> None:
    emit(ops.Store(taken, (position,), from_size(1)))


def _inexact(values: Iterable[Value]) -> Iterator[Value]:
    return (root(x) for x in values if x.dtype.kind in "fc")
