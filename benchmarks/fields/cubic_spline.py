"""A natural cubic spline on uneven knots: a tridiagonal fit, then evaluation at many points."""

import numpy as np


def run(knots: np.ndarray, values: np.ndarray, points: np.ndarray) -> np.ndarray:
    n = len(knots)
    h = np.diff(knots)
    diagonal = 2 * (h[:-1] + h[1:])
    rhs = 6 * np.diff(np.diff(values) / h)
    for i in range(1, n - 2):
        factor = h[i] / diagonal[i - 1]
        diagonal[i] -= factor * h[i]
        rhs[i] -= factor * rhs[i - 1]
    curvature = np.zeros(n)
    for i in range(n - 3, -1, -1):
        curvature[i + 1] = (rhs[i] - h[i + 1] * curvature[i + 2]) / diagonal[i]
    k = np.clip(np.searchsorted(knots, points) - 1, 0, n - 2)
    b = (points - knots[k]) / h[k]
    a = 1 - b
    bend = (a**3 - a) * curvature[k] + (b**3 - b) * curvature[k + 1]
    return a * values[k] + b * values[k + 1] + bend * h[k] ** 2 / 6


def inputs(size: str) -> tuple:
    n, count = {"small": (40, 1000), "large": (1000, 600_000)}[size]
    rng = np.random.default_rng(0)
    knots = np.cumsum(rng.uniform(0.5, 1.5, n))
    return knots, np.sin(0.3 * knots), rng.uniform(knots[0], knots[-1], count)


def numba_version():
    from numba import njit, prange

    block = 256

    @njit(error_model="numpy")
    def fit(knots, values):
        """The coefficients of each interval's cubic."""
        n, h = len(knots), knots[1:] - knots[:-1]
        slope = (values[1:] - values[:-1]) / h
        diagonal, rhs, curvature = 2 * (h[:-1] + h[1:]), 6 * (slope[1:] - slope[:-1]), np.zeros(n)
        for i in range(1, n - 2):
            factor = h[i] / diagonal[i - 1]
            diagonal[i] -= factor * h[i]
            rhs[i] -= factor * rhs[i - 1]
        for i in range(n - 3, -1, -1):
            curvature[i + 1] = (rhs[i] - h[i + 1] * curvature[i + 2]) / diagonal[i]
        cubic = np.empty((n - 1, 4))
        for i in range(n - 1):
            left, right = curvature[i], curvature[i + 1]
            cubic[i, 0], cubic[i, 1] = values[i], slope[i] - h[i] * (2 * left + right) / 6
            cubic[i, 2], cubic[i, 3] = left / 2, (right - left) / (6 * h[i])
        return cubic

    @njit
    def evaluate(out, points, knots, cubic):
        """Branch-free binary searches in lockstep, so that their loads overlap."""
        interval, width = np.zeros(len(points), np.uint64), len(cubic)
        while width > 1:
            half = np.uint64(width // 2)
            for i in range(len(points)):
                interval[i] += half * np.uint64(knots[interval[i] + half] < points[i])
            width -= width // 2
        for i in range(len(points)):
            k = interval[i]
            t = points[i] - knots[k]
            out[i] = cubic[k, 0] + t * (cubic[k, 1] + t * (cubic[k, 2] + t * cubic[k, 3]))

    def interpolate(knots, values, points):
        cubic, out = fit(knots, values), np.empty_like(points)
        for b in prange((len(points) + block - 1) // block):
            low, high = b * block, (b + 1) * block
            evaluate(out[low:high], points[low:high], knots, cubic)
        return out

    return {"serial": njit(interpolate), "parallel": njit(interpolate, parallel=True)}


def jax_version():
    return None
