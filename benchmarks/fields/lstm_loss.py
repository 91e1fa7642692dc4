"""The gradient of the cross-entropy of a float32 LSTM language model with an embedding table."""

import numpy as np

GRAD = (0,)


def sigmoid(x: np.ndarray) -> np.ndarray:
    return 1 / (1 + np.exp(-x))


def run(params: dict, tokens: np.ndarray) -> float:
    steps, batch = tokens.shape
    hidden = len(params["w_out"])
    h = np.zeros((batch, hidden), dtype=np.float32)
    c = np.zeros_like(h)
    loss = 0.0
    for t in range(steps - 1):
        gates = np.hstack([params["embedding"][tokens[t]], h]) @ params["w"] + params["bias"]
        keep, write, read, candidate = np.split(gates, 4, axis=1)
        c = sigmoid(keep) * c + sigmoid(write) * np.tanh(candidate)
        h = sigmoid(read) * np.tanh(c)
        logits = h @ params["w_out"]
        logits = logits - logits.max(axis=1, keepdims=True)
        normaliser = np.log(np.exp(logits).sum(axis=1))
        loss += np.mean(normaliser - logits[np.arange(batch), tokens[t + 1]])
    return loss / (steps - 1)


def inputs(size: str) -> tuple:
    steps, batch, vocabulary, width, hidden = {
        "small": (9, 4, 20, 8, 16),
        "large": (41, 32, 96, 32, 128),
    }[size]
    rng = np.random.default_rng(0)

    def weights(*shape: int) -> np.ndarray:
        return rng.normal(0, shape[0] ** -0.5, shape).astype(np.float32)

    params = {
        "embedding": rng.standard_normal((vocabulary, width), dtype=np.float32),
        "w": weights(width + hidden, 4 * hidden),
        "bias": weights(4 * hidden),
        "w_out": weights(hidden, vocabulary),
    }
    return params, rng.integers(vocabulary, size=(steps, batch))


def numba_version():
    return None


def jax_version():
    import jax
    import jax.numpy as jnp
    from jax.nn import log_softmax, sigmoid

    def loss(params, tokens):
        """Both projections are hoisted out of the scan."""
        w_in, w_rec = jnp.split(params["w"], [params["embedding"].shape[1]])

        def step(state, driven):
            h, c = state
            keep, write, read, candidate = jnp.split(driven + h @ w_rec, 4, axis=1)
            c = sigmoid(keep) * c + sigmoid(write) * jnp.tanh(candidate)
            h = sigmoid(read) * jnp.tanh(c)
            return (h, c), h

        zeros = jnp.zeros((tokens.shape[1], len(w_rec)), jnp.float32)
        driven = params["embedding"][tokens[:-1]] @ w_in + params["bias"]
        _, states = jax.lax.scan(step, (zeros, zeros), driven)
        log_probs = log_softmax(states @ params["w_out"])
        return -jnp.take_along_axis(log_probs, tokens[1:, :, None], axis=2).mean()

    return jax.jit(jax.grad(loss, argnums=GRAD))
