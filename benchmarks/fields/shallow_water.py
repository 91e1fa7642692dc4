"""2-D shallow water equations in a closed basin, by the Lax-Friedrichs scheme with a CFL step."""

import numpy as np

GRAVITY = 9.81


def advance(q: np.ndarray, flux_x: np.ndarray, flux_y: np.ndarray, ratio: float) -> np.ndarray:
    mean = 0.25 * (q[2:, 1:-1] + q[:-2, 1:-1] + q[1:-1, 2:] + q[1:-1, :-2])
    return mean - ratio * (
        flux_x[2:, 1:-1] - flux_x[:-2, 1:-1] + flux_y[1:-1, 2:] - flux_y[1:-1, :-2]
    )


def run(depth: np.ndarray, dx: float, steps: int) -> tuple[np.ndarray, float]:
    h = depth.copy()
    hu, hv = np.zeros_like(h), np.zeros_like(h)
    time = 0.0
    for _ in range(steps):
        u, v = hu / h, hv / h
        dt = 0.4 * dx / np.max(np.maximum(np.abs(u), np.abs(v)) + np.sqrt(GRAVITY * h))
        pressure = 0.5 * GRAVITY * h**2
        ratio = dt / (2 * dx)
        new_h = advance(h, hu, hv, ratio)
        new_hu = advance(hu, hu * u + pressure, hu * v, ratio)
        new_hv = advance(hv, hu * v, hv * v + pressure, ratio)
        h[1:-1, 1:-1], hu[1:-1, 1:-1], hv[1:-1, 1:-1] = new_h, new_hu, new_hv
        h[0], h[-1] = h[1], h[-2]
        h[:, 0], h[:, -1] = h[:, 1], h[:, -2]
        time += dt
    return h, time


def inputs(size: str) -> tuple:
    n, steps = {"small": (24, 10), "large": (256, 40)}[size]
    x = np.linspace(0, 1, n)
    return 1 + 0.5 * np.exp(-60 * ((x[:, None] - 0.4) ** 2 + (x - 0.55) ** 2)), 1 / n, steps


def numba_version():
    from numba import njit, prange

    @njit(error_model="numpy")
    def fluxes(h, hu, hv, xx, xy, yy):
        speed = np.empty(len(h))
        for j in range(len(h)):
            u, v, pressure = hu[j] / h[j], hv[j] / h[j], 0.5 * GRAVITY * h[j] * h[j]
            xx[j], xy[j], yy[j] = hu[j] * u + pressure, hu[j] * v, hv[j] * v + pressure
            speed[j] = max(abs(u), abs(v)) + np.sqrt(GRAVITY * h[j])
        return speed.view(np.int64).max()  # positive floats order as their bits; this vectorises

    @njit
    def advance_row(out, q, flux_x, flux_y, ratio, i):
        above, row, below = q[i], q[i + 1], q[i + 2]
        x_above, x_below, y_row = flux_x[i], flux_x[i + 2], flux_y[i + 1]
        for j in range(len(row) - 2):
            mean = 0.25 * (below[j + 1] + above[j + 1] + row[j + 2] + row[j])
            out[j + 1] = mean - ratio * (x_below[j + 1] - x_above[j + 1] + y_row[j + 2] - y_row[j])

    def simulate(depth, dx, steps):
        n, m = depth.shape
        q, new, flux = np.zeros((3, n, m)), np.zeros((3, n, m)), np.empty((3, n, m))
        q[0] = depth
        speeds, time = np.empty(n), 0.0
        bits = speeds.view(np.int64)
        for _ in range(steps):
            for i in prange(n):
                bits[i] = fluxes(q[0, i], q[1, i], q[2, i], flux[0, i], flux[1, i], flux[2, i])
            fastest = 0.0
            for speed in speeds:
                fastest = max(fastest, speed)
            dt = 0.4 * dx / fastest
            ratio = dt / (2 * dx)
            for i in prange(n - 2):
                advance_row(new[0, i + 1], q[0], q[1], q[2], ratio, i)
                advance_row(new[1, i + 1], q[1], flux[0], flux[1], ratio, i)
                advance_row(new[2, i + 1], q[2], flux[1], flux[2], ratio, i)
                new[0, i + 1, 0], new[0, i + 1, m - 1] = new[0, i + 1, 1], new[0, i + 1, m - 2]
            for j in range(m):
                new[0, 0, j], new[0, n - 1, j] = new[0, 1, j], new[0, n - 2, j]
            q, new = new, q
            time += dt
        return q[0], time

    return {"serial": njit(simulate), "parallel": njit(simulate, parallel=True)}


def jax_version():
    return None
