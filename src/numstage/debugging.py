"""`DebugMode`: at every call, check the rewrites and the native code on that call's own values.

While it compiles, it keeps a copy of the graph after each pass. In the copy, a `Claim` stands
wherever a local rule replaced a node, and compares the two when it is evaluated. Passes over the
whole graph, and at last the machine code, are judged by the outcome of the call.
"""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from contextlib import suppress
from functools import cached_property
from typing import Any

import numpy as np

from . import ops
from .autodiff import differentiate
from .errors import Source
from .graph import Evaluator, Graph, Node, Region, Value, emit, regions_in, show, verify, walk
from .modes import Mode, prepare
from .replay import Call, Fault, Jittered, Outcome, Replay, Unrecorded, numbers, record
from .rewrite import Rewrite
from .rewrite.observers import Entry, Observer
from .settings import config

_ULPS = 16  # that a rule which keeps the answer may be off by
_APPROXIMATE = 0.05  # how far the form that a `stabilize` rule replaces may have gone astray
_TRIALS, _MARGIN = 4, 16  # runs with other roundings, and how many times their spread is allowed


class BadOptimization(Fault):
    """The rewrite named `reason` turned the value `old` into `new`."""

    __module__ = "numstage"

    def __init__(self, reason: str, old: Any, new: Any, at: Source | None, what: str) -> None:
        super().__init__(reason, old, new, at, what)
        self.reason, self.old, self.new, self.at, self.what = reason, old, new, at, what

    def __str__(self) -> str:
        with np.printoptions(threshold=12, floatmode="unique"):
            values = [f"  before: {self.old}", f"  after:  {self.new}"]
        place = [str(self.at)] if self.at else []
        return "\n".join([f"{self.reason} changed {self.what}", *place, *values])


class StochasticOrder(Fault):
    """Rewriting the same graph twice gave two results."""

    __module__ = "numstage"


class DebugMode(Mode):
    """A mode that checks its own work, at the speed of an interpreter.

    It rewrites each graph `stability_patience` times. `check_native` compares the machine code
    with the evaluator, and `check_finite` finds where a NaN or infinity in the outcome arose.
    """

    def __init__(
        self,
        optimizer: str | Rewrite = "fast_run",
        stability_patience: int = 2,
        check_native: bool = True,
        check_finite: bool = False,
    ) -> None:
        super().__init__(optimizer)
        if stability_patience < 1:
            raise ValueError("stability_patience must be at least 1")
        self.stability_patience = stability_patience
        self.check_native, self.check_finite = check_native, check_finite

    @property
    def cache_key(self) -> None:
        return None

    def rewrite(self, graph: Graph) -> None:
        prepare(graph)
        others = [graph.copy() for _ in range(self.stability_patience - 1)]
        history = self._history_of(graph)
        for other in others:
            history.require_same(self._history_of(other))
        audit = _Audit(history.versions, self)
        record(graph, audit.on_entry, audit.on_exit)

    def _history_of(self, graph: Graph) -> _History:
        with config.change_flags(on_opt_error="raise"), _History(graph) as history:
            self.optimise(graph)
        history.versions.append(_Version([], graph))
        return history


class Claim(Node):
    """That `values` are what `original` would give, with `inputs` for the values that it `used`."""

    rule: Entry
    original: Node
    used: tuple[Any, ...]
    inputs: tuple[Value, ...]
    values: tuple[Value, ...]

    @property
    def is_ordered(self) -> bool:
        return True

    def reads(self) -> Sequence[Value]:
        return [x for x in self.inputs if x.type.is_reference]

    def evaluate(self, run: Evaluator) -> None:
        before, name = Evaluator(), self.rule.name
        before.contents = dict(zip(self.used, run(self.inputs)))
        try:
            expected = before.region(Region([], [self.original], list(self.original.outputs)))
        except Exception as error:
            raise BadOptimization(name, repr(error), "no error", self.source, "a check") from None
        for old, new in zip(numbers(expected), numbers(run(self.values))):
            if not (_is_near if self.rule.is_approximate else _is_same)(old, new):
                raise BadOptimization(name, old, new, self.source, "a value")


def _rounding(x: np.ndarray) -> Any:
    """How far rounding may move each element."""
    if x.dtype.kind not in "fc":
        return 0
    limits = np.finfo(x.dtype)
    return _ULPS * (limits.eps * np.where(np.isfinite(x), abs(x), 0) + limits.smallest_subnormal)


def _is_same(old: np.ndarray, new: np.ndarray) -> bool:
    if not _agree(old, new, _rounding(old)):
        return False
    zeros = (old == 0) & (new == 0)
    return old.dtype.kind != "f" or np.array_equal(np.signbit(old[zeros]), np.signbit(new[zeros]))


def _is_near(old: np.ndarray, new: np.ndarray) -> bool:
    """Such a rule is there to cure infinities and lost digits, so they do not count against it."""
    if old.dtype.kind not in "fc" or old.shape != new.shape:
        return _agree(old, new, 0)
    slack = _APPROXIMATE * abs(old) + np.sqrt(np.finfo(old.dtype).eps)
    return _agree(old, np.where(np.isfinite(old), new, old), slack)


def _agree(old: np.ndarray, new: np.ndarray, slack: Any) -> bool:
    if old.shape != new.shape:
        return False
    gap = _gap(old, new)
    return bool(np.all((gap == 0) | (gap <= slack)))


def _gap(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """How far apart elements are. NaN is equal to itself, and infinitely far from the rest."""
    is_equal = (a == b) | ((a != a) & (b != b))
    distance = abs(a - b) if a.dtype.kind in "fc" else np.maximum(abs(a * 1.0 - b), 1)
    return np.where(is_equal, 0, np.where(np.isnan(distance), np.inf, distance))


class _Version:
    """A graph as one pass left it."""

    def __init__(self, rewrites: Sequence[Entry], graph: Graph) -> None:
        self.rewrites, self.saved = rewrites, graph.copy()
        self.has_claims = any(isinstance(node, Claim) for node in walk(graph.body.nodes))

    @cached_property
    def graph(self) -> Graph:
        """With its derivatives taken, so that it can run."""
        graph = self.saved.copy()
        differentiate(graph, lambda graph: None)
        return graph


class _History(Observer):
    def __init__(self, graph: Graph) -> None:
        self.versions = [_Version([], graph)]
        self.hits: list[str] = []

    def attempted(self, entry: Entry, seconds: float, made: int | None) -> None:
        self.hits += [] if made is None else [entry.name]

    def replaced(self, entry: Entry, node: Node, values: Sequence[Value]) -> None:
        if not (node.regions or node.writes() or (node.is_ordered and node.outputs != (node,))):
            used = tuple(sorted(node.uses, key=lambda x: x.number))
            emit(Claim(entry, node, used, used, tuple(values))).source = node.source

    def passed(self, entries: Sequence[Entry], graph: Graph) -> None:
        self.versions.append(_Version(entries, graph))
        inner = regions_in(graph.body.nodes)
        for region in [graph.body, *inner]:
            region.nodes = [node for node in region.nodes if not isinstance(node, Claim)]
        verify(graph)

    def require_same(self, other: _History) -> None:
        for a, b in itertools.zip_longest(self.hits, other.hits, fillvalue="nothing"):
            if a != b:
                raise StochasticOrder(f"on one graph, {a} applied once where {b} did next time")
        if self._text != other._text:
            names = ", ".join(dict.fromkeys(self.hits))
            raise StochasticOrder(f"the same rewrites made two graphs from one: {names}")

    @cached_property
    def _text(self) -> str:
        return show(self.versions[-1].saved)


class _Audit:
    def __init__(self, versions: list[_Version], mode: DebugMode) -> None:
        self.versions, self.mode = versions, mode
        nodes = walk(versions[0].saved.body.nodes)
        self.has_derivatives = any(isinstance(node, ops.Pullback) for node in nodes)

    def on_entry(self, call: Call) -> None:
        """A graph without effects is checked at once, so a bad one never runs as native code."""
        with suppress(Unrecorded), np.errstate(all="ignore"):
            self._check_rewrites(call)

    def on_exit(self, call: Call, native: Outcome) -> None:
        try:
            with np.errstate(all="ignore"):
                if call.expected is None:
                    self._check_rewrites(call)
                if self.mode.check_native and call.expected:
                    self._compare(call, self.versions[-1], call.expected, native, "native code")
        except Unrecorded:
            names = self._names([x for version in self.versions for x in version.rewrites])
            raise BadOptimization(names, "more", len(call.effects), None, "the effects") from None

    def _check_rewrites(self, call: Call) -> None:
        outcomes = {x: Replay(call).outcome(x.graph) for x in self.versions if x.has_claims}
        first, last = self.versions[0], self.versions[-1]
        outcomes |= {x: Replay(call).outcome(x.graph) for x in (first, last)}
        if _difference(outcomes[first], outcomes[last], _roundings(outcomes[first])) is not None:
            outcomes |= {x: Replay(call).outcome(x.graph) for x in self.versions}
            for old, new in itertools.pairwise(self.versions):
                if not any(entry.is_approximate for entry in new.rewrites):
                    self._compare(
                        call, old, outcomes[old], outcomes[new], self._names(new.rewrites)
                    )
        if self.mode.check_finite and not all(map(_is_finite, numbers(outcomes[last].values))):
            search = _FirstNonFinite(call)
            search.outcome(last.graph)
            search.report()
        call.expected = outcomes[last]

    def _names(self, rewrites: Sequence[Entry]) -> str:
        return " or ".join(dict.fromkeys(entry.name for entry in rewrites)) or "differentiate"

    def _compare(self, call: Call, version: _Version, old: Outcome, new: Outcome, by: str) -> None:
        if new.error and not old.error:
            new.error.add_note(f"raised only after {by} had changed the graph")
            raise new.error
        slacks = _roundings(old)
        if _difference(old, new, slacks) is None:
            return
        if old.error:
            raise BadOptimization(by, repr(old.error), repr(new.error), None, "an error")
        for seed in range(_TRIALS):
            try:
                other = Jittered(call, seed, self.has_derivatives).outcome(version.graph)
            except Unrecorded:
                return  # Rounding alone changes the course of this call.
            pairs = list(zip(numbers(old.values), numbers(other.values)))
            if other.error or any(a.shape != b.shape for a, b in pairs):
                return
            slacks = [x + _MARGIN * _gap(*pair).max(initial=0) for x, pair in zip(slacks, pairs)]
        if (position := _difference(old, new, slacks)) is not None:
            what, at = _describe(version.graph, position)
            raise BadOptimization(by, old.values[position], new.values[position], at, what)


def _roundings(outcome: Outcome) -> list[Any]:
    return list(map(_rounding, numbers(outcome.values)))


def _difference(old: Outcome, new: Outcome, slacks: Sequence[Any]) -> int | None:
    """The position of the first value that is not within its slack."""
    if old.error or new.error:
        return None if type(old.error) is type(new.error) else 0
    for k, (a, b) in enumerate(zip(numbers(old.values), numbers(new.values), strict=True)):
        if old.values[k] is not None and not _agree(a, b, slacks[k]):
            return k
    return None


def _describe(graph: Graph, position: int) -> tuple[str, Source | None]:
    results, params = graph.body.results, graph.body.params
    if position < len(results):
        return f"result {position}", getattr(results[position], "source", None)
    name = params[position - len(results)].name
    return f"what the argument {name} holds afterwards" if name else "an argument", None


def _is_finite(x: np.ndarray) -> bool:
    return bool(np.isfinite(x).all())


class _FirstNonFinite(Replay):
    found: tuple[str, Source | None] | None = None

    def node(self, node: Node) -> Sequence[Any]:
        results = super().node(node)
        if not (self.found or node.regions or node.type.is_reference):
            fields = (x if isinstance(x, tuple) else (x,) for x in node.fields())
            operands = list(numbers([self(x) for xs in fields for x in xs if isinstance(x, Value)]))
            for x in numbers(results):
                if np.isnan(x).any() and not any(np.isnan(y).any() for y in operands):
                    self.found = ("a NaN", node.source)
                elif not _is_finite(x) and all(map(_is_finite, operands)):
                    self.found = ("an infinity", node.source)
        return results

    def report(self) -> None:
        if self.found:
            what, at = self.found
            raise FloatingPointError(f"{what} was first made here\n{at or ''}".rstrip())
