"""Sorting and searching.

Sorting calls NumPy's own routines, so that its speed and its order among ties are NumPy's.
"""

from __future__ import annotations

import ctypes
from functools import cache
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from .. import ops
from ..graph import INT, DType, Size, Value, as_size, constant, current, emit, from_size, sizes
from .creation import asarray
from .folds import coordinates, load, tabulate
from .integers import bit_length
from .operands import (
    Unsupported,
    checked_dtype,
    computed,
    copy_of,
    known_items,
    number,
    require,
    same_length,
    size,
    with_shape,
    write,
)
from .registry import implements
from .shapes import flatten
from .traced import Traced

# Positions in NumPy's C interface, which are fixed for all of NumPy 2.
_GET_ARRAY_FUNCTIONS = 365  # in the table of the API
_SORT, _ARGSORT = 33, 36  # in `PyArray_ArrFuncs`, each followed by its other kinds
_DEFAULT, _STABLE = 0, 2
_KINDS = {"quicksort": _DEFAULT, "mergesort": _STABLE, "stable": _STABLE}


@cache
def _routine(dtype: DType, position: int) -> int:
    table = ctypes.POINTER(ctypes.c_void_p)
    unwrap = ctypes.PYFUNCTYPE(table, ctypes.py_object, ctypes.c_char_p)
    capsule = np._core._multiarray_umath._ARRAY_API  # type: ignore[attr-defined]
    api = unwrap(("PyCapsule_GetPointer", ctypes.pythonapi))(capsule, None)
    return ctypes.PYFUNCTYPE(table, ctypes.py_object)(api[_GET_ARRAY_FUNCTIONS])(dtype)[position]


def _kind(kind: Any, order: Any, stable: Any) -> int:
    if order is not None or (kind is not None and stable is not None):
        raise ValueError("`order` needs fields, and `kind` excludes `stable`")
    if kind is None:
        return _STABLE if stable else _DEFAULT
    if kind not in _KINDS:
        raise Unsupported(f"kind={kind!r} is not supported", hint="leave `kind` out")
    return _KINDS[kind]


def _sort_lines(position: int, *arrays: Value) -> None:
    """Run a routine on each line of these new arrays' last axis. It reorders the last array."""
    *outer, count = arrays[0].shape

    def sort_line(index: ops.Index) -> None:
        lines = (ops.view(x, [(count, len(index), 1)], (*index, 0)) for x in arrays)
        address, changed = _routine(arrays[0].dtype, position), frozenset([len(arrays) - 1])
        inputs = (*lines, from_size(count), constant(0))
        purpose = {_ARGSORT: "argsort", _ARGSORT + _STABLE: "stable argsort"}.get(position, "sort")
        status = emit(ops.Routine(address, inputs, np.dtype(np.intc), changed, purpose=purpose))
        if position in (_SORT + _STABLE, _ARGSORT + _STABLE):
            require(sizes.equal(as_size(status), 0), MemoryError, "no memory to sort in")

    ops.cond(sizes.less(1, count), lambda: ops.nest(tuple(outer), sort_line))


def stored(x: Value) -> Value:
    """A copy in memory of its own."""
    buffer = emit(ops.New(x.dtype, x.shape))
    write(buffer, x)
    return buffer


def sorting_order(x: Value, kind: int = _DEFAULT) -> Value:
    """`np.argsort` along the last axis."""
    order = stored(coordinates(x.shape)[-1])
    _sort_lines(_ARGSORT + kind, stored(x), order)
    return order


def in_order(x: Value, kind: int = _DEFAULT) -> Value:
    """`np.sort` along the last axis, through which every sorted value in the library passes.

    Sorting the values themselves is several times faster than gathering them, but a derivative
    needs to know where each came from.
    """
    if current().derivative_depth and x.dtype.kind in "fc":
        # Any order of ties serves, and an export has no other than the stable one.
        return picked(x, sorting_order(x, _STABLE if current().exporting else kind))
    values = stored(x)
    _sort_lines(_SORT + kind, values)
    return values


def picked(x: Value, positions: Value) -> Value:
    """`np.take_along_axis(x, positions, -1)`, for positions that are known to be in range."""
    return emit(ops.Gather(x, (*coordinates(positions.shape)[:-1], positions)))


def _along(function: Any, a: Traced, axis: Any, kind: int) -> Value:
    if axis is None:
        return function(flatten(a).value, kind)
    axis, last = normalize_axis_index(axis, a.ndim), a.ndim - 1
    if axis == last:
        return function(a.value, kind)
    swapped = [last if k == axis else axis if k == last else k for k in range(a.ndim)]
    return copy_of(ops.transpose(function(ops.transpose(a.value, swapped), kind), swapped))


@implements(np.sort)
def sort(
    a: Any, axis: Any = -1, kind: Any = None, order: Any = None, *, stable: Any = None
) -> Traced:
    a = asarray(a)
    return computed(_along(in_order, a, axis, _kind(kind, order, stable)), a)


@implements(np.ndarray.sort)
def sort_in_place(a: Traced, axis: Any = -1, *args: Any, **keywords: Any) -> None:
    if axis is None:
        raise TypeError("'NoneType' object cannot be interpreted as an integer")
    write(a.value, sort(a, axis, *args, **keywords).value)


@implements(np.argsort, np.ndarray.argsort)
def argsort(
    a: Any, axis: Any = -1, kind: Any = None, order: Any = None, *, stable: Any = None
) -> Traced:
    a = asarray(a)
    return Traced(_along(sorting_order, a if a.ndim else a[None], axis, _kind(kind, order, stable)))


@implements(np.lexsort)
def lexsort(keys: Any) -> Traced:
    first, *others = map(asarray, known_items(keys) or ())
    if any(key.ndim != 1 for key in (first, *others)):
        raise Unsupported("only vectors are supported as keys", hint="pass a tuple of vectors")
    order = sorting_order(first.value, _STABLE)
    for key in others:
        count = same_length(first.sizes[0], key.sizes[0], ValueError, "keys of lengths {} and {}")
        order = picked(
            order, sorting_order(picked(with_shape(key.value, (count,)), order), _STABLE)
        )
    return Traced(order)


# Searching


def _precedes(a: Value, b: Value) -> Value:
    """`a < b` in the order of a sort, which puts NaNs last."""
    if a.dtype.kind != "f":
        return ops.apply("less", a, b)
    settled = ops.apply("logical_or", ops.apply("greater_equal", a, b), ops.apply("isnan", a))
    return ops.apply("logical_not", settled)


@implements(np.searchsorted, np.ndarray.searchsorted)
def searchsorted(a: Any, v: Any, side: Any = "left") -> Traced:
    a, v = asarray(a), asarray(v)
    dtype = checked_dtype(np.result_type(a.dtype, v.dtype))
    if a.ndim != 1 or side not in ("left", "right") or dtype.kind == "c":
        raise ValueError("only a real vector can be searched, from the left or the right")
    (count,), keys = a.sizes, ops.cast(v.value, dtype)
    halvings = size(bit_length(number(count)))

    def search(index: ops.Index) -> Value:
        key = load(keys, *index)

        # The answer is at most `left` past `low`. No branch and no trip count depends on the key,
        # so many keys can be sought at once.
        def halve(trip: Size, low: Value) -> list[Value]:
            left = ops.apply("right_shift", from_size(count), from_size(trip))
            step = ops.apply("right_shift", ops.apply("add", left, constant(1)), constant(1))
            probe = ops.apply("add", low, step)
            element = ops.cast(load(a.value, as_size(probe) - 1), dtype)
            if side == "left":
                return [ops.apply("where", _precedes(element, key), probe, low)]
            return [ops.apply("where", _precedes(key, element), low, probe)]

        return ops.loop(0, halvings, halve, [constant(0)])[0]

    return computed(tabulate(INT, v.sizes, search))
