"""A matrix product as the textbook's three loops."""

import numpy as np


def run(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    n, inner = a.shape
    m = b.shape[1]
    c = np.zeros((n, m))
    for i in range(n):
        for j in range(m):
            for k in range(inner):
                c[i, j] += a[i, k] * b[k, j]
    return c


def inputs(size: str) -> tuple:
    n = {"small": 30, "large": 150}[size]
    rng = np.random.default_rng(0)
    return rng.random((n, n + 3)), rng.random((n + 3, n))


def numba_version():
    from numba import njit, prange

    def product(a, b):
        c = np.zeros((a.shape[0], b.shape[1]))
        for i in prange(a.shape[0]):
            out = c[i]
            for k in range(a.shape[1]):
                scale, row = a[i, k], b[k]
                for j in range(out.size):
                    out[j] += scale * row[j]
        return c

    return {"serial": njit(product), "parallel": njit(product, parallel=True)}


def jax_version():
    return None
