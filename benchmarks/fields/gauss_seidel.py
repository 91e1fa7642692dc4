"""Successive over-relaxation: each point uses the new values of its neighbours. Overwrites `u`."""

import numpy as np


def run(u: np.ndarray, omega: float, sweeps: int) -> np.ndarray:
    n, m = u.shape
    for _ in range(sweeps):
        for i in range(1, n - 1):
            for j in range(1, m - 1):
                mean = 0.25 * (u[i - 1, j] + u[i + 1, j] + u[i, j + 1] + u[i, j - 1])
                u[i, j] += omega * (mean - u[i, j])
    return u


def inputs(size: str) -> tuple:
    n, sweeps = {"small": (30, 10), "large": (300, 14)}[size]
    return np.random.default_rng(0).random((n, n)), 1.5, sweeps


def numba_version():
    from numba import njit

    @njit
    def relax(u, omega, sweeps):
        n, m = u.shape
        for _ in range(sweeps):
            for i in range(n - 2):
                above, row, below = u[i], u[i + 1], u[i + 2]
                left = row[0]
                for j in range(m - 2):
                    mean = 0.25 * (above[j + 1] + below[j + 1] + row[j + 2] + left)
                    left = row[j + 1] + omega * (mean - row[j + 1])
                    row[j + 1] = left
        return u

    return relax


def jax_version():
    return None
