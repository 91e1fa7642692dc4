"""The HBV model of snow, soil and groundwater: a Nash-Sutcliffe score for each parameter set."""

import numpy as np


def simulate(rain: np.ndarray, air: np.ndarray, demand: np.ndarray, params: np.ndarray):
    threshold, melt_rate, capacity, beta, percolation, k_fast, k_upper, k_lower = params
    snow, soil, upper, lower = 0.0, 0.5 * capacity, 0.0, 10.0
    flow = np.empty(len(rain))
    for t in range(len(rain)):
        if air[t] < threshold:
            snow += rain[t]
            water = 0.0
        else:
            melt = min(snow, melt_rate * (air[t] - threshold))
            snow -= melt
            water = rain[t] + melt
        if water > 0:
            recharge = water * (soil / capacity) ** beta
            soil += water - recharge
            if soil > capacity:
                recharge += soil - capacity
                soil = capacity
            upper += recharge
        if snow == 0:
            soil -= demand[t] * min(soil / (0.7 * capacity), 1.0)
        seepage = min(percolation, upper)
        upper -= seepage
        lower += seepage
        quick = k_upper * upper
        if upper > 20:
            quick += k_fast * (upper - 20)
        base = k_lower * lower
        upper -= quick
        lower -= base
        flow[t] = quick + base
    return flow


def run(
    rain: np.ndarray, air: np.ndarray, demand: np.ndarray, gauged: np.ndarray, sets: np.ndarray
) -> np.ndarray:
    scores = np.empty(len(sets))
    for s, params in enumerate(sets):
        flow = simulate(rain, air, demand, params)
        scores[s] = 1 - np.mean((flow - gauged) ** 2) / np.var(gauged)
    return scores


def inputs(size: str) -> tuple:
    days, count = {"small": (365, 6), "large": (3650, 110)}[size]
    rng = np.random.default_rng(0)
    season = -np.cos(2 * np.pi * np.arange(days) / 365)
    rain = rng.gamma(0.8, 8, days) * (rng.random(days) < 0.5)
    air = 7 + 11 * season + rng.normal(0, 3, days)
    low, high = [-1, 2, 100, 1, 0.5, 0.1, 0.05, 0.01], [1, 5, 400, 4, 3, 0.4, 0.2, 0.05]
    sets = rng.uniform(low, high, (count, 8))
    return rain, air, 1.6 + 1.5 * season, rng.gamma(2, 1, days), sets


def numba_version():
    from numba import njit, prange

    model = njit(simulate, error_model="numpy")

    def score(rain, air, demand, gauged, sets):
        scores, spread = np.empty(len(sets)), np.var(gauged) * len(gauged)
        for s in prange(len(sets)):
            flow, error = model(rain, air, demand, sets[s]), 0.0
            for t in range(len(flow)):
                error += (flow[t] - gauged[t]) ** 2
            scores[s] = 1 - error / spread
        return scores

    return {"serial": njit(score), "parallel": njit(score, parallel=True)}


def jax_version():
    import jax
    import jax.numpy as jnp

    def score(rain, air, demand, gauged, sets):
        threshold, melt_rate, capacity, beta, percolation, k_fast, k_upper, k_lower = sets.T

        def day(state, weather):
            (snow, soil, upper, lower, error), (rain, air, demand, gauged) = state, weather
            melt = jnp.minimum(snow, melt_rate * (air - threshold))
            water = jnp.where(air < threshold, 0, rain + melt)
            snow = jnp.where(air < threshold, snow + rain, snow - melt)
            recharge = water * jnp.exp(beta * jnp.log(soil / capacity))
            soil += water - recharge
            upper += recharge + jnp.maximum(soil - capacity, 0)
            soil = jnp.minimum(soil, capacity)
            soil -= jnp.where(snow == 0, demand * jnp.minimum(soil / (0.7 * capacity), 1), 0)
            seepage = jnp.minimum(percolation, upper)
            upper, lower = upper - seepage, lower + seepage
            quick, base = k_upper * upper + k_fast * jnp.maximum(upper - 20, 0), k_lower * lower
            error += (quick + base - gauged) ** 2
            return (snow, soil, upper - quick, lower - base, error), None

        zero = jnp.zeros(len(sets))
        start = zero, 0.5 * capacity, zero, zero + 10, zero
        state, _ = jax.lax.scan(day, start, (rain, air, demand, gauged))
        return 1 - state[-1] / (len(gauged) * jnp.var(gauged))

    return jax.jit(score)
