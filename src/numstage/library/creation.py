"""New arrays: filled, converted or copied."""

from __future__ import annotations

import operator
from typing import Any

import numpy as np

from .. import ops
from ..graph import (
    BOOL,
    INT,
    Shape,
    Size,
    Value,
    emit,
    sizes,
)
from .joins import from_sequence, is_literal, literal
from .operands import (
    LONGEST,
    Series,
    Unsupported,
    as_dtype,
    checked_dtype,
    copy_of,
    is_python,
    layout_after,
    length,
    promoted,
    require,
    require_writeable,
    size,
    stretch_into,
    trace,
)
from .registry import implements
from .traced import Kind, Layout, Traced


def extents(shape: Any) -> list[Size]:
    """The sizes in a `shape` argument, which may be one integer."""
    is_sequence = isinstance(shape, (tuple, list, Series)) or getattr(shape, "ndim", 0) > 0
    items = shape.unrolled() if isinstance(shape, Series) else shape if is_sequence else [shape]
    if any(isinstance(item, bool | Traced) and promoted(item) == BOOL for item in items):
        raise TypeError("an integer is required")
    return [size(item) for item in items]


def new_shape(shape: Any) -> Shape:
    found = extents(shape)
    for n in found:
        require(1 - sizes.less(n, 0), ValueError, "negative dimensions are not allowed")
        require(1 - sizes.less(LONGEST, n), MemoryError, "cannot allocate an axis of size {}", n)
    return tuple(map(length, found))


def _ordered(value: Value, order: Any, *like: Traced) -> Traced:
    """A new array that NumPy lays out in `order`, which may be that of the arrays it is `like`."""
    if order not in ("C", "F", None, *(("A", "K") if like else ())):
        raise ValueError(f"order {order!r} is not permitted")
    if value.ndim < 2:
        return Traced(value)
    if order == "C":  # A cast would pass on the order of its operand, and a copy does not.
        return Traced(copy_of(value) if isinstance(value, ops.Map) else value)
    if order == "F":
        return Traced(ops.reverse_axes(copy_of(ops.reverse_axes(value))), layout=Layout.PERMUTED)
    return Traced(value, layout=layout_after(*like))


# Filled arrays


@implements(np.empty)
def empty(shape: Any, dtype: Any = float, order: Any = "C") -> Traced:
    return _ordered(emit(ops.New(checked_dtype(dtype), new_shape(shape))), order)


@implements(np.ndarray)
def ndarray(shape: Any, dtype: Any = float, *, order: Any = "C") -> Traced:
    return empty(shape, dtype, order)


@implements(np.full)
def full(shape: Any, fill_value: Any, dtype: Any = None, order: Any = "C") -> Traced:
    fill = trace(fill_value)
    dtype = checked_dtype(fill.dtype if dtype is None else dtype)
    shape = new_shape(shape)
    is_checked = is_python(fill) and fill.dtype == INT
    value = as_dtype(fill_value, dtype) if is_checked else ops.cast(fill.value, dtype)
    return _ordered(copy_of(stretch_into(value, shape)), order)


@implements(np.zeros)
def zeros(shape: Any, dtype: Any = None, order: Any = "C") -> Traced:
    return full(shape, 0, np.dtype(dtype), order)


@implements(np.ones)
def ones(shape: Any, dtype: Any = None, order: Any = "C") -> Traced:
    return full(shape, 1, np.dtype(dtype), order)


@implements(np.empty_like)
def empty_like(a: Any, dtype: Any = None, order: Any = "K", *, shape: Any = None) -> Traced:
    a = trace(a)
    made = empty(a.sizes if shape is None else shape, a.dtype if dtype is None else dtype)
    return _ordered(made.value, order, a)


@implements(np.full_like)
def full_like(
    a: Any, fill_value: Any, dtype: Any = None, order: Any = "K", *, shape: Any = None
) -> Traced:
    a = trace(a)
    dtype = a.dtype if dtype is None else dtype
    return _ordered(full(a.sizes if shape is None else shape, fill_value, dtype).value, order, a)


@implements(np.zeros_like)
def zeros_like(a: Any, *args: Any, **keywords: Any) -> Traced:
    return full_like(a, 0, *args, **keywords)


@implements(np.ones_like)
def ones_like(a: Any, *args: Any, **keywords: Any) -> Traced:
    return full_like(a, 1, *args, **keywords)


@implements(np.ndarray.fill)
def fill(x: Traced, value: Any) -> None:
    if trace(value).ndim:
        raise ValueError("setting an array element with a sequence.")
    x[...] = value


@implements(np.copyto)
def copyto(dst: Traced, src: Any, casting: Any = "same_kind", where: Any = True) -> None:
    offered = promoted(dst, src) if is_python(src) else trace(src).dtype
    if dst.kind is Kind.ARRAY:
        require_writeable(dst.value)
    if dst.kind is not Kind.ARRAY or not np.can_cast(offered, dst.dtype, casting):
        raise TypeError("Cannot cast array data")
    value = as_dtype(src if is_python(src) else trace(src), dst.dtype)
    if where is not True:
        if trace(where).dtype != BOOL:
            raise TypeError("`where` must be boolean")
        mask, value = (stretch_into(x, dst.sizes) for x in (trace(where).value, value))
        value = ops.apply("where", mask, value, dst.value)
    dst[...] = Traced(value)


def count_to(n: Size) -> Traced:
    return Traced(emit(ops.Arange(n)))


# Conversions and copies


def _has_dtype(x: Traced, dtype: Any) -> bool:
    return dtype is None or np.dtype(dtype) == x.dtype


@implements(np.asarray, np.asanyarray)
def asarray(a: Any, dtype: Any = None, order: Any = None) -> Traced:
    if not (isinstance(a, Traced) and a.kind is Kind.ARRAY):
        return array(a, dtype, order=order)
    if not _has_dtype(a, dtype):
        return array(a, dtype, order=order)
    if order not in (None, "C", "F", "K"):
        raise Unsupported(f"order={order!r} is not supported here", hint="leave `order` out")
    if order in (None, "K") or not a.ndim:
        return a
    return ascontiguousarray(a) if order == "C" else asfortranarray(a)


@implements(np.ascontiguousarray)
def ascontiguousarray(a: Any, dtype: Any = None) -> Traced:
    a = asarray(a) if isinstance(a, Traced) and _has_dtype(a, dtype) else array(a, dtype, order="C")
    shape, is_exact = a.sizes or (1,), a.layout is not Layout.UNKNOWN
    return Traced(
        emit(ops.Reshape(a.value, shape, None, is_exact, True, is_same_object=a.ndim > 0))
    )


@implements(np.asfortranarray)
def asfortranarray(a: Any, dtype: Any = None) -> Traced:
    def flipped(x: Traced) -> Traced:
        """Two of these cancel, and give back the very object unless a copy comes between."""
        view = ops.reverse_axes(x.value)
        view.update(is_same_object=True)
        return Traced(view, layout=max(x.layout, Layout.PERMUTED))

    return flipped(ascontiguousarray(flipped(asarray(a)), dtype))


@implements(np.array)
def array(
    object: Any, dtype: Any = None, *, copy: Any = True, order: Any = "K", ndmin: int = 0
) -> Traced:
    if not copy:
        is_array = isinstance(object, Traced) and object.kind is Kind.ARRAY
        if copy is not None and not (is_array and order == "K" and _has_dtype(object, dtype)):
            raise ValueError("Unable to avoid copy while creating an array as requested.")
        result = asarray(object, dtype, order)
    elif is_literal(object):
        data = np.array(literal(object), dtype, order=order)
        result = _ordered(trace(data).value, "F") if order == "F" else trace(data)
    elif isinstance(object, (tuple, list, Series)):
        result = from_sequence(object, None if dtype is None else checked_dtype(dtype))
        result = _ordered(result.value, order, Traced(result.value))
    else:
        x = trace(object)
        value = as_dtype(x, x.dtype if dtype is None else checked_dtype(dtype))
        result = _ordered(copy_of(value), order, x)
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
    if not copy and dtype == x.dtype and x.kind is Kind.ARRAY:
        return asarray(x, order=order)
    value = emit(ops.Map("cast", (x.value,), dtype))
    return _ordered(value, order, x) if x.kind is Kind.ARRAY else Traced(value, x.kind)
