"""Rays against spheres with Lambert shading, vectorised over rays with masks."""

import numpy as np


def run(
    centres: np.ndarray, radii: np.ndarray, colours: np.ndarray, light: np.ndarray, width: int
) -> np.ndarray:
    px, py = np.meshgrid(np.linspace(-1, 1, width), np.linspace(-1, 1, width))
    rays = np.stack([px.ravel(), py.ravel(), np.ones(width * width)], axis=1)
    rays /= np.linalg.norm(rays, axis=1, keepdims=True)
    depth = np.full(len(rays), np.inf)
    which = np.full(len(rays), -1)
    for k in range(len(radii)):
        b = rays @ centres[k]
        disc = b**2 - (centres[k] @ centres[k] - radii[k] ** 2)
        t = b - np.sqrt(np.maximum(disc, 0))
        closer = (disc > 0) & (t > 0) & (t < depth)
        depth[closer] = t[closer]
        which[closer] = k
    hit = which >= 0
    ids = which[hit]
    normal = (rays[hit] * depth[hit, None] - centres[ids]) / radii[ids, None]
    image = np.zeros((len(rays), 3))
    image[hit] = colours[ids] * (0.1 + np.clip(normal @ light, 0, 1))[:, None]
    return image.reshape(width, width, 3)


def inputs(size: str) -> tuple:
    spheres, width = {"small": (8, 32), "large": (48, 600)}[size]
    rng = np.random.default_rng(0)
    return (
        rng.uniform(-4, 4, (spheres, 3)) + [0, 0, 9],
        rng.uniform(0.4, 1, spheres),
        rng.random((spheres, 3)),
        np.array([0.48, 0.6, -0.64]),
        width,
    )


def numba_version():
    from numba import njit, prange

    def render(centres, radii, colours, light, width):
        image = np.empty((width, width, 3))
        grid = np.linspace(-1, 1, width)
        for i in prange(width):
            ray_x = np.empty(width)
            ray_y = np.empty(width)
            ray_z = np.empty(width)
            depth = np.full(width, np.inf)
            which = np.full(width, -1)
            for j in range(width):
                inv_norm = 1 / np.sqrt(grid[j] ** 2 + grid[i] ** 2 + 1)
                ray_x[j] = grid[j] * inv_norm
                ray_y[j] = grid[i] * inv_norm
                ray_z[j] = inv_norm
            for k in range(len(radii)):
                cx, cy, cz = centres[k, 0], centres[k, 1], centres[k, 2]
                offset = cx * cx + cy * cy + cz * cz - radii[k] ** 2
                for j in range(width):
                    along = ray_x[j] * cx + ray_y[j] * cy + ray_z[j] * cz
                    disc = along * along - offset
                    if disc > 0:
                        t = along - np.sqrt(disc)
                        if t > 0 and t < depth[j]:
                            depth[j] = t
                            which[j] = k
            for j in range(width):
                k = which[j]
                if k >= 0:
                    lambert = (
                        (ray_x[j] * depth[j] - centres[k, 0]) * light[0]
                        + (ray_y[j] * depth[j] - centres[k, 1]) * light[1]
                        + (ray_z[j] * depth[j] - centres[k, 2]) * light[2]
                    ) / radii[k]
                    for channel in range(3):
                        image[i, j, channel] = colours[k, channel] * (
                            0.1 + min(max(lambert, 0.0), 1.0)
                        )
                else:
                    for channel in range(3):
                        image[i, j, channel] = 0.0
        return image

    return {
        "serial": njit(render, error_model="numpy"),
        "parallel": njit(render, parallel=True, error_model="numpy"),
    }


def jax_version():
    return None
