"""Fetch the next row from memory while the costliest pass over this one computes.

A nest that makes several passes over each row, as softmax does, waits for memory in the first and
the last, and leaves it idle in between. The processor cannot foresee what comes after a pause.
"""

from __future__ import annotations

from .. import ops
from ..graph import Graph, Value, as_size, walk
from ..rewrite import Aliases
from .dependence import Footprint

_LEAST_COST = 12  # operations on each element; a lighter pass is over before the row has come
_MOST_ARRAYS = 4  # More would push the rows in use out of the cache.


def prefetch_rows(graph: Graph) -> None:
    nests = [x for x in walk(graph.body.nodes) if isinstance(x, ops.Loop) and x.work is not None]
    for nest in nests:
        passes = [x for x in walk(nest.body.nodes) if isinstance(x, ops.Loop) and x.lanes > 1]
        if len(passes) > 1 and _cost(busiest := max(passes, key=_cost)) >= _LEAST_COST:
            # A sum may be there twice, for rows of one block and of several.
            for twin in [
                x for x in passes if (_cost(x), x.folds) == (_cost(busiest), busiest.folds)
            ]:
                _prefetch(nest, passes, twin, Aliases(graph))


def _cost(loop: ops.Loop) -> int:
    return sum(node.cost for node in loop.body.nodes if isinstance(node, ops.Map))


def _prefetch(nest: ops.Loop, passes: list[ops.Loop], busiest: ops.Loop, aliases: Aliases) -> None:
    inside = Footprint([nest]).defined
    row, column = as_size(nest.index), as_size(busiest.index)
    arrays: dict[Value, None] = {}
    for loop in passes:
        for node in loop.body.nodes:
            if isinstance(node, ops.Load | ops.Store) and node.index == (row, as_size(loop.index)):
                array = node.fields()[0]
                if array not in inside and aliases.is_contiguous(array):
                    arrays[array] = None
    if len(arrays) <= _MOST_ARRAYS:
        busiest.body.nodes += [ops.Prefetch(array, (row + 1, column)) for array in arrays]
