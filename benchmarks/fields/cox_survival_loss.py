"""The gradient of the penalised partial likelihood of a Cox model, with Breslow's rule for ties."""

import numpy as np

GRAD = (0,)


def run(beta: np.ndarray, covariates: np.ndarray, days: np.ndarray, died: np.ndarray) -> float:
    # The patients are sorted by `days`, so those at risk at any time are a tail of the list.
    score = covariates @ beta
    score = score - score.max()
    at_risk = np.cumsum(np.exp(score)[::-1])[::-1]
    first_tied = np.searchsorted(days, days)
    log_likelihood = np.sum((score - np.log(at_risk[first_tied]))[died])
    return -log_likelihood / died.sum() + 0.01 * beta @ beta


def inputs(size: str) -> tuple:
    patients, features = {"small": (500, 8), "large": (100_000, 24)}[size]
    rng = np.random.default_rng(0)
    days = np.sort(np.ceil(rng.exponential(700, patients)))
    covariates = rng.standard_normal((patients, features))
    return rng.normal(0, 0.2, features), covariates, days, rng.random(patients) < 0.6


def numba_version():
    return None


def jax_version():
    import jax
    import jax.numpy as jnp

    def by_search(days):
        return jnp.searchsorted(days, days)

    def by_runs(days):
        fresh = jnp.concatenate([jnp.array([True]), days[1:] != days[:-1]])
        return jax.lax.cummax(jnp.where(fresh, jnp.arange(len(days), dtype=jnp.int32), 0))

    def gradient_with(first_tied):
        def loss(beta, covariates, days, died):
            score = covariates @ beta
            score -= jax.lax.stop_gradient(score.max())
            at_risk = jax.lax.cumsum(jnp.exp(score), reverse=True)
            terms = score - jnp.log(at_risk[first_tied(days)])
            return -jnp.sum(jnp.where(died, terms, 0)) / died.sum() + 0.01 * beta @ beta

        return jax.jit(jax.grad(loss, argnums=GRAD))

    return {"search": gradient_with(by_search), "runs": gradient_with(by_runs)}
