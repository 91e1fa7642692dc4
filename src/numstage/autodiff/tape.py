"""Give a backward region the forward values that it uses.

The sweep writes its nodes as if the forward region's values were still in scope. Here each such
value is either computed again, if that is cheap and needs nothing more saved, or taped: so a loop
saves one Laplacian and not five slices, and one element and never the array that it came from.

Tapes are indexed by trip and never popped, so a sweep can run twice, and be differentiated. To
the region around a loop, what locates its tapes are values like any other, saved in their turn.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from .. import ops
from ..graph import (
    INT,
    Argument,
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
    free_values,
    from_size,
    sizes,
    values_in,
)
from .activity import Activity

_COSTLY = 20  # operations; from here on, a store and a load are cheaper than doing it again
_LARGEST_STACKED = 64  # elements, which are cheaper to copy than to allocate
_STACK = "<tape>"

Save = Callable[[Value, Type], Value]  # tapes a forward value, and emits its backward twin


def restore(
    graph: Graph,
    activity: Activity,
    forward: Region,
    backward: Region,
    save: Save,
    known: Substitution,
) -> None:
    """`known` has the forward values that the backward region has already, such as the index."""
    defined = [*forward.params, *(x for node in forward.nodes for x in node.outputs)]
    order = {x: k for k, x in enumerate(defined) if x not in known.values}
    used = values_in(backward.results).union(*map(free_values, backward.nodes))
    used |= values_in(x.shape for x in used)
    plan = _Plan(activity, order)
    for x in sorted(used & order.keys(), key=order.__getitem__):
        plan.choose(x)
    nodes, backward.nodes = backward.nodes, []
    with current().inside(backward):
        for x in sorted(plan.is_taped, key=order.__getitem__):
            current().source = getattr(x, "source", None) or current().source
            if plan.is_taped[x]:
                known[x] = save(x, known(x.type))
            elif isinstance(x, ops.Wrap):
                index, length = known(x.details)
                known[x] = from_size(index + length * sizes.less(index, 0))
            else:
                assert isinstance(x, Node)
                emit(x.copy(known))
    editor = Editor(graph)
    editor.change = known
    prologue, backward.nodes = backward.nodes, nodes
    editor.run(backward)
    backward.nodes[:0] = prologue


class _Plan:
    def __init__(self, activity: Activity, order: dict[Value, int]) -> None:
        self.activity, self.order = activity, order
        self.is_taped: dict[Value, bool] = {}
        self._is_free: set[Value] = set()

    def _can_repeat(self, x: Value) -> bool:
        if isinstance(x, ops.Load | ops.Read):
            return not self.activity.is_overwritten(x)
        if isinstance(x, ops.Map | ops.Gather | ops.Roll):
            return x.cost < _COSTLY
        return isinstance(x, ops.View | ops.Reshape | ops.Arange | ops.Wrap | ops.Watch | ops.Stop)

    def is_free(self, x: Value, depth: int = 40) -> bool:
        """Whether `x` can be had with nothing more on the tape."""
        if x not in self.order or x in self.is_taped or x in self._is_free:
            return True
        if (
            depth
            and isinstance(x, Node)
            and self._can_repeat(x)
            and all(self.is_free(y, depth - 1) for y in x.uses)
        ):
            self._is_free.add(x)
        return x in self._is_free

    def choose(self, x: Value) -> None:
        if x not in self.order or x in self.is_taped:
            return
        for symbol in values_in(x.shape):
            self.choose(symbol)
        # A list of views would take away the contiguity of every array in a list.
        is_view = isinstance(x, ops.View) and (x.type.is_reference or x.repeats_operands)
        is_repeated = is_view or self.is_free(x)
        if is_repeated and isinstance(x, Node):
            for operand in sorted(x.uses & self.order.keys(), key=self.order.__getitem__):
                self.choose(operand)
        self.is_taped[x] = not is_repeated


def on_branch(node: ops.Cond, side: Region) -> Save:
    """A value leaves its branch as one more output, which the other side leaves undefined."""
    outside, inside = Substitution(), [x for inner in side.nodes for x in inner.outputs]

    def save(x: Value, type: Type) -> Value:
        for size in (y for y in inside if y in values_in(x.shape)) if x.shape else ():
            if size not in outside.values:  # The backward side would only work it out again.
                save(size, size.type)
        outside[x] = given = Param(outside(x.type), x.name)
        node.given.append(given)
        for region in node.regions:
            with current().inside(region):
                region.results.append(x if region is side else _blank(x.type))
        return given

    return save


def _blank(type: Type) -> Value:
    empty = type._replace(shape=(0,) * len(type.shape))
    return constant(0, type.dtype) if type.is_scalar else emit(ops.Undefined(empty))


def in_lists(before: Region, body: Region, slot: Size, position: Size) -> Save:
    """A value goes to `slot` of a list made in `before`, and comes back from `position`."""

    def save(x: Value, type: Type) -> Value:
        with current().inside(before):
            tape = emit(ops.NewList(x.type._replace(shape=(0,) * x.ndim)))
        with current().inside(body):
            emit(ops.Put(tape, slot, x))
        return emit(ops.Get(tape, position, type))

    return save


@contextmanager
def on_loop(
    graph: Graph, activity: Activity, home: Region, before: Region, loop: ops.Loop, trip: Size
) -> Iterator[Save]:
    """A counted loop stacks its scalars, its small arrays and the stacks of its inner loops in
    arrays made just `before` it, which keeps its trips independent. The rest go in lists made once,
    in `home`, which each run of the loop extends."""
    slot, count = as_size(loop.index) - loop.start, loop.trips
    varying = {*loop.body.params, *(x for node in loop.body.nodes for x in node.outputs)}
    editor = Editor(graph)

    @functools.cache
    def in_a_list() -> Save:
        with current().inside(home):
            used = emit(ops.New(INT, ()))
            emit(ops.Store(used, (), constant(0)))
        with current().inside(before):
            first = as_size(emit(ops.Load(used, ())))
        with current().inside(loop.body):
            emit(ops.Store(used, (), from_size(first + slot + 1)))
        return in_lists(home, loop.body, first + slot, first + trip)

    def save(x: Value, type: Type) -> Value:
        # An export stacks a list anyway, with fewer axes and a tighter bound on its length.
        is_stacked = x.type.is_scalar if graph.is_exported else _can_stack(x, activity)
        if count is None or not is_stacked or not varying.isdisjoint(values_in(x.shape)):
            return in_a_list()(x, type)
        with current().inside(before):
            stack = emit(ops.New(x.dtype, (sizes.maximum(count, 0), *x.shape)))
            stack.name = _STACK
        if type.is_scalar:
            with current().inside(loop.body):
                emit(ops.Store(stack, (slot,), x))
            return emit(ops.Load(stack, (trip,)))
        if isinstance(x, ops.New):
            with current().inside(Region()) as row:
                editor.change[x] = ops.part(stack, (slot,))
            at = loop.body.nodes.index(x)
            loop.body.nodes[at : at + 1] = row.nodes
            return ops.part(stack, (trip,))
        with current().inside(loop.body):
            emit(ops.Write(ops.part(stack, (slot,)), x))
        return emit(ops.Read(ops.part(stack, (trip,))))

    yield save
    if editor.change.values:
        editor.run(loop.body)


def _can_stack(x: Value, activity: Activity) -> bool:
    if x.type.is_reference or x.type.nesting:
        return isinstance(x, ops.New) and x.name == _STACK
    if x.type.is_scalar:
        return True
    # What a branch gives may be undefined, and then has no elements to copy.
    origins = activity.memory.origins(x)
    exists = all(
        isinstance(y, Node | Argument | Constant) and not isinstance(y, ops.Undefined)
        for y in origins
    )
    return exists and sizes.product(x.shape) in range(_LARGEST_STACKED + 1)
