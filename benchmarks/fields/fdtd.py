"""Maxwell's equations on a 2-D Yee grid, with slices. Overwrites the three fields."""

import numpy as np


def run(ex: np.ndarray, ey: np.ndarray, hz: np.ndarray, source: np.ndarray) -> np.ndarray:
    for t in range(len(source)):
        ey[0, :] = source[t]
        ey[1:, :] -= 0.5 * (hz[1:, :] - hz[:-1, :])
        ex[:, 1:] -= 0.5 * (hz[:, 1:] - hz[:, :-1])
        hz[:-1, :-1] -= 0.7 * (ex[:-1, 1:] - ex[:-1, :-1] + ey[1:, :-1] - ey[:-1, :-1])
    return hz


def inputs(size: str) -> tuple:
    shape, steps = {"small": ((30, 36), 20), "large": ((400, 500), 100)}[size]
    rng = np.random.default_rng(0)
    return rng.random(shape), rng.random(shape), rng.random(shape), np.sin(0.1 * np.arange(steps))


def numba_version():
    from numba import njit, prange

    def advance(ex, ey, hz, source):
        n, m = hz.shape
        for t in range(len(source)):
            for i in prange(n):
                x, y, h, above = ex[i], ey[i], hz[i], hz[max(np.int64(i) - 1, 0)]
                if i == 0:
                    y[:] = source[t]
                else:
                    for j in range(m):
                        y[j] -= 0.5 * (h[j] - above[j])
                for j in range(m - 1):
                    x[j + 1] -= 0.5 * (h[j + 1] - h[j])
            for i in prange(n - 1):
                x, y, below, h = ex[i], ey[i], ey[i + 1], hz[i]
                for j in range(m - 1):
                    h[j] -= 0.7 * (x[j + 1] - x[j] + below[j] - y[j])
        return hz

    return {"serial": njit(advance), "parallel": njit(advance, parallel=True)}


def jax_version():
    return None
