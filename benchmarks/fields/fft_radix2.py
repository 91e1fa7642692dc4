"""A radix-2 Stockham transform of complex numbers, with a whole-array butterfly for each stage."""

import numpy as np


def run(signal: np.ndarray, twiddles: np.ndarray) -> np.ndarray:
    n = len(signal)
    x = signal.reshape(1, n).copy()
    while x.shape[0] < n:
        half = x.shape[1] // 2
        even, odd = x[:, :half], x[:, half:] * twiddles[::half, None]
        x = np.concatenate((even + odd, even - odd))
    return x.ravel()


def inputs(size: str) -> tuple:
    n = {"small": 2**10, "large": 2**18}[size]
    rng = np.random.default_rng(0)
    signal = rng.standard_normal(n) + 1j * rng.standard_normal(n)
    return signal, np.exp(-2j * np.pi * np.arange(n // 2) / n)


def numba_version():
    from numba import njit

    @njit
    def transform(signal, twiddles):
        n = len(signal)
        x, new = signal.copy(), np.empty_like(signal)
        rows = 1
        while rows < n:
            half = n // rows // 2
            for i in range(rows):
                factor, even, odd = twiddles[i * half], x[2 * i * half :], x[(2 * i + 1) * half :]
                top, bottom = new[i * half :], new[(rows + i) * half :]
                for j in range(half):
                    turned = odd[j] * factor
                    top[j], bottom[j] = even[j] + turned, even[j] - turned
            x, new, rows = new, x, 2 * rows
        return x

    return transform


def jax_version():
    return None
