"""QR factorisation by modified Gram-Schmidt, on the columns of a matrix in C order."""

import numpy as np


def run(matrix: np.ndarray) -> tuple:
    a = matrix.copy()
    n = a.shape[1]
    q, r = np.zeros_like(a), np.zeros((n, n))
    for k in range(n):
        r[k, k] = np.linalg.norm(a[:, k])
        q[:, k] = a[:, k] / r[k, k]
        for j in range(k + 1, n):
            r[k, j] = q[:, k] @ a[:, j]
            a[:, j] -= r[k, j] * q[:, k]
    return q, r


def inputs(size: str) -> tuple:
    shape = {"small": (50, 30), "large": (500, 250)}[size]
    return (np.random.default_rng(0).standard_normal(shape),)


def numba_version():
    from numba import njit

    @njit
    def factor(matrix):
        a = matrix.T.copy()
        n, m = a.shape
        r = np.zeros((n, n))
        for k in range(n):
            q = a[k]
            norm = r[k, k] = np.sqrt(np.dot(q, q))
            for i in range(m):
                q[i] /= norm
            for j in range(k + 1, n):
                column = a[j]
                scale = r[k, j] = np.dot(q, column)
                for i in range(m):
                    column[i] -= scale * q[i]
        return a.T.copy(), r

    return factor


def jax_version():
    return None
