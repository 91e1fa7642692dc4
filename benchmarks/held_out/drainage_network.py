"""Rivers of an elevation model: D8 flow directions, upstream area and Strahler stream order."""

import math

import numpy as np

NEIGHBOURS = ((-1, -1), (-1, 0), (-1, 1), (0, -1), (0, 1), (1, -1), (1, 0), (1, 1))


def run(elevation: np.ndarray, spacing: float) -> tuple[np.ndarray, np.ndarray]:
    rows, cols = elevation.shape
    receiver = np.full(rows * cols, -1)
    waiting = np.zeros(rows * cols, dtype=np.int32)
    for i in range(1, rows - 1):
        for j in range(1, cols - 1):
            steepest, target = 0.0, -1
            for di, dj in NEIGHBOURS:
                drop = elevation[i, j] - elevation[i + di, j + dj]
                slope = drop / (spacing * math.hypot(di, dj))
                if slope > steepest:
                    steepest, target = slope, (i + di) * cols + j + dj
            if target >= 0:
                receiver[i * cols + j] = target
                waiting[target] += 1

    area = np.full(rows * cols, spacing**2)
    order = np.ones(rows * cols, dtype=np.int32)
    highest = np.zeros(rows * cols, dtype=np.int32)
    for cell in np.flatnonzero(waiting == 0):  # walk down from each ridge cell
        while receiver[cell] >= 0:
            below = receiver[cell]
            area[below] += area[cell]
            if order[cell] > highest[below]:
                highest[below] = order[cell]
                order[below] = order[cell]
            elif order[cell] == highest[below]:
                order[below] = order[cell] + 1
            waiting[below] -= 1
            if waiting[below] > 0:
                break
            cell = below
    return area.reshape(rows, cols), order.reshape(rows, cols)


def inputs(size: str) -> tuple:
    n = {"small": 32, "large": 480}[size]
    rng = np.random.default_rng(0)
    k = np.hypot(np.fft.fftfreq(n)[:, None], np.fft.rfftfreq(n)) + 1 / n
    hills = np.fft.irfft2(np.fft.rfft2(rng.standard_normal((n, n))) / k**1.8)
    return 0.3 * n * hills / hills.std() + 3.0 * np.arange(n), 30.0


def numba_version():
    from numba import njit, prange

    @njit
    def accumulate(receiver, spacing):
        n = len(receiver)
        waiting = np.zeros(n, np.int8)
        for below in receiver:
            if below >= 0:
                waiting[below] += 1
        area, order, highest = np.full(n, spacing**2), np.ones(n, np.int32), np.zeros(n, np.int8)
        for start in np.flatnonzero(waiting == 0):
            cell = np.uint64(start)
            while receiver[cell] >= 0:
                below, mine = np.uint64(receiver[cell]), order[cell]
                area[below] += area[cell]
                order[below] = max(order[below], mine + (mine == highest[below]))
                highest[below] = max(highest[below], mine)
                waiting[below] -= 1
                if waiting[below] > 0:
                    break
                cell = below
        return area, order

    @njit(inline="always")
    def steeper(slope, offset, steepest, best):
        return (slope, offset) if slope > steepest else (steepest, best)

    @njit(error_model="numpy")
    def route(elevation, i, spacing, out):
        cols, up, row, down = len(out), elevation[i - 1], elevation[i], elevation[i + 1]
        near, far = 1 / spacing, 1 / (spacing * math.sqrt(2))
        for j in range(cols - 2):
            z = row[j + 1]
            s, b = steeper((z - up[j]) * far, -cols - 1, 0.0, 0)
            s, b = steeper((z - up[j + 1]) * near, -cols, s, b)
            s, b = steeper((z - up[j + 2]) * far, -cols + 1, s, b)
            s, b = steeper((z - row[j]) * near, -1, s, b)
            s, b = steeper((z - row[j + 2]) * near, 1, s, b)
            s, b = steeper((z - down[j]) * far, cols - 1, s, b)
            s, b = steeper((z - down[j + 1]) * near, cols, s, b)
            s, b = steeper((z - down[j + 2]) * far, cols + 1, s, b)
            out[j + 1] = i * cols + j + 1 + b if b else -1

    def drain(elevation, spacing):
        rows, cols = elevation.shape
        receiver = np.full((rows, cols), -1, np.int32)
        for i in prange(1, rows - 1):
            route(elevation, np.int64(i), spacing, receiver[i])
        area, order = accumulate(receiver.ravel(), spacing)
        return area.reshape(rows, cols), order.reshape(rows, cols)

    return {"serial": njit(drain), "parallel": njit(drain, parallel=True)}


def jax_version():
    return None
