"""Days of a call centre: a first-come queue with several agents, shifts and impatient callers."""

import numpy as np


def run(
    arrival: np.ndarray,
    duration: np.ndarray,
    patience: np.ndarray,
    shifts: np.ndarray,
    target: float,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    days, calls = arrival.shape
    service_level, mean_wait = np.zeros(days), np.zeros(days)
    abandoned = np.zeros(days, dtype=np.int64)
    for day in range(days):
        free_at = shifts[:, 0].copy()
        waited, in_time = 0.0, 0
        for call in range(calls):
            now = arrival[day, call]
            agent, earliest = -1, np.inf
            for a in range(len(shifts)):
                if free_at[a] < earliest and max(free_at[a], now) < shifts[a, 1]:
                    agent, earliest = a, free_at[a]
            wait = max(earliest - now, 0.0)
            if agent < 0 or wait > patience[day, call]:
                abandoned[day] += 1
                continue
            free_at[agent] = now + wait + duration[day, call]
            waited += wait
            if wait <= target:
                in_time += 1
        service_level[day] = in_time / calls
        mean_wait[day] = waited / max(calls - abandoned[day], 1)
    return service_level, mean_wait, abandoned


def inputs(size: str) -> tuple:
    days, calls, agents = {"small": (2, 400, 6), "large": (180, 1200, 16)}[size]
    rng = np.random.default_rng(0)
    arrival = np.sort(720 * rng.beta(1.5, 1.7, (days, calls)), axis=1)
    start = np.linspace(0, 240, agents)
    duration, patience = rng.lognormal(1.5, 0.6, (days, calls)), rng.exponential(3, (days, calls))
    return arrival, duration, patience, np.stack([start, start + 480], axis=1), 0.33


def numba_version():
    from numba import njit, prange

    def simulate(arrival, duration, patience, shifts, target):
        days, calls = arrival.shape
        level, mean_wait, abandoned = np.empty(days), np.empty(days), np.empty(days, np.int64)
        ends = shifts[:, 1].copy()
        for day in prange(days):
            free_at = shifts[:, 0].copy()
            waited, in_time, lost = 0.0, 0, 0
            for call in range(calls):
                now = arrival[day, call]
                agent, earliest = -1, np.inf
                for a in range(len(ends)):
                    free = free_at[a]
                    free = free if max(free, now) < ends[a] else np.inf
                    agent = a if free < earliest else agent
                    earliest = min(earliest, free)
                wait = max(earliest - now, 0.0)
                if agent < 0 or wait > patience[day, call]:
                    lost += 1
                else:
                    free_at[agent] = now + wait + duration[day, call]
                    waited += wait
                    in_time += wait <= target
            level[day], abandoned[day] = in_time / calls, lost
            mean_wait[day] = waited / max(calls - lost, 1)
        return level, mean_wait, abandoned

    return {
        "as written": njit(run),
        "serial": njit(simulate),
        "parallel": njit(simulate, parallel=True),
    }


def jax_version():
    import jax
    import jax.numpy as jnp

    def day(arrival, duration, patience, shifts, target):
        def call(state, item):
            free_at, waited, in_time, lost = state
            now, length, limit = item
            free = jnp.where(jnp.maximum(free_at, now) < shifts[:, 1], free_at, jnp.inf)
            wait = jnp.maximum(free.min() - now, 0.0)
            served = wait <= limit
            chosen = served & (jnp.arange(len(free)) == free.argmin())
            free_at = jnp.where(chosen, now + wait + length, free_at)
            waited += jnp.where(served, wait, 0.0)
            return (free_at, waited, in_time + (served & (wait <= target)), lost + ~served), None

        start = shifts[:, 0], 0.0, 0, 0
        _, waited, in_time, lost = jax.lax.scan(call, start, (arrival, duration, patience))[0]
        return in_time / len(arrival), waited / jnp.maximum(len(arrival) - lost, 1), lost

    return jax.jit(jax.vmap(day, in_axes=(0, 0, 0, None, None)))
