"""A 12-bit RGGB raw image developed: bilinear demosaicing, a colour matrix and a tone curve."""

import numpy as np


def run(raw: np.ndarray, gains: np.ndarray, matrix: np.ndarray) -> np.ndarray:
    linear = (raw.astype(np.float32) - 64) / (4095 - 64)
    planes = np.zeros((*raw.shape, 3), dtype=np.float32)
    planes[0::2, 0::2, 0] = linear[0::2, 0::2]
    planes[0::2, 1::2, 1] = linear[0::2, 1::2]
    planes[1::2, 0::2, 1] = linear[1::2, 0::2]
    planes[1::2, 1::2, 2] = linear[1::2, 1::2]
    centre = planes[1:-1, 1:-1]
    cross = planes[:-2, 1:-1] + planes[2:, 1:-1] + planes[1:-1, :-2] + planes[1:-1, 2:]
    corners = planes[:-2, :-2] + planes[:-2, 2:] + planes[2:, :-2] + planes[2:, 2:]
    rgb = centre + cross / 2 + corners / 4
    rgb[..., 1] = centre[..., 1] + cross[..., 1] / 4
    rgb = np.clip((rgb * gains) @ matrix.T, 0, None)
    return rgb / (rgb + 0.25)


def inputs(size: str) -> tuple:
    shape = {"small": (48, 64), "large": (1200, 1600)}[size]
    raw = np.random.default_rng(0).integers(64, 4096, shape, dtype=np.uint16)
    matrix = np.float32([[1.6, -0.4, -0.2], [-0.3, 1.5, -0.2], [0.0, -0.5, 1.5]])
    return raw, np.float32([1.9, 1.0, 1.5]), matrix


def numba_version():
    from numba import njit, prange

    f = np.float32

    @njit(error_model="numpy")
    def develop_row(up, mid, down, odd, mix, out):
        # `own` is the colour that this row samples beside green; `other` is the third.
        n = len(mid) - 2
        own, green, other = np.empty(n, f), np.empty(n, f), np.empty(n, f)
        for x in range(n):
            centre = f(mid[x + 1]) - f(64)
            across = f(0.5) * (f(mid[x]) + f(mid[x + 2])) - f(64)
            along = f(0.5) * (f(up[x + 1]) + f(down[x + 1])) - f(64)
            corners = f(0.25) * (f(up[x]) + f(up[x + 2]) + f(down[x]) + f(down[x + 2])) - f(64)
            is_green = (x & 1) == odd
            own[x] = across if is_green else centre
            green[x] = centre if is_green else f(0.5) * (across + along)
            other[x] = along if is_green else corners
        red, blue = (other, own) if odd else (own, other)
        a0, a1, a2 = mix[0, 0], mix[0, 1], mix[0, 2]
        b0, b1, b2 = mix[1, 0], mix[1, 1], mix[1, 2]
        c0, c1, c2 = mix[2, 0], mix[2, 1], mix[2, 2]
        for x in range(n):
            r, g, b = red[x], green[x], blue[x]
            out[3 * x] = a0 * r + a1 * g + a2 * b
            out[3 * x + 1] = b0 * r + b1 * g + b2 * b
            out[3 * x + 2] = c0 * r + c1 * g + c2 * b
        for x in range(3 * n):
            value = max(out[x], f(0))
            out[x] = value / (value + f(0.25))

    def develop(raw, gains, matrix):
        height, width = raw.shape[0] - 2, raw.shape[1] - 2
        mix = np.empty((3, 3), f)
        for i in range(3):
            for j in range(3):
                mix[i, j] = matrix[i, j] * gains[j] / f(4095 - 64)
        out = np.empty((height, 3 * width), f)
        for row in prange(height):
            y = np.int64(row)
            develop_row(raw[y], raw[y + 1], raw[y + 2], (y + 1) & 1, mix, out[y])
        return out.reshape(height, width, 3)

    return {"serial": njit(develop), "parallel": njit(develop, parallel=True)}


def jax_version():
    import jax
    import jax.numpy as jnp

    def develop(raw, gains, matrix):
        v = (raw.astype(jnp.float32) - 64) / (4095 - 64)
        centre = v[1:-1, 1:-1]
        across, along = (v[1:-1, :-2] + v[1:-1, 2:]) / 2, (v[:-2, 1:-1] + v[2:, 1:-1]) / 2
        corners = (v[:-2, :-2] + v[:-2, 2:] + v[2:, :-2] + v[2:, 2:]) / 4
        odd = jnp.arange(centre.shape[0])[:, None] % 2 == 0
        is_green = odd != (jnp.arange(centre.shape[1]) % 2 == 0)
        own, other = jnp.where(is_green, across, centre), jnp.where(is_green, along, corners)
        green = jnp.where(is_green, centre, (across + along) / 2)
        planes = jnp.where(odd, other, own), green, jnp.where(odd, own, other)
        mix = matrix * gains
        rgb = jnp.maximum(sum(p[..., None] * mix[:, k] for k, p in enumerate(planes)), 0)
        return rgb / (rgb + 0.25)

    return jax.jit(develop)
