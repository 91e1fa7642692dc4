"""Whether references may pass through a target's branches, loops and lists as values.

Passing one copies its contents under a new name. That is right until a write through one name
leaves another *stale*, and wrong only if the stale one is then used, in which case `heaps` takes
over. So a swap is fine:

    for _ in range(n):
        new[1:] = u[:-1]     # the names from before the loop are stale now
        u, new = new, u      # but these two never share memory
    return u
"""

from __future__ import annotations

from collections.abc import Iterable

from .. import ops
from ..errors import StagingError
from ..graph import Graph, Node, Region, Value
from ..rewrite import Aliases
from ..rewrite.aliasing import root

Refusals = dict[Value, StagingError]


def stale_names(graph: Graph) -> tuple[Refusals, Refusals]:
    """Those that are used while stale, and those that are stale at the end."""
    checker = _Checker(Aliases(graph))
    checker.region(graph.body, [])
    return checker.conflicts, checker.stale


class _Checker:
    def __init__(self, aliases: Aliases) -> None:
        self.aliases = aliases
        self.stale: Refusals = {}
        self.conflicts: Refusals = {}
        self.passed: set[Value] = set()  # since they were last defined
        self.listed: set[object] = set()  # the origins of which a list has a copy
        self.stale_items: dict[object, StagingError] = {}  # those of them that were then written

    def region(self, region: Region, outer: list[Value]) -> None:
        names = [*outer, *self._define(region.params)]
        for node in region.nodes:
            self._node(node, names)
            names += self._define(node.outputs)
        self._pass(region.results)

    def _node(self, node: Node, names: list[Value]) -> None:
        self._use([*node.reads(), *node.writes()])
        if isinstance(node, ops.Loop):
            self._pass(node.initial)
            for _ in range(2):  # The second trip meets what the first left stale.
                self.region(node.body, names)
        elif isinstance(node, ops.Cond):
            before, self.stale = self.stale, self.stale.copy()
            self.region(node.then, names)
            after, self.stale = self.stale, before
            self.region(node.otherwise, names)
            self.stale |= after
        elif isinstance(node, ops.Put) and node.item.type.is_reference:
            self._pass([node.item])
            self.listed |= self.aliases.origins(node.item)
        elif isinstance(node, ops.Get) and node.type.is_reference:
            for origin in self.aliases.origins(node) & self.stale_items.keys():
                self.conflicts.setdefault(node, self.stale_items[origin])
        for target in node.writes():
            self._write(root(target), node, names)

    def _write(self, target: Value, node: Node, names: list[Value]) -> None:
        if isinstance(target, ops.New | ops.NewList) and target not in self.passed:
            return
        refusal = StagingError(
            "this write cannot be exported: which other names it changes depends on the path taken",
            "write to a copy, or keep one name for each array",
            node.source,
        )
        for name in names:
            if name is not target and self.aliases.may_overlap(name, target):
                self.stale[name] = refusal
        self.stale_items |= dict.fromkeys(self.listed & self.aliases.origins(target), refusal)

    def _define(self, values: Iterable[Value]) -> list[Value]:
        names = [x for x in values if (x.type.is_reference or x.type.nesting) and root(x) is x]
        for name in names:
            self.stale.pop(name, None)
            self.passed.discard(name)
        return names

    def _pass(self, values: Iterable[Value]) -> None:
        self._use(values)
        self.passed.update(map(root, values))

    def _use(self, values: Iterable[Value]) -> None:
        for name in map(root, values):
            if name in self.stale:
                self.conflicts.setdefault(name, self.stale[name])
