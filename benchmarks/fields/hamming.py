"""The nearest binary code to each query, by counting bits with shifts and masks."""

import numpy as np

ODD, PAIRS = np.uint64(0x5555555555555555), np.uint64(0x3333333333333333)
NIBBLES, BYTES = np.uint64(0x0F0F0F0F0F0F0F0F), np.uint64(0x0101010101010101)


def popcount(x: np.ndarray) -> np.ndarray:
    x = x - ((x >> np.uint64(1)) & ODD)
    x = (x & PAIRS) + ((x >> np.uint64(2)) & PAIRS)
    x = (x + (x >> np.uint64(4))) & NIBBLES
    return (x * BYTES) >> np.uint64(56)


def run(queries: np.ndarray, codes: np.ndarray) -> tuple:
    distances = popcount(queries[:, None, :] ^ codes[None, :, :]).sum(axis=2)
    return distances.argmin(axis=1), distances.min(axis=1)


def inputs(size: str) -> tuple:
    counts = {"small": (20, 300), "large": (400, 5_000)}[size]
    rng = np.random.default_rng(0)
    return tuple(rng.integers(0, 2**64, (n, 4), dtype=np.uint64) for n in counts)


def numba_version():
    from numba import njit, prange

    bits = njit(popcount, inline="always")

    def search(queries, codes):
        words = codes.T.copy()
        nearest, least = np.empty(len(queries), np.int64), np.empty(len(queries), np.uint64)
        for i in prange(len(queries)):
            distances = np.zeros(len(codes), np.uint64)
            for k in range(len(words)):
                query, column = queries[i, k], words[k]
                for j in range(column.size):
                    distances[j] += bits(query ^ column[j])
            nearest[i] = distances.argmin()
            least[i] = distances[nearest[i]]
        return nearest, least

    return {"serial": njit(search), "parallel": njit(search, parallel=True)}


def jax_version():
    return None
