"""A moving-average crossover strategy on many assets: its Sharpe ratio and worst drawdown."""

import numpy as np


def moving_average(prices: np.ndarray, window: int) -> np.ndarray:
    sums = np.cumsum(prices, axis=0)
    return (sums[window:] - sums[:-window]) / window


def run(prices: np.ndarray, fast: int, slow: int, cost: float) -> tuple:
    trend = moving_average(prices, fast)[slow - fast :] - moving_average(prices, slow)
    position = np.sign(trend[:-1])
    returns = prices[slow + 1 :] / prices[slow:-1] - 1
    turnover = np.abs(np.diff(position, axis=0, prepend=0))
    profit = position * returns - cost * turnover
    equity = np.cumprod(1 + profit, axis=0)
    drawdown = 1 - equity / np.maximum.accumulate(equity, axis=0)
    sharpe = np.sqrt(252) * profit.mean(axis=0) / profit.std(axis=0)
    return sharpe, drawdown.max(axis=0), equity.mean(axis=1)


def inputs(size: str) -> tuple:
    days, assets = {"small": (500, 16), "large": (5000, 600)}[size]
    moves = np.random.default_rng(0).normal(2e-4, 0.01, (days, assets))
    return 100 * np.exp(np.cumsum(moves, axis=0)), 10, 50, 5e-4


def numba_version():
    from numba import njit, prange

    @njit(error_model="numpy")
    def trade(prices, lo, hi, fast, slow, cost, sharpe, worst, book):
        n, days = hi - lo, len(prices) - slow - 1
        quick, steady, held = np.zeros(n), np.zeros(n), np.zeros(n)
        equity, peak, first, second = np.ones(n), np.zeros(n), np.zeros(n), np.zeros(n)
        for t in range(slow):
            for a in range(n):
                steady[a] += prices[t, lo + a]
                if t >= slow - fast:
                    quick[a] += prices[t, lo + a]
        profit, per_fast, per_slow = np.empty(n), 1 / fast, 1 / slow
        for t in range(days):
            now, then = prices[t + slow, lo:hi], prices[t + slow + 1, lo:hi]
            old_fast, old_slow = prices[t + slow - fast, lo:hi], prices[t, lo:hi]
            for a in range(n):
                quick[a] += now[a] - old_fast[a]
                steady[a] += now[a] - old_slow[a]
            for a in range(n):
                trend = quick[a] * per_fast - steady[a] * per_slow
                position = (1.0 if trend > 0 else 0.0) - (1.0 if trend < 0 else 0.0)
                profit[a] = position * (then[a] / now[a] - 1) - cost * abs(position - held[a])
                held[a] = position
            for a in range(n):
                first[a] += profit[a]
                second[a] += profit[a] * profit[a]
                equity[a] *= 1 + profit[a]
            for a in range(n):
                peak[a] = max(peak[a], equity[a])
                worst[a] = max(worst[a], 1 - equity[a] / peak[a])
            s0 = s1 = s2 = s3 = 0.0
            for q in range(n // 4):
                s0, s1 = s0 + equity[4 * q], s1 + equity[4 * q + 1]
                s2, s3 = s2 + equity[4 * q + 2], s3 + equity[4 * q + 3]
            for a in range(n - n % 4, n):
                s0 += equity[a]
            book[t] = (s0 + s1 + s2 + s3) / prices.shape[1]
        for a in range(n):
            mean = first[a] / days
            sharpe[a] = np.sqrt(252.0) * mean / np.sqrt(second[a] / days - mean * mean)

    def make(parts):
        @njit(parallel=parts > 1)
        def backtest(prices, fast, slow, cost):
            assets = prices.shape[1]
            sharpe, worst = np.empty(assets), np.zeros(assets)
            books = np.empty((parts, len(prices) - slow - 1))
            for p in prange(parts):
                lo, hi = np.int64(p) * assets // parts, (np.int64(p) + 1) * assets // parts
                trade(prices, lo, hi, fast, slow, cost, sharpe[lo:hi], worst[lo:hi], books[p])
            return sharpe, worst, books[0] if parts == 1 else books[0] + books[1]

        return backtest

    return {"serial": make(1), "parallel": make(2)}


def jax_version():
    import jax
    import jax.numpy as jnp

    def backtest(prices, fast, slow, cost):
        def day(state, t):
            quick, steady, held, equity, peak, worst, first, second = state
            now = prices[t + slow]
            quick, steady = quick + now - prices[t + slow - fast], steady + now - prices[t]
            position = jnp.sign(quick / fast - steady / slow)
            profit = position * (prices[t + slow + 1] / now - 1) - cost * jnp.abs(position - held)
            equity = equity * (1 + profit)
            peak = jnp.maximum(peak, equity)
            worst = jnp.maximum(worst, 1 - equity / peak)
            sums = first + profit, second + profit**2
            return (quick, steady, position, equity, peak, worst, *sums), equity.mean()

        days, zero = len(prices) - slow - 1, jnp.zeros(prices.shape[1])
        sums = prices[slow - fast : slow].sum(axis=0), prices[:slow].sum(axis=0)
        start = (*sums, zero, zero + 1, zero, zero, zero, zero)
        (*_, worst, first, second), book = jax.lax.scan(day, start, jnp.arange(days))
        mean = first / days
        return np.sqrt(252) * mean / jnp.sqrt(second / days - mean**2), worst, book

    return jax.jit(backtest, static_argnums=(1, 2))
