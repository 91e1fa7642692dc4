"""Graph to graph. `optdb` holds the stages, in the order that `modes` gives them.

local, database, drivers, observers         rules, how they are chosen, run and watched
rules                                       the stages that hold the built-in rules
structure, algebra, stability, fast_math    those rules
the rest                                    passes over a whole graph
"""

from . import structure  # noqa: F401  # isort: skip  # first: folding comes before algebra
from . import algebra, fast_math, stability  # noqa: F401
from .aliasing import Aliases
from .branches import simplify_control
from .columns import follow_columns
from .counters import bound_counters
from .database import EquilibriumDB, LocalGroupDB, SequenceDB, TopoDB
from .dead_code import remove_dead_code
from .drivers import Rewrite, RewriteWarning
from .hoist import hoist_invariants
from .layout_checks import settle_layout_checks
from .local import local_optimizer
from .masks import select_under_masks
from .merge import MergeOptimizer
from .objects import settle_objects
from .observers import Profile
from .references import separate_references
from .reshapes import settle_reshapes
from .rules import canonicalize
from .specialise import specialise
from .streams import stream_overlaps

__all__ = [
    "Aliases",
    "EquilibriumDB",
    "LocalGroupDB",
    "MergeOptimizer",
    "Profile",
    "Rewrite",
    "RewriteWarning",
    "SequenceDB",
    "TopoDB",
    "bound_counters",
    "builtin_rules",
    "canonicalize",
    "follow_columns",
    "hoist_invariants",
    "local_optimizer",
    "optdb",
    "remove_dead_code",
    "select_under_masks",
    "separate_references",
    "settle_layout_checks",
    "settle_objects",
    "settle_reshapes",
    "simplify_control",
    "specialise",
    "stream_overlaps",
]

optdb = SequenceDB()
# Chosen before a user can add to them: loops are tidied by the built-in rules alone.
builtin_rules = canonicalize.query("+fast_run")
