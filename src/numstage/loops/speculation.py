"""Let work run ahead of a check, so that it can join the loop that the check is waiting for.

    for i: far = max(far, at[i])             for i:
    check far < n                    =>          far = max(far, at[i])
    for i: y[i] = x[at[i]]                       y[i] = x[at[i] if at[i] < n else 0]
                                             check far < n

If the check fails, nobody sees what was computed.
"""

from __future__ import annotations

from .. import ops
from ..graph import Argument, Facts, Node, sizes, walk
from .obstacles import Obstacles


def may_run_ahead(node: Node, check: Node, obstacles: Obstacles, facts: Facts) -> bool:
    if not isinstance(check, ops.Check) or obstacles.is_watched(node):
        return False
    inside = list(walk([node]))
    # Another kind of check may stand before an array or an inner loop of impossible size.
    is_sized = check.failure.kind is IndexError or not any(
        isinstance(x, ops.New) or (x.regions and x is not node) for x in inside
    )
    return is_sized and all(_is_tame(x, inside, obstacles, facts) for x in inside)


def _is_tame(node: Node, inside: list[Node], obstacles: Obstacles, facts: Facts) -> bool:
    if not isinstance(node, ops.Load | ops.Store):
        is_counted = isinstance(node, ops.Loop) and node.is_library and node.trips is not None
        return is_counted or isinstance(node, ops.Map | ops.New)
    if not all(isinstance(x, Argument | ops.New) for x in obstacles.aliases.origins(node.array)):
        return False
    return all(
        isinstance(node, ops.Load)
        and sizes.lone_atom(position) in inside
        and facts.in_example(sizes.less(0, length)) == 1
        for position, length in ops.unproved_axes(node, facts)
    )


def unproved_loads(nodes: list[Node], facts: Facts) -> list[ops.Load]:
    return [x for x in walk(nodes) if isinstance(x, ops.Load) and not x.is_safe_anywhere(facts)]


def run_ahead(nodes: list[Node], facts: Facts) -> None:
    """Keep the loads of these nodes within their arrays, whatever the indices."""
    for load in unproved_loads(nodes, facts):
        unproved = list(ops.unproved_axes(load, facts))
        for _, length in unproved:
            facts.guess(sizes.less(0, length))
        axes = zip(load.index, load.array.shape)
        index = (i * sizes.within(i, n) if (i, n) in unproved else i for i, n in axes)
        load.update(index=tuple(index))
