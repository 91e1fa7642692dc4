"""Drop a fill when the next loop to use the array stores to every element anyway.

y = zeros(n)
for i in range(n): y[i] += x[i]      =>      for i in range(n): y[i] = 0 + x[i]
"""

from __future__ import annotations

from .. import ops
from ..graph import Constant, Editor, Graph, Node, Region, Value, free_values, regions_in, walk
from ..rewrite.aliasing import root


def drop_dead_fills(graph: Graph) -> None:
    if any(isinstance(node, ops.Loop) and not node.is_library for node in walk(graph.body.nodes)):
        editor = Editor(graph)
        for region in (graph.body, *regions_in(graph.body.nodes)):
            for fill, store in [(x, store) for x in region.nodes if (store := _filling(x))]:
                _drop_if_dead(fill, store, region, editor)
        if editor.has_changed:
            editor.run()


def _filling(node: Node) -> ops.Store | None:
    """The store of a nest that does nothing else but write a constant."""
    while isinstance(node, ops.Loop) and len(node.body.nodes) == 1 and not node.state:
        (node,) = node.body.nodes
        if isinstance(node, ops.Store) and isinstance(node.element, Constant):
            return node
    return None


def _drop_if_dead(fill: Node, store: ops.Store, region: Region, editor: Editor) -> None:
    buffer = root(store.target)
    if not (isinstance(buffer, ops.New) and buffer in region.nodes):
        return
    users = (x for x in region.nodes if _touches(x, buffer))
    first, second = next(users), next(users, None)
    if first is not fill or second is None or not _trip_over(fill, buffer):
        return
    if trip := _trip_over(second, buffer):
        region.nodes.remove(fill)
        editor.has_changed = True
        for node in [x for x in trip.nodes if _touches(x, buffer)]:
            if not isinstance(node, ops.Load):
                break
            trip.nodes.remove(node)
            editor.change[node] = store.element


def _touches(node: Node, buffer: Value) -> bool:
    is_name = isinstance(node, ops.Reshape | ops.View)
    return not is_name and any(root(x) is buffer for x in free_values(node))


def _trip_over(node: Node, buffer: Value) -> Region | None:
    """The body that a nest runs once for each element, to store to it and touch no other."""
    nest: list[ops.Loop] = []
    users = [node]
    while len(users) == 1 and isinstance(loop := users[0], ops.Loop) and loop.trips is not None:
        if any(root(x) is buffer for x in (*loop.initial, *loop.following)):
            return None
        nest.append(loop)
        users = [x for x in loop.body.nodes if _touches(x, buffer)]
    store = users[-1] if users else None
    if not isinstance(store, ops.Store) or not all(
        isinstance(x, ops.Load | ops.Store) for x in users
    ):
        return None
    array, index = store.target, tuple(loop.index.as_polynomial for loop in nest)
    is_whole = array is buffer or (isinstance(array, ops.Reshape) and array.base is buffer)
    ranges = [(loop.start, ops.loop_bound(loop.stop or 0)) for loop in nest]
    covers = is_whole and ranges == [(0, ops.loop_bound(n)) for n in array.shape]
    return (
        nest[-1].body if covers and all(x.fields()[:2] == (array, index) for x in users) else None
    )
