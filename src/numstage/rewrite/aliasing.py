"""Which references may share memory, and which are contiguous."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from .. import ops
from ..graph import Argument, Graph, Node, Region, Shape, Value, sizes, walk
from .partition import Partition

ARGUMENTS = "the arguments"  # one origin for them all, where they may overlap


class Flow(NamedTuple):
    """Where a parameter or output of a branch or loop gets its value."""

    owner: Node
    is_inside: bool
    sources: tuple[Value, ...]


def flows(node: Node) -> Iterator[tuple[Value, Flow]]:
    if isinstance(node, ops.Cond):
        for given, *sources in zip(node.given, node.then.results, node.otherwise.results):
            yield given, Flow(node, False, tuple(sources))
    elif isinstance(node, ops.Loop):
        for given, state, *sources in zip(node.given, node.state, node.initial, node.following):
            yield state, Flow(node, True, tuple(sources))
            yield given, Flow(node, False, tuple(sources))
    elif isinstance(node, ops.Watch):
        yield node, Flow(node, False, (node.base,))
    elif isinstance(node, ops.Recursive):
        calls: list[ops.Recursive | ops.Recurse] = [node, *node.calls()]
        for param, *sources in zip(node.body.params[1:], *(call.inputs for call in calls)):
            yield param, Flow(node, True, tuple(sources))
        for result, *outputs in zip(node.body.results, *(call.given for call in calls)):
            yield from ((given, Flow(node, False, (result,))) for given in outputs)


def root(x: Value) -> Value:
    while isinstance(x, (ops.View, ops.Reshape)):
        x = x.base
    return x


def c_strides(shape: Shape) -> Shape:
    return tuple(sizes.product(shape[axis + 1 :]) for axis in range(len(shape)))


def view_strides(view: ops.View, base: Shape) -> Shape:
    return tuple(sum(a * b for a, b in zip(step, base)) for step in view.steps)


class Aliases:
    def __init__(self, graph: Graph, apart: Iterable[Value] = ()) -> None:
        """Each of the values in `apart` counts as a buffer of its own."""
        self.arguments_overlap = graph.may_overlap
        self.flows: dict[Value, Flow] = {}
        self.order: dict[Value, int] = {}  # of definition
        self.listed: dict[object, list[Value]] = defaultdict(list)  # by family of lists
        self._families = Partition[object]()  # of the values that may be the same list
        self.shared: list[Value] = []  # with the interpreter, which may write or keep them
        self.puts: list[ops.Put] = []
        self._origins: dict[Value, frozenset[object]] = {}
        self._first_taken: dict[object, Value] = {}
        self._overlaps: dict[tuple[Value, Value], bool] = {}
        self._contiguous: dict[Value, bool] = {}
        self._survey(graph.body)
        for x in apart:
            del self.flows[x]
        for x, flow in self.flows.items():
            for source in flow.sources if x.type.nesting else ():
                self._families.join(x, source)
        for put in self.puts:
            self.listed[self._families.find(put.items)].append(put.item)

    def _survey(self, region: Region) -> None:
        self._define(region.params)
        for node in region.nodes:
            if isinstance(node, (ops.Map, ops.Load, ops.Store)) and node.type.is_scalar:
                continue  # most of a lowered graph
            self.flows.update(flows(node))
            if isinstance(node, ops.Control):
                for inner in node.regions:
                    self._survey(inner)
                self._define(node.outputs)
                if isinstance(node, ops.Callback):
                    self.shared += (node.inputs[k] for k in node.shares)
            elif isinstance(node, ops.Put):
                self.puts.append(node)
                self._note_item(node.item)
            elif not node.type.is_scalar:
                self._define([node])
                if isinstance(node, ops.Get):
                    self._note_item(node)

    def _note_item(self, x: Value) -> None:
        """A list that has been in another may be any such list of its type."""
        if x.type.nesting:
            self._families.join(x, (x.dtype, x.ndim, x.type.nesting))

    def _define(self, values: Iterable[Value]) -> None:
        self.order.update(dict.fromkeys(values, len(self.order)))

    def sources(self, x: Value) -> list[Value]:
        """The values that `x` is one of, if it is only passed along."""
        if isinstance(x, ops.Get):
            return self.listed[self._families.find(x.items)]
        return list(self.flows[x].sources) if x in self.flows else []

    def origins(self, x: Value) -> frozenset[object]:
        """The buffers, arguments and lists that `x` may lie in, on any trip of any loop."""
        x = root(x)
        if isinstance(x, ops.Get):  # Any one item of a list stands for the rest.
            x = self._first_taken.setdefault(self._families.find(x.items), x)
        if x not in self._origins:
            found: set[object] = set()
            reached, pending = {x}, [x]
            for value in pending:
                if value in self._origins:
                    found |= self._origins[value]
                elif isinstance(value, ops.Get) or value in self.flows:
                    new = set(map(root, self.sources(value))) - reached
                    reached |= new
                    pending += new
                else:
                    is_shared = self.arguments_overlap and isinstance(value, Argument)
                    found.add(ARGUMENTS if is_shared else value)
            self._origins[x] = frozenset(found)
        return self._origins[x]

    def may_be_undefined(self, x: Value) -> bool:
        """Whether an array is there only once the check for an unbound variable has passed."""
        return not x.type.is_scalar and any(isinstance(y, ops.Undefined) for y in self.origins(x))

    def origins_of(self, arrays: Iterable[Value]) -> frozenset[object]:
        return frozenset().union(*map(self.origins, arrays))

    def written(self, nodes: Iterable[Node]) -> frozenset[object]:
        """The origins of all that these nodes write."""
        return self.origins_of(x for node in walk(nodes) for x in node.writes())

    def escaping(self, graph: Graph) -> frozenset[object]:
        """The origins of all that Python may hold during or after the call."""
        calls = [node for node in walk(graph.body.nodes) if isinstance(node, ops.Callback)]
        handed = [*graph.body.results, *self.shared]
        if any(x.type.nesting for x in (*handed, *(x for call in calls for x in call.inputs))):
            handed += (x for items in self.listed.values() for x in items)
        return frozenset().union(*(self.origins(x) for x in handed if not x.type.is_scalar))

    def may_overlap(self, a: Value, b: Value) -> bool:
        """Whether two references that are both in scope may share memory at one moment.

        It follows two pieces of a loop's state in step, so swapped buffers stay apart.
        """
        start = root(a), root(b)
        if start not in self._overlaps:
            self._overlaps[start] = self._search(start)
        return self._overlaps[start]

    def _search(self, start: tuple[Value, Value]) -> bool:
        reached, pending = {start}, [start]
        for pair in pending:
            if self.origins(pair[0]).isdisjoint(self.origins(pair[1])):
                continue
            early, late = sorted(pair, key=lambda x: self.order.get(x, len(self.order)))
            # With recursion, what is defined later in the text may have been made earlier.
            recurses = any(
                x in self.flows and isinstance(self.flows[x].owner, ops.Recursive) for x in pair
            )
            if early is late or recurses or isinstance(late, (ops.Get, Argument)):
                return True
            if late in self.flows:
                ours, theirs = self.flows[late], self.flows.get(early)
                in_step = theirs is not None and theirs[:2] == ours[:2]
                others = theirs.sources if theirs and in_step else (early, early)
                new = {(root(x), root(y)) for x, y in zip(ours.sources, others)} - reached
                reached |= new
                pending += new
        return False

    def is_contiguous(self, x: Value) -> bool:
        """Whether the strides of an array in memory follow from its shape."""
        if x not in self._contiguous:
            reached, pending = {x}, [x]
            for value in pending:
                if not self._contiguous.get(value, True) or not _keeps_contiguity(value):
                    self._contiguous[x] = False
                    return False
                if value in self._contiguous:
                    continue
                sources = [value.base] if isinstance(value, ops.View) else self.sources(value)
                new = set(sources) - reached
                reached |= new
                pending += new
            self._contiguous.update(dict.fromkeys(reached, True))
        return self._contiguous[x]

    def has_distinct_elements(self, x: Value) -> bool:
        """Whether different indices of a reference that is written mean different memory."""
        if (isinstance(x, ops.View) and x.repeats_operands) or self.may_repeat(root(x)):
            return False
        return not self.arguments_overlap or self.is_contiguous(x)  # One may overlap itself.

    def may_repeat(self, x: Value) -> bool:
        """Whether what a branch, loop or list gives may be a broadcast, or sliding windows."""
        reached, pending = {x}, [x]
        for value in pending:
            if isinstance(value, ops.View) and not value.is_one_to_one:
                return True
            bases = [value.base] if isinstance(value, ops.View | ops.Reshape) else []
            new = {*bases, *self.sources(value)} - reached
            reached |= new
            pending += new
        return False

    def strides(self, x: Value) -> Shape | None:
        """The strides of an array in memory, in elements, if sizes can express them."""
        if isinstance(x, ops.View):
            base = self.strides(x.base)
            return None if base is None else view_strides(x, base)
        return c_strides(x.shape) if self.is_contiguous(x) else None


def _keeps_contiguity(x: Value) -> bool:
    if isinstance(x, ops.View):
        have = view_strides(x, c_strides(x.base.shape))
        return all(n == 1 or a == b for n, a, b in zip(x.shape, have, c_strides(x.shape)))
    if isinstance(x, ops.Reshape):
        return x.strides is None
    return x.is_contiguous if isinstance(x, Argument) else True
