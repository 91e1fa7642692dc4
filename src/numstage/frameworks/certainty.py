"""Which inputs a value depends on in every call, so that no run need keep track of them."""

from __future__ import annotations

from collections import ChainMap
from collections.abc import Iterable, MutableMapping, Sequence

from .. import ops
from ..graph import Graph, Region, Value
from ..rewrite.aliasing import root
from .flow import is_one_operation, operands, targets

Inputs = frozenset[Value]
_NONE: Inputs = frozenset()


def certain_sources(graph: Graph, inputs: Iterable[Value], of: Sequence[Value]) -> list[Inputs]:
    """It follows nothing through lists, and a write only under the name that it uses."""
    known = ChainMap({x: frozenset([x]) for x in inputs})
    _follow(graph, graph.body, known)
    return [known.get(root(x), _NONE) for x in of]


def _follow(graph: Graph, region: Region, known: ChainMap[Value, Inputs]) -> list[Inputs]:
    for node in region.nodes:
        if is_one_operation(node):
            found = _NONE.union(*(known.get(x, _NONE) for x in operands(node)))
            for x in (*node.outputs, *targets(node)) if found else ():
                if x.dtype.kind in "fc":
                    known[x] = known.get(x, _NONE) | found
        elif isinstance(node, ops.Cond):
            sides = [known.new_child(), known.new_child()]
            results = [_follow(graph, *side) for side in zip(node.regions, sides)]
            known.update({x: sides[0][x] & sides[1].get(x, _NONE) for x in sides[0].maps[0]})
            known.update(zip(node.given, map(frozenset.intersection, *results)))
        elif isinstance(node, ops.Loop):
            known.update(_after_loop(graph, node, known))
    return [known.get(root(x), _NONE) for x in region.results]


def _after_loop(
    graph: Graph, loop: ops.Loop, known: ChainMap[Value, Inputs]
) -> MutableMapping[Value, Inputs]:
    """A loop that has a trip in this call is guarded to have one in all."""
    state = [known.get(root(x), _NONE) for x in loop.initial]
    while True:  # until `state` has only what every trip starts with
        trip = known.new_child(dict(zip(loop.state, state)))
        _, *following = _follow(graph, loop.body, trip)
        if all(map(frozenset.issubset, state, following)):
            break
        state = list(map(frozenset.intersection, state, following))
    trip.update(zip(loop.given, following))
    if not any(trip.maps[0].values()):
        return {}
    is_entered = loop.stop is None or graph.facts.guess_nonnegative(loop.stop - loop.start - 1)
    return trip.maps[0] if is_entered else dict(zip(loop.given, state))
