"""Layered min-sum decoding of noisy LDPC frames, each until its parity checks hold."""

import numpy as np


def run(received: np.ndarray, checks: np.ndarray, limit: int) -> tuple[np.ndarray, np.ndarray]:
    rows, degree = checks.shape
    bits = np.zeros(received.shape, dtype=np.uint8)
    rounds = np.zeros(len(received), dtype=np.int64)
    for frame in range(len(received)):
        belief = received[frame].copy()
        message = np.zeros((rows, degree))
        while rounds[frame] < limit:
            rounds[frame] += 1
            for c in range(rows):
                smallest = second = np.inf
                weakest = 0
                sign = 1.0
                for k in range(degree):
                    v = checks[c, k]
                    belief[v] -= message[c, k]
                    if belief[v] < 0:
                        sign = -sign
                    size = abs(belief[v])
                    if size < smallest:
                        smallest, second, weakest = size, smallest, k
                    elif size < second:
                        second = size
                for k in range(degree):
                    v = checks[c, k]
                    size = 0.8 * (second if k == weakest else smallest)
                    message[c, k] = -sign * size if belief[v] < 0 else sign * size
                    belief[v] += message[c, k]
            bits[frame] = belief < 0
            if not np.any(bits[frame][checks].sum(axis=1) % 2):
                break
    return bits, rounds


def inputs(size: str) -> tuple:
    length, frames = {"small": (96, 4), "large": (1008, 40)}[size]
    rng = np.random.default_rng(0)
    checks = np.concatenate([rng.permutation(length).reshape(-1, 6) for _ in range(3)])
    noise = 0.78
    return 2 * rng.normal(1, noise, (frames, length)) / noise**2, checks, 20


def numba_version():
    from numba import njit, prange

    @njit
    def decode_frame(received, checks, limit, bits):
        rows, degree = checks.shape
        belief, message, local = received.copy(), np.zeros((rows, degree)), np.empty(degree)
        rounds = 0
        while rounds < limit:
            rounds += 1
            for c in range(rows):
                smallest = second = np.inf
                sign = 0.8
                for k in range(degree):
                    local[k] = value = belief[np.uint64(checks[c, k])] - message[c, k]
                    sign *= np.copysign(1.0, value)
                    second = min(second, max(smallest, abs(value)))
                    smallest = min(smallest, abs(value))
                for k in range(degree):
                    value = local[k]
                    size = second if abs(value) == smallest else smallest
                    message[c, k] = sent = sign * np.copysign(size, value)
                    belief[np.uint64(checks[c, k])] = value + sent
            odd = False
            for c in range(rows):
                for k in range(degree):
                    odd ^= belief[np.uint64(checks[c, k])] < 0
                if odd:
                    break
            if not odd:
                break
        for v in range(len(belief)):
            bits[v] = belief[v] < 0
        return rounds

    def decode(received, checks, limit):
        bits, rounds = np.empty(received.shape, np.uint8), np.empty(len(received), np.int64)
        for frame in prange(len(received)):
            rounds[frame] = decode_frame(received[frame], checks, limit, bits[frame])
        return bits, rounds

    return {"serial": njit(decode), "parallel": njit(decode, parallel=True)}


def jax_version():
    return None
