"""Diagonals and triangles."""

from __future__ import annotations

import operator
from typing import Any

import numpy as np

from .. import ops
from ..graph import Size, emit, sizes
from .creation import asarray, count_to, new_shape, zeros
from .operands import as_dtype, integer, number, require_writeable, same_length, write
from .registry import implements
from .selecting import nonzero
from .shapes import axis_tuple, flatten
from .traced import Kind, Layout, Traced


def _offsets(rows: Any, columns: Any) -> Any:
    """For each element of a matrix, the number of its diagonal."""
    m, n = new_shape((rows, rows if columns is None else columns))
    return count_to(n) - count_to(m)[:, None]


@implements(np.eye)
def eye(N: Any, M: Any = None, k: Any = 0, dtype: Any = float) -> Traced:
    return (_offsets(N, M) == number(integer(k))).astype(dtype)


@implements(np.identity)
def identity(n: Any, dtype: Any = None) -> Traced:
    return eye(n, dtype=np.dtype(dtype))


@implements(np.tri)
def tri(N: Any, M: Any = None, k: Any = 0, dtype: Any = float) -> Traced:
    rows, columns = (sizes.maximum(integer(n), 0) for n in (N, N if M is None else M))
    return (_offsets(rows, columns) <= number(integer(k))).astype(dtype)


def _below(m: Traced, k: Any) -> Traced:
    return tri(m.sizes[-2:][0], m.sizes[-1], k, bool)


@implements(np.tril)
def tril(m: Any, k: Any = 0) -> Any:
    m = asarray(m)
    return np.where(_below(m, k), m, m.dtype.type(0))


@implements(np.triu)
def triu(m: Any, k: Any = 0) -> Any:
    m = asarray(m)
    return np.where(_below(m, k - 1), m.dtype.type(0), m)


@implements(np.tril_indices)
def tril_indices(n: Any, k: Any = 0, m: Any = None) -> tuple[Traced, ...]:
    return nonzero(tri(n, m, k, bool))


@implements(np.triu_indices)
def triu_indices(n: Any, k: Any = 0, m: Any = None) -> tuple[Traced, ...]:
    return nonzero(~tri(n, m, k - 1, bool))


@implements(np.diag_indices)
def diag_indices(n: Any, ndim: Any = 2) -> tuple[Traced, ...]:
    return (count_to(sizes.maximum(integer(n), 0)),) * operator.index(ndim)


def _diagonal(x: Traced, starts: dict[int, Size], is_read_only: bool = False) -> Traced:
    """The view that walks some axes together from these starts. That walk is its last axis."""
    count = sizes.maximum(sizes.minimum(*(x.sizes[k] - n for k, n in starts.items())), 0)
    walks = [*([k] for k in range(x.ndim) if k not in starts), list(starts)]
    steps = tuple(tuple(int(k in walk) for k in range(x.ndim)) for walk in walks)
    extents = (*(x.sizes[k] for (k,) in walks[:-1]), count)
    start = tuple(starts.get(k, 0) for k in range(x.ndim))
    view = emit(ops.View(x.value, extents, start, steps, is_read_only))
    return Traced(view, layout=max(x.layout, Layout.PERMUTED))


def _starts(offset: Any, axes: tuple[int, ...] = (0, 1)) -> dict[int, Size]:
    k = integer(offset)
    return dict(zip(axes, (sizes.maximum(-k, 0), sizes.maximum(k, 0))))


@implements(np.diagonal, np.ndarray.diagonal)
def diagonal(a: Any, offset: Any = 0, axis1: Any = 0, axis2: Any = 1) -> Traced:
    a = asarray(a)
    return _diagonal(a, _starts(offset, axis_tuple((axis1, axis2), a.ndim)), is_read_only=True)


@implements(np.trace, np.ndarray.trace)
def trace(a: Any, offset: Any = 0, axis1: Any = 0, axis2: Any = 1, dtype: Any = None) -> Any:
    return diagonal(a, offset, axis1, axis2).sum(-1, dtype)


@implements(np.diag)
def diag(v: Any, k: Any = 0) -> Traced:
    v = asarray(v)
    if v.ndim == 2:
        return diagonal(v, k)
    (count,), starts = v.sizes, _starts(k)
    result = zeros((count + sum(starts.values()),) * 2, v.dtype)
    line = emit(ops.View(result.value, (count,), tuple(starts.values()), ((1, 1),)))
    write(line, v.value)
    return result


@implements(np.diagflat)
def diagflat(v: Any, k: Any = 0) -> Traced:
    return diag(flatten(asarray(v)), k)


@implements(np.fill_diagonal)
def fill_diagonal(a: Traced, val: Any) -> None:
    if a.kind is not Kind.ARRAY or a.ndim < 2:
        raise ValueError("array must be at least 2-d")
    for n in a.sizes if a.ndim > 2 else ():
        same_length(n, a.sizes[0], ValueError, "All dimensions of input must be of equal length")
    require_writeable(a.value)
    line = _diagonal(a, dict.fromkeys(range(a.ndim), 0))
    values = Traced(as_dtype(val, a.dtype))
    values = values if values.ndim == 1 else flatten(values)
    (count,) = values.sizes

    def place(at: ops.Index) -> None:
        """One at a time, as NumPy does, which shows if the values are a view of `a`."""
        element = emit(ops.Load(values.value, (sizes.remainder(at[0], sizes.maximum(count, 1)),)))
        emit(ops.Store(line.value, at, element))

    ops.nest((line.sizes[0] * sizes.less(0, count),), place)
