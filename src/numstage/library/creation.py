"""New arrays: filled, counted out, converted or copied."""

from __future__ import annotations

import operator
from typing import Any

import numpy as np

from .. import ops
from ..graph import (
    INT,
    Shape,
    Size,
    emit,
    sizes,
)
from .joins import from_sequence, is_literal, literal
from .numbers import select, whole
from .operands import (
    FLOAT,
    LONGEST,
    Series,
    Unsupported,
    as_dtype,
    checked_dtype,
    condition,
    copy_of,
    integer,
    is_python,
    layout_after,
    length,
    number,
    require,
    size,
    stretch_into,
    trace,
)
from .registry import implements
from .traced import FUNCTIONS, Kind, Layout, Traced


def extents(shape: Any) -> list[Size]:
    """The sizes in a `shape` argument, which may be one integer."""
    is_sequence = isinstance(shape, (tuple, list, Series)) or getattr(shape, "ndim", 0) > 0
    items = shape.unrolled() if isinstance(shape, Series) else shape if is_sequence else [shape]
    return [size(item) for item in items]


def new_shape(shape: Any) -> Shape:
    found = extents(shape)
    for n in found:
        require(1 - sizes.less(n, 0), ValueError, "negative dimensions are not allowed")
        require(1 - sizes.less(LONGEST, n), MemoryError, "cannot allocate an axis of size {}", n)
    return tuple(map(length, found))


def _layout(order: Any, *like: Traced) -> Layout:
    if order not in ("C", "F", "A", "K", None):
        raise ValueError("order must be one of 'C', 'F', 'A', or 'K'")
    return {"C": Layout.C_ORDER, "F": Layout.UNKNOWN}.get(order, layout_after(*like))


# Filled arrays


@implements(np.empty, np.ndarray)
def empty(shape: Any, dtype: Any = float, order: Any = "C") -> Traced:
    return Traced(emit(ops.New(checked_dtype(dtype), new_shape(shape))), layout=_layout(order))


@implements(np.full)
def full(shape: Any, fill_value: Any, dtype: Any = None, order: Any = "C") -> Traced:
    fill = trace(fill_value)
    dtype = checked_dtype(fill.dtype if dtype is None else dtype)
    shape = new_shape(shape)
    is_checked = is_python(fill) and fill.dtype == INT
    value = as_dtype(fill_value, dtype) if is_checked else ops.cast(fill.value, dtype)
    return Traced(copy_of(stretch_into(value, shape)), layout=_layout(order))


@implements(np.zeros)
def zeros(shape: Any, dtype: Any = None, order: Any = "C") -> Traced:
    return full(shape, 0, np.dtype(dtype), order)


@implements(np.ones)
def ones(shape: Any, dtype: Any = None, order: Any = "C") -> Traced:
    return full(shape, 1, np.dtype(dtype), order)


def _like(make: Any, fills: int) -> Any:
    def like(x: Any, *args: Any, shape: Any = None, order: Any = "K", **keywords: Any) -> Traced:
        x = trace(x)
        fill = [keywords.pop("fill_value")] if "fill_value" in keywords else args[:fills]
        (dtype,) = args[fills:] or [keywords.pop("dtype", None)]
        made = make(
            x.sizes if shape is None else shape,
            *fill,
            x.dtype if dtype is None else dtype,
            **keywords,
        )
        return Traced(made.value, layout=_layout(order, x))

    return like


FUNCTIONS[np.empty_like] = _like(empty, 0)
FUNCTIONS[np.zeros_like] = _like(zeros, 0)
FUNCTIONS[np.ones_like] = _like(ones, 0)
FUNCTIONS[np.full_like] = _like(full, 1)


@implements(np.ndarray.fill)
def fill(x: Traced, value: Any) -> None:
    if trace(value).ndim:
        raise ValueError("setting an array element with a sequence.")
    x[...] = value


@implements(np.copyto)
def copyto(dst: Traced, src: Any, casting: Any = "same_kind") -> None:
    if not is_python(src) and not np.can_cast(trace(src).dtype, dst.dtype, casting):
        raise TypeError("Cannot cast array data")
    if is_python(src) and np.result_type(dst.dtype, trace(src).python_type()) != dst.dtype:
        raise TypeError("Cannot cast scalar")
    dst[...] = Traced(as_dtype(src, dst.dtype))


# Counted arrays


def count_to(n: Size) -> Traced:
    return Traced(emit(ops.Arange(n)))


@implements(np.eye, np.identity)
def eye(N: Any, M: Any = None, k: Any = 0, dtype: Any = float) -> Traced:
    rows, columns = new_shape((N, N if M is None else M))
    return (count_to(rows)[:, None] + number(integer(k)) == count_to(columns)).astype(dtype)


FUNCTIONS[np.identity] = lambda n, dtype=None: eye(n, dtype=np.dtype(dtype))


@implements(np.arange)
def arange(start: Any, stop: Any = None, step: Any = None, dtype: Any = None) -> Traced:
    start, stop = (0, start) if stop is None else (start, stop)
    step = 1 if step is None else step
    given = [trace(x) for x in (start, stop, step)]
    if any(x.ndim or x.dtype.kind not in "iuf" or x.dtype == np.uint64 for x in given):
        raise TypeError("arange needs real scalars")
    natural = np.result_type(INT, *(x.dtype for x in given))
    dtype = checked_dtype(natural if dtype is None else dtype)
    if natural == INT:
        first, last, stride = (number(size(x)) for x in (start, stop, step))
        count = size(-((first - last) // stride))
    elif dtype.kind == "f" and all(x.dtype.kind != "f" or x.dtype == FLOAT for x in given):
        first, last, stride = (FUNCTIONS[float](x) for x in (start, stop, step))
        trips = ((last - first) / stride).value
        require(condition(np.isfinite(Traced(trips))), ValueError, "arange: cannot compute length")
        count = size(whole(ops.apply("ceil", trips)))
    else:
        raise Unsupported("`arange` is not supported for these types", hint="use `.astype`")
    (count,) = new_shape(sizes.maximum(count, 0))
    if natural == INT and dtype == INT:
        steps = count_to(count)
        return (
            steps
            if type(first) is type(stride) is int and (first, stride) == (0, 1)
            else first + steps * stride
        )
    # NumPy works out the first two elements, and goes on by their difference.
    a, b = (
        Traced(as_dtype(x, dtype), Kind.SCALAR)
        for x in (first, select(sizes.less(1, count), first + stride, first))
    )
    return a + count_to(count).astype(dtype) * (b - a)


@implements(np.linspace)
def linspace(start: Any, stop: Any, num: Any = 50, endpoint: bool = True) -> Traced:
    if any(trace(x).ndim or trace(x).dtype.char not in "ld" for x in (start, stop)):
        raise Unsupported("`linspace` is not supported for these types", hint="pass floats")
    start, stop = (Traced(as_dtype(x, FLOAT), Kind.SCALAR) for x in (start, stop))
    (count,) = new_shape(size(num))
    steps, span = count_to(count), stop - start
    intervals = number(sizes.maximum(count - bool(endpoint), 1))
    step = span / intervals
    points = np.where(step == 0, steps / intervals * span, steps * step) + start
    return np.where((steps == intervals) & bool(endpoint), stop, points)


# Conversions and copies


@implements(np.asarray, np.asanyarray)
def asarray(a: Any, dtype: Any = None, order: Any = None) -> Traced:
    if not (isinstance(a, Traced) and a.kind is Kind.ARRAY):
        return array(a, dtype, order=order)
    if dtype is not None and np.dtype(dtype) != a.dtype:
        return array(a, dtype, order=order)
    if order == "F":
        raise Unsupported("order='F' is not supported here", hint="leave `order` out")
    return ascontiguousarray(a) if order == "C" and a.ndim else a


@implements(np.ascontiguousarray)
def ascontiguousarray(a: Any, dtype: Any = None) -> Traced:
    a = asarray(a, dtype)
    shape = a.sizes or (1,)
    return Traced(emit(ops.Reshape(a.value, shape, None, a.layout is not Layout.UNKNOWN, True)))


@implements(np.array)
def array(
    object: Any, dtype: Any = None, *, copy: Any = True, order: Any = "K", ndmin: int = 0
) -> Traced:
    if not copy:
        if copy is not None and not (isinstance(object, Traced) and dtype in (None, object.dtype)):
            raise ValueError("Unable to avoid copy while creating an array as requested.")
        result = asarray(object, dtype, order)
    elif is_literal(object):
        result = trace(np.array(literal(object), dtype, order=order))
    elif isinstance(object, (tuple, list, Series)):
        result = from_sequence(object, None if dtype is None else checked_dtype(dtype))
        result = Traced(result.value, layout=_layout(order))
    else:
        x = trace(object)
        value = as_dtype(x, x.dtype if dtype is None else checked_dtype(dtype))
        result = Traced(copy_of(value), layout=_layout(order, x))
    missing = operator.index(ndmin) - result.ndim
    return result[(None,) * missing] if missing > 0 else result


@implements(np.copy)
def copy(a: Any, order: Any = "K") -> Traced:
    return array(a, order=order)


@implements(np.ndarray.copy)
def copy_method(a: Traced, order: Any = "C") -> Traced:
    return array(a, order=order) if a.kind is Kind.ARRAY else a


@implements(np.ndarray.astype, np.astype)
def astype(x: Traced, dtype: Any, order: Any = "K", *, copy: bool = True) -> Traced:
    dtype = checked_dtype(dtype)
    if not copy and dtype == x.dtype and order == "K":
        return x
    return Traced(emit(ops.Map("cast", (x.value,), dtype)), x.kind, _layout(order, x))
