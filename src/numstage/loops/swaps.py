"""Let a loop that updates an array from its neighbours swap two buffers, and not copy back.

    for t in range(steps):                   for t in range(steps):
        new = u[2:] + u[:-2]        =>           spare[1:-1] = u[2:] + u[:-2]
        u[1:-1] = new                            spare[0], spare[-1] = u[0], u[-1]
                                                 u, spare = spare, u

If the loop ends with the contents in the spare buffer, they are copied home once.
"""

from __future__ import annotations

import operator
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from .. import ops
from ..graph import (
    Editor,
    Graph,
    Node,
    Param,
    Region,
    Value,
    as_size,
    constant,
    emit,
    regions_in,
    walk,
)
from ..rewrite import remove_dead_code
from .dependence import Dependence, Footprint
from .frames import Margins, copy_frame, thin_frame


def swap_buffers(graph: Graph) -> None:
    if any(_updates(graph)):
        remove_dead_code(graph)  # Views that have been lowered would count as other names.
        _Swapper(graph).run()


class _Update(NamedTuple):
    """Three nodes in a row, which replace all of an array but a thin frame."""

    temporary: ops.New
    computing: ops.Loop
    copying: ops.Loop
    array: Value
    margins: Margins

    def place_of(self, index: ops.Index) -> ops.Index:
        """Where in the array an element of the temporary goes."""
        return tuple(i + before for i, (before, _) in zip(index, self.margins))


def _updates(graph: Graph) -> Iterator[_Update]:
    for region in regions_in(graph.body.nodes):
        for nodes in zip(region.nodes, region.nodes[1:], region.nodes[2:]):
            match nodes:
                case ops.New() as temporary, ops.Loop() as computing, ops.Loop() as copying:
                    found = _destination(temporary, copying)
                    if found and _is_only_between(temporary, computing, copying, region):
                        yield _Update(temporary, computing, copying, *found)


def _destination(source: Value, nest: ops.Loop) -> tuple[Value, Margins] | None:
    """The array that a nest copies all of `source` into, and the margins that it leaves."""
    loops = [nest]
    while len(body := loops[-1].body.nodes) == 1 and isinstance(body[0], ops.Loop):
        loops.append(body[0])
    match body:
        case [ops.Load() as load, ops.Store(array, place, element)] if element is load:
            index = tuple(as_size(loop.index) for loop in loops)
        case _:
            return None
    if (load.array, load.index) != (source, index) or array.ndim != source.ndim:
        return None
    for loop, extent in zip(loops, source.shape):
        if loop.start != 0 or loop.trips is None or not loop.is_library:
            return None
        if ops.loop_bound(loop.trips) != ops.loop_bound(extent):
            return None  # The rest of `source` would have no place in the array.
    margins = thin_frame(array, map(operator.sub, place, index), source.shape)
    return None if margins is None else (array, margins)


def _is_only_between(x: Value, computing: Node, copying: Node, region: Region) -> bool:
    others = [node for node in region.nodes if node not in (computing, copying)]
    regions = [region, *regions_in(region.nodes)]
    return (
        all(isinstance(node, ops.Store) for node in walk([computing]) if x in node.uses)
        and not any(x in node.uses for node in walk(others))
        and not any(x in inner.results for inner in regions)
    )


class _Buffers(NamedTuple):
    current: Value
    spare: Value
    is_away: Value  # whether `current` is not the array's own memory


class _Swapper(Editor):
    def __init__(self, graph: Graph) -> None:
        super().__init__(graph)
        self.dependence = Dependence(graph)
        updates = list(filter(self._reads_neighbours, _updates(graph)))
        # No buffers are carried through a computing loop, so it must hold no update of its own.
        temporaries = {update.temporary for update in updates}
        innermost = (x for x in updates if temporaries.isdisjoint(walk([x.computing])))
        self.updates: dict[Node, _Update] = {
            node: update for update in innermost for node in update[:3]
        }
        self.buffers: dict[Value, _Buffers] = {}  # of the arrays that are being swapped

    def _reads_neighbours(self, update: _Update) -> bool:
        """Otherwise fusion does away with the temporary."""
        footprint = Footprint([update.computing])
        return any(
            read != place and not self.dependence.are_apart(read, place, footprint.defined)
            for place in (update.place_of(at) for at, _ in footprint.accesses[update.temporary])
            for read, _ in footprint.accesses[update.array]
        )

    def visit(self, node: Node) -> None:
        update = self.updates.get(node)
        if update and update.array in self.buffers:
            self._rewrite(node, update)
        elif isinstance(node, ops.Loop | ops.Cond) and not update:
            self._control(node)
        else:
            self.keep(node)

    def _hold(self, array: Value, buffers: Sequence[Value]) -> None:
        self.buffers[array] = _Buffers(*buffers)
        self.change[array] = buffers[0]

    def _rewrite(self, node: Node, update: _Update) -> None:
        current, spare, is_away = self.buffers[update.array]
        if node is update.computing:
            for store in walk([node]):
                if isinstance(store, ops.Store) and store.target is update.temporary:
                    store.redirect(spare, update.place_of(store.index))
            self.keep(node)
        elif node is update.copying:
            copy_frame(current, spare, update.margins)
            self._hold(update.array, [spare, current, ops.apply("logical_not", is_away)])

    def _control(self, node: ops.Loop | ops.Cond) -> None:
        updated = dict.fromkeys(self.updates[x].array for x in walk([node]) if x in self.updates)
        spares = {x: emit(ops.New(x.dtype, x.shape)) for x in updated if self._can_start(x, node)}
        for x, spare in spares.items():
            self._hold(x, [x, spare, constant(False)])
        self._carry(node, [x for x in updated if x in self.buffers])
        for x, spare in spares.items():
            self._bring_home(x, spare)

    def _can_start(self, x: Value, node: Node) -> bool:
        if x in self.buffers or not isinstance(node, ops.Loop):
            return False
        return self.dependence.can_work_on_a_copy(x, node, Footprint([node]))

    def _carry(self, node: ops.Loop | ops.Cond, arrays: list[Value]) -> None:
        """Pass the buffers of these arrays through a loop or a branch."""

        def held() -> list[Value]:
            return [value for x in arrays for value in self.buffers[x]]

        def hold(values: Sequence[Value]) -> None:
            for k, x in enumerate(arrays):
                self._hold(x, values[3 * k : 3 * k + 3])

        before = held()
        inside, after = ([Param(x.type) for x in before] for _ in range(2))
        for region in node.regions:
            hold(inside if isinstance(node, ops.Loop) else before)
            self.region(region)
            region.results += held()
        node.given += after
        if isinstance(node, ops.Loop):
            node.body.params += inside
            node.update(initial=(*node.initial, *before), folds=node.folds + (None,) * len(before))
        emit(node)
        hold(after)

    def _bring_home(self, x: Value, spare: Value) -> None:
        is_away = as_size(self.buffers.pop(x).is_away)
        ops.cond(is_away, lambda: ops.copy(spare, x))
        self.change[x] = x
