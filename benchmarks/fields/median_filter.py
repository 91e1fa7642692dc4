"""Despeckling of a float32 image: pixels far from their 3 x 3 median are replaced by it."""

import numpy as np


def run(image: np.ndarray, threshold: float) -> np.ndarray:
    height, width = image.shape
    padded = np.pad(image, 1, mode="edge")
    shifted = [padded[i : i + height, j : j + width] for i in range(3) for j in range(3)]
    median = np.median(np.stack(shifted), axis=0)
    return np.where(np.abs(image - median) > threshold, median, image)


def inputs(size: str) -> tuple:
    shape = {"small": (64, 64), "large": (1500, 2000)}[size]
    rng = np.random.default_rng(0)
    image = rng.normal(0.5, 0.05, shape).astype(np.float32)
    image[rng.random(shape) < 0.05] = 1.0
    return image, 0.125


def numba_version():
    from numba import njit, prange

    @njit
    def middle(a, b, c):
        return max(min(a, b), min(max(a, b), c))

    @njit
    def filter_row(out, above, row, below, threshold):
        """Selects the median from sorted columns, which neighbouring windows share."""
        n = len(row)
        work = np.empty((3, n + 2), np.float32)
        low, mid, high = work[0], work[1], work[2]
        for j in range(n):
            a, b, c = above[j], row[j], below[j]
            low[j + 1], mid[j + 1], high[j + 1] = min(a, b, c), middle(a, b, c), max(a, b, c)
        for k in range(3):
            work[k, 0], work[k, n + 1] = work[k, 1], work[k, n]
        for j in range(n):
            median = middle(
                max(low[j], low[j + 1], low[j + 2]),
                middle(mid[j], mid[j + 1], mid[j + 2]),
                min(high[j], high[j + 1], high[j + 2]),
            )
            out[j] = median if abs(row[j] - median) > threshold else row[j]

    def despeckle(image, threshold):
        out, last = np.empty_like(image), len(image) - 1
        for row in prange(len(image)):
            i = np.int64(row)
            above, below = image[max(i - 1, 0)], image[min(i + 1, last)]
            filter_row(out[i], above, image[i], below, np.float32(threshold))
        return out

    return {"serial": njit(despeckle), "parallel": njit(despeckle, parallel=True)}


def jax_version():
    return None
