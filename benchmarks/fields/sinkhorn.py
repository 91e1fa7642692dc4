"""Optimal transport between two point clouds by log-domain Sinkhorn iterations in float32."""

import numpy as np


def logsumexp(a: np.ndarray, axis: int) -> np.ndarray:
    m = a.max(axis=axis, keepdims=True)
    return np.squeeze(m, axis) + np.log(np.exp(a - m).sum(axis=axis))


def run(
    x: np.ndarray, y: np.ndarray, a: np.ndarray, b: np.ndarray, eps: float, iters: int
) -> tuple:
    cost = ((x[:, None] - y[None]) ** 2).sum(-1)
    f, g = np.zeros_like(a), np.zeros_like(b)
    for _ in range(iters):
        f = eps * (np.log(a) - logsumexp((g[None, :] - cost) / eps, 1))
        g = eps * (np.log(b) - logsumexp((f[:, None] - cost) / eps, 0))
    plan = np.exp((f[:, None] + g[None, :] - cost) / eps)
    return np.sum(plan * cost), f, g


def inputs(size: str) -> tuple:
    n, iters = {"small": (32, 10), "large": (500, 40)}[size]
    rng = np.random.default_rng(0)
    return (
        rng.random((n, 2), np.float32),
        rng.random((n, 2), np.float32),
        np.full(n, 1 / n, np.float32),
        np.full(n, 1 / n, np.float32),
        0.05,
        iters,
    )


def numba_version():
    from numba import njit, prange

    def make(parallel):
        @njit(parallel=parallel, error_model="numpy")
        def half_step(cost, g, mass, f, eps):
            inv_eps = np.float32(1) / eps
            for i in prange(len(f)):
                row = cost[i]
                peak = np.float32(-np.inf)
                total = np.float32(0)
                for j in range(len(g)):
                    peak = max(peak, g[j] - row[j])
                for j in range(len(g)):
                    total += np.exp((g[j] - row[j] - peak) * inv_eps)
                f[i] = eps * (np.log(mass[i]) - peak * inv_eps - np.log(total))

        @njit
        def solve(x, y, a, b, eps, iters):
            cost = np.zeros((len(x), len(y)), np.float32)
            eps32 = np.float32(eps)
            for i in range(len(x)):
                for j in range(len(y)):
                    for axis in range(x.shape[1]):
                        cost[i, j] += (x[i, axis] - y[j, axis]) ** 2
            cost_t = cost.T.copy()
            f = np.zeros_like(a)
            g = np.zeros_like(b)
            for _ in range(iters):
                half_step(cost, g, a, f, eps32)
                half_step(cost_t, f, b, g, eps32)
            total = 0.0
            for i in range(len(x)):
                for j in range(len(y)):
                    total += np.exp((f[i] + g[j] - cost[i, j]) / eps32) * cost[i, j]
            return np.array([total], np.float32), f, g

        def unpack(*args):
            total, f, g = solve(*args)
            return total[0], f, g

        return unpack

    return {"serial": make(False), "parallel": make(True)}


def jax_version():
    import jax
    import jax.numpy as jnp
    from jax.nn import logsumexp

    def solve(x, y, a, b, eps, iters):
        cost = ((x[:, None] - y[None]) ** 2).sum(-1)

        def step(_, potentials):
            f = eps * (jnp.log(a) - logsumexp((potentials[1][None] - cost) / eps, 1))
            return f, eps * (jnp.log(b) - logsumexp((f[:, None] - cost) / eps, 0))

        f, g = jax.lax.fori_loop(0, iters, step, (a * 0, b * 0))
        return jnp.sum(jnp.exp((f[:, None] + g[None] - cost) / eps) * cost), f, g

    return jax.jit(solve, static_argnums=5)
