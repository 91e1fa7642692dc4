"""Lasso regression by cyclic coordinate descent on the residual, until the weights settle."""

import numpy as np


def run(
    x: np.ndarray, y: np.ndarray, penalty: float, tol: float, max_sweeps: int
) -> tuple[np.ndarray, int]:
    n, features = x.shape
    weights = np.zeros(features)
    residual = y.copy()
    norms = (x**2).sum(axis=0)
    sweeps = 0
    while sweeps < max_sweeps:
        sweeps += 1
        largest = 0.0
        for j in range(features):
            old = weights[j]
            rho = x[:, j] @ residual + norms[j] * old
            weights[j] = np.sign(rho) * max(abs(rho) - n * penalty, 0.0) / norms[j]
            if weights[j] != old:
                residual -= (weights[j] - old) * x[:, j]
                largest = max(largest, abs(weights[j] - old))
        if largest < tol:
            break
    return weights, sweeps


def inputs(size: str) -> tuple:
    n, features = {"small": (60, 20), "large": (1500, 400)}[size]
    rng = np.random.default_rng(0)
    x = rng.standard_normal((n, features)) + 0.4 * rng.standard_normal((n, 1))
    truth = rng.standard_normal(features) * (rng.random(features) < 0.2)
    return x, x @ truth + 0.3 * rng.standard_normal(n), 0.05, 1e-6, 50


def numba_version():
    from numba import njit

    @njit(error_model="numpy")
    def descend(x, y, penalty, tol, max_sweeps):
        n, features = x.shape
        columns, norms = np.empty((features, n)), np.empty(features)
        for first in range(0, n, 32):  # a tiled transpose
            for j in range(features):
                for i in range(first, min(first + 32, n)):
                    columns[j, i] = x[i, j]
        for j in range(features):
            norms[j] = np.dot(columns[j], columns[j])
        weights, residual, sweeps = np.zeros(features), y.copy(), 0
        while sweeps < max_sweeps:
            sweeps += 1
            largest = 0.0
            for j in range(features):
                column, old = columns[j], weights[j]
                rho = np.dot(column, residual) + norms[j] * old
                weights[j] = np.sign(rho) * max(abs(rho) - n * penalty, 0.0) / norms[j]
                step = weights[j] - old
                if step != 0:
                    for i in range(n):
                        residual[i] -= step * column[i]
                    largest = max(largest, abs(step))
            if largest < tol:
                break
        return weights, sweeps

    return descend


def jax_version():
    return None
