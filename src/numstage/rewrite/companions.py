"""An integer for each reference, which follows it through branches, loops, lists and recursion.

v = cond c: yield a      =>      v, n = cond c: yield a, 1
       else: yield b                       else: yield b, 0
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from .. import ops
from ..graph import (
    INT,
    DType,
    Editor,
    Graph,
    Node,
    Param,
    Size,
    Type,
    Value,
    as_size,
    emit,
    from_size,
)
from .aliasing import Aliases
from .references import separate_references


class Companions(Editor):
    """Makes `of(x)` known for the arrays that are asked about. Zero costs nothing to carry."""

    greatest: int

    def __init__(self, graph: Graph, asked: Iterable[Value]) -> None:
        super().__init__(graph)
        self.aliases = Aliases(graph)
        # Those arrays and all that they take their numbers from, each with those that it gives to.
        self.heirs: dict[Value, list[Value]] = {x: [] for x in asked}
        pending = list(self.heirs)
        for x in pending:
            for donor in self.donors(x):
                pending += [] if donor in self.heirs else [donor]
                self.heirs.setdefault(donor, []).append(x)
        self.marked: set[Value] = set()  # those whose number may not be zero
        self.companions: dict[Value, Value] = {}
        self._listed: set[tuple[DType, int]] = set()  # the dtypes and ranks of marked items
        self._recursions: dict[Value, ops.Recursive] = {}

    def inherits(self, view: ops.View | ops.Reshape) -> bool:
        """Whether a view has the number of its base."""
        raise NotImplementedError

    def own(self, x: Value) -> Size:
        """The number of a marked array that takes it from no other, at the point of its making."""
        raise NotImplementedError

    def donors(self, x: Value) -> list[Value]:
        if isinstance(x, ops.View | ops.Reshape):
            return [x.base] if self.inherits(x) else []
        return self.aliases.sources(x)

    def lineage(self, arrays: Iterable[Value]) -> set[Value]:
        """These arrays, and all that may take a number from them."""
        pending = list(arrays)
        reached = set(pending)
        for x in pending:
            pending += set(self.heirs[x]) - reached
            reached.update(self.heirs[x])
        return reached

    def carry(self, marked: Iterable[Value]) -> None:
        """Edit the graph so that the numbers of these arrays reach their heirs."""
        self.follow(marked)
        self.run()
        if self._recursions:
            separate_references(self.graph)  # A recursive call may now reach more memory.

    def follow(self, marked: Iterable[Value]) -> None:
        """Make the companions that regions receive."""
        self.marked = self.lineage(marked)
        self._listed = {(x.dtype, x.ndim) for x in self.marked if isinstance(x, ops.Get)}
        # A loop's state and its output share their sources, and must get a companion together.
        flows = self.aliases.flows
        channels = {flows[x].sources for x in self.marked if x in flows}
        for x, flow in flows.items():
            if self._is_followed_list(x):
                self.companions[x] = Param(_like(x))
            elif flow.sources in channels:
                self.companions[x] = Param(_like(x), low=0, high=self.greatest)
        self.companions.update(
            (x, self.made(x)) for x in self.graph.body.params if x in self.marked
        )

    def made(self, x: Value) -> Value:
        return from_size(self.own(x))

    def is_list_of_arrays(self, x: Value) -> bool:
        return x.type.nesting > 0 and x.type.is_reference

    def of(self, x: Value) -> Size:
        return as_size(self.companion(x))

    def companion(self, x: Value) -> Value:
        return self.companions.get(x, from_size(0))

    def _is_followed_list(self, x: Value) -> bool:
        """Such a list has a second beside it, of its items' companions."""
        return self.is_list_of_arrays(x) and (x.dtype, x.ndim) in self._listed

    def _sent(self, values: Sequence[Value], receivers: Sequence[Value]) -> list[Value]:
        """The companions of those values whose receivers have one."""
        return [self.companion(x) for x, to in zip(values, receivers) if to in self.companions]

    def _receive(self, params: list[Param]) -> None:
        params += [x for x in map(self.companions.get, params) if isinstance(x, Param)]

    def visit(self, node: Node) -> None:
        if isinstance(node, ops.Recursive):
            self._recursions[node.itself] = node
        self.keep(node)
        if isinstance(node, ops.Cond | ops.Loop | ops.Recursive | ops.Recurse):
            self._control(node)
        elif isinstance(node, ops.Put | ops.Get) and node.items in self.companions:
            items = self.companions[node.items]
            if isinstance(node, ops.Put):
                emit(ops.Put(items, node.position, self.companion(node.item)))
            else:
                greatest = None if node.type.nesting else self.greatest
                self.companions[node] = emit(ops.Get(items, node.position, _like(node), greatest))
        elif self._is_followed_list(node):
            item = Type(INT, nesting=node.type.nesting - 1)
            is_new = isinstance(node, ops.NewList)
            self.companions[node] = emit(
                ops.NewList(item) if is_new else ops.Undefined(_like(node))
            )
        elif node in self.marked:
            donors = self.donors(node)
            self.companions[node] = self.companion(*donors) if donors else self.made(node)

    def _control(self, node: ops.Cond | ops.Loop | ops.Recursive | ops.Recurse) -> None:
        for region in node.regions:
            passed = node.following if isinstance(node, ops.Loop) else region.results
            region.results += self._sent(passed, node.given)
        self._receive(node.given)
        if isinstance(node, ops.Loop):
            more = self._sent(node.initial, node.state)
            self._receive(node.body.params)
            node.update(initial=(*node.initial, *more), folds=(*node.folds, *[None] * len(more)))
        elif not isinstance(node, ops.Cond):
            owner = self._recursions[node.target] if isinstance(node, ops.Recurse) else node
            more = self._sent(node.inputs, owner.body.params[1:])
            if node is owner:
                self._receive(owner.body.params)
            node.update(inputs=(*node.inputs, *more))


def _like(x: Value) -> Type:
    return Type(INT, nesting=x.type.nesting)
