"""The district that each point lies in, by bounding boxes and the crossing-number test."""

import numpy as np


def contains(ring: np.ndarray, x: float, y: float) -> bool:
    inside = False
    x0, y0 = ring[-1]
    for k in range(len(ring)):
        x1, y1 = ring[k]
        if (y0 > y) != (y1 > y) and x < x0 + (y - y0) * (x1 - x0) / (y1 - y0):
            inside = not inside
        x0, y0 = x1, y1
    return inside


def run(points: np.ndarray, vertices: np.ndarray, starts: np.ndarray) -> np.ndarray:
    district = np.full(len(points), -1)
    for d in range(len(starts) - 1):
        ring = vertices[starts[d] : starts[d + 1]]
        low, high = ring.min(axis=0), ring.max(axis=0)
        near = np.all((points >= low) & (points <= high), axis=1)
        for p in np.flatnonzero(near):
            if district[p] < 0 and contains(ring, points[p, 0], points[p, 1]):
                district[p] = d
    return district


def inputs(size: str) -> tuple:
    count, side = {"small": (300, 3), "large": (22_000, 20)}[size]
    rng = np.random.default_rng(0)
    rings = []
    for cell in np.ndindex(side, side):
        corners = rng.integers(8, 30)
        turn = 2 * np.pi * (np.arange(corners) + rng.random(corners)) / corners
        radius = rng.uniform(0.25, 0.55, (corners, 1))
        rings.append(np.add(cell, 0.5) + radius * np.stack([np.cos(turn), np.sin(turn)], axis=1))
    starts = np.cumsum([0, *map(len, rings)])
    return rng.uniform(0, side, (count, 2)), np.concatenate(rings), starts


def numba_version():
    from numba import njit, prange

    @njit(error_model="numpy")
    def locate_block(points, vertices, starts, boxes, district):
        n = len(points)
        xs, ys = points[:, 0].copy(), points[:, 1].copy()
        near = np.zeros((n + 7) // 8 * 8, np.uint8)
        words = near.view(np.uint64)
        for d in range(len(boxes)):
            left, bottom, right, top = boxes[d, 0], boxes[d, 1], boxes[d, 2], boxes[d, 3]
            for p in range(n):
                near[p] = (xs[p] >= left) & (xs[p] <= right) & (ys[p] >= bottom) & (ys[p] <= top)
            ring = vertices[starts[d] : starts[d + 1]]
            for word in range(len(words)):
                if words[word] == 0:
                    continue
                for p in range(8 * word, 8 * word + 8):
                    if near[p] and district[p] < 0:
                        x, y, inside = xs[p], ys[p], False
                        x0, y0 = ring[-1, 0], ring[-1, 1]
                        for k in range(len(ring)):
                            x1, y1 = ring[k, 0], ring[k, 1]
                            if (y0 > y) != (y1 > y):
                                inside ^= x < x0 + (y - y0) * (x1 - x0) / (y1 - y0)
                            x0, y0 = x1, y1
                        if inside:
                            district[p] = d

    @njit
    def bound(vertices, starts):
        boxes = np.empty((len(starts) - 1, 4))
        for d in range(len(boxes)):
            for axis in range(2):
                side = vertices[starts[d] : starts[d + 1], axis]
                boxes[d, axis], boxes[d, 2 + axis] = side.min(), side.max()
        return boxes

    def locate(points, vertices, starts):
        district, boxes = np.full(len(points), -1), bound(vertices, starts)
        for b in prange((len(points) + 1023) // 1024):
            lo, hi = 1024 * b, 1024 * (b + 1)
            locate_block(points[lo:hi], vertices, starts, boxes, district[lo:hi])
        return district

    return {"serial": njit(locate), "parallel": njit(locate, parallel=True)}


def jax_version():
    return None
