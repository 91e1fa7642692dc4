"""Peaceman-Rachford ADI diffusion with a line-by-line Thomas solver. Overwrites `u`."""

import numpy as np


def thomas(a: np.ndarray, b: np.ndarray, c: np.ndarray, d: np.ndarray) -> np.ndarray:
    n = len(d)
    cp, dp = np.empty(n), np.empty(n)
    cp[0], dp[0] = c[0] / b[0], d[0] / b[0]
    for i in range(1, n):
        m = b[i] - a[i] * cp[i - 1]
        cp[i] = c[i] / m
        dp[i] = (d[i] - a[i] * dp[i - 1]) / m
    for i in range(n - 2, -1, -1):
        dp[i] -= cp[i] * dp[i + 1]
    return dp


def run(u: np.ndarray, kappa: np.ndarray, steps: int) -> np.ndarray:
    n = u.shape[0]
    half = u.copy()
    for _ in range(steps):
        for j in range(1, n - 1):
            r = kappa[1:-1, j]
            rhs = u[1:-1, j] + r * (u[1:-1, j + 1] - 2 * u[1:-1, j] + u[1:-1, j - 1])
            half[1:-1, j] = thomas(-r, 1 + 2 * r, -r, rhs)
        for i in range(1, n - 1):
            r = kappa[i, 1:-1]
            rhs = half[i, 1:-1] + r * (half[i + 1, 1:-1] - 2 * half[i, 1:-1] + half[i - 1, 1:-1])
            u[i, 1:-1] = thomas(-r, 1 + 2 * r, -r, rhs)
    return u


def inputs(size: str) -> tuple:
    n, steps = {"small": (24, 4), "large": (250, 12)}[size]
    rng = np.random.default_rng(0)
    return np.pad(rng.random((n - 2, n - 2)), 1), rng.uniform(0.3, 0.6, (n, n)), steps


def numba_version():
    from numba import njit, prange

    def make(parallel):
        @njit(parallel=parallel, error_model="numpy")
        def sweep(u, kappa, out_t, cp, dp):
            """Solves all lines at once, and writes the transpose."""
            n = len(u)
            inner = n - 2
            for part in prange(2):
                lo = part * inner // 2
                hi = (part + 1) * inner // 2
                width = hi - lo
                c = cp[part]
                d = dp[part]
                for i in range(n - 2):
                    r = kappa[i + 1, lo + 1 :]
                    row = u[i + 1, lo:]
                    c_row = c[i]
                    c_next = c[i + 1]
                    d_row = d[i]
                    d_next = d[i + 1]
                    for j in range(width):
                        scale = 1 / (1 + 2 * r[j] + r[j] * c_row[j])
                        c_next[j] = -r[j] * scale
                        rhs = row[j + 1] + r[j] * (row[j + 2] - 2 * row[j + 1] + row[j])
                        d_next[j] = (rhs + r[j] * d_row[j]) * scale
                for i in range(n - 3, 0, -1):
                    c_row = c[i]
                    d_row = d[i]
                    d_next = d[i + 1]
                    for j in range(width):
                        d_row[j] -= c_row[j] * d_next[j]
                for j in range(width):
                    column = out_t[lo + j + 1]
                    for i in range(n - 2):
                        column[i + 1] = d[i + 1, j]

        @njit
        def advance(u, kappa, steps):
            n = len(u)
            half_t = u.T.copy()
            kappa_t = kappa.T.copy()
            cp = np.zeros((2, n, n // 2 + 1))
            dp = np.zeros_like(cp)
            for _ in range(steps):
                sweep(u, kappa, half_t, cp, dp)
                sweep(half_t, kappa_t, u, cp, dp)
            return u

        return advance

    return {"serial": make(False), "parallel": make(True)}


def jax_version():
    return None
