"""A convolutional layer in float32: a window of slices for each output pixel, then a ReLU."""

import numpy as np


def run(images: np.ndarray, weights: np.ndarray, bias: np.ndarray) -> np.ndarray:
    k = weights.shape[0]
    batch, height, width, _ = images.shape
    out = np.empty((batch, height - k + 1, width - k + 1, weights.shape[3]), dtype=np.float32)
    for i in range(height - k + 1):
        for j in range(width - k + 1):
            window = images[:, i : i + k, j : j + k, :, np.newaxis]
            out[:, i, j, :] = np.sum(window * weights[np.newaxis], axis=(1, 2, 3))
    return np.maximum(out + bias, 0)


def inputs(size: str) -> tuple:
    batch, side, channels, filters = {"small": (2, 12, 3, 16), "large": (8, 40, 20, 32)}[size]
    rng = np.random.default_rng(0)
    shapes = (batch, side, side, channels), (3, 3, channels, filters), (filters,)
    return tuple(rng.standard_normal(shape, dtype=np.float32) for shape in shapes)


def numba_version():
    from numba import njit, prange

    def layer(images, weights, bias):
        k, _, channels, filters = weights.shape
        batch, height, width, _ = images.shape
        out = np.zeros((batch, height - k + 1, width - k + 1, filters), dtype=np.float32)
        for n in prange(batch):
            for i in range(height - k + 1):
                for j in range(width - k + 1):
                    total = out[n, i, j]
                    for di in range(k):
                        for dj in range(k):
                            for c in range(channels):
                                pixel, row = images[n, i + di, j + dj, c], weights[di, dj, c]
                                for f in range(filters):
                                    total[f] += pixel * row[f]
                    for f in range(filters):
                        total[f] = max(total[f] + bias[f], np.float32(0))
        return out

    return {"serial": njit(layer), "parallel": njit(layer, parallel=True)}


def jax_version():
    import jax

    def layer(images, weights, bias):
        layout = ("NHWC", "HWIO", "NHWC")
        out = jax.lax.conv_general_dilated(
            images, weights, (1, 1), "VALID", dimension_numbers=layout
        )
        return jax.nn.relu(out + bias)

    return jax.jit(layer)
