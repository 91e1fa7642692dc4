"""Periodic 1-D advection of several tracers, by an upwind scheme with van Leer's slope limiter."""

import numpy as np


def run(tracers: np.ndarray, velocity: np.ndarray, ratio: float, steps: int) -> np.ndarray:
    q = tracers.copy()
    courant = ratio * velocity
    for _ in range(steps):
        ahead = np.roll(q, -1, axis=1) - q
        behind = np.roll(ahead, 1, axis=1)
        product = ahead * behind
        slope = (product + np.abs(product)) / (ahead + behind + 1e-30)
        from_left = q + 0.5 * (1 - courant) * slope
        from_right = np.roll(q, -1, axis=1) - 0.5 * (1 + courant) * np.roll(slope, -1, axis=1)
        flux = courant * np.where(courant > 0, from_left, from_right)
        q -= flux - np.roll(flux, 1, axis=1)
    return q


def inputs(size: str) -> tuple:
    count, n, steps = {"small": (2, 128, 40), "large": (8, 4096, 300)}[size]
    x = np.arange(n) / n
    centres = np.random.default_rng(0).uniform(0.2, 0.8, (count, 1))
    tracers = 1.5 + np.sin(6 * np.pi * x) + (np.abs(x - centres) < 0.1)
    return tracers, 0.3 + 0.7 * np.cos(2 * np.pi * x), 0.5, steps


def numba_version():
    from numba import njit, prange

    @njit(error_model="numpy")
    def advect_one(out, tracer, courant, steps):
        n = len(tracer)
        q, slope, flux = np.empty(n + 2), np.empty(n + 1), np.empty(n + 1)
        for i in range(n):
            q[i + 1] = tracer[i]
        for _ in range(steps):
            q[0], q[n + 1] = q[n], q[1]
            for i in range(n):
                ahead, behind = q[i + 2] - q[i + 1], q[i + 1] - q[i]
                slope[i] = (ahead * behind + abs(ahead * behind)) / (ahead + behind + 1e-30)
            slope[n] = slope[0]
            for i in range(n):
                c = courant[i]
                from_left = q[i + 1] + 0.5 * (1 - c) * slope[i]
                from_right = q[i + 2] - 0.5 * (1 + c) * slope[i + 1]
                flux[i + 1] = c * (from_left if c > 0 else from_right)
            flux[0] = flux[n]
            for i in range(n):
                q[i + 1] -= flux[i + 1] - flux[i]
        for i in range(n):
            out[i] = q[i + 1]

    def advect(tracers, velocity, ratio, steps):
        out, courant = np.empty_like(tracers), ratio * velocity
        for k in prange(len(tracers)):
            advect_one(out[k], tracers[k], courant, steps)
        return out

    return {"serial": njit(advect), "parallel": njit(advect, parallel=True)}


def jax_version():
    return None
