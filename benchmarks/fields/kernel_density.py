"""A float32 Gaussian kernel density estimate of weighted samples, with Scott's bandwidths."""

import math

import numpy as np


def run(samples: np.ndarray, weights: np.ndarray, queries: np.ndarray) -> np.ndarray:
    n, dim = samples.shape
    bandwidth = samples.std(axis=0) * n ** (-1 / (dim + 4))
    z = (queries[:, None, :] - samples[None, :, :]) / bandwidth
    kernel = np.exp(-0.5 * np.sum(z * z, axis=2))
    return kernel @ weights / (weights.sum() * np.prod(bandwidth) * (2 * math.pi) ** (dim / 2))


def inputs(size: str) -> tuple:
    n, m = {"small": (128, 64), "large": (4000, 2000)}[size]
    rng = np.random.default_rng(0)
    samples, queries = rng.uniform([0, 0], [4, 1], (n, 2)), rng.uniform([0, 0], [4, 1], (m, 2))
    return tuple(x.astype(np.float32) for x in (samples, rng.uniform(0.5, 2, n), queries))


def numba_version():
    from numba import njit, prange

    @njit
    def rescale(samples):
        n, dim = samples.shape
        columns, inverse = samples.T.copy(), np.empty(dim, np.float32)
        for d in range(dim):
            inverse[d] = n ** (1 / (dim + 4)) / columns[d].std()
            columns[d] *= inverse[d]
        return columns, inverse

    @njit
    def kernel_sum(query, columns, inverse, weights):
        exponent, total = np.zeros(len(weights), np.float32), np.float32(0)
        for d in range(len(query)):
            centre, column = query[d] * inverse[d], columns[d]
            for j in range(len(column)):
                exponent[j] -= np.float32(0.5) * (centre - column[j]) * (centre - column[j])
        for j in range(len(weights)):
            total += weights[j] * np.exp(exponent[j])
        return total

    def density(samples, weights, queries):
        columns, inverse = rescale(samples)
        scale = inverse.prod() / (weights.sum() * (2 * math.pi) ** (len(inverse) / 2))
        out = np.empty(len(queries), np.float32)
        for i in prange(len(queries)):
            out[i] = scale * kernel_sum(queries[i], columns, inverse, weights)
        return out

    return {"serial": njit(density), "parallel": njit(density, parallel=True)}


def jax_version():
    import jax
    import jax.numpy as jnp

    def density_with(over_queries):
        def density(samples, weights, queries):
            n, dim = samples.shape
            bandwidth = samples.std(axis=0) * n ** (-1 / (dim + 4))
            columns = (samples / bandwidth).T

            def at(query):
                squared = sum((query[d] - columns[d]) ** 2 for d in range(dim))
                return jnp.exp(-0.5 * squared) @ weights

            norm = weights.sum() * bandwidth.prod() * (2 * math.pi) ** (dim / 2)
            return over_queries(at, queries / bandwidth) / norm

        return jax.jit(density)

    return {
        "vmap": density_with(lambda f, queries: jax.vmap(f)(queries)),
        "batched": density_with(lambda f, queries: jax.lax.map(f, queries, batch_size=50)),
    }
