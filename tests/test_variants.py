"""A function gives the same bits whichever of its variants takes a call."""

import numpy as np
import pytest

import numstage as ns
from numstage import pipeline


def fused(x, y):
    d = x[:, :3] - y[:, :3]
    return (d * d).sum(), np.abs(d).sum(), d


def whole(x, y):
    return (x * y).sum(), x[None].sum(axis=(1, 2)), np.stack([x, y]).sum(axis=(0, 1))


def scaled(x, y):
    return ns.grad(lambda s: np.sum(np.sin(s * x[:, :3]) * y[:, :3]))(0.3)


def one_column(x, y):
    return x.T @ y[:, :1], x.T @ y[:, 2:], x[:, 1:2].T @ y


def each_column(x, y):
    total = np.zeros((3, 1))
    for k in range(3):
        total += x.T @ y[:, k : k + 1]
    return total


def gradient_of_one_column(x, y):
    return ns.grad(lambda x: np.sum(np.tanh(x @ (x.T @ y[:, :1]))))(x)


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize(
    "f", [fused, whole, scaled, one_column, each_column, gradient_of_one_column]
)
def test_the_same_bits_with_and_without_specialising(f, order, monkeypatch):
    x, y = (np.asarray(a, order=order) for a in np.random.default_rng(0).normal(size=(2, 301, 3)))
    special = ns.jit(f)(x / 9, y / 9)
    monkeypatch.setattr(pipeline, "MOST_GUESSED", 0)
    general = ns.jit(f)(x / 9, y / 9)
    np.testing.assert_equal(special, general)


def test_a_sum_of_columns_that_may_be_one(monkeypatch):
    def f(x):
        return x[:, 2:].sum(), x[:, :1].sum(axis=0)

    x = np.asfortranarray(np.random.default_rng(0).normal(size=(301, 3)))
    special = ns.jit(f)(x)
    monkeypatch.setattr(pipeline, "MOST_GUESSED", 0)
    np.testing.assert_equal(special, ns.jit(f)(x))
