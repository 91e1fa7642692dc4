"""Nodes that staging leaves for `autograd`, which takes them out before the graph is compiled."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from contextlib import contextmanager

from ... import ops
from ...graph import Graph, Node, Region, Value, as_size, current, emit, regions_in, walk
from ...rewrite.aliasing import root
from ...staging.state import stager
from ..marks import Sources
from ..trials import Rehearsal


class Recorded(Node):
    """A call that autograd would record."""

    rehearsal: Rehearsal
    results: tuple[Value, ...]
    nodes: list[Node]  # those that write, if it works in place


class SiblingWritten(Node):
    """Autograd forbids this to one of the views from `chunk` or the like, if it has a gradient."""

    target: Value


def check_siblings(graph: Graph, watched: Iterable[Value], varying: set[Value]) -> None:
    if any(
        isinstance(x, SiblingWritten) and root(x.target) in varying for x in walk(graph.body.nodes)
    ):
        _SiblingChecks(graph, dict.fromkeys(watched, 1)).add_to_graph()
    take_out(graph, SiblingWritten)


class _SiblingChecks(Sources):
    def operate(self, node: Node) -> None:
        super().operate(node)
        if isinstance(node, SiblingWritten):
            requires_grad = as_size(emit(ops.Load(self.companion(node.target), ())))
            message = "one of several views that a function gave is being modified inplace"
            ops.check(1 - requires_grad, RuntimeError, message)


class ForGradients(ops.Cond):
    """Work that changes no value, and that only the pullback keeps."""


@contextmanager
def for_gradients() -> Iterator[None]:
    if current().derivative_depth:
        yield
        return
    with current().inside(Region()) as region:
        yield
    if not stager().outside.source:
        emit(ForGradients(1, region, Region(), given=[]))


def take_out(graph: Graph, kind: type | tuple[type, ...], but: Iterable[Node] = ()) -> None:
    kept = set(but)
    for region in [graph.body, *regions_in(graph.body.nodes)]:
        region.nodes = [x for x in region.nodes if x in kept or not isinstance(x, kind)]
