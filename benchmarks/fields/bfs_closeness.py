"""Closeness centrality by breadth-first search on a CSR graph."""

import numpy as np


def run(indptr: np.ndarray, indices: np.ndarray, sources: np.ndarray) -> np.ndarray:
    n = len(indptr) - 1
    closeness = np.zeros(len(sources))
    for k, s in enumerate(sources):
        dist = np.full(n, -1, dtype=np.int32)
        queue = np.empty(n, dtype=np.int32)
        dist[s], queue[0] = 0, s
        head, tail = 0, 1
        while head < tail:
            u = queue[head]
            head += 1
            for v in indices[indptr[u] : indptr[u + 1]]:
                if dist[v] < 0:
                    dist[v] = dist[u] + 1
                    queue[tail] = v
                    tail += 1
        closeness[k] = (tail - 1) / dist[dist > 0].sum()
    return closeness


def inputs(size: str) -> tuple:
    n, sources = {"small": (300, 4), "large": (20000, 24)}[size]
    rng = np.random.default_rng(0)
    indptr = np.r_[0, np.cumsum(rng.integers(2, 12, n))].astype(np.int32)
    return indptr, rng.integers(0, n, indptr[-1]).astype(np.int32), np.arange(sources)


def numba_version():
    from numba import njit, prange

    def closeness(indptr, indices, sources):
        n = len(indptr) - 1
        out = np.empty(len(sources))
        for k in prange(len(sources)):
            dist = np.full(n, -1, np.int32)
            queue = np.empty(n, np.uint32)
            dist[sources[k]] = 0
            queue[0] = sources[k]
            head = 0
            tail = 1
            total = 0
            while head < tail:
                u = queue[head]
                head += 1
                next_dist = dist[u] + 1
                for edge in range(np.uint32(indptr[u]), np.uint32(indptr[u + 1])):
                    v = np.uint32(indices[edge])
                    if dist[v] < 0:
                        dist[v] = next_dist
                        queue[tail] = v
                        tail += 1
                        total += next_dist
            out[k] = (tail - 1) / total
        return out

    return {
        "serial": njit(closeness, error_model="numpy"),
        "parallel": njit(closeness, parallel=True, error_model="numpy"),
    }


def jax_version():
    return None
