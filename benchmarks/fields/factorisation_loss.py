"""The gradient of a Huber loss of matrix factorisation with biases, on observed ratings."""

import numpy as np

GRAD = (0, 1, 2, 3)


def run(
    p: np.ndarray,
    q: np.ndarray,
    user_bias: np.ndarray,
    item_bias: np.ndarray,
    users: np.ndarray,
    items: np.ndarray,
    ratings: np.ndarray,
    reg: float,
) -> float:
    pu, qi = p[users], q[items]
    predicted = ratings.mean() + user_bias[users] + item_bias[items] + np.einsum("ij,ij->i", pu, qi)
    error = predicted - ratings
    huber = np.where(np.abs(error) < 1, 0.5 * error**2, np.abs(error) - 0.5)
    return huber.mean() + reg * (np.sum(p**2) + np.sum(q**2))


def inputs(size: str) -> tuple:
    users, items, rank, ratings = {"small": (50, 40, 8, 500), "large": (3000, 2000, 32, 100000)}[
        size
    ]
    rng = np.random.default_rng(0)
    shapes = (users, rank), (items, rank), users, items
    params = [rng.normal(0, 0.3, shape) for shape in shapes]
    observed = rng.integers(0, users, ratings), rng.integers(0, items, ratings)
    return *params, *observed, rng.uniform(1, 5, ratings), 1e-4


def numba_version():
    return None


def jax_version():
    import jax
    import jax.numpy as jnp

    def take(x, index):
        return x.at[index].get(mode="promise_in_bounds")

    def loss(p, q, user_bias, item_bias, users, items, ratings, reg):
        baseline = ratings.mean() + take(user_bias, users) + take(item_bias, items)
        error = baseline + (take(p, users) * take(q, items)).sum(1) - ratings
        huber = jnp.where(abs(error) < 1, 0.5 * error**2, abs(error) - 0.5)
        return huber.mean() + reg * (jnp.sum(p**2) + jnp.sum(q**2))

    return jax.jit(jax.grad(loss, argnums=GRAD))
