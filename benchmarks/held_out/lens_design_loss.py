"""Mean squared spot size of a lens of spherical surfaces, over field angles and wavelengths."""

import numpy as np

GRAD = (0, 1)


def run(
    curvature: np.ndarray,
    thickness: np.ndarray,
    index: np.ndarray,
    pupil: np.ndarray,
    fields: np.ndarray,
) -> float:
    shape = (index.shape[1], len(fields), len(pupil), 3)
    position, direction = np.zeros(shape), np.zeros(shape)
    position[..., :2] = pupil
    direction[..., 1] = np.sin(fields)[:, None]
    direction[..., 2] = np.cos(fields)[:, None]
    axis = np.array([0.0, 0.0, 1.0])
    for s, c in enumerate(curvature):
        f = c * np.sum(position**2, axis=-1) - 2 * position[..., 2]
        g = direction[..., 2] - c * np.sum(position * direction, axis=-1)
        cos_in = np.sqrt(g**2 - c * f)
        position = position + (f / (g + cos_in))[..., None] * direction
        normal = axis - c * position
        ratio = (index[s] / index[s + 1])[:, None, None]
        cos_out = np.sqrt(1 - ratio**2 * (1 - cos_in**2))
        direction = ratio[..., None] * direction + (cos_out - ratio * cos_in)[..., None] * normal
        position[..., 2] -= thickness[s]
    spots = position[..., :2] - position[..., 2:] * direction[..., :2] / direction[..., 2:]
    centroid = spots.mean(axis=(0, 2), keepdims=True)
    return np.mean(np.sum((spots - centroid) ** 2, axis=-1))


def inputs(size: str) -> tuple:
    rays, fields = {"small": (24, 3), "large": (2_000, 5)}[size]
    curvature = 1 / np.array([22.01, -435.8, -22.21, 20.29, 79.68, -18.40])  # a Cooke triplet
    thickness = np.array([3.26, 6.01, 1.0, 4.75, 2.95, 42.0])
    air, crown, flint = [1.0] * 3, [1.6276, 1.6204, 1.6173], [1.6321, 1.6200, 1.6150]
    index = np.array([air, crown, air, flint, air, crown, air])
    k = np.arange(rays) + 0.5
    pupil = 4 * np.sqrt(k / rays)[:, None] * np.column_stack([np.cos(2.4 * k), np.sin(2.4 * k)])
    return curvature, thickness, index, pupil, np.radians(np.linspace(0, 12, fields))


def numba_version():
    return None


def jax_version():
    import jax
    import jax.numpy as jnp

    def refract(ray, surface):
        """One array per coordinate, so that nothing is reduced over an axis of three."""
        (x, y, z, u, v, w), (c, thickness, ratio) = ray, surface
        f = c * (x * x + y * y + z * z) - 2 * z
        g = w - c * (x * u + y * v + z * w)
        cos_in = jnp.sqrt(g**2 - c * f)
        t = f / (g + cos_in)
        x, y, z = x + t * u, y + t * v, z + t * w
        k = jnp.sqrt(1 - ratio**2 * (1 - cos_in**2)) - ratio * cos_in
        u, v, w = ratio * u - k * c * x, ratio * v - k * c * y, ratio * w + k * (1 - c * z)
        return (x, y, z - thickness, u, v, w), None

    def gradient(step, unroll):
        def spot(curvature, thickness, index, pupil, fields):
            shape, angle = (index.shape[1], len(fields), len(pupil)), fields[:, None]
            start = (pupil[:, 0], pupil[:, 1], 0.0, 0.0, jnp.sin(angle), jnp.cos(angle))
            ray = tuple(jnp.broadcast_to(a, shape) for a in start)
            surfaces = (curvature, thickness, (index[:-1] / index[1:])[:, :, None, None])
            (x, y, z, u, v, w), _ = jax.lax.scan(step, ray, surfaces, unroll=unroll)
            return sum(jnp.var(a, axis=(0, 2)).mean() for a in (x - z * u / w, y - z * v / w))

        return jax.jit(jax.grad(spot, argnums=GRAD))

    return {
        "unrolled": gradient(refract, True),
        "scanned": gradient(refract, 1),
        "checkpointed": gradient(jax.checkpoint(refract, prevent_cse=False), 1),
    }
