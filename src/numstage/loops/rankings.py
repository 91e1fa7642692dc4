"""Sort only as much as is looked at.

    nearest = np.argsort(d)[:k]      =>      one pass, which keeps the k + 1 least in order

If no two of those are equal, every sort gives that answer. Otherwise NumPy's routine runs after
all, since the order of ties is its own.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from .. import ops
from ..graph import (
    INT,
    Editor,
    Graph,
    Node,
    Size,
    Value,
    as_size,
    constant,
    emit,
    from_size,
    regions_in,
    sizes,
    values_in,
    walk,
)

_MOST_PLACES = 32  # In the worst order, every element passes them all.
_ELEMENTS_PER_PLACE = 12  # With fewer, inserting costs more than sorting.
_GUESSED_LENGTH = 1 << 20

_Along = Callable[[ops.Index], Size]  # from an index to a position in its sorted line


class _End(NamedTuple):
    places: Size
    is_last: bool


def sort_only_the_ends(graph: Graph) -> None:
    if any(map(_is_sort, walk(graph.body.nodes))):
        _Ranker(graph).run()


def _is_sort(node: Node) -> bool:
    is_sort = isinstance(node, ops.Routine) and node.purpose.endswith("sort")
    return is_sort and node.reads()[0].dtype.kind in "iuf"


def _pays(places: Size, length: Size) -> Size:
    return sizes.within(places - 1, _MOST_PLACES) * sizes.less(places * _ELEMENTS_PER_PLACE, length)


class _Ranker(Editor):
    def __init__(self, graph: Graph) -> None:
        super().__init__(graph)
        self.users: dict[Value, list[Node]] = defaultdict(list)
        for node in walk(graph.body.nodes):
            for x in node.uses:
                self.users[x].append(node)
        regions = (graph.body, *regions_in(graph.body.nodes))
        self.yielded = values_in(region.results for region in regions)

    def visit(self, node: Node) -> None:
        if isinstance(node, ops.Routine) and _is_sort(node) and (end := self._end_in_use(node)):
            line, keys, success = node.writes()[0], node.reads()[0], constant(0, node.dtype)
            (is_done,) = ops.cond(
                _pays(end.places, line.shape[0]),
                lambda: [_fill(end, line, keys)],
                lambda: [constant(False)],
            )
            sort = node.duplicate()
            self.replace(node, ops.cond(as_size(is_done), lambda: [success], lambda: [emit(sort)]))
        else:
            self.keep(node)

    def _end_in_use(self, sort: ops.Routine) -> _End | None:
        line = sort.writes()[0]
        if not (isinstance(line, ops.View) and isinstance(line.base, ops.New)):
            return None
        (length,), fill = line.shape, self.users[line.base][0]
        seen = list(self._positions(line.base, lambda index: index[-1], {fill, sort}))
        known = {*self.facts.example, *sizes.symbols(length)}
        example = dict.fromkeys(known, _GUESSED_LENGTH) | self.facts.example
        for is_last in (False, True) if seen and isinstance(fill, ops.Write) else ():
            ranks = (_most(length - 1 - x if is_last else x, known, length) for x in seen)
            end = _End(sizes.maximum(*ranks) + 1, is_last)
            if sizes.substitute(_pays(end.places, length), example) == 1:
                return end
        return None

    def _positions(self, x: Value, along: _Along, skipped: set[Node]) -> Iterator[Size]:
        """Where in a sorted line the elements lie that are used through `x`."""
        if x.type.is_reference:  # Whoever is handed a view can reach the array under it.
            anywhere = as_size(ops.loop_index(0, None))
        else:
            anywhere = along(tuple(as_size(ops.loop_index(0, n)) for n in x.shape))
        if x in self.yielded:
            yield anywhere
        for user in (user for user in self.users[x] if user not in skipped):
            if isinstance(user, ops.View):
                yield from self._positions(user, _through(user, along), skipped)
            elif isinstance(user, ops.Read):
                yield from self._positions(user, along, skipped)
            else:
                yield along(user.index) if isinstance(user, ops.Load) else anywhere


def _through(view: ops.View, along: _Along) -> _Along:
    return lambda index: along(view.base_index(index))


def _most(position: Size, known: set[Value], length: Size) -> Size:
    """The greatest that a position can be, in terms of what is known before the sort."""
    while unknown := sizes.symbols(position) - known:
        x = max(unknown, key=lambda x: x.number)
        slope, (lower, upper) = sizes.slope(position, x), x.bounds()
        if not (isinstance(slope, int) and (bounds := upper if slope > 0 else lower)):
            return length
        position = sizes.substitute(position, {x: bounds[0]})
    return position


def _fill(end: _End, line: Value, keys: Value) -> Value:
    """Put one end of a line in order, unless there are ties there. Gives whether it did."""
    places, unsorted = end.places, emit(ops.Read(keys))
    least, positions = _least(_reversed(unsorted) if end.is_last else unsorted, places + 1)
    lower, higher = (emit(ops.Read(ops.view(least, [(places, 0, 1)], (k,)))) for k in (0, 1))
    are_distinct = emit(ops.Reduce("logical_and", ops.apply("less", lower, higher), (0,)))

    def fill() -> None:
        found: Value = emit(ops.Read(ops.view(positions, [(places, 0, 1)])))
        step, start = (-1, line.shape[0] - 1) if end.is_last else (1, 0)
        target = ops.view(line, [(places, 0, step)], (start,))
        if line is keys:
            found = emit(ops.Gather(emit(ops.Read(keys)), (found,)))
        emit(ops.Write(target, found))

    ops.cond(as_size(are_distinct), fill)
    return are_distinct


def _reversed(x: Value) -> Value:
    """Keys that sort the other way round. NaNs, which come last, then come first."""
    if x.dtype.kind != "f":
        return ops.apply("invert", x)
    first = ops.identity("maximum", x.dtype)
    return ops.apply("where", ops.apply("isnan", x), first, ops.apply("negative", x))


def _least(keys: Value, count: Size) -> tuple[Value, Value]:
    """The least keys in order, and where they are. Any that are missing are as great as can be."""
    least, positions = (emit(ops.New(dtype, (count,))) for dtype in (keys.dtype, INT))
    greatest = ops.identity("minimum", keys.dtype)
    emit(ops.Write(least, greatest))
    emit(ops.Write(positions, constant(0)))

    def sink(place: Size, *entry: Value) -> list[Value]:
        """Leave the lesser of an entry and the one in this place, and go on with the other."""
        there = [emit(ops.Load(x, (place,))) for x in (least, positions)]
        stays = ops.apply("less", entry[0], there[0])
        for array, new, old in zip((least, positions), entry, there):
            emit(ops.Store(array, (place,), ops.apply("where", stays, new, old)))
        return [ops.apply("where", stays, old, new) for new, old in zip(entry, there)]

    def consider(i: Size, bar: Value) -> Sequence[Value]:
        key = emit(ops.Load(keys, (i,)))

        def insert() -> list[Value]:
            ops.loop(0, count, sink, [key, from_size(i)])
            return [emit(ops.Load(least, (count - 1,)))]

        return ops.cond(as_size(ops.apply("less", key, bar)), insert, lambda: [bar])

    ops.loop(0, keys.shape[0], consider, [greatest])
    return least, positions
