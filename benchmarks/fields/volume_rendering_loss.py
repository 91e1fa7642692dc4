"""The gradient of the photometric error of rays composited through a float32 voxel grid."""

import numpy as np

GRAD = (0,)


def run(grid: np.ndarray, origins: np.ndarray, directions: np.ndarray, seen: np.ndarray) -> float:
    side, samples = len(grid), 32
    distance = np.linspace(0, 1, samples, dtype=np.float32)
    points = origins[:, None] + distance[:, None] * directions[:, None]
    points = np.clip(points * (side - 1), 0, side - 1.001)
    corner = np.floor(points)
    fraction = points - corner
    i, j, k = np.moveaxis(corner.astype(np.int64), -1, 0)
    field = np.zeros((len(origins), samples, 4), dtype=grid.dtype)
    for di in (0, 1):
        wi = fraction[..., 0] if di else 1 - fraction[..., 0]
        for dj in (0, 1):
            wj = fraction[..., 1] if dj else 1 - fraction[..., 1]
            for dk in (0, 1):
                wk = fraction[..., 2] if dk else 1 - fraction[..., 2]
                field += (wi * wj * wk)[..., None] * grid[i + di, j + dj, k + dk]
    opacity = np.log1p(np.exp(field[..., 3])) * (4 / samples)
    colour = 1 / (1 + np.exp(-field[..., :3]))
    weights = np.exp(opacity - np.cumsum(opacity, axis=1)) * (1 - np.exp(-opacity))
    pixels = np.sum(weights[..., None] * colour, axis=1)
    return np.mean((pixels - seen) ** 2)


def inputs(size: str) -> tuple:
    side, rays = {"small": (8, 16), "large": (40, 2048)}[size]
    rng = np.random.default_rng(0)
    origins, targets, seen = rng.random((3, rays, 3), dtype=np.float32)
    origins[:, 2], targets[:, 2] = 0, 1
    grid = rng.standard_normal((side, side, side, 4), dtype=np.float32)
    return grid, origins, targets - origins, seen


def numba_version():
    return None


def jax_version():
    import jax
    import jax.numpy as jnp

    offsets = np.array(list(np.ndindex(2, 2, 2)), dtype=np.int32)

    def gradient_with(together):
        def loss(grid, origins, directions, seen):
            side, voxels = len(grid), grid.reshape(-1, 4)
            distance = np.linspace(0, 1, 32, dtype=np.float32)
            points = origins[:, None] + distance[:, None] * directions[:, None]
            points = jnp.clip(points * (side - 1), 0, side - 1.001)
            corner = jnp.floor(points)
            fraction, strides = points - corner, np.int32([side * side, side, 1])
            base = jnp.sum(corner.astype(jnp.int32) * strides, axis=-1, dtype=jnp.int32)

            def term(offset):
                f = fraction[..., None, :]
                w = jnp.where(offset, f, 1 - f)
                rows = voxels.at[base[..., None] + offset @ strides].get(mode="promise_in_bounds")
                return jnp.sum((w[..., 0] * w[..., 1] * w[..., 2])[..., None] * rows, axis=2)

            field = term(offsets) if together else sum(term(o[None]) for o in offsets)
            opacity = jax.nn.softplus(field[..., 3]) * (4 / 32)
            weights = jnp.exp(opacity - jnp.cumsum(opacity, axis=1)) * (1 - jnp.exp(-opacity))
            pixels = jnp.sum(weights[..., None] * jax.nn.sigmoid(field[..., :3]), axis=1)
            return jnp.mean((pixels - seen) ** 2)

        return jax.jit(jax.grad(loss, argnums=GRAD))

    return {"by corner": gradient_with(False), "together": gradient_with(True)}
