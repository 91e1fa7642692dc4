"""Bound the integers that only ever move by small steps, such as `count += 1`.

No program runs for 2**56 steps, so such a counter cannot overflow, and its checks fall away. One
that only rises is never negative either, which makes it cheaper as an index.
"""

from __future__ import annotations

from .. import ops
from ..graph import INT, Graph, Param, Size, Value, as_size, sizes
from .aliasing import Aliases

_LARGEST_STEP = 16
_LARGEST_START = 2**60
_REACH = 2**60


def bound_counters(graph: Graph) -> None:
    flows = Aliases(graph).flows

    def sources(x: Value | None) -> list[Size] | None:
        if isinstance(x, ops.Map) and x.function == "where" and x.dtype == INT:
            return [as_size(choice) for choice in x.inputs[1:]]
        if isinstance(x, Param) and x in flows and x.dtype == INT and x.high is None:
            return [as_size(source) for source in flows[x].sources]
        return None

    def reach(start: Value) -> tuple[int, int] | None:
        low, high, rises, falls = _LARGEST_START, -_LARGEST_START, False, False
        reached, pending = {start}, [start]
        for value in pending:
            for size in sources(value) or ():
                moving = [x for x in sizes.symbols(size) if sources(x) is not None]
                factor, rest = sizes.split(size, moving[0]) if moving else (1, size)
                least, most = sizes.interval(rest)
                if factor != 1 or max(-least, most) > (_LARGEST_STEP if moving else _LARGEST_START):
                    return None
                if not moving:
                    low, high = min(low, least), max(high, most)
                    continue
                rises, falls = rises or most > 0, falls or least < 0
                if moving[0] not in reached:
                    reached.add(moving[0])
                    pending.append(moving[0])
        return low - _REACH * falls, high + _REACH * rises

    found = {x: reach(x) for x in flows if x.type.is_scalar and sources(x) is not None}
    for x, bounds in found.items():
        if bounds and isinstance(x, Param):
            x.narrow(*bounds)
