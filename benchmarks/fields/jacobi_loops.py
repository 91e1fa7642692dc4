"""Jacobi iteration for the Poisson equation in explicit loops, until little changes."""

import numpy as np


def run(source: np.ndarray, tolerance: float, max_sweeps: int) -> tuple:
    n, m = source.shape
    u, new = np.zeros((n, m)), np.zeros((n, m))
    change = 0.0
    for _ in range(max_sweeps):
        change = 0.0
        for i in range(1, n - 1):
            for j in range(1, m - 1):
                around = u[i - 1, j] + u[i + 1, j] + u[i, j - 1] + u[i, j + 1]
                new[i, j] = 0.25 * (around + source[i, j])
                change = max(change, abs(new[i, j] - u[i, j]))
        u, new = new, u
        if change < tolerance:
            break
    return u, change


def inputs(size: str) -> tuple:
    n, sweeps = {"small": (30, 20), "large": (250, 20)}[size]
    return np.random.default_rng(0).random((n, n)), 1e-6, sweeps


def numba_version():
    from numba import njit

    @njit
    def solve(source, tolerance, max_sweeps):
        n, m = source.shape
        u, new, changes = np.zeros((n, m)), np.zeros((n, m)), np.zeros(m)
        change = 0.0
        for _ in range(max_sweeps):
            changes[:] = 0.0  # one maximum for each column, so that the loop vectorises
            for i in range(n - 2):
                above, row, below, out, f = u[i], u[i + 1], u[i + 2], new[i + 1], source[i + 1]
                for j in range(m - 2):
                    x = 0.25 * (above[j + 1] + below[j + 1] + row[j] + row[j + 2] + f[j + 1])
                    out[j + 1] = x
                    changes[j] = max(changes[j], abs(x - row[j + 1]))
            change = changes.max()
            u, new = new, u
            if change < tolerance:
                break
        return u, change

    return solve


def jax_version():
    return None
