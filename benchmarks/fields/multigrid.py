"""Multigrid V-cycles for the 2-D Poisson equation, with damped Jacobi smoothing. Overwrites `u`."""

import numpy as np


def residual(u: np.ndarray, f: np.ndarray, h: float) -> np.ndarray:
    r = np.zeros_like(u)
    around = u[2:, 1:-1] + u[:-2, 1:-1] + u[1:-1, 2:] + u[1:-1, :-2]
    r[1:-1, 1:-1] = f[1:-1, 1:-1] + (around - 4 * u[1:-1, 1:-1]) / h**2
    return r


def v_cycle(u: np.ndarray, f: np.ndarray, h: float) -> None:
    for _ in range(2):
        u += 0.2 * h**2 * residual(u, f, h)
    if len(u) > 3:
        r = residual(u, f, h)
        n = len(u) // 2 + 1
        coarse, error = np.zeros((n, n)), np.zeros((n, n))
        edges = r[1:-2:2, 2:-1:2] + r[3::2, 2:-1:2] + r[2:-1:2, 1:-2:2] + r[2:-1:2, 3::2]
        coarse[1:-1, 1:-1] = 0.5 * r[2:-1:2, 2:-1:2] + 0.125 * edges
        v_cycle(error, coarse, 2 * h)
        u[::2, ::2] += error
        u[1::2, ::2] += 0.5 * (error[1:] + error[:-1])
        u[::2, 1::2] += 0.5 * (error[:, 1:] + error[:, :-1])
        u[1::2, 1::2] += 0.25 * (error[1:, 1:] + error[1:, :-1] + error[:-1, 1:] + error[:-1, :-1])
    for _ in range(2):
        u += 0.2 * h**2 * residual(u, f, h)


def run(u: np.ndarray, f: np.ndarray, cycles: int) -> np.ndarray:
    for _ in range(cycles):
        v_cycle(u, f, 1 / (len(u) - 1))
    return u


def inputs(size: str) -> tuple:
    n, cycles = {"small": (33, 3), "large": (513, 6)}[size]
    return np.zeros((n, n)), np.random.default_rng(0).standard_normal((n, n)), cycles


def numba_version():
    from numba import njit, prange

    def sweep_rows(out, u, f, h, keep, weight):
        """out = keep * u + weight * residual: a Jacobi sweep, or the residual itself."""
        scale = 1 / h**2
        for i in prange(len(u) - 2):
            above, row, below, source, target = u[i], u[i + 1], u[i + 2], f[i + 1], out[i + 1]
            for j in range(len(u) - 2):
                laplacian = below[j + 1] + above[j + 1] + row[j + 2] + row[j] - 4 * row[j + 1]
                target[j + 1] = keep * row[j + 1] + weight * (source[j + 1] + laplacian * scale)

    @njit
    def restrict(coarse, r):
        for i in range(len(coarse) - 2):
            above, row, below = r[2 * i + 1], r[2 * i + 2], r[2 * i + 3]
            for j in range(len(coarse) - 2):
                edges = above[2 * j + 2] + below[2 * j + 2] + row[2 * j + 1] + row[2 * j + 3]
                coarse[i + 1, j + 1] = 0.5 * row[2 * j + 2] + 0.125 * edges

    @njit
    def prolong(u, error):
        for i in range(len(error) - 1):
            top, bottom, even, odd = error[i], error[i + 1], u[2 * i], u[2 * i + 1]
            for j in range(len(error) - 1):
                a, b, c, d = top[j], top[j + 1], bottom[j], bottom[j + 1]
                even[2 * j] += a
                even[2 * j + 1] += 0.5 * (a + b)
                odd[2 * j] += 0.5 * (a + c)
                odd[2 * j + 1] += 0.25 * (a + b + c + d)

    def solver_with(sweep):
        @njit
        def smooth(u, f, work, h):
            sweep(work, u, f, h, 1.0, 0.2 * h * h)
            sweep(u, work, f, h, 1.0, 0.2 * h * h)

        @njit
        def solve(u, f, cycles):
            us, fs, works = [u], [f], [np.zeros_like(u)]
            while len(us[-1]) > 3:
                n = len(us[-1]) // 2 + 1
                us.append(np.zeros((n, n)))
                fs.append(np.zeros((n, n)))
                works.append(np.zeros((n, n)))
            for _ in range(cycles):
                for k in range(len(us)):
                    h = 1 / (len(us[k]) - 1)
                    smooth(us[k], fs[k], works[k], h)
                    if k + 1 < len(us):
                        sweep(works[k], us[k], fs[k], h, 0.0, 1.0)
                        restrict(fs[k + 1], works[k])
                        us[k + 1].fill(0.0)
                for k in range(len(us) - 1, -1, -1):
                    if k + 1 < len(us):
                        prolong(us[k], us[k + 1])
                    smooth(us[k], fs[k], works[k], 1 / (len(us[k]) - 1))
            return u

        return solve

    serial, parallel = njit(sweep_rows), njit(sweep_rows, parallel=True)

    @njit
    def parallel_if_fine(out, u, f, h, keep, weight):
        if len(u) > 100:
            parallel(out, u, f, h, keep, weight)
        else:
            serial(out, u, f, h, keep, weight)

    return {"serial": solver_with(serial), "parallel": solver_with(parallel_if_fine)}


def jax_version():
    return None
