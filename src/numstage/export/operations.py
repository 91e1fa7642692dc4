"""The operations on whole arrays. Each keeps its operands' padding out of its result."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from .. import ops
from ..errors import Failure, StagingError
from ..graph import BOOL, INT, Size, Value
from .frame import Frame
from .memory import Reference
from .routines import Call
from .target import MOVE_IT, Array, Inexpressible, Lengths
from .views import Extents, Regrouping, Window, clamped, fit, masked

_TIED = Failure(StagingError, "the order of equal elements is NumPy's own", 'pass kind="stable"')


def view_of(frame: Frame, node: ops.View | ops.Reshape) -> Window | Regrouping:
    if isinstance(node, ops.Reshape):
        return Regrouping(frame.extents(node.base), frame.extents(node), node.dtype)
    start, *steps = map(frame.scalars.sizes, (node.start, *node.steps))
    return Window(frame.shape(node.base), frame.extents(node), start, tuple(steps), node.dtype)


def through(frame: Frame, base: Value, view: Window | Regrouping) -> Any:
    if base.type.is_reference:
        return frame.values[base].viewed(view)
    return view.read(frame.target, frame.array(base))


def _window(frame: Frame, x: Value, index: Sequence[Size], room: Lengths) -> Window:
    """`x[index]`. An item of a list brings its padding along."""
    shape, dtype = frame.shape(x), frame.dtype(x)
    start = (*frame.scalars.sizes(index), *(0 for _ in room))
    room = tuple(map(min, room, shape[len(index) :]))
    steps = np.eye(len(shape), dtype=int)[len(index) :].tolist()
    return Window(shape, Extents(room, room), start, tuple(map(tuple, steps)), dtype)


def part(frame: Frame, x: Value, index: Sequence[Size], item: Value) -> Reference:
    return frame.values[x].viewed(_window(frame, x, index, frame.room(item)))


def put(frame: Frame, node: ops.Put) -> None:
    """It fills the whole place, so that no address is left there from a longer item."""
    room = frame.shape(node.items)[1:]
    place = _window(frame, node.items, (node.position,), room)
    frame.values[node.items].viewed(place).write(frame.carried(node.item, room))


def element(frame: Frame, x: Value, index: Sequence[Size], item: Value) -> Array:
    if x in frame.heaps or x in frame.holders:
        return part(frame, x, index, item).peek()
    if frame.tracer:
        return _window(frame, x, index, frame.room(item)).read(frame.target, frame.peek(x))
    found = frame.peek(x)[frame.scalars.sizes(index)]
    return frame.target.copy(found) if x.type.is_reference else found


def elementwise(frame: Frame, node: ops.Map) -> Array:
    target, extents = frame.target, frame.extents(node)
    operands = [fit(target, frame.thin(x), extents.room, x.dtype, True) for x in node.inputs]
    if node.function == "cast":
        return target.cast(operands[0], node.dtype)
    if extents.is_padded and node.dtype.kind in "fc":
        # A NaN made in the padding would reach the target's own derivatives.
        ones = (target.array(1, x.dtype) for x in node.inputs)
        operands = [masked(target, x, extents, one) for x, one in zip(operands, ones)]
    if node.function not in target.functions:
        raise Inexpressible(f"`{node.function}`", MOVE_IT)
    return target.cast(target.apply(node.function, *operands), node.dtype)


def gather(frame: Frame, node: ops.Gather) -> Array:
    base, first = frame.peek(node.base), node.indices[0]
    if 0 in frame.room(node.base):
        return frame.held(node)
    indices = [frame.array(x, first) for x in node.indices]
    if frame.extents(first).is_padded:
        indices = [clamped(frame.target, x, n) for x, n in zip(indices, base.shape)]
    return frame.target.gather(base, indices)


def reduce(frame: Frame, node: ops.Reduce) -> Array:
    start = ops.identity(node.function, node.dtype).data
    if 0 in frame.room(node.x):
        return frame.target.array(start, node.dtype)
    if not node.axes:
        return frame.thin(node.x)
    fold = frame.target.reductions[node.function]
    return frame.target.cast(fold(frame.filled(node.x, start), node.axes), node.dtype)


def arg_reduce(frame: Frame, node: ops.ArgReduce) -> Array:
    is_least = node.comparison == "less"
    worst = ops.identity("minimum" if is_least else "maximum", node.x.dtype).data
    return frame.target.argmax(frame.filled(node.x, worst), node.axis, is_least)


def matmul(frame: Frame, node: ops.MatMul) -> Array:
    a, b = frame.filled(node.a, 0), frame.filled(node.b, 0)
    b = fit(frame.target, b, (*a.shape[:-2], a.shape[-1], b.shape[-1]), node.dtype)
    if node.dtype.kind in "fc":
        return frame.target.matmul(a, b)
    product = frame.target.matmul(frame.target.cast(a, INT), frame.target.cast(b, INT))
    return frame.target.cast(product, node.dtype)


def call(frame: Frame, node: Call) -> Sequence[Array]:
    if node.routine not in frame.target.routines:
        what = f"`{node.routine}` with NumPy's choice of signs and order"
        raise Inexpressible(what, f"use `eigvalsh`, `svdvals`, `pinv` or `lstsq`, or {MOVE_IT}")
    if any(frame.extents(x).is_padded for x in (*node.inputs, *node.given)):
        raise Inexpressible("this for a shape that depends on data", "use a fixed shape")
    operands = [*map(frame.array, node.inputs), *frame.scalars.sizes(node.options)]
    results = frame.target.routines[node.routine](*operands)
    return results if len(node.given) > 1 else [results]


def sort(frame: Frame, node: ops.Routine) -> Array:
    target, line = frame.target, node.inputs[0]
    if line.dtype.kind == "c":
        raise Inexpressible("a sort of complex numbers", "sort by a real key")
    keys = contents = frame.array(line)
    extents, rank = frame.extents(line), target.zeros(frame.room(line), INT)
    if line.dtype.kind == "f":
        is_nan = target.apply("isnan", keys)
        keys = target.apply("where", is_nan, target.array(0, line.dtype), keys)
        rank = target.cast(is_nan, INT)
    order = target.argsort(target.cast(keys, INT) if line.dtype == BOOL else keys)
    if line.dtype.kind == "f" or extents.is_padded:  # NaNs go last, and padding after them.
        rank = masked(target, rank, extents, target.array(2, INT))
        order = target.gather(order, [target.argsort(target.gather(rank, [order]))])
    in_order = target.gather(contents, [order])
    if node.purpose == "argsort":
        _refuse_ties(frame, node, in_order, extents)
    frame.values[node.writes()[0]].write(in_order if node.purpose == "sort" else order)
    return target.array(0, node.dtype)


def _refuse_ties(frame: Frame, node: ops.Routine, line: Array, extents: Extents) -> None:
    """NumPy's default sort puts equal elements in an order that no other has."""
    target, ((room,), (used,)) = frame.target, extents
    if room > 1:
        first, second = (target.block(line, (start,), (room - 1,)) for start in (0, 1))
        is_number = target.apply("equal", first, first)
        apart = target.apply("logical_and", target.apply("not_equal", first, second), is_number)
        apart = masked(target, apart, Extents((room - 1,), (used - 1,)), target.array(1, BOOL))
        frame.check(target.reductions["logical_and"](apart, (0,)), node, _TIED, ())
