"""SPH density in the unit square with a cubic spline kernel, neighbours found by cell lists."""

import math

import numpy as np


def run(pos: np.ndarray, mass: np.ndarray, h: float) -> np.ndarray:
    side = int(1 / (2 * h))
    cell = (pos * side).astype(np.int64)
    key = cell[:, 0] * side + cell[:, 1]
    order = np.argsort(key, kind="stable")
    start = np.searchsorted(key[order], np.arange(side * side + 1))
    density = np.zeros(len(pos))
    for i in range(len(pos)):
        cx, cy = cell[i]
        low, high = max(cy - 1, 0), min(cy + 2, side)
        for x in range(max(cx - 1, 0), min(cx + 2, side)):
            near = order[start[x * side + low] : start[x * side + high]]
            q = np.sqrt(((pos[near] - pos[i]) ** 2).sum(axis=1)) / h
            kernel = 0.25 * np.maximum(2 - q, 0) ** 3 - np.maximum(1 - q, 0) ** 3
            density[i] += np.dot(mass[near], kernel)
    return density * 10 / (7 * math.pi * h**2)


def inputs(size: str) -> tuple:
    n = {"small": 200, "large": 18_000}[size]
    rng = np.random.default_rng(0)
    return rng.random((n, 2)), rng.uniform(0.8, 1.2, n) / n, 1.8 / math.sqrt(n)


def numba_version():
    from numba import njit, prange

    @njit
    def sort_into_cells(pos, mass, side):
        key, start = np.empty(len(pos), np.int64), np.zeros(side * side + 1, np.int64)
        for i in range(len(pos)):
            key[i] = int(pos[i, 0] * side) * side + int(pos[i, 1] * side)
            start[key[i] + 1] += 1
        start = np.cumsum(start)
        free, order, data = start.copy(), np.empty_like(key), np.empty((3, len(pos)))
        for i in range(len(pos)):
            k = free[key[i]]
            free[key[i]] += 1
            order[k], data[0, k], data[1, k], data[2, k] = i, pos[i, 0], pos[i, 1], mass[i]
        return start, order, data

    @njit(error_model="numpy")
    def fill_column(density, start, order, data, side, cx, h):
        terms, inverse = np.empty(len(density)), 1 / h
        for cy in range(side):
            low, high = max(cy - 1, 0), min(cy + 2, side)
            for x in range(max(cx - 1, 0), min(cx + 2, side)):
                a, b = start[x * side + low], start[x * side + high]
                xs, ys, masses = data[0, a:b], data[1, a:b], data[2, a:b]
                for i in range(start[cx * side + cy], start[cx * side + cy + 1]):
                    px, py, total = data[0, i], data[1, i], 0.0
                    for j in range(len(xs)):  # apart from the sum, so this vectorises
                        q = math.sqrt((xs[j] - px) ** 2 + (ys[j] - py) ** 2) * inverse
                        terms[j] = masses[j] * (0.25 * max(2 - q, 0.0) ** 3 - max(1 - q, 0.0) ** 3)
                    for j in range(len(xs)):
                        total += terms[j]
                    density[order[i]] += total * (10 / (7 * math.pi * h * h))

    def densities(pos, mass, h):
        side = int(1 / (2 * h))
        start, order, data = sort_into_cells(pos, mass, side)
        density = np.zeros(len(pos))
        for cx in prange(side):
            fill_column(density, start, order, data, side, np.int64(cx), h)
        return density

    return {"serial": njit(densities), "parallel": njit(densities, parallel=True)}


def jax_version():
    return None
