"""Evenly spaced numbers, and grids of coordinates or indices."""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from .. import ops
from ..graph import BOOL, INT, Size, as_size, sizes
from .creation import array, asarray, count_to, full, new_shape
from .joins import concatenate, stack
from .numbers import select
from .operands import (
    FLOAT,
    Unsupported,
    as_dtype,
    checked_dtype,
    condition,
    is_python,
    number,
    operand,
    promoted,
    refuse_unless,
    require,
    size,
    test,
    trace,
)
from .registry import implements
from .selecting import flatnonzero
from .shapes import flatten, moveaxis, rearranged
from .traced import FUNCTIONS, Kind, Traced


def _ceiling(x: Any) -> Size:
    if not isinstance(x, Traced):
        return math.ceil(x)
    whole = ops.apply("ceil", as_dtype(x, FLOAT))
    fits = test("less", ops.apply("absolute", whole), 2.0**63)
    require(fits, ValueError, "arange: cannot compute length")
    return as_size(ops.cast(whole, INT))


def _whole_steps(span: Any, step: Any) -> Size:
    """`ceil(span / step)` for ints. NumPy divides in floats, which can lose a tiny remainder."""
    distance, stride = size(span), size(step)
    if stride not in (1, -1) and not sizes.fits(distance, 2**52):
        left, noise = size(abs(span % step)), size(abs(span // 2**52))
        is_exact = sizes.either(sizes.equal(left, 0), 1 - sizes.less(left, noise))
        refuse_unless(is_exact, "the length of this range depends on rounding", "shift its end")
    return size(-(-span // step))


@implements(np.arange)
def arange(start: Any, stop: Any = None, step: Any = None, dtype: Any = None) -> Any:
    start, stop = (0, start) if stop is None else (start, stop)
    step = 1 if step is None else step
    given = [trace(x) for x in (start, stop, step)]
    natural = np.result_type(INT, *(x.dtype for x in given))
    dtype = checked_dtype(natural if dtype is None else dtype)
    if any(x.ndim or x.dtype.kind not in "iuf" for x in given) or dtype.kind not in "iuf":
        raise Unsupported("`arange` is not supported for these types", hint="use `.astype`")
    if all(x.dtype == INT for x in given):
        if not all(map(is_python, given)):
            require(condition(step), ValueError, "arange: cannot compute length")
        start, stop, step = (number(size(x)) for x in (start, stop, step))
        trips = _whole_steps(stop - start, step)
    else:
        ratio = (stop - start) / step
        has_underflowed = condition(ratio == 0) * condition(stop != start)
        trips = _ceiling(ratio) + has_underflowed * (1 - condition(np.signbit(ratio)))
    (count,) = new_shape(sizes.maximum(trips, 0))
    steps = count_to(count)
    if natural == dtype == INT:
        is_plain = type(start) is type(step) is int and (start, step) == (0, 1)
        return steps if is_plain else start + steps * step
    # NumPy converts the first two elements, and goes on by their difference.
    first, second = (
        Traced(as_dtype(select(sizes.less(k, count), x, 0), dtype, checked=True), Kind.SCALAR)
        for k, x in enumerate((start, start + step))
    )
    later = first + steps.astype(dtype) * (second - first)
    if dtype.kind != "f":
        return later
    return np.where(steps > 1, later, np.where(steps == 0, first, second))


def _only_on(x: Traced, axis: int, ndim: int) -> Traced:
    """A vector laid along one axis of `ndim`."""
    return rearranged(x, [0 if k == axis else None for k in range(ndim)])


@implements(np.linspace)
def linspace(
    start: Any,
    stop: Any,
    num: Any = 50,
    endpoint: Any = True,
    retstep: Any = False,
    dtype: Any = None,
    axis: Any = 0,
) -> Any:
    start, stop = operand(start), operand(stop)
    working = promoted(start, stop, 1.0)
    start, stop = (Traced(as_dtype(x, working)) for x in (start, stop))
    (count,) = new_shape(size(num))
    span, gaps = stop - start, count - bool(endpoint)
    steps, intervals = _only_on(count_to(count), 0, span.ndim + 1), number(sizes.maximum(gaps, 1))
    step, counted = span / intervals, steps.astype(working)
    points = np.where((step == 0).any(), counted / intervals * span, counted * step) + start
    points = np.where(steps == intervals, stop, points) if endpoint else points
    points = moveaxis(points, 0, axis)
    if dtype is not None:
        is_whole = np.issubdtype(dtype, np.integer)
        points = (np.floor(points) if is_whole else points).astype(dtype, copy=False)
    if retstep:
        refuse_unless(sizes.less(0, gaps), "there is no step to return", "ask for more points")
    return (points, step) if retstep else points


@implements(np.logspace)
def logspace(
    start: Any,
    stop: Any,
    num: Any = 50,
    endpoint: Any = True,
    base: Any = 10.0,
    dtype: Any = None,
    axis: Any = 0,
) -> Any:
    if trace(base).ndim:
        raise Unsupported("`base` must be one number", hint="use `base ** np.linspace(...)`")
    points = np.power(base, linspace(start, stop, num, endpoint, axis=axis))
    return points if dtype is None else points.astype(dtype)


@implements(np.geomspace)
def geomspace(start: Any, stop: Any, num: Any = 50, endpoint: Any = True) -> Any:
    start, stop = asarray(start), asarray(stop)
    if start.ndim or stop.ndim or promoted(start, stop).kind == "c":
        raise Unsupported("`geomspace` needs two real numbers", hint="use `np.logspace`")
    is_valid = condition(start) * condition(stop)
    require(is_valid, ValueError, "Geometric sequence cannot include zero")
    sign = np.sign(start.astype(FLOAT))
    start, stop = start / sign, stop / sign
    points = logspace(np.log10(start), np.log10(stop), num, endpoint)
    steps = count_to(points.sizes[0])
    points = np.where(steps == points.size - 1, stop, points) if endpoint else points
    return np.where(steps == 0, start, points) * sign


# Grids


def _open_grid(vectors: Sequence[Traced]) -> tuple[Traced, ...]:
    return tuple(_only_on(x, axis, len(vectors)) for axis, x in enumerate(vectors))


def _filled_grid(vectors: Sequence[Traced]) -> tuple[Traced, ...]:
    shape = [x.sizes[0] for x in vectors]
    return tuple(full(shape, x) for x in _open_grid(vectors))


@implements(np.meshgrid)
def meshgrid(*xi: Any, sparse: Any = False, indexing: str = "xy") -> Any:
    if indexing not in ("xy", "ij") or not xi:
        raise ValueError("Valid values for `indexing` are 'xy' and 'ij'.")

    def swapped(items: Sequence[Traced]) -> tuple[Traced, ...]:
        return (*items[:2][::-1], *items[2:]) if indexing == "xy" else tuple(items)

    vectors = swapped([flatten(trace(x)) for x in xi])
    return swapped(_open_grid(vectors) if sparse else _filled_grid(vectors))


@implements(np.indices)
def indices(dimensions: Any, dtype: Any = int, sparse: Any = False) -> Any:
    vectors = [arange(number(n), dtype=dtype) for n in new_shape(tuple(dimensions))]
    return _open_grid(vectors) if sparse else stack(_filled_grid(vectors))


@implements(np.ix_)
def ix_(*sequences: Any) -> tuple[Traced, ...]:
    def vector(given: Any) -> Traced:
        x = asarray(given)
        if x.ndim != 1:
            raise ValueError("Cross index must be 1 dimensional")
        if x is not given and x.sizes == (0,):
            return x.astype(INT)
        return flatnonzero(x) if x.dtype == BOOL else x

    return _open_grid(list(map(vector, sequences)))


# NumPy's objects that take a subscript. Staging finds each under its bound `__getitem__`.


def _bounds(part: slice) -> tuple[Any, Any, Any, Any]:
    """The start, stop and step of a slice, and the count that an imaginary step stands for."""
    start, step = 0 if part.start is None else part.start, 1 if part.step is None else part.step
    if trace(step).dtype.kind != "c":
        return start, part.stop, step, None
    magnitude = abs(step)
    count = FUNCTIONS[int](magnitude) if isinstance(magnitude, Traced) else int(magnitude)
    return start, part.stop, magnitude, count


def _grid(key: Any, sparse: bool) -> Any:
    parts = [_bounds(part) for part in (key if isinstance(key, tuple) else (key,))]
    if any(trace(x).dtype not in (INT, FLOAT) for part in parts for x in part[:3]):
        raise Unsupported("a grid needs int64 or float64 bounds", hint="use `np.meshgrid`")
    if isinstance(key, slice) and parts[0][3] is None:
        return arange(*parts[0][:3])
    dtype = promoted(*(x for part in parts for x in part[:3]))

    def points(start: Any, stop: Any, step: Any, count: Any) -> Any:
        if count is not None:
            step = (stop - start) / number(sizes.maximum(size(count) - 1, 1))
        elif dtype == INT:
            count = number(_whole_steps(stop - start, step))
        else:
            count = number(_ceiling((stop - start) / step))
        (total,) = new_shape(sizes.maximum(size(count), 0) if sparse else count)
        return count_to(total).astype(dtype) * step + start

    vectors = [points(*part) for part in parts]
    if isinstance(key, slice):
        return vectors[0]
    return _open_grid(vectors) if sparse else stack(_filled_grid(vectors))


def _joined(key: Any, as_columns: bool) -> Traced:
    def piece(item: Any) -> Any:
        if not isinstance(item, slice):
            return operand(item)
        start, stop, step, count = _bounds(item)
        return arange(start, stop, step) if count is None else linspace(start, stop, count)

    pieces = [piece(item) for item in (key if isinstance(key, tuple) else (key,))]
    dtype = promoted(*pieces)
    arrays = [array(x, dtype, ndmin=1) for x in pieces]
    if as_columns:
        return concatenate([x[:, None] if x.ndim == 1 else x for x in arrays], -1)
    return concatenate(arrays)


implements(np.mgrid.__getitem__)(functools.partial(_grid, sparse=False))
implements(np.ogrid.__getitem__)(functools.partial(_grid, sparse=True))
implements(np.r_.__getitem__)(functools.partial(_joined, as_columns=False))
implements(np.c_.__getitem__)(functools.partial(_joined, as_columns=True))
implements(np.s_.__getitem__)(lambda key: key)
implements(np.index_exp.__getitem__)(lambda key: key if isinstance(key, tuple) else (key,))
