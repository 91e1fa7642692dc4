"""Cloud-free greenest-pixel composite and NDVI trend from a stack of satellite scenes."""

import numpy as np

OUTLIERS = 1e-4  # two scenes can tie for the greenest to within float32 rounding


def run(
    red: np.ndarray, infrared: np.ndarray, quality: np.ndarray, days: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    clear = (quality & 0b11000) == 0  # neither cloud nor shadow
    r = red.astype(np.float32) * 2.75e-5 - 0.2
    nir = infrared.astype(np.float32) * 2.75e-5 - 0.2
    ndvi = (nir - r) / (nir + r)

    masked = np.where(clear, ndvi, -1.0)
    greenest = masked.max(axis=0)
    peak_day = days[masked.argmax(axis=0)]

    count = clear.sum(axis=0)
    t = days[:, None, None] / 365.25
    mean_t = (clear * t).sum(axis=0) / np.maximum(count, 1)
    dt = np.where(clear, t - mean_t, 0.0)
    trend = (dt * ndvi).sum(axis=0) / np.maximum((dt**2).sum(axis=0), 1e-12)
    trend[count < 4] = 0.0
    return greenest, peak_day, count, trend.astype(np.float32)


def inputs(size: str) -> tuple:
    shape = {"small": (12, 32, 32), "large": (24, 600, 600)}[size]
    rng = np.random.default_rng(0)
    red = rng.integers(8500, 13_000, shape, dtype=np.uint16)
    infrared = rng.integers(13_000, 26_000, shape, dtype=np.uint16)
    patches = rng.choice([64, 8, 16], (shape[0], shape[1] // 8, shape[2] // 8), p=[0.6, 0.3, 0.1])
    quality = patches.astype(np.uint8).repeat(8, axis=1).repeat(8, axis=2)
    return red, infrared, quality, 5 + 16 * np.arange(shape[0])


def numba_version():
    from numba import njit, prange

    gain, offset, floor = np.float32(2.75e-5), np.float32(0.2), np.float32(-1)

    def composite(red, infrared, quality, days):
        scenes, height, width = red.shape
        greenest = np.empty((height, width), np.float32)
        trend = np.empty((height, width), np.float32)
        peak_day, count = np.empty((height, width), np.int64), np.empty((height, width), np.int64)
        for i in prange(height):
            best, peak, n = greenest[i], peak_day[i], count[i]
            mean, sxy, sxx = np.zeros(width), np.zeros(width), np.zeros(width)
            ndvi = np.empty(width, np.float32)
            for j in range(width):
                best[j], peak[j], n[j] = -np.inf, 0, 0
            for s in range(scenes):
                q, t = quality[s, i], days[s] / 365.25
                for j in range(width):
                    clear = (q[j] & 24) == 0
                    n[j] += clear
                    mean[j] += t if clear else 0.0
            for j in range(width):
                mean[j] /= max(n[j], 1)
            for s in range(scenes):
                a, b, q, day = red[s, i], infrared[s, i], quality[s, i], days[s]
                t = day / 365.25
                for j in range(width):
                    r, nir = np.float32(a[j]) * gain - offset, np.float32(b[j]) * gain - offset
                    value = (nir - r) / (nir + r)
                    ndvi[j] = value if (q[j] & 24) == 0 else floor
                for j in range(width):
                    value, old, when = ndvi[j], best[j], peak[j]
                    peak[j] = day if value > old else when
                    best[j] = value if value > old else old
                for j in range(width):
                    dt = (t - mean[j]) * ((q[j] & 24) == 0)
                    sxy[j] += dt * ndvi[j]
                    sxx[j] += dt * dt
            for j in range(width):
                trend[i, j] = sxy[j] / max(sxx[j], 1e-12) if n[j] >= 4 else 0.0
        return greenest, peak_day, count, trend

    return {
        "serial": njit(composite, error_model="numpy"),
        "parallel": njit(composite, error_model="numpy", parallel=True),
    }


def jax_version():
    import jax
    import jax.numpy as jnp

    def composite(red, infrared, quality, days, total):
        clear = (quality & 24) == 0
        r, nir = (band.astype(jnp.float32) * 2.75e-5 - 0.2 for band in (red, infrared))
        ndvi = (nir - r) / (nir + r)
        masked = jnp.where(clear, ndvi, -1.0)
        greenest, peak_day = masked[0], jnp.full(masked.shape[1:], days[0])
        for scene, day in zip(masked[1:], days[1:]):
            peak_day = jnp.where(scene > greenest, day, peak_day)
            greenest = jnp.maximum(scene, greenest)
        count = total(clear.astype(int))
        t = days[:, None, None] / 365.25
        dt = jnp.where(clear, t - total(clear * t) / jnp.maximum(count, 1), 0.0)
        trend = total(dt * ndvi) / jnp.maximum(total(dt**2), 1e-12)
        return greenest, peak_day, count, jnp.where(count < 4, 0.0, trend).astype(jnp.float32)

    return {
        "reduced": jax.jit(lambda *args: composite(*args, lambda x: x.sum(axis=0))),
        "unrolled": jax.jit(lambda *args: composite(*args, sum)),
    }
