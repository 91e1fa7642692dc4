"""An ensemble of Lorenz systems under RK4: the final states and the spread at every step."""

import numpy as np


def lorenz(state: np.ndarray) -> np.ndarray:
    x, y, z = state.T
    return np.column_stack([10 * (y - x), x * (28 - z) - y, x * y - 8 / 3 * z])


def run(initial: np.ndarray, dt: float, steps: int) -> tuple[np.ndarray, np.ndarray]:
    state = initial
    spread = np.empty((steps, 3))
    for step in range(steps):
        k1 = lorenz(state)
        k2 = lorenz(state + 0.5 * dt * k1)
        k3 = lorenz(state + 0.5 * dt * k2)
        k4 = lorenz(state + dt * k3)
        state = state + dt / 6 * (k1 + 2 * k2 + 2 * k3 + k4)
        spread[step] = state.std(axis=0)
    return state, spread


def inputs(size: str) -> tuple:
    members, steps = {"small": (32, 100), "large": (4000, 400)}[size]
    return np.random.default_rng(0).normal([-5, -7, 20], 0.5, (members, 3)), 0.005, steps


def numba_version():
    from numba import njit, prange

    block = 512

    @njit
    def slope(x, y, z):
        return 10 * (y - x), x * (28 - z) - y, x * y - 8 / 3 * z

    @njit(error_model="numpy")
    def integrate(final, initial, means, squares, dt):
        xs, ys, zs = initial[:, 0].copy(), initial[:, 1].copy(), initial[:, 2].copy()
        n, half = len(xs), 0.5 * dt
        for step in range(len(means)):
            for i in range(n):
                x, y, z = xs[i], ys[i], zs[i]
                a = slope(x, y, z)
                b = slope(x + half * a[0], y + half * a[1], z + half * a[2])
                c = slope(x + half * b[0], y + half * b[1], z + half * b[2])
                d = slope(x + dt * c[0], y + dt * c[1], z + dt * c[2])
                xs[i] = x + dt / 6 * (a[0] + 2 * b[0] + 2 * c[0] + d[0])
                ys[i] = y + dt / 6 * (a[1] + 2 * b[1] + 2 * c[1] + d[1])
                zs[i] = z + dt / 6 * (a[2] + 2 * b[2] + 2 * c[2] + d[2])
            mx = my = mz = sx = sy = sz = 0.0
            for i in range(n):
                mx, my, mz = mx + xs[i], my + ys[i], mz + zs[i]
            mx, my, mz = mx / n, my / n, mz / n
            for i in range(n):
                sx, sy, sz = sx + (xs[i] - mx) ** 2, sy + (ys[i] - my) ** 2, sz + (zs[i] - mz) ** 2
            means[step, 0], means[step, 1], means[step, 2] = mx, my, mz
            squares[step, 0], squares[step, 1], squares[step, 2] = sx, sy, sz
        for i in range(n):
            final[i, 0], final[i, 1], final[i, 2] = xs[i], ys[i], zs[i]

    @njit(error_model="numpy")
    def pool(means, squares, n):
        spread = np.empty(means.shape[1:])
        for step, axis in np.ndindex(spread.shape):
            mean = total = 0.0
            for b in range(len(means)):
                mean += min(block, n - b * block) * means[b, step, axis] / n
            for b in range(len(means)):
                offset = means[b, step, axis] - mean
                total += squares[b, step, axis] + min(block, n - b * block) * offset**2
            spread[step, axis] = np.sqrt(total / n)
        return spread

    def simulate(initial, dt, steps):
        blocks, final = (len(initial) + block - 1) // block, np.empty_like(initial)
        means, squares = np.empty((blocks, steps, 3)), np.empty((blocks, steps, 3))
        for b in prange(blocks):
            low, high = b * block, (b + 1) * block
            integrate(final[low:high], initial[low:high], means[b], squares[b], dt)
        return final, pool(means, squares, len(initial))

    return {"serial": njit(simulate), "parallel": njit(simulate, parallel=True)}


def jax_version():
    return None
