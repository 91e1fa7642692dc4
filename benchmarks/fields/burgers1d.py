"""Viscous Burgers' equation in one dimension, updating the interior in place. Overwrites `u`."""

import numpy as np


def run(u: np.ndarray, nu: float, courant: float, steps: int) -> np.ndarray:
    for _ in range(steps):
        u[1:-1] += nu * (u[2:] - 2 * u[1:-1] + u[:-2]) - courant * u[1:-1] * (u[1:-1] - u[:-2])
        u[0], u[-1] = u[-2], u[1]
    return u


def inputs(size: str) -> tuple:
    n, steps = {"small": (200, 100), "large": (30_000, 1_000)}[size]
    return 1.5 + np.sin(np.linspace(0, 2 * np.pi, n)), 0.1, 0.2, steps


def numba_version():
    from numba import njit, prange

    def advance(u, nu, courant, steps):
        old, new = u, np.empty_like(u)
        for _ in range(steps):
            for i in prange(u.size - 2):
                left, here, right = old[i], old[i + 1], old[i + 2]
                change = nu * (right - 2 * here + left) - courant * here * (here - left)
                new[i + 1] = here + change
            new[0], new[-1] = new[-2], new[1]
            old, new = new, old
        if steps % 2:
            u[:] = old
        return u

    return {"serial": njit(advance), "parallel": njit(advance, parallel=True)}


def jax_version():
    return None
