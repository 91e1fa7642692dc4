"""Sums, extremes, averages and running totals."""

from __future__ import annotations

import functools
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from .. import ops
from ..graph import BOOL, DType, Size, Value, constant, emit, sizes
from .creation import asarray
from .operands import (
    FLOAT,
    Unsupported,
    as_dtype,
    checked_dtype,
    computed,
    layout_after,
    number,
    require,
    stretch_into,
    trace,
    with_shape,
    write,
)
from .registry import implements
from .shapes import axis_tuple, flatten, rearranged
from .traced import FUNCTIONS, Kind, Traced

_FOLDS = (
    *(np.add, np.multiply, np.maximum, np.minimum, np.fmax, np.fmin),
    *(np.logical_and, np.logical_or, np.logical_xor, np.bitwise_and, np.bitwise_or, np.bitwise_xor),
)
_NO_VALUE: Any = object()


def _axes(axis: Any, x: Traced) -> tuple[int, ...]:
    if axis is None or (not x.ndim and axis in (0, -1)):
        return tuple(range(x.ndim))
    return tuple(sorted(axis_tuple(axis, x.ndim)))


def _accumulator(ufunc: np.ufunc, x: DType, dtype: Any) -> DType:
    signature = (None if dtype is None else np.dtype(dtype), None, None)
    loop = ufunc.resolve_dtypes(
        (None, x, None), signature=signature, casting="unsafe", reduction=True
    )
    return checked_dtype(loop[0])


def _finish(result: Traced, x: Traced, axes: tuple[int, ...], keepdims: Any, out: Any) -> Traced:
    if keepdims and x.ndim:
        kept = iter(range(x.ndim))
        result = rearranged(
            asarray(result), [None if k in axes else next(kept) for k in range(x.ndim)]
        )
    if out is None:
        return result
    if out.dtype != result.dtype or out.ndim != result.ndim:
        raise Unsupported("`out` must have the result's dtype and rank", hint="assign it instead")
    for have, want in zip(result.sizes, out.sizes):
        require(sizes.equal(have, want), ValueError, "output parameter has the wrong shape")
    write(out.value, with_shape(result.value, out.sizes))
    return out


def reduce(
    ufunc: np.ufunc,
    x: Any,
    axis: Any = 0,
    dtype: Any = None,
    out: Any = None,
    keepdims: Any = False,
    initial: Any = _NO_VALUE,
    where: Any = True,
) -> Traced:
    x, name = trace(x), ufunc.__name__
    axes, dtype = _axes(axis, x), _accumulator(ufunc, x.dtype, dtype)
    value = ops.cast(x.value, dtype)
    if ufunc.identity is None and initial is _NO_VALUE:
        if where is not True:
            raise ValueError(f"reduction operation '{name}' does not have an identity")
        message = f"zero-size array to reduction operation {name} which has no identity"
        require(sizes.product(sizes.less(0, x.sizes[k]) for k in axes), ValueError, message)
    if where is not True:
        if trace(where).dtype != BOOL:
            raise TypeError("`where` must be boolean")
        mask = stretch_into(trace(where).value, x.sizes)
        value = ops.apply("where", mask, value, ops.identity(name, dtype))
    total: Value = emit(ops.Reduce(name, value, axes))
    if initial is not _NO_VALUE:
        total = ops.apply(name, as_dtype(initial, dtype), total)
    return _finish(computed(total, x), x, axes, keepdims, out)


def accumulate(ufunc: np.ufunc, x: Any, axis: Any = 0, dtype: Any = None) -> Traced:
    x = trace(x)
    axis, shape = normalize_axis_index(axis, x.ndim), x.sizes
    value = ops.cast(x.value, _accumulator(ufunc, x.dtype, dtype))
    result = emit(ops.New(value.dtype, shape))
    start = ops.identity(ufunc.__name__, value.dtype)
    if ufunc is np.add and value.dtype.kind in "fc":
        start = constant(-start.data)  # Only a negative zero leaves every first element as it is.

    def line(rest: ops.Index) -> None:
        def trip(i: Size, total: Value) -> list[Value]:
            index = (*rest[:axis], i, *rest[axis:])
            total = ops.apply(ufunc.__name__, total, emit(ops.Load(value, index)))
            emit(ops.Store(result, index, total))
            return [total]

        ops.loop(0, shape[axis], trip, [start])

    ops.nest(shape[:axis] + shape[axis + 1 :], line)
    return Traced(result, layout=layout_after(x))


def outer(ufunc: np.ufunc, a: Any, b: Any) -> Any:
    a, b = asarray(a), asarray(b)
    return ufunc(a[(..., *[None] * b.ndim)], b)


_ufunc: np.ufunc
for _ufunc in _FOLDS:
    FUNCTIONS[_ufunc.reduce] = functools.partial(reduce, _ufunc)
    FUNCTIONS[_ufunc.accumulate] = functools.partial(accumulate, _ufunc)
for _ufunc in vars(np).values():
    if isinstance(_ufunc, np.ufunc) and _ufunc.nin == 2 and not _ufunc.signature:
        FUNCTIONS[_ufunc.outer] = functools.partial(outer, _ufunc)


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


@implements(np.nansum)
def nansum(a: Any, *args: Any, **keywords: Any) -> Traced:
    a = asarray(a)
    return total(np.where(np.isnan(a), 0, a) if a.dtype.kind in "fc" else a, *args, **keywords)


@implements(np.count_nonzero)
def count_nonzero(a: Any, axis: Any = None, *, keepdims: Any = False) -> Traced:
    return total(asarray(a).astype(bool), axis, keepdims=keepdims)


def _running(ufunc: np.ufunc, a: Any, axis: Any = None, dtype: Any = None) -> Traced:
    a = asarray(a)
    return accumulate(ufunc, flatten(a) if axis is None and a.ndim != 1 else a, axis or 0, dtype)


implements(np.cumsum, np.ndarray.cumsum)(functools.partial(_running, np.add))
implements(np.cumprod, np.ndarray.cumprod)(functools.partial(_running, np.multiply))


def _count(x: Traced, axes: tuple[int, ...]) -> Any:
    return number(sizes.product(x.sizes[axis] for axis in axes))


def _average(summed: Traced, count: Any) -> Traced:
    """NumPy divides by a count in float64, and rounds back."""
    return (summed / Traced(as_dtype(count, FLOAT), Kind.SCALAR)).astype(summed.dtype)


@implements(np.mean, np.ndarray.mean)
def mean(
    a: Any, axis: Any = None, dtype: Any = None, out: Any = None, keepdims: Any = False
) -> Traced:
    a = trace(a)
    axes = _axes(axis, a)
    summed = total(a, axes, FLOAT if dtype is None and a.dtype.kind in "biu" else dtype)
    return _finish(_average(summed, _count(a, axes)), a, axes, keepdims, out)


@implements(np.var, np.ndarray.var)
def var(a: Any, axis: Any = None, *, ddof: Any = 0, keepdims: Any = False) -> Traced:
    a = asarray(a)
    axes = _axes(axis, a)
    squares = squared_magnitude(a - mean(a, axes, keepdims=True))
    freedom = np.maximum(trace(_count(a, axes) - ddof), 0)
    return _finish(_average(total(squares, axes), freedom), a, axes, keepdims, None)


@implements(np.std, np.ndarray.std)
def std(a: Any, axis: Any = None, **keywords: Any) -> Any:
    return np.sqrt(var(a, axis, **keywords))


def squared_magnitude(x: Traced) -> Traced:
    return x.real * x.real + x.imag * x.imag if x.dtype.kind == "c" else x * x


def _arg(comparison: str, a: Any, axis: Any = None, *, keepdims: Any = False) -> Traced:
    a = asarray(a)
    axes = _axes(axis, a)
    x = flatten(a) if len(axes) != 1 else a
    along = axes[0] if len(axes) == 1 else 0
    if axis is not None:
        normalize_axis_index(axis, x.ndim)
    require(sizes.less(0, x.sizes[along]), ValueError, "attempt to get argmax of an empty sequence")
    found = computed(emit(ops.ArgReduce(comparison, x.value, along)))
    return _finish(found, a, axes, keepdims, None)


implements(np.argmax, np.ndarray.argmax)(functools.partial(_arg, "greater"))
implements(np.argmin, np.ndarray.argmin)(functools.partial(_arg, "less"))
