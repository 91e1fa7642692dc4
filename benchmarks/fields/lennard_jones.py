"""Lennard-Jones molecular dynamics with a cutoff in a periodic box, by velocity Verlet."""

import numpy as np


def forces(x: np.ndarray, box: float, rc: float) -> np.ndarray:
    d = x[:, None, :] - x[None, :, :]
    d -= box * np.round(d / box)
    r2 = np.sum(d**2, axis=-1)
    np.fill_diagonal(r2, np.inf)
    inv6 = 1.0 / r2**3
    mag = np.where(r2 < rc**2, 24 * inv6 * (2 * inv6 - 1) / r2, 0.0)
    return np.sum(mag[:, :, None] * d, axis=1)


def run(x: np.ndarray, v: np.ndarray, box: float, rc: float, dt: float, steps: int) -> tuple:
    a = forces(x, box, rc)
    for _ in range(steps):
        v = v + 0.5 * dt * a
        x = (x + dt * v) % box
        a = forces(x, box, rc)
        v = v + 0.5 * dt * a
    return x, v


def inputs(size: str) -> tuple:
    side, steps = {"small": (3, 4), "large": (9, 15)}[size]
    rng = np.random.default_rng(0)
    lattice = np.indices((side, side, side)).reshape(3, -1).T.copy()
    x = (lattice + 0.5) * 1.15 + rng.normal(0, 0.03, lattice.shape)
    return x, rng.normal(size=x.shape), side * 1.15, 2.5, 0.002, steps


def numba_version():
    from numba import njit, prange

    def make(parallel):
        @njit(parallel=parallel, error_model="numpy")
        def accelerations(x, box, rc):
            n = len(x)
            columns = x.T.copy()
            xs, ys, zs = columns[0], columns[1], columns[2]
            a = np.empty_like(x)
            inv_box = 1 / box
            for part in prange(2):
                dx = np.empty(n)
                dy = np.empty(n)
                dz = np.empty(n)
                r2 = np.empty(n)
                for i in range(part * n // 2, (part + 1) * n // 2):
                    xi, yi, zi = xs[i], ys[i], zs[i]
                    for j in range(n):
                        sep_x = xi - xs[j]
                        sep_y = yi - ys[j]
                        sep_z = zi - zs[j]
                        sep_x -= box * np.rint(sep_x * inv_box)
                        sep_y -= box * np.rint(sep_y * inv_box)
                        sep_z -= box * np.rint(sep_z * inv_box)
                        dx[j] = sep_x
                        dy[j] = sep_y
                        dz[j] = sep_z
                        r2[j] = sep_x * sep_x + sep_y * sep_y + sep_z * sep_z
                    r2[i] = np.inf
                    fx = 0.0
                    fy = 0.0
                    fz = 0.0
                    for j in range(n):
                        if r2[j] < rc * rc:
                            inv2 = 1 / r2[j]
                            inv6 = inv2 * inv2 * inv2
                            mag = 24 * inv6 * (2 * inv6 - 1) * inv2
                            fx += mag * dx[j]
                            fy += mag * dy[j]
                            fz += mag * dz[j]
                    a[i, 0] = fx
                    a[i, 1] = fy
                    a[i, 2] = fz
            return a

        @njit
        def advance(x, v, box, rc, dt, steps):
            a = accelerations(x, box, rc)
            for _ in range(steps):
                v = v + 0.5 * dt * a
                x = (x + dt * v) % box
                a = accelerations(x, box, rc)
                v = v + 0.5 * dt * a
            return x, v

        return advance

    return {"serial": make(False), "parallel": make(True)}


def jax_version():
    return None
