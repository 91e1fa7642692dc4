"""A 2-D filter as a sum of shifted slices of the padded image."""

import numpy as np


def run(image: np.ndarray, kernel: np.ndarray) -> np.ndarray:
    height, width = image.shape
    padded = np.pad(image, kernel.shape[0] // 2, mode="edge")
    out = np.zeros_like(image)
    for i in range(kernel.shape[0]):
        for j in range(kernel.shape[1]):
            out += kernel[i, j] * padded[i : i + height, j : j + width]
    return out


def inputs(size: str) -> tuple:
    shape = {"small": (48, 60), "large": (1080, 1400)}[size]
    rng = np.random.default_rng(0)
    return rng.random(shape), rng.dirichlet(np.ones(25)).reshape(5, 5)


def numba_version():
    from numba import njit, prange

    def convolve(image, kernel):
        height, width = image.shape
        half = kernel.shape[0] // 2
        padded = np.empty((height + 2 * half, width + 2 * half))
        for y in prange(height + 2 * half):
            row, wide = image[min(max(np.int64(y) - half, 0), height - 1)], padded[y]
            middle = wide[half:]
            for x in range(width):
                middle[x] = row[x]
            for x in range(half):
                wide[x], middle[width + x] = row[0], row[-1]
        out = np.empty_like(image)
        for y in prange(height):
            total = out[y]
            total[:] = 0.0
            for i in range(kernel.shape[0]):
                for j in range(kernel.shape[1]):
                    weight, shifted = kernel[i, j], padded[y + i, j:]
                    for x in range(width):
                        total[x] += weight * shifted[x]
        return out

    return {"serial": njit(convolve), "parallel": njit(convolve, parallel=True)}


def jax_version():
    import jax
    import jax.numpy as jnp

    def convolve(image, kernel):
        height, width = image.shape
        padded = jnp.pad(image, kernel.shape[0] // 2, mode="edge")
        taps = np.ndindex(kernel.shape)
        return sum(kernel[i, j] * padded[i : i + height, j : j + width] for i, j in taps)

    return jax.jit(convolve)
