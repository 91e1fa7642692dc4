"""How a loop in lanes runs the trips that do not fill a vector.

A tail of its own keeps masks out of the other trips, and costs the time to compile the body twice.
"""

from __future__ import annotations

import itertools
from enum import Enum, auto

from .. import ops
from ..loops import sums
from ..loops.lanes import Lanes
from ..rewrite import Aliases

_HEAVY = 40  # operations, above which one masked vector is faster than a few single trips
_GATHER = 6  # operations
_LARGEST_COPIED = 400  # nodes
_IDEMPOTENT = (
    *("maximum", "minimum", "fmax", "fmin"),
    *("logical_and", "logical_or", "bitwise_and", "bitwise_or"),
)


class Tail(Enum):
    NONE = auto()
    FOLDED_IN = auto()  # Every vector has a mask.
    MASKED = auto()
    STEPS_BACK = auto()  # The last vector ends on the last element, and repeats a few trips.
    SCALAR = auto()


def tail_of(loop: ops.Loop, lanes: Lanes, aliases: Aliases) -> Tail:
    if isinstance(loop.trips, int) and loop.trips % loop.lanes == 0:
        return Tail.NONE
    if len(lanes.nodes) > _LARGEST_COPIED or any(map(lanes.diverges, lanes.nodes)):
        return Tail.FOLDED_IN
    cost = sum(
        x.cost if isinstance(x, ops.Map) else _GATHER * lanes.gathers(x) for x in lanes.nodes
    )
    if sums.required_lanes(loop) or lanes.has_regions or cost > _HEAVY:
        return Tail.MASKED
    return Tail.STEPS_BACK if _can_run_twice(loop, lanes, aliases) else Tail.SCALAR


def _can_run_twice(loop: ops.Loop, lanes: Lanes, aliases: Aliases) -> bool:
    read = {x for node in lanes.nodes for x in node.reads()}
    written = {x for node in lanes.nodes for x in node.writes()}
    overlaps = itertools.starmap(aliases.may_overlap, itertools.product(read, written))
    return all(fold in _IDEMPOTENT for fold in loop.folds) and not any(overlaps)
