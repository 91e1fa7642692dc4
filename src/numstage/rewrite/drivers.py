"""The ways to run rewrites: local rules in one walk, a whole-graph rewrite, and a fixed point."""

from __future__ import annotations

import warnings
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from time import perf_counter
from typing import NoReturn, TypeAlias

from ..errors import StagingError
from ..graph import Editor, Graph, Node, Value, verify, walk
from ..settings import config
from .local import LocalRule, operation
from .observers import Entry, Observer, Profile, observers
from .references import separate_references

Rewrite: TypeAlias = Callable[[Graph], object]  # changes a graph in place, and may say if it did
FailureCallback: TypeAlias = Callable[[Exception, str, Node | None], object]

_MOST_TURNS = 50  # rewrites of rewrites, or rounds, before it counts as a cycle


class RewriteWarning(UserWarning):
    """A rewrite failed, and was skipped."""


def report_failure(error: Exception, name: str, node: Node | None) -> None:
    if config.on_opt_error == "raise":
        place = f", at\n{node.source}" if node and node.source else ""
        error.add_note(f"in the rewrite {name}{place}")
        raise error
    if config.on_opt_error == "warn":
        reason = error.reason if isinstance(error, StagingError) else str(error).partition("\n")[0]
        message = f"skipped the rewrite {name}: {type(error).__name__}: {reason}"
        warnings.warn(message, RewriteWarning, stacklevel=1)


def _report_cycle(names: Iterable[str]) -> NoReturn:
    cycle = [name for name, count in Counter(names).items() if count > 2]
    raise RuntimeError(f"these rewrites never come to rest: {', '.join(cycle)}")


class Walk:
    """Offers each node, in program order, to its rules until one applies.

    If it `revisits`, new nodes get their turn at once. One walk then reaches a fixed point,
    because a rule looks only at a node and at what it is made of, which is settled.
    """

    def __init__(
        self,
        entries: Iterable[Entry],
        revisits: bool,
        on_failure: FailureCallback = report_failure,
        profile: Profile | None = None,
    ) -> None:
        self.entries, self.revisits = list(entries), revisits
        self.on_failure, self.profile = on_failure, profile
        self._by_kind: dict[tuple[type, str], list[Entry]] = {}
        self._by_track: dict[type | str, list[int]] = defaultdict(list)
        for position, entry in enumerate(self.entries):
            for track in entry.rewrite.tracks:
                self._by_track[track].append(position)

    def rules_for(self, node: Node) -> list[Entry]:
        kind = (type(node), operation(node))
        if kind not in self._by_kind:
            positions = {k for track in kind for k in self._by_track.get(track, ())}
            self._by_kind[kind] = [self.entries[k] for k in sorted(positions)]
        return self._by_kind[kind]

    def __call__(self, graph: Graph) -> bool:
        if not self.entries:
            return False
        applied: list[str] = []
        for _ in range(_MOST_TURNS):
            walker = _Walker(graph, self)
            walker.run()
            if walker.has_made_writes:
                separate_references(graph)
            for observer in walker.observers if walker.applied else ():
                observer.passed(list(walker.applied.values()), graph)
            applied += walker.applied
            if not (walker.has_made_writes and self.revisits):
                return bool(applied)
        _report_cycle(applied)


class _Walker(Editor):
    def __init__(self, graph: Graph, plan: Walk) -> None:
        super().__init__(graph)
        self.plan = plan
        self.observers = (*observers.get(), *([plan.profile] if plan.profile else []))
        self.applied: dict[str, Entry] = {}
        self.failed: set[str] = set()
        self.under_way: list[str] = []
        self.has_made_writes = False

    def visit(self, node: Node) -> None:
        nodes = self.builder.region.nodes
        first = len(nodes)
        for entry in self.plan.rules_for(node):
            start = perf_counter() if self.observers else 0
            values = self._attempt(entry, node)
            made = nodes[first:]
            del nodes[first:]
            for observer in self.observers:
                count = None if values is None else len(made)
                observer.attempted(entry, perf_counter() - start, count)
            if values is not None:
                self._apply(entry, node, made, values)
                return
        self.keep(node)

    def _attempt(self, entry: Entry, node: Node) -> Sequence[Value] | None:
        try:
            return entry.rewrite(self.graph, node)
        except Exception as error:
            if entry.name not in self.failed:
                self.failed.add(entry.name)
                self.plan.on_failure(error, entry.name, node)
            return None

    def _apply(self, entry: Entry, node: Node, made: list[Node], values: Sequence[Value]) -> None:
        self.applied[entry.name] = entry
        # NumPy code writes to values, which rules must not see until they are made references.
        writes = not entry.rewrite.primitives and any(x.writes() for x in walk(made))
        self.has_made_writes |= writes
        if writes or not self.plan.revisits:
            self.builder.region.nodes += made
        else:
            self.under_way.append(entry.name)
            if len(self.under_way) > _MOST_TURNS:
                _report_cycle(self.under_way)
            self.nodes(made)
            self.under_way.pop()
        values = self.change(list(values))
        for observer in self.observers:
            observer.replaced(entry, node, values)
        self.replace(node, values)


def as_rewrite(entry: Entry) -> Rewrite:
    if isinstance(entry.rewrite, LocalRule):
        return Walk([entry], revisits=False)
    if isinstance(entry.rewrite, Walk | InOrder | Equilibrium):
        return entry.rewrite
    return lambda graph: _run_whole(entry, graph)


def _run_whole(entry: Entry, graph: Graph) -> bool:
    if entry.is_builtin and not observers.get():
        return bool(entry.rewrite(graph))
    before, start = set(walk(graph.body.nodes)), perf_counter()
    has_changed = entry.rewrite(graph) if entry.is_builtin else _run_or_undo(entry, graph)
    seconds, after = perf_counter() - start, set(walk(graph.body.nodes))
    has_changed = has_changed is not False and bool(has_changed or before != after)
    for observer in observers.get():
        observer.attempted(entry, seconds, len(after - before) if has_changed else None)
        observer.passed([entry], graph)
    return has_changed


def _run_or_undo(entry: Entry, graph: Graph) -> object:
    saved = graph.copy()
    try:
        has_changed = entry.rewrite(graph)
        verify(graph)
        for old, new in zip(saved.body.results, graph.body.results, strict=True):
            if (old.dtype, old.ndim) != (new.dtype, new.ndim):
                raise TypeError(f"the rewrite {entry.name} changed the dtype or rank of a result")
    except Exception as error:
        graph.body = saved.body
        report_failure(error, entry.name, None)
        return False
    return has_changed


class InOrder:
    def __init__(self, entries: Iterable[Entry]) -> None:
        self.steps = list(map(as_rewrite, entries))

    def __call__(self, graph: Graph) -> bool:
        changes = [step(graph) for step in self.steps]
        return any(changes)


class _Hits(Observer):
    def __init__(self) -> None:
        self.names: list[str] = []

    def attempted(self, entry: Entry, seconds: float, made: int | None) -> None:
        self.names += [] if made is None else [entry.name]


class Equilibrium:
    """Rounds of `rules` and `others`, each followed by `cleanup`, until none of them applies."""

    def __init__(self, rules: Walk, others: InOrder, cleanup: InOrder, final: InOrder) -> None:
        self.rules, self.others, self.cleanup, self.final = rules, others, cleanup, final

    def __call__(self, graph: Graph) -> bool:
        has_changed = self._round(graph)
        if has_changed and (self.others.steps or self.cleanup.steps or not self.rules.revisits):
            self._settle(graph)
        return self.final(graph) or has_changed

    def _settle(self, graph: Graph) -> None:
        # Rules that breed nodes would fill memory long before the last round.
        most_nodes = _MOST_TURNS * (_size(graph) + 1)
        with _Hits() as hits:
            for _ in range(_MOST_TURNS):
                if not self._round(graph):
                    return
                if _size(graph) > most_nodes:
                    break
        _report_cycle(hits.names)

    def _round(self, graph: Graph) -> bool:
        changes = [step(graph) for step in (self.rules, self.others, self.cleanup)]
        return any(changes)


def _size(graph: Graph) -> int:
    return sum(1 for _ in walk(graph.body.nodes))
