"""Take the appends out of a loop, whose trips may then run in any order.

for i in range(n):                 for i in range(n): items[i] = price(i)
    out.append(price(i))   =>      for i in range(n): out.append(items[i])
"""

from __future__ import annotations

from .. import ops
from ..graph import (
    Editor,
    Graph,
    Node,
    Region,
    Size,
    Substitution,
    Value,
    as_size,
    emit,
    free_values,
    from_size,
    sizes,
    values_in,
    walk,
)
from ..rewrite.references import stored
from .obstacles import Obstacles
from .tables import has_room


def postpone_appends(graph: Graph) -> None:
    if any(map(_appends, walk(graph.body.nodes))):
        _Postponer(graph).run()


def _appends(loop: Node) -> list[ops.Put]:
    """Those of a loop that makes one on every trip, and does nothing else with lists."""
    if not isinstance(loop, ops.Loop) or loop.is_library or loop.state or loop.trips is None:
        return []
    puts = [node for node in loop.body.nodes if isinstance(node, ops.Put)]
    if not puts:
        return []
    others = [node for node in walk(loop.body.nodes) if node not in puts]
    if any(isinstance(x, ops.Callback) or any(y.type.nesting for y in x.uses) for x in others):
        return []
    outside = free_values(loop)

    def is_plain(put: ops.Put) -> bool:
        needed = values_in([put.items, put.item.shape, put.position - loop.index.as_polynomial])
        item = put.item
        is_own = isinstance(item, ops.New) and item not in outside
        is_alone = is_own and [x.item for x in puts].count(item) == 1
        may_copy = is_alone or not item.type.is_reference
        return may_copy and not item.type.nesting and item.dtype.kind != "O" and needed <= outside

    return puts if all(map(is_plain, puts)) else []


class _Postponer(Editor):
    def __init__(self, graph: Graph) -> None:
        super().__init__(graph)
        self.obstacles = Obstacles(graph)

    def visit(self, node: Node) -> None:
        for region in node.regions:
            self.region(region)
        if (puts := _appends(node)) and isinstance(node, ops.Loop) and self._frees(node, puts):
            count = sizes.maximum(node.trips or 0, 0)
            each = sum(sizes.product(x.item.shape) * x.item.dtype.itemsize for x in puts)
            if has_room(self.facts, count, each):
                self._postpone(node, puts, count)
                return
        emit(node)

    def _frees(self, loop: ops.Loop, puts: list[ops.Put]) -> bool:
        if any(self.obstacles.aliases.may_be_undefined(put.item) for put in puts):
            return False  # It would have no elements to copy.
        rest = [node for node in loop.body.nodes if node not in puts]
        body = Region(loop.body.params, rest, loop.body.results)
        return not self.obstacles.of(ops.Loop(loop.start, loop.stop, (), body, given=[]))

    def _postpone(self, loop: ops.Loop, puts: list[ops.Put], count: Size) -> None:
        buffers = {x: emit(ops.New(x.item.dtype, (count, *x.item.shape))) for x in puts}
        loop.body.nodes = [node for node in loop.body.nodes if node not in puts]
        with self.builder.inside(loop.body):
            for put, buffer in buffers.items():
                item = emit(ops.Read(put.item)) if put.item.type.is_reference else put.item
                emit(ops.Write(ops.part(buffer, (as_size(loop.index) - loop.start,)), item))
        emit(loop)

        def append(trip: Size) -> None:
            change = Substitution([(loop.index, from_size(loop.start + trip))])
            for put, buffer in buffers.items():
                item: Value = emit(ops.Read(ops.part(buffer, (trip,))))
                item = stored(item) if put.item.type.is_reference else item
                emit(ops.Put(put.items, change(put.position), item))

        ops.loop(0, count, append)
