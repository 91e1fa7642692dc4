"""The RMS output of a bank of cascaded biquad filters, vectorised over channels."""

import numpy as np


def run(x: np.ndarray, sos: np.ndarray) -> np.ndarray:
    channels, sections, _ = sos.shape
    z = np.zeros((sections, 2, channels))
    y = np.empty((len(x), channels))
    for t in range(len(x)):
        v = np.full(channels, x[t])
        for s in range(sections):
            b0, b1, b2, a1, a2 = sos[:, s].T
            out = b0 * v + z[s, 0]
            z[s, 0] = b1 * v - a1 * out + z[s, 1]
            z[s, 1] = b2 * v - a2 * out
            v = out
        y[t] = v
    return np.sqrt(np.mean(y**2, axis=0))


def inputs(size: str) -> tuple:
    n, channels = {"small": (300, 8), "large": (40000, 64)}[size]
    sos = np.zeros((channels, 3, 5))
    sos[..., 0] = 0.05
    sos[..., 2] = -0.05
    sos[..., 4] = 0.9
    sos[..., 3] = -2 * 0.9**0.5 * np.cos(np.linspace(0.1, 3, channels))[:, None]
    return np.random.default_rng(0).normal(size=n), sos


def numba_version():
    from numba import njit, prange

    def make(parts):
        @njit(parallel=parts > 1)
        def filter_bank(x, sos):
            channels, sections, _ = sos.shape
            rms = np.empty(channels)
            for part in prange(parts):
                lo = part * channels // parts
                n = (part + 1) * channels // parts - lo
                coef = sos[lo : lo + n].transpose(1, 2, 0).copy()
                z0 = np.zeros((sections, n))
                z1 = np.zeros((sections, n))
                signal = np.empty(n)
                power = np.zeros(n)
                for t in range(len(x)):
                    for c in range(n):
                        signal[c] = x[t]
                    for s in range(sections):
                        for c in range(n):
                            value = signal[c]
                            out = coef[s, 0, c] * value + z0[s, c]
                            z0[s, c] = coef[s, 1, c] * value - coef[s, 3, c] * out + z1[s, c]
                            z1[s, c] = coef[s, 2, c] * value - coef[s, 4, c] * out
                            signal[c] = out
                    for c in range(n):
                        power[c] += signal[c] ** 2
                for c in range(n):
                    rms[lo + c] = np.sqrt(power[c] / len(x))
            return rms

        return filter_bank

    return {"serial": make(1), "parallel": make(2)}


def jax_version():
    return None
