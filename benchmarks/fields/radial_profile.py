"""The mean and the peak of a detector's readings in rings, by histograms and `maximum.at`."""

import numpy as np


def run(x: np.ndarray, y: np.ndarray, signal: np.ndarray, rings: int) -> tuple:
    radius = np.sqrt(x**2 + y**2)
    counts, _ = np.histogram(radius, rings, range=(0.0, 1.5))
    totals, _ = np.histogram(radius, rings, range=(0.0, 1.5), weights=signal)
    peaks = np.zeros(rings)
    np.maximum.at(peaks, (radius * (rings / 1.5)).astype(np.int64), signal)
    return totals / np.maximum(counts, 1), peaks


def inputs(size: str) -> tuple:
    n, rings = {"small": (4_000, 50), "large": (2_000_000, 500)}[size]
    rng = np.random.default_rng(0)
    return rng.uniform(-1, 1, n), rng.uniform(-1, 1, n), rng.random(n), rings


def numba_version():
    from numba import njit, prange

    def profile(x, y, signal, rings):
        parts = 1 if x.size < 100_000 else 8
        counts, totals = np.zeros((parts, rings), np.int64), np.zeros((parts, rings))
        peaks = np.zeros((parts, rings))
        for p in prange(parts):
            for i in range(p * x.size // parts, (p + 1) * x.size // parts):
                ring = int(np.sqrt(x[i] ** 2 + y[i] ** 2) * (rings / 1.5))
                counts[p, ring] += 1
                totals[p, ring] += signal[i]
                peaks[p, ring] = max(peaks[p, ring], signal[i])
        mean, peak = np.empty(rings), np.empty(rings)
        for ring in range(rings):
            mean[ring] = totals[:, ring].sum() / max(counts[:, ring].sum(), 1)
            peak[ring] = peaks[:, ring].max()
        return mean, peak

    return {"serial": njit(profile), "parallel": njit(profile, parallel=True)}


def jax_version():
    return None
