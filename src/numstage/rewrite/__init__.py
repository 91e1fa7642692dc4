"""Graph to graph. `optdb` holds every rewrite, and the list below is the order that they run in."""

from . import rules
from .aliasing import Aliases
from .branches import simplify_control
from .counters import bound_counters
from .database import EquilibriumDB, Rewrite, SequenceDB, local_optimizer
from .dead_code import remove_dead_code
from .hoist import hoist_invariants
from .merge import MergeOptimizer
from .references import find_references
from .specialise import specialise

__all__ = [
    "Aliases",
    "EquilibriumDB",
    "MergeOptimizer",
    "Rewrite",
    "SequenceDB",
    "hoist_invariants",
    "local_optimizer",
    "optdb",
    "remove_dead_code",
    "specialise",
]

canonicalize = EquilibriumDB()
for _rule in rules.RULES:
    canonicalize.register(_rule.__name__, _rule, "fast_run")

optdb = SequenceDB()
for _name, _rewrite in {
    "useless": remove_dead_code,  # first, since every temporary in a loop is staged as its state
    "references": find_references,  # before anything that takes two equal arrays for one
    "control": simplify_control,
    "counters": bound_counters,
    "canonicalize": canonicalize,
    "selects": simplify_control,  # again, for the branches that have lost their checks
    "merge": MergeOptimizer(),
    "hoist": hoist_invariants,  # before fusion buries them in larger loops
    "cleanup": remove_dead_code,
}.items():
    optdb.register(_name, _rewrite, "fast_run")
