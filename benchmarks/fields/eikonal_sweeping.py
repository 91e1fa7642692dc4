"""First-arrival times from several seismic sources, by fast sweeping of the eikonal equation."""

import math

import numpy as np


def run(slowness: np.ndarray, sources: np.ndarray, spacing: float, cycles: int) -> np.ndarray:
    rows, cols = slowness.shape
    times = np.full((len(sources), rows + 2, cols + 2), 1e9)
    for s in range(len(sources)):
        t = times[s]
        t[sources[s, 0] + 1, sources[s, 1] + 1] = 0.0
        for _ in range(cycles):
            for down, right in ((1, 1), (1, -1), (-1, -1), (-1, 1)):
                for i in range(1, rows + 1)[::down]:
                    for j in range(1, cols + 1)[::right]:
                        a = min(t[i - 1, j], t[i + 1, j])
                        b = min(t[i, j - 1], t[i, j + 1])
                        step = slowness[i - 1, j - 1] * spacing
                        if abs(a - b) >= step:
                            arrival = min(a, b) + step
                        else:
                            arrival = (a + b + math.sqrt(2 * step**2 - (a - b) ** 2)) / 2
                        if arrival < t[i, j]:
                            t[i, j] = arrival
    return times[:, 1:-1, 1:-1]


def inputs(size: str) -> tuple:
    rows, cols, shots = {"small": (16, 24, 2), "large": (100, 160, 4)}[size]
    rng = np.random.default_rng(0)
    speed = np.linspace(1500, 4000, rows)[:, None] * rng.uniform(0.85, 1.15, (rows, cols))
    sources = np.stack([rng.integers(0, rows, shots), rng.integers(0, cols, shots)], axis=1)
    return 1 / speed, sources, 10.0, 2


def numba_version():
    from numba import njit, prange

    @njit(error_model="numpy")
    def sweep(t, steps, down, right):
        rows, cols = steps.shape
        one = np.uint64(1)
        for y in range(rows):
            i = y + 1 if down else rows - y
            above, row, below, cost = t[i - 1], t[i], t[i + 1], steps[i - 1]
            behind = 1e9
            for x in range(cols):
                j = np.uint64(x + 1 if right else cols - x)
                a = min(above[j], below[j])
                b = min(behind, row[j + one] if right else row[j - one])
                step, behind = cost[j - one], row[j]
                if abs(a - b) >= step:
                    arrival = min(a, b) + step
                else:
                    arrival = 0.5 * (a + b + math.sqrt(2 * step * step - (a - b) ** 2))
                if arrival < behind:
                    row[j] = behind = arrival

    def solve(slowness, sources, spacing, cycles):
        rows, cols = slowness.shape
        times, steps = np.empty((len(sources), rows + 2, cols + 2)), slowness * spacing
        for s in prange(len(sources)):
            t = times[s]
            t[:] = 1e9
            t[sources[s, 0] + 1, sources[s, 1] + 1] = 0.0
            for _ in range(cycles):
                sweep(t, steps, True, True)
                sweep(t, steps, True, False)
                sweep(t, steps, False, False)
                sweep(t, steps, False, True)
        return times[:, 1:-1, 1:-1]

    return {"serial": njit(solve), "parallel": njit(solve, parallel=True)}


def jax_version():
    return None
