"""Delay-and-sum image of a plane-wave ultrasound shot, with a dynamic apodised aperture."""

import numpy as np


def run(
    rf: np.ndarray,
    elements: np.ndarray,
    x: np.ndarray,
    z: np.ndarray,
    rate: float,
    speed: float,
    f_number: float,
) -> np.ndarray:
    depth = z[:, None]
    half_aperture = depth / (2 * f_number)
    image = np.zeros((len(z), len(x)))
    for trace, position in zip(rf, elements):
        offset = x[None, :] - position
        delay = (depth + np.sqrt(offset**2 + depth**2)) * (rate / speed)
        index = np.clip(delay.astype(np.int64), 0, len(trace) - 2)
        fraction = delay - index
        sample = (1 - fraction) * trace[index] + fraction * trace[index + 1]
        weight = np.maximum(1 - (offset / half_aperture) ** 2, 0.0)
        image += weight * sample
    return image


def inputs(size: str) -> tuple:
    channels, nz, nx = {"small": (16, 32, 24), "large": (128, 320, 192)}[size]
    rng = np.random.default_rng(0)
    elements = (np.arange(channels) - (channels - 1) / 2) * 3e-4
    x, z = np.linspace(elements[0], elements[-1], nx), np.linspace(5e-3, 5e-2, nz)
    return rng.standard_normal((channels, 2048)), elements, x, z, 2.5e7, 1540.0, 1.0


def numba_version():
    from numba import njit, prange

    def beamform(rf, elements, x, z, rate, speed, f_number):
        image = np.zeros((len(z), len(x)))
        scale, last = rate / speed, rf.shape[1] - 2
        for i in prange(len(z)):
            depth, row = z[i], image[i]
            inverse = 2 * f_number / depth
            delay, weight = np.empty(len(x)), np.empty(len(x))
            for e in range(len(elements)):
                trace, position = rf[e], elements[e]
                for j in range(len(x)):  # apart from the gather, so that it vectorises
                    offset = x[j] - position
                    delay[j] = (depth + np.sqrt(offset * offset + depth * depth)) * scale
                    weight[j] = 1 - (offset * inverse) ** 2
                for j in range(len(x)):
                    if weight[j] > 0:
                        k = min(max(int(delay[j]), 0), last)
                        f = delay[j] - k
                        a, b = trace[np.uint64(k)], trace[np.uint64(k + 1)]
                        row[j] += weight[j] * ((1 - f) * a + f * b)
        return image

    return {
        "serial": njit(beamform, error_model="numpy"),
        "parallel": njit(beamform, error_model="numpy", parallel=True),
    }


def jax_version():
    import jax
    import jax.numpy as jnp

    def beamform(rf, elements, x, z, rate, speed, f_number, unroll):
        depth = z[:, None]
        inverse = 2 * f_number / depth

        def add(image, channel):
            trace, position = channel
            offset = x - position
            delay = (depth + jnp.sqrt(offset**2 + depth**2)) * (rate / speed)
            k = jnp.clip(delay.astype(jnp.int32), 0, len(trace) - 2)
            f = delay - k
            a, b = (trace.at[i].get(mode="promise_in_bounds") for i in (k, k + 1))
            weight = jnp.maximum(1 - (offset * inverse) ** 2, 0.0)
            return image + weight * ((1 - f) * a + f * b), None

        return jax.lax.scan(add, jnp.zeros((len(z), len(x))), (rf, elements), unroll=unroll)[0]

    return {f"unroll {n}": jax.jit(lambda *args, n=n: beamform(*args, n)) for n in (1, 4)}
