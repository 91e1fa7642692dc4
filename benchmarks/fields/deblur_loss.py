"""The gradient of a deconvolution loss: a filter of shifted slices and a total-variation prior."""

import numpy as np

GRAD = (0, 1)


def loss(xp, image, kernel, seen):
    height, width = seen.shape
    blurred = xp.zeros_like(seen)
    for i in range(kernel.shape[0]):
        for j in range(kernel.shape[1]):
            blurred += kernel[i, j] * image[i : i + height, j : j + width]
    dx, dy = image[1:, 1:] - image[1:, :-1], image[1:, 1:] - image[:-1, 1:]
    return xp.sum((blurred - seen) ** 2) + 0.1 * xp.sum(xp.sqrt(dx**2 + dy**2 + 1e-3))


def run(image: np.ndarray, kernel: np.ndarray, seen: np.ndarray) -> float:
    return loss(np, image, kernel, seen)


def inputs(size: str) -> tuple:
    n = {"small": 40, "large": 700}[size]
    rng = np.random.default_rng(0)
    return rng.random((n + 2, n + 2)), rng.dirichlet(np.ones(9)).reshape(3, 3), rng.random((n, n))


def numba_version():
    return None


def jax_version():
    import jax
    import jax.numpy as jnp

    return jax.jit(jax.grad(lambda *args: loss(jnp, *args), argnums=GRAD))
