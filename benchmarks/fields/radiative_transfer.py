"""Longwave heating rates of atmospheric columns, from band fluxes without scattering."""

import numpy as np


def run(
    temperature: np.ndarray,
    humidity: np.ndarray,
    pressure: np.ndarray,
    wavenumber: np.ndarray,
    absorption: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    columns, layers = temperature.shape
    mass = np.diff(pressure, axis=1) / 9.81
    broadening = 0.5 * (pressure[:, 1:] + pressure[:, :-1]) / 1e5
    depth = (humidity * mass * broadening)[:, :, None] * absorption
    transmission = np.exp(-1.66 * depth)
    planck = 3.74e-6 * wavenumber**3 / (np.exp(1.4388 * wavenumber / temperature[:, :, None]) - 1)
    emission = planck * (1 - transmission)
    down = np.zeros((columns, layers + 1, len(wavenumber)))
    up = np.zeros_like(down)
    for k in range(layers):
        down[:, k + 1] = down[:, k] * transmission[:, k] + emission[:, k]
    up[:, -1] = 0.97 * planck[:, -1] + 0.03 * down[:, -1]
    for k in reversed(range(layers)):
        up[:, k] = up[:, k + 1] * transmission[:, k] + emission[:, k]
    net = (up - down).sum(axis=2)
    return 86400 * np.diff(net, axis=1) / (1004 * mass), net[:, 0]


def inputs(size: str) -> tuple:
    columns, layers, bands = {"small": (12, 20, 8), "large": (1200, 60, 16)}[size]
    rng = np.random.default_rng(0)
    pressure = rng.uniform(9.5e4, 1.03e5, (columns, 1)) * np.linspace(0.02, 1, layers + 1)
    sigma = pressure[:, 1:] / 1e5
    temperature = np.maximum(290 * sigma**0.19, 210) + rng.normal(0, 2, sigma.shape)
    humidity = 0.01 * sigma**3 * rng.uniform(0.3, 1, sigma.shape) + 3e-6
    absorption = 10 ** rng.uniform(-2, 1, bands)
    return temperature, humidity, pressure, np.linspace(150, 1700, bands), absorption


def numba_version():
    from numba import njit, prange

    @njit(error_model="numpy")
    def column(temperature, humidity, pressure, wavenumber, absorption, heating):
        layers, bands = len(temperature), len(wavenumber)
        transmission, emission = np.empty((layers, bands)), np.empty((layers, bands))
        flux, planck, net = np.zeros(bands), np.empty(bands), np.zeros(layers + 1)
        for k in range(layers):
            mass = (pressure[k + 1] - pressure[k]) / 9.81
            path = -1.66 * humidity[k] * mass * 0.5e-5 * (pressure[k + 1] + pressure[k])
            cold, total = 1.4388 / temperature[k], 0.0
            for b in range(bands):
                through = np.exp(path * absorption[b])
                planck[b] = 3.74e-6 * wavenumber[b] ** 3 / (np.exp(cold * wavenumber[b]) - 1)
                transmission[k, b], emission[k, b] = through, planck[b] * (1 - through)
                flux[b] = flux[b] * through + emission[k, b]
                total += flux[b]
            net[k + 1] = -total
        for b in range(bands):
            flux[b] = 0.97 * planck[b] + 0.03 * flux[b]
            net[layers] += flux[b]
        for k in range(layers - 1, -1, -1):
            total = 0.0
            for b in range(bands):
                flux[b] = flux[b] * transmission[k, b] + emission[k, b]
                total += flux[b]
            net[k] += total
            mass = (pressure[k + 1] - pressure[k]) / 9.81
            heating[k] = 86400 * (net[k + 1] - net[k]) / (1004 * mass)
        return net[0]

    def radiate(temperature, humidity, pressure, wavenumber, absorption):
        heating, outgoing = np.empty_like(temperature), np.empty(len(temperature))
        for c in prange(len(temperature)):
            outgoing[c] = column(
                temperature[c], humidity[c], pressure[c], wavenumber, absorption, heating[c]
            )
        return heating, outgoing

    return {"serial": njit(radiate), "parallel": njit(radiate, parallel=True)}


def jax_version():
    import jax
    import jax.numpy as jnp

    def radiate(temperature, humidity, pressure, wavenumber, absorption):
        mass = jnp.diff(pressure, axis=1) / 9.81
        path = (humidity * mass * 0.5e-5 * (pressure[:, 1:] + pressure[:, :-1])).T
        transmission = jnp.exp(-1.66 * path[..., None] * absorption)
        cold = 1.4388 / temperature.T[..., None]
        planck = 3.74e-6 * wavenumber**3 / (jnp.exp(cold * wavenumber) - 1)
        optics = transmission, planck * (1 - transmission)

        def layer(flux, optics):
            flux = flux * optics[0] + optics[1]
            return flux, flux.sum(axis=1)

        bottom, down = jax.lax.scan(layer, jnp.zeros_like(planck[0]), optics)
        surface = 0.97 * planck[-1] + 0.03 * bottom
        _, up = jax.lax.scan(layer, surface, optics, reverse=True)
        net = (jnp.vstack([up, surface.sum(axis=1)]) - jnp.pad(down, ((1, 0), (0, 0)))).T
        return 86400 * jnp.diff(net, axis=1) / (1004 * mass), net[:, 0]

    return jax.jit(radiate)
