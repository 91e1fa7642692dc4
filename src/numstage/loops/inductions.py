"""Work out from the index an integer that takes one step on every trip, so no trip waits for it.

for x in xs:                    for i, x in enumerate(xs):
    out[k] = f(x)      =>           out[k + 2 * i] = f(x)
    k += 2
"""

from __future__ import annotations

from .. import ops
from ..graph import INT, Editor, Graph, Node, Size, as_size, emit, from_size, sizes, walk
from ..rewrite.dead_code import keep_outputs


def resolve_inductions(graph: Graph) -> None:
    if any(map(_inductions, walk(graph.body.nodes))):
        _Resolver(graph).run()


def _inductions(loop: Node) -> dict[int, tuple[Size, Size]]:
    """For each such piece of state, what it is on a trip, and after the last."""
    if not isinstance(loop, ops.Loop) or loop.is_library or loop.trips is None:
        return {}
    found = {}
    for k, (first, state, following) in enumerate(zip(loop.initial, loop.state, loop.following)):
        is_integer = state.type.is_scalar and state.dtype == INT
        if is_integer and isinstance(step := as_size(following) - as_size(state), int):
            inside = as_size(first) + step * (as_size(loop.index) - loop.start)
            after = as_size(first) + step * sizes.maximum(loop.trips, 0)
            if all(map(sizes.fits, (loop.trips, inside, inside + step, after))):
                found[k] = inside, after
    return found


class _Resolver(Editor):
    def visit(self, node: Node) -> None:
        for region in node.regions:
            self.region(region)
        if (found := _inductions(node)) and isinstance(node, ops.Loop):
            for k, (inside, after) in found.items():
                self.change[node.state[k]] = from_size(inside)
                self.change[node.given[k]] = from_size(after)
            keep_outputs(node, (k for k in range(len(node.given)) if k not in found))
            node.substitute(self.change)
            self.region(node.body)
        emit(node)
