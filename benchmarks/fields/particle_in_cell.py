"""A 1-D electrostatic particle-in-cell plasma with linear weights. Overwrites `x` and `v`."""

import numpy as np


def run(x: np.ndarray, v: np.ndarray, ng: int, length: float, dt: float, steps: int) -> np.ndarray:
    dx = length / ng
    energy = np.zeros(steps)
    for t in range(steps):
        s = x / dx
        left = np.floor(s).astype(int)
        w = s - left
        left %= ng
        right = (left + 1) % ng
        rho = np.bincount(left, weights=1 - w, minlength=ng) + np.bincount(
            right, weights=w, minlength=ng
        )
        rho = 1 - rho * ng / len(x)
        field = np.cumsum(rho) * dx
        field -= field.mean()
        v -= dt * (field[left] * (1 - w) + field[right] * w)
        x += dt * v
        x %= length
        energy[t] = 0.5 * dx * np.sum(field**2)
    return energy


def inputs(size: str) -> tuple:
    n, ng, steps = {"small": (1000, 32, 5), "large": (200000, 256, 20)}[size]
    rng = np.random.default_rng(0)
    x = rng.uniform(0, 20, n)
    v = rng.choice([-1.0, 1.0], n) + rng.normal(0, 0.1, n)
    return x, v, ng, 20.0, 0.05, steps


def numba_version():
    from numba import njit, prange

    def advance(x, v, ng, length, dt, steps):
        dx = length / ng
        inv_dx = 1 / dx
        n = len(x)
        energy = np.empty(steps)
        counts = np.empty((2, ng + 16))
        field = np.empty(ng + 2)
        for t in range(steps):
            for part in prange(2):
                count = counts[part]
                xs = x[part * n // 2 : (part + 1) * n // 2]
                for cell in range(len(count)):
                    count[cell] = 0
                for p in range(len(xs)):
                    scaled = xs[p] * inv_dx
                    left = np.uint32(scaled)
                    weight = scaled - left
                    count[left] += 1 - weight
                    count[left + np.uint32(1)] += weight
            for part in range(2):
                counts[part, 0] += counts[part, ng]
                counts[part, 1] += counts[part, ng + 1]
            charge = 0.0
            total = 0.0
            squares = 0.0
            for cell in range(ng):
                charge += 1 - (counts[0, cell] + counts[1, cell]) * ng / n
                field[cell] = charge * dx
                total += field[cell]
            for cell in range(ng):
                field[cell] -= total / ng
                squares += field[cell] ** 2
            field[ng] = field[0]
            field[ng + 1] = field[1]
            energy[t] = 0.5 * dx * squares
            for p in prange(n):
                scaled = x[p] * inv_dx
                left = np.uint32(scaled)
                weight = scaled - left
                force = field[left] * (1 - weight) + field[left + np.uint32(1)] * weight
                speed = v[p] - dt * force
                moved = x[p] + dt * speed
                v[p] = speed
                x[p] = moved - length * np.floor(moved * (1 / length))
        return energy

    return {
        "serial": njit(advance, error_model="numpy"),
        "parallel": njit(advance, parallel=True, error_model="numpy"),
    }


def jax_version():
    return None
