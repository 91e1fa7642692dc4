"""Jacobi sweeps of the 3-D heat equation, written with slices. Overwrites `a` and `b`."""

import numpy as np


def sweep(new: np.ndarray, u: np.ndarray) -> None:
    middle = u[1:-1, 1:-1, 1:-1]
    new[1:-1, 1:-1, 1:-1] = (
        0.125 * (u[2:, 1:-1, 1:-1] - 2.0 * middle + u[:-2, 1:-1, 1:-1])
        + 0.125 * (u[1:-1, 2:, 1:-1] - 2.0 * middle + u[1:-1, :-2, 1:-1])
        + 0.125 * (u[1:-1, 1:-1, 2:] - 2.0 * middle + u[1:-1, 1:-1, :-2])
        + middle
    )


def run(a: np.ndarray, b: np.ndarray, steps: int) -> np.ndarray:
    for _ in range(steps):
        sweep(b, a)
        sweep(a, b)
    return a


def inputs(size: str) -> tuple:
    n, steps = {"small": (20, 5), "large": (90, 15)}[size]
    a = np.random.default_rng(0).uniform(0, 10, (n, n, n))
    return a, a.copy(), steps


def numba_version():
    from numba import njit, prange

    def relax(a, b, steps):
        u, new = a, b
        for _ in range(2 * steps):
            for i in prange(u.shape[0] - 2):
                for j in range(u.shape[1] - 2):
                    row, out = u[i + 1, j + 1], new[i + 1, j + 1]
                    up, down, north, south = (
                        u[i + 2, j + 1],
                        u[i, j + 1],
                        u[i + 1, j + 2],
                        u[i + 1, j],
                    )
                    for k in range(u.shape[2] - 2):
                        twice = 2.0 * row[k + 1]
                        out[k + 1] = (
                            0.125 * (up[k + 1] - twice + down[k + 1])
                            + 0.125 * (north[k + 1] - twice + south[k + 1])
                            + 0.125 * (row[k + 2] - twice + row[k])
                            + row[k + 1]
                        )
            u, new = new, u
        return a

    return {"serial": njit(relax), "parallel": njit(relax, parallel=True)}


def jax_version():
    return None
