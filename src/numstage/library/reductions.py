"""Sums, extremes and running totals, with their forms that skip NaNs or give positions."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from .. import ops
from ..graph import emit, sizes
from .creation import asarray
from .folds import accumulate, reduce, reduced_axes, with_kept_axes
from .operands import computed, condition, delivered, require
from .registry import implements
from .shapes import flatten
from .traced import Traced


@implements(np.sum, np.ndarray.sum)
def total(a: Any, axis: Any = None, *args: Any, **keywords: Any) -> Traced:
    return reduce(np.add, a, axis, *args, **keywords)


@implements(np.prod, np.ndarray.prod)
def product(a: Any, axis: Any = None, *args: Any, **keywords: Any) -> Traced:
    return reduce(np.multiply, a, axis, *args, **keywords)


def _without_dtype(
    ufunc: np.ufunc, a: Any, axis: Any = None, *args: Any, **keywords: Any
) -> Traced:
    return reduce(ufunc, a, axis, None, *args, **keywords)


for _ufunc, _originals in {
    np.maximum: (np.max, np.amax, np.ndarray.max),
    np.minimum: (np.min, np.amin, np.ndarray.min),
    np.fmax: (np.nanmax,),
    np.fmin: (np.nanmin,),
    np.logical_or: (np.any, np.ndarray.any),
    np.logical_and: (np.all, np.ndarray.all),
}.items():
    implements(*_originals)(functools.partial(_without_dtype, _ufunc))


@implements(np.ptp)
def ptp(a: Any, axis: Any = None, out: Any = None, keepdims: Any = False) -> Any:
    a = asarray(a)
    return delivered(
        np.subtract(a.max(axis, keepdims=keepdims), a.min(axis, keepdims=keepdims)), out
    )


@implements(np.count_nonzero)
def count_nonzero(a: Any, axis: Any = None, *, keepdims: Any = False) -> Traced:
    return total(asarray(a).astype(bool), axis, keepdims=keepdims)


def squared_magnitude(x: Traced) -> Traced:
    if x.dtype.kind != "c":
        return x * x
    part = np.finfo(x.dtype).dtype
    real, imag = (computed(ops.apply(name, x.value, result=part), x) for name in ("real", "imag"))
    return real * real + imag * imag


# Running totals


def _running(
    ufunc: np.ufunc, a: Any, axis: Any = None, dtype: Any = None, out: Any = None
) -> Traced:
    a = asarray(a)
    line = flatten(a) if not a.ndim or (axis is None and a.ndim > 1) else a
    return accumulate(ufunc, line, 0 if axis is None else axis, dtype, out)


def _cumulative(
    ufunc: np.ufunc,
    x: Any,
    /,
    *,
    axis: Any = None,
    dtype: Any = None,
    out: Any = None,
    include_initial: Any = False,
) -> Traced:
    x = asarray(x)
    if axis is None and x.ndim > 1:
        raise ValueError("for arrays of more than one dimension, `axis` is required")
    if not include_initial:
        return _running(ufunc, x, axis, dtype, out)
    totals = _running(ufunc, x, axis, dtype)
    axis = normalize_axis_index(0 if axis is None else axis, totals.ndim)
    first: Any = np.full_like(
        totals, ufunc.identity, shape=[1 if k == axis else n for k, n in enumerate(totals.shape)]
    )
    joined: Any = np.concatenate([first, totals], axis)
    return delivered(joined, out)


cumsum = implements(np.cumsum, np.ndarray.cumsum)(functools.partial(_running, np.add))
cumprod = implements(np.cumprod, np.ndarray.cumprod)(functools.partial(_running, np.multiply))
if hasattr(np, "cumulative_sum"):  # since NumPy 2.1
    implements(np.cumulative_sum)(functools.partial(_cumulative, np.add))
    implements(np.cumulative_prod)(functools.partial(_cumulative, np.multiply))


# Positions of extremes


def _position(
    comparison: str, a: Any, axis: Any = None, out: Any = None, *, keepdims: Any = False
) -> Traced:
    a = asarray(a)
    axes = reduced_axes(None if axis is None else operator.index(axis), a)
    x, along = (a, axes[0]) if len(axes) == 1 else (flatten(a), 0)
    message = "attempt to get the position of an extreme of an empty sequence"
    require(sizes.less(0, x.sizes[along]), ValueError, message)
    found = computed(emit(ops.ArgReduce(comparison, x.value, along)))
    return delivered(with_kept_axes(found, a, axes, keepdims), out)


argmax = implements(np.argmax, np.ndarray.argmax)(functools.partial(_position, "greater"))
argmin = implements(np.argmin, np.ndarray.argmin)(functools.partial(_position, "less"))


# Skipping NaNs


def without_nans(a: Traced, replacement: float) -> Any:
    return np.where(np.isnan(a), replacement, a) if a.dtype.kind in "fc" else a


def _skipping(
    function: Callable[..., Traced], neutral: float, a: Any, *args: Any, **keywords: Any
) -> Traced:
    return function(without_nans(asarray(a), neutral), *args, **keywords)


def _position_skipping(
    function: Callable[..., Traced],
    worst: float,
    a: Any,
    axis: Any = None,
    *args: Any,
    **keywords: Any,
) -> Traced:
    a = asarray(a)
    is_hopeless = condition(np.isnan(a).all(axis).any())
    require(1 - is_hopeless, ValueError, "All-NaN slice encountered")
    return function(without_nans(a, worst), axis, *args, **keywords)


implements(np.nansum)(functools.partial(_skipping, total, 0))
implements(np.nanprod)(functools.partial(_skipping, product, 1))
implements(np.nancumsum)(functools.partial(_skipping, cumsum, 0))
implements(np.nancumprod)(functools.partial(_skipping, cumprod, 1))
implements(np.nanargmax)(functools.partial(_position_skipping, argmax, -np.inf))
implements(np.nanargmin)(functools.partial(_position_skipping, argmin, np.inf))
