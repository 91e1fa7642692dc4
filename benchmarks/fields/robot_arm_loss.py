"""The gradient of the cost of an arm's trajectory: tracking, smoothness, limits and obstacles."""

import numpy as np

GRAD = (0,)


def run(angles: np.ndarray, links: np.ndarray, path: np.ndarray, obstacles: np.ndarray) -> float:
    cost = 5 * np.sum(np.diff(angles, n=2, axis=0) ** 2)
    for t in range(len(angles)):
        pose = np.eye(4)
        for j, (length, twist, offset) in enumerate(links):
            c, s = np.cos(angles[t, j]), np.sin(angles[t, j])
            ct, st = np.cos(twist), np.sin(twist)
            pose = pose @ np.array(
                [
                    [c, -s * ct, s * st, length * c],
                    [s, c * ct, -c * st, length * s],
                    [0.0, st, ct, offset],
                    [0.0, 0.0, 0.0, 1.0],
                ]
            )
            if abs(angles[t, j]) > 2:
                cost += 10 * (abs(angles[t, j]) - 2) ** 2
            for obstacle in obstacles:
                clearance = np.linalg.norm(pose[:3, 3] - obstacle[:3]) - obstacle[3]
                if clearance < 0.1:
                    cost += 50 * (0.1 - clearance) ** 2
        cost += np.sum((pose[:3, 3] - path[t]) ** 2)
    return cost


def inputs(size: str) -> tuple:
    steps = {"small": 24, "large": 4000}[size]
    rng = np.random.default_rng(0)
    time = np.linspace(0, 6, steps)[:, None]
    angles = 2.3 * np.sin(time * rng.uniform(0.5, 2, 6) + rng.uniform(0, 6, 6))
    twists = np.pi / 2 * np.array([1, 0, 0, 1, -1, 0])
    links = np.stack([[0, -0.42, -0.39, 0, 0, 0], twists, [0.16, 0, 0, 0.13, 0.1, 0.1]], axis=1)
    path = 0.5 * np.hstack([np.cos(time), np.sin(time), 0.1 * time])
    obstacles = np.hstack([rng.uniform(-0.6, 0.6, (4, 3)), rng.uniform(0.1, 0.25, (4, 1))])
    return angles, links, path, obstacles


def numba_version():
    return None


def jax_version():
    import jax
    import jax.numpy as jnp

    def joint(frame, link, obstacles):
        (x, y, z, origin), (c, s, length, twist, offset) = frame, link
        ct, st = jnp.cos(twist), jnp.sin(twist)
        x, y = c * x + s * y, c * y - s * x
        origin = origin + length * x + offset * z
        squares = sum((origin[k] - obstacles[:, k, None]) ** 2 for k in range(3))
        intrusion = jnp.maximum(0.1 + obstacles[:, 3:] - jnp.sqrt(squares), 0)
        return (x, ct * y + st * z, ct * z - st * y, origin), 50 * jnp.sum(intrusion**2)

    def gradient_with(unroll):
        def loss(angles, links, path, obstacles):
            axes = [jnp.broadcast_to(e[:, None], (3, len(angles))) for e in np.eye(4, 3)]
            frame, costs = jax.lax.scan(
                lambda frame, link: joint(frame, link, obstacles),
                tuple(axes),
                (jnp.cos(angles.T), jnp.sin(angles.T), *links.T),
                unroll=unroll,
            )
            limits = 10 * jnp.sum(jnp.maximum(jnp.abs(angles) - 2, 0) ** 2)
            smoothness = 5 * jnp.sum(jnp.diff(angles, n=2, axis=0) ** 2)
            return costs.sum() + limits + smoothness + jnp.sum((frame[3] - path.T) ** 2)

        return jax.jit(jax.grad(loss, argnums=GRAD))

    return {"scan": gradient_with(False), "unrolled": gradient_with(True)}
