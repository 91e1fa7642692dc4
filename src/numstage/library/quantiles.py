"""Medians and quantiles, read from sorted lines."""

from __future__ import annotations

import functools
from typing import Any

import numpy as np

from .. import ops
from ..graph import INT, DType, Value, as_size, constant, current, emit, sizes
from .creation import asarray
from .folds import coordinates, load, with_kept_axes
from .networks import MOST_INPUTS, by_network
from .operands import (
    FLOAT,
    Unsupported,
    computed,
    condition,
    copy_of,
    delivered,
    is_python,
    number,
    refuse_unless,
    require,
    stretch,
    trace,
)
from .registry import implements, native_only_if
from .shapes import axis_tuple, regrouped
from .sorting import in_order
from .traced import Layout, Traced

_TEST_FIRST = "test for an empty array first"


def _axes(a: Traced, axis: Any) -> tuple[int, ...]:
    if a.dtype.kind == "c":
        raise TypeError("a must be an array of real numbers")
    axes = tuple(range(a.ndim)) if axis is None else axis_tuple(axis, a.ndim)
    if axis is not None and len(axes) != 1:
        lines = sizes.product(n for k, n in enumerate(a.sizes) if k not in axes)
        reason = "NumPy cannot merge these axes of an empty array"
        native_only_if(sizes.less(0, lines), reason, _TEST_FIRST)
    return axes


class _Lines:
    """An array with the axes to reduce made into one, the last, and sorted along it."""

    def __init__(self, a: Traced, axis: Any, skips_nans: bool) -> None:
        self.axes = _axes(a, axis)
        kept = [k for k in range(a.ndim) if k not in self.axes]
        self.shape = tuple(a.sizes[k] for k in kept)
        self.length = sizes.product(a.sizes[k] for k in self.axes)
        lines = copy_of(ops.transpose(a.value, [*kept, *self.axes]))
        lines = regrouped(lines, (*self.shape, self.length))
        self.values, self.skips_nans = in_order(lines), skips_nans and a.dtype.kind == "f"
        # NaNs sort last, so skipping them only shortens each line.
        present = ~np.isnan(Traced(self.values))
        self.count = present.sum(-1) if self.skips_nans else asarray(number(self.length))

    def at(self, position: Any) -> Traced:
        """The values at these positions, whose last axes broadcast against the lines. A line
        that must give NaN does so at any position."""
        shape = (*position.sizes[: max(position.ndim - len(self.shape), 0)], *self.shape)

        def read(index: Value) -> Traced:
            if not shape:
                return computed(load(self.values, as_size(index)))
            indices = (*coordinates(self.shape), index)
            return Traced(emit(ops.Gather(self.values, tuple(stretch(x, shape) for x in indices))))

        found: Any = read(np.maximum(position.astype(INT), 0).value)
        if found.dtype.kind == "f" and not self.skips_nans:
            last = read(trace(number(self.length - 1)).value)
            found = np.where(np.isnan(last), last, found)
        return computed(copy_of(found.value))


def _finish(result: Traced, a: Traced, axes: tuple[int, ...], keepdims: Any, out: Any) -> Traced:
    result = Traced(
        result.value, result.kind, Layout.UNKNOWN if result.ndim > 1 else Layout.C_ORDER
    )
    return delivered(with_kept_axes(result, a, axes, keepdims), out)


def _median(
    skips_nans: bool, a: Any, axis: Any = None, out: Any = None, *, keepdims: Any = False
) -> Traced:
    a = asarray(a)
    dtype, axes = a.dtype if a.dtype.kind == "f" else FLOAT, _axes(a, axis)
    is_short = sizes.product(a.sizes[k] for k in axes) in range(2, MOST_INPUTS + 1)
    if is_short and not (skips_nans or current().exporting):
        return _finish(computed(_short_medians(a, axes, dtype)), a, axes, keepdims, out)
    lines = _Lines(a, axis, skips_nans)

    def middle() -> list[Value]:
        low, high = (lines.at(n // 2).astype(dtype) for n in (lines.count - 1, lines.count))
        # NumPy averages them, and its sums start from a positive zero.
        return [np.where(lines.count % 2, 0 + low, (0 + low + high) / 2).value]

    nothing = lambda: [copy_of(stretch(constant(np.nan, dtype), lines.shape))]  # noqa: E731
    (result,) = ops.cond(sizes.less(0, lines.length), middle, nothing)
    return _finish(computed(result), a, lines.axes, keepdims, out)


def _short_medians(a: Traced, axes: tuple[int, ...], dtype: DType) -> Value:
    kept = [k for k in range(a.ndim) if k not in axes]
    lines = ops.transpose(a.value, [*kept, *axes])
    medians = emit(ops.New(dtype, lines.shape[: len(kept)]))

    def store_median(at: ops.Index) -> None:
        places = np.ndindex(*(a.sizes[k] for k in axes))  # type: ignore[arg-type]
        line = [emit(ops.Load(lines, (*at, *place))) for place in places]
        half = (len(line) - 1) // 2
        middle = [ops.cast(x, dtype) for x in by_network(line)[half : len(line) - half]]
        total = functools.reduce(functools.partial(ops.apply, "add"), [constant(0, dtype), *middle])
        median = ops.apply("divide", total, constant(len(middle), dtype))
        for x in line if a.dtype.kind == "f" else ():
            median = ops.apply("where", ops.apply("isnan", x), x, median)
        emit(ops.Store(medians, at, median))

    ops.nest(medians.shape, store_median)
    return medians if kept else emit(ops.Load(medians, ()))


_ROUNDINGS = {"lower": np.floor, "higher": np.ceil, "nearest": np.rint}


def _quantile(
    skips_nans: bool,
    whole: int,
    a: Any,
    q: Any,
    axis: Any = None,
    out: Any = None,
    *,
    method: Any = "linear",
    keepdims: Any = False,
) -> Traced:
    a, fraction = asarray(a), asarray(q) if whole == 1 else asarray(q) / whole
    if (
        fraction.dtype.kind != "f"
        or fraction.ndim > 1
        or method not in (*_ROUNDINGS, "linear", "midpoint")
    ):
        raise Unsupported("such a quantile is not supported", hint="pass `q` as floats")
    is_valid = condition(((fraction >= 0) & (fraction <= 1)).all())
    require(is_valid, ValueError, f"`q` must be in the range [0, {whole}]")
    lines = _Lines(a, axis, skips_nans)
    if skips_nans:
        has_elements = sizes.less(0, sizes.product(a.sizes))
        native_only_if(has_elements, "the array is empty", _TEST_FIRST)
    require(sizes.less(0, lines.length), IndexError, "an empty array has no quantiles")
    last = (lines.count - 1).astype(fraction.dtype)
    position = last * asarray(fraction)[(..., *[None] * len(lines.shape))]
    if method in _ROUNDINGS:
        result = lines.at(np.minimum(_ROUNDINGS[method](position).astype(INT), lines.count - 1))
    else:
        below = np.minimum(np.floor(position).astype(INT), lines.count - 1)
        low, high = lines.at(below), lines.at(np.minimum(below + 1, lines.count - 1))
        weight = position - np.floor(position)
        weight = np.ceil(weight) / 2 if method == "midpoint" else weight
        result = _between(low, high, weight, is_weak=is_python(q))
    if lines.skips_nans and result.dtype != a.dtype:
        refuse_unless(
            condition(lines.count[(0,) * len(lines.shape)] > 0),
            "NumPy's result keeps the array's dtype when its first slice is all NaN",
            "convert the array to float64",
        )
    return _finish(result, a, lines.axes, keepdims, out)


def _between(low: Traced, high: Traced, weight: Any, is_weak: bool) -> Traced:
    """Interpolate from the nearer end, so that each end is exact."""
    gap = high - low
    dtype = np.result_type(gap.dtype, 0.0 if is_weak else weight.dtype)
    from_low, from_high = low + gap * weight.astype(dtype), high - gap * (1 - weight).astype(dtype)
    return asarray(np.where(weight >= 0.5, from_high, from_low))[()]


implements(np.median)(functools.partial(_median, False))
implements(np.nanmedian)(functools.partial(_median, True))
implements(np.quantile)(functools.partial(_quantile, False, 1))
implements(np.nanquantile)(functools.partial(_quantile, True, 1))
implements(np.percentile)(functools.partial(_quantile, False, 100))
implements(np.nanpercentile)(functools.partial(_quantile, True, 100))
