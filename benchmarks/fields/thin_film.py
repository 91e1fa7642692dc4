"""The reflectance of a multilayer coating over wavelengths and angles, by Rouard's recursion."""

import numpy as np


def run(
    index: np.ndarray, thickness: np.ndarray, wavelength: np.ndarray, angle: np.ndarray
) -> np.ndarray:
    # `index` has a row for each medium, from the air to the substrate, and a column per wavelength.
    sine = np.sin(angle)[:, None]
    below = np.sqrt(index[-1] ** 2 - sine**2)
    r = np.zeros((len(angle), len(wavelength)), dtype=complex)
    for layer in range(len(index) - 2, -1, -1):
        above = np.sqrt(index[layer] ** 2 - sine**2)
        fresnel = (above - below) / (above + below)
        r = (fresnel + r) / (1 + fresnel * r)
        if layer > 0:
            r = r * np.exp(4j * np.pi * above * thickness[layer - 1] / wavelength)
        below = above
    return np.abs(r) ** 2


def inputs(size: str) -> tuple:
    layers, colours, angles = {"small": (6, 40, 6), "large": (24, 400, 45)}[size]
    wavelength = np.linspace(400, 800, colours)
    base = np.array([1.0, *[2.3 + 0.01j, 1.45 + 1e-4j] * (layers // 2), 1.52])
    index = 1 + (base[:, None] - 1) * (1 + 8e3 / wavelength**2)
    thickness = 550 / (4 * base[1:-1].real) * np.random.default_rng(0).uniform(0.8, 1.2, layers)
    return index, thickness, wavelength, np.linspace(0, 1.3, angles)


def numba_version():
    from numba import njit, prange

    @njit(inline="always", error_model="numpy")
    def root(z):  # The real part of z is positive: no medium is thinner than the air.
        real = np.sqrt(0.5 * (np.sqrt(z.real**2 + z.imag**2) + z.real))
        return complex(real, 0.5 * z.imag / real)

    @njit(error_model="numpy")
    def spectrum(index, thickness, wavenumber, sine2, out):
        n = len(wavenumber)
        r, normal = np.zeros(n, np.complex128), np.empty(n, np.complex128)
        for w in range(n):
            normal[w] = root(index[-1, w] * index[-1, w] - sine2)
        for layer in range(len(index) - 2, -1, -1):
            row = index[layer]
            for w in range(n):
                above = root(row[w] * row[w] - sine2)
                minus, plus = above - normal[w], above + normal[w]
                under = plus + minus * r[w]
                over = (minus + plus * r[w]) * under.conjugate()
                scale = 1 / (under.real**2 + under.imag**2)
                r[w], normal[w] = complex(over.real * scale, over.imag * scale), above
            if layer > 0:
                for w in range(n):
                    path = thickness[layer - 1] * wavenumber[w]
                    decay, phase = np.exp(-path * normal[w].imag), path * normal[w].real
                    r[w] *= complex(decay * np.cos(phase), decay * np.sin(phase))
        for w in range(n):
            out[w] = r[w].real ** 2 + r[w].imag ** 2

    def reflect(index, thickness, wavelength, angle):
        out, wavenumber = np.empty((len(angle), len(wavelength))), 4 * np.pi / wavelength
        for a in prange(len(angle)):
            spectrum(index, thickness, wavenumber, np.sin(angle[a]) ** 2, out[a])
        return out

    return {"serial": njit(reflect), "parallel": njit(reflect, parallel=True)}


def jax_version():
    import jax
    import jax.numpy as jnp

    def reflect(index, thickness, wavelength, angle):
        z = (index * index)[:, None] - jnp.sin(angle)[:, None] ** 2
        real = jnp.sqrt(0.5 * (jnp.sqrt(z.real**2 + z.imag**2) + z.real))
        normal = jax.lax.complex(real, 0.5 * z.imag / real)

        def cross(r, above, below):
            minus, plus = above - below, above + below
            return (minus + plus * r) / (plus + minus * r)

        def layer(r, medium):
            above, below, depth = medium
            return cross(r, above, below) * jnp.exp(4j * np.pi / wavelength * depth * above), None

        media = normal[1:-1], normal[2:], thickness
        r, _ = jax.lax.scan(layer, jnp.zeros_like(normal[0]), media, reverse=True)
        r = cross(r, normal[0], normal[1])
        return r.real**2 + r.imag**2

    return jax.jit(reflect)
