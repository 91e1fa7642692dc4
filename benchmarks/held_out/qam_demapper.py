"""A radio receiver's back end: pilot channel estimate, antenna combining and max-log soft bits."""

import numpy as np


def run(
    received: np.ndarray, pilots: np.ndarray, points: np.ndarray, bits: int, noise: float
) -> tuple[np.ndarray, float]:
    n_pilots = len(pilots)  # `received` is (antenna, symbol, subcarrier), pilots first
    channel = np.mean(received[:, :n_pilots] * pilots.conj(), axis=1)
    gain = np.sum(np.abs(channel) ** 2, axis=0)
    symbols = np.sum(channel.conj()[:, None, :] * received[:, n_pilots:], axis=0) / gain
    distance = np.abs(symbols[..., None] - points) ** 2
    labels = np.arange(len(points))
    llr = np.empty((*symbols.shape, bits))
    for b in range(bits):
        ones = (labels >> b) & 1 == 1
        llr[..., b] = distance[..., ones].min(axis=-1) - distance[..., ~ones].min(axis=-1)
    llr *= gain[:, None] / noise
    evm = np.sqrt(distance.min(axis=-1).mean())
    return np.clip(llr, -30, 30), evm


def inputs(size: str) -> tuple:
    antennas, n, carriers, bits = {"small": (2, 6, 48, 4), "large": (4, 56, 1200, 6)}[size]
    rng = np.random.default_rng(0)
    side = 2 ** (bits // 2)
    levels = 2.0 * np.argsort(np.arange(side) ^ (np.arange(side) >> 1)) - side + 1
    points = (levels[:, None] + 1j * levels).ravel()
    points /= np.sqrt(np.mean(np.abs(points) ** 2))
    pilots = np.exp(0.5j * np.pi * rng.integers(4, size=(2, carriers)))
    sent = np.vstack([pilots, rng.choice(points, (n, carriers))])
    channel = rng.normal(0, 0.7, (antennas, 1, carriers, 2)) @ [1, 1j]
    received = channel * sent + rng.normal(0, 0.1, (antennas, n + 2, carriers, 2)) @ [1, 1j]
    return received, pilots, points, bits, 0.02


def numba_version():
    from numba import njit, prange

    @njit(error_model="numpy")
    def demap_row(re, im, points, scale, llr):
        """Subcarriers are innermost, so that the minima vectorise."""
        n, bits = llr.shape
        best, distance = np.full((bits, 2, n), np.inf), np.empty(n)
        for p in range(len(points)):
            x, y = points[p].real, points[p].imag
            for c in range(n):
                distance[c] = (re[c] - x) ** 2 + (im[c] - y) ** 2
            for b in range(bits):
                row = best[b, (p >> b) & 1]
                for c in range(n):
                    row[c] = min(row[c], distance[c])
        error = 0.0
        for c in range(n):
            error += min(best[0, 0, c], best[0, 1, c])
            for b in range(bits):
                llr[c, b] = min(max((best[b, 1, c] - best[b, 0, c]) * scale[c], -30.0), 30.0)
        return error

    @njit(error_model="numpy")
    def estimate(received, pilots, noise):
        antennas, _, carriers = received.shape
        weight, gain = np.zeros((antennas, carriers), np.complex128), np.zeros(carriers)
        for a in range(antennas):
            for s in range(len(pilots)):
                for c in range(carriers):
                    weight[a, c] += np.conj(received[a, s, c]) * pilots[s, c] * (1 / len(pilots))
            for c in range(carriers):
                gain[c] += weight[a, c].real ** 2 + weight[a, c].imag ** 2
        return weight * (1 / gain), gain / noise

    @njit(error_model="numpy")
    def demap_symbol(received, s, weight, points, scale, llr):
        error = 0.0
        for start in range(0, len(scale), 160):  # blocks that stay in the first cache
            stop = min(start + 160, len(scale))
            re, im = np.zeros(stop - start), np.zeros(stop - start)
            for a in range(len(weight)):
                w, r = weight[a, start:stop], received[a, s, start:stop]
                for c in range(len(re)):
                    z = w[c] * r[c]
                    re[c] += z.real
                    im[c] += z.imag
            error += demap_row(re, im, points, scale[start:stop], llr[start:stop])
        return error

    def receive(received, pilots, points, bits, noise):
        weight, scale = estimate(received, pilots, noise)
        n = received.shape[1] - len(pilots)
        llr, error = np.empty((n, len(scale), bits)), 0.0
        for s in prange(n):
            error += demap_symbol(
                received, np.int64(s) + len(pilots), weight, points, scale, llr[s]
            )
        return llr, np.sqrt(error / (n * len(scale)))

    return {"serial": njit(receive), "parallel": njit(receive, parallel=True)}


def jax_version():
    from functools import reduce

    import jax
    import jax.numpy as jnp

    def receive(received, pilots, points, bits, noise):
        channel = jnp.mean(received[:, : len(pilots)] * pilots.conj(), axis=1)
        gain = jnp.sum(channel.real**2 + channel.imag**2, axis=0)
        z = jnp.sum((channel.conj() / gain)[:, None] * received[:, len(pilots) :], axis=0)
        re, im = jax.lax.optimization_barrier((z.real, z.imag))
        distance = [(re - p.real) ** 2 + (im - p.imag) ** 2 for p in points]

        def nearest(b, value):
            return reduce(jnp.minimum, [d for p, d in enumerate(distance) if (p >> b) & 1 == value])

        llr = jnp.stack([nearest(b, 1) - nearest(b, 0) for b in range(bits)], axis=-1)
        evm = jnp.sqrt(jnp.minimum(nearest(0, 0), nearest(0, 1)).mean())
        return jnp.clip(llr * (gain[:, None] / noise), -30, 30), evm

    return jax.jit(receive, static_argnums=3)
