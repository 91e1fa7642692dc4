"""Float32 red-black SOR for the potential around electrodes, on checkerboard masks."""

import numpy as np


def run(voltage: np.ndarray, fixed: np.ndarray, omega: float, sweeps: int) -> np.ndarray:
    phi = voltage.copy()
    inner = phi[1:-1, 1:-1]
    rows, columns = np.indices(inner.shape)
    red = (rows + columns) % 2 == 0
    free = ~fixed[1:-1, 1:-1]
    for _ in range(sweeps):
        for colour in (red & free, ~red & free):
            mean = 0.25 * (phi[2:, 1:-1] + phi[:-2, 1:-1] + phi[1:-1, 2:] + phi[1:-1, :-2])
            inner[colour] += omega * (mean[colour] - inner[colour])
    return phi


def inputs(size: str) -> tuple:
    n, sweeps = {"small": (40, 20), "large": (512, 60)}[size]
    voltage = np.random.default_rng(0).uniform(4, 6, (n, n)).astype(np.float32)
    fixed = np.zeros((n, n), dtype=bool)
    for row, level in ((n // 3, 10.0), (2 * n // 3, 1.0)):
        voltage[row, n // 4 : -n // 4], fixed[row, n // 4 : -n // 4] = level, True
    return voltage, fixed, 1.7, sweeps


def numba_version():
    from numba import njit, prange

    @njit
    def relax_row(row, weight, above, beside, below, start, stop, shift):
        row, weight, above, below = row[start:stop], weight[start:], above[start:], below[start:]
        left, right = beside[start + shift - 1 :], beside[start + shift :]
        for j in range(len(row)):
            mean = np.float32(0.25) * (below[j] + above[j] + right[j] + left[j])
            row[j] += weight[j] * (mean - row[j])

    def relax(voltage, fixed, omega, sweeps):
        """Each colour is packed into an array of its own, so the updates are contiguous."""
        n, m = voltage.shape
        phi = np.empty((2, n, (m + 1) // 2), np.float32)
        weight, out = np.empty_like(phi), np.empty_like(voltage)
        for i in range(n):
            for j in range(m):
                phi[(i + j) & 1, i, j >> 1] = voltage[i, j]
                weight[(i + j) & 1, i, j >> 1] = 0.0 if fixed[i, j] else omega
        for half in range(2 * sweeps):
            colour = half & 1
            own, other, weights = phi[colour], phi[1 - colour], weight[colour]
            for k in prange(n - 2):
                i = np.int64(k) + 1
                shift = (i + colour) & 1
                start, stop = 1 - shift, (m - shift) // 2
                relax_row(
                    own[i], weights[i], other[i - 1], other[i], other[i + 1], start, stop, shift
                )
        for i in range(n):
            for j in range(m):
                out[i, j] = phi[(i + j) & 1, i, j >> 1]
        return out

    return {"serial": njit(relax), "parallel": njit(relax, parallel=True)}


def jax_version():
    return None
