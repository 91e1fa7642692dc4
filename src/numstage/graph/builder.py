"""Where new nodes go."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TypeVar

from ..errors import Source, StagingError
from ..structs import Struct
from .facts import Facts
from .nodes import Node, Region

N = TypeVar("N", bound=Node)


class Exporting(Struct):
    """What staging must know, and what it finds out, when another framework will run the graph."""

    has_fixed_shapes: bool
    dropped_rule: Source | None = None  # a call of a `custom_vjp`, which that framework cannot see


class Builder:
    """Appends nodes to the innermost open region, marked with the line that they come from."""

    def __init__(self, facts: Facts, locate: Callable[[], Source | None] | None = None) -> None:
        self.facts = facts
        self.region = Region()
        self.source: Source | None = None
        self.derivative_depth = 0  # how many derivatives will be taken of the new nodes
        self.is_abstract = False  # whether only types are wanted, of arrays that may be huge
        self.exporting: Exporting | None = None
        self.locate = locate or (lambda: self.source)

    @contextmanager
    def inside(self, region: Region) -> Iterator[Region]:
        outer, self.region = self.region, region
        try:
            yield region
        finally:
            self.region = outer


_current: ContextVar[Builder] = ContextVar("builder")


def current() -> Builder:
    try:
        return _current.get()
    except LookupError:
        raise StagingError("a staged value was used after its function was compiled") from None


@contextmanager
def building(builder: Builder) -> Iterator[Builder]:
    token = _current.set(builder)
    try:
        yield builder
    finally:
        _current.reset(token)


def emit(node: N) -> N:
    builder = current()
    node.source = node.source or builder.locate()
    builder.region.nodes.append(node)
    return node
