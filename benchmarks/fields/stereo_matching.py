"""Disparity of a rectified stereo pair by block matching with truncated absolute differences."""

import numpy as np


def run(
    left: np.ndarray, right: np.ndarray, disparities: int, window: int, cap: int
) -> tuple[np.ndarray, np.ndarray]:
    height, width = left.shape
    reference = left[:, disparities:].astype(np.int32)
    shape = (height - window + 1, width - disparities - window + 1)
    best = np.full(shape, np.iinfo(np.int32).max, dtype=np.int32)
    disparity = np.zeros(shape, dtype=np.int32)
    table = np.zeros((height + 1, width - disparities + 1), dtype=np.int32)
    for d in range(disparities):
        difference = np.minimum(np.abs(reference - right[:, disparities - d : width - d]), cap)
        table[1:, 1:] = difference.cumsum(axis=0).cumsum(axis=1)
        cost = (
            table[window:, window:]
            - table[:-window, window:]
            - table[window:, :-window]
            + table[:-window, :-window]
        )
        better = cost < best
        best[better] = cost[better]
        disparity[better] = d
    return disparity, best


def inputs(size: str) -> tuple:
    height, width, disparities = {"small": (32, 64, 8), "large": (480, 640, 64)}[size]
    rng = np.random.default_rng(0)
    right = rng.integers(0, 256, (height, width))
    y, x = np.indices((height, width))
    shift = (disparities * (0.5 + 0.4 * np.sin(5 * x / width) * np.cos(4 * y / height))).astype(int)
    left = np.clip(right[y, (x - shift) % width] + rng.normal(0, 6, x.shape), 0, 255)
    return left.astype(np.uint8), right.astype(np.uint8), disparities, 7, 40


def numba_version():
    from numba import njit, prange

    @njit
    def band(left, right, disparities, window, cap, disparity, best, start, stop):
        """Keeps only the last `window + 1` rows of the summed-area table."""
        n, limit = left.shape[1] - disparities, np.int32(cap)
        table = np.empty((window + 1, n + 1), np.int32)
        difference = np.empty(n, np.int32)
        for d in range(disparities):
            table[:] = 0
            for i in range(stop - start + window - 1):
                a, b = left[start + i, disparities:], right[start + i, disparities - d :]
                above, row = table[i % (window + 1), 1:], table[(i + 1) % (window + 1)]
                for j in range(n):
                    difference[j] = min(np.int32(abs(np.int32(a[j]) - np.int32(b[j]))), limit)
                total = np.int32(0)
                for j in range(n):
                    total = np.int32(total + difference[j])
                    row[j + 1] = above[j] + total
                if i >= window - 1:
                    top = table[(i + 2) % (window + 1)]
                    row_right, top_right = row[window:], top[window:]
                    low, arg = best[start + i - window + 1], disparity[start + i - window + 1]
                    for j in range(len(low)):
                        cost = np.int32(row_right[j] - top_right[j] - row[j] + top[j])
                        arg[j] = np.int32(d) if cost < low[j] else arg[j]
                        low[j] = min(cost, low[j])

    def match(left, right, disparities, window, cap):
        rows, columns = left.shape[0] - window + 1, left.shape[1] - disparities - window + 1
        best = np.full((rows, columns), 2**31 - 1, np.int32)
        disparity = np.zeros((rows, columns), np.int32)
        bands = max(1, rows // 110)
        for k in prange(bands):
            start, stop = rows * np.int64(k) // bands, rows * (np.int64(k) + 1) // bands
            band(left, right, disparities, window, cap, disparity, best, start, stop)
        return disparity, best

    return {"serial": njit(match), "parallel": njit(match, parallel=True)}


def jax_version():
    import jax
    import jax.numpy as jnp

    def match(left, right, disparities, window, cap):
        """XLA's cumulative sums are slow on the CPU, so the box filter is two window sums."""
        reference, right = left[:, disparities:].astype(jnp.int32), right.astype(jnp.int32)
        rows, columns = (n - window + 1 for n in reference.shape)

        def step(d, state):
            disparity, best = state
            moved = jax.lax.dynamic_slice_in_dim(right, disparities - d, reference.shape[1], 1)
            difference = jnp.minimum(jnp.abs(reference - moved), cap)
            tall = sum(difference[k : k + rows] for k in range(window))
            cost = sum(tall[:, k : k + columns] for k in range(window))
            return jnp.where(cost < best, jnp.int32(d), disparity), jnp.minimum(cost, best)

        zeros = jnp.zeros((rows, columns), jnp.int32)
        return jax.lax.fori_loop(0, disparities, step, (zeros, zeros + (2**31 - 1)))

    return jax.jit(match, static_argnums=(2, 3, 4))
