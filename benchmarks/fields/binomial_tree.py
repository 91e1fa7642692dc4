"""American put options on a Cox-Ross-Rubinstein tree."""

import math

import numpy as np


def price(spot: float, strike: float, rate: float, vol: float, expiry: float, n: int) -> float:
    dt = expiry / n
    up = math.exp(vol * math.sqrt(dt))
    p = (math.exp(rate * dt) - 1 / up) / (up - 1 / up)
    disc = math.exp(-rate * dt)
    s = spot * up ** np.arange(-n, n + 1, 2)
    value = np.maximum(strike - s, 0.0)
    for _ in range(n):
        s = s[:-1] * up
        value = disc * (p * value[1:] + (1 - p) * value[:-1])
        value = np.maximum(value, strike - s)
    return value[0]


def run(
    spot: float, strikes: np.ndarray, rate: float, vols: np.ndarray, expiry: float, n: int
) -> np.ndarray:
    return np.array([price(spot, k, rate, v, expiry, n) for k, v in zip(strikes, vols)])


def inputs(size: str) -> tuple:
    options, steps = {"small": (4, 80), "large": (128, 800)}[size]
    return 100.0, np.linspace(80, 120, options), 0.03, np.linspace(0.3, 0.2, options), 1.0, steps


def numba_version():
    from numba import njit, prange

    def price_all(spot, strikes, rate, vols, expiry, n):
        out = np.empty(len(strikes))
        dt = expiry / n
        disc = math.exp(-rate * dt)
        for option in prange(len(strikes)):
            up = math.exp(vols[option] * math.sqrt(dt))
            p = (math.exp(rate * dt) - 1 / up) / (up - 1 / up)
            strike = strikes[option]
            stock = np.empty(n + 1)
            value = np.empty(n + 1)
            earlier = np.empty(n + 1)
            for j in range(n + 1):
                stock[j] = spot * up ** float(2 * j - n)
                value[j] = max(strike - stock[j], 0.0)
            for nodes in range(n, 0, -1):
                for j in range(nodes):
                    stock[j] *= up
                    earlier[j] = max(
                        disc * (p * value[j + 1] + (1 - p) * value[j]), strike - stock[j]
                    )
                value, earlier = earlier, value
            out[option] = value[0]
        return out

    return {
        "serial": njit(price_all, error_model="numpy"),
        "parallel": njit(price_all, parallel=True, error_model="numpy"),
    }


def jax_version():
    return None
