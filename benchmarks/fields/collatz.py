"""The longest Collatz chain below a limit: Python integers in a loop that ends by data."""


def run(limit: int) -> tuple:
    longest, origin = 0, 1
    for start in range(1, limit):
        n, steps = start, 0
        while n != 1:
            n = n // 2 if n % 2 == 0 else 3 * n + 1
            steps += 1
        if steps > longest:
            longest, origin = steps, start
    return origin, longest


def inputs(size: str) -> tuple:
    return ({"small": 500, "large": 100_000}[size],)


def numba_version():
    import numpy as np
    from numba import njit, prange

    def search(limit):
        lengths = np.zeros(limit, np.int64)
        for index in prange(1, limit):
            n, steps = np.int64(index), 0
            while n != 1:
                n = 3 * n + 1 if n & 1 else n >> 1
                steps += 1
            lengths[index] = steps
        return lengths.argmax(), lengths.max()

    return {"serial": njit(search), "parallel": njit(search, parallel=True)}


def jax_version():
    return None
