"""Counting values into bins."""

from __future__ import annotations

from typing import Any

import numpy as np

from .. import ops
from ..graph import INT, Size, Value, as_size, constant, current, emit, sizes
from .creation import asarray, zeros
from .folds import load
from .numbers import select
from .operands import (
    FLOAT,
    Unsupported,
    as_dtype,
    condition,
    integer,
    number,
    operand,
    promoted,
    refuse_unless,
    require,
    same_length,
    trace,
    with_shape,
)
from .registry import implements, native_only_if
from .shapes import flatten
from .sorting import searchsorted
from .traced import Traced


def _tally(bins: Traced, count: Size, weights: Traced | None) -> Traced:
    """How much falls in each of `count` bins, given each value's bin, which is in range."""
    totals = zeros(number(count), INT if weights is None else FLOAT)

    def add(i: Size) -> None:
        place = as_size(load(bins.value, i))
        weight: Value = constant(1) if weights is None else load(weights.value, i)
        emit(ops.Store(totals.value, (place,), ops.apply("add", load(totals.value, place), weight)))

    ops.loop(0, bins.sizes[0], add)
    return totals


def _weights(weights: Any, x: Traced) -> Traced | None:
    if weights is None:
        return None
    weights = asarray(weights)
    if weights.dtype.kind == "c":
        raise TypeError("weights must be real")
    pairs = zip(weights.sizes, x.sizes, strict=True)
    shape = tuple(same_length(*pair, ValueError, "{} weights for {} values") for pair in pairs)
    return flatten(Traced(with_shape(as_dtype(weights, FLOAT), shape)))


@implements(np.bincount)
def bincount(x: Any, /, weights: Any = None, minlength: Any = 0) -> Traced:
    x, least = asarray(x), integer(minlength)
    if not np.can_cast(x.dtype, INT):
        raise TypeError("only integers can be counted")
    if x.ndim != 1:
        raise ValueError("only a vector can be counted")
    require(1 - sizes.less(least, 0), ValueError, "'minlength' must not be negative")
    if weights is not None:
        reason = "`np.bincount` of nothing gives integers, even with weights"
        native_only_if(sizes.less(0, x.sizes[0]), reason, "test for an empty array first")
    require(condition(x.min(initial=0) == 0), ValueError, "the values must not be negative")
    needed = integer(x.max(initial=0).astype(INT)) + sizes.less(0, x.sizes[0])
    return _tally(x.astype(INT), _bins(needed, least), _weights(weights, x))


def _bins(needed: Size, least: Size) -> Size:
    exporting = current().exporting
    fixed = exporting and exporting.has_fixed_shapes and current().facts.specialise(least)
    if not fixed:
        return sizes.maximum(needed, least)
    reason = "the counts are longer than `minlength`, and an exported graph has room for no more"
    refuse_unless(1 - sizes.less(fixed, needed), reason, "pass a greater `minlength`")
    return fixed


@implements(np.digitize)
def digitize(x: Any, bins: Any, right: Any = False) -> Any:
    bins = asarray(bins)
    if bins.ndim != 1:
        raise ValueError("bins must be a vector")
    steps = bins[:-1].astype(FLOAT), bins[1:].astype(FLOAT)
    rises, falls = np.less(*steps).any(), np.greater(*steps).any()
    require(1 - condition(rises & falls), ValueError, "bins must be monotonic")
    rising = np.where(falls, bins[::-1], bins)
    place = searchsorted(rising, x, "left" if right else "right")
    return np.where(falls, bins.size - place, place)[()]


def _outer_edges(a: Traced, range: Any) -> tuple[Any, Any]:
    if range is None:
        a = a if a.dtype.kind == "f" else a.astype(FLOAT)
        is_empty = sizes.equal(a.sizes[0], 0)
        first, last = (
            select(is_empty, 0, a.min(initial=np.inf)),
            select(is_empty, 1, a.max(initial=-np.inf)),
        )
    else:
        first, last = map(trace, range)
        require(1 - condition(first > last), ValueError, "max must be larger than min in range")
    require(
        condition(np.isfinite(first) & np.isfinite(last)), ValueError, "the range is not finite"
    )
    margin = select(condition(first == last), 0.5, 0.0)
    return first - margin, last + margin


def _equal_bins(a: Traced, bins: Any, range: Any) -> tuple[Traced, Any]:
    """The edges, and each value's bin as a float, which is nonsense for those outside."""
    require(sizes.less(0, integer(bins)), ValueError, "`bins` must be positive, when an integer")
    first, last = _outer_edges(a, range)
    dtype = promoted(a, *map(operand, (first, last) if range is None else range), 0.0)
    spaced: Any = np.linspace(trace(first), last, bins + 1, retstep=True)
    edges, step = spaced[0].astype(dtype), spaced[1]
    require(condition((edges[:-1] < edges[1:]).all()), ValueError, "Too many bins for data range.")

    def edge(k: Any) -> Any:
        """`edges[k]`. Vectors can compute it faster than they can look it up."""
        return (k.astype(step.dtype) * step + Traced(as_dtype(first, step.dtype))).astype(dtype)

    # Rounding may leave the estimate off by one, until the edges correct it.
    x, count = a.astype(dtype), edges.size - 1
    estimate = np.floor((x - edges[0]) / (edges[-1] - edges[0]) * count).astype(FLOAT)
    place = np.where(estimate < count, estimate, count - 1)
    return edges, place - (x < edge(place)) + (x >= edge(place + 1))


@implements(np.histogram)
def histogram(
    a: Any, bins: Any = 10, range: Any = None, density: Any = None, weights: Any = None
) -> tuple[Any, Traced]:
    a, is_count = asarray(a), not trace(bins).ndim
    is_plain = weights is None or (is_count and asarray(weights).dtype == FLOAT)
    if a.dtype.kind not in "iuf" or not is_plain:
        raise Unsupported("such a histogram is not supported", hint="use floats and equal bins")
    weights, a = _weights(weights, a), flatten(a)
    if is_count:
        edges, place = _equal_bins(a, bins, range)
    else:
        edges = asarray(bins)
        native_only_if(sizes.less(1, edges.sizes[0]), "there are no bins", "give two edges or more")
        message = "`bins` must increase monotonically, when an array"
        require(1 - condition((edges[:-1] > edges[1:]).any()), ValueError, message)
        place = searchsorted(edges, a, "right") - 1
    # The last bin includes its right edge, and one more takes whatever lies outside them all.
    count = edges.sizes[0] - 1
    is_inside = (a >= edges[0]) & (a <= edges[-1])
    place = np.where(place < number(count), place, number(count - 1))
    place = np.where(is_inside, place, number(count)).astype(INT)
    totals = _tally(place, count + 1, weights)[:-1].copy()
    return totals / np.diff(edges).astype(FLOAT) / totals.sum() if density else totals, edges
