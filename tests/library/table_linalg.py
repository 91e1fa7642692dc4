"""Products, and `np.linalg`."""

import numpy as np
from numpy import linalg

from .cases import Case, array, cube, matrix, side, square, vector

LAPACK = 100_000  # Larger problems take long, and time only LAPACK.
ORDERS = (None, 1, -1, 2, -2, np.inf, -np.inf)


def v(n):
    return (vector(n),)


def m(n):
    return (matrix(n),)


def c(n):
    return (cube(n),)


def positive(n, dtype=float):
    x = square(n, dtype)
    return (x @ x.T.conj() / max(len(x), 1) + np.eye(len(x), dtype=dtype),)


def complex_square(n):
    return (square(n, complex),)


def multiply_in_place(x):
    x @= x


CASES = [
    Case(np.matmul, lambda x: x @ x.T, m),
    Case(np.matmul, lambda x: (x @ x[0], x[:, 0] @ x, x[0] @ x[0]), m),
    Case(linalg.matmul, lambda x: linalg.matmul(x, x[0].T), c),
    Case(np.matmul, lambda x: x @ x.T, lambda n: (matrix(n, np.int8),), largest=LAPACK),
    Case(np.matmul, multiply_in_place, positive),
    Case(np.matmul, lambda x: x @ x, m, raises=ValueError),
    Case([np.dot, np.ndarray.dot], lambda x: (np.dot(x, x), x.astype(int).dot(2)), v),
    Case(np.dot, lambda x: np.dot(x, x, out=x), positive),
    Case(np.dot, lambda x: (np.dot(x[0, :2], x.mT), np.dot(x, x[0, 0])), c),
    Case(np.inner, lambda x: (np.inner(x, x), np.inner(x[0], x[0])), m),
    Case(np.vdot, lambda x: np.vdot(x, x.T), complex_square),
    Case(
        [np.vecdot, linalg.vecdot], lambda x: (np.vecdot(x, x[0]), linalg.vecdot(x, x, axis=0)), m
    ),
    Case(np.outer, lambda x: np.outer(x[0], x[:, 0]), m),
    Case(np.tensordot, lambda x: np.tensordot(x, x, ([0, 2], [0, 2])), c),
    Case(np.tensordot, lambda x: (np.tensordot(x, x), np.tensordot(x[0], x[0], 0)), m),
    Case(np.cross, lambda x: np.cross(x, x[::-1]), lambda n: (array((n // 3, 3)),)),
    Case(np.cross, lambda x: np.cross(x, x[:, :1], axis=0), c),
    Case(linalg.multi_dot, lambda x: linalg.multi_dot([x, x.T, x, x[0]]), m),
    Case(np.einsum, lambda x: np.einsum("ij,kj", x, x), m),
    Case(np.einsum, lambda x: np.einsum("ij,ij->i", x, x), m),
    Case(np.einsum, lambda x: np.einsum("bij,bkj->bki", x, x), c),
    Case(np.einsum, lambda x: np.einsum("...j,...j->...", x, x[0, :1]), c),
    Case(np.einsum, lambda x: np.einsum("i,ij,j", x[:, 0], x, x[0]), m),
    Case(np.einsum, lambda x: np.einsum("ij,kj,k", x, x, x[:, 0], optimize=True), m),
    Case(np.einsum, lambda x: np.einsum("i,j->ji", x[0] * 0, x[0]), m, ulps=0),
    Case(np.einsum, lambda x: [np.einsum(s, x) for s in ("ii", "ii->i", "ji", "ij->")], positive),
    Case(np.einsum, lambda x: np.einsum("aij,aik->jk", x, x), lambda n: (cube(n, np.int8),)),
    Case(np.einsum, lambda x: np.einsum("ij,jk", x, x), m, raises=ValueError),
    # np.linalg
    Case(linalg.norm, lambda x: linalg.norm(x), v),
    Case(linalg.norm, lambda x: [linalg.norm(x, k, 1) for k in (*ORDERS, 0, 2.5)], m),
    Case(linalg.norm, lambda x: [linalg.norm(x, k) for k in (*ORDERS, "nuc")], m, largest=LAPACK),
    Case(linalg.vector_norm, lambda x: linalg.vector_norm(x, ord=1), m),
    Case(linalg.matrix_norm, lambda x: linalg.matrix_norm(x), c),
    Case(linalg.norm, lambda x: linalg.norm(x, 1, (2, 0), keepdims=True), c),
    Case(
        linalg.matrix_power, lambda x: [linalg.matrix_power(x, k) for k in (0, 1, 5, -2)], positive
    ),
    Case(linalg.solve, lambda x: (linalg.solve(x, x[0]), linalg.solve(x, x[:, :2])), positive),
    Case(linalg.solve, lambda x: linalg.solve(x * 0, x), positive, raises=linalg.LinAlgError),
    Case(linalg.inv, lambda x: linalg.inv(x), lambda n: positive(n, np.float32)),
    Case(linalg.inv, lambda x: linalg.inv(x), m, raises=linalg.LinAlgError),
    Case(linalg.cholesky, lambda x: (linalg.cholesky(x), linalg.cholesky(x, upper=True)), positive),
    Case(linalg.det, lambda x: linalg.det(x), positive),
    Case(linalg.slogdet, lambda x: linalg.slogdet(x), complex_square),
    Case(linalg.eigh, lambda x: linalg.eigh(x), positive, largest=LAPACK),
    Case(linalg.eigvalsh, lambda x: linalg.eigvalsh(x, "U"), complex_square, largest=LAPACK),
    Case(linalg.eig, lambda x: linalg.eig(x), complex_square, largest=LAPACK),
    Case(linalg.eigvals, lambda x: linalg.eigvals(x), complex_square, largest=LAPACK),
    Case(linalg.svd, lambda x: (*linalg.svd(x), linalg.svd(x.T, False).U), m, largest=LAPACK),
    Case(linalg.svd, lambda x: linalg.svd(x * np.nan), m, raises=linalg.LinAlgError),
    Case(linalg.svdvals, lambda x: linalg.svdvals(x), c, largest=LAPACK),
    Case(linalg.qr, lambda x: linalg.qr(x), c, largest=LAPACK),
    Case(linalg.qr, lambda x: linalg.qr(x.T, "r"), m, largest=LAPACK),
    Case(linalg.pinv, lambda x: linalg.pinv(x), m, largest=LAPACK),
    Case(
        linalg.lstsq,
        lambda x, y: linalg.lstsq(x.T, y) + linalg.lstsq(x, x[:, :2], 1e-3),
        lambda n: (matrix(n), vector(side(n) + 1, seed=1)),
        largest=LAPACK,
    ),
]
