"""Print proofing: the CIE94 colour difference between two 8-bit sRGB images, and its summary."""

import numpy as np

RGB_TO_XYZ = np.array(
    [[0.4124, 0.3576, 0.1805], [0.2126, 0.7152, 0.0722], [0.0193, 0.1192, 0.9505]]
)
WHITE = np.array([0.95047, 1.0, 1.08883])


def to_lab(image: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    rgb = image / 255.0
    linear = np.where(rgb > 0.04045, ((rgb + 0.055) / 1.055) ** 2.4, rgb / 12.92)
    xyz = linear @ RGB_TO_XYZ.T / WHITE
    f = np.where(xyz > 0.008856, np.cbrt(xyz), 7.787 * xyz + 16 / 116)
    return 116 * f[..., 1] - 16, 500 * (f[..., 0] - f[..., 1]), 200 * (f[..., 1] - f[..., 2])


def run(master: np.ndarray, proof: np.ndarray, limit: float) -> tuple[np.ndarray, float, float]:
    l1, a1, b1 = to_lab(master)
    l2, a2, b2 = to_lab(proof)
    c1, c2 = np.hypot(a1, b1), np.hypot(a2, b2)
    hue2 = np.maximum((a1 - a2) ** 2 + (b1 - b2) ** 2 - (c1 - c2) ** 2, 0.0)
    delta = np.sqrt(
        (l1 - l2) ** 2 + ((c1 - c2) / (1 + 0.045 * c1)) ** 2 + hue2 / (1 + 0.015 * c1) ** 2
    )
    return delta, delta.mean(), np.mean(delta > limit)


def inputs(size: str) -> tuple:
    shape = {"small": (16, 24, 3), "large": (300, 400, 3)}[size]
    rng = np.random.default_rng(0)
    master = rng.integers(0, 256, shape, dtype=np.uint8)
    proof = np.clip(0.97 * master + rng.normal(3, 4, shape), 0, 255).astype(np.uint8)
    return master, proof, 2.3


def numba_version():
    from numba import njit, prange

    matrix = RGB_TO_XYZ / WHITE[:, None]

    @njit(error_model="numpy", inline="always")
    def compress(k, r, g, b):
        t = matrix[k, 0] * r + matrix[k, 1] * g + matrix[k, 2] * b
        return t ** (1 / 3) if t > 0.008856 else 7.787 * t + 16 / 116

    @njit(error_model="numpy", inline="always")
    def lab(image, i, j, table):
        r, g, b = table[image[i, j, 0]], table[image[i, j, 1]], table[image[i, j, 2]]
        x, y, z = compress(0, r, g, b), compress(1, r, g, b), compress(2, r, g, b)
        return 116 * y - 16, 500 * (x - y), 200 * (y - z)

    def compare(master, proof, limit):
        table = np.empty(256)  # the gamma curve, hoisted
        for level in range(256):
            v = level / 255.0
            table[level] = ((v + 0.055) / 1.055) ** 2.4 if v > 0.04045 else v / 12.92
        delta = np.empty(master.shape[:2])
        total, over = 0.0, 0
        for i in prange(master.shape[0]):
            for j in range(master.shape[1]):
                l1, a1, b1 = lab(master, i, j, table)
                l2, a2, b2 = lab(proof, i, j, table)
                c1, c2 = np.sqrt(a1 * a1 + b1 * b1), np.sqrt(a2 * a2 + b2 * b2)
                hue2 = max((a1 - a2) ** 2 + (b1 - b2) ** 2 - (c1 - c2) ** 2, 0.0)
                chroma = (c1 - c2) / (1 + 0.045 * c1)
                d = np.sqrt((l1 - l2) ** 2 + chroma**2 + hue2 / (1 + 0.015 * c1) ** 2)
                delta[i, j] = d
                total += d
                over += 1 if d > limit else 0
        return delta, total / delta.size, over / delta.size

    return {
        "serial": njit(compare, error_model="numpy"),
        "parallel": njit(compare, error_model="numpy", parallel=True),
    }


def jax_version():
    import jax
    import jax.numpy as jnp

    def compare_with(cbrt):
        def lab(image):
            v = np.arange(256) / 255.0
            table = jnp.asarray(np.where(v > 0.04045, ((v + 0.055) / 1.055) ** 2.4, v / 12.92))
            r, g, b = (table[image[..., k]] for k in range(3))
            xyz = (m[0] * r + m[1] * g + m[2] * b for m in RGB_TO_XYZ / WHITE[:, None])
            x, y, z = (jnp.where(t > 0.008856, cbrt(t), 7.787 * t + 16 / 116) for t in xyz)
            return 116 * y - 16, 500 * (x - y), 200 * (y - z)

        def compare(master, proof, limit):
            (l1, a1, b1), (l2, a2, b2) = lab(master), lab(proof)
            c1, c2 = jnp.sqrt(a1**2 + b1**2), jnp.sqrt(a2**2 + b2**2)
            hue2 = jnp.maximum((a1 - a2) ** 2 + (b1 - b2) ** 2 - (c1 - c2) ** 2, 0.0)
            chroma = (c1 - c2) / (1 + 0.045 * c1)
            delta = jnp.sqrt((l1 - l2) ** 2 + chroma**2 + hue2 / (1 + 0.015 * c1) ** 2)
            return delta, delta.mean(), jnp.sum(delta > limit) / delta.size

        return jax.jit(compare)

    return {"cbrt": compare_with(jnp.cbrt), "exp": compare_with(lambda t: jnp.exp(jnp.log(t) / 3))}
