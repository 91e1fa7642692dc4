"""Bound the integers that only ever move by small steps, such as `count += 1`.

No program runs for 2**56 steps, so such a counter cannot overflow, and its checks fall away. One
that only rises is never negative either, which makes it cheaper as an index.
"""

from __future__ import annotations

from typing import NamedTuple

from .. import ops
from ..graph import INT, Graph, Param, Size, Value, as_size, sizes, walk
from .aliasing import Aliases
from .aliasing import flows as flows_of
from .checks import CheckProver, Drift

_LARGEST_STEP = 16
_LARGEST_START = 2**60
_REACH = 2**60


class _Course(NamedTuple):
    """Where a counter may start, and which ways it may move."""

    low: int = _LARGEST_START
    high: int = -_LARGEST_START
    falls: bool = False
    rises: bool = False

    def __or__(self, other: _Course) -> _Course:
        ends = min(self.low, other.low), max(self.high, other.high)
        return _Course(*ends, self.falls or other.falls, self.rises or other.rises)


def bound_counters(graph: Graph) -> None:
    flows = Aliases(graph).flows
    courses: dict[Value, _Course | None] = {}

    def sources(x: Value | None) -> list[Size] | None:
        if isinstance(x, ops.Map) and x.function == "where" and x.dtype == INT:
            return [as_size(choice) for choice in x.inputs[1:]]
        if isinstance(x, Param) and x in flows and x.dtype == INT and x.high is None:
            return [as_size(source) for source in flows[x].sources]
        return None

    def course_of(start: Value) -> _Course | None:
        course = _Course()
        reached, pending = {start}, [start]
        for value in pending:
            if value in courses:
                if (known := courses[value]) is None:
                    return None
                course |= known
                continue
            for size in sources(value) or ():
                moving = [x for x in sizes.symbols(size) if sources(x) is not None]
                factor, rest = sizes.split(size, moving[0]) if moving else (1, size)
                least, most = sizes.interval(rest)
                if factor != 1 or max(-least, most) > (_LARGEST_STEP if moving else _LARGEST_START):
                    return None
                course |= (
                    _Course(falls=least < 0, rises=most > 0) if moving else _Course(least, most)
                )
                pending += set(moving) - reached
                reached.update(moving)
        return course

    def is_never_reset(x: Value) -> bool:
        """Whether each trip of a loop takes the counter on from where the last one left it."""
        loop, following = flows[x].owner, flows[x].sources[-1]
        if not isinstance(loop, ops.Loop):
            return False
        state = dict[Value, Value](zip(loop.given, loop.state)).get(x, x)
        inside = {
            state,
            *(y for node in walk(loop.body.nodes) for y in (*node.outputs, *dict(flows_of(node)))),
        }
        reached, pending = {state}, [as_size(following)]
        for size in pending:
            moving = [y for y in sizes.symbols(size) if sources(y) is not None]
            if len(moving) != 1 or moving[0] not in inside:
                return False
            if moving[0] not in reached:
                reached.add(moving[0])
                pending += sources(moving[0]) or ()
        return True

    for x in flows:
        if x.type.is_scalar and sources(x) is not None:
            courses[x] = course_of(x)
    drifts = {
        x: Drift(flows[x].sources[0], 1 if course.rises else -1)
        for x, course in courses.items()
        if course and course.rises != course.falls and is_never_reset(x)
    }
    for x, course in courses.items():
        if course and isinstance(x, Param):
            x.narrow(course.low - _REACH * course.falls, course.high + _REACH * course.rises)
    if drifts:
        CheckProver(graph, drifts).run()
