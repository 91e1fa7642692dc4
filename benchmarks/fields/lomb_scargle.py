"""The Lomb-Scargle periodogram of an unevenly sampled light curve, one frequency at a time."""

import math

import numpy as np


def run(t: np.ndarray, flux: np.ndarray, frequencies: np.ndarray) -> np.ndarray:
    y = flux - flux.mean()
    power = np.empty(len(frequencies))
    for k, frequency in enumerate(frequencies):
        omega = 2 * np.pi * frequency
        tau = np.arctan2(np.sin(2 * omega * t).sum(), np.cos(2 * omega * t).sum()) / (2 * omega)
        cos, sin = np.cos(omega * (t - tau)), np.sin(omega * (t - tau))
        power[k] = (y @ cos) ** 2 / (cos @ cos) + (y @ sin) ** 2 / (sin @ sin)
    return power / (2 * y.var())


def inputs(size: str) -> tuple:
    n, count = {"small": (50, 40), "large": (600, 1000)}[size]
    rng = np.random.default_rng(0)
    t = np.sort(rng.uniform(0, 100, n))
    return t, 10 + np.sin(2.3 * t) + 0.5 * rng.standard_normal(n), np.linspace(0.02, 2, count)


def numba_version():
    from numba import njit, prange

    @njit(error_model="numpy")
    def power_at(t, y, omega):
        """One pass, as in SciPy: the shift by tau is applied to the sums."""
        yc = ys = cc = ss = cs = 0.0
        for i in range(len(t)):
            c, s = math.cos(omega * t[i]), math.sin(omega * t[i])
            yc, ys, cc, ss, cs = yc + y[i] * c, ys + y[i] * s, cc + c * c, ss + s * s, cs + c * s
        shift = 0.5 * math.atan2(2 * cs, cc - ss)
        c, s = math.cos(shift), math.sin(shift)
        norm = c * c * cc + 2 * c * s * cs + s * s * ss
        return (c * yc + s * ys) ** 2 / norm + (c * ys - s * yc) ** 2 / (cc + ss - norm)

    def periodogram(t, flux, frequencies):
        y = flux - flux.mean()
        scale, power = 0.5 * len(y) / np.dot(y, y), np.empty(len(frequencies))
        for k in prange(len(frequencies)):
            power[k] = scale * power_at(t, y, 2 * np.pi * frequencies[k])
        return power

    return {"serial": njit(periodogram), "parallel": njit(periodogram, parallel=True)}


def jax_version():
    return None
