"""From whole arrays to scheduled scalar loops, in the same kind of graph. Knows no LLVM.

Afterwards every array is in memory, only `Load`, `Store` and calls to tuned routines touch it, and
each loop says how many lanes it runs in and whether it may use threads.
"""

from ..graph import Graph
from ..rewrite import (
    MergeOptimizer,
    Rewrite,
    builtin_rules,
    hoist_invariants,
    remove_dead_code,
    simplify_control,
)
from .appends import postpone_appends
from .beginnings import peel_first_trips
from .collapse import collapse_nests
from .edges import peel_edges
from .epilogues import separate_epilogues
from .fills import drop_dead_fills
from .folds import find_folds
from .frames import fill_only_frames
from .fuse import fuse_loops
from .inductions import resolve_inductions
from .kernels import Kernel, kernels
from .last_uses import drop_overwritten_stores, spare_last_uses
from .layouts import turn_matrices
from .lower import lower_arrays
from .packing import pack_records
from .prefetch import prefetch_rows
from .products import expand_products
from .ranges import trust_index_ranges
from .rankings import sort_only_the_ends
from .records import join_record_stores
from .recurrences import carry_recurrences
from .schedule import schedule_loops
from .states import keep_state_in_place
from .swaps import swap_buffers
from .tables import tabulate_lists
from .unroll import unroll_short_loops
from .updates import group_updates
from .versions import version_checked_loops
from .wavefront import interleave_rows

__all__ = ["AFTER_PLACEMENT", "FOR_GRIDS", "PASSES", "Kernel", "kernels"]

_merge = MergeOptimizer()


def tidy(graph: Graph) -> None:
    for step in (_merge, hoist_invariants, drop_overwritten_stores, remove_dead_code):
        step(graph)


def begin_and_simplify(graph: Graph) -> None:
    if peel_first_trips(graph):
        simplify_control(graph)
        tidy(graph)


def keep_and_tidy(graph: Graph) -> None:
    """In one buffer, an update is overwritten by the new array that was made from it."""
    if keep_state_in_place(graph):
        tidy(graph)


def group_and_fuse(graph: Graph) -> None:
    """A loop over rows that has come outside can join the loops before and after it."""
    if group_updates(graph):
        fuse_loops(graph)
        tidy(graph)


def unroll_and_fuse(graph: Graph) -> None:
    """Unrolled loops leave their inner loops side by side, and constants to fold."""
    if unroll_short_loops(graph):
        _merge(graph)
        fuse_loops(graph)
        builtin_rules(graph)
        tidy(graph)


def interleave_and_merge(graph: Graph) -> None:
    if interleave_rows(graph):
        _merge(graph)


def peel_and_simplify(graph: Graph) -> None:
    if peel_edges(graph):
        simplify_control(graph)
        builtin_rules(graph)
        tidy(graph)


PASSES: list[Rewrite] = [
    begin_and_simplify,
    trust_index_ranges,
    resolve_inductions,
    tabulate_lists,
    postpone_appends,
    sort_only_the_ends,
    expand_products,
    spare_last_uses,
    fill_only_frames,
    lower_arrays,
    swap_buffers,  # before fusion hides the copies
    fuse_loops,
    tidy,  # forwards through the buffers that fusion shrank, and leaves nests perfect
    keep_and_tidy,
    turn_matrices,
    group_and_fuse,
    collapse_nests,  # after fusion, which needs the rows that this merges
    unroll_and_fuse,
    interleave_and_merge,
    peel_and_simplify,
    version_checked_loops,
    carry_recurrences,
    drop_dead_fills,  # after an accumulator's load and store have left its loop
    find_folds,
    separate_epilogues,
    schedule_loops,
    pack_records,
    prefetch_rows,
    join_record_stores,
]
# A GPU needs every trip of a nest for its threads, and fusing rows would leave it only the rows.
FOR_GRIDS: list[Rewrite] = [
    expand_products,
    spare_last_uses,
    lower_arrays,
    tidy,
    collapse_nests,
    find_folds,
]
AFTER_PLACEMENT: list[Rewrite] = [schedule_loops]
