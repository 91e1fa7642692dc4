"""Contrast-limited histogram equalisation of the brightness of an 8-bit colour image."""

import numpy as np


def run(image: np.ndarray, clip: float) -> np.ndarray:
    rgb = image.astype(np.int32)
    luma = (77 * rgb[..., 0] + 150 * rgb[..., 1] + 29 * rgb[..., 2]) >> 8
    histogram = np.bincount(luma.ravel(), minlength=256)
    limit = int(clip * luma.size / 256)
    excess = np.maximum(histogram - limit, 0).sum()
    cumulative = np.cumsum(np.minimum(histogram, limit) + excess // 256)
    table = (255 * cumulative // cumulative[-1]).astype(np.int32)
    shift = table[luma] - luma
    return np.clip(rgb + shift[..., np.newaxis], 0, 255).astype(np.uint8)


def inputs(size: str) -> tuple:
    shape = {"small": (64, 64, 3), "large": (1500, 2000, 3)}[size]
    return np.random.default_rng(0).normal(110, 25, shape).clip(0, 255).astype(np.uint8), 3.0


def numba_version():
    from numba import njit, prange

    parts = 4

    @njit
    def count_row(histogram, luma, row):
        for j in range(len(luma)):
            luma[j] = (77 * row[3 * j] + 150 * row[3 * j + 1] + 29 * row[3 * j + 2]) >> 8
        for j in range(len(luma)):
            histogram[luma[j]] += 1

    @njit
    def shift_table(histograms, limit):
        histogram = histograms.sum(axis=0)
        excess = np.maximum(histogram - limit, 0).sum()
        cumulative = np.cumsum(np.minimum(histogram, limit) + excess // 256)
        return (255 * cumulative // cumulative[-1] - np.arange(256)).astype(np.int16)

    @njit
    def shift_row(out, row, luma, table, shift):
        for j in range(len(luma)):
            shift[3 * j] = shift[3 * j + 1] = shift[3 * j + 2] = table[luma[j]]
        for j in range(len(row)):
            out[j] = min(max(np.int16(row[j] + shift[j]), np.int16(0)), np.int16(255))

    def equalise(image, clip):
        height, width, _ = image.shape
        rows = image.reshape(height, 3 * width)
        luma, out = np.empty((height, width), np.uint8), np.empty_like(rows)
        histograms = np.zeros((parts, 256), np.int64)
        for p in prange(parts):
            for i in range(p * height // parts, (p + 1) * height // parts):
                count_row(histograms[p], luma[i], rows[i])
        table = shift_table(histograms, int(clip * luma.size / 256))
        for p in prange(parts):
            shift = np.empty(3 * width, np.int16)
            for i in range(p * height // parts, (p + 1) * height // parts):
                shift_row(out[i], rows[i], luma[i], table, shift)
        return out.reshape(image.shape)

    return {"serial": njit(equalise), "parallel": njit(equalise, parallel=True)}


def jax_version():
    return None
