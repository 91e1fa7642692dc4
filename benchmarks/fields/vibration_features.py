"""Condition monitoring of a machine: RMS, crest factor, kurtosis and zero crossings per window."""

import numpy as np


def run(signals: np.ndarray, window: int) -> np.ndarray:
    sensors, samples = signals.shape
    count = samples // window
    frames = signals[:, : count * window].reshape(sensors, count, window)
    frames = frames - frames.mean(axis=-1, keepdims=True)
    time = np.linspace(-1, 1, window)
    frames -= (frames @ time / (time @ time))[..., None] * time
    rms = np.sqrt(np.mean(frames**2, axis=-1))
    crest = np.abs(frames).max(axis=-1) / rms
    kurtosis = np.mean(frames**4, axis=-1) / rms**4
    crossings = np.mean(frames[..., 1:] * frames[..., :-1] < 0, axis=-1)
    mobility = np.diff(frames, axis=-1).std(axis=-1) / rms
    return np.stack([rms, crest, kurtosis, crossings, mobility], axis=-1)


def inputs(size: str) -> tuple:
    sensors, samples, window = {"small": (3, 3000, 128), "large": (8, 400_000, 1024)}[size]
    rng = np.random.default_rng(0)
    hum = np.sin(rng.uniform(0.05, 0.4, (sensors, 1)) * np.arange(samples))
    return 2 + hum + 0.3 * rng.standard_t(5, (sensors, samples)), window


def numba_version():
    from numba import njit, prange

    @njit(error_model="numpy")
    def describe(x, time, norm, y, out):
        n = len(x)
        total = moment = 0.0
        for i in range(n):
            total += x[i]
            moment += x[i] * time[i]
        mean, slope = total / n, moment / norm
        for i in range(n):
            y[i] = x[i] - mean - slope * time[i]
        drift = (y[n - 1] - y[0]) / (n - 1)
        second, fourth, peak, spread, crossings = y[0] ** 2, y[0] ** 4, abs(y[0]), 0.0, 0
        later = y[1:]
        for i in range(n - 1):
            crossings += later[i] * y[i] < 0
        for i in range(n - 1):
            square = later[i] * later[i]
            second += square
            fourth += square * square
            peak = max(peak, abs(later[i]))
            spread += (later[i] - y[i] - drift) ** 2
        rms = np.sqrt(second / n)
        out[0], out[1], out[2] = rms, peak / rms, fourth / n / rms**4
        out[3], out[4] = crossings / (n - 1), np.sqrt(spread / (n - 1)) / rms

    def features(signals, window):
        sensors, count = len(signals), signals.shape[1] // window
        time, norm = np.empty(window), 0.0
        for i in range(window):
            time[i] = 2 * i / (window - 1) - 1
            norm += time[i] ** 2
        out = np.empty((sensors, count, 5))
        for s in prange(sensors):
            scratch = np.empty(window)
            for k in range(count):
                describe(signals[s, k * window : (k + 1) * window], time, norm, scratch, out[s, k])
        return out

    return {"serial": njit(features), "parallel": njit(features, parallel=True)}


def jax_version():
    import jax
    import jax.numpy as jnp

    def features(signals, window):
        count = signals.shape[1] // window
        frames = signals[:, : count * window].reshape(len(signals), count, window)
        time = np.linspace(-1, 1, window)
        slope = frames @ (time / (time @ time))
        frames = frames - frames.mean(axis=-1, keepdims=True) - slope[..., None] * time
        rms = jnp.sqrt(jnp.mean(frames**2, axis=-1))
        crest = jnp.abs(frames).max(axis=-1) / rms
        kurtosis = jnp.mean(frames**4, axis=-1) / rms**4
        crossings = jnp.mean(frames[..., 1:] * frames[..., :-1] < 0, axis=-1, dtype=jnp.float64)
        drift = (frames[..., -1:] - frames[..., :1]) / (window - 1)
        mobility = jnp.sqrt(jnp.mean((jnp.diff(frames, axis=-1) - drift) ** 2, axis=-1)) / rms
        return jnp.stack([rms, crest, kurtosis, crossings, mobility], axis=-1)

    return jax.jit(features, static_argnums=1)
