"""A robot's log-odds map from laser scans, tracing each beam by Bresenham. Overwrites `grid`."""

import math

import numpy as np

FREE, OCCUPIED, LIMIT = -0.4, 0.85, 5.0


def run(
    grid: np.ndarray,
    poses: np.ndarray,
    ranges: np.ndarray,
    bearings: np.ndarray,
    cell: float,
    max_range: float,
) -> np.ndarray:
    height, width = grid.shape
    for scan in range(len(poses)):
        px, py, heading = poses[scan]
        for beam in range(len(bearings)):
            reach = ranges[scan, beam]
            if math.isnan(reach):
                continue
            hit = reach < max_range
            reach = min(reach, max_range)
            x, y = math.floor(px / cell), math.floor(py / cell)
            x_end = math.floor((px + reach * math.cos(heading + bearings[beam])) / cell)
            y_end = math.floor((py + reach * math.sin(heading + bearings[beam])) / cell)
            dx, dy = abs(x_end - x), -abs(y_end - y)
            sx = 1 if x < x_end else -1
            sy = 1 if y < y_end else -1
            error = dx + dy
            while 0 <= x < width and 0 <= y < height:
                if x == x_end and y == y_end:
                    if hit:
                        grid[y, x] = min(grid[y, x] + OCCUPIED, LIMIT)
                    break
                grid[y, x] = max(grid[y, x] + FREE, -LIMIT)
                twice = 2 * error
                if twice >= dy:
                    error += dy
                    x += sx
                if twice <= dx:
                    error += dx
                    y += sy
    return grid


def inputs(size: str) -> tuple:
    n, scans, beams = {"small": (64, 4, 60), "large": (400, 50, 360)}[size]
    rng = np.random.default_rng(0)
    t = np.linspace(0, 2 * np.pi, scans, endpoint=False) + 0.1
    poses = np.column_stack([10 + 6 * np.cos(t), 10 + 5 * np.sin(t), t + np.pi / 2])
    bearings = np.linspace(-2.3, 2.3, beams)
    ranges = 5 + 3.5 * np.sin(3 * bearings + 2 * t[:, None]) + rng.normal(0, 0.05, (scans, beams))
    ranges[rng.random(ranges.shape) < 0.03] = np.nan
    return np.zeros((n, n)), poses, ranges, bearings, 20 / n, 8.0


def numba_version():
    from numba import njit

    @njit(error_model="numpy")
    def update(grid, poses, ranges, bearings, cell, max_range):
        """Clamped updates do not commute, so the beams stay in order."""
        height, width = np.uint64(grid.shape[0]), np.uint64(grid.shape[1])
        for scan in range(len(poses)):
            px, py, heading = poses[scan, 0], poses[scan, 1], poses[scan, 2]
            x0, y0 = math.floor(px / cell), math.floor(py / cell)
            for beam in range(len(bearings)):
                if math.isnan(ranges[scan, beam]):
                    continue
                reach, x, y = min(ranges[scan, beam], max_range), x0, y0
                x_end = math.floor((px + reach * math.cos(heading + bearings[beam])) / cell)
                y_end = math.floor((py + reach * math.sin(heading + bearings[beam])) / cell)
                dx, dy = abs(x_end - x), -abs(y_end - y)
                sx, sy, error = 1 if x < x_end else -1, 1 if y < y_end else -1, dx + dy
                while np.uint64(x) < width and np.uint64(y) < height:
                    at = np.uint64(y), np.uint64(x)
                    if x == x_end and y == y_end:
                        if reach < max_range:
                            grid[at] = min(grid[at] + OCCUPIED, LIMIT)
                        break
                    grid[at] = max(grid[at] + FREE, -LIMIT)
                    twice = 2 * error
                    if twice >= dy:
                        error, x = error + dy, x + sx
                    if twice <= dx:
                        error, y = error + dx, y + sy
        return grid

    return update


def jax_version():
    return None
