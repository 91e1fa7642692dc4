"""Annual energy of each turbine in a wind farm, with Gaussian wakes summed over a wind rose."""

import numpy as np


def run(
    x: np.ndarray,
    y: np.ndarray,
    directions: np.ndarray,
    speeds: np.ndarray,
    frequency: np.ndarray,
    diameter: float,
    thrust: float,
    expansion: float,
) -> np.ndarray:
    dx, dy = x[:, None] - x[None, :], y[:, None] - y[None, :]
    energy = np.zeros(len(x))
    for k, angle in enumerate(np.radians(directions)):
        downwind = dx * np.cos(angle) + dy * np.sin(angle)
        crosswind = dy * np.cos(angle) - dx * np.sin(angle)
        sigma = expansion * np.maximum(downwind, 0.0) + diameter / np.sqrt(8.0)
        centre = 1 - np.sqrt(1 - thrust * diameter**2 / (8 * sigma**2))
        deficit = np.where(downwind > 0, centre * np.exp(-0.5 * (crosswind / sigma) ** 2), 0.0)
        wind = np.outer(speeds, 1 - np.sqrt(np.sum(deficit**2, axis=1)))
        power = 3.35 * np.clip((wind - 4.0) / (9.8 - 4.0), 0.0, 1.0) ** 3
        power[wind > 25.0] = 0.0
        energy += 8760 * frequency[k] @ power
    return energy


def inputs(size: str) -> tuple:
    side, sectors = {"small": (4, 16), "large": (12, 120)}[size]
    rng = np.random.default_rng(0)
    x, y = 800.0 * np.indices((side, side)).reshape(2, -1) + rng.uniform(-200, 200, (2, side**2))
    speeds = np.arange(3.0, 28.0)
    frequency = np.outer(rng.uniform(0.5, 2, sectors), speeds * np.exp(-((speeds / 10) ** 2)))
    directions = np.linspace(0, 360, sectors, endpoint=False)
    return x, y, directions, speeds, frequency / frequency.sum(), 130.0, 8 / 9, 0.0324555


def numba_version():
    from numba import njit, prange

    def annual(x, y, directions, speeds, frequency, diameter, thrust, expansion):
        n = len(x)
        energy = np.empty((len(directions), n))
        width, load = diameter / np.sqrt(8.0), thrust * diameter**2 / 8
        for k in prange(len(directions)):
            angle = np.radians(directions[k])
            c, s = np.cos(angle), np.sin(angle)
            squares = np.zeros(n)
            for i in range(n):
                for j in range(i):  # of a pair, only the one downwind is in a wake
                    dx, dy = x[i] - x[j], y[i] - y[j]
                    downwind = dx * c + dy * s
                    if downwind != 0:
                        inverse = 1 / (expansion * abs(downwind) + width) ** 2
                        exponent = (dy * c - dx * s) ** 2 * inverse
                        if exponent < 746:  # beyond that, exp is exactly 0
                            centre = 1 - np.sqrt(1 - load * inverse)
                            squares[i if downwind > 0 else j] += centre**2 * np.exp(-exponent)
            for i in range(n):
                left, total = 1 - np.sqrt(squares[i]), 0.0
                for m in range(len(speeds)):
                    wind = speeds[m] * left
                    if wind <= 25.0:
                        total += frequency[k, m] * min(max((wind - 4) * (1 / 5.8), 0.0), 1.0) ** 3
                energy[k, i] = 8760 * 3.35 * total
        return energy.sum(axis=0)

    return {
        "serial": njit(annual, error_model="numpy"),
        "parallel": njit(annual, error_model="numpy", parallel=True),
    }


def jax_version():
    import jax
    import jax.numpy as jnp

    def annual(x, y, directions, speeds, frequency, diameter, thrust, expansion, batched):
        dx, dy = x[:, None] - x, y[:, None] - y

        def sector(item):
            c, s, share = item
            downwind, crosswind = dx * c + dy * s, dy * c - dx * s
            inverse = 1 / (expansion * jnp.maximum(downwind, 0.0) + diameter / 8**0.5) ** 2
            centre = 1 - jnp.sqrt(1 - thrust * diameter**2 / 8 * inverse)
            squares = jnp.where(downwind > 0, centre**2 * jnp.exp(-(crosswind**2) * inverse), 0.0)
            wind = jnp.outer(speeds, 1 - jnp.sqrt(squares.sum(axis=1)))
            return share @ jnp.where(wind > 25, 0.0, jnp.clip((wind - 4) / 5.8, 0, 1) ** 3)

        angles = jnp.radians(directions)
        items = jnp.cos(angles), jnp.sin(angles), frequency
        energy = jax.vmap(sector)(items) if batched else jax.lax.map(sector, items)
        return 8760 * 3.35 * energy.sum(axis=0)

    return {
        "batched": jax.jit(lambda *args: annual(*args, True)),
        "looped": jax.jit(lambda *args: annual(*args, False)),
    }
