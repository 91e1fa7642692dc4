"""The gradient of a polymer's energy: bonds, angles, and Lennard-Jones over a pair list."""

import numpy as np

GRAD = (0,)
DIFFERENCE_STEP = 1e-9  # The force jumps at the cutoff, so no pair may cross it within the step.


def run(pos: np.ndarray, pairs: np.ndarray, sigma: np.ndarray, cutoff: float) -> float:
    bonds = np.diff(pos, axis=0)
    lengths = np.linalg.norm(bonds, axis=1)
    stretch = 50 * np.sum((lengths - 1) ** 2)
    cosines = np.einsum("ij,ij->i", bonds[:-1], bonds[1:]) / (lengths[:-1] * lengths[1:])
    bend = 5 * np.sum((np.arccos(cosines) - 0.5) ** 2)
    i, j = pairs[:, 0], pairs[:, 1]
    r2 = np.sum((pos[i] - pos[j]) ** 2, axis=1)
    size2 = (0.5 * (sigma[i] + sigma[j])) ** 2
    inverse6, edge6 = (size2 / r2) ** 3, (size2 / cutoff**2) ** 3
    shifted = 4 * (inverse6**2 - inverse6 - edge6**2 + edge6)
    return stretch + bend + np.sum(np.where(r2 < cutoff**2, shifted, 0.0))


def inputs(size: str) -> tuple:
    side = {"small": 4, "large": 30}[size]
    rng = np.random.default_rng(0)
    atom = np.arange(side**3)
    row, z = divmod(atom, side)
    x, y = divmod(row, side)
    snake = np.stack([x, np.where(x % 2, side - 1 - y, y), np.where(row % 2, side - 1 - z, z)], 1)
    grid = np.full((side + 2,) * 3, -1)
    grid[tuple(snake.T + 1)] = atom
    near = np.stack([grid[tuple((snake + offset).T)] for offset in np.ndindex(3, 3, 3)], axis=1)
    i, slot = np.nonzero(near > atom[:, None] + 1)
    pos = 1.1 * snake + rng.normal(0, 0.04, snake.shape)
    return pos, np.stack([i, near[i, slot]], axis=1), rng.uniform(0.85, 1.0, len(atom)), 1.9


def numba_version():
    return None


def jax_version():
    import jax
    import jax.numpy as jnp

    def dot(a, b):
        return sum(a[:, k] * b[:, k] for k in range(3))

    def energy(pos, pairs, sigma, cutoff):
        bonds = jnp.diff(pos, axis=0)
        lengths = jnp.sqrt(dot(bonds, bonds))
        angles = jnp.arccos(dot(bonds[:-1], bonds[1:]) / (lengths[:-1] * lengths[1:]))
        i, j = pairs.T
        delta = pos[i] - pos[j]
        r2, size2 = dot(delta, delta), (0.5 * (sigma[i] + sigma[j])) ** 2
        inverse6, edge6 = (size2 / r2) ** 3, (size2 / cutoff**2) ** 3
        shifted = jnp.where(r2 < cutoff**2, 4 * (inverse6**2 - inverse6 - edge6**2 + edge6), 0.0)
        return 50 * jnp.sum((lengths - 1) ** 2) + 5 * jnp.sum((angles - 0.5) ** 2) + shifted.sum()

    return jax.jit(jax.grad(energy, argnums=GRAD))
