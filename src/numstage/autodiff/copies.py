"""Put copies in place of arrays, where nothing can tell the difference.

Staging keeps Python's memory: a function works on its caller's arrays, and returns its own. But
the cotangents of values fuse while those of references lie in memory, and one reference makes
references of all that it is passed along with. A copy at the edge of a function stops that spread.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence
from functools import cached_property

from .. import ops
from ..graph import (
    Editor,
    Graph,
    Node,
    Region,
    Substitution,
    Value,
    emit,
    free_in,
    regions_in,
    values_in,
    walk,
)
from ..library.operands import copy_of
from ..rewrite import Aliases
from ..rewrite.aliasing import root


def copy_at_edges(graph: Graph) -> None:
    if any(isinstance(node, ops.Watch | ops.RuleResult) for node in walk(graph.body.nodes)):
        _Copier(graph).run()
    if any(isinstance(node, ops.RuleResult) for node in walk(graph.body.nodes)):
        _Originals(graph).run()


class Stretch:
    """The nodes of a region from one mark up to another."""

    def __init__(self, region: Region, start: Value, end: Node) -> None:
        nodes: Sequence[Value] = region.nodes
        self.region, self.stop = region, nodes.index(end)
        self.nodes = region.nodes[nodes.index(start) : self.stop]

    @cached_property
    def used_later(self) -> list[Value]:
        # A pullback names its watches, but does not look at them.
        later = walk(self.region.nodes[self.stop + 1 :])
        users = [node for node in later if not isinstance(node, ops.Pullback)]
        regions = [self.region, *(inner for node in users for inner in node.regions)]
        used = values_in(x.results for x in regions).union(*(node.uses for node in users))
        return sorted(used, key=lambda x: x.number)

    def stored(self) -> Iterator[Value]:
        """The arrays that it leaves with Python, in a list, or behind a copy that is no view."""
        keeps_lists = any(x.type.nesting for x in (*free_in(self.nodes), *self.used_later))
        for node in walk(self.nodes):
            match node:
                case ops.Callback(_, inputs, shares):
                    yield from (inputs[k] for k in shares)
                case ops.Put(_, _, item) if keeps_lists:
                    yield item
                case ops.Detached(_, base):
                    yield base


class _Copier(Editor):
    def __init__(self, graph: Graph) -> None:
        super().__init__(graph)
        self.memory = Aliases(graph)
        self.copied: set[Value] = set()  # watches, and results of rules
        self.leaving: dict[Node, list[Value]] = {}  # what to copy at the end of each checkpoint
        inner = list(regions_in(graph.body.nodes))
        for region in (graph.body, *inner):
            for end in region.nodes:
                self._plan(region, end)

    def _plan(self, region: Region, end: Node) -> None:
        match end:
            case ops.Unwatch(watches):
                self.copied.update(self._only_read(Stretch(region, watches[0], end), watches))
            case ops.Checkpoint(start):  # A buffer that leaves would have to be taped.
                stretch = Stretch(region, start, end)
                leaving = self._sole_names(stretch, stretch.used_later)
                self.leaving[end] = list(filter(self._is_plain, leaving))
            case ops.RuleResult(base=base, start=start):
                stretch = Stretch(region, start, end)
                if base in self._sole_names(stretch, [base, *stretch.used_later]):
                    self.copied.add(end)

    def _only_read(self, stretch: Stretch, watches: Sequence[Value]) -> list[Value]:
        """The watches whose memory does not change in the stretch, and that do not outlive it."""
        names = Aliases(self.graph, apart=watches)
        kept = frozenset().union(*map(names.origins, [*stretch.used_later, *stretch.stored()]))
        written = [x for node in walk(stretch.nodes) for x in node.writes()]
        return [
            watch
            for watch in watches
            if watch not in kept and not any(self.memory.may_overlap(watch, x) for x in written)
        ]

    def _sole_names(self, stretch: Stretch, names: list[Value]) -> list[Value]:
        """Those that are the only way left to reach memory that was made in the stretch."""
        origins = self.memory.origins
        holders = Counter(y for x in (*names, *stretch.stored()) for y in origins(x))
        made = {x for node in walk(stretch.nodes) for x in node.outputs}
        return [x for x in names if all(y in made and holders[y] == 1 for y in origins(x))]

    def _is_plain(self, x: Value) -> bool:
        """Whether it is an array with the layout and the flags that its copy would have."""
        is_dense = x.ndim > 0 and not x.type.nesting and self.memory.is_contiguous(x)
        lineage = [x] if is_dense else []
        for y in lineage:
            parents = [y.base] if isinstance(y, ops.View | ops.Reshape) else self.memory.sources(y)
            lineage += set(parents).difference(lineage)
        return is_dense and not any(isinstance(y, ops.View) and y.is_read_only for y in lineage)

    def visit(self, node: Node) -> None:
        match node:
            case ops.RuleResult(contents) if node in self.copied:
                self.replace(node, [copy_of(contents)])
                return
            case ops.Watch(base) if node in self.copied:
                node.update(base=copy_of(base))
            case ops.Checkpoint():
                for x in self.leaving[node]:
                    self.change[x] = copy_of(self.change(x))
        self.keep(node)


class _Originals(Editor):
    """No derivative runs through Python, so it can have the array that a rule's result copies."""

    def _original(self, x: Value) -> Value:
        if isinstance(x, ops.RuleResult):
            return self._original(x.base)
        if isinstance(x, ops.View | ops.Reshape) and isinstance(root(x), ops.RuleResult):
            return emit(x.copy(Substitution([(x.base, self._original(x.base))])))
        return x

    def visit(self, node: Node) -> None:
        if isinstance(node, ops.Callback) and not node.changes:
            node.update(inputs=tuple(map(self._original, node.inputs)))
        self.keep(node)

    def results(self, values: list[Value]) -> list[Value]:
        is_outermost = self.builder.region is self.graph.body
        return list(map(self._original, values)) if is_outermost else values
