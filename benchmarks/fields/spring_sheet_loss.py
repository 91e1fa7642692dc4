"""The gradient of the misfit of a damped mass-spring sheet after a simulation."""

import numpy as np

GRAD = (0, 1)


def run(
    stiffness: np.ndarray,
    rest: np.ndarray,
    x0: np.ndarray,
    edges: np.ndarray,
    target: np.ndarray,
    dt: float,
    steps: int,
) -> float:
    i, j = edges[:, 0], edges[:, 1]
    x, v = x0.copy(), np.zeros_like(x0)
    for _ in range(steps):
        d = x[j] - x[i]
        length = np.linalg.norm(d, axis=1)
        pull = (stiffness * (length - rest) / length)[:, None] * d
        force = -0.1 * v
        force[:, 2] -= 9.81
        np.add.at(force, i, pull)
        np.add.at(force, j, -pull)
        v += dt * force
        v[0] = 0.0
        x += dt * v
    return np.mean((x - target) ** 2)


def inputs(size: str) -> tuple:
    n, steps = {"small": (5, 20), "large": (32, 200)}[size]
    rng = np.random.default_rng(0)
    grid = np.arange(n * n).reshape(n, n)
    neighbours = (grid[1:], grid[:-1]), (grid[:, 1:], grid[:, :-1])
    edges = np.concatenate([np.stack([a.ravel(), b.ravel()], 1) for a, b in neighbours])
    x = np.indices((n, n, 1)).reshape(3, -1).T.copy() + rng.normal(0, 0.05, (n * n, 3))
    stiffness, rest = rng.uniform(50, 100, len(edges)), rng.uniform(0.9, 1.1, len(edges))
    return stiffness, rest, x, edges, x + rng.normal(0, 0.1, x.shape), 0.005, steps


def numba_version():
    return None


def jax_version():
    import jax
    import jax.numpy as jnp

    def make(remat):
        def loss(stiffness, rest, x0, edges, target, dt, steps):
            i, j = edges[:, 0], edges[:, 1]

            def step(state, _):
                x, v = state
                delta = x[j] - x[i]
                length = jnp.sqrt((delta * delta).sum(1))
                pull = (stiffness * (length - rest) / length)[:, None] * delta
                force = (-0.1 * v - jnp.array([0, 0, 9.81])).at[i].add(pull).at[j].add(-pull)
                v = (v + dt * force).at[0].set(0.0)
                return (x + dt * v, v), None

            (x, _), _ = jax.lax.scan(
                jax.checkpoint(step, prevent_cse=False) if remat else step,
                (x0, x0 * 0),
                length=steps,
            )
            return jnp.mean((x - target) ** 2)

        return jax.jit(jax.grad(loss, argnums=GRAD), static_argnums=6)

    return {"stored": make(False), "remat": make(True)}
