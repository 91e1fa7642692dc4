"""The gradient of the soft dynamic time warping distance between two series, cell by cell."""

import math

import numpy as np

GRAD = (0,)


def run(x: np.ndarray, y: np.ndarray, gamma: float) -> float:
    cost = ((x[:, None, :] - y[None, :, :]) ** 2).sum(axis=2)
    n, m = cost.shape
    table = np.full((n + 1, m + 1), 1e10)
    table[0, 0] = 0.0
    for i in range(1, n + 1):
        for j in range(1, m + 1):
            a, b, c = table[i - 1, j - 1], table[i - 1, j], table[i, j - 1]
            low = min(a, b, c)
            total = math.exp((low - a) / gamma) + math.exp((low - b) / gamma)
            total += math.exp((low - c) / gamma)
            table[i, j] = cost[i - 1, j - 1] + low - gamma * math.log(total)
    return table[n, m]


def inputs(size: str) -> tuple:
    n, m = {"small": (20, 24), "large": (300, 350)}[size]
    rng = np.random.default_rng(0)
    x, y = (rng.normal(0, 0.2, (length, 3)).cumsum(axis=0) for length in (n, m))
    return x, y, 0.5


def numba_version():
    return None


def jax_version():
    import jax
    import jax.numpy as jnp

    def distance(x, y, gamma):
        """A scan over antidiagonals, whose cells are independent."""
        n, m, far = len(x), len(y), 1e10
        cost = sum((x[:, k, None] - y[:, k]) ** 2 for k in range(x.shape[1]))
        padded = jnp.pad(cost, ((0, 0), (0, n)), constant_values=far)
        skewed = padded.ravel()[:-n].reshape(n, n + m - 1).T

        def step(state, costs):
            before, last = state
            a, b, c = before[:-1], last[:-1], last[1:]
            low = jax.lax.stop_gradient(jnp.minimum(jnp.minimum(a, b), c))
            total = sum(jnp.exp((low - value) / gamma) for value in (a, b, c))
            new = costs + low - gamma * jnp.log(total)
            return (last, jnp.pad(new, (1, 0), constant_values=far)), None

        edge = jnp.full(n + 1, far)
        (_, last), _ = jax.lax.scan(step, (edge.at[0].set(0.0), edge), skewed)
        return last[-1]

    return jax.jit(jax.grad(distance, argnums=GRAD))
