"""PageRank over an edge list: a gather and a weighted count make the sparse product."""

import numpy as np


def run(sources: np.ndarray, targets: np.ndarray, n: int, damping: float, steps: int) -> np.ndarray:
    degree = np.maximum(np.bincount(sources, minlength=n), 1)
    rank = np.full(n, 1.0 / n)
    for _ in range(steps):
        share = rank / degree
        rank = (1 - damping) / n + damping * np.bincount(targets, share[sources], minlength=n)
    return rank


def inputs(size: str) -> tuple:
    n = {"small": 300, "large": 50_000}[size]
    rng = np.random.default_rng(0)
    return np.sort(rng.integers(0, n, 10 * n)), rng.integers(0, n, 10 * n), n, 0.85, 20


def numba_version():
    from numba import njit

    @njit
    def iterate(sources, targets, n, damping, steps):
        degree = np.maximum(np.bincount(sources, minlength=n), 1)
        rank, share = np.full(n, 1.0 / n), np.empty(n)
        for _ in range(steps):
            for i in range(n):
                share[i], rank[i] = rank[i] / degree[i], 0.0
            for e in range(sources.size):
                rank[np.uint64(targets[e])] += share[np.uint64(sources[e])]
            for i in range(n):
                rank[i] = (1 - damping) / n + damping * rank[i]
        return rank

    return iterate


def jax_version():
    return None
