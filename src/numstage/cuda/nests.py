"""Which loop nests can run as a grid of threads, and how their trips are shared out."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Literal

from .. import ops
from ..codegen.grid import has_function
from ..graph import Graph, Node, Region, Value, free_in, regions_in, values_in, walk
from ..loops.dependence import Footprint
from ..loops.obstacles import Obstacles
from ..structs import Struct

_PLAIN = ops.Load | ops.Store | ops.Check | ops.Wrap | ops.View | ops.Reshape | ops.New


class Scatter(Struct):
    """A store that several trips may make to one place."""

    kind: Literal["add", "assign"]
    region: Region
    store: ops.Store
    others: list[Node]  # that read the element and add to it
    term: Value


class Nest(Struct):
    """Loops, each inside the last, all of whose trips are shared among threads."""

    levels: list[ops.Loop]
    scatter: Scatter | None


def runs_on_device(node: Node) -> bool:
    if isinstance(node, ops.Map):
        dtypes = tuple(x.dtype for x in node.inputs)
        return all(x.kind != "O" for x in dtypes) and has_function(node.function, dtypes)
    if isinstance(node, ops.Cond | ops.Loop):
        return all(x.type.is_scalar and x.dtype.kind != "O" for x in node.given)
    return isinstance(node, _PLAIN) or (isinstance(node, ops.Undefined) and node.type.is_scalar)


class Nests:
    def __init__(self, graph: Graph) -> None:
        self.obstacles = Obstacles(graph)
        self.aliases = self.obstacles.aliases

    def at(self, loop: ops.Loop) -> Nest | None:
        nodes = list(walk([loop]))
        if not all(map(runs_on_device, nodes)):
            return None
        outside = set(free_in([loop]))
        if not all(node.uses <= outside for node in nodes if isinstance(node, ops.New)):
            return None  # Threads cannot allocate, so their buffers are made beforehand.
        if not self.obstacles.of(loop):
            return Nest(self._levels(loop, None), None)
        scatter = self._scatter(loop)
        with _without(scatter):
            is_free = scatter and not self.obstacles.of(loop)
            return Nest(self._levels(loop, scatter), scatter) if is_free else None

    def _levels(self, outer: ops.Loop, scatter: Scatter | None) -> list[ops.Loop]:
        """Each thread repeats what comes before an inner loop, so that must have no effect."""
        levels, innermost = [outer], scatter and scatter.region
        while not outer.state and levels[-1].body.nodes and levels[-1].body is not innermost:
            *before, inner = levels[-1].body.nodes
            defined = Footprint([outer]).defined
            if not (
                isinstance(inner, ops.Loop)
                and not inner.state
                and defined.isdisjoint(inner.uses)
                and all(isinstance(x, ops.Map | ops.Load | ops.View | ops.Reshape) for x in before)
                and not any(
                    self.obstacles.dependence.conflicts(Footprint(before), Footprint([inner]))
                )
                and not self.obstacles.of(inner)
            ):
                break
            levels.append(inner)
        return levels

    def _scatter(self, loop: ops.Loop) -> Scatter | None:
        nodes = list(walk([loop]))
        stores = [node for node in nodes if isinstance(node, ops.Store)]
        if len(stores) != 1 or loop.state:
            return None
        (store,) = stores
        target, regions = store.target, list(regions_in([loop]))
        is_visible = not self.obstacles.visible.isdisjoint(self.aliases.origins(target))
        if target in nodes or (is_visible and any(node.is_ordered for node in nodes)):
            return None
        region = next(region for region in regions if store in region.nodes)
        loads = (node for node in nodes if isinstance(node, ops.Load))
        match [x for x in loads if self.aliases.may_overlap(x.array, target)], store.element:
            case [], element if self.aliases.has_distinct_elements(target):
                return Scatter("assign", region, store, [], element)
            case [old], ops.Map("add", terms) as total if terms.count(old) == 1:
                term = terms[terms[0] is old]
                used = values_in([term, *(x.results for x in regions)]).union(
                    *(node.uses for node in nodes if node not in (total, store))
                )
                # The library's sums may come in another order, but the user's floats may not.
                may_reorder = total.dtype.kind in "iu" or (
                    total.dtype.kind == "f" and loop.is_library
                )
                if (
                    may_reorder
                    and total.dtype.itemsize >= 4
                    and (old.array, old.index) == (target, store.index)
                    and {old, total} <= {*region.nodes} - used
                ):
                    return Scatter("add", region, store, [old, total], term)
        return None


@contextmanager
def _without(scatter: Scatter | None) -> Iterator[None]:
    if scatter is None:
        yield
        return
    nodes = scatter.region.nodes
    scatter.region.nodes = [x for x in nodes if x not in (scatter.store, *scatter.others)]
    yield
    scatter.region.nodes = nodes
