"""Turn nests into launches, in which each thread does one trip or a few.

No thread waits for another. So a fold takes three launches, each of which leaves fewer totals than
it found, and a scatter uses atomic operations.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence

from .. import ops
from ..codegen.grid import MOST_THREADS, GridKernel
from ..errors import Failure, StagingError
from ..graph import (
    INT,
    Constant,
    Editor,
    Graph,
    Node,
    Param,
    Region,
    Size,
    Substitution,
    Type,
    Value,
    as_size,
    constant,
    current,
    emit,
    free_in,
    from_size,
    regions_in,
    sizes,
    values_in,
    walk,
)
from ..graph.printer import listing
from ..loops import blocks, sums
from ..rewrite import Aliases
from .nests import Nest, Scatter
from .steps import Launch

_FOLDING_THREADS = (1 << 18, 512, 1)  # in each launch; the first fills the largest cards
_PRIVATE_BYTES = 1 << 28  # for all the buffers that threads have to themselves
_TOO_LONG = Failure(StagingError, "these loops have too many trips for a GPU", "run them in parts")

Work = Callable[[Size, Size], object]  # emits what one of so many threads does


class Launcher:
    def __init__(self, graph: Graph, aliases: Aliases) -> None:
        self.graph, self.aliases = graph, aliases
        # Floats that come from the device, which a kernel works out again rather than wait for.
        self.remote: dict[Value, int] = {}  # with their order

    def note_remote(self, x: Value) -> None:
        if x.dtype.kind in "fc":
            self.remote[x] = len(self.remote)

    def nest(self, nest: Nest) -> Sequence[Value]:
        if nest.levels[0].state:
            return self._fold(nest.levels[0], _FOLDING_THREADS)
        if nest.scatter:
            self._scatter(nest, nest.scatter)
        else:
            self._map(nest)
        return ()

    def alone(self, nodes: Sequence[Node], results: Sequence[Value]) -> list[Value]:
        """Run nodes on one thread. The host reads the results only if it needs them."""
        cells = [emit(ops.New(x.dtype, (1,))) for x in results]

        def work(thread: Size, count: Size) -> None:
            change = Substitution()
            for node in nodes:
                emit(node.copy(change))
            for cell, x in zip(cells, results):
                emit(ops.Store(cell, (0,), change(x)))

        self._launch(1, work)
        found: list[Value] = [emit(ops.Load(cell, (0,))) for cell in cells]
        for x in found:
            self.note_remote(x)
        return found

    def _map(
        self, nest: Nest, instead: Callable[[Node, Size], Node | None] = lambda x, _: x
    ) -> None:
        extents = _extents(nest.levels)
        total = sizes.product(extents)
        count, private = self._private_buffers(nest.levels[0], total)

        def trip(position: Size, change: Substitution) -> None:
            for loop, i in zip(nest.levels, ops.unravelled(position, extents)):
                change[loop.index] = from_size(loop.start + i)
            before = (node for loop in nest.levels[:-1] for node in loop.body.nodes[:-1])
            _copy([*before, *nest.levels[-1].body.nodes], change, lambda x: instead(x, position))

        def work(thread: Size, threads: Size) -> None:
            change = private(thread)
            if count == total:
                trip(thread, change)
            else:
                _share(nest.levels[0], total, thread, threads, lambda k: trip(k, change), ())

        self._launch(count, work)

    def _private_buffers(
        self, loop: ops.Loop, most: Size
    ) -> tuple[Size, Callable[[Size], Substitution]]:
        """How many threads there is room for, and what each uses for the loop's buffers."""
        buffers = [node for node in walk([loop]) if isinstance(node, ops.New)]
        # They are made ahead of the checks on their shapes.
        shapes = {x: [sizes.maximum(n, 0) for n in x.shape] for x in buffers}
        each = sum(sizes.product(shapes[x]) * x.dtype.itemsize for x in buffers)
        room = sizes.maximum(sizes.quotient(_PRIVATE_BYTES, sizes.maximum(each, 1)), 1)
        count = sizes.minimum(most, room) if buffers else most
        whole = {x: emit(ops.New(x.dtype, (count, *shapes[x]))) for x in buffers}

        def part(x: ops.New, thread: Size) -> Value:
            axes = [(n, axis, 1) for axis, n in enumerate(x.shape, 1)]
            return ops.view(whole[x], axes, (thread, *[0] * x.ndim))

        return count, lambda thread: Substitution((x, part(x, thread)) for x in buffers)

    def _scatter(self, nest: Nest, scatter: Scatter) -> None:
        store = scatter.store

        def storing(make: Callable[[Size], Node]) -> None:
            def instead(node: Node, position: Size) -> Node | None:
                return make(position) if node is store else None if node in scatter.others else node

            self._map(nest, instead)

        if scatter.kind == "add":
            storing(lambda _: ops.Accumulate(store.target, store.index, scatter.term, "add"))
            return
        # As in NumPy the last trip wins, so first find out which that is at each place.
        last = emit(ops.New(INT, store.target.shape))

        def if_last(position: Size) -> Node:
            winner = ops.Load(last, store.index)
            test = sizes.equal(as_size(winner), position)
            inner = ops.Cond(test, Region([], [store]), Region(), given=[])
            return ops.Cond(1, Region([], [winner, inner]), Region(), given=[])

        storing(lambda _: ops.Store(last, store.index, constant(-1)))
        storing(lambda k: ops.Accumulate(last, store.index, from_size(k), "maximum"))
        storing(if_last)

    def _fold(self, loop: ops.Loop, limits: Sequence[int]) -> Sequence[Value]:
        (total,) = _extents([loop])
        limits = [n for n in limits if n == 1 or not sizes.nonnegative(n - total)]
        is_plain = not any(isinstance(node, ops.New | ops.Loop) for node in walk(loop.body.nodes))
        if limits == [1] and is_plain:
            return self.alone([loop], loop.given)
        count, private = self._private_buffers(loop, sizes.minimum(total, limits[0]))
        totals = [emit(ops.New(x.dtype, (count,))) for x in loop.state]
        functions = list(map(sums.function_of, loop.folds))

        def work(thread: Size, threads: Size) -> None:
            change = private(thread)

            def trip(k: Size, *state: Value) -> Sequence[Value]:
                for old, new in zip(loop.body.params, (from_size(loop.start + k), *state)):
                    change[old] = new
                _copy(loop.body.nodes, change)
                return change(loop.following)

            nothing = [ops.identity(f, x.dtype) for f, x in zip(functions, loop.state)]
            for buffer, x in zip(totals, _share(loop, total, thread, threads, trip, nothing)):
                emit(ops.Store(buffer, (thread,), x))

        def combine(k: Size, *state: Value) -> list[Value]:
            terms = (emit(ops.Load(buffer, (k,))) for buffer in totals)
            return list(map(ops.apply, functions, state, terms))

        self._launch(count, work)
        with current().inside(Region()) as rest:
            ops.loop(0, count, combine, loop.initial, loop.folds)
        return self._fold(rest.nodes[0], limits[1:] or [1])  # type: ignore[arg-type]

    def _launch(self, count: Size, work: Work) -> None:
        thread = Param(Type(INT), "thread", 0, MOST_THREADS)
        threads = Param(Type(INT), "threads", 1, MOST_THREADS)
        with current().inside(Region([thread, threads])) as body:
            work(as_size(thread), as_size(threads))
        self._recompute(body)
        graph = Graph(body, self.graph.facts)
        _Summer(graph).run()
        nodes = list(walk(body.nodes))
        used = [x for x in free_in(body.nodes) if x not in body.params]
        tables = (x for node in nodes for x in node.fields() if isinstance(x, Constant) and x.shape)
        arrays = [*(x for x in used if not x.type.is_scalar), *dict.fromkeys(tables)]
        numbers = values_in([x.shape for x in arrays]).union(used).difference(arrays)
        operands = [*sorted(numbers, key=lambda x: x.number), *arrays]
        body.params += operands  # type: ignore[arg-type]
        roots = {_outermost(x, operands) for node in nodes for x in node.writes()}
        inputs = [from_size(count), *operands]
        sources = list(dict.fromkeys(node.source for node in nodes if node.source))
        kernel = GridKernel(graph, self.aliases)
        Launch([x in roots for x in inputs], kernel, sources, listing(graph)).emit(inputs, [*roots])

    def _recompute(self, body: Region) -> None:
        needed, pending = set[Value](), [x for x in free_in(body.nodes) if x in self.remote]
        for x in pending:
            needed.add(x)
            pending += (x.uses & self.remote.keys()) - needed if isinstance(x, Node) else ()
        change = Substitution()
        nodes = [*sorted(needed, key=self.remote.__getitem__), *body.nodes]
        body.nodes = [node.copy(change) for node in nodes if isinstance(node, Node)]


def _extents(levels: Sequence[ops.Loop]) -> list[Size]:
    """The trips of each loop. Emits a check that a grid has room for them, and that none wraps."""
    extents: list[Size] = []
    for loop in levels:
        assert loop.stop is not None
        trips = loop.stop - loop.start
        outer = sizes.product(extents)
        if not loop.is_library:  # whose trips an array bounds
            trips = trips * sizes.less(loop.start, loop.stop)
            room = sizes.quotient(MOST_THREADS, sizes.maximum(outer, 1))
            if (has_room := sizes.within(trips, room + 1)) != 1:
                emit(ops.Check(has_room, _TOO_LONG))
        extents.append(sizes.maximum(trips, 0))
    return extents


def _outermost(x: Value, operands: Sequence[Value]) -> Value:
    while x not in operands and isinstance(x, ops.View | ops.Reshape):
        x = x.base
    return x


def _copy(
    nodes: Iterable[Node],
    change: Substitution,
    instead: Callable[[Node], Node | None] = lambda x: x,
) -> None:
    """Emit copies. Their buffers have been replaced already."""

    def adapted(nodes: Iterable[Node]) -> list[Node]:
        kept = (instead(node) for node in nodes if not isinstance(node, ops.New))
        return [node for node in kept if node is not None]

    nodes = list(nodes)
    regions = {region: region.nodes for region in regions_in(nodes)}
    for region in regions:
        region.nodes = adapted(region.nodes)
    for node in adapted(nodes):
        emit(node.copy(change))
    for region, original in regions.items():
        region.nodes = original


def _share(
    loop: ops.Loop,
    total: Size,
    thread: Size,
    threads: Size,
    trip: Callable[..., Sequence[Value] | None],
    initial: Sequence[Value],
) -> Sequence[Value]:
    """Emit one thread's trips. Neighbours take neighbouring trips, whose loads then combine."""
    if any(node.is_ordered for node in walk([loop])):
        # The lowest thread that fails must have the earliest trip that does.
        each = sizes.quotient(total + threads - 1, threads)
        first, stop = thread * each, sizes.minimum(thread * each + each, total)
        return ops.loop(first, stop, trip, initial, loop.folds)
    count = sizes.quotient(total - thread + threads - 1, threads)
    return ops.loop(0, count, lambda k, *x: trip(thread + k * threads, *x), initial, loop.folds)


class _Summer(Editor):
    """A thread adds floats in short blocks, with compensation, to be as accurate as NumPy."""

    def visit(self, node: Node) -> None:
        if not (isinstance(node, ops.Loop) and sums.required_lanes(node)):
            self.keep(node)
            return
        self.region(node.body)
        given = node.given
        node.update(folds=tuple("add in order" if x == "add" else x for x in node.folds))
        for old, new in zip(given, blocks.emit_in_blocks(node, None)):
            self.change[old] = new
