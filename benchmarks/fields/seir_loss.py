"""The gradient of the Poisson misfit of a regional SEIR epidemic model to daily case counts."""

import numpy as np

GRAD = (0, 1, 2)


def run(
    beta: np.ndarray,
    onset: float,
    recovery: float,
    travel: np.ndarray,
    population: np.ndarray,
    cases: np.ndarray,
) -> float:
    substeps = 4
    dt = 1 / substeps
    exposed = np.full(len(population), 20.0)
    infectious = np.full(len(population), 10.0)
    susceptible = population - exposed - infectious
    loss = 0.0
    for day in range(len(cases)):
        expected = np.zeros(len(population))
        for _ in range(substeps):
            force = beta[day // 7] * (travel @ (infectious / population))
            infections = susceptible * (1 - np.exp(-force * dt))
            onsets = onset * dt * exposed
            susceptible -= infections
            exposed += infections - onsets
            infectious += onsets - recovery * dt * infectious
            expected += onsets
        loss += np.sum(expected - cases[day] * np.log(expected))
    return loss + 10 * np.sum(np.diff(beta, axis=0) ** 2)


def inputs(size: str) -> tuple:
    weeks, regions = {"small": (4, 8), "large": (52, 100)}[size]
    rng = np.random.default_rng(0)
    travel = 0.9 * np.eye(regions) + 0.1 * rng.dirichlet(np.ones(regions), regions)
    cases = rng.poisson(20, (7 * weeks, regions)).astype(float)
    beta = rng.uniform(0.15, 0.3, (weeks, regions))
    return beta, 0.25, 0.18, travel, rng.uniform(5e4, 5e5, regions), cases


def numba_version():
    return None


def jax_version():
    import jax
    import jax.numpy as jnp

    def loss(beta, onset, recovery, travel, population, cases):
        dt, mixing = 0.25, travel / population

        def day(state, rate):
            susceptible, exposed, infectious = state
            expected = 0.0
            for _ in range(4):
                infections = susceptible * (1 - jnp.exp(-rate * (mixing @ infectious) * dt))
                onsets = onset * dt * exposed
                susceptible -= infections
                exposed += infections - onsets
                infectious += onsets - recovery * dt * infectious
                expected += onsets
            return (susceptible, exposed, infectious), expected

        ones = jnp.ones_like(population)
        start = (population - 30, 20 * ones, 10 * ones)
        _, expected = jax.lax.scan(day, start, jnp.repeat(beta, 7, axis=0))
        roughness = jnp.sum(jnp.diff(beta, axis=0) ** 2)
        return jnp.sum(expected - cases * jnp.log(expected)) + 10 * roughness

    return jax.jit(jax.grad(loss, argnums=GRAD))
