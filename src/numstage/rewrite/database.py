"""Named, tagged rewrites, and the two ways to run a set of them."""

from __future__ import annotations

import difflib
import functools
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from typing import Any, TypeAlias

from .. import ops
from ..graph import Editor, Graph, Node, Region, Value

Rewrite: TypeAlias = Callable[[Graph], object]  # changes a graph in place
Replacement: TypeAlias = Sequence[Value] | None


class LocalRule:
    """`function(graph, node)` emits nodes and gives the values to stand for `node`, or None."""

    __name__: str

    def __init__(
        self, function: Callable[[Graph, Any], Replacement], tracks: Iterable[Any]
    ) -> None:
        functools.update_wrapper(self, function)  # type: ignore[arg-type]
        self.function = function
        self.tracks = [op if isinstance(op, (type, str)) else op.__name__ for op in tracks]


def local_optimizer(
    tracks: Iterable[Any],
) -> Callable[[Callable[[Graph, Any], Replacement]], LocalRule]:
    """Make a rule for the nodes of these classes, or for the maps of these NumPy functions."""
    return lambda function: LocalRule(function, tracks)


class Database:
    def __init__(self) -> None:
        self.entries: dict[str, tuple[Any, frozenset[str]]] = {}

    def register(self, name: str, rewrite: Any, *tags: str) -> None:
        if name in self.entries:
            raise ValueError(f"a rewrite named {name!r} is already registered")
        self.entries[name] = (rewrite, frozenset((name, *tags)))

    def __getitem__(self, name: str) -> Any:
        return self.entries[name][0]

    def tags(self) -> set[str]:
        inner = (x.tags() for x, _ in self.entries.values() if isinstance(x, Database))
        return set().union(*(tags for _, tags in self.entries.values()), *inner)

    def query(self, *terms: str) -> Rewrite:
        """The entries that have some `+tag`, every `&tag` and no `-tag`, as one rewrite."""
        known = self.tags()
        for term in terms:
            if term[:1] not in ("+", "-", "&") or term[1:] not in known:
                near = difflib.get_close_matches(term.lstrip("+-&"), known, n=1)
                raise ValueError(
                    f"unknown term {term!r}" + ((near and f": is '+{near[0]}' meant?") or "")
                )
        return self._select(*({term[1:] for term in terms if term[0] == sign} for sign in "+&-"))

    def _select(self, some: set[str], every: set[str], none: set[str]) -> Rewrite:
        chosen = []
        for rewrite, tags in self.entries.values():
            if isinstance(rewrite, Database):
                if not tags & none:
                    chosen.append(rewrite._select(some, every, none))
            elif tags & some and tags >= every and not tags & none:
                chosen.append(rewrite)
        return self._combine(chosen)

    def _combine(self, rewrites: list[Any]) -> Rewrite:
        raise NotImplementedError


class SequenceDB(Database):
    """Runs its rewrites once each, in the order that they were registered."""

    def _combine(self, rewrites: list[Rewrite]) -> Rewrite:
        return lambda graph: [rewrite(graph) for rewrite in rewrites]


class EquilibriumDB(Database):
    """Runs its local rules until none of them applies."""

    def _combine(self, rewrites: list[LocalRule]) -> Rewrite:
        by_op: dict[Any, list[LocalRule]] = {}
        for rule in rewrites:
            for op in rule.tracks:
                by_op.setdefault(op, []).append(rule)
        return lambda graph: _Equilibrium(graph, by_op).run()


class _Equilibrium(Editor):
    """One pass is enough: rules look at operands, which are settled, and new nodes get a turn."""

    DEEPEST = 50

    def __init__(self, graph: Graph, by_op: dict[Any, list[LocalRule]]) -> None:
        super().__init__(graph)
        self.by_op = by_op
        self.under_way: list[str] = []

    def visit(self, node: Node) -> None:
        rules = self.by_op.get(type(node), [])
        if isinstance(node, ops.Map):
            rules = rules + self.by_op.get(node.function, [])
        for rule in rules:
            with self.builder.inside(Region()) as made:
                values = rule.function(self.graph, node)
            if values is not None:
                self._apply(rule, node, made, values)
                return
        self.keep(node)

    def _apply(self, rule: LocalRule, node: Node, made: Region, values: Sequence[Value]) -> None:
        if any(
            (new.dtype, new.ndim) != (old.dtype, old.ndim) for new, old in zip(values, node.outputs)
        ):
            raise TypeError(f"the rewrite {rule.__name__} changed a dtype or a rank")
        self.under_way.append(rule.__name__)
        if len(self.under_way) > self.DEEPEST:
            cycle = [name for name, count in Counter(self.under_way).items() if count > 2]
            raise RuntimeError(f"these rewrites undo one another: {', '.join(cycle)}")
        self.nodes(made.nodes)
        self.under_way.pop()
        self.replace(node, self.change(list(values)))
