"""The rewrites in the order that they run, and the modes that choose among them."""

from __future__ import annotations

from typing import Any

from . import rewrite
from .autodiff import differentiate
from .graph import Graph
from .rewrite import optdb


def _simplify(graph: Graph) -> None:
    optdb.query("+simplify")(graph)


_PIPELINE: list[tuple[Any, ...]] = [
    ("useless", rewrite.remove_dead_code),  # first: every temporary in a loop is staged as state
    ("references", rewrite.find_references),  # before anything takes two equal arrays for one
    ("control", rewrite.simplify_control),
    ("counters", rewrite.bound_counters),
    ("canonicalize", rewrite.canonicalize, "simplify"),
    ("selects", rewrite.simplify_control, "simplify"),  # for branches that have lost their checks
    ("merge", rewrite.MergeOptimizer(), "simplify"),
    ("differentiate", lambda graph: differentiate(graph, _simplify)),  # of the simplest forms
    ("hoist", rewrite.hoist_invariants),  # before fusion buries them in larger loops
    ("cleanup", rewrite.remove_dead_code, "simplify"),
]
for _name, _rewrite, *_tags in _PIPELINE:
    optdb.register(_name, _rewrite, "fast_run", *_tags)


class Mode:
    def rewrite(self, graph: Graph) -> None:
        """Take a specialised graph to where it can be lowered to loops."""
        optdb.query("+fast_run")(graph)
