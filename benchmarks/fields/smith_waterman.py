"""Smith-Waterman local alignment of two proteins with affine gaps: the best score and its end."""

import numpy as np


def run(
    a: np.ndarray, b: np.ndarray, scores: np.ndarray, gap_open: int, gap_extend: int
) -> tuple[int, int, int]:
    shape = (len(a) + 1, len(b) + 1)
    match = np.zeros(shape, dtype=np.int32)
    gap_a = np.zeros(shape, dtype=np.int32)
    gap_b = np.zeros(shape, dtype=np.int32)
    for i in range(1, len(a) + 1):
        for j in range(1, len(b) + 1):
            gap_a[i, j] = max(match[i, j - 1] - gap_open, gap_a[i, j - 1] - gap_extend)
            gap_b[i, j] = max(match[i - 1, j] - gap_open, gap_b[i - 1, j] - gap_extend)
            diagonal = match[i - 1, j - 1] + scores[a[i - 1], b[j - 1]]
            match[i, j] = max(0, diagonal, gap_a[i, j], gap_b[i, j])
    end_a, end_b = divmod(int(match.argmax()), shape[1])
    return int(match[end_a, end_b]), end_a, end_b


def inputs(size: str) -> tuple:
    n, m = {"small": (60, 70), "large": (700, 750)}[size]
    rng = np.random.default_rng(0)
    a, b = rng.integers(20, size=n, dtype=np.uint8), rng.integers(20, size=m, dtype=np.uint8)
    b[10 : 10 + n // 2] = np.delete(a, slice(n // 3, n // 3 + 3))[5 : 5 + n // 2]
    scores = rng.integers(-2, 1, (20, 20), dtype=np.int32)
    return a, b, scores + scores.T + 8 * np.eye(20, dtype=np.int32), 11, 1


def numba_version():
    from numba import njit

    @njit
    def align(a, b, scores, gap_open, gap_extend):
        match, gap_b = np.zeros(len(b), np.int32), np.zeros(len(b), np.int32)
        best, end_a, end_b = 0, 0, 0
        for i in range(len(a)):
            row = scores[a[i]]
            left, corner, gap_a = 0, 0, 0
            for j in range(len(b)):
                above = match[j]
                gap_a = max(left - gap_open, gap_a - gap_extend)
                down = max(above - gap_open, gap_b[j] - gap_extend)
                left = max(max(0, corner + row[b[j]], down), gap_a)
                match[j], gap_b[j], corner = left, down, above
                if left > best:
                    best, end_a, end_b = left, i + 1, j + 1
        return best, end_a, end_b

    return align


def jax_version():
    return None
