"""Matrix products and `np.linalg`."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.linalg import LinAlgError, _umath_linalg

from .. import ops
from ..errors import Failure
from ..graph import DType, Param, Shape, Type, Value, emit
from .creation import asarray
from .operands import (
    FLOAT,
    Unsupported,
    broadcast_shapes,
    checked_dtype,
    computed,
    same_length,
    stretch,
    with_shape,
    write,
)
from .reductions import squared_magnitude
from .registry import implements
from .shapes import flatten
from .traced import Traced

_INNER = "mismatch in the core dimension of a product: size {} is different from {}"


def _batched(x: Value, batch: Shape, core: Shape) -> Value:
    return stretch(with_shape(x, x.shape[: x.ndim - len(core)] + core), batch + core)


@implements(np.matmul)
def matmul(a: Any, b: Any, out: Any = None) -> Traced:
    a, b = asarray(a), asarray(b)
    if not (a.ndim and b.ndim):
        raise ValueError("matmul: an operand does not have enough dimensions")
    dtype = checked_dtype(np.result_type(a.dtype, b.dtype))
    left, right = (a[None] if a.ndim == 1 else a), (b[:, None] if b.ndim == 1 else b)
    inner = same_length(left.sizes[-1], right.sizes[-2], ValueError, _INNER)
    batch = broadcast_shapes([left.sizes[:-2], right.sizes[:-2]])
    x = _batched(ops.cast(left.value, dtype), batch, (left.sizes[-2], inner))
    y = _batched(ops.cast(right.value, dtype), batch, (inner, right.sizes[-1]))
    result = Traced(emit(ops.MatMul(x, y)))
    if 1 in (a.ndim, b.ndim):
        index = (0 if z.ndim == 1 else slice(None) for z in (a, b))
        result = result[(*[slice(None)] * len(batch), *index)]
    if out is None:
        return result
    (out,) = out if isinstance(out, tuple) else (out,)
    if not np.can_cast(dtype, out.dtype, "same_kind") or out.ndim != result.ndim:
        raise TypeError("`out` does not suit the product")
    for have, want in zip(result.sizes, out.sizes):
        same_length(have, want, ValueError, "the output has size {1} where the product has {0}")
    write(out.value, ops.cast(result.value, out.dtype))
    return out


@implements(np.dot, np.ndarray.dot)
def dot(a: Any, b: Any) -> Any:
    a, b = asarray(a), asarray(b)
    if not (a.ndim and b.ndim):
        return a * b
    if b.ndim > 2 and a.ndim > 1:
        raise Unsupported("`dot` of such ranks is not supported", hint="use `@`")
    return matmul(a, b)


@implements(np.vdot)
def vdot(a: Any, b: Any) -> Traced:
    return matmul(flatten(asarray(a)).conj(), flatten(asarray(b)))


@implements(np.outer)
def outer(a: Any, b: Any) -> Any:
    return flatten(asarray(a))[:, None] * flatten(asarray(b))


@implements(np.linalg.norm)
def norm(x: Any, ord: Any = None, axis: Any = None, keepdims: Any = False) -> Any:
    x = asarray(x)
    x = x if x.dtype.kind in "fc" else x.astype(FLOAT)
    of_vectors = x.ndim == 1 if axis is None else not isinstance(axis, tuple)
    if (ord is None and not isinstance(axis, tuple)) or (of_vectors and ord == 2):
        return np.sqrt(squared_magnitude(x).sum(axis, keepdims=keepdims))
    if of_vectors and ord == 1:
        return np.abs(x).sum(axis, keepdims=keepdims)
    if of_vectors and ord == np.inf:
        return np.abs(x).max(axis, keepdims=keepdims, initial=0)
    raise Unsupported(f"a norm of order {ord} is not supported", hint="write it out with `sum`")


# LAPACK, through NumPy's own loops


def _dtypes(*operands: Traced) -> tuple[DType, DType]:
    """The dtype that NumPy computes in, and the one that it gives back."""
    result = np.result_type(*(x.dtype if x.dtype.kind in "fc" else FLOAT for x in operands))
    return np.result_type(result, FLOAT), result


def _square(a: Traced) -> Shape:
    if a.ndim < 2:
        raise LinAlgError("Array must be at least two-dimensional")
    message = "Last 2 dimensions of the array must be square, not {} and {}"
    return (same_length(a.sizes[-2], a.sizes[-1], LinAlgError, message),) * 2


def lapack(
    name: str,
    operands: Sequence[tuple[Traced, Shape]],
    results: Sequence[tuple[Shape, bool]],
    failure: str | None = None,
) -> list[Traced]:
    """Call a routine on operands with these core shapes. A result is a core shape, and whether
    it is real even for complex operands."""
    working, final = _dtypes(*(x for x, _ in operands))
    batch = broadcast_shapes(x.sizes[: x.ndim - len(core)] for x, core in operands)
    inputs = tuple(_batched(ops.cast(x.value, working), batch, core) for x, core in operands)
    given = [Param(Type(FLOAT if is_real else working, batch + core)) for core, is_real in results]
    problem = Failure(LinAlgError, failure) if failure else None
    emit(ops.Foreign(getattr(_umath_linalg, name), inputs, problem, given=given))
    real = final.type(0).real.dtype
    return [computed(ops.cast(x, real if x.dtype == FLOAT else final)) for x in given]


@implements(np.linalg.solve)
def solve(a: Any, b: Any) -> Traced:
    a, b = asarray(a), asarray(b)
    square = _square(a)
    if not b.ndim:
        raise ValueError("solve: the right-hand side does not have enough dimensions")
    n = same_length(square[0], b.sizes[max(b.ndim - 2, 0)], ValueError, _INNER)
    name, core = ("solve1", (n,)) if b.ndim == 1 else ("solve", (n, b.sizes[-1]))
    return lapack(name, [(a, (n, n)), (b, core)], [(core, False)], "Singular matrix")[0]


@implements(np.linalg.inv)
def inv(a: Any) -> Traced:
    a = asarray(a)
    square = _square(a)
    return lapack("inv", [(a, square)], [(square, False)], "Singular matrix")[0]


@implements(np.linalg.cholesky)
def cholesky(a: Any, *, upper: bool = False) -> Traced:
    a = asarray(a)
    square, name = _square(a), "cholesky_up" if upper else "cholesky_lo"
    return lapack(name, [(a, square)], [(square, False)], "Matrix is not positive definite")[0]


@implements(np.linalg.det)
def det(a: Any) -> Traced:
    a = asarray(a)
    return lapack("det", [(a, _square(a))], [((), False)])[0]
