"""Surface cooling of ocean columns, with unstable layers mixed until the water is stratified."""

import numpy as np


def density(temperature: float, salinity: float) -> float:
    return 1000.0 + 0.8 * salinity - temperature * (0.06 + 0.005 * temperature)


def run(
    temperature: np.ndarray,
    salinity: np.ndarray,
    thickness: np.ndarray,
    bottom: np.ndarray,
    cooling: np.ndarray,
) -> np.ndarray:
    mixed_depth = np.zeros(len(temperature))
    for column in range(len(temperature)):
        t, s, levels = temperature[column], salinity[column], bottom[column]
        if levels == 0:  # land
            continue
        t[0] -= cooling[column] / thickness[0]
        mixed_depth[column] = thickness[0]
        k = 0
        while k < levels - 1:
            if density(t[k], s[k]) <= density(t[k + 1], s[k + 1]):
                k += 1
                continue
            top, last = k, k
            depth, heat, salt = thickness[k], t[k] * thickness[k], s[k] * thickness[k]
            while True:
                rho = density(heat / depth, salt / depth)
                if last < levels - 1 and rho > density(t[last + 1], s[last + 1]):
                    last += 1
                    joined = last
                elif top > 0 and density(t[top - 1], s[top - 1]) > rho:
                    top -= 1
                    joined = top
                else:
                    break
                depth += thickness[joined]
                heat += t[joined] * thickness[joined]
                salt += s[joined] * thickness[joined]
            t[top : last + 1] = heat / depth
            s[top : last + 1] = salt / depth
            if top == 0:
                mixed_depth[column] = depth
            k = last + 1
    return mixed_depth


def inputs(size: str) -> tuple:
    columns, levels = {"small": (120, 30), "large": (50_000, 50)}[size]
    rng = np.random.default_rng(0)
    thickness = np.geomspace(5, 200, levels)
    profile = np.exp(-thickness.cumsum() / 900)
    temperature = 2 + rng.uniform(4, 18, (columns, 1)) * profile
    temperature += rng.normal(0, 0.08, (columns, levels))
    salinity = 34.9 - 0.3 * profile + rng.normal(0, 0.015, (columns, levels))
    bottom = rng.integers(levels // 2, levels + 1, columns) * (rng.random(columns) > 0.25)
    return temperature, salinity, thickness, bottom, rng.uniform(-2, 25, columns)


def numba_version():
    from numba import njit, prange

    rho_of = njit(density)

    def adjust(temperature, salinity, thickness, bottom, cooling):
        n = len(temperature)
        mixed_depth = np.zeros(n)
        for chunk in prange((n + 255) // 256):
            rho = np.empty(len(thickness))
            for c in range(256 * np.int64(chunk), min(n, 256 * np.int64(chunk) + 256)):
                t, s, levels = temperature[c], salinity[c], bottom[c]
                if levels == 0:
                    continue
                t[0] -= cooling[c] / thickness[0]
                mixed_depth[c] = thickness[0]
                for i in range(levels):
                    rho[i] = rho_of(t[i], s[i])
                k = 0
                while k < levels - 1:
                    if rho[np.uint64(k)] <= rho[np.uint64(k + 1)]:
                        k += 1
                        continue
                    top, last = k, k
                    depth, heat, salt = thickness[k], t[k] * thickness[k], s[k] * thickness[k]
                    mean_t, mean_s, mixed = t[k], s[k], rho[k]
                    while True:
                        if last < levels - 1 and mixed > rho[np.uint64(last + 1)]:
                            last += 1
                            j = np.uint64(last)
                        elif top > 0 and rho[np.uint64(top - 1)] > mixed:
                            top -= 1
                            j = np.uint64(top)
                        else:
                            break
                        depth += thickness[j]
                        heat += t[j] * thickness[j]
                        salt += s[j] * thickness[j]
                        mean_t, mean_s = heat / depth, salt / depth
                        mixed = rho_of(mean_t, mean_s)
                    for m in range(np.uint64(top), np.uint64(last + 1)):
                        t[m], s[m], rho[m] = mean_t, mean_s, mixed
                    if top == 0:
                        mixed_depth[c] = depth
                    k = last + 1
        return mixed_depth

    return {
        "serial": njit(adjust, error_model="numpy"),
        "parallel": njit(adjust, error_model="numpy", parallel=True),
    }


def jax_version():
    return None
