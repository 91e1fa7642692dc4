"""Keep in a register what one trip stores and the next trip loads.

    for j in range(1, n):                    left = a[0]
        a[j] = f(a[j - 1])        =>         for j in range(1, n):
                                                 left = a[j] = f(left)

A recurrence then waits for arithmetic alone, and not also for a store to reach a load.
"""

from __future__ import annotations

from .. import ops
from ..graph import (
    Editor,
    Graph,
    Node,
    Param,
    Substitution,
    Value,
    constant,
    emit,
    from_size,
    sizes,
    values_in,
    walk,
)
from .brevity import is_brief
from .obstacles import Obstacles


def carry_recurrences(graph: Graph) -> None:
    if any(isinstance(node, ops.Loop) and not node.is_library for node in walk(graph.body.nodes)):
        _Carrier(graph).run()


class _Carrier(Editor):
    def __init__(self, graph: Graph) -> None:
        super().__init__(graph)
        self.obstacles = Obstacles(graph)
        self.aliases = self.obstacles.aliases

    def visit(self, node: Node) -> None:
        for region in node.regions:
            self.region(region)
        postponed = []
        if isinstance(node, ops.Loop) and not (any(node.folds) or self.graph.may_overlap):
            writers = [x for x in walk(node.body.nodes) if x.writes()]
            for store in node.body.nodes[:]:
                if isinstance(store, ops.Store) and self._is_only_writer(node, store, writers):
                    first = self._carry(node, store)
                    if isinstance(first, ops.Load) and self._only_last_counts(node, store):
                        node.body.nodes.remove(store)
                        store.update(element=node.given[-1])
                        postponed.append(store)
        for x in (node, *postponed):
            emit(x)

    def _only_last_counts(self, loop: ops.Loop, store: ops.Store) -> bool:
        """Whether every trip stores to one place, which nothing looks at before the loop ends."""
        if self.obstacles.is_watched(store) and not is_brief(loop):
            return False
        return loop.index not in values_in(store.index) and not any(
            node.is_ordered or any(self.aliases.may_overlap(store.target, x) for x in node.reads())
            for node in walk(loop.body.nodes)
        )

    def _is_only_writer(self, loop: ops.Loop, store: ops.Store, writers: list[Node]) -> bool:
        def is_in_another_row(node: Node) -> bool:
            if not (isinstance(node, ops.Store) and node.target is store.target):
                return False
            gaps = (
                p - q for p, q in zip(store.index, node.index) if loop.index not in values_in([p])
            )
            is_apart = any(isinstance(gap, int) and gap != 0 for gap in gaps)
            return is_apart and self.aliases.has_distinct_elements(store.target)

        rivals = (node for node in writers if node is not store and not is_in_another_row(node))
        others = (x for node in rivals for x in node.writes())
        return not any(self.aliases.may_overlap(store.target, x) for x in others)

    def _carry(self, loop: ops.Loop, store: ops.Store) -> Value | None:
        """Gives the first value of the new state, if there is any."""
        body = loop.body
        inside = {*loop.state, *(x for node in body.nodes for x in node.outputs)}
        is_steady = inside.isdisjoint(values_in([store.target, store.index]))
        if not is_steady or self.aliases.may_be_undefined(store.target):
            return None

        def at(trip: sizes.Size) -> ops.Index:
            return Substitution([(loop.index, from_size(trip))])(store.index)

        previous = at(loop.index.as_polynomial - 1)
        for load in body.nodes[: body.nodes.index(store)]:
            if isinstance(load, ops.Load) and (load.array, load.index) == (store.target, previous):
                first = self._fetch(store.target, at(loop.start - 1))
                self._replace(loop, load, first, store.element)
                return first
        return None

    def _fetch(self, array: Value, index: ops.Index) -> Value:
        """An element that need not exist, if the loop is not going to reach the load of it."""
        load = ops.Load(array, index)
        if load.is_safe_anywhere(self.facts):
            return emit(load)
        exists = sizes.product(map(sizes.within, index, array.shape))
        return ops.cond(exists, lambda: [emit(load)], lambda: [constant(0, array.dtype)])[0]

    def _replace(self, loop: ops.Loop, load: ops.Load, first: Value, following: Value) -> None:
        state = Param(load.type, load.name)
        loop.body.params.append(state)
        loop.body.results.append(following)
        loop.body.nodes.remove(load)
        self.change[load] = state
        self.region(loop.body)
        given = [*loop.given, Param(load.type)]
        loop.update(initial=(*loop.initial, first), folds=(*loop.folds, None), given=given)
