"""Watching rewrites as they run."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from contextvars import ContextVar
from typing import Any, NamedTuple, Self

from ..graph import Graph, Node, Value
from ..structs import Struct

APPROXIMATE = frozenset(["stabilize", "fast_math"])  # the tags of rewrites that change answers


class Entry(NamedTuple):
    """A rewrite as it is registered."""

    name: str
    rewrite: Any
    tags: frozenset[str]

    @property
    def is_builtin(self) -> bool:
        return getattr(self.rewrite, "__module__", "").startswith("numstage.")

    @property
    def is_approximate(self) -> bool:
        return not APPROXIMATE.isdisjoint(self.tags)


observers: ContextVar[tuple[Observer, ...]] = ContextVar("observers", default=())


class Observer:
    """Is told of the rewrites that this thread runs within a `with` block."""

    def __enter__(self) -> Self:
        observers.set((*observers.get(), self))
        return self

    def __exit__(self, *error: object) -> None:
        observers.set(observers.get()[:-1])

    def attempted(self, entry: Entry, seconds: float, made: int | None) -> None:
        """`made` counts the new nodes, and is None if the rewrite did not apply."""

    def replaced(self, entry: Entry, node: Node, values: Sequence[Value]) -> None:
        """The nodes of these values have just been emitted, where `node` used to be."""

    def passed(self, entries: Sequence[Entry], graph: Graph) -> None:
        """One pass over the graph has ended, in which these rewrites may have changed it."""


class Tally(Struct):
    attempts: int = 0
    hits: int = 0
    seconds: float = 0.0
    nodes: int = 0


class Profile(Observer):
    """Each rewrite's attempts, hits, time and nodes made."""

    def __init__(self) -> None:
        self.rules: dict[str, Tally] = defaultdict(Tally)

    def attempted(self, entry: Entry, seconds: float, made: int | None) -> None:
        tally = self.rules[entry.name]
        tally.attempts += 1
        tally.hits += made is not None
        tally.seconds += seconds
        tally.nodes += made or 0

    def __str__(self) -> str:
        width = max(map(len, ["rewrite", *self.rules]))
        rows = [
            f"{name:{width}} {x.attempts:9} {x.hits:6} {x.nodes:6} {1000 * x.seconds:8.2f}"
            for name, x in sorted(self.rules.items(), key=lambda item: -item[1].seconds)
        ]
        return "\n".join([f"{'rewrite':{width}}  attempts   hits  nodes       ms", *rows])
