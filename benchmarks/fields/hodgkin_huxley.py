"""A population of Hodgkin-Huxley neurons under constant currents, counting their spikes."""

import math

import numpy as np


def run(current: np.ndarray, dt: float, steps: int) -> tuple[np.ndarray, np.ndarray]:
    count = len(current)
    v = np.full(count, -65.0)
    m, h, n = np.full(count, 0.05), np.full(count, 0.6), np.full(count, 0.32)
    spikes = np.zeros(count, dtype=np.int64)
    for _ in range(steps):
        alpha_m = 0.1 * (v + 40) / (1 - np.exp(-(v + 40) / 10))
        beta_m = 4 * np.exp(-(v + 65) / 18)
        alpha_h = 0.07 * np.exp(-(v + 65) / 20)
        beta_h = 1 / (1 + np.exp(-(v + 35) / 10))
        alpha_n = 0.01 * (v + 55) / (1 - np.exp(-(v + 55) / 10))
        beta_n = 0.125 * np.exp(-(v + 65) / 80)
        m += dt * (alpha_m * (1 - m) - beta_m * m)
        h += dt * (alpha_h * (1 - h) - beta_h * h)
        n += dt * (alpha_n * (1 - n) - beta_n * n)
        ionic = 120 * m**3 * h * (v - 50) + 36 * n**4 * (v + 77) + 0.3 * (v + 54.4)
        new = v + dt * (current - ionic)
        spikes += (v < 0) & (new >= 0)
        v = new
    return v, spikes


def inputs(size: str) -> tuple:
    count, steps = {"small": (16, 100), "large": (1024, 500)}[size]
    return np.random.default_rng(0).uniform(5, 25, count), 0.025, steps


def numba_version():
    from numba import njit, prange

    block = 64

    @njit(error_model="numpy")
    def integrate(current, v, spikes, dt, steps):
        m, h, n = np.full(len(v), 0.05), np.full(len(v), 0.6), np.full(len(v), 0.32)
        e = np.empty((6, len(v)))
        for _ in range(steps):
            for i in range(len(v)):  # the calls apart, so that the arithmetic vectorises
                x = v[i]
                e[0, i], e[1, i] = math.exp(-(x + 40) / 10), math.exp(-(x + 65) / 18)
                e[2, i], e[3, i] = math.exp(-(x + 65) / 20), math.exp(-(x + 35) / 10)
                e[4, i], e[5, i] = math.exp(-(x + 55) / 10), math.exp(-(x + 65) / 80)
            for i in range(len(v)):
                x = v[i]
                m[i] += dt * (0.1 * (x + 40) / (1 - e[0, i]) * (1 - m[i]) - 4 * e[1, i] * m[i])
                h[i] += dt * (0.07 * e[2, i] * (1 - h[i]) - h[i] / (1 + e[3, i]))
                n[i] += dt * (0.01 * (x + 55) / (1 - e[4, i]) * (1 - n[i]) - 0.125 * e[5, i] * n[i])
                ionic = 120 * m[i] ** 3 * h[i] * (x - 50) + 36 * n[i] ** 4 * (x + 77)
                v[i] = x + dt * (current[i] - ionic - 0.3 * (x + 54.4))
                spikes[i] += (x < 0) & (v[i] >= 0)

    def simulate(current, dt, steps):
        v, spikes = np.full(len(current), -65.0), np.zeros(len(current), np.int64)
        for b in prange((len(v) + block - 1) // block):
            low, high = b * block, (b + 1) * block
            integrate(current[low:high], v[low:high], spikes[low:high], dt, steps)
        return v, spikes

    return {"serial": njit(simulate), "parallel": njit(simulate, parallel=True)}


def jax_version():
    import jax
    import jax.numpy as jnp

    def simulate(current, dt, steps):
        def step(_, state):
            v, m, h, n, spikes = state
            alpha_m = 0.1 * (v + 40) / (1 - jnp.exp(-(v + 40) / 10))
            alpha_n = 0.01 * (v + 55) / (1 - jnp.exp(-(v + 55) / 10))
            m += dt * (alpha_m * (1 - m) - 4 * jnp.exp(-(v + 65) / 18) * m)
            h += dt * (0.07 * jnp.exp(-(v + 65) / 20) * (1 - h) - h / (1 + jnp.exp(-(v + 35) / 10)))
            n += dt * (alpha_n * (1 - n) - 0.125 * jnp.exp(-(v + 65) / 80) * n)
            ionic = 120 * m**3 * h * (v - 50) + 36 * n**4 * (v + 77) + 0.3 * (v + 54.4)
            new = v + dt * (current - ionic)
            return new, m, h, n, spikes + ((v < 0) & (new >= 0))

        rest = [jnp.full_like(current, x) for x in (-65.0, 0.05, 0.6, 0.32)]
        v, *_, spikes = jax.lax.fori_loop(0, steps, step, (*rest, jnp.zeros(len(current), int)))
        return v, spikes

    return jax.jit(simulate, static_argnums=2)
