"""A bootstrap particle filter for stochastic volatility, with systematic resampling on demand."""

import math

import numpy as np


def run(
    returns: np.ndarray, noise: np.ndarray, offsets: np.ndarray, phi: float, sigma: float
) -> tuple[np.ndarray, float]:
    steps, n = noise.shape
    particles, weights = np.zeros(n), np.full(n, 1 / n)
    estimate = np.empty(steps)
    log_likelihood = 0.0
    for t in range(steps):
        particles = phi * particles + sigma * noise[t]
        weights *= np.exp(-0.5 * (particles + returns[t] ** 2 * np.exp(-particles)))
        total = weights.sum()
        log_likelihood += math.log(total / math.sqrt(2 * math.pi))
        weights /= total
        estimate[t] = weights @ particles
        if 1 / np.sum(weights**2) < 0.7 * n:
            chosen = np.searchsorted(np.cumsum(weights), (offsets[t] + np.arange(n)) / n)
            particles = particles[np.minimum(chosen, n - 1)]
            weights[:] = 1 / n
    return estimate, log_likelihood


def inputs(size: str) -> tuple:
    steps, n = {"small": (30, 100), "large": (150, 5000)}[size]
    rng = np.random.default_rng(0)
    return rng.standard_t(4, steps), rng.standard_normal((steps, n)), rng.random(steps), 0.95, 0.4


def numba_version():
    from numba import njit, prange

    def propagate(particles, weights, noise, square, phi, sigma):
        for i in prange(len(particles)):
            x = phi * particles[i] + sigma * noise[i]
            particles[i] = x
            weights[i] *= math.exp(-0.5 * (x + square * math.exp(-x)))

    def filter_with(propagate):
        @njit(error_model="numpy")
        def track(returns, noise, offsets, phi, sigma):
            steps, n = noise.shape
            particles, spare, weights = np.zeros(n), np.empty(n), np.full(n, 1 / n)
            estimate, log_likelihood = np.empty(steps), 0.0
            for t in range(steps):
                propagate(particles, weights, noise[t], returns[t] ** 2, phi, sigma)
                total = moment = squares = 0.0
                for i in range(n):
                    w = weights[i]
                    total, moment, squares = total + w, moment + w * particles[i], squares + w * w
                log_likelihood += math.log(total / math.sqrt(2 * math.pi))
                estimate[t] = moment / total
                weights *= 1 / total
                if total**2 / squares < 0.7 * n:
                    j, cumulative = 0, weights[0]
                    for i in range(n):  # both sequences are sorted, so the search is a merge
                        position = (offsets[t] + i) / n
                        while cumulative < position and j < n - 1:
                            j += 1
                            cumulative += weights[j]
                        spare[i] = particles[j]
                    particles, spare = spare, particles
                    weights[:] = 1 / n
            return estimate, log_likelihood

        return track

    return {
        "serial": filter_with(njit(propagate)),
        "parallel": filter_with(njit(propagate, parallel=True)),
    }


def jax_version():
    import jax
    import jax.numpy as jnp

    @jax.jit
    def track(returns, noise, offsets, phi, sigma):
        n = noise.shape[1]
        uniform = jnp.full(n, 1 / n)

        def resample(particles, weights, offset):
            ends = jnp.floor(n * jnp.cumsum(weights) - offset).astype(int) + 1
            chosen = jnp.cumsum(jnp.zeros(n, int).at[ends].add(1, mode="drop"))
            return particles[jnp.minimum(chosen, n - 1)], uniform

        def step(state, given):
            (particles, weights), (observed, shock, offset) = state, given
            particles = phi * particles + sigma * shock
            weights *= jnp.exp(-0.5 * (particles + observed**2 * jnp.exp(-particles)))
            total = weights.sum()
            weights /= total
            degenerate = 1 / (weights @ weights) < 0.7 * n
            state = jax.lax.cond(
                degenerate, resample, lambda p, w, _: (p, w), particles, weights, offset
            )
            return state, (weights @ particles, total)

        start = (jnp.zeros(n), uniform)
        _, (estimate, totals) = jax.lax.scan(step, start, (returns, noise, offsets))
        return estimate, jnp.log(totals / math.sqrt(2 * math.pi)).sum()

    return track
