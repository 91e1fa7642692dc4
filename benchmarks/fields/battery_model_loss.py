"""The gradient of the misfit of a battery's equivalent circuit, with hysteresis and heat."""

import numpy as np

GRAD = (0, 1)


def run(params: np.ndarray, curve: np.ndarray, current: np.ndarray, measured: np.ndarray) -> float:
    r_charge, r_discharge, r_slow, tau, swing, capacity = np.exp(params)
    decay = np.exp(-1 / tau)
    charge, polarisation, hysteresis, warming = 0.55, 0.0, 0.0, 0.0
    loss = 0.0
    for amps, volts in zip(current, measured):
        if amps > 0:
            resistance = r_discharge
            charge -= amps / capacity
            hysteresis += 0.002 * amps * (-swing - hysteresis)
        else:
            resistance = r_charge
            charge -= 0.98 * amps / capacity
            hysteresis -= 0.002 * amps * (swing - hysteresis)
        resistance *= np.exp(-0.03 * warming)
        warming += 0.02 * resistance * amps**2 - 0.002 * warming
        polarisation = decay * polarisation + (1 - decay) * r_slow * amps
        position = charge * (len(curve) - 1)
        k = min(max(int(position), 0), len(curve) - 2)
        rest = curve[k] + (position - k) * (curve[k + 1] - curve[k])
        error = abs(rest + hysteresis - polarisation - resistance * amps - volts)
        if error < 0.05:
            loss += 0.5 * error**2
        else:
            loss += 0.05 * (error - 0.025)
    return loss / len(current)


def inputs(size: str) -> tuple:
    seconds = {"small": 600, "large": 100_000}[size]
    rng = np.random.default_rng(0)
    phase = 2 * np.pi * np.arange(seconds) / 5000
    current = 3 * np.cos(phase) + rng.normal(-0.02, 2, seconds)
    measured = 3.75 - 0.15 * np.sin(phase) - 0.035 * current + rng.normal(0, 0.02, seconds)
    charge = np.linspace(0, 1, 21)
    curve = 3.45 + 0.5 * charge + 0.2 * charge**4 - 0.4 * np.exp(-15 * charge)
    return np.log([0.035, 0.03, 0.015, 40, 0.02, 10_800]), curve, current, measured


def numba_version():
    return None


def jax_version():
    import jax
    import jax.numpy as jnp

    def gradient_with(unroll):
        def loss(params, curve, current, measured):
            r_charge, r_discharge, r_slow, tau, swing, capacity = jnp.exp(params)
            decay, out = jnp.exp(-1 / tau), current > 0
            cold = jnp.where(out, r_discharge, r_charge)

            def second(state, drive):
                (polarisation, hysteresis, warming), (amps, cold) = state, drive
                hysteresis -= 0.002 * (amps * swing + jnp.abs(amps) * hysteresis)
                resistance = cold * jnp.exp(-0.03 * warming)
                warming += 0.02 * resistance * amps**2 - 0.002 * warming
                polarisation = decay * polarisation + (1 - decay) * r_slow * amps
                drop = polarisation - hysteresis + resistance * amps
                return (polarisation, hysteresis, warming), drop

            _, drop = jax.lax.scan(second, (0.0, 0.0, 0.0), (current, cold), unroll=unroll)
            charge = 0.55 - jnp.cumsum(jnp.where(out, current, 0.98 * current)) / capacity
            position = charge * (len(curve) - 1)
            k = jnp.clip(position.astype(jnp.int32), 0, len(curve) - 2)
            error = jnp.abs(curve[k] + (position - k) * jnp.diff(curve)[k] - drop - measured)
            return jnp.mean(jnp.where(error < 0.05, 0.5 * error**2, 0.05 * (error - 0.025)))

        return jax.jit(jax.grad(loss, argnums=GRAD))

    return {"scan": gradient_with(1), "unrolled": gradient_with(4)}
