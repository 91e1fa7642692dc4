"""All shortest paths, by broadcasting a column against a row."""

import numpy as np


def run(lengths: np.ndarray) -> np.ndarray:
    distance = lengths.copy()
    for k in range(len(distance)):
        distance = np.minimum(distance, distance[:, k, None] + distance[None, k, :])
    return distance


def inputs(size: str) -> tuple:
    n = {"small": 36, "large": 350}[size]
    rng = np.random.default_rng(0)
    lengths = np.where(rng.random((n, n)) < 0.2, rng.uniform(1, 10, (n, n)), np.inf)
    np.fill_diagonal(lengths, 0.0)
    return (lengths,)


def numba_version():
    from numba import njit, prange

    def close(lengths):
        distance = lengths.copy()
        for k in range(len(distance)):
            onward = distance[k].copy()
            for i in prange(len(distance)):
                row, first = distance[i], distance[i, k]
                for j in range(row.size):
                    row[j] = min(row[j], first + onward[j])
        return distance

    return {"serial": njit(close), "parallel": njit(close, parallel=True)}


def jax_version():
    return None
