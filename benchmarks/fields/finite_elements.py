"""An element-by-element P1 stiffness product on triangles, divided by the lumped mass."""

import numpy as np


def run(
    nodes: np.ndarray, triangles: np.ndarray, conductivity: np.ndarray, u: np.ndarray
) -> np.ndarray:
    residual = np.zeros(len(nodes))
    mass = np.zeros(len(nodes))
    for e, tri in enumerate(triangles):
        x, y = nodes[tri, 0], nodes[tri, 1]
        b = np.array([y[1] - y[2], y[2] - y[0], y[0] - y[1]])
        c = np.array([x[2] - x[1], x[0] - x[2], x[1] - x[0]])
        area = 0.5 * abs(b[0] * c[1] - b[1] * c[0])
        local = conductivity[e] * (np.outer(b, b) + np.outer(c, c)) / (4 * area)
        residual[tri] += local @ u[tri]
        mass[tri] += area / 3
    return residual / mass


def inputs(size: str) -> tuple:
    n = {"small": 20, "large": 260}[size]
    rng = np.random.default_rng(0)
    corner = np.arange(n * n).reshape(n, n)[:-1, :-1].ravel()
    triangles = (corner[:, None] + [0, 1, n, 1, n + 1, n]).reshape(-1, 3)
    nodes = np.indices((n, n)).reshape(2, -1).T.copy() + rng.uniform(-0.2, 0.2, (n * n, 2))
    return nodes, triangles, rng.uniform(1, 2, len(triangles)), rng.random(n * n)


def numba_version():
    from numba import njit

    @njit(error_model="numpy")
    def assemble(nodes, triangles, conductivity, u):
        residual = np.zeros(len(nodes))
        mass = np.zeros(len(nodes))
        for e in range(len(triangles)):
            tri = (
                np.uint64(triangles[e, 0]),
                np.uint64(triangles[e, 1]),
                np.uint64(triangles[e, 2]),
            )
            i, j, k = tri
            b = (nodes[j, 1] - nodes[k, 1], nodes[k, 1] - nodes[i, 1], nodes[i, 1] - nodes[j, 1])
            c = (nodes[k, 0] - nodes[j, 0], nodes[i, 0] - nodes[k, 0], nodes[j, 0] - nodes[i, 0])
            area = 0.5 * abs(b[0] * c[1] - b[1] * c[0])
            scale = conductivity[e] / (4 * area)
            flux_x = scale * (b[0] * u[i] + b[1] * u[j] + b[2] * u[k])
            flux_y = scale * (c[0] * u[i] + c[1] * u[j] + c[2] * u[k])
            for vertex in range(3):
                residual[tri[vertex]] += b[vertex] * flux_x + c[vertex] * flux_y
                mass[tri[vertex]] += area / 3
        return residual / mass

    return assemble


def jax_version():
    return None
