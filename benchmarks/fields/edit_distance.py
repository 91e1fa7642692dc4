"""Levenshtein distance between two byte strings, with the whole table."""

import numpy as np


def run(a: np.ndarray, b: np.ndarray) -> np.int64:
    n, m = len(a), len(b)
    table = np.zeros((n + 1, m + 1), dtype=np.int64)
    table[:, 0] = np.arange(n + 1)
    table[0, :] = np.arange(m + 1)
    for i in range(1, n + 1):
        for j in range(1, m + 1):
            cost = 0 if a[i - 1] == b[j - 1] else 1
            table[i, j] = min(table[i - 1, j] + 1, table[i, j - 1] + 1, table[i - 1, j - 1] + cost)
    return table[n, m]


def inputs(size: str) -> tuple:
    n = {"small": 100, "large": 1_200}[size]
    rng = np.random.default_rng(0)
    return rng.integers(0, 4, n, dtype=np.uint8), rng.integers(0, 4, n + 7, dtype=np.uint8)


def numba_version():
    from numba import njit

    @njit
    def distance(a, b):
        row = np.arange(len(b) + 1)
        for i in range(len(a)):
            letter, diagonal, left = a[i], row[0], i + 1
            row[0] = left
            for j in range(len(b)):
                above = row[j + 1]
                left = min(min(above + 1, diagonal + (letter != b[j])), left + 1)
                row[j + 1], diagonal = left, above
        return row[-1]

    return distance


def jax_version():
    return None
