"""Calibration of a two-node thermal model of a house with a thermostat, blinds and windows."""

import numpy as np

GRAD = (0,)
DIFFERENCE_STEP = 1e-8  # a larger one moves the switching times, and the loss jumps


def run(
    params: dict[str, float],
    outside: np.ndarray,
    sun: np.ndarray,
    measured: np.ndarray,
    dt: float,
) -> float:
    air = wall = 19.0
    heating = False
    loss, readings = 0.0, 0
    for t in range(len(outside)):
        hour = (t * dt) % 24
        setpoint = 20.5 if 6 <= hour < 22 else 17.0
        if air < setpoint - 0.5:
            heating = True
        elif air > setpoint + 0.5:
            heating = False

        gain = params["aperture"] * sun[t]
        if sun[t] > 0.45:  # blinds down
            gain *= params["shading"]
        leak = params["leak"]
        if air > 24 and outside[t] < air:  # windows open
            leak += params["venting"]
        if heating:
            gain += params["power"] * min(1.0, 0.8 + 0.02 * outside[t])

        to_wall = params["coupling"] * (air - wall)
        air += dt * (gain - to_wall - leak * (air - outside[t])) / params["c_air"]
        wall += dt * (to_wall - params["fabric"] * (wall - outside[t])) / params["c_wall"]
        if not np.isnan(measured[t]):
            error = abs(air - measured[t])
            loss += 0.5 * error**2 if error < 1 else error - 0.5
            readings += 1
    return loss / readings


def inputs(size: str) -> tuple:
    n, dt = {"small": 768, "large": 210_000}[size], 0.125
    rng = np.random.default_rng(0)
    hours = dt * np.arange(n)
    day, season = -np.cos(2 * np.pi * hours / 24), np.sin(2 * np.pi * hours / 8760)
    outside = 10 + 9 * season + 4 * day + rng.normal(0, 0.5, n)
    sun = np.maximum(day, 0) * (0.55 + 0.25 * season) * rng.uniform(0.5, 1, n)
    measured = 19.5 + 1.5 * day + 3 * np.maximum(season, 0) + rng.normal(0, 0.4, n)
    measured[rng.random(n) < 0.05] = np.nan
    params = {"aperture": 7.0, "shading": 0.5, "leak": 0.08, "venting": 0.4, "power": 8.0}
    params |= {"coupling": 0.9, "fabric": 0.15, "c_air": 1.5, "c_wall": 14.0}
    return params, outside, sun, measured, dt


def numba_version():
    return None


def jax_version():
    import jax
    import jax.numpy as jnp

    def gradient(wrap):
        def misfit(p, outside, sun, measured, dt):
            """Only the recurrence is scanned; the rest is vectorised around it."""
            hour = (jnp.arange(len(outside)) * dt) % 24
            setpoints = jnp.where((hour >= 6) & (hour < 22), 20.5, 17.0)
            solar = p["aperture"] * sun * jnp.where(sun > 0.45, p["shading"], 1.0)
            boiler = p["power"] * jnp.minimum(1.0, 0.8 + 0.02 * outside)
            k_air, k_wall = dt / p["c_air"], dt / p["c_wall"]

            def step(state, row):
                (air, wall, on), (setpoint, gain, heat, out) = state, row
                on = (air < setpoint - 0.5) | (on & (air <= setpoint + 0.5))
                leak = p["leak"] + jnp.where((air > 24) & (out < air), p["venting"], 0.0)
                to_wall = p["coupling"] * (air - wall)
                air += k_air * (gain + jnp.where(on, heat, 0.0) - to_wall - leak * (air - out))
                wall += k_wall * (to_wall - p["fabric"] * (wall - out))
                return (air, wall, on), air

            rows = (setpoints, solar, boiler, outside)
            _, air = jax.lax.scan(wrap(step), (19.0, 19.0, False), rows)
            seen = ~jnp.isnan(measured)
            error = jnp.abs(jnp.where(seen, air - measured, 0.0))
            return jnp.where(error < 1, 0.5 * error**2, error - 0.5).sum() / seen.sum()

        return jax.jit(jax.grad(misfit, argnums=GRAD))

    return {
        "stored": gradient(lambda step: step),
        "checkpointed": gradient(lambda step: jax.checkpoint(step, prevent_cse=False)),
    }
