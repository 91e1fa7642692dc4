"""`a[index]` and `a[index] = value`.

Integers, slices and new axes make a view. Index arrays, and masks turned into index arrays, then
gather from that view or scatter into it.
"""

from __future__ import annotations

import operator
from typing import Any, NamedTuple

from .. import ops
from ..errors import Failure
from ..graph import (
    BOOL,
    INT,
    Shape,
    Size,
    Value,
    as_size,
    constant,
    current,
    emit,
    from_size,
    sizes,
)
from .operands import (
    Series,
    as_dtype,
    broadcast_shapes,
    copy_of,
    integer,
    length,
    require,
    require_writeable,
    same_length,
    size,
    stretch,
    stretch_into,
    trace,
    write,
)
from .registry import implements
from .traced import Kind, Layout, Traced

_OUT_OF_BOUNDS = "index {} is out of bounds for an axis of size {}"


def position(index: Size, extent: Size, message: str = _OUT_OF_BOUNDS) -> Size:
    """A checked index, counted from the start."""
    if not sizes.fits(index) and isinstance(index, int):
        raise IndexError("cannot fit 'int' into an index-sized integer")
    # An empty axis ends the path here, so that its dtype is not promoted into that of another.
    require(int(not sizes.nonnegative(-extent)), IndexError, message, index, extent)
    if sizes.nonnegative(index):
        wrapped = index
    elif sizes.nonnegative(-1 - index):
        wrapped = index + extent
    else:
        return as_size(emit(ops.Wrap(index, extent, Failure(IndexError, message))))
    in_range = sizes.within(wrapped, extent)
    require(in_range, IndexError, message, index, extent)
    return wrapped


def clamp(part: slice, extent: Size) -> tuple[Size, Size, Size]:
    """The start, length and step of a slice."""
    step = 1 if part.step is None else integer(part.step)
    require(1 - sizes.equal(step, 0), ValueError, "slice step cannot be zero")
    backwards = sizes.less(step, 0)

    def wrapped(bound: Any, default: Size) -> Size:
        n = None if bound is None else integer(bound)
        return default if n is None else n + extent * sizes.less(n, 0)

    # A start past the far end is left alone, since the slice is then empty.
    def forward() -> tuple[Size, Size]:
        start = sizes.maximum(wrapped(part.start, 0), 0)
        return start, sizes.minimum(wrapped(part.stop, extent), extent) - start

    def backward() -> tuple[Size, Size]:
        start = sizes.minimum(wrapped(part.start, extent - 1), extent - 1)
        return start, start - sizes.maximum(wrapped(part.stop, -1), -1)

    if isinstance(backwards, int):
        start, span = backward() if backwards else forward()
    else:
        start, span = (integer(_either(backwards, a, b)) for a, b in zip(backward(), forward()))
    stride = sizes.maximum(step, -step)
    return start, sizes.maximum(sizes.quotient(span + stride - 1, stride), 0), step


def _either(holds: Size, a: Size, b: Size) -> Size:
    return as_size(ops.apply("where", from_size(holds, BOOL), from_size(a), from_size(b)))


def positions(mask: Value) -> list[Value]:
    """Where a mask is true, as one index array for each of its axes."""
    mask = copy_of(mask)  # as a value, so that two searches of it are seen to be the same
    found = [emit(ops.New(INT, (sizes.product(mask.shape),))) for _ in mask.shape]

    def scan(outer: ops.Index, before: Value) -> Value:
        """Note the true elements under a partial index, and give their running count."""
        if len(outer) == mask.ndim:
            # Storing every position and keeping only some needs no branch to mispredict.
            emit(ops.Store(found[-1], (as_size(before),), from_size(outer[-1])))
            return from_size(as_size(before) + as_size(emit(ops.Load(mask, outer))))
        extent = current().facts.resolve(mask.shape[len(outer)])
        (after,) = ops.loop(0, extent, lambda i, count: [scan((*outer, i), count)], [before])
        if outer:
            run = [(length(as_size(after) - as_size(before)), 0, 1)]
            write(ops.view(found[len(outer) - 1], run, (as_size(before),)), from_size(outer[-1]))
        return after

    count = length(as_size(scan((), constant(0))))
    return [ops.view(x, [(count, 0, 1)]) for x in found]


def checked_indices(indices: Value, extent: Size, count: Size) -> Value:
    """An index array counted from the start. It is checked unless `count` says it goes unused."""
    is_signed = indices.dtype.kind == "i" or indices.dtype.itemsize == 8  # NumPy wraps uint64
    own = indices if indices.dtype.itemsize < 8 else ops.cast(indices, INT)
    indices = ops.cast(own, INT)
    # How far they reach from either end does not depend on the axis, so loops can hoist it.
    reach = ops.apply("maximum", own, ops.apply("invert", own)) if is_signed else own
    farthest = as_size(ops.cast(emit(ops.Reduce("maximum", reach, tuple(range(own.ndim)))), INT))
    is_valid = sizes.either(sizes.less(farthest, extent), sizes.equal(count, 0))
    require(is_valid, IndexError, "an index is out of bounds for an axis of size {}", extent)
    if not is_signed:
        return indices
    from_end = ops.apply("add", indices, from_size(extent))
    return ops.apply("where", ops.apply("less", indices, constant(0)), from_end, indices)


class _Picks(NamedTuple):
    """One index array for an axis of the view."""

    axis: int
    indices: Value
    is_valid: bool


class _Selection(NamedTuple):
    view: Value  # with the axes that arrays index first
    indices: tuple[Value, ...]
    place: int  # where the index arrays' axes go among the other axes of the result

    @property
    def shape(self) -> Shape:
        return self.indices[0].shape + self.view.shape[len(self.indices) :]

    @property
    def order(self) -> list[int]:
        """For each axis of the result, which it is of `shape`."""
        picked = self.indices[0].ndim
        rest = list(range(picked, len(self.shape)))
        return rest[: self.place] + list(range(picked)) + rest[self.place :]


def _part(x: Any) -> Any:
    """One item of an index, as a slice, None, an ellipsis, a size or an array."""
    if x is None or x is ... or isinstance(x, slice):
        return x
    if type(x) is int:
        return x
    is_sequence = isinstance(x, (tuple, list, range, Series))
    x = trace(x)
    if is_sequence and 0 in x.sizes:
        return Traced(ops.cast(x.value, INT))
    if x.dtype.kind not in "iub":
        raise IndexError("only integers, slices, ellipsis, None and arrays of integers or booleans")
    return x if x.kind is Kind.ARRAY or x.dtype == BOOL else size(x)


def _is_mask(part: Any) -> bool:
    return isinstance(part, Traced) and part.dtype == BOOL


def _parts(x: Traced, index: Any) -> tuple[list[Any], bool]:
    """The items of an index with one ellipsis spelled out, and whether they pick one element."""
    parts = [_part(item) for item in (index if isinstance(index, tuple) else (index,))]
    is_element = len(parts) == x.ndim and all(
        isinstance(part, Size) or (isinstance(part, Traced) and not (part.ndim or _is_mask(part)))
        for part in parts
    )
    if is_element:
        return list(map(size, parts)), True
    consumed = sum(
        part.ndim if _is_mask(part) else 1 for part in parts if part is not None and part is not ...
    )
    gaps = [at for at, part in enumerate(parts) if part is ...]
    if consumed > x.ndim or len(gaps) > 1:
        raise IndexError("too many indices for array")
    # The ellipsis stays as a marker, since even an empty one separates index arrays.
    at = gaps[0] if gaps else len(parts)
    return [*parts[:at], ..., *[slice(None)] * (x.ndim - consumed), *parts[at + 1 :]], False


def _select(x: Traced, parts: list[Any]) -> _Selection:
    extents = x.sizes
    start: list[Size] = []
    axes: list[tuple[Size, int | None, Size]] = []
    picks: list[_Picks] = []
    advanced = [at for at, part in enumerate(parts) if isinstance(part, Traced | Size)]
    place = 0
    for at, part in enumerate(parts):
        axis = len(start)
        place = len(axes) if advanced and at == advanced[0] else place
        if part is None:
            axes.append((1, None, 0))
        elif isinstance(part, slice):
            first, count, step = clamp(part, extents[axis])
            axes.append((count, axis, step))
            start.append(first)
        elif _is_mask(part) and not part.ndim:
            # A lone boolean is a mask for a new axis of length one.
            picks.append(_Picks(len(axes), positions(ops.broadcast(part.value, (1,)))[0], True))
            axes.append((1, None, 0))
        elif isinstance(part, Traced):
            is_mask = _is_mask(part)
            for found in _mask_positions(part, extents[axis:]) if is_mask else [part.value]:
                picks.append(_Picks(len(axes), found, is_mask))
                axes.append((extents[len(start)], len(start), 1))
                start.append(0)
        elif part is not ...:
            start.append(position(part, extents[axis]))
    picked = [pick.axis for pick in picks]
    ordered = [axes[k] for k in picked] + [a for k, a in enumerate(axes) if k not in picked]
    shape = broadcast_shapes((pick.indices.shape for pick in picks), IndexError)
    count = sizes.product(shape)

    def checked(found: Value, axis: int) -> Value:
        # To NumPy an array with no axes is an integer, which it checks even if nothing is picked.
        return checked_indices(found, axes[axis][0], count if found.ndim else 1)

    indices = tuple(
        stretch(found if is_valid else checked(found, k), shape) for k, found, is_valid in picks
    )
    are_adjacent = not advanced or advanced[-1] - advanced[0] == len(advanced) - 1
    return _Selection(ops.view(x.value, ordered, tuple(start)), indices, place * are_adjacent)


def _fits(mask: Traced, extents: Shape) -> bool:
    return all(map(current().facts.guess_equal, extents, mask.sizes))


def _mask_positions(mask: Traced, extents: Shape) -> list[Value]:
    message = "boolean index did not match: the axis has size {} but the mask {}"
    for n, m in () if _fits(mask, extents) else zip(extents, mask.sizes):
        # NumPy lets an empty axis of a mask stand for any.
        require(sizes.either(sizes.equal(n, m), sizes.equal(m, 0)), IndexError, message, n, m)
    return positions(mask.value)


@implements(operator.getitem)
def getitem(x: Any, index: Any) -> Traced:
    x = trace(x)
    if x.kind is Kind.PYTHON:
        raise TypeError(f"'{x.python_type.__name__}' object is not subscriptable")
    parts, is_element = _parts(x, index)
    if is_element:
        return Traced(emit(ops.Load(x.value, tuple(map(position, parts, x.sizes)))), Kind.SCALAR)
    selection = _select(x if x.kind is Kind.ARRAY else Traced(copy_of(x.value)), parts)
    if not selection.indices:
        return Traced(selection.view, Kind.ARRAY, x.layout)
    gathered = emit(ops.Gather(selection.view, selection.indices))
    if selection.place:
        return Traced(copy_of(ops.transpose(gathered, selection.order)), layout=Layout.UNKNOWN)
    involved = [part for part in (x, *parts) if isinstance(part, Traced)]
    in_order = gathered.ndim < 2 or all(y.layout is Layout.C_ORDER for y in involved)
    return Traced(gathered, layout=Layout.C_ORDER if in_order else Layout.UNKNOWN)


def _without_leading_ones(x: Value, ndim: int) -> Value:
    extra = x.ndim - ndim
    if extra <= 0:
        return x
    for extent in x.shape[:extra]:
        same_length(extent, 1, ValueError, "could not broadcast an axis of {} into none")
    return ops.view(x, [(x.shape[axis], axis, 1) for axis in range(extra, x.ndim)])


@implements(operator.setitem)
def setitem(x: Traced, index: Any, contents: Any) -> None:
    if x.kind is not Kind.ARRAY:
        raise TypeError(f"'{x.python_type.__name__}' object does not support item assignment")
    require_writeable(x.value)
    parts, is_element = _parts(x, index)
    if is_element:
        at = tuple(map(position, parts, x.sizes))
        element = as_dtype(contents, x.dtype, checked=True)
        if element.ndim:
            raise ValueError("setting an array element with a sequence.")
        emit(ops.Store(x.value, at, element))
        return
    only_mask = _is_mask(parts[0]) and all(part is ... or _is_whole(part) for part in parts[1:])
    is_sequence = isinstance(contents, (tuple, list, Series))
    if (
        only_mask
        and not (is_sequence or getattr(contents, "ndim", None))
        and _fits(parts[0], x.sizes)
    ):
        axes = [(n, k if k < parts[0].ndim else None, 1) for k, n in enumerate(x.sizes)]
        mask = ops.view(parts[0].value, axes)
        write(x.value, ops.apply("where", mask, as_dtype(contents, x.dtype), x.value))
        return
    selection = _select(x, parts)
    value = as_dtype(contents, x.dtype, checked=not selection.indices)
    if not selection.indices:
        if is_sequence and value.ndim > selection.view.ndim:
            raise ValueError("setting an array element with a sequence.")
        if not _is_same_view(value, selection.view):
            write(selection.view, _without_leading_ones(value, selection.view.ndim))
    elif only_mask and parts[0].ndim == x.ndim and value.ndim > 1:
        raise TypeError("boolean array indexing assignment requires a 0 or 1-dimensional input")
    else:
        copy = copy_of(_without_leading_ones(value, len(selection.shape)))
        if only_mask and parts[0].ndim == x.ndim and value.ndim == copy.ndim == 1:
            copy = emit(ops.Detached(copy, value))  # NumPy reads these as it stores them.
        _scatter(selection, copy)


def _is_whole(part: Any) -> bool:
    return isinstance(part, slice) and part.start is part.stop is part.step is None


def _is_same_view(a: Value, b: Value) -> bool:
    """`x[i] += y` ends by assigning the view that it has just updated to itself."""
    return isinstance(a, ops.View) and isinstance(b, ops.View) and a.fields() == b.fields()


def _scatter(selection: _Selection, contents: Value) -> None:
    """Store each element in turn. The indices are read before the first store."""
    order = selection.order
    contents = stretch_into(contents, tuple(selection.shape[axis] for axis in order))
    indices = [copy_of(x) for x in selection.indices]
    count = indices[0].ndim

    def place(outer: ops.Index) -> None:
        picked = tuple(as_size(emit(ops.Load(x, outer))) for x in indices)

        def store(inner: ops.Index) -> None:
            element = emit(ops.Load(contents, tuple((outer + inner)[axis] for axis in order)))
            emit(ops.Store(selection.view, picked + inner, element))

        ops.nest(selection.shape[count:], store)

    ops.nest(selection.shape[:count], place)
