"""Arrays made of other arrays, whether their number is fixed or known only at run time."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from .. import ops
from ..graph import (
    DType,
    Region,
    Shape,
    Size,
    Value,
    as_size,
    constant,
    current,
    emit,
    from_size,
    sizes,
)
from .operands import (
    FLOAT,
    Series,
    Unsupported,
    as_dtype,
    checked_dtype,
    is_python,
    known_items,
    layout_after,
    length,
    require,
    same_length,
    trace,
    with_shape,
    write,
)
from .registry import implements
from .traced import FUNCTIONS, PYTHON_NUMBERS, Kind, Layout, Traced


def is_literal(x: Any) -> bool:
    items = known_items(x)
    if items is None:
        return type(x) in PYTHON_NUMBERS or isinstance(x, (np.generic, np.ndarray))
    return isinstance(x, range) or all(map(is_literal, items))


def literal(x: Any) -> Any:
    items = known_items(x)
    return x if items is None or isinstance(x, range) else list(map(literal, items))


def from_sequence(sequence: Any, dtype: DType | None) -> Traced:
    def row(item: Any) -> Traced:
        if isinstance(item, (tuple, list, Series)):
            return FUNCTIONS[np.array](item, dtype)
        return trace(item) if dtype is None else Traced(as_dtype(item, dtype, checked=True))

    items = known_items(sequence)
    if items is not None:
        parts = list(map(row, items))
        # Unlike the joins, `np.array` promotes two dtypes at a time, so their order matters.
        dtype = functools.reduce(np.promote_types, (x.dtype for x in parts))
        parts = [Traced(ops.cast(x.value, dtype)) for x in parts]
        return _stack_items(parts, 0, "inhomogeneous shape")
    stacked = _stack_series(sequence, row, 0, "inhomogeneous shape")
    if stacked.ndim == 1 and (dtype is not None or stacked.dtype == FLOAT):
        return stacked
    if sizes.nonnegative(sequence.length - 1):
        return stacked
    raise WhenEmpty(sequence)


class WhenEmpty(BaseException):
    """A result has another type if this sequence is empty, so each case needs a branch."""

    def __init__(self, sequence: Series) -> None:
        self.sequence = sequence


def slab(target: Value, axis: int, start: Size, extent: Size | None) -> Value:
    """`target[..., start : start + extent, ...]`, or with no extent `target[..., start, ...]`."""
    axes = [(extent if k == axis else n, k, 1) for k, n in enumerate(target.shape)]
    starts = tuple(start if k == axis else 0 for k in range(target.ndim))
    return ops.view(target, [(n, k, step) for n, k, step in axes if n is not None], starts)


def _common_shape(shapes: Sequence[Shape], problem: str) -> Shape:
    if len({len(shape) for shape in shapes}) > 1:
        raise ValueError(problem)
    agree = functools.partial(same_length, kind=ValueError, message=problem + ": {} against {}")
    return tuple(functools.reduce(agree, lengths) for lengths in zip(*shapes))


def _stack_items(parts: Sequence[Traced], axis: Any, problem: str) -> Traced:
    if not parts:
        raise ValueError("need at least one array to stack")
    shape = _common_shape([x.sizes for x in parts], problem)
    axis = normalize_axis_index(axis, len(shape) + 1)
    dtype = checked_dtype(np.result_type(*{x.dtype for x in parts}))
    result = emit(ops.New(dtype, (*shape[:axis], len(parts), *shape[axis:])))
    for position, x in enumerate(parts):
        value = with_shape(ops.cast(x.value, dtype), shape)
        if shape:
            write(slab(result, axis, position, None), value)
        else:
            emit(ops.Store(result, (position,), value))
    return Traced(result, layout=layout_after(*parts))


def _stack_series(series: Series, convert: Any, axis: Any, problem: str) -> Traced:
    with current().inside(Region()):
        sample = convert(series.item(0))
    if sample.ndim and not sizes.nonnegative(series.length - 1):
        raise WhenEmpty(series)
    shape = convert(series.item(0)).sizes if sample.ndim else ()
    axis = normalize_axis_index(axis, len(shape) + 1)
    result = emit(ops.New(sample.dtype, (*shape[:axis], series.length, *shape[axis:])))

    def place(position: Size) -> None:
        x = convert(series.item(position))
        _common_shape([shape, x.sizes], problem)
        write(slab(result, axis, position, None), with_shape(x.value, shape))

    ops.loop(0, series.length, place)
    return Traced(result, layout=layout_after(sample))


class _Rows(Series):
    def __init__(self, x: Traced) -> None:
        self.x = x

    @property
    def length(self) -> Size:
        return self.x.sizes[0]

    def item(self, position: Size) -> Any:
        if self.x.ndim == 1:
            return Traced(emit(ops.Load(self.x.value, (position,))), Kind.SCALAR)
        return Traced(slab(self.x.value, 0, position, None), layout=self.x.layout)


def rows(x: Traced) -> Series:
    if not x.ndim:
        raise TypeError(f"'{x.python_type.__name__}' object is not iterable")
    return _Rows(x)


class NonEmpty(Series):
    """A series that has been checked to have an item."""

    def __init__(self, series: Series) -> None:
        self.series = series

    @property
    def length(self) -> Size:
        return sizes.maximum(self.series.length, 1)

    def item(self, position: Size) -> Any:
        return self.series.item(position)


def _joinable(arrays: Any, verb: str) -> Series:
    series = rows(arrays) if isinstance(arrays, Traced) else arrays
    if not isinstance(series, Series):
        raise TypeError(f"arrays to {verb} must be passed as a sequence")
    require(sizes.less(0, series.length), ValueError, f"need at least one array to {verb}")
    return NonEmpty(series)


def _converted(x: Traced, dtype: Any) -> Traced:
    if dtype is None:
        return x
    if not np.can_cast(x.dtype, dtype, "same_kind"):
        raise TypeError(f"Cannot cast array data from {x.dtype} to {dtype}")
    return Traced(ops.cast(x.value, checked_dtype(dtype)), layout=x.layout)


@implements(np.stack)
def stack(arrays: Any, axis: Any = 0, *, dtype: Any = None) -> Traced:
    def prepare(x: Any) -> Traced:
        return _converted(trace(x), dtype)

    items, problem = known_items(arrays), "all input arrays must have the same shape"
    if items is None:
        return _stack_series(_joinable(arrays, "stack"), prepare, axis, problem)
    return _stack_items(list(map(prepare, items)), axis, problem)


@implements(np.concatenate)
def concatenate(arrays: Any, axis: Any = 0, *, dtype: Any = None) -> Traced:
    def prepare(x: Traced) -> Traced:
        if is_python(x):
            raise Unsupported("a Python number cannot be concatenated", hint="put it in a list")
        return _converted(x.flatten() if axis is None else x, dtype)

    return join(arrays, prepare, lambda ndim: 0 if axis is None else axis)


def join(arrays: Any, prepare: Any, choose_axis: Any) -> Traced:
    """Concatenate `prepare(x)` for each array, along `choose_axis(ndim)`."""
    items = known_items(arrays)
    series = _joinable(arrays, "concatenate") if items is None else None
    parts = [prepare(trace(x)) for x in ([series.item(0)] if series else items or ())]
    if not parts or not all(x.ndim for x in parts):
        raise ValueError("zero-dimensional arrays cannot be concatenated")
    axis = normalize_axis_index(choose_axis(parts[0].ndim), parts[0].ndim)
    problem = "all the input array dimensions except for the concatenation axis must match"

    def across(x: Traced) -> Shape:
        return (*x.sizes[:axis], *x.sizes[axis + 1 :], *[1] * (x.ndim <= axis))

    def measure(position: Size, total: Value) -> list[Value]:
        assert series
        x = prepare(trace(series.item(position)))
        _common_shape([shape, across(x)], problem)
        return [from_size(as_size(total) + x.sizes[axis])]

    def place(x: Traced, start: Size) -> Size:
        piece = slab(result, axis, start, x.sizes[axis])
        write(piece, with_shape(ops.cast(x.value, dtype), piece.shape))
        return start + x.sizes[axis]

    if len({x.ndim for x in parts}) > 1:
        raise ValueError("all the input arrays must have same number of dimensions")
    shape = _common_shape(list(map(across, parts)), problem)
    dtype = checked_dtype(np.result_type(*{x.dtype for x in parts}))
    if series:
        total = length(as_size(ops.loop(0, series.length, measure, [constant(0)])[0]))
    else:
        total = sum(x.sizes[axis] for x in parts)
    result = emit(ops.New(dtype, (*shape[:axis], total, *shape[axis:])))
    if series:
        ops.loop(
            0,
            series.length,
            lambda i, start: [from_size(place(prepare(trace(series.item(i))), as_size(start)))],
            [constant(0)],
        )
    else:
        start: Size = 0
        for x in parts:
            start = place(x, start)
    return Traced(result, layout=layout_after(*parts))


@implements(np.vstack)
def vstack(arrays: Any) -> Traced:
    return join(arrays, np.atleast_2d, lambda ndim: 0)


@implements(np.hstack)
def hstack(arrays: Any) -> Traced:
    return join(arrays, np.atleast_1d, lambda ndim: int(ndim > 1))


@implements(np.dstack)
def dstack(arrays: Any) -> Traced:
    return join(arrays, np.atleast_3d, lambda ndim: 2)


@implements(np.append)
def append(arr: Any, values: Any, axis: Any = None) -> Traced:
    return concatenate([FUNCTIONS[np.asarray](x) for x in (arr, values)], axis)


@implements(np.block)
def block(arrays: Any) -> Traced:
    def leaves(x: Any, depth: int) -> list[tuple[int, int]]:
        items = known_items(x)
        if isinstance(x, (tuple, range)) or (isinstance(x, Series) and items is None):
            raise TypeError("only lists can be used to arrange blocks")
        if items is None:
            return [(depth, trace(x).ndim)]
        return [leaf for item in items for leaf in leaves(item, depth + 1)]

    def assemble(x: Any, depth: int) -> Traced:
        if depth:
            return concatenate([assemble(item, depth - 1) for item in known_items(x) or ()], -depth)
        return Traced(FUNCTIONS[np.array](x, ndmin=ndim).value)

    depths, ranks = zip(*leaves(arrays, 0))
    (depth,), ndim = set(depths), max(*depths, *ranks)
    layout = Layout.UNKNOWN if ndim > 1 else Layout.C_ORDER
    return Traced(assemble(arrays, depth).value, layout=layout)


@implements(np.column_stack)
def column_stack(arrays: Any) -> Traced:
    return join(arrays, lambda x: np.atleast_2d(x).T if x.ndim < 2 else x, lambda ndim: 1)
