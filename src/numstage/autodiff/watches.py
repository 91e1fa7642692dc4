"""Watched arrays, which are the caller's own memory under a name that has its own cotangents."""

from __future__ import annotations

from typing import Any

from .. import ops
from ..errors import NotDifferentiable
from ..graph import Region, Value, walk
from .activity import Activity
from .copies import Stretch


def refuse_second_names(region: Region, activity: Activity) -> None:
    """Two names for one memory have a shadow each, so no derivative may pass between them."""
    memory, names = activity.memory, activity.aliases

    def is_second_name(x: Value, watch: Value) -> bool:
        others: frozenset[Any] = names.origins(x) - {watch}
        is_shared = any(memory.origins(y) & memory.origins(watch) for y in others)
        return is_shared and memory.may_overlap(x, watch)

    ends = (x for x in region.nodes if isinstance(x, ops.Unwatch))
    end = next(x for x in ends if x.watches == activity.watches)
    for watch in (x for x in activity.watches if x.type.is_reference):
        inside = Stretch(region, watch, end).nodes  # Its copy may be filled after an earlier watch.
        written = names.written(inside)
        for node in walk(inside):
            carries = watch in written and activity.affects_results(node)
            reached = [*node.writes(), *(node.reads() if carries else ())]
            if any(is_second_name(x, watch) for x in reached):
                raise NotDifferentiable(
                    "an argument to differentiate by may share memory with another array, "
                    "and the function writes to one of them",
                    hint="pass a copy",
                    at=node.source,
                )
