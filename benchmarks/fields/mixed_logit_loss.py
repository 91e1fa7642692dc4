"""Simulated log-likelihood of a panel mixed logit model of travel mode choice."""

import numpy as np

GRAD = (0, 1, 2)


def run(
    mean: np.ndarray,
    spread: np.ndarray,
    constants: np.ndarray,
    attributes: np.ndarray,
    available: np.ndarray,
    chosen: np.ndarray,
    draws: np.ndarray,
) -> float:
    taste = mean + spread * draws  # person, draw, attribute
    taste[:, :, 0] = -np.exp(taste[:, :, 0])  # everybody dislikes cost
    utility = np.einsum("ntjk,nrk->ntjr", attributes, taste) + constants[:, None]
    weight = np.exp(utility - utility.max(axis=2, keepdims=True)) * available[..., None]
    probability = weight / weight.sum(axis=2, keepdims=True)
    of_choice = np.take_along_axis(probability, chosen[:, :, None, None], axis=2)[:, :, 0]
    return -np.sum(np.log(of_choice.prod(axis=1).mean(axis=1)))


def inputs(size: str) -> tuple:
    people, tasks, draws = {"small": (10, 4, 16), "large": (300, 8, 100)}[size]
    rng = np.random.default_rng(0)
    attributes = rng.standard_normal((people, tasks, 4, 5))
    available = rng.random((people, tasks, 4)) < 0.85
    available[:, :, 0] = True
    chosen = np.where(available, rng.gumbel(size=available.shape) - attributes[..., 0], -np.inf)
    parameters = rng.normal(0, 0.4, 5), rng.uniform(0.2, 0.6, 5), rng.normal(0, 0.3, 4)
    normals = rng.standard_normal((people, draws, 5))
    return *parameters, attributes, available, chosen.argmax(axis=2), normals


def numba_version():
    return None


def jax_version():
    import jax
    import jax.numpy as jnp

    def loss(mean, spread, constants, attributes, available, chosen, draws, unrolled):
        taste = mean + spread * draws
        taste = jnp.concatenate([-jnp.exp(taste[:, :, :1]), taste[:, :, 1:]], axis=2)
        utility = jnp.einsum("ntjk,nrk->ntjr", attributes, taste) + constants[:, None]
        picked = (chosen[:, :, None] == jnp.arange(len(constants)))[..., None]

        def total(x):
            return sum(jnp.unstack(x, axis=2)) if unrolled else x.sum(axis=2)

        utility -= jax.lax.stop_gradient(utility.max(axis=2, keepdims=True))
        weight = jnp.exp(utility) * available[..., None]
        of_choice = total(jnp.where(picked, weight, 0.0)) / total(weight)
        first, *others = jnp.unstack(of_choice, axis=1)
        for other in others:
            first *= other
        return -jnp.sum(jnp.log(first.mean(axis=1)))

    def gradient(unrolled):
        return jax.jit(jax.grad(lambda *args: loss(*args, unrolled), argnums=GRAD))

    def in_batches(*args):
        """Twenty people at a time stay in the cache."""

        def person(data):
            one = [x[None] for x in data]
            return jax.grad(loss, argnums=GRAD)(*args[:3], *one, True)

        return tuple(g.sum(axis=0) for g in jax.lax.map(person, args[3:], batch_size=20))

    return {"reduced": gradient(False), "unrolled": gradient(True), "batches": jax.jit(in_batches)}
