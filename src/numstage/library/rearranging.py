"""An array cut into pieces, or copied with its elements shifted, repeated, added or left out."""

from __future__ import annotations

import functools
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from .. import ops
from ..graph import BOOL, INT, Shape, Size, Value, as_size, constant, emit, from_size, sizes
from .creation import array, asarray, count_to, empty, extents, new_shape, ones, zeros
from .indexing import position
from .joins import concatenate, slab
from .operands import (
    FLOAT,
    LONGEST,
    Series,
    Unsupported,
    as_dtype,
    checked_product,
    concrete,
    condition,
    copy_of,
    known_items,
    layout_after,
    length,
    number,
    require,
    size,
    stretch_into,
    trace,
    write,
)
from .registry import implements
from .selecting import flatnonzero, gather
from .shapes import along, axis_tuple, flatten, moveaxis, rearranged, regrouped
from .traced import Layout, Traced


def _with_length(shape: Shape, axis: int, n: Size) -> Shape:
    return (*shape[:axis], n, *shape[axis + 1 :])


def _on_axis(a: Any, axis: Any) -> tuple[Traced, int]:
    """An array and one of its axes, where None means the array flattened."""
    a = asarray(a)
    return (flatten(a), 0) if axis is None else (a, normalize_axis_index(axis, a.ndim))


# Pieces


def _split(ary: Traced, cuts: Any, axis: Any, is_even: bool) -> list[Traced]:
    x = asarray(ary)
    total, axis = x.sizes[axis], normalize_axis_index(axis, x.ndim)
    if isinstance(cuts, (tuple, list, range, Series)) or getattr(cuts, "ndim", 0) > 0:
        cuts = list(cuts.unrolled() if isinstance(cuts, Series) else cuts)
        return [along(x, axis, slice(a, b)) for a, b in zip([None, *cuts], [*cuts, None])]
    count = concrete(size(cuts), "the number of sections")
    if count <= 0:
        raise ValueError("number sections must be larger than 0.")
    each, over = sizes.quotient(total, count), sizes.remainder(total, count)
    if is_even:
        message = "array split does not result in an equal division"
        require(sizes.equal(over, 0), ValueError, message)
        over = 0
    spans = [(i * each + sizes.minimum(i, over), each + sizes.less(i, over)) for i in range(count)]
    return [Traced(slab(x.value, axis, *span), layout=x.layout) for span in spans]


@implements(np.split)
def split(ary: Any, indices_or_sections: Any, axis: Any = 0) -> list[Traced]:
    return _split(ary, indices_or_sections, axis, is_even=True)


@implements(np.array_split)
def array_split(ary: Any, indices_or_sections: Any, axis: Any = 0) -> list[Traced]:
    return _split(ary, indices_or_sections, axis, is_even=False)


def _split_on(axis: int, least_ndim: int, ary: Any, indices_or_sections: Any) -> list[Traced]:
    x = asarray(ary)
    if x.ndim < least_ndim:
        raise ValueError(f"this only works on arrays of {least_ndim} or more dimensions")
    return split(x, indices_or_sections, min(axis, x.ndim - 1))


implements(np.vsplit)(functools.partial(_split_on, 0, 2))
implements(np.hsplit)(functools.partial(_split_on, 1, 1))
implements(np.dsplit)(functools.partial(_split_on, 2, 3))


# Shifts and margins


@implements(np.roll)
def roll(a: Any, shift: Any, axis: Any = None) -> Traced:
    a = asarray(a)
    if axis is None:
        return Traced(regrouped(roll(flatten(a), shift, 0).value, a.sizes))
    shifts, axes = extents(shift), axis_tuple(axis, a.ndim, allow_duplicate=True)
    pairs = zip(
        shifts * (len(axes) if len(shifts) == 1 else 1),
        axes * (len(shifts) if len(axes) == 1 else 1),
        strict=True,
    )
    offsets: list[Size] = [0] * a.ndim
    for amount, k in pairs:
        offsets[k] += sizes.remainder(amount, a.sizes[k])
    return Traced(ops.roll(a.value, offsets), layout=layout_after(a))


def _mirrored(i: Any, period: Any, last: Any) -> Any:
    return np.minimum(i % period, last - i % period)


# Which of `n` elements shows at position `i`, outside them.
_SOURCES: dict[str, Any] = {
    "edge": lambda i, n: np.maximum(np.minimum(i, n - 1), 0),
    "wrap": lambda i, n: i % n,
    "reflect": lambda i, n: _mirrored(i, 2 * n - 2, 2 * n - 2),
    "symmetric": lambda i, n: _mirrored(i, 2 * n, 2 * n - 1),
}


def _pairs(given: Any, ndim: int) -> list[list[Any]]:
    """A `(before, after)` for each axis, broadcast from what `np.pad` is given."""

    def spread(x: Any, count: int) -> list[Any]:
        items = known_items(x)
        items = (list(x) if getattr(x, "ndim", 0) else [x]) if items is None else list(items)
        if len(items) not in (1, count):
            raise ValueError("operands could not be broadcast together")
        return items * (count // len(items))

    rows = spread(given, ndim) if trace(given).ndim == 2 else [given] * ndim
    return [spread(row, 2) for row in rows]


@implements(np.pad)
def pad(array: Any, pad_width: Any, mode: str = "constant", **keywords: Any) -> Traced:
    x = asarray(array)
    fill = keywords.pop("constant_values", 0) if mode == "constant" else 0
    if keywords or not x.ndim or mode not in ("constant", *_SOURCES):
        raise Unsupported(f"this use of mode {mode!r} is not supported", hint="call it outside")
    widths = [new_shape(pair) for pair in _pairs(pad_width, x.ndim)]
    result = emit(ops.New(x.dtype, tuple(n + sum(pair) for n, pair in zip(x.sizes, widths))))

    def inside(first_axis: int) -> Value:
        """The result without its margins on the axes from this one on."""
        part: Value = result
        for k in range(first_axis, x.ndim):
            part = slab(part, k, widths[k][0], x.sizes[k])
        return part

    write(inside(0), x.value)
    fills = _pairs(fill, x.ndim)
    for axis, (n, (before, after)) in enumerate(zip(x.sizes, widths)):
        if mode != "constant":
            is_possible = sizes.either(sizes.less(0, n), sizes.equal(before + after, 0))
            require(is_possible, ValueError, f"can't extend empty axis {axis} using mode {mode!r}")
        for start, width, value in zip((0, before + n), (before, after), fills[axis]):
            if mode == "constant":
                margin = as_dtype(asarray(value)[()], x.dtype, checked=True)
            else:
                sources = _SOURCES[mode](count_to(width) + number(start - before), number(n))
                margin = gather(Traced(inside(axis)), sources.value, axis).value
            write(slab(inside(axis + 1), axis, start, width), margin)
    return Traced(result, layout=layout_after(x))


# Repetition


def _merged_pairs(x: Value) -> Value:
    return regrouped(copy_of(x), tuple(map(checked_product, zip(x.shape[::2], x.shape[1::2]))))


@implements(np.tile)
def tile(A: Any, reps: Any) -> Traced:
    counts = new_shape(reps)
    x = array(A, ndmin=len(counts))
    counts = (1,) * (x.ndim - len(counts)) + counts
    axes = [axis for k, n in enumerate(x.sizes) for axis in ((counts[k], None, 0), (n, k, 1))]
    return Traced(_merged_pairs(ops.view(x.value, axes)), layout=layout_after(x))


@implements(np.kron)
def kron(a: Any, b: Any) -> Any:
    a, b = asarray(a), asarray(b)
    if not (a.ndim and b.ndim):
        raise Unsupported("`kron` needs arrays with axes", hint="use `*` instead")
    a, b = (array(x, ndmin=max(a.ndim, b.ndim)) for x in (a, b))
    outer = rearranged(a, [k for axis in range(a.ndim) for k in (axis, None)])
    inner = rearranged(b, [k for axis in range(b.ndim) for k in (None, axis)])
    return Traced(_merged_pairs((outer * inner).value), layout=layout_after(a, b))


@implements(np.repeat, np.ndarray.repeat)
def repeat(a: Any, repeats: Any, axis: Any = None) -> Traced:
    x, axis = _on_axis(a, axis)
    if trace(repeats).ndim:
        return gather(x, _repeated_positions(trace(repeats), x.sizes[axis]), axis)
    (count,) = new_shape(repeats)
    axes: list[tuple[Size, int | None, Size]] = [(n, k, 1) for k, n in enumerate(x.sizes)]
    axes.insert(axis + 1, (count, None, 0))
    shape = _with_length(x.sizes, axis, checked_product((x.sizes[axis], count)))
    return Traced(regrouped(copy_of(ops.view(x.value, axes)), shape))


def _repeated_positions(repeats: Traced, extent: Size) -> Value:
    """Each position of an axis, as many times as its count says."""
    if not np.can_cast(repeats.dtype, INT):
        raise TypeError("Cannot cast array data to int64")
    counts = Traced(stretch_into(repeats.astype(INT).value, (extent,)))
    require(condition((counts >= 0).all()), ValueError, "repeats may not contain negative values.")
    # Summed as floats, the counts cannot wrap around to a total that looks small.
    require(condition(counts.sum(dtype=FLOAT) <= LONGEST), MemoryError, "too many repeats")
    total = length(size(counts.sum()))
    # Marking where each run starts, and then filling in, needs no branch to mispredict.
    marks = zeros(total + 1, INT).value

    def mark(i: Size, start: Value) -> list[Value]:
        emit(ops.Store(marks, (as_size(start),), from_size(i)))
        return [ops.apply("add", start, emit(ops.Load(counts.value, (i,))))]

    ops.loop(0, extent, mark, [constant(0)])
    return trace(np.maximum.accumulate(Traced(slab(marks, 0, 0, total)))).value


# Insertion and deletion


@implements(np.delete)
def delete(arr: Any, obj: Any, axis: Any = None) -> Traced:
    x, axis = _on_axis(arr, axis)
    extent = x.sizes[axis]
    if not isinstance(obj, slice) and trace(obj).dtype == BOOL:
        raise Unsupported("`delete` does not take a mask", hint="index with its inverse")
    if isinstance(obj, slice) or trace(obj).ndim:
        kept = ones(extent, bool)
        kept[obj if isinstance(obj, slice) else asarray(obj)] = False
        result = gather(x, flatnonzero(kept).value, axis)
    else:
        at = position(size(obj), extent)
        after = slab(x.value, axis, at + 1, length(extent - at - 1))
        result = concatenate([Traced(slab(x.value, axis, 0, length(at))), Traced(after)], axis)
    return Traced(result.value, layout=Layout.UNKNOWN if x.ndim > 1 else Layout.C_ORDER)


@implements(np.insert)
def insert(arr: Any, obj: Any, values: Any, axis: Any = None) -> Traced:
    x, axis = _on_axis(arr, axis)
    extent, (index,) = x.sizes[axis], extents([obj])
    at = length(index + extent * sizes.less(index, 0))
    is_valid = sizes.within(index + extent, 2 * extent + 1)
    require(is_valid, IndexError, "index {} is out of bounds for an axis of size {}", index, extent)
    new = moveaxis(array(values, x.dtype, ndmin=x.ndim), 0, axis)
    count, rest = new.sizes[axis], length(extent - at)
    result = empty(_with_length(x.sizes, axis, extent + count), x.dtype).value
    write(slab(result, axis, 0, at), slab(x.value, axis, 0, at))
    write(slab(result, axis, at, count), new.value)
    write(slab(result, axis, at + count, rest), slab(x.value, axis, at, rest))
    return Traced(result, layout=layout_after(x))
