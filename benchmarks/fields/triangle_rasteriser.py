"""Gouraud-shaded triangles drawn into a depth buffer, with back faces culled."""

import math

import numpy as np


def run(vertices: np.ndarray, shade: np.ndarray, faces: np.ndarray, side: int) -> tuple:
    depth = np.full((side, side), np.inf)
    image = np.zeros((side, side))
    for a, b, c in faces:
        xa, ya, za = vertices[a]
        xb, yb, zb = vertices[b]
        xc, yc, zc = vertices[c]
        area = (xb - xa) * (yc - ya) - (xc - xa) * (yb - ya)
        if area <= 0:
            continue
        left = max(math.ceil(min(xa, xb, xc)), 0)
        right = min(math.floor(max(xa, xb, xc)), side - 1)
        top = max(math.ceil(min(ya, yb, yc)), 0)
        bottom = min(math.floor(max(ya, yb, yc)), side - 1)
        for y in range(top, bottom + 1):
            for x in range(left, right + 1):
                wa = (xb - x) * (yc - y) - (xc - x) * (yb - y)
                wb = (xc - x) * (ya - y) - (xa - x) * (yc - y)
                wc = area - wa - wb
                if wa < 0 or wb < 0 or wc < 0:
                    continue
                z = (wa * za + wb * zb + wc * zc) / area
                if z < depth[y, x]:
                    depth[y, x] = z
                    image[y, x] = (wa * shade[a] + wb * shade[b] + wc * shade[c]) / area
    return image, depth


def inputs(size: str) -> tuple:
    count, side = {"small": (200, 48), "large": (36_000, 512)}[size]
    rng = np.random.default_rng(0)
    centres = rng.uniform(0, side, (count, 1, 3))
    vertices = (centres + rng.normal(0, 3, (count, 3, 3))).reshape(-1, 3)
    faces = rng.permutation(np.arange(3 * count).reshape(count, 3))
    return vertices, rng.random(3 * count), faces, side


def numba_version():
    from numba import njit, prange

    @njit(error_model="numpy")
    def band(vertices, shade, faces, first, last, image, depth):
        side = len(image)
        depth[first:last], image[first:last] = np.inf, 0.0
        for f in range(len(faces)):
            a, b, c = faces[f, 0], faces[f, 1], faces[f, 2]
            xa, ya, za = vertices[a, 0], vertices[a, 1], vertices[a, 2]
            xb, yb, zb = vertices[b, 0], vertices[b, 1], vertices[b, 2]
            xc, yc, zc = vertices[c, 0], vertices[c, 1], vertices[c, 2]
            area = (xb - xa) * (yc - ya) - (xc - xa) * (yb - ya)
            top = max(math.ceil(min(ya, yb, yc)), first)
            bottom = min(math.floor(max(ya, yb, yc)), last - 1)
            if (area <= 0) | (top > bottom):
                continue
            left = max(math.ceil(min(xa, xb, xc)), 0)
            right = min(math.floor(max(xa, xb, xc)), side - 1)
            scale, sa, sb, sc = 1 / area, shade[a], shade[b], shade[c]
            for y in range(top, bottom + 1):
                for x in range(left, right + 1):
                    wa = (xb - x) * (yc - y) - (xc - x) * (yb - y)
                    wb = (xc - x) * (ya - y) - (xa - x) * (yc - y)
                    wc = area - wa - wb
                    if min(wa, wb, wc) >= 0:
                        z, at = (wa * za + wb * zb + wc * zc) * scale, (np.uint64(y), np.uint64(x))
                        if z < depth[at]:
                            depth[at], image[at] = z, (wa * sa + wb * sb + wc * sc) * scale

    def make(parts):
        @njit(parallel=parts > 1)
        def draw(vertices, shade, faces, side):
            image, depth = np.empty((side, side)), np.empty((side, side))
            for p in prange(parts):
                first, last = np.int64(p) * side // parts, (np.int64(p) + 1) * side // parts
                band(vertices, shade, faces, first, last, image, depth)
            return image, depth

        return draw

    return {"serial": make(1), "parallel": make(2)}


def jax_version():
    return None
