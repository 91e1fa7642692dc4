"""Functions that find positions in an array, or read and write at them."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from .. import ops
from ..graph import BOOL, INT, Shape, Size, Value, emit, sizes
from .creation import asarray, count_to, new_shape
from .indexing import checked_indices, positions
from .joins import slab, stack
from .operands import (
    Unsupported,
    as_dtype,
    broadcast,
    checked_product,
    computed,
    condition,
    copy_of,
    delivered,
    known_items,
    length,
    number,
    operand,
    promoted,
    refuse_unless,
    require,
    trace,
)
from .registry import implements
from .shapes import along, flatten, rearranged, regrouped
from .traced import Layout, Traced


@implements(np.nonzero, np.ndarray.nonzero)
def nonzero(x: Any) -> tuple[Traced, ...]:
    x = trace(x)
    if not x.ndim:
        raise ValueError("Calling nonzero on 0d arrays is not allowed.")
    return tuple(Traced(copy_of(found)) for found in positions(ops.cast(x.value, BOOL)))


@implements(np.flatnonzero)
def flatnonzero(x: Any) -> Traced:
    return nonzero(flatten(trace(x)))[0]


@implements(np.argwhere)
def argwhere(x: Any) -> Traced:
    return Traced(stack(nonzero(x), 1).value, layout=Layout.UNKNOWN)


def gather(x: Traced, indices: Value, axis: int) -> Traced:
    """`take`, for indices that are known to be in range and not negative."""
    leading = ops.transpose(x.value, [axis, *(k for k in range(x.ndim) if k != axis)])
    gathered, count = emit(ops.Gather(leading, (indices,))), indices.ndim
    order = [*range(count, count + axis), *range(count), *range(count + axis, gathered.ndim)]
    return Traced(copy_of(ops.transpose(gathered, order)) if axis else gathered)


def _integers(given: Any) -> Traced:
    x = asarray(given)
    if x.dtype.kind not in "iu" or x.dtype == np.uint64:
        raise TypeError("indices must be integers")
    return Traced(ops.cast(x.value, INT), layout=x.layout)


def _in_range(indices: Traced, extent: Size, mode: str) -> Traced:
    """Indices checked, wrapped or clipped into an axis."""
    count = sizes.product(indices.sizes)
    if mode == "raise":
        return Traced(checked_indices(indices.value, extent, count))
    is_possible = sizes.either(sizes.less(0, extent), sizes.equal(count, 0))
    require(is_possible, IndexError, "cannot index into an empty axis")
    if mode == "wrap":
        return asarray(indices % number(extent))
    if mode == "clip":
        return asarray(np.maximum(np.minimum(indices, number(extent - 1)), 0))
    raise ValueError("clipmode must be one of 'clip', 'raise', or 'wrap'")


@implements(np.take, np.ndarray.take)
def take(a: Any, indices: Any, axis: Any = None, out: Any = None, mode: str = "raise") -> Traced:
    a, indices = flatten(trace(a)) if axis is None else trace(a), _integers(indices)
    axis = normalize_axis_index(0 if axis is None else axis, a.ndim)
    valid = _in_range(indices, a.sizes[axis], mode)
    taken = gather(a, valid.value, axis) if valid.ndim else along(a, axis, valid[()]).copy()
    return delivered(taken, out)


@implements(np.compress)
def compress(condition: Any, a: Any, axis: Any = None) -> Traced:
    (found,) = nonzero(condition)
    return take(a, found, axis)


implements(np.ndarray.compress)(lambda a, condition, axis=None: compress(condition, a, axis))


@implements(np.extract)
def extract(condition: Any, arr: Any) -> Traced:
    return take(arr, flatnonzero(condition))


def _index_along(arr: Traced, indices: Any, axis: Any) -> tuple[Traced, ...]:
    indices, axis = _integers(indices), normalize_axis_index(axis, arr.ndim)
    if indices.ndim != arr.ndim:
        raise ValueError("`indices` and `arr` must have the same number of dimensions")
    return tuple(
        indices
        if k == axis
        else rearranged(count_to(n), [0 if j == k else None for j in range(arr.ndim)])
        for k, n in enumerate(arr.sizes)
    )


@implements(np.take_along_axis)
def take_along_axis(arr: Traced, indices: Traced, axis: Any = -1) -> Traced:
    arr, axis = (flatten(arr), 0) if axis is None else (arr, axis)
    return arr[_index_along(arr, indices, axis)]


@implements(np.put_along_axis)
def put_along_axis(arr: Traced, indices: Traced, values: Any, axis: Any) -> None:
    arr[_index_along(arr, indices, axis)] = values


def cycled(values: Traced, count: Size) -> Traced:
    """The first `count` elements of an array that repeats for ever, or a scalar as it is."""
    if not values.ndim:
        return values
    values = flatten(values)
    (have,) = values.sizes
    if have == count:
        return values
    has_values = sizes.either(sizes.less(0, have), sizes.equal(count, 0))
    refuse_unless(has_values, "there are no values to repeat", "test for an empty array first")
    rounds = sizes.quotient(count + have - 1, have)
    repeated = copy_of(ops.broadcast(values.value, (length(rounds), have)))
    return Traced(slab(regrouped(repeated, (sizes.product(repeated.shape),)), 0, 0, count))


@implements(np.put, np.ndarray.put)
def put(a: Traced, ind: Any, v: Any, mode: str = "raise") -> None:
    flat = _in_range(flatten(_integers(ind)), sizes.product(a.sizes), mode)
    a[_unravelled(flat, a.sizes)] = cycled(asarray(v, a.dtype), flat.sizes[0])


def _unravelled(flat: Traced, shape: Shape) -> tuple[Traced, ...]:
    if not shape:
        raise Unsupported("an array of no axes has no indices", hint="assign to `a[...]`")
    found = []
    for extent in map(number, shape[:0:-1]):
        quotient = flat // extent
        found.append(flat - quotient * extent)
        flat = quotient
    return (+flat, *reversed(found))


def _require_within(indices: Traced, extent: Size, message: str) -> None:
    require(condition(((indices >= 0) & (indices < number(extent))).all()), ValueError, message)


@implements(np.unravel_index)
def unravel_index(indices: Any, shape: Any) -> tuple[Traced, ...]:
    indices, shape = _integers(indices), new_shape(shape)
    _require_within(indices, checked_product(shape), "index is out of bounds for this shape")
    return _unravelled(indices, shape)


@implements(np.ravel_multi_index)
def ravel_multi_index(multi_index: Any, dims: Any, mode: str = "raise") -> Traced:
    shape, flat = new_shape(dims), trace(0)
    total = checked_product(shape)
    refuse_unless(sizes.less(0, total), "the shape holds no elements", "test for that first")
    for item, extent in zip(multi_index, shape, strict=True):
        index = _integers(item)
        if mode == "raise":
            _require_within(index, extent, "invalid entry in coordinates array")
        flat = flat * number(extent) + (
            index if mode == "raise" else _in_range(index, extent, mode)
        )
    return computed(flat.value, flat)


@implements(np.select)
def select(condlist: Any, choicelist: Any, default: Any = 0) -> Traced:
    tests = [trace(x) for x in known_items(condlist) or ()]
    choices = [operand(x) for x in (*(known_items(choicelist) or ()), default)]
    if not tests or any(x.dtype != BOOL for x in tests):
        raise TypeError("`condlist` must be a list of boolean arrays")
    dtype = promoted(*choices)
    *values, result = (as_dtype(x, dtype) for x in choices)
    for chosen, value in zip(tests[::-1], values[::-1], strict=True):
        result = ops.apply("where", *broadcast(chosen.value, value, result))
    return Traced(result)
