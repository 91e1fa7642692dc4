"""The gradient of the negative log-likelihood of a linear-chain CRF over a batch of sentences."""

import numpy as np

GRAD = (0, 1)


def logsumexp(a: np.ndarray, axis: int) -> np.ndarray:
    m = np.max(a, axis=axis, keepdims=True)
    return np.log(np.sum(np.exp(a - m), axis=axis)) + m.squeeze(axis)


def run(
    emissions: np.ndarray, transitions: np.ndarray, tags: np.ndarray, lengths: np.ndarray
) -> float:
    total = 0.0
    for b, n in enumerate(lengths):
        e, y = emissions[b, :n], tags[b, :n]
        gold = e[np.arange(n), y].sum() + transitions[y[:-1], y[1:]].sum()
        alpha = e[0]
        for t in range(1, n):
            alpha = logsumexp(alpha[:, None] + transitions, axis=0) + e[t]
        total += logsumexp(alpha, axis=0) - gold
    return total / len(lengths)


def inputs(size: str) -> tuple:
    batch, words, tags = {"small": (4, 12, 6), "large": (64, 80, 20)}[size]
    rng = np.random.default_rng(0)
    return (
        rng.normal(size=(batch, words, tags)),
        rng.normal(size=(tags, tags)),
        rng.integers(0, tags, (batch, words)),
        rng.integers(3 * words // 4, words + 1, batch),
    )


def numba_version():
    return None


def jax_version():
    import jax
    import jax.numpy as jnp
    from jax.nn import logsumexp

    def make(remat):
        def loss(emissions, transitions, tags, lengths):
            mask = jnp.arange(emissions.shape[1]) < lengths[:, None]
            emitted = jnp.take_along_axis(emissions, tags[..., None], 2)[..., 0] * mask
            gold = emitted.sum() + (transitions[tags[:, :-1], tags[:, 1:]] * mask[:, 1:]).sum()

            def step(alpha, word):
                emission, present = word
                advanced = logsumexp(alpha[:, :, None] + transitions, 1) + emission
                return jnp.where(present[:, None], advanced, alpha), None

            alpha, _ = jax.lax.scan(
                jax.checkpoint(step, prevent_cse=False) if remat else step,
                emissions[:, 0],
                (emissions.swapaxes(0, 1)[1:], mask.T[1:]),
            )
            return (logsumexp(alpha, 1).sum() - gold) / len(lengths)

        return jax.jit(jax.grad(loss, argnums=GRAD))

    return {"stored": make(False), "remat": make(True)}
