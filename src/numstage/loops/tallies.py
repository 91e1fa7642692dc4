"""Count on threads, each block of trips into a table of its own.

    for v in x:                   for each block, on threads:
        h[int(v)] += 1     =>         for v in block: own[block, int(v)] += 1
                                  h += own.sum(axis=0)

Only integers, whose sums have no order. The first block uses `h` itself, so that a short loop
pays for no copy.
"""

from __future__ import annotations

import functools
from collections import Counter
from collections.abc import Callable

from .. import ops
from ..graph import (
    Node,
    Size,
    Substitution,
    Value,
    clone,
    constant,
    current,
    emit,
    free_values,
    regions_in,
    sizes,
    values_in,
    walk,
)
from . import sums
from .lanes import SCALAR_NODES
from .obstacles import Obstacles

_BLOCKS = 16
_LEAST_TRIPS = 4096  # in a block
_TRIPS_PER_ENTRY = 8  # or clearing and adding the copies would cost more than threads gain
_LARGEST_TABLE = 1 << 16


def tables_of(loop: ops.Loop, obstacles: Obstacles) -> list[Value]:
    """The arrays that a loop writes, if all that it does is to add to them."""
    nodes = list(walk(loop.body.nodes))
    stores = [node for node in nodes if isinstance(node, ops.Store)]
    tables = list(dict.fromkeys(store.target for store in stores))
    if not (
        tables
        and loop.trips is not None
        and not loop.state
        and all(isinstance(node, ops.Store | SCALAR_NODES) for node in nodes)
        and all(isinstance(x, ops.New) and x.dtype.kind in "iu" for x in tables)
        and obstacles.visible.isdisjoint(tables)
    ):
        return []
    regions = [loop.body, *regions_in(loop.body.nodes)]
    uses = Counter(x for node in nodes for x in node.uses)
    uses.update(values_in(region.results for region in regions))
    updates = {store: _read_by(store, uses) for store in stores}
    origins = obstacles.aliases.origins
    others = (node for node in nodes if node not in updates and node not in updates.values())
    seen = {x for node in others for x in node.uses if not x.type.is_scalar}
    is_private = all(origins(x).isdisjoint(tables) for x in seen)
    is_atomic = all(_is_atomic(region.nodes, updates) for region in regions)
    return tables if is_private and is_atomic and free_values(loop) >= set(tables) else []


def _read_by(store: ops.Store, uses: Counter[Value]) -> ops.Load | None:
    """The load of `table[i] += term`, if nothing else sees the old or the new element."""
    match store.element:
        case ops.Map("add" | "subtract", (ops.Load(array, index) as old, term)) as new:
            is_update = (array, index) == (store.target, store.index) and old not in term.symbols
            if is_update and uses[old] == uses[new] == 1 and new not in values_in(index):
                return old
    return None


def _is_atomic(nodes: list[Node], updates: dict[ops.Store, ops.Load | None]) -> bool:
    """Whether each store follows its load with no other store in between."""
    loaded: set[Node] = set()
    for node in nodes:
        if isinstance(node, ops.Store) and updates[node] not in loaded:
            return False
        if any(x.writes() for x in walk([node])):
            loaded.clear()
        loaded.add(node)
    return True


def emit_tally(
    loop: ops.Loop, tables: list[Value], work: Size, schedule: Callable[[ops.Loop], object]
) -> None:
    """`schedule` emits the loop over one block."""
    assert loop.stop is not None
    entries = sum(sizes.product(x.shape) for x in tables)
    has_inner_loop = ops.has_loop(loop.body.nodes)
    least = sizes.quotient(_LEAST_TRIPS + _TRIPS_PER_ENTRY * entries, 64 if has_inner_loop else 1)
    even = sizes.quotient(loop.stop, _BLOCKS) - sizes.quotient(loop.start, _BLOCKS) + 1
    whole = 2**61 * sizes.less(_LARGEST_TABLE, entries)
    count, bounds = sums.blocks(loop, sizes.maximum(least, even, whole))
    spares = sizes.maximum(count - 1, 0)
    copies = [emit(ops.New(x.dtype, (spares, *x.shape))) for x in tables]

    def block(number: Size) -> None:
        own = ops.cond(
            sizes.equal(number, 0),
            lambda: tables,
            lambda: [_cleared(x, number - 1) for x in copies],
        )
        body = clone(loop.body, Substitution(zip(tables, own)))
        schedule(ops.Loop(*bounds(number), (), body, given=[]))

    ops.loop(0, count, block)
    current().region.nodes[-1].update(work=work)
    for table, copy in zip(tables, copies):
        ops.nest(copy.shape, functools.partial(_add, table, copy))


def _add(table: Value, copies: Value, index: ops.Index) -> None:
    terms = emit(ops.Load(table, index[1:])), emit(ops.Load(copies, index))
    emit(ops.Store(table, index[1:], ops.apply("add", *terms)))


def _cleared(copies: Value, number: Size) -> Value:
    row = ops.part(copies, (number,))
    ops.nest(row.shape, lambda index: emit(ops.Store(row, index, constant(0, row.dtype))))
    return row
