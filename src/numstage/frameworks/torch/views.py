"""Shapes, indexing and writes."""

from __future__ import annotations

import functools
import operator
from typing import Any

import numpy as np
import torch

from ... import library
from ...graph import sizes
from ...library import Kind, Series, Traced, Unsupported, creation, number, size, trace
from ...library.operands import is_python, require
from ...staging.tensors import without_gradient
from .. import formulas
from ..formulas import along, axes, cast, checked_indices, holds, integers
from ..table import Effect
from .dtypes import promoted, stored_as
from .functions import shape_from, table
from .notes import for_gradients
from .overlaps import require_apart

VIEWS, WRITES = Effect.VIEWS, Effect.WRITES


def einsum_of_one(x: torch.Tensor, equation: str) -> torch.Tensor:
    """With its tensor first, since the result may be a view of that."""
    return torch.einsum(equation, x)


# Each of these is the tensor itself, unless the trial shows another dtype.
table.add("float double int long short bool cpu", lambda x: x, VIEWS)
table.add("to type_as", lambda x, *like, dtype=None: _same(x, *like), VIEWS)
table.add("from_numpy", lambda x: x, VIEWS)
table.add(operator.pos, lambda x: x, VIEWS)

table.add("dim ndimension", lambda x: x.ndim, Effect.DESCRIBES)
table.add("numel nelement", lambda x: x.size, Effect.DESCRIBES)
table.add("is_floating_point", lambda x: x.dtype.kind == "f", Effect.DESCRIBES)

table.add("reshape", lambda x, *lengths: x.reshape(shape_from(lengths)), VIEWS)
table.add("reshape_as", lambda x, other: x.reshape(other.shape), VIEWS)
table.add("ravel", lambda x: x.ravel(), VIEWS)
table.add("contiguous", lambda x: creation.ascontiguousarray(x) if x.ndim else x, VIEWS)
table.add("t", lambda x: x.T, VIEWS)
table.add("transpose swapaxes", lambda x, dim0, dim1: np.swapaxes(x, dim0, dim1), VIEWS)
table.add("permute", lambda x, *order: np.transpose(x, axes(shape_from(order))), VIEWS)
table.add("movedim moveaxis", lambda x, old, new: np.moveaxis(x, axes(old), axes(new)), VIEWS)
table.add("unsqueeze", lambda x, dim: np.expand_dims(x, dim), VIEWS)
table.add("select", lambda x, dim, index: along(x, dim, number(size(index))), VIEWS)
table.add("unbind", lambda x, dim=0: formulas.unstack(x, dim), VIEWS)
table.add("flip", lambda x, *order, dims=None: np.flip(x, axes(shape_from(order or (dims,)))))
table.add("roll", lambda x, shifts, dims=None: np.roll(x, shifts, dims))
table.add("repeat tile", lambda x, *counts: np.tile(x, shape_from(counts)))
table.add("index_select", lambda x, dim, index: np.take(x, checked_indices(index.ravel()), dim))
table.add("masked_select", lambda x, mask: operator.getitem(*np.broadcast_arrays(x, mask)))


@table(einsum_of_one, VIEWS)
def _einsum_of_one(x: Any, equation: str) -> Any:
    return np.einsum(equation, x)


@table("as_tensor", VIEWS)
def as_tensor(data: Any, dtype: Any = None) -> Any:
    return data if isinstance(data, Traced) else without_gradient(creation.array(data)).copy()


def _same(x: Any, *like: Any) -> Any:
    if any(isinstance(option, bool) for option in like):
        raise Unsupported("only a dtype and a device may be given")
    return x


def _joining(join: Any) -> Any:
    def joined(tensors: Any, dim: Any = 0) -> Any:
        if not isinstance(tensors, Series):
            widest = functools.reduce(lambda a, b: promoted(a, b)[0], tensors)
            tensors = [cast(x, widest.dtype) for x in tensors]
        return library.call(join, (tensors, dim), {})

    return joined


table.add("cat concat concatenate", _joining(np.concatenate))
table.add("stack", _joining(np.stack))


@table("flatten", VIEWS)
def flatten(x: Any, start_dim: Any = 0, end_dim: Any = -1) -> Any:
    first, last = (operator.index(dim) % max(x.ndim, 1) for dim in (start_dim, end_dim))
    merged = number(sizes.product(x.sizes[first : last + 1]))
    return x.reshape((*x.shape[:first], merged, *x.shape[last + 1 :]))


@table("squeeze", VIEWS)
def squeeze(x: Any, dim: Any = None) -> Any:
    candidates = range(x.ndim) if dim is None else axes(dim) or ()
    return np.squeeze(x, tuple(k for k in candidates if x.ndim and holds(x.shape[k] == 1)))


@table("expand broadcast_to", VIEWS)
def expand(x: Any, *lengths: Any) -> Any:
    shape = shape_from(lengths)
    kept = (None,) * (len(shape) - x.ndim) + x.shape
    wanted = tuple(old if holds(n == -1) else n for n, old in zip(shape, kept))
    view: Any = np.broadcast_to(x, wanted)
    view.value.update(is_read_only=0)  # Each write is checked for repeated elements instead.
    return view


table.add("expand_as", lambda x, other: expand(x, other.shape), VIEWS)


@table("narrow", VIEWS)
def narrow(x: Any, dim: Any, start: Any, length: Any) -> Any:
    start = start + x.shape[dim] * (start < 0)
    fits = (start >= 0) & (length >= 0) & (start + length <= x.shape[dim])
    formulas.require_all(fits, ValueError, "start and length exceed the axis")
    return along(x, dim, slice(start, start + length))


@table("split", VIEWS)
def split(x: Any, lengths: Any, dim: Any = 0) -> Any:
    if isinstance(lengths, tuple | list):
        return formulas.in_pieces(x, dim, integers(lengths))
    count = max(1, operator.index(-(-x.shape[dim] // lengths)))
    return [along(x, dim, slice(k * lengths, (k + 1) * lengths)) for k in range(count)]


table.add("chunk", lambda x, chunks, dim=0: split(x, -(-x.shape[dim] // chunks), dim), VIEWS)


@table("gather")
def gather(x: Any, dim: Any, index: Any) -> Any:
    others = [k for k in range(x.ndim) if k != operator.index(dim) % x.ndim]
    for k in others:  # Nothing is broadcast, and the index may be the smaller.
        require(1 - sizes.less(x.sizes[k], index.sizes[k]), ValueError, "the index is too large")
        x = along(x, k, slice(index.shape[k]))
    return np.take_along_axis(x, checked_indices(index), dim)


def _is_integer(part: Any) -> bool:
    is_number = type(part) is int or isinstance(part, Traced | np.generic)
    return is_number and not trace(part).ndim and trace(part).dtype.kind in "iu"


def _selection(x: Any, index: Any) -> tuple[Any, tuple[Any, ...]]:
    """A view, and an index into it. Integers go first, where NumPy would take them as arrays."""
    parts = [*index] if isinstance(index, tuple) else [index]
    basic: list[Any] = []
    rest: list[Any] = []
    for part in parts:
        if isinstance(part, slice) and part.step is not None:
            formulas.require_all(part.step > 0, RuntimeError, "step must be greater than zero")
        if isinstance(part, list | tuple | Series):
            part = trace(part)
        if _is_integer(part):
            basic.append(number(size(part)))
        elif isinstance(part, Traced) and part.kind is Kind.ARRAY and part.dtype != np.uint8:
            basic += [slice(None)] * (part.ndim if part.dtype.kind == "b" else 1)
            rest.append(part)
        elif part is None or part is ... or isinstance(part, slice):
            basic.append(part)
            rest.append(... if part is ... else slice(None))
        else:
            raise Unsupported("this kind of index is not supported")
    is_open = any(part is ... for part in parts)
    view = x[tuple(basic) if is_open else (*basic, ...)]
    return view, tuple(rest) if any(isinstance(part, Traced) for part in rest) else ()


@table(operator.getitem, VIEWS)
def getitem(x: Any, index: Any) -> Any:
    view, rest = _selection(x, index)
    return view[rest] if rest else view


@table(operator.setitem, WRITES)
def setitem(x: Any, index: Any, value: Any) -> None:
    view, rest = _selection(x, index)
    arrays, is_number = [part for part in rest if isinstance(part, Traced)], is_python(value)
    # A single value is read first, unless index arrays say where it goes.
    is_fill = not trace(value).ndim and [part.dtype.kind for part in arrays] in ([], ["b"])
    if arrays and not is_fill:
        require_apart(view, [value, *arrays], "scatter")
    elif arrays or not is_number:
        require_apart(view, arrays if is_fill else [value], "assign")
    view[rest or ...] = value = stored_as(value, x.dtype)
    if value.dtype.kind == "f" and not is_number and any(k.dtype.kind != "b" for k in arrays):
        with for_gradients():
            _share_gradient(view, rest, value)


def _share_gradient(x: Any, index: Any, value: Any) -> None:
    """Where an index repeats, each of its values gets the gradient, and not only the last."""
    fixed, is_finite = without_gradient(value), np.isfinite(value)
    x[index] = np.where(is_finite, fixed, value)
    np.subtract.at(x, index, np.where(is_finite, fixed - value, 0))


@table("copy_", WRITES)
def copy_(x: Any, src: Any) -> None:
    require_apart(x, [src], "copy")
    x[...] = cast(src, x.dtype)


table.add("fill_", lambda x, value: setitem(x, ..., value), WRITES)
table.add("zero_", lambda x: setitem(x, ..., 0), WRITES)
