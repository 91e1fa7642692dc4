"""Gray-Scott reaction-diffusion on a periodic float32 grid. Overwrites `u` and `v`."""

import numpy as np


def laplacian(a: np.ndarray) -> np.ndarray:
    return np.roll(a, 1, 0) + np.roll(a, -1, 0) + np.roll(a, 1, 1) + np.roll(a, -1, 1) - 4 * a


def run(
    u: np.ndarray, v: np.ndarray, du: float, dv: float, feed: float, kill: float, steps: int
) -> tuple:
    for _ in range(steps):
        uvv = u * v * v
        u += du * laplacian(u) - uvv + feed * (1 - u)
        v += dv * laplacian(v) + uvv - (feed + kill) * v
    return u, v


def inputs(size: str) -> tuple:
    n, steps = {"small": (32, 20), "large": (384, 150)}[size]
    rng = np.random.default_rng(0)
    u = rng.uniform(0.4, 0.6, (n, n)).astype(np.float32)
    v = rng.uniform(0.2, 0.3, (n, n)).astype(np.float32)
    return u, v, 0.16, 0.08, 0.035, 0.055, steps


def numba_version():
    from numba import njit, prange

    f32 = np.float32

    @njit(inline="always")
    def cell(u, u_up, u_down, v, v_up, v_down, u_out, v_out, j, left, right, du, dv, feed, decay):
        uvv = u[j] * v[j] * v[j]
        u_lap = u_up[j] + u_down[j] + u[left] + u[right] - f32(4) * u[j]
        u_out[j] = u[j] + (du * u_lap - uvv + feed * (f32(1) - u[j]))
        v_lap = v_up[j] + v_down[j] + v[left] + v[right] - f32(4) * v[j]
        v_out[j] = v[j] + (dv * v_lap + uvv - decay * v[j])

    @njit
    def row(u, u_up, u_down, v, v_up, v_down, u_out, v_out, du, dv, feed, decay):
        m = len(u)
        for j in range(m - 2):
            uc = u[j + 1]
            vc = v[j + 1]
            u_lap = u_up[j + 1] + u_down[j + 1] + u[j] + u[j + 2] - f32(4) * uc
            u_out[j + 1] = uc + (du * u_lap - uc * vc * vc + feed * (f32(1) - uc))
        for j in range(m - 2):
            uc = u[j + 1]
            vc = v[j + 1]
            v_lap = v_up[j + 1] + v_down[j + 1] + v[j] + v[j + 2] - f32(4) * vc
            v_out[j + 1] = vc + (dv * v_lap + uc * vc * vc - decay * vc)
        cell(u, u_up, u_down, v, v_up, v_down, u_out, v_out, 0, m - 1, 1, du, dv, feed, decay)
        cell(u, u_up, u_down, v, v_up, v_down, u_out, v_out, m - 1, m - 2, 0, du, dv, feed, decay)

    def advance(u, v, du, dv, feed, kill, steps):
        n = len(u)
        u_old, v_old, u_new, v_new = u, v, np.empty_like(u), np.empty_like(v)
        for _ in range(steps):
            for index in prange(n):
                i = np.int64(index)
                down = i + 1 if i + 1 < n else 0
                row(
                    u_old[i],
                    u_old[i - 1],
                    u_old[down],
                    v_old[i],
                    v_old[i - 1],
                    v_old[down],
                    u_new[i],
                    v_new[i],
                    f32(du),
                    f32(dv),
                    f32(feed),
                    f32(feed + kill),
                )
            u_old, v_old, u_new, v_new = u_new, v_new, u_old, v_old
        if steps % 2:
            u[:] = u_old
            v[:] = v_old
        return u, v

    return {
        "serial": njit(advance, error_model="numpy"),
        "parallel": njit(advance, parallel=True, error_model="numpy"),
    }


def jax_version():
    return None
