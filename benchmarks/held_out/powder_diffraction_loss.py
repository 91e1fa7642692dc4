"""Rietveld misfit of an X-ray powder pattern: structure factors under pseudo-Voigt peaks."""

import numpy as np

GRAD = (0, 1, 2, 3, 4)
DIFFERENCE_STEP = 1e-7  # the peaks are narrow
WAVELENGTH = 1.5406


def run(
    cell: np.ndarray,
    sites: np.ndarray,
    b_factors: np.ndarray,
    profile: np.ndarray,
    background: np.ndarray,
    electrons: np.ndarray,
    hkl: np.ndarray,
    two_theta: np.ndarray,
    counts: np.ndarray,
) -> float:
    scale, u, v, w, eta = profile
    s2 = np.sum((hkl / cell) ** 2, axis=1) / 4
    theta = np.arcsin(WAVELENGTH * np.sqrt(s2))
    scattering = electrons * np.exp(-np.outer(s2, b_factors + 4.0))
    phase = 2 * np.pi * hkl @ sites.T
    f2 = np.sum(scattering * np.cos(phase), axis=1) ** 2
    f2 += np.sum(scattering * np.sin(phase), axis=1) ** 2
    lorentz = (1 + np.cos(2 * theta) ** 2) / (np.sin(theta) ** 2 * np.cos(theta))
    width = np.sqrt(u * np.tan(theta) ** 2 + v * np.tan(theta) + w)
    x2 = ((two_theta[:, None] - np.degrees(2 * theta)) / width) ** 2
    cauchy = 2 / np.pi / (1 + 4 * x2)
    gauss = 2 * np.sqrt(np.log(2) / np.pi) * np.exp(-4 * np.log(2) * x2)
    model = scale * (eta * cauchy + (1 - eta) * gauss) @ (f2 * lorentz / width)
    model += np.polyval(background, two_theta / 90)
    return np.mean((counts - model) ** 2 / counts)


def inputs(size: str) -> tuple:
    points, order, atoms = {"small": (200, 3, 4), "large": (3_000, 7, 24)}[size]
    rng = np.random.default_rng(0)
    hkl = np.indices((order,) * 3).reshape(3, -1).T[1:]
    cell, sites = np.array([8.4, 9.7, 11.3]), rng.random((atoms, 3))
    profile, background = np.array([1e-3, 0.05, -0.01, 0.04, 0.4]), np.array([30.0, -80.0, 150.0])
    b_factors, electrons = rng.uniform(0.5, 2, atoms), rng.choice([8.0, 14.0, 26.0], atoms)
    two_theta = np.linspace(5, 16 * order, points)
    counts = rng.poisson(100 + rng.exponential(80, points)).astype(float)
    return cell, sites, b_factors, profile, background, electrons, hkl, two_theta, counts


def numba_version():
    return None


def jax_version():
    import jax
    import jax.numpy as jnp

    def misfit_of(two_theta, counts, base, centre, sharpness, cauchy, gauss):
        x2 = ((two_theta[:, None] - centre) * sharpness) ** 2
        peaks = cauchy / (1 + 4 * x2) + gauss * jnp.exp(-4 * np.log(2) * x2)
        return jnp.sum((counts - base - peaks.sum(axis=1)) ** 2 / counts)

    def gradient(block):
        def misfit(cell, sites, b_factors, profile, background, electrons, hkl, two_theta, counts):
            scale, u, v, w, eta = profile
            s2 = jnp.sum((hkl / cell) ** 2, axis=1) / 4
            theta = jnp.arcsin(WAVELENGTH * jnp.sqrt(s2))
            f = electrons * jnp.exp(-jnp.outer(s2, b_factors + 4.0))
            phase = 2 * np.pi * hkl @ sites.T
            f2 = (f * jnp.cos(phase)).sum(axis=1) ** 2 + (f * jnp.sin(phase)).sum(axis=1) ** 2
            lorentz = (1 + jnp.cos(2 * theta) ** 2) / (jnp.sin(theta) ** 2 * jnp.cos(theta))
            sharpness = jax.lax.rsqrt(u * jnp.tan(theta) ** 2 + v * jnp.tan(theta) + w)
            area = 2 * scale * f2 * lorentz * sharpness
            heights = area * eta / np.pi, area * (1 - eta) * np.sqrt(np.log(2) / np.pi)
            peaks = (jnp.degrees(2 * theta), sharpness, *heights)
            points = (two_theta, counts, jnp.polyval(background, two_theta / 90))
            if not block:
                return misfit_of(*points, *peaks) / len(counts)
            part = jax.checkpoint(lambda rows: misfit_of(*rows, *peaks), prevent_cse=False)
            return jax.lax.map(part, [a.reshape(-1, block) for a in points]).sum() / len(counts)

        return jax.jit(jax.grad(misfit, argnums=GRAD))

    return {"whole": gradient(None), "blocked": gradient(100)}
