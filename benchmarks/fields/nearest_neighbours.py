"""k-nearest-neighbour regression with inverse-distance weights."""

import numpy as np


def run(train: np.ndarray, target: np.ndarray, queries: np.ndarray, k: int) -> np.ndarray:
    out = np.empty(len(queries))
    for i, q in enumerate(queries):
        dist = np.linalg.norm(train - q, axis=1)
        nearest = np.argsort(dist)[:k]
        w = 1.0 / (dist[nearest] + 1e-9)
        out[i] = np.dot(w, target[nearest]) / w.sum()
    return out


def inputs(size: str) -> tuple:
    samples, queries = {"small": (200, 20), "large": (5000, 1000)}[size]
    rng = np.random.default_rng(0)
    return rng.normal(size=(samples, 8)), rng.normal(size=samples), rng.normal(size=(queries, 8)), 5


def numba_version():
    from numba import njit, prange

    def predict(train, target, queries, k):
        columns = train.T.copy()
        n = len(train)
        out = np.empty(len(queries))
        for i in prange(len(queries)):
            dist2 = np.zeros(n)
            best = np.full(k, np.inf)
            nearest = np.zeros(k, np.int64)
            for feature in range(len(columns)):
                column = columns[feature]
                coordinate = queries[i, feature]
                for j in range(n):
                    dist2[j] += (column[j] - coordinate) ** 2
            worst = np.inf
            for j in range(n):
                if dist2[j] < worst:
                    slot = k - 1
                    while slot > 0 and best[slot - 1] > dist2[j]:
                        best[slot] = best[slot - 1]
                        nearest[slot] = nearest[slot - 1]
                        slot -= 1
                    best[slot] = dist2[j]
                    nearest[slot] = j
                    worst = best[k - 1]
            weighted = 0.0
            total = 0.0
            for slot in range(k):
                weight = 1 / (np.sqrt(best[slot]) + 1e-9)
                weighted += weight * target[nearest[slot]]
                total += weight
            out[i] = weighted / total
        return out

    return {
        "serial": njit(predict, error_model="numpy"),
        "parallel": njit(predict, parallel=True, error_model="numpy"),
    }


def jax_version():
    return None
