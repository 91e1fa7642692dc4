"""Take out a first trip that differs from all the rest, such as one that turns 0 into an array.

    total = 0                            total = 0 + x[0]
    for row in x:               =>       for row in x[1:]:
        total = total + row                  total = total + row

Every use of such a variable is a branch on what it holds, and arrays do not fuse across branches.
"""

from __future__ import annotations

from collections.abc import Container, Sequence

from .. import ops
from ..graph import Editor, Graph, Node, Substitution, Value, emit, from_size, values_in, walk

_LARGEST_BODY = 400  # nodes


def peel_first_trips(graph: Graph) -> bool:
    chosen: set[Node] = set()
    for node in reversed(list(walk(graph.body.nodes))):  # inner loops first
        if _begins_differently(node, chosen):
            chosen.add(node)
    return bool(chosen) and _Peeler(graph, chosen).run()


def _begins_differently(loop: Node, peeled: Container[Node]) -> bool:
    if not isinstance(loop, ops.Loop) or loop.is_library or loop.trips is None:
        return False
    settling = {
        state
        for first, state, following in zip(loop.initial, loop.state, loop.following)
        if first != following and not values_in([first, following])
    }
    inside = list(walk(loop.body.nodes)) if settling else []
    branches = (x for x in inside if isinstance(x, ops.Cond) and x.uses <= settling)
    return (
        any(not x.type.is_scalar for branch in branches for x in branch.given)
        and len(inside) <= _LARGEST_BODY
        and not any(x in peeled for x in inside)  # or else a nest would double at every level
    )


class _Peeler(Editor):
    def __init__(self, graph: Graph, chosen: set[Node]) -> None:
        super().__init__(graph)
        self.chosen = chosen

    def visit(self, node: Node) -> None:
        if not (isinstance(node, ops.Loop) and node in self.chosen):
            self.keep(node)
            return
        self.has_changed = True
        self.region(node.body)
        ops.unless_empty(node, lambda: _first_and_rest(node))


def _first_and_rest(loop: ops.Loop) -> Sequence[Value]:
    first = Substitution([(loop.index, from_size(loop.start)), *zip(loop.state, loop.initial)])
    for node in loop.body.nodes:
        emit(node.copy(first))
    loop.update(start=loop.start + 1, initial=tuple(first(loop.following)))
    return emit(loop).given
