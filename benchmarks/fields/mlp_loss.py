"""The gradient of the cross-entropy of a float32 MLP with two hidden GELU layers."""

import numpy as np

GRAD = (0, 1, 2, 3, 4, 5)


def gelu(x: np.ndarray) -> np.ndarray:
    return 0.5 * x * (1 + np.tanh(0.7978845608 * (x + 0.044715 * x**3)))


def run(
    w1: np.ndarray,
    b1: np.ndarray,
    w2: np.ndarray,
    b2: np.ndarray,
    w3: np.ndarray,
    b3: np.ndarray,
    x: np.ndarray,
    labels: np.ndarray,
) -> float:
    h = gelu(x @ w1 + b1)
    h = gelu(h @ w2 + b2)
    logits = h @ w3 + b3
    logits = logits - logits.max(axis=1, keepdims=True)
    logp = logits - np.log(np.exp(logits).sum(axis=1, keepdims=True))
    decay = sum(np.sum(w**2) for w in (w1, w2, w3))
    return -logp[np.arange(len(labels)), labels].mean() + 1e-4 * decay


def inputs(size: str) -> tuple:
    batch, features, hidden = {"small": (32, 16, 32), "large": (2048, 128, 256)}[size]
    rng = np.random.default_rng(0)
    shapes = (features, hidden), (hidden,), (hidden, hidden), (hidden,), (hidden, 10), (10,)
    params = [(rng.normal(size=shape) / shape[0] ** 0.5).astype(np.float32) for shape in shapes]
    x = rng.normal(size=(batch, features)).astype(np.float32)
    return *params, x, rng.integers(0, 10, batch)


def numba_version():
    return None


def jax_version():
    import jax
    import jax.numpy as jnp

    def loss(w1, b1, w2, b2, w3, b3, x, labels):
        hidden = jax.nn.gelu(jax.nn.gelu(x @ w1 + b1) @ w2 + b2)
        logp = jax.nn.log_softmax(hidden @ w3 + b3)
        entropy = -jnp.take_along_axis(logp, labels[:, None], 1).mean()
        return entropy + 1e-4 * sum(jnp.sum(w**2) for w in (w1, w2, w3))

    return jax.jit(jax.grad(loss, argnums=GRAD))
