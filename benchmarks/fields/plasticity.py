"""Von Mises plasticity with isotropic hardening at many quadrature points, by radial return."""

import numpy as np

SHEAR, BULK, YIELD, HARDENING = 80e3, 160e3, 250.0, 2e3


def run(gradient: np.ndarray, loads: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    identity = np.eye(3)
    unit_strain = 0.5 * (gradient + gradient.transpose(0, 2, 1))
    plastic = np.zeros_like(gradient)
    accumulated = np.zeros(len(gradient))
    stress = np.zeros_like(gradient)
    for load in loads:
        elastic = load * unit_strain - plastic
        volume = np.trace(elastic, axis1=1, axis2=2)[:, None, None]
        deviator = 2 * SHEAR * (elastic - volume / 3 * identity)
        mises = np.sqrt(1.5 * np.einsum("nij,nij->n", deviator, deviator))
        excess = mises - (YIELD + HARDENING * accumulated)
        slip = np.maximum(excess, 0) / (3 * SHEAR + HARDENING)
        flow = 1.5 * (slip / mises)[:, None, None] * deviator
        plastic += flow
        accumulated += slip
        stress = deviator - 2 * SHEAR * flow + BULK * volume * identity
    return stress, accumulated


def inputs(size: str) -> tuple:
    points, steps = {"small": (200, 10), "large": (50_000, 30)}[size]
    gradient = np.random.default_rng(0).normal(0, 1e-3, (points, 3, 3))
    return gradient, np.sin(np.linspace(0.3, 8, steps))


def numba_version():
    from numba import njit, prange

    lanes = 64

    @njit(error_model="numpy")
    def block(gradient, loads, stress, accumulated):
        # A row of `w` for each component: unit strain, plastic strain, trial stress.
        n = len(gradient)
        w = np.zeros(27 * lanes)
        for p in range(n):
            for i in range(3):
                for j in range(3):
                    w[(3 * i + j) * lanes + p] = 0.5 * (gradient[p, i, j] + gradient[p, j, i])
        volume, scale = np.empty(lanes), np.empty(lanes)
        for load in loads:
            for p in range(lanes):
                unit = w[p] + w[4 * lanes + p] + w[8 * lanes + p]
                volume[p] = load * unit - (w[9 * lanes + p] + w[13 * lanes + p] + w[17 * lanes + p])
                scale[p] = 0.0
            for k in range(9):
                third = 1 / 3 if k % 4 == 0 else 0.0
                strain, plastic, trial = w[k * lanes :], w[(9 + k) * lanes :], w[(18 + k) * lanes :]
                for p in range(n):
                    value = 2 * SHEAR * (load * strain[p] - plastic[p] - third * volume[p])
                    trial[p] = value
                    scale[p] += value * value
            for p in range(n):
                mises = np.sqrt(1.5 * scale[p])
                excess = mises - (YIELD + HARDENING * accumulated[p])
                slip = max(excess, 0.0) * (1 / (3 * SHEAR + HARDENING))
                accumulated[p] += slip
                scale[p] = 1.5 * slip / mises
            for k in range(9):
                plastic, trial = w[(9 + k) * lanes :], w[(18 + k) * lanes :]
                for p in range(n):
                    plastic[p] += scale[p] * trial[p]
        for p in range(n):
            for i in range(3):
                for j in range(3):
                    stress[p, i, j] = w[(18 + 3 * i + j) * lanes + p] * (1 - 2 * SHEAR * scale[p])
                stress[p, i, i] += BULK * volume[p]

    def deform(gradient, loads):
        stress, accumulated = np.empty_like(gradient), np.zeros(len(gradient))
        for b in prange((len(gradient) + lanes - 1) // lanes):
            lo, hi = b * lanes, (b + 1) * lanes
            block(gradient[lo:hi], loads, stress[lo:hi], accumulated[lo:hi])
        return stress, accumulated

    return {"serial": njit(deform), "parallel": njit(deform, parallel=True)}


def jax_version():
    import jax
    import jax.numpy as jnp

    def deform(gradient, loads):
        unit = (0.5 * (gradient + gradient.transpose(0, 2, 1))).reshape(-1, 9).T
        identity = np.eye(3).reshape(9, 1)

        def update(state, load):
            plastic, accumulated = state
            elastic = load * unit - plastic
            volume = elastic[0] + elastic[4] + elastic[8]
            deviator = 2 * SHEAR * (elastic - volume / 3 * identity)
            mises = jnp.sqrt(1.5 * sum(row * row for row in deviator))
            excess = mises - (YIELD + HARDENING * accumulated)
            slip = jnp.maximum(excess, 0) / (3 * SHEAR + HARDENING)
            flow = 1.5 * (slip / mises) * deviator
            stress = deviator - 2 * SHEAR * flow + BULK * volume * identity
            return (plastic + flow, accumulated + slip), stress

        start = jnp.zeros_like(unit), jnp.zeros(len(gradient))
        state, _ = jax.lax.scan(lambda s, x: (update(s, x)[0], None), start, loads[:-1])
        (_, accumulated), stress = update(state, loads[-1])
        return stress.T.reshape(-1, 3, 3), accumulated

    return jax.jit(deform)
