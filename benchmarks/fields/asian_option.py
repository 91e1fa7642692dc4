"""Monte Carlo price of an Asian option with a barrier, from normal draws made beforehand."""

import numpy as np


def run(spot: float, rate: float, sigma: float, strike: float, draws: np.ndarray) -> float:
    dt = 1.0 / draws.shape[1]
    steps = (rate - 0.5 * sigma**2) * dt + sigma * np.sqrt(dt) * draws
    paths = spot * np.exp(np.cumsum(steps, axis=1))
    alive = ~np.any(paths > 1.4 * strike, axis=1)
    payoff = np.maximum(paths.mean(axis=1) - strike, 0.0)
    return np.exp(-rate) * np.mean(payoff * alive)


def inputs(size: str) -> tuple:
    shape = {"small": (200, 50), "large": (20_000, 250)}[size]
    return 100.0, 0.03, 0.2, 100.0, np.random.default_rng(0).standard_normal(shape)


def numba_version():
    from numba import njit, prange

    def price(spot, rate, sigma, strike, draws):
        count, length = draws.shape
        drift, spread = (rate - 0.5 * sigma**2) / length, sigma * np.sqrt(1.0 / length)
        total = 0.0
        for i in prange(count):
            level, area, peak = 0.0, 0.0, 0.0
            for t in range(length):
                level += drift + spread * draws[i, t]
                value = spot * np.exp(level)
                area += value
                peak = max(peak, value)
            total += max(area / length - strike, 0.0) * (peak <= 1.4 * strike)
        return np.exp(-rate) * total / count

    return {"serial": njit(price), "parallel": njit(price, parallel=True)}


def jax_version():
    import jax
    import jax.numpy as jnp

    def price(spot, rate, sigma, strike, draws):
        dt = 1.0 / draws.shape[1]
        steps = (rate - 0.5 * sigma**2) * dt + sigma * jnp.sqrt(dt) * draws
        paths = spot * jnp.exp(jnp.cumsum(steps, axis=1))
        payoff = jnp.maximum(paths.mean(axis=1) - strike, 0.0)
        return jnp.exp(-rate) * jnp.mean(payoff * (paths.max(axis=1) <= 1.4 * strike))

    return jax.jit(price)
