"""Sobel edges of a colour photograph in bytes, with the weak ones masked out."""

import numpy as np


def run(photo: np.ndarray, threshold: float) -> tuple:
    g = 0.299 * photo[:, :, 0] + 0.587 * photo[:, :, 1] + 0.114 * photo[:, :, 2]
    gx = (g[:-2, 2:] + 2 * g[1:-1, 2:] + g[2:, 2:]) - (g[:-2, :-2] + 2 * g[1:-1, :-2] + g[2:, :-2])
    gy = (g[2:, :-2] + 2 * g[2:, 1:-1] + g[2:, 2:]) - (g[:-2, :-2] + 2 * g[:-2, 1:-1] + g[:-2, 2:])
    strength = np.sqrt(gx**2 + gy**2)
    strength[strength < threshold] = 0
    return np.clip(strength, 0, 255).astype(np.uint8), strength[strength > 0].mean()


def inputs(size: str) -> tuple:
    shape = {"small": (64, 80, 3), "large": (1200, 1600, 3)}[size]
    return np.random.default_rng(0).integers(0, 256, shape, dtype=np.uint8), 150.0


def numba_version():
    from numba import njit, prange

    def detect(photo, threshold):
        height, width, _ = photo.shape
        g = np.empty((height, width))
        for i in prange(height):
            rgb, grey = photo[i].reshape(-1), g[i]
            for j in range(width):
                grey[j] = 0.299 * rgb[3 * j] + 0.587 * rgb[3 * j + 1] + 0.114 * rgb[3 * j + 2]
        out = np.empty((height - 2, width - 2), np.uint8)
        total, count = 0.0, 0
        for i in prange(height - 2):
            a, b, c, row, kept = g[i], g[i + 1], g[i + 2], out[i], np.empty(width - 2)
            for j in range(width - 2):
                gx = (a[j + 2] + 2 * b[j + 2] + c[j + 2]) - (a[j] + 2 * b[j] + c[j])
                gy = (c[j] + 2 * c[j + 1] + c[j + 2]) - (a[j] + 2 * a[j + 1] + a[j + 2])
                strength = np.sqrt(gx**2 + gy**2)
                kept[j] = 0.0 if strength < threshold else strength
                row[j] = np.uint8(min(kept[j], 255.0))
            for j in range(width - 2):
                total += kept[j]
                count += kept[j] > 0
        return out, total / count

    return {"serial": njit(detect), "parallel": njit(detect, parallel=True)}


def jax_version():
    return None
