"""The gradient of a squared error through multi-head attention in float32."""

import numpy as np

GRAD = (0, 1, 2)


def loss(xp, q, k, v, target):
    scores = xp.einsum("hid,hjd->hij", q, k) / q.shape[-1] ** 0.5
    weights = xp.exp(scores - scores.max(axis=-1, keepdims=True))
    weights = weights / weights.sum(axis=-1, keepdims=True)
    return xp.sum((xp.einsum("hij,hjd->hid", weights, v) - target) ** 2)


def run(q: np.ndarray, k: np.ndarray, v: np.ndarray, target: np.ndarray) -> float:
    return loss(np, q, k, v, target)


def inputs(size: str) -> tuple:
    shape = {"small": (4, 32, 16), "large": (8, 256, 48)}[size]
    rng = np.random.default_rng(0)
    return tuple(rng.standard_normal(shape, dtype=np.float32) for _ in range(4))


def numba_version():
    return None


def jax_version():
    import jax
    import jax.numpy as jnp

    return jax.jit(jax.grad(lambda *args: loss(jnp, *args), argnums=GRAD))
