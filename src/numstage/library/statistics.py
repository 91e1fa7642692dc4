"""Averages, spreads and covariances."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple

from ..graph import sizes
from .creation import asarray
from .folds import reduced_axes
from .operands import (
    FLOAT,
    Unsupported,
    as_dtype,
    condition,
    delivered,
    number,
    require,
    same_length,
    stretch_into,
    trace,
    with_shape,
)
from .reductions import squared_magnitude, total
from .registry import implements, native_only_if
from .shapes import rearranged
from .traced import Kind, Traced
from .ufuncs import as_mask


def _count(a: Traced, axis: Any, keepdims: Any, where: Any) -> Traced:
    """How many elements go into each result."""
    if where is not True:
        return total(Traced(stretch_into(as_mask(where), a.sizes)), axis, keepdims=keepdims)
    if not a.ndim and axis is not None:
        normalize_axis_tuple(axis, 0)  # A sum takes axis 0 of a scalar, but an average does not.
    count = number(sizes.product(a.sizes[k] for k in reduced_axes(axis, a)))
    return Traced(trace(count).value, Kind.SCALAR)


def _sum_dtype(a: Traced, dtype: Any) -> Any:
    if dtype is not None and np.dtype(dtype).kind not in "fc":
        raise Unsupported("an average in integers is not supported", hint="leave `dtype` out")
    return FLOAT if dtype is None and a.dtype.kind in "biu" else dtype


def _share(summed: Traced, count: Any) -> Traced:
    """NumPy divides by a count in float64, and rounds back."""
    return (summed / count).astype(summed.dtype)


@implements(np.mean, np.ndarray.mean)
def mean(
    a: Any,
    axis: Any = None,
    dtype: Any = None,
    out: Any = None,
    keepdims: Any = False,
    *,
    where: Any = True,
) -> Traced:
    a = trace(a)
    summed = total(a, axis, _sum_dtype(a, dtype), keepdims=keepdims, where=where)
    return delivered(_share(summed, _count(a, axis, keepdims, where)), out)


def _present(a: Traced, where: Any) -> Any:
    return ~np.isnan(a) & Traced(stretch_into(as_mask(where), a.sizes))


@implements(np.nanmean)
def nanmean(a: Any, *args: Any, where: Any = True, **keywords: Any) -> Traced:
    a = asarray(a)
    return mean(a, *args, where=_present(a, where) if a.dtype.kind in "fc" else where, **keywords)


def _variance(
    skips_nans: bool,
    a: Any,
    axis: Any = None,
    dtype: Any = None,
    out: Any = None,
    ddof: Any = 0,
    keepdims: Any = False,
    *,
    where: Any = True,
    correction: Any = None,
    **given: Any,
) -> Traced:
    a = asarray(a)
    if given.keys() - {"mean"}:
        raise TypeError("got an unexpected keyword argument")
    if correction is not None and not (type(ddof) is int and ddof == 0):
        raise ValueError("ddof and correction can't be provided simultaneously.")
    skips_nans = skips_nans and a.dtype.kind in "fc"
    where, dtype = _present(a, where) if skips_nans else where, _sum_dtype(a, dtype)
    centre = given["mean"] if given else mean(a, axis, dtype, keepdims=True, where=where)
    deviations = (a - centre).astype(a.dtype) if skips_nans else a - centre
    summed = total(squared_magnitude(deviations), axis, dtype, keepdims=keepdims, where=where)
    freedom = _count(a, axis, keepdims, where) - (ddof if correction is None else correction)
    if skips_nans:
        return delivered(_share(summed, np.where(freedom > 0, freedom, np.nan)), out)
    return delivered(_share(summed, np.maximum(freedom, 0)), out)


def _root(
    variance: Callable[..., Traced],
    a: Any,
    axis: Any = None,
    dtype: Any = None,
    out: Any = None,
    *args: Any,
    **keywords: Any,
) -> Traced:
    root: Any = np.sqrt(variance(a, axis, dtype, None, *args, **keywords))
    return delivered(root, out)


var = implements(np.var, np.ndarray.var)(functools.partial(_variance, False))
nanvar = implements(np.nanvar)(functools.partial(_variance, True))
implements(np.std, np.ndarray.std)(functools.partial(_root, var))
implements(np.nanstd)(functools.partial(_root, nanvar))


@implements(np.average)
def average(
    a: Any, axis: Any = None, weights: Any = None, returned: Any = False, *, keepdims: Any = False
) -> Any:
    a = asarray(a)
    if weights is None:
        result = mean(a, axis, keepdims=keepdims)
        require(
            1 - sizes.equal(sizes.product(result.sizes), 0), ZeroDivisionError, "division by zero"
        )
        scale = _count(a, axis, keepdims, True).astype(result.dtype)
    else:
        weights = _aligned(asarray(weights), a, axis)
        dtype = np.result_type(a.dtype, weights.dtype, *[FLOAT] * (a.dtype.kind in "biu"))
        scale = total(weights, axis, dtype, keepdims=keepdims)
        message = "Weights sum to zero, can't be normalized"
        require(condition(scale.all()), ZeroDivisionError, message)
        result = total(np.multiply(a, weights, dtype=dtype), axis, keepdims=keepdims) / scale
    if not returned:
        return result
    return result, Traced(stretch_into(scale.value, result.sizes)).copy() if result.ndim else scale


def _aligned(weights: Traced, a: Traced, axis: Any) -> Traced:
    """Weights for all the axes of `a` or only for `axis`, made to broadcast against `a`."""
    if weights.ndim == a.ndim:
        axes = tuple(range(a.ndim))
        same = sizes.product(map(sizes.equal, weights.sizes, a.sizes))
        if axis is not None and isinstance(axis, tuple) and len(axis) == a.ndim > 1:
            native_only_if(same, "weights in another order of axes", "transpose them")
    elif axis is None:
        raise TypeError("Axis must be specified when shapes of a and weights differ.")
    else:
        axes = tuple(normalize_axis_tuple(axis, a.ndim))
    kind, message = TypeError if axis is None else ValueError, "there are {} weights for {} values"
    pairs = zip(weights.sizes, axes, strict=True)
    shape = tuple(same_length(n, a.sizes[k], kind, message) for n, k in pairs)
    order = [axes.index(k) if k in axes else None for k in range(a.ndim)]
    return rearranged(Traced(with_shape(weights.value, shape), layout=weights.layout), order)


@implements(np.trapezoid)
def trapezoid(y: Any, x: Any = None, dx: Any = 1.0, axis: Any = -1) -> Traced:
    y = asarray(y)
    axis = normalize_axis_index(axis, y.ndim)
    if x is not None and (x := asarray(x)).ndim == 1:
        dx = np.diff(x)[(slice(None), *[None] * (y.ndim - 1 - axis))]
    elif x is not None:
        if x.ndim != y.ndim:
            raise Unsupported("`x` must have one axis, or as many as `y`", hint="broadcast it")
        dx = np.diff(x, axis=axis)
    lead = (slice(None),) * axis
    return total(dx * (y[(*lead, slice(1, None))] + y[(*lead, slice(-1))]) / 2.0, axis)


def _variables(m: Any, rowvar: Any) -> Traced:
    """A matrix with a row for each variable."""
    m = asarray(m)
    if m.ndim > 2:
        raise ValueError("the observations have more than 2 dimensions")
    return m.reshape(1, m.size) if m.ndim < 2 else m if rowvar else m.T


@implements(np.cov)
def cov(
    m: Any,
    y: Any = None,
    rowvar: Any = True,
    bias: Any = False,
    ddof: Any = None,
    *,
    dtype: Any = None,
) -> Traced:
    rows: Any = _variables(m, rowvar)
    native_only_if(sizes.less(0, rows.sizes[0]), "there are no variables", "test for that first")
    if y is not None:
        if not rowvar and (y := asarray(y)).ndim == 2:
            native_only_if(1 - sizes.equal(y.sizes[0], 1), "`y` has one row", "pass a vector")
        rows = np.concatenate([rows, _variables(y, rowvar)])
    dtype = np.result_type(rows.dtype, FLOAT) if dtype is None else _sum_dtype(rows, dtype)
    rows = Traced(as_dtype(rows, np.dtype(dtype)))
    deviations = rows - mean(rows, 1, keepdims=True)
    lost = int(not bias) if ddof is None else operator.index(ddof)
    scale = np.true_divide(1, np.maximum(_count(rows, 1, False, True) - lost, 0))
    return (deviations @ deviations.T.conj() * scale).astype(dtype).squeeze()


@implements(np.corrcoef)
def corrcoef(x: Any, y: Any = None, rowvar: Any = True, *, dtype: Any = None) -> Any:
    covariance = cov(x, y, rowvar, dtype=dtype)
    if covariance.dtype.kind == "c":
        raise Unsupported("complex correlations are not supported", hint="use `np.cov`")
    if not covariance.ndim:
        return covariance / covariance
    spread = np.sqrt(np.diagonal(covariance))
    return np.clip(covariance / spread[:, None] / spread, -1, 1)
