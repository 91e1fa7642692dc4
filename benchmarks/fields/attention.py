"""Causal multi-head attention in float32, with batched matrix products."""

import numpy as np


def run(q: np.ndarray, k: np.ndarray, v: np.ndarray) -> np.ndarray:
    length, depth = q.shape[-2:]
    scores = q @ k.swapaxes(-1, -2) / depth**0.5
    scores = np.where(np.tril(np.ones((length, length), dtype=bool)), scores, -np.inf)
    weights = np.exp(scores - scores.max(axis=-1, keepdims=True))
    return (weights / weights.sum(axis=-1, keepdims=True)) @ v


def inputs(size: str) -> tuple:
    shape = {"small": (1, 4, 32, 16), "large": (4, 8, 256, 64)}[size]
    rng = np.random.default_rng(0)
    return tuple(rng.standard_normal(shape, dtype=np.float32) for _ in range(3))


def numba_version():
    from numba import njit

    @njit
    def attend(q, k, v):
        batch, heads, length, depth = q.shape
        out, scale = np.empty_like(q), np.float32(depth**0.5)
        for b in range(batch):
            for h in range(heads):
                scores = q[b, h] @ k[b, h].T
                for i in range(length):
                    row = scores[i, : i + 1]
                    peak, total = row.max(), np.float32(0)
                    for j in range(row.size):
                        row[j] = np.exp((row[j] - peak) / scale)
                        total += row[j]
                    for j in range(row.size):
                        row[j] /= total
                    scores[i, i + 1 :] = 0
                np.dot(scores, v[b, h], out[b, h])
        return out

    return attend


def jax_version():
    import jax
    import jax.numpy as jnp

    def attend(q, k, v):
        length, depth = q.shape[-2:]
        scores = q @ k.swapaxes(-1, -2) / depth**0.5
        return jax.nn.softmax(jnp.where(np.tri(length, dtype=bool), scores, -jnp.inf)) @ v

    return jax.jit(attend)
