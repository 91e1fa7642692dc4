"""Dense Lucas-Kanade optical flow between two frames, with binomially weighted 5 x 5 windows."""

import numpy as np


def window(a: np.ndarray) -> np.ndarray:
    a = (a[:-4] + 4 * a[1:-3] + 6 * a[2:-2] + 4 * a[3:-1] + a[4:]) / 16
    return (a[:, :-4] + 4 * a[:, 1:-3] + 6 * a[:, 2:-2] + 4 * a[:, 3:-1] + a[:, 4:]) / 16


def run(before: np.ndarray, after: np.ndarray, threshold: float) -> tuple[np.ndarray, np.ndarray]:
    mean = 0.5 * (before + after)
    ix = 0.5 * (mean[1:-1, 2:] - mean[1:-1, :-2])
    iy = 0.5 * (mean[2:, 1:-1] - mean[:-2, 1:-1])
    it = (after - before)[1:-1, 1:-1]
    xx, xy, yy = window(ix * ix), window(ix * iy), window(iy * iy)
    xt, yt = window(ix * it), window(iy * it)
    weakest = 0.5 * (xx + yy - np.sqrt((xx - yy) ** 2 + 4 * xy**2))
    textured = weakest > threshold
    det = np.where(textured, xx * yy - xy**2, 1.0)
    flow = np.stack([(xy * yt - yy * xt) / det, (xy * xt - xx * yt) / det], axis=-1)
    flow[~textured] = 0.0
    return flow, textured


def inputs(size: str) -> tuple:
    h, w = {"small": (40, 48), "large": (900, 1200)}[size]
    rng = np.random.default_rng(0)
    scene = window(rng.random((h + 5, w + 5)))
    after = 0.5 * scene[:-1, :-1] + 0.3 * scene[:-1, 1:] + 0.2 * scene[1:, :-1]
    return scene[:-1, :-1].copy(), after + rng.normal(0, 0.002, (h, w)), 3e-4


def numba_version():
    from numba import njit, prange

    @njit(error_model="numpy")
    def band(before, after, threshold, flow, textured, start, stop):
        """Keeps only the last five rows of products."""
        w = before.shape[1] - 2
        ring, tall, sums = np.empty((5, 5, w)), np.empty(w), np.empty((5, w - 4))
        ix, iy, it = np.empty(w), np.empty(w), np.empty(w)
        for i in range(start, stop + 4):
            b0, b1, b2 = before[i], before[i + 1], before[i + 2]
            a0, a1, a2 = after[i], after[i + 1], after[i + 2]
            for j in range(w):
                ix[j] = 0.25 * ((b1[j + 2] + a1[j + 2]) - (b1[j] + a1[j]))
            for j in range(w):
                iy[j] = 0.25 * ((b2[j + 1] + a2[j + 1]) - (b0[j + 1] + a0[j + 1]))
            for j in range(w):
                it[j] = a1[j + 1] - b1[j + 1]
            for c, (p, q) in enumerate(((ix, ix), (ix, iy), (iy, iy), (ix, it), (iy, it))):
                new = ring[c, i % 5]
                for j in range(w):
                    new[j] = p[j] * q[j]
                if i < start + 4:
                    continue
                r0, r1 = ring[c, (i + 1) % 5], ring[c, (i + 2) % 5]
                r2, r3, out = ring[c, (i + 3) % 5], ring[c, (i + 4) % 5], sums[c]
                for j in range(w):
                    tall[j] = r0[j] + new[j] + 4 * (r1[j] + r3[j]) + 6 * r2[j]
                for j in range(w - 4):
                    sides = tall[j] + tall[j + 4] + 4 * (tall[j + 1] + tall[j + 3])
                    out[j] = (sides + 6 * tall[j + 2]) / 256
            if i < start + 4:
                continue
            row, mask = flow[i - 4], textured[i - 4]
            for j in range(w - 4):
                xx, xy, yy, xt, yt = sums[0, j], sums[1, j], sums[2, j], sums[3, j], sums[4, j]
                good = 0.5 * (xx + yy - np.sqrt((xx - yy) ** 2 + 4 * xy**2)) > threshold
                inverse = 1 / (xx * yy - xy**2) if good else 0.0
                mask[j] = good
                row[2 * j] = (xy * yt - yy * xt) * inverse
                row[2 * j + 1] = (xy * xt - xx * yt) * inverse

    def track_with(parts):
        def track(before, after, threshold):
            h, w = before.shape[0] - 6, before.shape[1] - 6
            flow, textured = np.empty((h, 2 * w)), np.empty((h, w), np.bool_)
            for p in prange(parts):
                band(before, after, threshold, flow, textured, p * h // parts, (p + 1) * h // parts)
            return flow.reshape(h, w, 2), textured

        return njit(track, parallel=parts > 1)

    return {"serial": track_with(1), "parallel": track_with(8)}


def jax_version():
    import jax
    import jax.numpy as jnp

    def track(before, after, threshold):
        mean = 0.5 * (before + after)
        ix = 0.5 * (mean[1:-1, 2:] - mean[1:-1, :-2])
        iy = 0.5 * (mean[2:, 1:-1] - mean[:-2, 1:-1])
        it = (after - before)[1:-1, 1:-1]
        xx, xy, yy, xt, yt = map(window, (ix * ix, ix * iy, iy * iy, ix * it, iy * it))
        textured = 0.5 * (xx + yy - jnp.sqrt((xx - yy) ** 2 + 4 * xy**2)) > threshold
        inverse = jnp.where(textured, 1 / (xx * yy - xy**2), 0.0)
        flow = jnp.stack([(xy * yt - yy * xt) * inverse, (xy * xt - xx * yt) * inverse], axis=-1)
        return flow, textured

    return jax.jit(track)
