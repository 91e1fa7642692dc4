"""The gradient of a rod's misfit to thermometer readings, through implicit heat steps."""

import numpy as np

GRAD = (0,)


def solve_tridiagonal(off: np.ndarray, diagonal: np.ndarray, rhs: np.ndarray) -> np.ndarray:
    pivot, x = diagonal.copy(), rhs.copy()
    for i in range(1, len(x)):
        factor = off[i - 1] / pivot[i - 1]
        pivot[i] -= factor * off[i - 1]
        x[i] -= factor * x[i - 1]
    x[-1] /= pivot[-1]
    for i in range(len(x) - 2, -1, -1):
        x[i] = (x[i] - off[i] * x[i + 1]) / pivot[i]
    return x


def run(
    log_k: np.ndarray, heating: np.ndarray, sensors: np.ndarray, readings: np.ndarray, dt: float
) -> float:
    conductance = dt * np.exp(log_k)
    diagonal = 1 + conductance[:-1] + conductance[1:]
    temperature = np.zeros(len(heating))
    misfit = 0.0
    for reading in readings:
        temperature = solve_tridiagonal(-conductance[1:-1], diagonal, temperature + dt * heating)
        misfit += 0.5 * np.sum((temperature[sensors] - reading) ** 2)
    return misfit + 0.01 * np.sum(np.diff(log_k) ** 2)


def inputs(size: str) -> tuple:
    n, steps = {"small": (48, 20), "large": (800, 250)}[size]
    rng = np.random.default_rng(0)
    sensors = np.arange(4, n, 8)
    readings = rng.uniform(0.4, 0.6, (steps, len(sensors))) * 0.2 * np.arange(steps)[:, None]
    return rng.normal(1, 0.3, n + 1), rng.random(n), sensors, readings, 0.2


def numba_version():
    return None


def jax_version():
    import jax
    import jax.numpy as jnp

    def by_library(off, diagonal):
        lower, upper = jnp.pad(off, (1, 0)), jnp.pad(off, (0, 1))
        solve = jax.lax.linalg.tridiagonal_solve
        return lambda rhs: solve(lower, diagonal, upper, rhs[:, None])[:, 0]

    def by_scans(off, diagonal):
        """The factorisation is hoisted out of the time loop."""

        def recur(step, *xs, reverse=False):
            return jax.lax.scan(lambda c, x: (step(c, *x),) * 2, 1.0, xs, reverse=reverse)[1]

        lower, upper = jnp.pad(off, (1, 0)), jnp.pad(off, (0, 1))
        pivot = recur(lambda p, d, o: d - o * o / p, diagonal, lower)
        down, up = lower / jnp.roll(pivot, 1), upper / pivot

        def solve(rhs):
            y = recur(lambda x, b, f: b - f * x, rhs, down)
            return recur(lambda x, b, f: b - f * x, y / pivot, up, reverse=True)

        return solve

    def gradient_with(solver):
        def misfit(log_k, heating, sensors, readings, dt):
            conductance = dt * jnp.exp(log_k)
            solve = solver(-conductance[1:-1], 1 + conductance[:-1] + conductance[1:])

            def step(temperature, _):
                temperature = solve(temperature + dt * heating)
                return temperature, temperature[sensors]

            _, seen = jax.lax.scan(step, jnp.zeros_like(heating), length=len(readings))
            return 0.5 * jnp.sum((seen - readings) ** 2) + 0.01 * jnp.sum(jnp.diff(log_k) ** 2)

        return jax.jit(jax.grad(misfit, argnums=GRAD))

    return {"scans": gradient_with(by_scans), "library": gradient_with(by_library)}
