"""Contact forces between spherical grains, with candidate pairs found by sweep and prune."""

import math

import numpy as np


def run(
    position: np.ndarray, velocity: np.ndarray, radius: np.ndarray, stiffness: float, damping: float
) -> tuple[np.ndarray, int]:
    n = len(radius)
    start = position[:, 0] - radius
    order = np.argsort(start)
    force = np.zeros((n, 3))
    contacts = 0
    for rank in range(n):
        i = order[rank]
        end = position[i, 0] + radius[i]
        for j in order[rank + 1 :]:
            if start[j] > end:
                break
            reach = radius[i] + radius[j]
            if abs(position[j, 1] - position[i, 1]) > reach:
                continue
            if abs(position[j, 2] - position[i, 2]) > reach:
                continue
            apart = position[j] - position[i]
            distance = math.sqrt(apart @ apart)
            if distance < reach:
                normal = apart / distance
                closing = (velocity[i] - velocity[j]) @ normal
                push = stiffness * (reach - distance) ** 1.5 + damping * closing
                if push > 0:
                    force[i] -= push * normal
                    force[j] += push * normal
                contacts += 1
    return force, contacts


def inputs(size: str) -> tuple:
    n, side = {"small": (200, 5.0), "large": (20_000, 8.5)}[size]
    rng = np.random.default_rng(0)
    position = rng.random((n, 3)) * [1.2 * n / side**2, side, side]  # a long chute
    return position, rng.standard_normal((n, 3)), rng.uniform(0.3, 0.6, n), 1e3, 5.0


def numba_version():
    from numba import njit, prange

    def forces_in(chunks, parallel):
        @njit(error_model="numpy", parallel=parallel)
        def forces(position, velocity, radius, stiffness, damping):
            n = len(radius)
            order = np.argsort(position[:, 0] - radius)
            x, y, z, r, start = np.empty(n), np.empty(n), np.empty(n), np.empty(n), np.empty(n)
            for a in range(n):
                i = order[a]
                x[a], y[a], z[a], r[a] = position[i, 0], position[i, 1], position[i, 2], radius[i]
                start[a] = x[a] - r[a]
            partial = np.zeros((chunks, n, 3))
            contacts = 0
            for c in prange(chunks):
                force, near = partial[c], np.empty(n, np.uint64)
                for a in range(n * np.int64(c) // chunks, n * (np.int64(c) + 1) // chunks):
                    xa, ya, za, ra, i = x[a], y[a], z[a], r[a], order[a]
                    found = 0
                    for b in range(np.uint64(a + 1), np.uint64(n)):
                        if start[b] > xa + ra:
                            break
                        near[np.uint64(found)] = b
                        found += max(abs(y[b] - ya), abs(z[b] - za)) <= ra + r[b]
                    for h in range(found):
                        k = near[h]
                        dx, dy, dz = x[k] - xa, y[k] - ya, z[k] - za
                        distance = np.sqrt(dx * dx + dy * dy + dz * dz)
                        overlap = ra + r[k] - distance
                        if overlap > 0:
                            j, inverse = order[k], 1 / distance
                            normal = (dx * inverse, dy * inverse, dz * inverse)
                            closing = 0.0
                            for d in range(3):
                                closing += (velocity[i, d] - velocity[j, d]) * normal[d]
                            push = stiffness * overlap * np.sqrt(overlap) + damping * closing
                            for d in range(3):
                                force[i, d] -= max(push, 0.0) * normal[d]
                                force[j, d] += max(push, 0.0) * normal[d]
                            contacts += 1
            total = partial[0]
            for other in range(1, chunks):
                total += partial[other]
            return total, contacts

        return forces

    return {"serial": forces_in(1, False), "parallel": forces_in(2, True)}


def jax_version():
    return None
