"""Gaussian and mean curvature at the vertices of a closed triangle mesh, by cotangent weights."""

import numpy as np


def run(vertices: np.ndarray, faces: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    n = len(vertices)
    area = np.zeros(n)
    defect = np.full(n, 2 * np.pi)
    laplacian = np.zeros((n, 3))
    for corner in range(3):
        i, j, k = faces[:, corner], faces[:, (corner + 1) % 3], faces[:, (corner + 2) % 3]
        u, v = vertices[j] - vertices[i], vertices[k] - vertices[i]
        sine = np.linalg.norm(np.cross(u, v), axis=1)
        cosine = np.sum(u * v, axis=1)
        area += np.bincount(i, weights=sine / 6, minlength=n)
        defect -= np.bincount(i, weights=np.arctan2(sine, cosine), minlength=n)
        pull = 0.5 * (cosine / sine)[:, None] * (v - u)
        np.add.at(laplacian, j, pull)
        np.add.at(laplacian, k, -pull)
    return defect / area, np.linalg.norm(laplacian, axis=1) / (2 * area)


def inputs(size: str) -> tuple:
    rows, cols = {"small": (16, 12), "large": (300, 200)}[size]
    rng = np.random.default_rng(0)
    a, b = np.indices((rows, cols)) + rng.uniform(-0.2, 0.2, (2, rows, cols))
    a, b = 2 * np.pi * a / rows, 2 * np.pi * b / cols
    tube = 1 + 0.1 * np.sin(5 * a) * np.cos(3 * b)
    ring = 3 + tube * np.cos(b)
    vertices = np.stack([ring * np.cos(a), ring * np.sin(a), tube * np.sin(b)], axis=2)
    p = np.arange(rows * cols).reshape(rows, cols)
    q, r, s = np.roll(p, -1, 0), np.roll(p, (-1, -1), (0, 1)), np.roll(p, -1, 1)
    return vertices.reshape(-1, 3), np.stack([p, q, r, p, r, s], axis=2).reshape(-1, 3)


def numba_version():
    from numba import njit, prange

    @njit(error_model="numpy")
    def gather(vertices, faces, sums):
        for f in range(len(faces)):
            i, j, k = np.uint64(faces[f, 0]), np.uint64(faces[f, 1]), np.uint64(faces[f, 2])
            ux, vx = vertices[j, 0] - vertices[i, 0], vertices[k, 0] - vertices[i, 0]
            uy, vy = vertices[j, 1] - vertices[i, 1], vertices[k, 1] - vertices[i, 1]
            uz, vz = vertices[j, 2] - vertices[i, 2], vertices[k, 2] - vertices[i, 2]
            sine = np.sqrt(  # the same at all three corners
                (uy * vz - uz * vy) ** 2 + (uz * vx - ux * vz) ** 2 + (ux * vy - uy * vx) ** 2
            )
            third, half = sine / 6, 0.5 / sine
            for _ in range(3):
                cosine = ux * vx + uy * vy + uz * vz
                sums[i, 3] += third
                sums[i, 4] += np.arctan2(sine, cosine)
                w, ex, ey, ez = half * cosine, vx - ux, vy - uy, vz - uz
                sums[j, 0] += w * ex
                sums[j, 1] += w * ey
                sums[j, 2] += w * ez
                sums[k, 0] -= w * ex
                sums[k, 1] -= w * ey
                sums[k, 2] -= w * ez
                i, j, k = j, k, i
                ux, uy, uz, vx, vy, vz = ex, ey, ez, -ux, -uy, -uz

    def curvature_with(parts):
        def curvature(vertices, faces):
            n, m = len(vertices), len(faces)
            sums = np.zeros((parts, n, 5))
            for p in prange(parts):
                gather(vertices, faces[p * m // parts : (p + 1) * m // parts], sums[p])
            gauss, mean = np.empty(n), np.empty(n)
            for i in prange(n):
                for p in range(1, parts):
                    for c in range(5):
                        sums[0, i, c] += sums[p, i, c]
                s = sums[0, i]
                gauss[i] = (2 * np.pi - s[4]) / s[3]
                mean[i] = np.sqrt(s[0] ** 2 + s[1] ** 2 + s[2] ** 2) / (2 * s[3])
            return gauss, mean

        return njit(curvature, error_model="numpy", parallel=parts > 1)

    return {"serial": curvature_with(1), "parallel": curvature_with(2)}


def jax_version():
    import jax
    import jax.numpy as jnp

    def curvature(vertices, faces):
        p = [vertices[faces[:, c]] for c in range(3)]
        edge = [p[(c + 2) % 3] - p[(c + 1) % 3] for c in range(3)]  # opposite each corner
        sine = jnp.linalg.norm(jnp.cross(edge[0], edge[1]), axis=1, keepdims=True)
        cosine = [-(edge[c - 1] * edge[c - 2]).sum(axis=1, keepdims=True) for c in range(3)]
        pull = [0.5 * cosine[c] / sine * edge[c] for c in range(3)]
        sums = jnp.zeros((len(vertices), 5))
        for c in range(3):
            row = [pull[c - 1] - pull[c - 2], sine / 6, jnp.arctan2(sine, cosine[c])]
            sums = sums.at[faces[:, c]].add(jnp.hstack(row), mode="promise_in_bounds")
        area = sums[:, 3]
        return (2 * np.pi - sums[:, 4]) / area, jnp.linalg.norm(sums[:, :3], axis=1) / (2 * area)

    return jax.jit(curvature)
