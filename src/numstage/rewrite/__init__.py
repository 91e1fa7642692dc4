"""Graph to graph. `optdb` holds every rewrite, in the order that `pipeline` gives them."""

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
    "bound_counters",
    "canonicalize",
    "find_references",
    "hoist_invariants",
    "local_optimizer",
    "optdb",
    "remove_dead_code",
    "simplify_control",
    "specialise",
]

canonicalize = EquilibriumDB()
for _rule in rules.RULES:
    canonicalize.register(_rule.__name__, _rule, "fast_run", "simplify")

optdb = SequenceDB()
