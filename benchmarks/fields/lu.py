"""LU factorisation with partial pivoting: a row swap and a rank-one update for each column."""

import numpy as np


def run(matrix: np.ndarray) -> tuple:
    a = matrix.copy()
    n = a.shape[0]
    order = np.arange(n)
    for k in range(n - 1):
        p = k + np.argmax(np.abs(a[k:, k]))
        if p != k:
            a[[k, p]] = a[[p, k]]
            order[k], order[p] = order[p], order[k]
        a[k + 1 :, k] /= a[k, k]
        a[k + 1 :, k + 1 :] -= np.outer(a[k + 1 :, k], a[k, k + 1 :])
    return a, order


def inputs(size: str) -> tuple:
    n = {"small": 40, "large": 500}[size]
    return (np.random.default_rng(0).standard_normal((n, n)),)


def numba_version():
    from numba import njit, prange

    def factor(matrix):
        a = matrix.copy()
        n = a.shape[0]
        order = np.arange(n)
        for k in range(n - 1):
            p = k
            for i in range(k + 1, n):
                if abs(a[i, k]) > abs(a[p, k]):
                    p = i
            if p != k:
                for j in range(n):
                    a[k, j], a[p, j] = a[p, j], a[k, j]
                order[k], order[p] = order[p], order[k]
            pivot, top = a[k, k], a[k, k + 1 :]
            for i in prange(k + 1, n):
                scale = a[i, k] / pivot
                a[i, k] = scale
                row = a[i, k + 1 :]
                for j in range(row.size):
                    row[j] -= scale * top[j]
        return a, order

    return {"serial": njit(factor), "parallel": njit(factor, parallel=True)}


def jax_version():
    return None
