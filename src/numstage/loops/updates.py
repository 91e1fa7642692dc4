"""Make fewer passes over an array that a loop updates on every trip.

    for t in range(taps):                 for i in range(n):
        for i in range(n):       =>           for t in range(0, taps, 2):
            out[i] += w[t] * x[i + t]             out[i] = out[i] + w[t] * x[i + t] + w[t + 1] * ...

Here `out[i]` is a row. It stays in the cache for all the trips, and each of its elements stays in
a register for a few. An element still gets its updates in their order. A product in
explicit loops takes this form once its two inner loops have changed places.
"""

from __future__ import annotations

from typing import TypeGuard

from .. import ops
from ..graph import (
    Editor,
    Graph,
    Node,
    Size,
    Substitution,
    Value,
    emit,
    from_size,
    sizes,
    values_in,
    walk,
)
from .dependence import Footprint
from .obstacles import Obstacles
from .sweeps import Sweep, looks_like_a_sweep, sweep_of

_GROUP = 4  # trips that share a pass; each is one more stream through memory
_LARGEST_GROUP = 8  # if that is the whole loop
_LARGEST_UPDATE = 16  # operations; beyond it, loads and stores are not what takes the time


def group_updates(graph: Graph) -> bool:
    loops = (node for node in walk(graph.body.nodes) if isinstance(node, ops.Loop))
    forms = (_repeated_update, _sum_down_columns, _sweeps_rows)
    return any(form(x) for x in loops for form in forms) and _Grouper(graph).run()


def _sweeps_rows(node: Node) -> bool:
    sweep = looks_like_a_sweep(node)
    return sweep is not None and not sweep.loop.is_library and _has_long_rows(sweep.inner)


def _repeated_update(node: Node) -> ops.Loop | None:
    """The loop that ends a user's loop, if it stores to the same places on every trip."""
    if not (_is_plain(node) and not node.is_library and node.body.nodes):
        return None
    *before, inner = node.body.nodes
    if not (_is_plain(inner) and all(isinstance(x, ops.Map | ops.Load | ops.Wrap) for x in before)):
        return None
    varying = {node.index, *before}
    for x in walk([inner]):
        if not isinstance(x, ops.Map | ops.Load | ops.Store | ops.Loop):
            return None
        if isinstance(x, ops.Store) and not varying.isdisjoint(values_in(x.index)):
            return None
    return inner if varying.isdisjoint(inner.uses) else None


def _sum_down_columns(node: Node) -> ops.Loop | None:
    """The inner loop of `for j: for k: c[j] += f(b[k, j])`, which is better off outside."""
    if not (_is_plain(node) and not node.is_library and len(node.body.nodes) == 1):
        return None
    (inner,) = node.body.nodes
    if not (_is_plain(inner) and _is_light(inner) and node.index not in inner.uses):
        return None
    if not all(isinstance(x, ops.Map | ops.Load | ops.Store) for x in inner.body.nodes):
        return None
    accesses = [x for x in inner.body.nodes if isinstance(x, ops.Load | ops.Store)]
    stores = [x.index for x in accesses if isinstance(x, ops.Store)]
    across = [x.index for x in accesses if node.index in values_in(x.index)]
    is_along_rows = all(
        sizes.slope(at[-1], node.index) == 1 and node.index not in values_in(at[:-1])
        for at in across
    )
    is_update = bool(stores) and inner.index not in values_in(stores)
    return inner if is_update and is_along_rows and not isinstance(node.trips, int) else None


def _is_plain(node: Node) -> TypeGuard[ops.Loop]:
    return isinstance(node, ops.Loop) and node.trips is not None and not node.state


class _Grouper(Editor):
    def __init__(self, graph: Graph) -> None:
        super().__init__(graph)
        self.obstacles = Obstacles(graph)
        self.dependence = self.obstacles.dependence

    def visit(self, node: Node) -> None:
        inner = _sum_down_columns(node)
        if inner and isinstance(node, ops.Loop):
            footprint = Footprint([node])
            if self.dependence.has_independent_trips(node, footprint):
                node = self._turned_inside_out(node, inner)
        for region in node.regions:
            self.region(region)
        self._place(node)

    def _turned_inside_out(self, loop: ops.Loop, inner: ops.Loop) -> ops.Loop:
        self.has_changed = True
        body, varying = inner.body.nodes, set[Value]([loop.index])
        written = self.dependence.aliases.written([inner])
        loop.body.nodes, inner.body.nodes = [], []
        for node in body:
            origins = map(self.dependence.aliases.origins, node.reads())
            is_steady = varying.isdisjoint(node.uses) and all(map(written.isdisjoint, origins))
            if is_steady and node.is_safe_anywhere(self.facts):
                inner.body.nodes.append(node)
            else:
                loop.body.nodes.append(node)
                varying.add(node)
        inner.body.nodes.append(loop)
        return inner

    def _place(self, node: Node) -> None:
        sweep = sweep_of(node, self.obstacles) if _sweeps_rows(node) else None
        # Threads would share a few trips unevenly, and once outside the rows may join other loops.
        if sweep and (self.obstacles.of(sweep.loop) or sweep.has_few_trips):
            self._interchange(sweep)
            return
        inner = _repeated_update(node)
        if inner and isinstance(node, ops.Loop) and _is_light(inner):
            footprint = Footprint([node])
            is_free = self.dependence.has_independent_trips(inner, footprint)
            if is_free and self._reads_no_other_update(inner, footprint):
                self._group(node, inner)
                return
        emit(node)

    def _interchange(self, sweep: Sweep) -> None:
        self.has_changed = True
        sweep.separate_scalars()
        loop, rows = sweep
        at = loop.body.nodes.index(rows)
        loop.body.nodes[at : at + 1], rows.body.nodes = rows.body.nodes, []
        with self.builder.inside(rows.body):
            self._place(loop)
        emit(rows)

    def _reads_no_other_update(self, inner: ops.Loop, footprint: Footprint) -> bool:
        """Whether each load is of just the place that is stored to, or of one that never is."""
        computed = set[Value](inner.body.nodes)
        stores = [x for x in inner.body.nodes if isinstance(x, ops.Store)]
        return computed.isdisjoint(values_in(x.index for x in stores)) and all(
            at == store.index
            or self.dependence.are_apart(store.index, at, {inner.index, *computed})
            for store in stores
            for at, _ in footprint.accesses[store.target]
        )

    def _group(self, loop: ops.Loop, inner: ops.Loop) -> None:
        self.has_changed = True
        if isinstance(loop.trips, int) and loop.trips <= _LARGEST_GROUP:
            _emit_group(loop, inner, loop.start, loop.trips)
        else:
            ops.in_groups(loop, _GROUP, lambda first: _emit_group(loop, inner, first, _GROUP))


def _has_long_rows(loop: ops.Loop) -> bool:
    inside = [x for x in walk(loop.body.nodes) if isinstance(x, ops.Loop) and x.is_library]
    return any(not isinstance(x.trips, int) for x in inside)


def _is_light(loop: ops.Loop) -> bool:
    nodes = loop.body.nodes
    if isinstance(loop.trips, int) or any(node.regions for node in nodes):
        return False
    return sum(x.cost if isinstance(x, ops.Map) else 1 for x in nodes) <= _LARGEST_UPDATE


def _emit_group(loop: ops.Loop, inner: ops.Loop, first: Size, count: int) -> None:
    """Emit `count` trips of `loop`, with one pass of `inner` for them all."""
    trips = [Substitution([(loop.index, from_size(first + k))]) for k in range(count)]
    for change in trips:
        for node in loop.body.nodes[:-1]:
            emit(node.copy(change))

    def update(position: Size) -> None:
        held: dict[tuple[Value, ops.Index], Value] = {}
        for change in trips:
            change[inner.index] = from_size(position)
            for node in inner.body.nodes:
                twin = node.copy(change)
                if isinstance(twin, ops.Store):
                    held[twin.array, twin.index] = twin.element
                elif isinstance(twin, ops.Load) and (twin.array, twin.index) in held:
                    change[node] = held[twin.array, twin.index]
                else:
                    emit(twin)
        for place, element in held.items():
            emit(ops.Store(*place, element))

    assert inner.stop is not None
    ops.loop(inner.start, inner.stop, update)
