"""A bilinear warp of a float32 RGB image by a flow field."""

import numpy as np


def run(image: np.ndarray, flow: np.ndarray) -> np.ndarray:
    h, w, _ = image.shape
    yy, xx = np.mgrid[:h, :w].astype(np.float32)
    x = np.clip(xx + flow[..., 0], 0, w - 1)
    y = np.clip(yy + flow[..., 1], 0, h - 1)
    x0, y0 = np.floor(x).astype(np.int32), np.floor(y).astype(np.int32)
    x1, y1 = np.minimum(x0 + 1, w - 1), np.minimum(y0 + 1, h - 1)
    fx = (x - np.floor(x))[..., None]
    fy = (y - np.floor(y))[..., None]
    top = image[y0, x0] * (1 - fx) + image[y0, x1] * fx
    bottom = image[y1, x0] * (1 - fx) + image[y1, x1] * fx
    return top * (1 - fy) + bottom * fy


def inputs(size: str) -> tuple:
    h, w = {"small": (40, 48), "large": (1080, 1440)}[size]
    rng = np.random.default_rng(0)
    y, x = np.mgrid[:h, :w]
    flow = np.stack([8 * np.sin(y / 40 + x / 90), 6 * np.cos(x / 50)], -1)
    return rng.random((h, w, 3), np.float32), flow.astype(np.float32)


def numba_version():
    from numba import njit, prange

    f32 = np.float32
    u32 = np.uint32

    def warp(image, flow):
        h, w, _ = image.shape
        out = np.empty_like(image)
        for i in prange(h):
            for j in range(w):
                x = min(max(f32(j) + flow[i, j, 0], f32(0)), f32(w - 1))
                y = min(max(f32(i) + flow[i, j, 1], f32(0)), f32(h - 1))
                x0 = u32(x)
                y0 = u32(y)
                x1 = u32(min(x0 + 1, w - 1))
                y1 = u32(min(y0 + 1, h - 1))
                fx = x - f32(x0)
                fy = y - f32(y0)
                for channel in range(3):
                    top = image[y0, x0, channel] * (f32(1) - fx) + image[y0, x1, channel] * fx
                    bottom = image[y1, x0, channel] * (f32(1) - fx) + image[y1, x1, channel] * fx
                    out[i, j, channel] = top * (f32(1) - fy) + bottom * fy
        return out

    return {
        "serial": njit(warp, error_model="numpy"),
        "parallel": njit(warp, parallel=True, error_model="numpy"),
    }


def jax_version():
    return None
