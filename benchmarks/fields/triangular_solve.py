"""Forward substitution for many right-hand sides, a row of the solution at a time."""

import numpy as np


def run(lower: np.ndarray, b: np.ndarray) -> np.ndarray:
    x = b.copy()
    for i in range(len(x)):
        for j in range(i):
            x[i] -= lower[i, j] * x[j]
        x[i] /= lower[i, i]
    return x


def inputs(size: str) -> tuple:
    n, sides = {"small": (48, 21), "large": (600, 150)}[size]
    rng = np.random.default_rng(0)
    return np.tril(rng.uniform(-1, 1, (n, n))) + n * np.eye(n), rng.standard_normal((n, sides))


def numba_version():
    from numba import njit

    @njit
    def solve(lower, b):
        x = b.copy()
        for i in range(len(x)):
            row = x[i]
            for j in range(i):
                scale, known = lower[i, j], x[j]
                for k in range(row.size):
                    row[k] -= scale * known[k]
            diagonal = lower[i, i]
            for k in range(row.size):
                row[k] /= diagonal
        return x

    return solve


def jax_version():
    return None
