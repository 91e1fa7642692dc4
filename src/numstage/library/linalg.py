"""`np.linalg`: norms, and LAPACK through NumPy's own loops."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.linalg import LinAlgError, _linalg, _umath_linalg

from .. import ops
from ..errors import Failure
from ..graph import DType, Param, Shape, Size, Type, Value, current, emit, sizes
from .contractions import INNER_MISMATCH, batched, matmul
from .creation import array, asarray, full
from .joins import slab
from .matrices import eye, triu
from .operands import (
    FLOAT,
    Unsupported,
    as_dtype,
    broadcast_shapes,
    computed,
    condition,
    known_items,
    number,
    refuse_unless,
    require,
    same_length,
)
from .reductions import squared_magnitude
from .registry import implements
from .shapes import axis_tuple, flatten, moveaxis, rearranged
from .traced import Kind, Traced

_RANK = np.dtype(np.intc)
_NOT_CONVERGED = "Eigenvalues did not converge"
_NO_SVD = "SVD did not converge"


@implements(np.linalg.norm)
def norm(x: Any, ord: Any = None, axis: Any = None, keepdims: Any = False) -> Any:
    if isinstance(ord, Traced):
        if ord.dtype.kind != "i":
            raise Unsupported("the order of a norm must be known", hint="write it literally")
        ord = operator.index(ord)
    x = asarray(x)
    x = x if x.dtype.kind in "fc" else x.astype(FLOAT)
    axes = (
        tuple(range(x.ndim))
        if axis is None
        else axis_tuple(axis if isinstance(axis, tuple) else [axis], x.ndim)
    )
    is_euclidean = ord in {1: (None, 2), 2: (None, "fro", "f")}.get(len(axes), ())
    if is_euclidean or ord is axis is None:
        result = np.sqrt(squared_magnitude(x).sum(axes))
    elif len(axes) == 1:
        result = _vector_norm(x, ord, axes[0])
    else:
        result = _matrix_norm(moveaxis(x, axes, (-2, -1)), ord)
    if not (keepdims and x.ndim):
        return result
    kept = iter(range(x.ndim))
    return rearranged(asarray(result), [None if k in axes else next(kept) for k in range(x.ndim)])


@implements(np.linalg.vector_norm)
def vector_norm(x: Any, *, axis: Any = None, keepdims: Any = False, ord: Any = 2) -> Any:
    if known_items(axis) is not None or (axis is None and keepdims):
        raise Unsupported("`vector_norm` takes one axis or all", hint="reshape the array first")
    return norm(flatten(asarray(x)), ord) if axis is None else norm(x, ord, axis, keepdims)


@implements(np.linalg.matrix_norm)
def matrix_norm(x: Any, *, keepdims: Any = False, ord: Any = "fro") -> Any:
    return norm(x, ord, (-2, -1), keepdims)


def _vector_norm(x: Traced, order: Any, axis: int) -> Any:
    magnitudes = abs(x)
    if order == np.inf:
        return magnitudes.max(axis, initial=0)
    if order == -np.inf:
        return magnitudes.min(axis)
    if order in (0, 1):
        return (magnitudes if order else x.astype(bool)).sum(axis, magnitudes.dtype)
    total = (magnitudes**order).astype(magnitudes.dtype).sum(axis)
    return total ** np.reciprocal(order, dtype=total.dtype)


def _matrix_norm(x: Traced, order: Any) -> Any:
    if order == "nuc":
        return svdvals(x).sum(-1)
    if abs(order) not in (1, 2, np.inf):
        raise ValueError("Invalid norm order for matrices.")
    candidates = svdvals(x) if abs(order) == 2 else abs(x).sum(-2 if abs(order) == 1 else -1)
    return candidates.max(-1, initial=0) if order > 0 else candidates.min(-1)


@implements(np.linalg.matrix_power)
def matrix_power(a: Any, n: Any) -> Traced:
    a = asarray(a)
    order = _square(a)[0]
    n = operator.index(n)
    if n == 0:
        return full(a.sizes, eye(order, dtype=a.dtype))
    square, result = inv(a) if n < 0 else a, None
    for bit in range(abs(n).bit_length()):
        square = matmul(square, square) if bit else square
        if abs(n) >> bit & 1:
            result = square if result is None else matmul(result, square)
    assert result is not None
    return result


# LAPACK


def _dtypes(*operands: Traced) -> tuple[DType, DType]:
    """The dtype that NumPy computes in, and the one that it gives back."""
    result = np.result_type(*(x.dtype if x.dtype.kind in "fc" else FLOAT for x in operands))
    return np.result_type(result, FLOAT), result


def _matrix(a: Traced) -> Shape:
    if a.ndim < 2:
        raise LinAlgError("Array must be at least two-dimensional")
    return a.sizes[-2:]


def _square(a: Traced) -> Shape:
    rows, columns = _matrix(a)
    message = "Last 2 dimensions of the array must be square, not {} and {}"
    return (same_length(rows, columns, LinAlgError, message),) * 2


def lapack(
    name: str,
    operands: Sequence[tuple[Traced, Shape]],
    results: Sequence[Shape],
    failure: str | None = None,
    overwrites: bool = False,
    signs_cancel: bool = False,
) -> list[Any]:
    """Call a routine whose operands and results have these core shapes. If it `overwrites` its
    first operand, what it leaves there is one more result."""
    routine: np.ufunc = getattr(_umath_linalg, name)
    working, final = _dtypes(*(x for x, core in operands if core))
    loop = next(types for types in routine.types if types[0] == working.char)
    takes, gives = (list(map(np.dtype, chars)) for chars in loop.split("->"))
    batch = broadcast_shapes(x.sizes[: x.ndim - len(core)] for x, core in operands)
    inputs = tuple(
        batched(ops.cast(x.value, dtype), batch, core) for (x, core), dtype in zip(operands, takes)
    )
    given = [Param(Type(dtype, batch + core)) for core, dtype in zip(results, gives, strict=True)]
    given += [Param(Type(working, inputs[0].shape))] if overwrites else []
    problem = Failure(LinAlgError, failure) if failure else None
    emit(ops.Foreign(routine, inputs, problem, overwrites, signs_cancel, given=given))
    rounded = {"f": np.finfo(final).dtype, "c": final, "i": _RANK}
    return [computed(ops.cast(x, rounded[x.dtype.kind])) for x in given]


@implements(np.linalg.solve)
def solve(a: Any, b: Any) -> Traced:
    a, b = asarray(a), asarray(b)
    square = _square(a)
    if not b.ndim:
        raise ValueError("solve: the right-hand side does not have enough dimensions")
    n = same_length(square[0], b.sizes[max(b.ndim - 2, 0)], ValueError, INNER_MISMATCH)
    name, core = ("solve1", (n,)) if b.ndim == 1 else ("solve", (n, b.sizes[-1]))
    return lapack(name, [(a, (n, n)), (b, core)], [core], "Singular matrix")[0]


@implements(np.linalg.inv)
def inv(a: Any) -> Traced:
    a = asarray(a)
    square = _square(a)
    return lapack("inv", [(a, square)], [square], "Singular matrix")[0]


@implements(np.linalg.cholesky)
def cholesky(a: Any, *, upper: bool = False) -> Traced:
    a = asarray(a)
    square, name = _square(a), "cholesky_up" if upper else "cholesky_lo"
    return lapack(name, [(a, square)], [square], "Matrix is not positive definite")[0]


@implements(np.linalg.det)
def det(a: Any) -> Traced:
    a = asarray(a)
    return lapack("det", [(a, _square(a))], [()])[0]


@implements(np.linalg.slogdet)
def slogdet(a: Any) -> Any:
    a = asarray(a)
    return _linalg.SlogdetResult(*lapack("slogdet", [(a, _square(a))], [(), ()]))


def _triangle(which: str) -> str:
    return {"L": "lo", "U": "up"}[which.upper()]


@implements(np.linalg.eigh)
def eigh(a: Any, UPLO: str = "L") -> Any:
    a = asarray(a)
    square, name = _square(a), f"eigh_{_triangle(UPLO)}"
    return _linalg.EighResult(*lapack(name, [(a, square)], [square[:1], square], _NOT_CONVERGED))


@implements(np.linalg.eigvalsh)
def eigvalsh(a: Any, UPLO: str = "L") -> Traced:
    a = asarray(a)
    square, name = _square(a), f"eigvalsh_{_triangle(UPLO)}"
    return lapack(name, [(a, square)], [square[:1]], _NOT_CONVERGED)[0]


def _general_eigenproblem(name: str, a: Traced) -> list[Any]:
    if a.dtype.kind != "c":
        reason = "whether a real matrix has real eigenvalues depends on its contents"
        raise Unsupported(reason, hint="convert it to complex, or use `eigh`")
    square = _square(a)
    require(condition(np.isfinite(a).all()), LinAlgError, "Array must not contain infs or NaNs")
    results = [square[:1], square] if name == "eig" else [square[:1]]
    return lapack(name, [(a, square)], results, _NOT_CONVERGED)


@implements(np.linalg.eig)
def eig(a: Any) -> Any:
    return _linalg.EigResult(*_general_eigenproblem("eig", asarray(a)))


@implements(np.linalg.eigvals)
def eigvals(a: Any) -> Traced:
    return _general_eigenproblem("eigvals", asarray(a))[0]


@implements(np.linalg.svd)
def svd(a: Any, full_matrices: Any = True, compute_uv: Any = True) -> Any:
    a = asarray(a)
    m, n = _matrix(a)
    least = sizes.minimum(m, n)
    if not compute_uv:
        return lapack("svd", [(a, (m, n))], [(least,)], _NO_SVD)[0]
    name, left, right = ("svd_f", m, n) if full_matrices else ("svd_s", least, least)
    return _linalg.SVDResult(
        *lapack(name, [(a, (m, n))], [(m, left), (least,), (right, n)], _NO_SVD)
    )


@implements(np.linalg.svdvals)
def svdvals(x: Any) -> Any:
    return svd(x, compute_uv=False)


@implements(np.linalg.qr)
def qr(a: Any, mode: str = "reduced") -> Any:
    if mode not in ("reduced", "complete", "r"):
        raise Unsupported(f"mode {mode!r} is not supported", hint="use 'reduced' or 'complete'")
    a = asarray(a)
    (m, n), (working, final) = _matrix(a), _dtypes(a)
    least, failure = sizes.minimum(m, n), "Incorrect argument found while performing QR"
    a = a.astype(working)
    scales, packed = lapack("qr_r_raw", [(a, (m, n))], [(least,)], failure, overwrites=True)

    def expand(name: str, columns: Size) -> list[Value]:
        operands = [(packed, (m, n)), (scales, (least,))]
        return [lapack(name, operands, [(m, columns)], failure)[0].value]

    if mode == "complete":
        (q,) = ops.cond(
            sizes.less(n, m), lambda: expand("qr_complete", m), lambda: expand("qr_reduced", m)
        )
        return _linalg.QRResult(Traced(q).astype(final), triu(packed).astype(final))
    r = triu(Traced(slab(packed.value, a.ndim - 2, 0, least)))
    if mode == "r" and not current().derivative_depth:
        return r.astype(final)
    factors: Sequence[Value] = (*expand("qr_reduced", least), r.value)
    if current().derivative_depth:
        given = [Param(Type(working, x.shape)) for x in factors]
        factors = emit(ops.KnownRule("qr", (a.value,), tuple(factors), given=given)).given
    result = _linalg.QRResult(*(Traced(x).astype(final) for x in factors))
    return result.R if mode == "r" else result


@implements(np.linalg.pinv)
def pinv(a: Any, rcond: Any = None) -> Traced:
    a = asarray(a)
    if a.dtype.kind not in "fc":
        reason = "the pseudo-inverse of an empty integer matrix has another dtype"
        refuse_unless(sizes.less(0, sizes.product(_matrix(a))), reason, "convert it to float")
    m, n = _matrix(a)
    least = sizes.minimum(m, n)
    cores = [(m, least), (least,), (least, n)]
    u, s, vh = lapack("svd_s", [(a.conj(), (m, n))], cores, _NO_SVD, signs_cancel=True)
    cutoff = asarray(1e-15 if rcond is None else rcond)[..., None] * s[..., :1]
    return matmul(vh.mT, np.where(s > cutoff, 1 / s, 0)[..., None] * u.mT)


@implements(np.linalg.lstsq)
def lstsq(a: Any, b: Any, rcond: Any = None) -> tuple[Any, ...]:
    a, b = asarray(a), asarray(b)
    columns = b[:, None] if b.ndim == 1 else b
    if a.ndim != 2 or columns.ndim != 2:
        raise LinAlgError("Array must be two-dimensional")
    n, count = a.sizes[1], columns.sizes[1]
    m = same_length(a.sizes[0], b.sizes[0], LinAlgError, "Incompatible dimensions")
    refuse_unless(sizes.less(0, count), "`lstsq` has no right-hand side", "pass at least one")
    if rcond is None:
        rcond = float(np.finfo(FLOAT).eps) * number(sizes.maximum(m, n))
    cutoff = Traced(as_dtype(rcond, FLOAT), Kind.SCALAR)
    if cutoff.ndim:
        raise TypeError("`rcond` must be a number")
    x, residuals, rank, s = lapack(
        "lstsq",
        [(a, (m, n)), (columns, (m, count)), (cutoff, ())],
        [(n, count), (count,), (), (sizes.minimum(m, n),)],
        "SVD did not converge in Linear Least Squares",
    )
    x = np.where(number(m) == 0, 0, x[:, 0] if b.ndim == 1 else x)
    is_overdetermined = condition(rank == number(n)) * sizes.less(n, m)
    return x, array(residuals[: number(count * is_overdetermined)]), rank, s
