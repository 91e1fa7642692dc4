"""The most likely path through a hidden Markov model."""

import numpy as np


def run(start: np.ndarray, moves: np.ndarray, emits: np.ndarray, seen: np.ndarray) -> tuple:
    steps = len(seen)
    back = np.zeros((steps, len(start)), dtype=np.int64)
    score = start + emits[:, seen[0]]
    for t in range(1, steps):
        candidates = score[:, None] + moves
        back[t] = np.argmax(candidates, axis=0)
        score = np.max(candidates, axis=0) + emits[:, seen[t]]
    path = np.zeros(steps, dtype=np.int64)
    path[-1] = np.argmax(score)
    for t in range(steps - 1, 0, -1):
        path[t - 1] = back[t, path[t]]
    return path, score.max()


def inputs(size: str) -> tuple:
    states, steps = {"small": (12, 200), "large": (64, 5_000)}[size]
    rng = np.random.default_rng(0)
    start, moves = rng.dirichlet(np.ones(states)), rng.dirichlet(np.ones(states), states)
    emits = rng.dirichlet(np.ones(20), states)
    return np.log(start), np.log(moves), np.log(emits), rng.integers(0, 20, steps)


def numba_version():
    from numba import njit

    @njit
    def decode(start, moves, emits, seen):
        steps, states = len(seen), len(start)
        back = np.zeros((steps, states), dtype=np.int64)
        score, best = start + emits[:, seen[0]], np.empty(states)
        for t in range(1, steps):
            best[:] = -np.inf
            origin = back[t]
            for i in range(states):
                here, row = score[i], moves[i]
                for j in range(states):
                    x = here + row[j]
                    better = x > best[j]
                    origin[j] = i if better else origin[j]
                    best[j] = x if better else best[j]
            for j in range(states):
                score[j] = best[j] + emits[j, seen[t]]
        path = np.zeros(steps, dtype=np.int64)
        path[-1] = np.argmax(score)
        for t in range(steps - 1, 0, -1):
            path[t - 1] = back[t, path[t]]
        return path, score.max()

    return decode


def jax_version():
    return None
