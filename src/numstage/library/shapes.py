"""The same elements under another shape or in another order."""

from __future__ import annotations

import functools
import itertools
import operator
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple

from .. import ops
from ..graph import Shape, Size, Value, current, emit, sizes
from .creation import asarray, extents, new_shape
from .operands import (
    Unsupported,
    broadcast_shapes,
    checked_product,
    concrete,
    copy_of,
    known_items,
    length,
    number,
    refuse_unless,
    require,
    same_length,
    size,
    stretch,
    stretch_into,
    trace,
)
from .registry import implements, provides
from .traced import Kind, Layout, Traced


@implements(np.shape)
@provides("shape")
def shape(x: Any) -> tuple[Any, ...]:
    return tuple(map(number, trace(x).sizes))


@implements(np.ndim)
@provides("ndim")
def ndim(x: Any) -> int:
    return trace(x).ndim


@implements(np.size)
@provides("size")
def element_count(x: Any, axis: Any = None) -> Any:
    lengths = trace(x).sizes
    return number(sizes.product(lengths) if axis is None else lengths[axis])


provides("dtype")(lambda x: x.dtype)
provides("itemsize")(lambda x: x.dtype.itemsize)
provides("nbytes")(lambda x: element_count(x) * x.dtype.itemsize)


def axis_tuple(axis: Any, ndim: int, allow_duplicate: bool = False) -> tuple[int, ...]:
    items = known_items(axis)
    axes = [operator.index(x) for x in ([axis] if items is None else items)]
    return tuple(normalize_axis_tuple(axes, ndim, None, allow_duplicate))


def along(x: Traced, axis: int, index: Any) -> Traced:
    """`x` indexed on one axis, which is not negative."""
    return x[(*[slice(None)] * axis, index)]


def regrouped(x: Value, shape: Shape) -> Value:
    """An array that nothing else holds, under a shape that is known to have as many elements."""
    is_same = tuple(map(current().facts.resolve, x.shape)) == shape
    return x if is_same else emit(ops.Reshape(x, shape))


def rearranged(x: Traced, axes: list[int | None]) -> Traced:
    """A view with these axes of `x`, and a new one for each None. Any left out have length one."""
    lengths = x.sizes
    kept = [axis for axis in axes if axis is not None and lengths[axis] != 1]
    layout = x.layout if kept == sorted(kept) else max(x.layout, Layout.PERMUTED)
    value = ops.view(x.value, [(1 if k is None else lengths[k], k, 1) for k in axes])
    return Traced(value, layout=layout)


@implements(np.transpose, np.permute_dims)
@provides("T")
def transpose(x: Any, axes: Any = None) -> Traced:
    if isinstance(x, Traced) and x.kind is Kind.SCALAR:
        return x
    x = asarray(x)
    order = range(x.ndim)[::-1] if axes is None else axis_tuple(axes, x.ndim)
    if len(order) != x.ndim:
        raise ValueError("axes don't match array")
    return rearranged(x, list(order))


@implements(np.ndarray.transpose)
def transpose_method(x: Traced, *axes: Any) -> Traced:
    return transpose(x, axes[0] if len(axes) == 1 else axes or None)


@implements(np.swapaxes, np.ndarray.swapaxes)
def swapaxes(x: Any, axis1: Any, axis2: Any) -> Traced:
    x = asarray(x)
    a, b = (normalize_axis_index(axis, x.ndim) for axis in (axis1, axis2))
    return rearranged(x, [b if k == a else a if k == b else k for k in range(x.ndim)])


@implements(np.matrix_transpose, np.linalg.matrix_transpose)
@provides("mT")
def matrix_transpose(x: Any) -> Traced:
    if trace(x).ndim < 2:
        raise ValueError("matrix transpose with ndim < 2 is undefined")
    return swapaxes(x, -1, -2)


@implements(np.moveaxis)
def moveaxis(x: Any, source: Any, destination: Any) -> Traced:
    x = trace(x)
    sources, places = axis_tuple(source, x.ndim), axis_tuple(destination, x.ndim)
    order = [axis for axis in range(x.ndim) if axis not in sources]
    for place, axis in sorted(zip(places, sources, strict=True)):
        order.insert(place, axis)
    return transpose(x, order)


@implements(np.rollaxis)
def rollaxis(a: Traced, axis: Any, start: Any = 0) -> Traced:
    axis = normalize_axis_index(axis, a.ndim)
    before = a.ndim if start == a.ndim else normalize_axis_index(start, a.ndim)
    return moveaxis(a, axis, before - (axis < before))


@implements(np.expand_dims)
def expand_dims(x: Any, axis: Any) -> Traced:
    x, items = asarray(x), known_items(axis)
    total = x.ndim + (1 if items is None else len(items))
    new, old = axis_tuple(axis, total), itertools.count()
    return rearranged(x, [None if k in new else next(old) for k in range(total)])


@implements(np.squeeze, np.ndarray.squeeze)
def squeeze(x: Any, axis: Any = None) -> Traced:
    if isinstance(x, Traced) and x.kind is Kind.SCALAR and axis is None:
        return x
    x = asarray(x)
    if axis is None:
        purpose = "which axes have length one"
        axis = [k for k, n in enumerate(x.sizes) if concrete(sizes.equal(n, 1), purpose)]
    dropped = axis_tuple(axis, x.ndim)
    for k in dropped:
        same_length(x.sizes[k], 1, ValueError, "cannot squeeze out an axis of size {}")
    return rearranged(x, [k for k in range(x.ndim) if k not in dropped]) if dropped else x


def atleast(ndim: int, *arrays: Any) -> Any:
    """Each array with at least `ndim` axes. The first two that are added go in front."""

    def raised(x: Traced) -> Traced:
        while x.ndim < ndim:
            x = x[None] if x.ndim < 2 else x[..., None]
        return x

    results = tuple(raised(asarray(x)) for x in arrays)
    return results[0] if len(results) == 1 else results


for _ndim, _original in enumerate((np.atleast_1d, np.atleast_2d, np.atleast_3d), 1):
    implements(_original)(functools.partial(atleast, _ndim))


@implements(np.broadcast_to)
def broadcast_to(x: Any, shape: Any) -> Traced:
    x, shape = asarray(x), new_shape(shape)
    checked_product(shape)
    # NumPy's copy of this puts the axes of stride zero last.
    layout = max(x.layout, Layout.PERMUTED)
    return Traced(stretch_into(x.value, shape, is_read_only=True), layout=layout)


@implements(np.broadcast_arrays)
def broadcast_arrays(*arrays: Any) -> tuple[Traced, ...]:
    given = list(map(asarray, arrays))
    shape = broadcast_shapes(x.sizes for x in given)

    def stretched(x: Traced) -> Traced:
        # NumPy lets these be written, though their elements overlap.
        value = emit(ops.Detached(copy_of(stretch(x.value, shape)), x.value, "broadcast"))
        return Traced(value, layout=Layout.UNKNOWN)

    return tuple(x if x.sizes == shape else stretched(x) for x in given)


@implements(np.lib.stride_tricks.sliding_window_view)
def sliding_window_view(x: Any, window_shape: Any, axis: Any = None) -> Traced:
    x, widths = asarray(x), extents(window_shape)
    axes = range(x.ndim) if axis is None else axis_tuple(axis, x.ndim, allow_duplicate=True)
    places, windows = list(x.sizes), []
    for k, width in zip(axes, widths, strict=True):
        message = "a window of {} does not fit an axis of {}"
        require(sizes.within(width, places[k] + 1), ValueError, message, width, places[k])
        refuse_unless(sizes.less(0, width), "a window is empty", "give it at least one element")
        places[k] = length(places[k] - length(width) + 1)
        windows.append((length(width), k, 1))
    steps = [*((n, k, 1) for k, n in enumerate(places)), *windows]
    return Traced(
        ops.view(x.value, steps, is_read_only=True), layout=max(x.layout, Layout.PERMUTED)
    )


@implements(np.flip)
def flip(x: Any, axis: Any = None) -> Traced:
    x = asarray(x)
    axes = range(x.ndim) if axis is None else axis_tuple(axis, x.ndim)
    return x[tuple(slice(None, None, -1 if k in axes else None) for k in range(x.ndim))]


@implements(np.flipud)
def flipud(m: Any) -> Traced:
    return flip(m, 0)


@implements(np.fliplr)
def fliplr(m: Any) -> Traced:
    return flip(m, 1)


@implements(np.rot90)
def rot90(m: Any, k: Any = 1, axes: Any = (0, 1)) -> Traced:
    m = asarray(m)
    a, b = axis_tuple(axes, m.ndim)
    turns = concrete(sizes.remainder(size(k), 4), "the number of turns")
    flipped = flip(m, [(), (b,), (a, b), (a,)][turns])
    return swapaxes(flipped, a, b) if turns % 2 else flipped


def _solved_shape(wanted: list[Size], have: Shape) -> Shape:
    """The wanted shape with its negative size worked out, and checked to hold every element."""
    facts, total = current().facts, sizes.product(have)
    unknown = [k for k, n in enumerate(wanted) if facts.guess_equal(sizes.less(n, 0), 1)]
    if len(unknown) > 1:
        raise ValueError("can only specify one unknown dimension")
    for k, n in enumerate(wanted):
        if k not in unknown and not facts.guess_equal(sizes.less(n, 0), 0):
            refuse_unless(1 - sizes.less(n, 0), "a size turned out negative", "write -1 literally")
    known = [length(n) for k, n in enumerate(wanted) if k not in unknown]
    message = "cannot reshape an array of size {} into this shape"
    if sizes.product(known) != total:
        checked_product(known)
    if unknown:
        left, over = list(have), []
        for n in known:
            left.remove(n) if n in left else over.append(n)
        require(1 - sizes.equal(sizes.product(known), 0), ValueError, message, total)
        known.insert(unknown[0], sizes.quotient(sizes.product(left), sizes.product(over)))
    require(sizes.equal(sizes.product(known), total), ValueError, message, total)
    return tuple(known)


def _is_by_columns(x: Traced, order: Any) -> bool:
    if order not in ("C", "F") and not (order in ("A", "K") and x.layout is Layout.C_ORDER):
        raise Unsupported(f"order={order!r} is not supported here", hint="use 'C' or 'F'")
    return bool(order == "F")


@implements(np.reshape)
def reshape(x: Any, shape: Any, order: Any = "C") -> Traced:
    is_scalar = isinstance(x, Traced) and x.kind is Kind.SCALAR
    x, wanted = asarray(x), extents(shape)
    if order == "K":
        raise ValueError("order 'K' is not permitted for reshaping")
    if _is_by_columns(x, order):
        return transpose(reshape(transpose(x), wanted[::-1]))
    new = _solved_shape(wanted, x.sizes)
    long = [k for k, n in enumerate(x.sizes) if n != 1]
    if [x.sizes[k] for k in long] == [n for n in new if n != 1]:
        result = rearranged(x, [None if n == 1 else long.pop(0) for n in new])
    elif len(long) == 1:
        steps = [(n, long[0], sizes.product(new[k + 1 :])) for k, n in enumerate(new)]
        result = Traced(ops.view(x.value, steps), layout=x.layout)
    else:
        layout = Layout.C_ORDER if x.layout is Layout.C_ORDER else Layout.UNKNOWN
        is_exact = x.layout is not Layout.UNKNOWN
        result = Traced(emit(ops.Reshape(x.value, new, None, is_exact)), layout=layout)
    return result[()] if is_scalar and not new else result


@implements(np.ndarray.reshape)
def reshape_method(x: Traced, first: Any, *rest: Any, order: Any = "C") -> Traced:
    return reshape(x, (first, *rest) if rest else first, order)


@implements(np.ravel, np.ndarray.ravel)
def ravel(x: Any, order: Any = "C") -> Traced:
    x = asarray(x)
    x = transpose(x) if _is_by_columns(x, order) else x
    is_exact = x.layout is not Layout.UNKNOWN
    return Traced(emit(ops.Reshape(x.value, (sizes.product(x.sizes),), None, is_exact, True)))


@implements(np.ndarray.flatten)
def flatten(x: Traced, order: Any = "C") -> Traced:
    ordered = transpose(x) if _is_by_columns(x, order) else x
    return Traced(regrouped(copy_of(ordered.value), (sizes.product(x.sizes),)))
