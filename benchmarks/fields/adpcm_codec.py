"""IMA ADPCM compression of 16-bit audio, in independent blocks with two samples to a byte."""

import numpy as np


def run(blocks: np.ndarray, steps: np.ndarray, adjust: np.ndarray) -> tuple[np.ndarray, int]:
    n_blocks, n_samples = blocks.shape
    packed = np.zeros((n_blocks, n_samples // 2), dtype=np.uint8)
    squared_error = 0
    for b in range(n_blocks):
        predicted, index = int(blocks[b, 0]), 0
        for i in range(n_samples):
            sample, step = int(blocks[b, i]), int(steps[index])
            difference = sample - predicted
            code = 0
            if difference < 0:
                code, difference = 8, -difference
            change = step >> 3
            for bit in (4, 2, 1):
                if difference >= step:
                    code |= bit
                    difference -= step
                    change += step
                step >>= 1
            if code & 8:
                predicted = max(predicted - change, -32768)
            else:
                predicted = min(predicted + change, 32767)
            index = min(max(index + int(adjust[code & 7]), 0), len(steps) - 1)
            packed[b, i // 2] |= code << 4 if i % 2 else code
            squared_error += (sample - predicted) ** 2
    return packed, squared_error


def inputs(size: str) -> tuple:
    n_blocks, n_samples = {"small": (8, 256), "large": (1920, 504)}[size]
    rng = np.random.default_rng(0)
    t = np.arange(n_blocks * n_samples) / 22_050
    sound = sum(np.sin(2 * np.pi * 220 * k * t + k) / k for k in range(1, 6))
    sound = 9000 * sound * (0.6 + 0.4 * np.sin(7 * t)) + rng.normal(0, 200, len(t))
    steps = np.round(np.geomspace(7, 32767, 89)).astype(np.int32)
    adjust = np.array([-1, -1, -1, -1, 2, 4, 6, 8], dtype=np.int32)
    return sound.astype(np.int16).reshape(n_blocks, n_samples), steps, adjust


def numba_version():
    from numba import njit, prange

    @njit(inline="always")
    def encode(sample, predicted, index, steps, adjust):
        """Masks in place of the branches, which no predictor can guess."""
        step, difference = np.int64(steps[np.uint64(index)]), sample - predicted
        sign = difference >> 63
        difference, change, code = abs(difference), step >> 3, 0
        for _ in range(3):
            mask = (step - 1 - difference) >> 63
            code = 2 * code - mask
            difference -= step & mask
            change += step & mask
            step >>= 1
        predicted = min(max(predicted + ((change ^ sign) - sign), -32768), 32767)
        index = min(max(index + adjust[np.uint64(code)], 0), len(steps) - 1)
        return code | (sign & 8), predicted, index

    def compress(blocks, steps, adjust):
        """Interleaves eight blocks, to hide the latency of each one's recurrence."""
        n_blocks, n_samples = blocks.shape
        packed = np.empty((n_blocks, n_samples // 2), np.uint8)
        total = 0
        for group in prange((n_blocks + 7) // 8):
            first = 8 * np.int64(group)
            source, out = blocks[first : first + 8], packed[first : first + 8]
            predicted, index = source[:, 0].astype(np.int64), np.zeros(8, np.int64)
            error = 0
            for i in range(n_samples):
                for b in range(len(source)):
                    sample = np.int64(source[b, i])
                    code, p, k = encode(sample, predicted[b], index[b], steps, adjust)
                    predicted[b], index[b] = p, k
                    out[b, i >> 1] = out[b, i >> 1] | code << 4 if i & 1 else code
                    error += (sample - p) * (sample - p)
            total += error
        return packed, total

    return {"serial": njit(compress), "parallel": njit(compress, parallel=True)}


def jax_version():
    import jax
    import jax.numpy as jnp

    @jax.jit
    def compress(blocks, steps, adjust):
        def encode(state, sample):
            predicted, index = state
            step = steps.at[index].get(mode="promise_in_bounds")
            negative, difference = sample < predicted, jnp.abs(sample - predicted)
            change, code = step >> 3, jnp.zeros_like(step)
            for _ in range(3):
                over = difference >= step
                taken = jnp.where(over, step, 0)
                code, difference, change = 2 * code + over, difference - taken, change + taken
                step >>= 1
            predicted = jnp.clip(predicted + jnp.where(negative, -change, change), -32768, 32767)
            index += adjust.at[code].get(mode="promise_in_bounds")
            code = jnp.where(negative, code | 8, code).astype(jnp.uint8)
            return (predicted, jnp.clip(index, 0, len(steps) - 1)), (code, predicted)

        samples = blocks.T.astype(jnp.int32)
        _, (codes, decoded) = jax.lax.scan(encode, (samples[0], 0 * samples[0]), samples)
        return (codes[::2] | codes[1::2] << 4).T, jnp.sum((samples - decoded).astype(int) ** 2)

    return compress
