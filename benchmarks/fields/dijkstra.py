"""Dijkstra's shortest paths on a dense weight matrix, in which a missing edge is infinite."""

import numpy as np


def run(weights: np.ndarray, source: int) -> tuple[np.ndarray, np.ndarray]:
    n = len(weights)
    distance = np.full(n, np.inf)
    previous = np.full(n, -1)
    visited = np.zeros(n, dtype=bool)
    distance[source] = 0.0
    for _ in range(n):
        node = np.argmin(np.where(visited, np.inf, distance))
        if visited[node] or np.isinf(distance[node]):
            break
        visited[node] = True
        candidate = distance[node] + weights[node]
        shorter = candidate < distance
        distance[shorter] = candidate[shorter]
        previous[shorter] = node
    return distance, previous


def inputs(size: str) -> tuple:
    n = {"small": 100, "large": 2000}[size]
    rng = np.random.default_rng(0)
    return np.where(rng.random((n, n)) < 0.2, rng.uniform(1, 10, (n, n)), np.inf), 0


def numba_version():
    from numba import njit

    @njit
    def shortest_paths(weights, source):
        n = len(weights)
        distance, previous, frontier = np.full(n, np.inf), np.full(n, -1), np.full(n, np.inf)
        bits = frontier.view(np.int64)  # positive floats order as their bits; this vectorises
        distance[source] = frontier[source] = 0.0
        for _ in range(n):
            nearest, node = bits[0], 0
            for j in range(n):
                nearest = min(nearest, bits[j])
            while bits[node] != nearest:
                node += 1
            reached, row = frontier[node], weights[node]
            if reached == np.inf:
                break
            frontier[node] = np.inf
            for j in range(n):
                candidate = reached + row[j]
                if candidate < distance[j]:
                    distance[j], frontier[j], previous[j] = candidate, candidate, node
        return distance, previous

    return shortest_paths


def jax_version():
    return None
