"""Up-and-out calls under the Heston model, by Monte Carlo with full truncation on given normals."""

import math

import numpy as np


def run(
    normals: np.ndarray, strikes: np.ndarray, spot: float, barrier: float, model: tuple
) -> np.ndarray:
    rate, kappa, theta, xi, rho, expiry = model
    steps, _, paths = normals.shape
    dt = expiry / steps
    log_price = np.full(paths, math.log(spot))
    variance = np.full(paths, theta)
    alive = np.ones(paths, dtype=bool)
    for z1, z2 in normals:
        positive = np.maximum(variance, 0.0)
        spread = np.sqrt(positive * dt)
        log_price += (rate - 0.5 * positive) * dt + spread * z1
        shock = rho * z1 + math.sqrt(1 - rho**2) * z2
        variance += kappa * (theta - positive) * dt + xi * spread * shock
        alive &= log_price < math.log(barrier)
    payoff = np.maximum(np.exp(log_price)[:, None] - strikes, 0.0) * alive[:, None]
    return math.exp(-rate * expiry) * payoff.mean(axis=0)


def inputs(size: str) -> tuple:
    steps, paths = {"small": (24, 256), "large": (100, 30_000)}[size]
    normals = np.random.default_rng(0).standard_normal((steps, 2, paths))
    return normals, np.linspace(80, 120, 9), 100.0, 135.0, (0.03, 1.5, 0.04, 0.5, -0.7, 1.0)


def numba_version():
    from numba import njit, prange

    block = 1024

    @njit(error_model="numpy")
    def add_payoffs(totals, normals, first, strikes, spot, barrier, model):
        rate, kappa, theta, xi, rho, expiry = model
        n, dt = min(block, normals.shape[2] - first), expiry / len(normals)
        log_price, variance, peak = (
            np.full(n, math.log(spot)),
            np.full(n, theta),
            np.full(n, -np.inf),
        )
        other, limit = math.sqrt(1 - rho**2), math.log(barrier)
        for t in range(len(normals)):
            z1, z2 = normals[t, 0, first:], normals[t, 1, first:]
            for p in range(n):
                positive = max(variance[p], 0.0)
                spread = math.sqrt(positive * dt)
                log_price[p] += (rate - 0.5 * positive) * dt + spread * z1[p]
                shock = rho * z1[p] + other * z2[p]
                variance[p] += kappa * (theta - positive) * dt + xi * spread * shock
                peak[p] = max(peak[p], log_price[p])
        for p in range(n):
            if peak[p] < limit:
                price = math.exp(log_price[p])
                for k in range(len(strikes)):
                    totals[k] += max(price - strikes[k], 0.0)

    def price(normals, strikes, spot, barrier, model):
        paths = normals.shape[2]
        totals = np.zeros(((paths + block - 1) // block, len(strikes)))
        for b in prange(len(totals)):
            add_payoffs(totals[b], normals, b * block, strikes, spot, barrier, model)
        return totals.sum(axis=0) * (math.exp(-model[0] * model[5]) / paths)

    return {"serial": njit(price), "parallel": njit(price, parallel=True)}


def jax_version():
    return None
