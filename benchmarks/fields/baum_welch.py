"""One Baum-Welch update of a discrete hidden Markov model, by scaled forward-backward passes."""

import numpy as np


def run(
    start: np.ndarray, transition: np.ndarray, emission: np.ndarray, observed: np.ndarray
) -> tuple[np.ndarray, np.ndarray, float]:
    length, states = len(observed), len(start)
    alpha, scale = np.empty((length, states)), np.empty(length)
    for t in range(length):
        prior = start if t == 0 else alpha[t - 1] @ transition
        alpha[t] = prior * emission[:, observed[t]]
        scale[t] = alpha[t].sum()
        alpha[t] /= scale[t]
    beta = np.ones(states)
    moves, counts = np.zeros_like(transition), np.zeros_like(emission)
    for t in range(length - 1, -1, -1):
        counts[:, observed[t]] += alpha[t] * beta
        if t > 0:
            evidence = emission[:, observed[t]] * beta / scale[t]
            moves += transition * np.outer(alpha[t - 1], evidence)
            beta = transition @ evidence
    moves /= moves.sum(axis=1, keepdims=True)
    counts /= counts.sum(axis=1, keepdims=True)
    return moves, counts, np.log(scale).sum()


def inputs(size: str) -> tuple:
    length, states, symbols = {"small": (200, 6, 8), "large": (20_000, 24, 40)}[size]
    rng = np.random.default_rng(0)
    transition = rng.dirichlet(np.ones(states), states)
    emission = rng.dirichlet(np.ones(symbols), states)
    return np.full(states, 1 / states), transition, emission, rng.integers(symbols, size=length)


def numba_version():
    from numba import njit

    @njit(inline="always")
    def by_loops(vector, matrix, out):
        for j in range(len(out)):
            out[j] = 0.0
        for i in range(len(vector)):
            weight = vector[i]
            for j in range(len(out)):
                out[j] += weight * matrix[i, j]

    @njit(inline="always")
    def by_blas(vector, matrix, out):
        np.dot(vector, matrix, out)

    def update_with(product):
        @njit(error_model="numpy")
        def update(start, transition, emission, observed):
            length, states = len(observed), len(start)
            emitted, backward = emission.T.copy(), transition.T.copy()
            alpha, inverse = np.empty((length, states)), np.empty(length)
            prior, likelihood = start.copy(), 0.0
            for t in range(length):
                row, chance, total = alpha[t], emitted[observed[t]], 0.0
                for j in range(states):
                    row[j] = prior[j] * chance[j]
                    total += row[j]
                factor = inverse[t] = 1 / total
                likelihood += np.log(total)
                for j in range(states):
                    row[j] *= factor
                product(row, transition, prior)
            beta, counts, evidence = np.ones(states), np.zeros_like(emitted), np.empty_like(alpha)
            for t in range(length - 1, -1, -1):
                symbol, row, forward, factor = observed[t], evidence[t], alpha[t], inverse[t]
                for j in range(states):
                    counts[symbol, j] += forward[j] * beta[j]
                    row[j] = emitted[symbol, j] * beta[j] * factor
                product(row, backward, beta)
            moves = transition * (alpha[:-1].T @ evidence[1:])
            moves /= moves.sum(axis=1).reshape(states, 1)
            return moves, (counts / counts.sum(axis=0)).T, likelihood

        return update

    return {"loops": update_with(by_loops), "blas": update_with(by_blas)}


def jax_version():
    return None
