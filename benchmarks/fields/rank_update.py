"""The symmetric rank-2k update of a lower triangle, with slices. Overwrites `c`."""

import numpy as np


def run(alpha: float, beta: float, c: np.ndarray, a: np.ndarray, b: np.ndarray) -> np.ndarray:
    for i in range(a.shape[0]):
        c[i, : i + 1] *= beta
        for k in range(a.shape[1]):
            c[i, : i + 1] += a[: i + 1, k] * alpha * b[i, k] + b[: i + 1, k] * alpha * a[i, k]
    return c


def inputs(size: str) -> tuple:
    n, m = {"small": (40, 30), "large": (400, 250)}[size]
    rng = np.random.default_rng(0)
    return 1.5, 1.2, rng.random((n, n)), rng.random((n, m)), rng.random((n, m))


def numba_version():
    from numba import njit, prange

    def update(alpha, beta, c, a, b):
        at, bt = a.T.copy() * alpha, b.T.copy() * alpha
        for i in prange(a.shape[0]):
            row = c[i, : i + 1]
            for j in range(row.size):
                row[j] *= beta
            for k in range(a.shape[1]):
                x, y, u, v = at[k], bt[k], b[i, k], a[i, k]
                for j in range(row.size):
                    row[j] += x[j] * u + y[j] * v
        return c

    return {"serial": njit(update), "parallel": njit(update, parallel=True)}


def jax_version():
    return None
