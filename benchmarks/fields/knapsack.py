"""The 0-1 knapsack problem in one row, which is filled from its end."""

import numpy as np


def run(weights: np.ndarray, values: np.ndarray, capacity: int) -> np.ndarray:
    best = np.zeros(capacity + 1, dtype=np.int64)
    for i in range(len(weights)):
        for room in range(capacity, weights[i] - 1, -1):
            best[room] = max(best[room], best[room - weights[i]] + values[i])
    return best


def inputs(size: str) -> tuple:
    items, capacity = {"small": (40, 500), "large": (300, 10_000)}[size]
    rng = np.random.default_rng(0)
    return rng.integers(1, capacity // 8, items), rng.integers(1, 1000, items), capacity


def numba_version():
    from numba import njit

    @njit
    def pack(weights, values, capacity):
        best, new = np.zeros(capacity + 1, np.int64), np.zeros(capacity + 1, np.int64)
        for i in range(len(weights)):
            weight, value = weights[i], values[i]
            for room in range(weight):
                new[room] = best[room]
            without, out = best[weight:], new[weight:]
            for room in range(out.size):
                out[room] = max(without[room], best[room] + value)
            best, new = new, best
        return best

    return pack


def jax_version():
    return None
