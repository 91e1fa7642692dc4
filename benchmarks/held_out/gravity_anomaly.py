"""Vertical gravity at survey stations from buried rectangular prisms, by Nagy's closed form."""

import numpy as np

G = 6.674e-11 * 1e5  # gives milligals


def run(stations: np.ndarray, prisms: np.ndarray, density: np.ndarray) -> np.ndarray:
    kernel = np.zeros((len(stations), len(prisms)))
    for i in range(2):
        x = prisms[:, i] - stations[:, 0, None]
        for j in range(2):
            y = prisms[:, 2 + j] - stations[:, 1, None]
            for k in range(2):
                z = prisms[:, 4 + k] - stations[:, 2, None]
                r = np.sqrt(x**2 + y**2 + z**2)
                corner = x * np.log(y + r) + y * np.log(x + r) - z * np.arctan(x * y / (z * r))
                kernel += (-1) ** (i + j + k) * corner
    return G * kernel @ density


def inputs(size: str) -> tuple:
    n, m = {"small": (20, 12), "large": (300, 200)}[size]
    rng = np.random.default_rng(0)
    stations = rng.uniform([0, 0, -30], [2000, 2000, 0], (n, 3))
    low = rng.uniform([0, 0, 50], [1800, 1800, 600], (m, 3))
    prisms = np.stack([low, low + rng.uniform(80, 250, (m, 3))], axis=2).reshape(m, 6)
    return stations, prisms, rng.normal(100, 200, m)


def numba_version():
    from numba import njit, prange

    def survey(stations, prisms, density):
        out = np.empty(len(stations))
        for s in prange(len(stations)):
            total = 0.0
            for p in range(len(prisms)):
                kernel = 0.0
                for i in range(2):
                    x = prisms[p, i] - stations[s, 0]
                    for j in range(2):
                        y = prisms[p, 2 + j] - stations[s, 1]
                        for k in range(2):
                            z = prisms[p, 4 + k] - stations[s, 2]
                            r = np.sqrt(x * x + y * y + z * z)
                            corner = x * np.log(y + r) + y * np.log(x + r)
                            corner -= z * np.arctan(x * y / (z * r))
                            kernel += -corner if (i + j + k) & 1 else corner
                total += kernel * density[p]
            out[s] = G * total
        return out

    return {
        "serial": njit(survey, error_model="numpy"),
        "parallel": njit(survey, error_model="numpy", parallel=True),
    }


def jax_version():
    import jax
    import jax.numpy as jnp

    def survey(stations, prisms, density):
        faces, kernel = prisms.T, 0.0
        for i, j, k in np.ndindex(2, 2, 2):
            x, y, z = (faces[2 * d + e] - stations[:, d, None] for d, e in enumerate((i, j, k)))
            r = jnp.sqrt(x**2 + y**2 + z**2)
            corner = x * jnp.log(y + r) + y * jnp.log(x + r) - z * jnp.arctan(x * y / (z * r))
            kernel += (-1) ** (i + j + k) * corner
        return G * (kernel @ density)

    return jax.jit(survey)
