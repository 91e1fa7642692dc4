"""The rewrites in the order that they run, and the modes that choose among them."""

from __future__ import annotations

import copy
from typing import Any, Self

from . import rewrite
from .autodiff import copy_at_edges, differentiate
from .graph import Graph
from .rewrite import Rewrite, SequenceDB, optdb, rules
from .rewrite.database import Query
from .rewrite.drivers import InOrder
from .rewrite.observers import Entry
from .settings import suggestion

PRESETS = ("fast_run", "fast_compile")


class _Differentiation(SequenceDB):
    """Takes derivatives whatever the query. Its entries tidy up after each backward sweep."""

    def _combine(self, chosen: list[Entry]) -> Rewrite:
        return _Differentiate(chosen)


class _Differentiate(InOrder):
    def __call__(self, graph: Graph) -> bool:
        differentiate(graph, super().__call__)
        return False


def _place(graph: Graph) -> None:
    from .cuda.placement import place  # here, because few programs use a GPU

    place(graph)


_differentiation = _Differentiation()
_STAGES: list[tuple[Any, ...]] = [
    ("useless", rules.useless),
    ("control", rewrite.simplify_control, *PRESETS),
    ("counters", rewrite.bound_counters, *PRESETS),
    ("masks", rewrite.select_under_masks, "fast_run"),  # while their loops are as they were made
    ("canonicalize", rules.canonicalize),
    ("merge", rewrite.MergeOptimizer(), *PRESETS),
    ("selects", rewrite.simplify_control, "fast_run"),  # Branches have lost checks and loads.
    ("stabilize", rules.stabilize),  # after merging, which shows that two terms are the same
    ("differentiate", _differentiation),  # of the simplest and most stable forms
    ("fast_math", rules.fast_math),
    ("specialize", rules.specialize),
    ("hoist", rewrite.hoist_invariants, "fast_run"),  # before fusion buries them in larger loops
    ("cleanup", rewrite.remove_dead_code, *PRESETS),
    ("placement", _place, "gpu"),
]
for _stage in _STAGES:
    optdb.register(*_stage)
    if _stage[0] in ("useless", "canonicalize", "selects", "merge", "cleanup"):
        _differentiation.register(*_stage)


class Mode:
    """Which rewrites a function gets: a preset from `optdb`, or one rewrite in their place."""

    def __init__(self, optimizer: str | Rewrite = "fast_run") -> None:
        if isinstance(optimizer, str) and optimizer not in PRESETS:
            raise ValueError(f"unknown preset {optimizer!r}{suggestion(optimizer, PRESETS)}")
        if not (isinstance(optimizer, str) or callable(optimizer)):
            raise TypeError("the optimizer is a preset's name, or the result of a `query`")
        self.optimizer = None if isinstance(optimizer, str) else optimizer
        self.terms: tuple[str, ...] = (f"+{optimizer}",) if isinstance(optimizer, str) else ()

    def including(self, *tags: str) -> Self:
        return self._with("+", tags)

    def excluding(self, *tags: str) -> Self:
        return self._with("-", tags)

    def requiring(self, *tags: str) -> Self:
        return self._with("&", tags)

    def _with(self, sign: str, tags: tuple[str, ...]) -> Self:
        terms = [sign + tag for tag in tags]
        optdb.check_terms(terms)
        undone = [f"-{tag}" for tag in tags] if sign == "+" else []
        mode = copy.copy(self)
        mode.terms = (*(term for term in self.terms if term not in undone), *terms)
        return mode

    @property
    def cache_key(self) -> str | None:
        """Names the rewrites that would run now. None if any is the user's, and so may change."""
        query = Query(self.terms)
        chosen = [entry for entry in optdb.leaves() if query.matches(entry.tags)]
        if self.optimizer or not all(entry.is_builtin for entry in chosen):
            return None
        return " ".join(entry.name for entry in chosen)

    def rewrite(self, graph: Graph) -> None:
        """Take a specialised graph to where it can be lowered to loops."""
        prepare(graph)
        self.optimise(graph)

    def optimise(self, graph: Graph) -> None:
        if self.optimizer:
            chosen = InOrder([Entry(_name(self.optimizer), self.optimizer, frozenset())])
            chosen(graph)
            differentiate(graph, chosen)
        optdb.select(Query(self.terms))(graph)

    def __repr__(self) -> str:
        parts = [*([_name(self.optimizer)] if self.optimizer else []), *self.terms]
        return f"<{type(self).__name__} {' '.join(parts)}>"


def prepare(graph: Graph) -> None:
    """What every mode does first. No rewrite is sound before this."""
    rewrite.remove_dead_code(graph)  # Every temporary in a loop is staged as state.
    rewrite.settle_layout_checks(graph)
    copy_at_edges(graph)
    # These come before anything takes two equal arrays for one.
    rewrite.follow_columns(graph)
    rewrite.stream_overlaps(graph)
    rewrite.separate_references(graph)
    rewrite.settle_reshapes(graph)
    rewrite.settle_objects(graph)


def _name(optimizer: Rewrite) -> str:
    return getattr(optimizer, "__name__", type(optimizer).__name__)
