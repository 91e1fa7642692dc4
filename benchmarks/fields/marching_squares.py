"""Length and number of segments of the contour lines of a height map, by marching squares."""

import math

import numpy as np


def run(height: np.ndarray, levels: np.ndarray, spacing: float) -> tuple[np.ndarray, np.ndarray]:
    length = np.zeros(len(levels))
    segments = np.zeros(len(levels), dtype=np.int64)
    corner_x, corner_y = (0.0, 1.0, 1.0, 0.0), (0.0, 0.0, 1.0, 1.0)
    x, y = np.zeros(4), np.zeros(4)
    for i in range(height.shape[0] - 1):
        for j in range(height.shape[1] - 1):
            corners = (height[i, j], height[i, j + 1], height[i + 1, j + 1], height[i + 1, j])
            lowest, highest = min(corners), max(corners)
            for k in range(len(levels)):
                level = levels[k]
                if level <= lowest:
                    continue
                if level > highest:
                    break
                found = 0
                for a in range(4):
                    b = (a + 1) % 4
                    if (corners[a] < level) != (corners[b] < level):
                        t = (level - corners[a]) / (corners[b] - corners[a])
                        x[found] = corner_x[a] + t * (corner_x[b] - corner_x[a])
                        y[found] = corner_y[a] + t * (corner_y[b] - corner_y[a])
                        found += 1
                if found == 2:
                    length[k] += math.hypot(x[1] - x[0], y[1] - y[0])
                elif (sum(corners) / 4 < level) == (corners[0] < level):  # a saddle
                    length[k] += math.hypot(x[1] - x[0], y[1] - y[0])
                    length[k] += math.hypot(x[3] - x[2], y[3] - y[2])
                else:
                    length[k] += math.hypot(x[3] - x[0], y[3] - y[0])
                    length[k] += math.hypot(x[2] - x[1], y[2] - y[1])
                segments[k] += found // 2
    return length * spacing, segments


def inputs(size: str) -> tuple:
    n = {"small": 32, "large": 440}[size]
    rng = np.random.default_rng(0)
    k = np.hypot(*np.meshgrid(np.fft.fftfreq(n), np.fft.fftfreq(n)))
    height = np.fft.ifft2(np.fft.fft2(rng.standard_normal((n, n))) / (k + 0.01) ** 1.7).real
    return 500 + 150 * height / height.std(), np.arange(200.0, 850.0, 50.0), 30.0


def numba_version():
    from numba import njit, prange

    @njit(error_model="numpy")
    def cell(a, b, c, d, level):
        """The crossings of all four edges stay in registers, and the case picks among them."""
        bottom, right = (level - a) / (b - a), (level - b) / (c - b)
        top, left = (level - d) / (c - d), (level - a) / (d - a)
        sa, sb, sc, sd = a < level, b < level, c < level, d < level
        at_a, at_b = bottom**2 + left**2, (1 - bottom) ** 2 + right**2
        at_c, at_d = (1 - top) ** 2 + (1 - right) ** 2, top**2 + (1 - left) ** 2
        if (sa == sc) & (sb == sd):
            if ((a + b + c + d) / 4 < level) == sa:
                return np.sqrt(at_b) + np.sqrt(at_d), 2
            return np.sqrt(at_a) + np.sqrt(at_c), 2
        across = 1 + (right - left if sa == sb else top - bottom) ** 2
        corner = (at_b if sb != sa else at_d) if sa == sc else (at_a if sa != sb else at_c)
        return np.sqrt(across if (sa != sc) & (sb != sd) else corner), 1

    def contours(height, levels, spacing):
        rows, m = height.shape[0] - 1, len(levels)
        length, segments = np.zeros((rows, m)), np.zeros((rows, m), np.int64)
        for i in prange(rows):
            row, below = height[i], height[i + 1]
            n = len(row) - 1
            lowest, highest, hits = np.empty(n), np.empty(n), np.empty(n, np.uint64)
            for j in range(n):
                lowest[j] = min(min(row[j], row[j + 1]), min(below[j], below[j + 1]))
                highest[j] = max(max(row[j], row[j + 1]), max(below[j], below[j + 1]))
            for k in range(m):
                level, found = levels[k], 0
                for j in range(n):  # without a branch
                    hits[np.uint64(found)] = j
                    found += (level > lowest[j]) & (level <= highest[j])
                total, count = 0.0, 0
                for h in range(found):
                    p, q = hits[h], hits[h] + np.uint64(1)
                    piece, pieces = cell(row[p], row[q], below[q], below[p], level)
                    total, count = total + piece, count + pieces
                length[i, k], segments[i, k] = total, count
        return length.sum(axis=0) * spacing, segments.sum(axis=0)

    return {"serial": njit(contours), "parallel": njit(contours, parallel=True)}


def jax_version():
    return None
