"""Weighted residuals of AC state estimation on a power grid, over many snapshots."""

import numpy as np

GRAD = (0, 1)


def run(
    voltage: np.ndarray,
    angle: np.ndarray,
    source: np.ndarray,
    sink: np.ndarray,
    conductance: np.ndarray,
    susceptance: np.ndarray,
    measured_p: np.ndarray,
    measured_q: np.ndarray,
    rating: np.ndarray,
) -> float:
    g, b = conductance[:, None], susceptance[:, None]
    v_from, v_to = voltage[source], voltage[sink]
    delta = angle[source] - angle[sink]
    cos, sin = v_from * v_to * np.cos(delta), v_from * v_to * np.sin(delta)
    p_from = g * v_from**2 - g * cos - b * sin
    q_from = -b * v_from**2 + b * cos - g * sin
    p_to = g * v_to**2 - g * cos + b * sin
    q_to = -b * v_to**2 + b * cos + g * sin

    p, q = np.zeros_like(voltage), np.zeros_like(voltage)
    np.add.at(p, source, p_from)
    np.add.at(p, sink, p_to)
    np.add.at(q, source, q_from)
    np.add.at(q, sink, q_to)

    misfit = np.sum((p - measured_p) ** 2) + 0.5 * np.sum((q - measured_q) ** 2)
    overload = np.maximum(np.hypot(p_from, q_from) - rating[:, None], 0.0)
    return misfit + 10 * np.sum(overload**2) + 100 * np.sum((voltage - 1) ** 2)


def inputs(size: str) -> tuple:
    buses, snapshots = {"small": (57, 6), "large": (2000, 48)}[size]
    rng = np.random.default_rng(0)
    source = np.concatenate([np.arange(buses), rng.integers(buses, size=buses // 2)])
    sink = (source + rng.integers(1, 20, len(source))) % buses
    admittance = 1 / (rng.uniform(0.01, 0.04, len(sink)) + 1j * rng.uniform(0.05, 0.2, len(sink)))
    voltage, angle = (
        rng.normal(1, 0.02, (buses, snapshots)),
        rng.normal(0, 0.05, (buses, snapshots)),
    )
    p, q = rng.normal(0, 0.5, (2, buses, snapshots))
    g, b = admittance.real.copy(), admittance.imag.copy()
    return voltage, angle, source, sink, g, b, p, q, rng.uniform(0.5, 2, len(sink))


def numba_version():
    return None


def jax_version():
    import jax
    import jax.numpy as jnp

    def loss(voltage, angle, source, sink, g, b, measured_p, measured_q, rating, by_bus):
        def at(x, index):
            return x.at[index].get(mode="promise_in_bounds")

        def add(x, first, second):
            x = x.at[source].add(first, mode="promise_in_bounds")
            return x.at[sink].add(second, mode="promise_in_bounds")

        g, b = g[:, None], b[:, None]
        v_from, v_to = at(voltage, source), at(voltage, sink)
        if by_bus:  # rectangular voltages: one sine and cosine for each bus, not each line
            e, f = voltage * jnp.cos(angle), voltage * jnp.sin(angle)
            e0, f0, e1, f1 = at(e, source), at(f, source), at(e, sink), at(f, sink)
            cos, sin = e0 * e1 + f0 * f1, f0 * e1 - e0 * f1
        else:
            delta = at(angle, source) - at(angle, sink)
            cos, sin = v_from * v_to * jnp.cos(delta), v_from * v_to * jnp.sin(delta)
        near, far = v_from**2 - cos, v_to**2 - cos
        p_from, q_from = g * near - b * sin, -b * near - g * sin
        p = add(-measured_p, p_from, g * far + b * sin)
        q = add(-measured_q, q_from, g * sin - b * far)
        overload = jnp.maximum(jnp.sqrt(p_from**2 + q_from**2) - rating[:, None], 0.0)
        return jnp.sum(p**2 + 0.5 * q**2 + 100 * (voltage - 1) ** 2) + 10 * jnp.sum(overload**2)

    def gradient(by_bus):
        return jax.jit(jax.grad(lambda *args: loss(*args, by_bus), argnums=GRAD))

    return {"polar": gradient(False), "rectangular": gradient(True)}
