"""The gradient of a Gaussian process's negative log marginal likelihood, with an ARD kernel."""

import numpy as np

GRAD = (0, 1, 2)


def run(
    log_scales: np.ndarray, log_amp: np.ndarray, log_noise: np.ndarray, x: np.ndarray, y: np.ndarray
) -> float:
    n = len(y)
    z = x / np.exp(log_scales)
    sq = np.sum((z[:, None, :] - z[None, :, :]) ** 2, axis=2)
    kernel = np.exp(2 * log_amp - 0.5 * sq) + np.exp(2 * log_noise) * np.eye(n)
    chol = np.linalg.cholesky(kernel)
    alpha = np.linalg.solve(chol.T, np.linalg.solve(chol, y))
    return 0.5 * y @ alpha + np.sum(np.log(np.diag(chol))) + 0.5 * n * np.log(2 * np.pi)


def inputs(size: str) -> tuple:
    n = {"small": 24, "large": 400}[size]
    rng = np.random.default_rng(0)
    x = rng.normal(size=(n, 4))
    log_scales = rng.normal(0, 0.2, 4)
    y = np.sin(x.sum(1)) + rng.normal(0, 0.2, n)
    return log_scales, np.array(0.1), np.array(-1.0), x, y


def numba_version():
    return None


def jax_version():
    import jax
    import jax.numpy as jnp

    def loss(log_scales, log_amp, log_noise, x, y):
        z = x / jnp.exp(log_scales)
        n = len(y)
        kernel = jnp.exp(2 * log_amp - 0.5 * ((z[:, None] - z[None]) ** 2).sum(2))
        chol = jnp.linalg.cholesky(kernel + jnp.exp(2 * log_noise) * jnp.eye(n))
        return 0.5 * y @ jax.scipy.linalg.cho_solve((chol, True), y) + jnp.log(jnp.diag(chol)).sum()

    return jax.jit(jax.grad(loss, argnums=GRAD))
