"""How much room an array needs in a graph whose shapes are all static.

An array whose size depends on data, such as `x[mask]` or `x[:i]`, is padded to the most that it
can be. That follows from the array that it is a view of, or from how often the loops can run.
"""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Callable, Sequence

from .. import ops
from ..graph import INT, Graph, Node, Param, Region, Size, Type, Value, as_size, sizes, walk
from ..rewrite import Aliases
from .target import Inexpressible, Lengths

_MOST = 2**28  # A greater bound says only that the size fits its integer type.
_MOST_TRIPS = 2**24  # of a nest, for each of which a derivative keeps something


class Capacities:
    def __init__(self, graph: Graph) -> None:
        self.aliases = Aliases(graph)
        self._most: dict[Size, int] = {}  # of the extents of views
        self._whole: dict[Size, Size] = {}  # for such an extent, the length that it is a part of
        self._bounded: dict[Value, Size] = {}  # for an integer, another whose bounds are tighter
        self._trips: dict[Node, int] = {}  # the most that a loop can make
        self._loops: dict[object, tuple[Node, ...]] = {}  # around each node
        self._writers: dict[object, list[Node]] = defaultdict(list)  # of each origin
        for node in walk(graph.body.nodes):
            for origin in self.aliases.origins_of(node.writes()):
                self._writers[origin].append(node)
        for _ in range(2):  # A loop's state is bounded after its body, which needs that bound.
            self._survey(graph.body, ())

    def shape(self, x: Value) -> Lengths:
        """For a list, that of its items stacked."""
        if x.type.nesting > 1:
            what = "a list of lists that grow, or `ns.grad` through a list that a loop makes anew"
            raise Inexpressible(what, "use an array")
        if not x.type.nesting:
            return tuple(_checked(self._upper(n)) for n in x.shape)
        lists = self.aliases.origins(x)
        puts = [put for put in self.aliases.puts if lists & self.aliases.origins(put.items)]
        # No position is skipped, so a list is no longer than the number of times it is put to.
        outer = set.intersection(*(set(self._loops.get(origin, ())) for origin in lists))
        runs = (math.prod(self._trips[y] for y in self._loops[p] if y not in outer) for p in puts)
        items = [(0,) * x.ndim, *(self.shape(put.item) for put in puts)]
        return (_checked(sum(runs)), *map(max, zip(*items)))

    def in_all(self, buffers: Sequence[Value]) -> int:
        """Their elements, counted anew for each time that one may be made."""
        times = (math.prod(self._trips[y] for y in self._loops.get(x, ())) for x in buffers)
        return _checked(sum(n * math.prod(self.shape(x)) for n, x in zip(times, buffers)))

    def most_trips(self, loop: ops.Loop) -> int | None:
        """With one more, in which a check may fail. None if its nest might run far too long."""
        in_all = math.prod(self._trips[x] for x in (*self._loops[loop], loop))
        return self._trips[loop] + 1 if in_all <= _MOST_TRIPS else None

    def _interval(self, size: Size) -> tuple[int, int]:
        return sizes.interval(sizes.substitute(size, self._bounded))

    def _upper(self, size: Size) -> int:
        return min(self._interval(size)[1], self._most.get(size, sizes.INT_MAX))

    def _range(self, x: Value) -> tuple[int, int]:
        return self._interval(as_size(x))[0], self._upper(as_size(x))

    def _bound(self, x: Value, most: int, least: int = sizes.INT_MIN) -> None:
        if x.type.is_scalar and x.dtype == INT:
            low, high = self._interval(as_size(x))
            self._bounded[x] = as_size(Param(Type(INT), "", max(low, least), min(high, most)))

    def _survey(self, region: Region, loops: tuple[Node, ...]) -> None:
        own = {*region.params, *(x for node in region.nodes for x in node.outputs)}
        for node in region.nodes:
            self._loops[node] = loops
            if isinstance(node, ops.Loop):
                self._survey_loop(node, loops)
            elif isinstance(node, ops.Cond):
                for side in node.regions:
                    self._survey(side, loops)
                for given, *results in zip(node.given, node.then.results, node.otherwise.results):
                    self._bound(given, max(self._growth(x, 0) for x in results))
            elif isinstance(node, ops.Map) and _is_integer(node) and (pick := _picker(node)):
                lows, highs = zip(*(self._range(x) for x in node.inputs[-2:]))
                self._bound(node, pick(highs), pick(lows))
            elif isinstance(node, ops.View):
                self._survey_view(node, own)
            elif isinstance(node, ops.Load | ops.Get) and _is_integer(node):
                self._survey_fetch(node, node.fields()[0])

    def _survey_fetch(self, node: Node, memory: Value) -> None:
        """What comes back from a tape lies within the bounds of all that went there."""
        origins = self.aliases.origins(memory)
        writers = [x for origin in origins for x in self._writers[origin]]
        is_ours = all(isinstance(x, ops.New | ops.NewList | ops.Undefined) for x in origins)
        if is_ours and all(isinstance(x, ops.Store | ops.Put) for x in writers):
            items = (x.fields()[-1] for x in writers)
            new = (
                x
                for x in items
                if not (isinstance(x, ops.Get) and self.aliases.origins(x.items) <= origins)
            )
            lows, highs = zip((0, 0), *map(self._range, new))
            self._bound(node, max(highs), min(lows))

    def _survey_view(self, node: ops.View, own: set[Value]) -> None:
        for axis, (extent, step) in enumerate(zip(node.extents, node.steps)):
            # The bound must hold wherever the size exists, and an empty view proves nothing.
            others = node.extents[:axis] + node.extents[axis + 1 :]
            if own & sizes.symbols(extent) and all(self._interval(n)[0] > 0 for n in others):
                for length, amount in zip(node.base.shape, step):
                    if isinstance(amount, int) and amount:
                        room = -(-self._upper(length) // abs(amount))
                        self._most[extent] = min(room, self._upper(extent))
                        self._whole.setdefault(extent, length)

    def _survey_loop(self, node: ops.Loop, loops: tuple[Node, ...]) -> None:
        index = as_size(node.index)
        ends = [sizes.INT_MAX if node.stop is None else self._upper(node.stop)]
        for position, length in _checked_indices(node.body.nodes):
            if isinstance(offset := position - index, int):
                ends.append(self._upper(length) - offset)
        first = self._interval(node.start)[0]
        trips = self._trips[node] = max(min(ends) - first, 0)
        self._bound(node.index, max(min(ends) - 1, first), first)
        self._survey(node.body, (*loops, node))
        for given, state, initial, following in zip(
            node.given, node.state, node.initial, node.following
        ):
            if _is_integer(state):
                most = self._growth(initial, 0) + trips * self._step(node, state)
                most = min(most, max(self._growth(x, 0) for x in (initial, following)))
                self._bound(state, most)
                self._bound(given, most)

    def _step(self, loop: ops.Loop, state: Value) -> int:
        """The most that one trip adds to a piece of state."""
        following = loop.following[loop.state.index(state)]  # type: ignore[arg-type]
        return max(self._growth(following, as_size(state)), 0)

    def _growth(self, x: Value, since: Size) -> int:
        """The most by which an integer can exceed another."""
        if not _is_integer(x):
            return sizes.INT_MAX
        size = as_size(x)
        parts = [size]  # each at most the next
        while (whole := self._whole.get(parts[-1], size)) not in parts:
            parts.append(whole)
        found = min(self._upper(n - since) for n in parts)
        if found > 0 and sizes.nonnegative(since - size):  # as of an array that only shrinks
            return 0
        for y in sizes.symbols(size - since) if since != 0 else ():
            flow = self.aliases.flows.get(y)
            if flow and not flow.is_inside and sizes.slope(size, y) == 1:
                owner, rest = flow.owner, size - as_size(y)
                if isinstance(owner, ops.Loop):
                    steps = self._step(owner, owner.state[owner.given.index(y)])
                    gain = self._growth(flow.sources[0], since) + self._trips[owner] * steps
                else:
                    gain = max(self._growth(source, since) for source in flow.sources)
                found = min(found, gain + self._upper(rest))
        return found


def _is_integer(x: Value) -> bool:
    return x.type.is_scalar and x.dtype == INT


def _picker(node: ops.Map) -> Callable[[Sequence[int]], int] | None:
    """`min` or `max`, if a map gives that of its last two inputs. Python's own are selects."""
    if node.function != "where":
        return {"minimum": min, "maximum": max}.get(node.function)
    test, *sides = node.inputs
    compared: list[Size] = []  # the lesser first
    if isinstance(atom := sizes.lone_atom(as_size(test)), sizes.Less):
        compared = list(atom.args)
    elif isinstance(test, ops.Map) and all(map(_is_integer, test.inputs)):
        order = {"less": test.inputs, "greater": test.inputs[::-1]}.get(test.function, ())
        compared = list(map(as_size, order))
    then, otherwise = map(as_size, sides)
    return min if compared == [then, otherwise] else max if compared == [otherwise, then] else None


def _checked_indices(nodes: Sequence[Node]) -> list[tuple[Size, ...]]:
    """Each index that these nodes require to be below a length, with that length."""
    tests = (sizes.lone_atom(x.condition) for x in nodes if isinstance(x, ops.Check))
    wraps = [x.details for x in nodes if isinstance(x, ops.Wrap)]
    return [*wraps, *(x.args for x in tests if isinstance(x, sizes.Within))]


def _checked(capacity: int) -> int:
    if capacity > _MOST:
        raise Inexpressible(
            "an array or list whose size depends on data and has no bound",
            "use a part of an array of a fixed size, pass the size as a Python int, "
            "or give `np.bincount` a `minlength`",
        )
    return max(capacity, 0)
