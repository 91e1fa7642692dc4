"""Who keeps each buffer alive, and until when.

A buffer belongs to the region that makes it, and is released after its last use there. One that
leaves through a branch, a loop or a list is counted. One that is small and never leaves is on the
stack. An error exit needs none of this, because a call's context frees whatever is left.

An object that Python makes is kept on a stack, until the end of the region that asked for it.
"""

from __future__ import annotations

from collections import Counter, defaultdict
from types import UnionType

from .. import ops
from ..graph import OBJECT, Graph, Node, Region, Value, free_values, sizes, values_in, walk
from ..rewrite import Aliases

_LARGEST_ON_STACK = 2048  # bytes
_STACK_BUDGET = 64 << 10


def is_in_memory(x: Value) -> bool:
    return not x.type.is_scalar


def _objects_made(nodes: list[Node]) -> Counter[Region]:
    """How many objects each inner region drops: its own, unless any object is passed on."""

    def count(among: list[Node], kinds: UnionType | type) -> int:
        return sum(x.dtype == OBJECT for y in among if isinstance(y, kinds) for x in y.outputs)

    if count(nodes, ops.Cond | ops.Loop | ops.Recursive | ops.NewList):
        return Counter()
    return Counter({x: count(x.nodes, ops.Callback) for node in nodes for x in node.regions})


class Ownership:
    def __init__(self, graph: Graph, aliases: Aliases) -> None:
        self.aliases = aliases
        self.on_stack: set[Value] = set()
        self.owned: set[Value] = set()  # those that hold a count
        # What to release before a region's first node, after each node, and at its end.
        self.unused: dict[Region, list[Value]] = defaultdict(list)
        self.dying: dict[Node | Region, list[Value]] = defaultdict(list)
        nodes = list(walk(graph.body.nodes))
        self.objects = _objects_made(nodes)
        self._place(nodes, graph)
        for node in nodes:
            if isinstance(node, ops.Cond | ops.Loop):
                self._count(node)
        for region in (graph.body, *(region for node in nodes for region in node.regions)):
            self._schedule(region)

    def _place(self, nodes: list[Node], graph: Graph) -> None:
        leaving = [
            *graph.body.results,
            *(x for flow in self.aliases.flows.values() for x in flow.sources),
        ]
        leaving += [x for items in self.aliases.listed.values() for x in items]
        leaving += self.aliases.shared
        escaping = frozenset().union(*(self.aliases.origins(x) for x in leaving if is_in_memory(x)))
        budget = _STACK_BUDGET
        in_lanes = (x for x in nodes if isinstance(x, ops.Loop) and x.lanes > 1)
        copies = {x: loop.lanes for loop in in_lanes for x in walk([loop])}
        for node in nodes:
            size = sizes.product(node.shape) * node.dtype.itemsize * copies.get(node, 1)
            if (
                isinstance(node, ops.New)
                and isinstance(size, int)
                and node not in escaping
                and 0 <= size <= min(budget, _LARGEST_ON_STACK)
            ):
                self.on_stack.add(node)
                budget -= size
            elif isinstance(
                node, (ops.New, ops.NewList, ops.Get, ops.Callback, ops.Recursive, ops.Recurse)
            ):
                self.owned.update(filter(is_in_memory, node.outputs))

    def _count(self, node: Node) -> None:
        """State that only ever holds buffers from outside, as in a swap, can borrow them."""
        passed = [x for x in node.outputs if is_in_memory(x)]
        if not passed:
            return
        inside = {x for inner in walk([node]) if not inner.regions for x in inner.outputs}
        has_items = any(
            isinstance(x, ops.Get | ops.Recursive | ops.Recurse)
            and any(map(is_in_memory, x.outputs))
            for x in walk([node])
        )
        state = dict(zip(node.outputs, node.state)) if isinstance(node, ops.Loop) else {}
        for x in passed:
            if has_items or not inside.isdisjoint(self.aliases.origins(x)):
                self.owned.update([x, state.get(x, x)])

    def _schedule(self, region: Region) -> None:
        defined = [*region.params, *(x for node in region.nodes for x in node.outputs)]
        owned = [x for x in defined if x in self.owned]
        if not owned:
            return
        end = len(region.nodes)
        last = dict.fromkeys(values_in(region.results), end)
        for position, node in reversed(list(enumerate(region.nodes))):
            borrowers = [
                x
                for x in node.outputs
                if is_in_memory(x) and x not in self.owned and not node.is_fresh
            ]
            until = max([position, *(last.get(x, position) for x in borrowers)])
            for x in free_values(node):
                last[x] = max(last.get(x, until), until)
            for x in node.outputs:
                last.setdefault(x, position)
        for x in owned:
            if x not in last:
                self.unused[region].append(x)
            else:
                self.dying[region if last[x] == end else region.nodes[last[x]]].append(x)
