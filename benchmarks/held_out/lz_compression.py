"""LZSS compression of a byte stream, with hash chains and greedy matching."""

import numpy as np

WINDOW, MIN_MATCH, MAX_MATCH, BUCKETS = 4096, 3, 18, 4096


def bucket(data: np.ndarray, i: int) -> int:
    return ((int(data[i]) << 8) ^ (int(data[i + 1]) << 4) ^ int(data[i + 2])) % BUCKETS


def run(data: np.ndarray, max_chain: int) -> np.ndarray:
    n = len(data)
    out = np.zeros(n + n // 8 + 1, dtype=np.uint8)
    head = np.full(BUCKETS, -1)
    previous = np.full(WINDOW, -1)
    pos = size = tokens = flags_at = 0
    while pos < n:
        if tokens % 8 == 0:
            flags_at = size
            size += 1
        best, distance = 0, 0
        limit = min(MAX_MATCH, n - pos)
        if limit >= MIN_MATCH:
            candidate = int(head[bucket(data, pos)])
            for _ in range(max_chain):
                if candidate < 0 or pos - candidate >= WINDOW:
                    break
                length = 0
                while length < limit and data[candidate + length] == data[pos + length]:
                    length += 1
                if length > best:
                    best, distance = length, pos - candidate
                    if best == limit:
                        break
                candidate = int(previous[candidate % WINDOW])
        if best >= MIN_MATCH:
            out[flags_at] |= 1 << (tokens % 8)
            out[size] = distance >> 4
            out[size + 1] = (distance & 15) << 4 | (best - MIN_MATCH)
            size += 2
        else:
            best = 1
            out[size] = data[pos]
            size += 1
        for i in range(pos, min(pos + best, n - 2)):
            key = bucket(data, i)
            previous[i % WINDOW] = head[key]
            head[key] = i
        pos += best
        tokens += 1
    return out[:size]


def inputs(size: str) -> tuple:
    n = {"small": 2_000, "large": 350_000}[size]
    rng = np.random.default_rng(0)
    letters, common = 1 / np.arange(2, 28), 1 / np.arange(1, 801)
    words = [
        np.append(97 + rng.choice(26, length, p=letters / letters.sum()), 32)
        for length in rng.integers(2, 10, 800)
    ]
    text = np.concatenate([words[w] for w in rng.choice(800, n // 3, p=common / common.sum())])
    return text[:n].astype(np.uint8), 16


def numba_version():
    from numba import njit, uint64

    @njit(inline="always")
    def hashed(data, i):
        a, b, c = data[uint64(i)], data[uint64(i + 1)], data[uint64(i + 2)]
        return uint64(((np.int64(a) << 8) ^ (np.int64(b) << 4) ^ np.int64(c)) & (BUCKETS - 1))

    @njit
    def compress(data, max_chain):
        """Unsigned indices spare the wrap-around checks."""
        n = len(data)
        out = np.zeros(n + n // 8 + 1, np.uint8)
        head, previous = np.full(BUCKETS, -WINDOW, np.int32), np.full(WINDOW, -WINDOW, np.int32)
        pos = size = tokens = flags_at = 0
        while pos < n:
            if tokens & 7 == 0:
                flags_at, size = size, size + 1
            best, distance, limit = 0, 0, min(MAX_MATCH, n - pos)
            if limit >= MIN_MATCH:
                at = np.int64(head[hashed(data, pos)])
                for _ in range(max_chain):
                    if pos - at >= WINDOW:
                        break
                    k = 0
                    while k < limit and data[uint64(at + k)] == data[uint64(pos + k)]:
                        k += 1
                    if k > best:
                        best, distance = k, pos - at
                        if best == limit:
                            break
                    at = np.int64(previous[at & (WINDOW - 1)])
            if best >= MIN_MATCH:
                out[flags_at] |= 1 << (tokens & 7)
                out[size], out[size + 1] = distance >> 4, (distance & 15) << 4 | (best - MIN_MATCH)
                size += 2
            else:
                best, out[size] = 1, data[pos]
                size += 1
            for i in range(pos, min(pos + best, n - 2)):
                key = hashed(data, i)
                previous[i & (WINDOW - 1)] = head[key]
                head[key] = i
            pos, tokens = pos + best, tokens + 1
        return out[:size]

    return compress


def jax_version():
    return None
