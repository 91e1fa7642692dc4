"""Which loops are over in a moment. Only the others look for signals, and so can be interrupted."""

from __future__ import annotations

from .. import ops
from ..graph import Node, sizes, walk

_FEW_TRIPS = 10_000
_LENGTHY = ops.Loop | ops.Gemm | ops.CallLoop | ops.Callback | ops.Recursive | ops.Recurse


def is_brief(loop: ops.Loop) -> bool:
    """Whether a loop is small, or else innermost and no longer than some array."""
    if loop.stop is None:
        return False
    if _is_small(loop):
        return True
    if any(isinstance(node, _LENGTHY) for node in walk(loop.body.nodes)):
        return False
    always = loop.body.nodes  # An array that only a branch touches sets no limit.
    walks = (node.index for node in always if isinstance(node, ops.Load | ops.Store))
    positions = [
        *(i for index in walks for i in index),
        *(node.index for node in always if isinstance(node, ops.Wrap)),
    ]
    is_short = sizes.interval(loop.stop - loop.start)[1] <= _FEW_TRIPS
    return loop.is_library or is_short or any(sizes.slope(i, loop.index) for i in positions)


def _is_small(node: Node, trips: int = 1) -> bool:
    """Whether a nest has few trips in all, as one over a small matrix does, and makes no call."""
    if not isinstance(node, ops.Loop):
        return isinstance(node, ops.Map | ops.Load | ops.Store | ops.New)
    if not isinstance(node.trips, int) or trips * node.trips > ops.SHORT_SIDE**2:
        return False
    return all(_is_small(inner, trips * node.trips) for inner in node.body.nodes)
