"""2-opt improvement of a travelling salesman's tour, on rounded distances. Overwrites `tour`."""

import numpy as np


def run(cities: np.ndarray, tour: np.ndarray) -> tuple[np.ndarray, int]:
    delta = cities[:, np.newaxis] - cities
    distance = np.rint(np.sqrt((delta**2).sum(axis=-1))).astype(np.int32)
    n = len(tour)
    improved = True
    while improved:
        improved = False
        for i in range(1, n - 1):
            for j in range(i + 1, n):
                a, b, c, d = tour[i - 1], tour[i], tour[j], tour[(j + 1) % n]
                if distance[a, c] + distance[b, d] < distance[a, b] + distance[c, d]:
                    tour[i : j + 1] = tour[i : j + 1][::-1]
                    improved = True
    return tour, distance[tour, np.roll(tour, -1)].sum()


def inputs(size: str) -> tuple:
    n = {"small": 50, "large": 520}[size]
    return np.random.default_rng(0).uniform(0, 10_000, (n, 2)), np.arange(n)


def numba_version():
    from numba import njit

    @njit
    def improve(cities, tour):
        n = len(tour)
        x, y, distance = cities[:, 0].copy(), cities[:, 1].copy(), np.empty((n, n), np.int32)
        for i in range(n):
            for j in range(n):
                distance[i, j] = np.rint(np.sqrt((x[i] - x[j]) ** 2 + (y[i] - y[j]) ** 2))
        path, leg = np.empty(n + 1, np.uint32), np.empty(n, np.int32)
        for i in range(n + 1):
            path[i] = tour[i % n]
        for i in range(n):
            leg[i] = distance[path[i], path[i + 1]]
        improved = True
        while improved:
            improved = False
            for i in range(1, n - 1):
                a, b, first = path[i - 1], path[i], leg[i - 1]
                ahead, legs = path[i + 1 :], leg[i + 1 :]
                for k in range(len(legs)):
                    to_c, to_d = distance[a, ahead[k]], distance[b, ahead[k + 1]]
                    if to_c + to_d < first + legs[k]:
                        j = i + 1 + k
                        for s in range((k + 2) // 2):
                            path[i + s], path[j - s] = path[j - s], path[i + s]
                        for s in range((k + 1) // 2):
                            leg[i + s], leg[j - 1 - s] = leg[j - 1 - s], leg[i + s]
                        leg[i - 1], leg[j] = to_c, to_d
                        b, first, improved = path[i], to_c, True
        for i in range(n):
            tour[i] = path[i]
        return tour, leg.sum()

    return improve


def jax_version():
    return None
