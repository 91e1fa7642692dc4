"""Nodes that staging leaves for `autograd`, which takes them out before the graph is compiled."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from contextlib import contextmanager

from ... import ops
from ...graph import Graph, Node, Region, Value, current, emit, regions_in
from ...library import Traced
from ...library.creation import asarray
from ...staging.state import stager
from ...staging.tensors import without_gradient
from ..trials import Rehearsal


class Recorded(Node):
    """A call that autograd would record."""

    rehearsal: Rehearsal
    results: tuple[Value, ...]
    nodes: list[Node]  # those that write, if it works in place


class Hollow(Node):
    """`target` requires gradients if `cause` does, but gives it none: not even zeros."""

    target: Value
    cause: Value

    def writes(self) -> tuple[Value, ...]:
        return (self.target,)


def hollow(result: Traced, cause: Traced) -> Traced:
    constant = asarray(without_gradient(result)).copy()
    if not (current().derivative_depth or stager().outside.source):
        emit(Hollow(constant.value, cause.value))
    return constant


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
