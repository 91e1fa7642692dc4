"""Linear least squares by Householder QR and back substitution."""

import math

import numpy as np


def run(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    r, y = a.copy(), b.copy()
    n = a.shape[1]
    for k in range(n):
        v = r[k:, k].copy()
        v[0] += math.copysign(np.linalg.norm(v), v[0])
        v /= np.linalg.norm(v)
        r[k:, k:] -= 2 * np.outer(v, v @ r[k:, k:])
        y[k:] -= 2 * (v @ y[k:]) * v
    x = np.zeros(n)
    for k in reversed(range(n)):
        x[k] = (y[k] - r[k, k + 1 :] @ x[k + 1 :]) / r[k, k]
    return x


def inputs(size: str) -> tuple:
    m, n = {"small": (48, 20), "large": (700, 250)}[size]
    rng = np.random.default_rng(0)
    return rng.standard_normal((m, n)), rng.standard_normal(m)


def numba_version():
    from numba import njit

    @njit(error_model="numpy")
    def back_substitute(r, y):
        x = np.zeros(r.shape[1])
        for k in range(len(x) - 1, -1, -1):
            total = y[k]
            for j in range(k + 1, len(x)):
                total -= r[k, j] * x[j]
            x[k] = total / r[k, k]
        return x

    @njit(error_model="numpy")
    def normalise(v):
        v[0] += math.copysign(math.sqrt(np.dot(v, v)), v[0])
        v /= math.sqrt(np.dot(v, v))

    @njit(error_model="numpy")
    def by_rows(a, b):
        m, n = a.shape
        r = np.concatenate((a, b.reshape(m, 1)), axis=1)
        for k in range(n):
            v, w = r[k:, k].copy(), np.zeros(n + 1 - k)
            normalise(v)
            for i in range(m - k):
                row, scale = r[k + i, k:], v[i]
                for j in range(len(w)):
                    w[j] += scale * row[j]
            for i in range(m - k):
                row, scale = r[k + i, k:], 2 * v[i]
                for j in range(len(w)):
                    row[j] -= scale * w[j]
        return back_substitute(r[:, :n], r[:, n])

    @njit(error_model="numpy")
    def by_columns(a, b):
        m, n = a.shape
        columns = np.empty((n + 1, m))
        columns[:n], columns[n] = a.T, b
        for k in range(n):
            v = columns[k, k:].copy()
            normalise(v)
            for j in range(k, n + 1):
                column = columns[j, k:]
                scale = 2 * np.dot(v, column)
                for i in range(len(v)):
                    column[i] -= scale * v[i]
        return back_substitute(columns[:n].T, columns[n])

    return {"rows": by_rows, "columns": by_columns}


def jax_version():
    return None
