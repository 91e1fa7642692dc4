"""Functions of sampled data: differences, interpolation and convolution."""

from __future__ import annotations

import operator
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from .. import ops
from ..graph import BOOL, Size, Value, constant, current, emit, sizes
from .creation import array, asarray, empty_like, full
from .joins import concatenate, slab
from .operands import (
    FLOAT,
    Unsupported,
    as_dtype,
    computed,
    condition,
    length,
    number,
    promoted,
    refuse_unless,
    require,
    same_length,
    trace,
    with_shape,
    write,
)
from .registry import implements
from .selecting import gather
from .shapes import along, atleast, axis_tuple, flatten, regrouped
from .traced import Traced

_NO_VALUE: Any = object()
_SHORT_KERNEL = 256  # Up to this length, lanes are better spent on neighbouring results.


@implements(np.diff)
def diff(
    a: Any, n: Any = 1, axis: Any = -1, prepend: Any = _NO_VALUE, append: Any = _NO_VALUE
) -> Any:
    n = operator.index(n)
    if n == 0:
        return a
    if n < 0:
        raise ValueError("order must be non-negative")
    x = asarray(a)
    axis = normalize_axis_index(axis, x.ndim)
    if prepend is not _NO_VALUE or append is not _NO_VALUE:
        edge = (*x.sizes[:axis], 1, *x.sizes[axis + 1 :])
        parts = [asarray(part) for part in (prepend, x, append) if part is not _NO_VALUE]
        x = concatenate([part if part.ndim else full(edge, part) for part in parts], axis)
    for _ in range(n):
        later, earlier = along(x, axis, slice(1, None)), along(x, axis, slice(None, -1))
        x = later ^ earlier if x.dtype == BOOL else later - earlier
    return x


@implements(np.gradient)
def gradient(f: Any, *spacings: Any, axis: Any = None, edge_order: Any = 1) -> Any:
    f, edge_order = asarray(f), operator.index(edge_order)
    if any(trace(dx).ndim for dx in spacings) or edge_order not in (1, 2):
        raise Unsupported("`gradient` needs even spacings", hint="call it outside")
    f = f.astype(FLOAT) if f.dtype.kind in "iu" else f
    axes = range(f.ndim) if axis is None else axis_tuple(axis, f.ndim)
    spacings = spacings if len(spacings) > 1 else (spacings or (1.0,)) * len(axes)
    slopes = [_slope(f, k, dx, edge_order) for k, dx in zip(axes, spacings, strict=True)]
    return slopes[0] if len(slopes) == 1 else tuple(slopes)


def _slope(f: Traced, axis: int, dx: Any, edge_order: int) -> Traced:
    n, result = f.sizes[axis], empty_like(f)
    message = "Shape of array too small to calculate a numerical gradient"
    require(sizes.less(edge_order, n), ValueError, message)

    def at(start: Size, count: Size | None = None) -> Traced:
        return Traced(slab(f.value, axis, start, count))

    def fill(start: Size, count: Size | None, slope: Traced) -> None:
        write(slab(result.value, axis, start, count), ops.cast(slope.value, f.dtype))

    inner = length(n - 2)
    fill(1, inner, (at(2, inner) - at(0, inner)) / (2.0 * dx))
    if edge_order == 1:
        fill(0, None, (at(1) - at(0)) / dx)
        fill(n - 1, None, (at(n - 1) - at(n - 2)) / dx)
    else:
        fill(0, None, -1.5 / dx * at(0) + 2.0 / dx * at(1) + -0.5 / dx * at(2))
        fill(n - 1, None, 0.5 / dx * at(n - 3) + -2.0 / dx * at(n - 2) + 1.5 / dx * at(n - 1))
    return result


@implements(np.polyval)
def polyval(p: Any, x: Any) -> Traced:
    p, x = asarray(p), asarray(x)
    (count,), dtype = p.sizes, promoted(p, x)
    refuse_unless(sizes.less(0, count), "the polynomial has no coefficients", "give it a zero")
    coefficients, points = ops.cast(p.value, dtype), ops.cast(x.value, dtype)
    result = emit(ops.New(dtype, x.sizes))

    def evaluate(index: ops.Index) -> None:
        point = emit(ops.Load(points, index))

        def horner(k: Size, y: Value) -> list[Value]:
            scaled = ops.apply("multiply", y, point)
            return [ops.apply("add", scaled, emit(ops.Load(coefficients, (k,))))]

        emit(ops.Store(result, index, ops.loop(0, count, horner, [constant(0, dtype)])[0]))

    ops.nest(x.sizes, evaluate)
    return computed(result, x) if x.ndim else Traced(result)[()]


@implements(np.interp)
def interp(x: Any, xp: Any, fp: Any, left: Any = None, right: Any = None) -> Traced:
    given = [trace(each) for each in (x, xp, fp)]
    if any(each.dtype.kind == "c" for each in given):
        raise TypeError("only real numbers are interpolated natively")
    (n,), (m,) = given[1].sizes, given[2].sizes
    n = same_length(n, m, ValueError, "fp and xp are not of the same length.")
    require(sizes.less(0, n), ValueError, "array of sample points is empty")
    at = flatten(given[0]).astype(FLOAT)
    xp, fp = (Traced(with_shape(as_dtype(each, FLOAT), (n,))) for each in given[1:])
    # Among unsorted points, NumPy's answer depends on where its previous search ended.
    is_sorted = condition((xp[1:] >= xp[:-1]).all())
    refuse_unless(is_sorted, "the sample points of `interp` do not increase", "sort them first")
    above = np.searchsorted(xp, at, side="right")
    low, high = np.maximum(above - 1, 0).value, np.minimum(above, number(n - 1)).value
    x0, x1, y0, y1 = (gather(each, k, 0) for each in (xp, fp) for k in (low, high))
    slope = (y1 - y0) / (x1 - x0)
    # An infinite sample makes a NaN of the line from it, so try from the other end.
    y: Any = slope * (at - x0) + y0
    retried = slope * (at - x1) + y1
    y = np.where(
        np.isnan(y) & ~np.isnan(at), np.where(np.isnan(retried) & (y0 == y1), y0, retried), y
    )
    y = np.where((at == x0) | (number(n) == 1), y0, y)
    ends = [
        fp[k] if end is None else Traced(as_dtype(end, FLOAT))
        for k, end in ((0, left), (-1, right))
    ]
    if any(end.ndim for end in ends):
        raise TypeError("`left` and `right` must be numbers")
    y = np.where(at > xp[-1], ends[1], np.where(at < xp[0], ends[0], y))
    return Traced(regrouped(y.value, given[0].sizes)) if given[0].ndim else y[0]


# Convolution


@implements(np.convolve)
def convolve(a: Any, v: Any, mode: str = "full") -> Traced:
    return _convolve(atleast(1, a), atleast(1, v), mode, rounds_up=0)


@implements(np.correlate)
def correlate(a: Any, v: Any, mode: str = "valid") -> Traced:
    a, v = asarray(a), asarray(v)
    return _convolve(a, v[::-1].conj(), mode, rounds_up=sizes.less(a.sizes[0], v.sizes[0]))


def _convolve(a: Traced, v: Traced, mode: str, rounds_up: Size) -> Traced:
    """The part of the full convolution that `mode` names, centred on an even kernel as told."""
    (n,), (m,), dtype = a.sizes, v.sizes, promoted(a, v)
    require(sizes.less(0, n) * sizes.less(0, m), ValueError, "an operand cannot be empty")
    # Either may be the kernel, but the shorter is faster.
    if (current().facts.in_example(m - n) or 0) > 0:
        a, v, n, m = v, a, m, n
    shorter, longer = sizes.minimum(n, m), sizes.maximum(n, m)
    skipped, count = {
        "full": (0, length(n + m - 1)),
        "same": (sizes.quotient(shorter - 1 + rounds_up, 2), longer),
        "valid": (shorter - 1, length(longer - shorter + 1)),
    }[mode]
    signal, kernel = ops.cast(a.value, dtype), array(v[::-1], dtype).value
    result = emit(ops.New(dtype, (count,)))
    margin = m - 1 - skipped  # how far the first result's kernel starts before the signal

    def total(x: Value, y: Value) -> Value:
        function = "logical_or" if dtype == BOOL else "add"
        return emit(ops.Reduce(function, ops.apply("multiply", x, y), (0,)))

    def one_result(k: Size) -> None:
        first = sizes.maximum(margin - k, 0)
        overlap = length(sizes.minimum(m, n + margin - k) - first)
        parts = slab(signal, 0, k - margin + first, overlap), slab(kernel, 0, first, overlap)
        emit(ops.Store(result, (k,), total(*parts)))

    # Where a short kernel lies wholly over the signal, all results have the same form.
    whole = length(n - m + 1) * sizes.less(m, _SHORT_KERNEL + 1)
    windows = ops.view(signal, [(m, 0, 1), (whole, 0, 1)])
    weights = ops.view(kernel, [(m, 0, 1), (whole, None, 0)])
    start = sizes.minimum(sizes.maximum(margin, 0), count)
    ops.loop(0, start, one_result)
    write(slab(result, 0, start, whole), total(windows, weights))
    ops.loop(start + whole, count, one_result)
    return Traced(result)
