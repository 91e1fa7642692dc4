"""Pricing error of fixed and floating bonds on an interpolated zero curve with rating spreads."""

import math

import numpy as np

GRAD = (0, 1)
MAX_COUPONS = 60  # thirty years, half-yearly; only the JAX port needs it


def zero_rate(t: float, tenors: np.ndarray, zeros: np.ndarray) -> float:
    if t <= tenors[0]:
        return zeros[0]
    if t >= tenors[-1]:
        return zeros[-1]
    k = np.searchsorted(tenors, t)
    weight = (t - tenors[k - 1]) / (tenors[k] - tenors[k - 1])
    return (1 - weight) * zeros[k - 1] + weight * zeros[k]


def run(
    zeros: np.ndarray,
    spreads: np.ndarray,
    tenors: np.ndarray,
    maturity: np.ndarray,
    coupon: np.ndarray,
    floating: np.ndarray,
    rating: np.ndarray,
    bid: np.ndarray,
    ask: np.ndarray,
) -> float:
    loss = 0.0
    for b in range(len(maturity)):
        payments = math.ceil(2 * maturity[b])
        price, last = 0.0, 1.0
        for k in range(payments):
            t = maturity[b] - 0.5 * (payments - 1 - k)
            discount = math.exp(-zero_rate(t, tenors, zeros) * t)
            if floating[b]:
                cash = 100 * max(last / discount - 1, 0.0)
            else:
                cash = coupon[b] / 2
            if k == payments - 1:
                cash += 100
            price += cash * discount * math.exp(-spreads[rating[b]] * t)
            last = discount
        if price > ask[b]:
            loss += (price - ask[b]) ** 2 / maturity[b]
        elif price < bid[b]:
            loss += (bid[b] - price) ** 2 / maturity[b]
    return loss / len(maturity) + 1e3 * np.sum(np.diff(zeros, 2) ** 2)


def inputs(size: str) -> tuple:
    n = {"small": 20, "large": 5_000}[size]
    rng = np.random.default_rng(0)
    tenors = np.array([0.25, 0.5, 1, 2, 3, 5, 7, 10, 15, 20, 25])
    zeros = 0.04 - 0.015 * np.exp(-tenors / 4) + rng.normal(0, 3e-4, len(tenors))
    spreads = np.array([0.001, 0.003, 0.006, 0.012, 0.025])
    maturity, coupon = rng.uniform(0.2, 30, n), rng.integers(16, 48, n) / 8
    floating, rating, mid = rng.random(n) < 0.2, rng.integers(5, size=n), rng.normal(97, 4, n)
    return zeros, spreads, tenors, maturity, coupon, floating, rating, mid - 0.5, mid + 0.5


def numba_version():
    return None


def jax_version():
    import jax
    import jax.numpy as jnp

    def gathered(t, tenors, zeros):
        k = jnp.clip(jnp.searchsorted(tenors, t, method="compare_all"), 1, len(tenors) - 1)
        weight = jnp.clip((t - tenors[k - 1]) / (tenors[k] - tenors[k - 1]), 0, 1)
        return (1 - weight) * zeros[k - 1] + weight * zeros[k]

    def ramps(t, tenors, zeros):
        """The same interpolation with no gather, and so no scatter in the gradient."""
        rise, inverse = jnp.diff(zeros), 1 / jnp.diff(tenors)
        return zeros[0] + sum(
            rise[k] * jnp.clip((t - tenors[k]) * inverse[k], 0, 1) for k in range(len(rise))
        )

    def gradient(curve):
        def misfit(zeros, spreads, tenors, maturity, coupon, floating, rating, bid, ask):
            """Schedules are padded at the front to one length."""
            t = jnp.maximum(maturity[:, None] - 0.5 * jnp.arange(MAX_COUPONS)[::-1], 0.0)
            discount = jnp.exp(-curve(t, tenors, zeros) * t)
            last = jnp.pad(discount[:, :-1], ((0, 0), (1, 0)), constant_values=1.0)
            floater = 100 * jnp.maximum(last - discount, 0.0)
            value = jnp.where(floating[:, None], floater, coupon[:, None] / 2 * discount)
            value += 100 * (jnp.arange(MAX_COUPONS) == MAX_COUPONS - 1) * discount
            price = jnp.where(t > 0, value * jnp.exp(-spreads[rating][:, None] * t), 0).sum(axis=1)
            miss = price - jnp.clip(price, bid, ask)
            return jnp.mean(miss**2 / maturity) + 1e3 * jnp.sum(jnp.diff(zeros, 2) ** 2)

        return jax.jit(jax.grad(misfit, argnums=GRAD))

    return {"gathered": gradient(gathered), "ramps": gradient(ramps)}
