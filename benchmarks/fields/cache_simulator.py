"""Hits, misses and write-backs of a set-associative LRU cache over a trace of memory accesses."""

import numpy as np


def run(
    addresses: np.ndarray, is_write: np.ndarray, sets: int, ways: int, line_size: int
) -> tuple[int, int, np.ndarray]:
    tags = np.full((sets, ways), -1, dtype=np.int64)
    last_used = np.zeros((sets, ways), dtype=np.int64)
    dirty = np.zeros((sets, ways), dtype=bool)
    misses = np.zeros(sets, dtype=np.int64)
    hits = write_backs = 0
    for clock, address in enumerate(addresses, start=1):
        tag, row = divmod(address // line_size, sets)
        for way in range(ways):
            if tags[row, way] == tag:
                hits += 1
                break
        else:
            misses[row] += 1
            way = np.argmin(last_used[row])
            if dirty[row, way]:
                write_backs += 1
            tags[row, way] = tag
            dirty[row, way] = False
        last_used[row, way] = clock
        if is_write[clock - 1]:
            dirty[row, way] = True
    return hits, write_backs, misses


def inputs(size: str) -> tuple:
    n, sets, ways = {"small": (2000, 16, 4), "large": (600_000, 64, 8)}[size]
    rng = np.random.default_rng(0)
    capacity = sets * ways * 64
    stream = (1 << 24) + 8 * np.arange(n)
    hot = rng.exponential(capacity / 4, n).astype(np.int64)
    scattered = (1 << 28) + rng.integers(0, 64 * capacity, n)
    addresses = np.choose(rng.choice(3, n, p=[0.35, 0.6, 0.05]), [stream, hot, scattered])
    return addresses, rng.random(n) < 0.3, sets, ways, 64


def numba_version():
    """Each access depends on those before it, so there is no parallel variant."""
    from numba import njit

    @njit(error_model="numpy")
    def simulate(addresses, is_write, sets, ways, line_size):
        tags = np.full((sets, ways), -1, np.int64)
        last_used, dirty = np.zeros((sets, ways), np.int64), np.zeros((sets, ways), np.bool_)
        misses = np.zeros(sets, np.int64)
        write_backs = 0
        for i in range(len(addresses)):
            line = np.uint64(addresses[i]) // np.uint64(line_size)
            tag, row = np.int64(line // np.uint64(sets)), line % np.uint64(sets)
            way = -1
            for w in range(ways):  # no early exit to mispredict
                way = w if tags[row, w] == tag else way
            if way < 0:
                way, oldest = 0, last_used[row, 0]
                for w in range(ways):
                    way = w if last_used[row, w] < oldest else way
                    oldest = min(oldest, last_used[row, w])
                misses[row] += 1
                write_backs += dirty[row, way]
                tags[row, way], dirty[row, way] = tag, False
            last_used[row, np.uint64(way)] = i + 1
            dirty[row, np.uint64(way)] |= is_write[i]
        return len(addresses) - misses.sum(), write_backs, misses

    return simulate


def jax_version():
    return None
