"""A star's radial velocity, solving Kepler's equation by Newton's method per time and planet."""

import math

import numpy as np


def eccentric_anomaly(mean: float, e: float, tol: float = 1e-12) -> float:
    x = mean if e < 0.8 else math.pi
    for _ in range(50):
        step = (x - e * math.sin(x) - mean) / (1 - e * math.cos(x))
        x -= step
        if abs(step) < tol:
            break
    return x


def run(
    times: np.ndarray,
    periods: np.ndarray,
    ecc: np.ndarray,
    amplitude: np.ndarray,
    omega: np.ndarray,
) -> np.ndarray:
    rv = np.zeros(len(times))
    for i, t in enumerate(times):
        for p in range(len(periods)):
            e = ecc[p]
            x = eccentric_anomaly(2 * math.pi * (t / periods[p] % 1.0), e)
            nu = 2 * math.atan2(
                math.sqrt(1 + e) * math.sin(x / 2), math.sqrt(1 - e) * math.cos(x / 2)
            )
            rv[i] += amplitude[p] * (math.cos(nu + omega[p]) + e * math.cos(omega[p]))
    return rv


def inputs(size: str) -> tuple:
    n = {"small": 100, "large": 40000}[size]
    rng = np.random.default_rng(0)
    return (
        np.sort(rng.uniform(0, 1000, n)),
        np.array([3.1, 17.0, 88.0, 400.0]),
        np.array([0.05, 0.3, 0.6, 0.85]),
        rng.random(4),
        rng.random(4),
    )


def numba_version():
    from numba import njit, prange

    solve = njit(eccentric_anomaly, error_model="numpy")

    def velocity(times, periods, ecc, amplitude, omega):
        rv = np.zeros(len(times))
        for p in range(len(periods)):
            e = ecc[p]
            cos_omega = math.cos(omega[p])
            root_plus = math.sqrt(1 + e)
            root_minus = math.sqrt(1 - e)
            for i in prange(len(times)):
                orbits = times[i] / periods[p]
                x = solve(2 * math.pi * (orbits - np.floor(orbits)), e, 1e-12)
                nu = 2 * math.atan2(root_plus * math.sin(x / 2), root_minus * math.cos(x / 2))
                rv[i] += amplitude[p] * (math.cos(nu + omega[p]) + e * cos_omega)
        return rv

    return {
        "serial": njit(velocity, error_model="numpy"),
        "parallel": njit(velocity, parallel=True, error_model="numpy"),
    }


def jax_version():
    return None
