"""A sparse matrix in compressed rows times a dense matrix, a row at a time."""

import numpy as np


def run(starts: np.ndarray, columns: np.ndarray, data: np.ndarray, x: np.ndarray) -> np.ndarray:
    out = np.zeros((len(starts) - 1, x.shape[1]))
    for i in range(len(out)):
        row = slice(starts[i], starts[i + 1])
        out[i] = data[row] @ x[columns[row]]
    return out


def inputs(size: str) -> tuple:
    n, width = {"small": (200, 24), "large": (30_000, 48)}[size]
    rng = np.random.default_rng(0)
    starts = np.concatenate([[0], np.cumsum(rng.integers(2, 20, n))])
    return starts, rng.integers(0, n, starts[-1]), rng.random(starts[-1]), rng.random((n, width))


def numba_version():
    from numba import njit, prange

    def product(starts, columns, data, x):
        out = np.zeros((len(starts) - 1, x.shape[1]))
        for i in prange(len(out)):
            total = out[i]
            for k in range(starts[i], starts[i + 1]):
                scale, row = data[k], x[columns[k]]
                for j in range(row.size):
                    total[j] += scale * row[j]
        return out

    return {"serial": njit(product), "parallel": njit(product, parallel=True)}


def jax_version():
    return None
