"""The best split of a boosted tree's node, from gradient histograms over 8-bit binned features."""

import numpy as np


def run(
    binned: np.ndarray, gradient: np.ndarray, hessian: np.ndarray, bins: int, ridge: float
) -> tuple[int, int, float]:
    best_feature, best_bin, best_gain = -1, -1, 0.0
    total_g, total_h = gradient.sum(), hessian.sum()
    for feature in range(binned.shape[1]):
        column = binned[:, feature]
        left_g = np.cumsum(np.bincount(column, weights=gradient, minlength=bins))[:-1]
        left_h = np.cumsum(np.bincount(column, weights=hessian, minlength=bins))[:-1]
        right_g, right_h = total_g - left_g, total_h - left_h
        gain = left_g**2 / (left_h + ridge) + right_g**2 / (right_h + ridge)
        gain -= total_g**2 / (total_h + ridge)
        gain[(left_h < 1) | (right_h < 1)] = 0.0
        cut = int(gain.argmax())
        if gain[cut] > best_gain:
            best_feature, best_bin, best_gain = feature, cut, gain[cut]
    return best_feature, best_bin, best_gain


def inputs(size: str) -> tuple:
    n, features, bins = {"small": (1000, 10, 32), "large": (200_000, 40, 128)}[size]
    rng = np.random.default_rng(0)
    binned = rng.integers(bins, size=(n, features), dtype=np.uint8)
    label = binned[:, 3] / bins + rng.normal(0, 0.3, n) > 0.6
    predicted = rng.uniform(0.3, 0.7, n)
    return binned, predicted - label, predicted * (1 - predicted), bins, 1.0


def numba_version():
    from numba import njit, prange

    @njit
    def accumulate(histogram, binned, gradient, hessian):
        for i in range(len(binned)):
            pair = complex(gradient[i], hessian[i])  # both sums in one cell
            for feature in range(binned.shape[1]):
                histogram[feature, binned[i, feature]] += pair

    @njit(error_model="numpy")
    def search(histogram, ridge):
        best_feature, best_bin, best_gain = -1, -1, 0.0
        total = histogram[0].sum()
        base = total.real**2 / (total.imag + ridge)
        for feature in range(len(histogram)):
            left = 0j
            for cut in range(histogram.shape[1] - 1):
                left += histogram[feature, cut]
                right = total - left
                gain = left.real**2 / (left.imag + ridge) + right.real**2 / (right.imag + ridge)
                if gain - base > best_gain and left.imag >= 1 and right.imag >= 1:
                    best_feature, best_bin, best_gain = feature, cut, gain - base
        return best_feature, best_bin, best_gain

    @njit
    def serial(binned, gradient, hessian, bins, ridge):
        histogram = np.zeros((binned.shape[1], bins), np.complex128)
        accumulate(histogram, binned, gradient, hessian)
        return search(histogram, ridge)

    @njit(parallel=True)
    def parallel(binned, gradient, hessian, bins, ridge):
        n, parts = len(binned), 4
        histograms = np.zeros((parts, binned.shape[1], bins), np.complex128)
        for p in prange(parts):
            low, high = p * n // parts, (p + 1) * n // parts
            accumulate(histograms[p], binned[low:high], gradient[low:high], hessian[low:high])
        return search(histograms.sum(axis=0), ridge)

    return {"serial": serial, "parallel": parallel}


def jax_version():
    return None
