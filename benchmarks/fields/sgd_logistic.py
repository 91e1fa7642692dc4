"""Float32 logistic regression by stochastic gradient descent, one sample at a time."""

import math

import numpy as np


def run(
    x: np.ndarray, labels: np.ndarray, orders: np.ndarray, rate: float, decay: float
) -> tuple[np.ndarray, np.ndarray]:
    weights = np.zeros(x.shape[1], dtype=np.float32)
    bias = 0.0
    losses = np.zeros(len(orders), dtype=np.float32)
    for epoch, order in enumerate(orders):
        step = rate / (1 + epoch)
        total = 0.0
        for i in order:
            sign = 1.0 if labels[i] else -1.0
            odds = math.exp(-sign * (float(x[i] @ weights) + bias))
            total += math.log1p(odds)
            push = step * sign * odds / (1 + odds)
            weights *= 1 - step * decay
            weights += push * x[i]
            bias += push
        losses[epoch] = total / len(order)
    return weights, losses


def inputs(size: str) -> tuple:
    n, features, epochs = {"small": (150, 16, 3), "large": (15_000, 100, 5)}[size]
    rng = np.random.default_rng(0)
    x = rng.standard_normal((n, features), dtype=np.float32)
    labels = x @ rng.normal(0, 0.3, features) + rng.logistic(size=n) > 0
    return x, labels, np.stack([rng.permutation(n) for _ in range(epochs)]), 0.02, 0.01


def numba_version():
    from numba import njit

    @njit(inline="always")
    def by_loop(a, b):
        total = np.float32(0)
        for j in range(len(a)):
            total += a[j] * b[j]
        return total

    @njit(inline="always")
    def by_blas(a, b):
        return np.dot(a, b)

    def train_with(dot):
        @njit(error_model="numpy")
        def train(x, labels, orders, rate, decay):
            weights, losses = np.zeros(x.shape[1], np.float32), np.zeros(len(orders), np.float32)
            bias = 0.0
            for epoch in range(len(orders)):
                step, total = rate / (1 + epoch), 0.0
                shrink = np.float32(1 - step * decay)
                for i in orders[epoch]:
                    row, sign = x[i], 2.0 * labels[i] - 1.0
                    odds = math.exp(-sign * (dot(row, weights) + bias))
                    total += math.log1p(odds)
                    push = step * sign * odds / (1 + odds)
                    for j in range(len(row)):
                        weights[j] = weights[j] * shrink + np.float32(push) * row[j]
                    bias += push
                losses[epoch] = total / orders.shape[1]
            return weights, losses

        return train

    return {"loop": train_with(by_loop), "blas": train_with(by_blas)}


def jax_version():
    return None
