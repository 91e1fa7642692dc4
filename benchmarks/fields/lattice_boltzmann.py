"""D2Q9 lattice Boltzmann flow past a cylinder, with np.roll and bounce-back. Overwrites `f`."""

import numpy as np

CX = np.array([0, 1, 0, -1, 0, 1, -1, -1, 1])
CY = np.array([0, 0, 1, 0, -1, 1, 1, -1, -1])
W = np.array([4 / 9] + [1 / 9] * 4 + [1 / 36] * 4)
OPP = np.array([0, 3, 4, 1, 2, 7, 8, 5, 6])


def run(f: np.ndarray, solid: np.ndarray, omega: float, steps: int) -> np.ndarray:
    for _ in range(steps):
        rho = f.sum(axis=0)
        ux = (f * CX[:, None, None]).sum(axis=0) / rho
        uy = (f * CY[:, None, None]).sum(axis=0) / rho
        usq = 1.5 * (ux**2 + uy**2)
        out = np.empty_like(f)
        for i in range(9):
            cu = 3 * (CX[i] * ux + CY[i] * uy)
            feq = rho * W[i] * (1 + cu + 0.5 * cu**2 - usq)
            out[i] = f[i] - omega * (f[i] - feq)
        for i in range(9):
            out[i, solid] = f[OPP[i], solid]
        for i in range(9):
            f[i] = np.roll(np.roll(out[i], CX[i], axis=0), CY[i], axis=1)
    return f


def inputs(size: str) -> tuple:
    nx, ny, steps = {"small": (24, 16, 5), "large": (256, 128, 50)}[size]
    f = W[:, None, None] * (1 + 0.01 * np.random.default_rng(0).random((9, nx, ny)))
    f[1] += 0.02
    x, y = np.ogrid[:nx, :ny]
    return f, (x - nx / 4) ** 2 + (y - ny / 2) ** 2 < (ny / 8) ** 2, 1.2, steps


def numba_version():
    from numba import njit, prange

    def advance(f, solid, omega, steps):
        _, nx, ny = f.shape
        old, new = f.copy(), np.empty_like(f)
        for _ in range(steps):
            for part in prange(2):
                rho = np.empty(ny)
                ux = np.empty(ny)
                uy = np.empty(ny)
                collided = np.empty(ny)
                for x in range(part * nx // 2, (part + 1) * nx // 2):
                    for y in range(ny):
                        density = 0.0
                        jx = 0.0
                        jy = 0.0
                        for i in range(9):
                            population = old[i, x, y]
                            density += population
                            jx += population * CX[i]
                            jy += population * CY[i]
                        rho[y] = density
                        ux[y] = jx / density
                        uy[y] = jy / density
                    wall = solid[x]
                    for i in range(9):
                        src = old[i, x]
                        opposite = old[OPP[i], x]
                        dst = new[i, (x + CX[i]) % nx]
                        cx = float(CX[i])
                        cy = float(CY[i])
                        weight = W[i]
                        for y in range(ny):
                            cu = 3 * (cx * ux[y] + cy * uy[y])
                            usq = 1.5 * (ux[y] ** 2 + uy[y] ** 2)
                            feq = rho[y] * weight * (1 + cu + 0.5 * cu * cu - usq)
                            relaxed = src[y] - omega * (src[y] - feq)
                            bounced = opposite[y]
                            collided[y] = bounced if wall[y] else relaxed
                        if CY[i] == 0:
                            for y in range(ny):
                                dst[y] = collided[y]
                        elif CY[i] == 1:
                            for y in range(ny - 1):
                                dst[y + 1] = collided[y]
                            dst[0] = collided[ny - 1]
                        else:
                            for y in range(ny - 1):
                                dst[y] = collided[y + 1]
                            dst[ny - 1] = collided[0]
            old, new = new, old
        f[:] = old
        return f

    return {
        "serial": njit(advance, error_model="numpy"),
        "parallel": njit(advance, parallel=True, error_model="numpy"),
    }


def jax_version():
    return None
