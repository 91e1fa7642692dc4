"""The gradient of a robust reprojection error, with Rodrigues rotations and lens distortion."""

import numpy as np

GRAD = (0, 1)


def rotate(points: np.ndarray, rotation: np.ndarray) -> np.ndarray:
    angle = np.linalg.norm(rotation, axis=1, keepdims=True)
    axis = rotation / angle
    along = np.sum(points * axis, axis=1, keepdims=True)
    cos, sin = np.cos(angle), np.sin(angle)
    return cos * points + sin * np.cross(axis, points) + (1 - cos) * along * axis


def run(
    cameras: np.ndarray,
    points: np.ndarray,
    camera_of: np.ndarray,
    point_of: np.ndarray,
    pixels: np.ndarray,
) -> float:
    camera = cameras[camera_of]
    local = rotate(points[point_of], camera[:, :3]) + camera[:, 3:6]
    projected = -local[:, :2] / local[:, 2:]
    focal, k1, k2 = camera[:, 6], camera[:, 7], camera[:, 8]
    r2 = np.sum(projected**2, axis=1)
    error = projected * (focal * (1 + k1 * r2 + k2 * r2**2))[:, None] - pixels
    return np.sum(np.log1p(np.sum(error**2, axis=1)))


def inputs(size: str) -> tuple:
    views, count, seen = {"small": (5, 60, 240), "large": (50, 15_000, 90_000)}[size]
    rng = np.random.default_rng(0)
    cameras = rng.normal([0, 0, 0, 0, 0, -8, 5, 0, 0], 0.2, (views, 9))
    points = rng.uniform(-2, 2, (count, 3))
    camera_of, point_of = rng.integers(views, size=seen), np.sort(rng.integers(count, size=seen))
    return cameras, points, camera_of, point_of, rng.normal(0.6 * points[point_of, :2], 0.3)


def numba_version():
    return None


def jax_version():
    import jax
    import jax.numpy as jnp

    def cost(cameras, points, camera_of, point_of, pixels):
        """The trigonometry is done per camera, and the rest by components."""
        angle = jnp.linalg.norm(cameras[:, :3], axis=1, keepdims=True)
        table = jnp.hstack([cameras[:, :3] / angle, jnp.cos(angle), jnp.sin(angle), cameras[:, 3:]])
        ax, ay, az, cos, sin, tx, ty, tz, focal, k1, k2 = table[camera_of].T
        x, y, z = points[point_of].T
        along = (1 - cos) * (ax * x + ay * y + az * z)
        depth = cos * z + sin * (ax * y - ay * x) + along * az + tz
        u = -(cos * x + sin * (ay * z - az * y) + along * ax + tx) / depth
        v = -(cos * y + sin * (az * x - ax * z) + along * ay + ty) / depth
        r2 = u * u + v * v
        zoom = focal * (1 + k1 * r2 + k2 * r2**2)
        return jnp.log1p((u * zoom - pixels[:, 0]) ** 2 + (v * zoom - pixels[:, 1]) ** 2).sum()

    return jax.jit(jax.grad(cost, argnums=GRAD))
