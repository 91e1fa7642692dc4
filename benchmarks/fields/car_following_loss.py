"""Spacing error of a platoon under the intelligent driver model, for calibrating each driver."""

import math

import numpy as np

GRAD = (0,)
DIFFERENCE_STEP = 1e-7  # the loss has kinks where a car stops or brakes fully


def run(
    drivers: np.ndarray, leader: np.ndarray, gaps: np.ndarray, dt: float, max_braking: float
) -> float:
    steps, cars = gaps.shape
    gap = gaps[0].copy()
    speed = np.full(cars, leader[0])
    loss = 0.0
    for t in range(1, steps):
        ahead = leader[t - 1]
        for i in range(cars):
            desired, headway, jam_gap, accelerate, brake = drivers[i]
            v = speed[i]
            dynamic = v * headway + v * (v - ahead) / (2 * math.sqrt(accelerate * brake))
            wanted = jam_gap + dynamic if dynamic > 0 else jam_gap
            a = accelerate * (1 - (v / desired) ** 4 - (wanted / gap[i]) ** 2)
            if a < -max_braking:
                a = -max_braking
            if v + a * dt < 0:
                speed[i] = 0.0
            else:
                speed[i] = v + a * dt
            gap[i] += (ahead - v) * dt
            ahead = v
            error = abs(gap[i] - gaps[t, i])
            if error < 2.0:
                loss += 0.5 * error**2
            else:
                loss += 2.0 * (error - 1.0)
    return loss / gaps.size


def inputs(size: str) -> tuple:
    steps, cars = {"small": (100, 6), "large": (6000, 30)}[size]
    rng = np.random.default_rng(0)
    drivers = np.array([30.0, 1.5, 2.0, 1.6, 1.8]) * rng.uniform(0.85, 1.15, (cars, 5))
    t = 0.1 * np.arange(steps)
    leader = np.maximum(10 + 9 * np.cos(t / 14) + 4 * np.sin(t / 5), 0.0)
    gaps = 3 + 1.5 * leader[:, None] + rng.normal(0, 0.5, (steps, cars))
    return drivers, leader, gaps, 0.1, 6.0


def numba_version():
    return None


def jax_version():
    import jax
    import jax.numpy as jnp

    def loss(drivers, leader, gaps, dt, max_braking, remat, unroll):
        desired, headway, jam_gap, accelerate, brake = drivers.T
        inverse, comfort = 1 / desired, 0.5 / jnp.sqrt(accelerate * brake)

        def step(state, first):
            gap, v = state
            closing = v - jnp.concatenate([first[None], v[:-1]])
            dynamic = v * (headway + closing * comfort)
            wanted = jam_gap + jnp.where(dynamic > 0, dynamic, 0.0)
            a = accelerate * (1 - (v * inverse) ** 4 - (wanted / gap) ** 2)
            v += jnp.where(a < -max_braking, -max_braking, a) * dt
            gap -= closing * dt
            return (gap, jnp.where(v < 0, 0.0, v)), gap

        body = jax.checkpoint(step, prevent_cse=False) if remat else step
        start = gaps[0], jnp.full(len(drivers), leader[0])
        error = jnp.abs(jax.lax.scan(body, start, leader[:-1], unroll=unroll)[1] - gaps[1:])
        return jnp.where(error < 2, 0.5 * error**2, 2 * (error - 1)).sum() / gaps.size

    def gradient(remat, unroll=1):
        return jax.jit(jax.grad(lambda *args: loss(*args, remat, unroll), argnums=GRAD))

    return {
        "stored": gradient(False),
        "checkpointed": gradient(True),
        "unrolled": gradient(True, 4),
    }
