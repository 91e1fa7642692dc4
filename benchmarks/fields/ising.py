"""Metropolis sweeps of the 2-D Ising model, from given random numbers. Overwrites `spins`."""

import math

import numpy as np


def run(spins: np.ndarray, beta: float, uniforms: np.ndarray) -> np.ndarray:
    n = spins.shape[0]
    magnetisation = np.zeros(len(uniforms))
    for sweep in range(len(uniforms)):
        for i in range(n):
            for j in range(n):
                around = (
                    spins[(i + 1) % n, j]
                    + spins[(i - 1) % n, j]
                    + spins[i, (j + 1) % n]
                    + spins[i, (j - 1) % n]
                )
                delta = 2 * spins[i, j] * around
                if delta <= 0 or uniforms[sweep, i, j] < math.exp(-beta * delta):
                    spins[i, j] *= -1
        magnetisation[sweep] = spins.mean()
    return magnetisation


def inputs(size: str) -> tuple:
    n, sweeps = {"small": (16, 10), "large": (128, 60)}[size]
    rng = np.random.default_rng(0)
    return rng.choice([-1, 1], (n, n)), 0.42, rng.random((sweeps, n, n))


def numba_version():
    from numba import njit

    @njit
    def simulate(spins, beta, uniforms):
        n = len(spins)
        magnetisation = np.empty(len(uniforms))
        accept = np.exp(-beta * 2 * np.arange(-4, 5))
        for sweep in range(len(uniforms)):
            total = 0
            for i in range(n):
                above, row, below = spins[i - 1], spins[i], spins[i + 1 if i + 1 < n else 0]
                draws = uniforms[sweep, i]
                left = row[n - 1]
                for j in range(n):
                    spin = row[j]
                    alignment = spin * (above[j] + below[j] + left + row[j + 1 if j + 1 < n else 0])
                    left = -spin if draws[j] < accept[alignment + 4] else spin
                    row[j] = left
                    total += left
            magnetisation[sweep] = total / (n * n)
        return magnetisation

    return simulate


def jax_version():
    return None
