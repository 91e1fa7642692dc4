"""Isothermal flash of a hydrocarbon mixture in each cell of a reservoir, by Rachford-Rice."""

import numpy as np


def run(
    feed: np.ndarray,
    pressure: np.ndarray,
    temperature: np.ndarray,
    p_critical: np.ndarray,
    t_critical: np.ndarray,
    acentric: np.ndarray,
    iterations: int,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    k = (p_critical / pressure[:, None]) * np.exp(
        5.373 * (1 + acentric) * (1 - t_critical / temperature[:, None])
    )
    all_liquid = np.sum(feed * k, axis=1) <= 1
    all_vapour = np.sum(feed / k, axis=1) <= 1

    low, high = np.zeros(len(feed)), np.ones(len(feed))
    beta = np.full(len(feed), 0.5)
    for _ in range(iterations):
        term = (k - 1) / (1 + beta[:, None] * (k - 1))
        residual = np.sum(feed * term, axis=1)
        slope = -np.sum(feed * term**2, axis=1)
        low = np.where(residual > 0, beta, low)
        high = np.where(residual > 0, high, beta)
        newton = beta - residual / slope
        inside = (newton > low - 1e-12) & (newton < high + 1e-12)
        beta = np.where(inside, newton, 0.5 * (low + high))
    beta[all_liquid] = 0.0
    beta[all_vapour] = 1.0

    liquid = feed / (1 + beta[:, None] * (k - 1))
    vapour = k * liquid
    liquid /= liquid.sum(axis=1, keepdims=True)
    vapour /= vapour.sum(axis=1, keepdims=True)
    return beta, liquid, vapour


def inputs(size: str) -> tuple:
    cells = {"small": 150, "large": 50_000}[size]
    rng = np.random.default_rng(0)
    p_critical = np.array([73.8, 46.0, 48.7, 42.5, 38.0, 33.7, 21.1])
    t_critical = np.array([304.1, 190.6, 305.3, 369.8, 425.1, 469.7, 617.7])
    acentric = np.array([0.224, 0.011, 0.099, 0.152, 0.200, 0.252, 0.490])
    feed = rng.dirichlet([2, 14, 4, 3, 2, 2, 5], cells)
    pressure, temperature = rng.uniform(20, 260, cells), rng.uniform(320, 420, cells)
    return feed, pressure, temperature, p_critical, t_critical, acentric, 12


def numba_version():
    from numba import njit, prange

    @njit(error_model="numpy")
    def block(feed, pressure, temperature, pc, tc, acentric, iterations, beta, liquid, vapour):
        """Components first and cells innermost, so that the Newton iteration vectorises."""
        n, m = feed.shape
        z, excess, cell = np.empty((m, n)), np.empty((m, n)), np.empty(n, np.int64)
        live = 0
        for i in range(n):
            bubble = dew = 0.0
            for c in range(m):
                power = 5.373 * (1 + acentric[c]) * (1 - tc[c] / temperature[i])
                k = vapour[i, c] = pc[c] / pressure[i] * np.exp(power)
                z[c, live], excess[c, live] = feed[i, c], k - 1
                bubble += feed[i, c] * k
                dew += feed[i, c] / k
            beta[i], cell[live] = 1.0 if dew <= 1 else 0.0, i
            live += bubble > 1 and dew > 1
        low, high, b = np.zeros(live), np.ones(live), np.full(live, 0.5)
        residual, slope = np.zeros(live), np.zeros(live)
        for _ in range(iterations):
            for c in range(m):
                zc, ec = z[c], excess[c]
                for i in range(live):
                    term = ec[i] / (1 + b[i] * ec[i])
                    residual[i] += zc[i] * term
                    slope[i] -= zc[i] * term * term
            for i in range(live):
                r, old, lo, hi = residual[i], b[i], low[i], high[i]
                lo, hi = old if r > 0 else lo, hi if r > 0 else old
                newton = old - r / slope[i]
                inside = (newton > lo - 1e-12) & (newton < hi + 1e-12)
                b[i] = newton if inside else 0.5 * (lo + hi)
                low[i], high[i], residual[i], slope[i] = lo, hi, 0.0, 0.0
        for i in range(live):
            beta[cell[i]] = b[i]
        for i in range(n):
            sx = sy = 0.0
            for c in range(m):
                x = liquid[i, c] = feed[i, c] / (1 + beta[i] * (vapour[i, c] - 1))
                vapour[i, c] *= x
                sx, sy = sx + x, sy + vapour[i, c]
            sx, sy = 1 / sx, 1 / sy
            for c in range(m):
                liquid[i, c] *= sx
                vapour[i, c] *= sy

    def flash(feed, p, t, pc, tc, acentric, iterations):
        beta, x, y = np.empty(len(feed)), np.empty_like(feed), np.empty_like(feed)
        for k in prange((len(feed) + 159) // 160):
            s = slice(160 * np.int64(k), 160 * np.int64(k) + 160)
            block(feed[s], p[s], t[s], pc, tc, acentric, iterations, beta[s], x[s], y[s])
        return beta, x, y

    return {"serial": njit(flash), "parallel": njit(flash, parallel=True)}


def jax_version():
    import jax
    import jax.numpy as jnp

    def flash(feed, pressure, temperature, pc, tc, acentric, iterations):
        z = feed.T
        power = 5.373 * (1 + acentric[:, None]) * (1 - tc[:, None] / temperature)
        k = pc[:, None] / pressure * jnp.exp(power)

        def step(_, state):
            low, high, beta = state
            terms = [(kc - 1) / (1 + beta * (kc - 1)) for kc in k]
            residual = sum(zc * t for zc, t in zip(z, terms))
            newton = beta + residual / sum(zc * t**2 for zc, t in zip(z, terms))
            low, high = jnp.where(residual > 0, beta, low), jnp.where(residual > 0, high, beta)
            inside = (newton > low - 1e-12) & (newton < high + 1e-12)
            return low, high, jnp.where(inside, newton, 0.5 * (low + high))

        zero = jnp.zeros(len(feed))
        beta = jax.lax.fori_loop(0, iterations, step, (zero, zero + 1, zero + 0.5))[2]
        beta = jnp.where(sum(z / k) <= 1, 1.0, jnp.where(sum(z * k) <= 1, 0.0, beta))
        liquid = z / (1 + beta * (k - 1))
        vapour = k * liquid
        return beta, (liquid / sum(liquid)).T, (vapour / sum(vapour)).T

    return jax.jit(flash, static_argnums=6)
