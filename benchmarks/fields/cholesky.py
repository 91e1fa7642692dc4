"""Cholesky factorisation by rows, with a dot product of two slices for each element."""

import numpy as np


def run(a: np.ndarray) -> np.ndarray:
    n = a.shape[0]
    lower = np.zeros_like(a)
    for i in range(n):
        for j in range(i):
            lower[i, j] = (a[i, j] - np.dot(lower[i, :j], lower[j, :j])) / lower[j, j]
        lower[i, i] = np.sqrt(a[i, i] - np.sum(lower[i, :i] ** 2))
    return lower


def inputs(size: str) -> tuple:
    n = {"small": 40, "large": 600}[size]
    x = np.random.default_rng(0).standard_normal((n, n))
    return (x @ x.T + n * np.eye(n),)


def numba_version():
    from numba import njit

    @njit(inline="always")
    def running_dot(x, y):
        total = 0.0
        for k in range(x.size):
            total += x[k] * y[k]
        return total

    @njit
    def factor(a):
        n = a.shape[0]
        lower = np.zeros_like(a)
        for i in range(n):
            for j in range(i):
                x, y = lower[i, :j], lower[j, :j]
                dot = np.dot(x, y) if j > 48 else running_dot(x, y)  # BLAS pays on long rows only
                lower[i, j] = (a[i, j] - dot) / lower[j, j]
            lower[i, i] = np.sqrt(a[i, i] - running_dot(lower[i, :i], lower[i, :i]))
        return lower

    return factor


def jax_version():
    return None
