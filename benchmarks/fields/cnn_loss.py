"""The gradient of the cross-entropy of a float32 image classifier with two pooled convolutions."""

import numpy as np

GRAD = (0,)


def convolve(x: np.ndarray, kernel: np.ndarray) -> np.ndarray:
    batch, height, width, _ = x.shape
    padded = np.pad(x, ((0, 0), (1, 1), (1, 1), (0, 0)))
    out = np.zeros((batch, height, width, kernel.shape[-1]), dtype=x.dtype)
    for i in range(3):
        for j in range(3):
            out += padded[:, i : i + height, j : j + width] @ kernel[i, j]
    return out


def pool(x: np.ndarray) -> np.ndarray:
    batch, height, width, channels = x.shape
    return x.reshape(batch, height // 2, 2, width // 2, 2, channels).max(axis=(2, 4))


def run(params: dict, images: np.ndarray, labels: np.ndarray) -> float:
    x = pool(np.maximum(convolve(images, params["kernel1"]) + params["bias1"], 0))
    x = pool(np.maximum(convolve(x, params["kernel2"]) + params["bias2"], 0))
    logits = x.reshape(len(x), -1) @ params["dense"]
    logits -= logits.max(axis=1, keepdims=True)
    return np.mean(np.log(np.exp(logits).sum(axis=1)) - logits[np.arange(len(x)), labels])


def inputs(size: str) -> tuple:
    batch, side, channels = {"small": (2, 8, 4), "large": (16, 32, 16)}[size]
    rng = np.random.default_rng(0)

    def weights(*shape: int) -> np.ndarray:
        return rng.normal(0, 0.1, shape).astype(np.float32)

    params = {
        "kernel1": weights(3, 3, 3, channels),
        "bias1": weights(channels),
        "kernel2": weights(3, 3, channels, 2 * channels),
        "bias2": weights(2 * channels),
        "dense": weights(2 * channels * (side // 4) ** 2, 10),
    }
    images = rng.standard_normal((batch, side, side, 3), dtype=np.float32)
    return params, images, rng.integers(10, size=batch)


def numba_version():
    return None


def jax_version():
    import jax
    import jax.numpy as jnp

    def by_library(x, kernel):
        layout = ("NHWC", "HWIO", "NHWC")
        return jax.lax.conv_general_dilated(x, kernel, (1, 1), "SAME", dimension_numbers=layout)

    def by_patches(x, kernel):
        _, height, width, _ = x.shape
        padded = jnp.pad(x, ((0, 0), (1, 1), (1, 1), (0, 0)))
        patches = [padded[:, i : i + height, j : j + width] for i, j in np.ndindex(3, 3)]
        return jnp.concatenate(patches, axis=-1) @ kernel.reshape(-1, kernel.shape[-1])

    def gradient_with(conv):
        def loss(params, images, labels):
            x = jax.nn.relu(pool(conv(images, params["kernel1"])) + params["bias1"])
            x = jax.nn.relu(pool(conv(x, params["kernel2"])) + params["bias2"])
            log_probs = jax.nn.log_softmax(x.reshape(len(x), -1) @ params["dense"])
            return -jnp.take_along_axis(log_probs, labels[:, None], axis=1).mean()

        return jax.jit(jax.grad(loss, argnums=GRAD))

    return {"library": gradient_with(by_library), "patches": gradient_with(by_patches)}
