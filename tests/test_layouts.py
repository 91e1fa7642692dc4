"""Arrays in Fortran order give NumPy's values, and results that are laid out as NumPy's are."""

import numpy as np
import pytest

import numstage as ns
from differences import check_gradient


def updated(a, b):
    a[1:-1, 1:-1] = a[2:, 1:-1] + a[:-2, 1:-1] * b[1:-1, 1:-1]
    b *= a
    return b


def shared(a, b):
    c = np.exp(a / 50) * b
    view = c[1:]
    return c + 1, c - c.mean(0), view * 2, c.sum(1), c.max(), c.T @ c


FUNCTIONS = [
    lambda a, b: a * b + 1,
    lambda a, b: (a - a.mean(0)) / a.std(0),
    lambda a, b: a - a.max(1, keepdims=True),
    lambda a, b: (a * b).copy(),
    lambda a, b: (a.astype(np.float32), a.astype(np.float32, order="C")),
    lambda a, b: np.ascontiguousarray(a + b),
    lambda a, b: (a.T * 2, np.triu(a), a + np.ones(a.shape)),
    lambda a, b: (a @ b[0], b[:, 0] @ a, (a * 2).T @ b[:, 1]),
    updated,
]


def arguments(orders, shape=(23, 37)):
    rng = np.random.default_rng(0)
    return [np.array(rng.integers(1, 50, shape), float, order=order) for order in orders]


@pytest.mark.parametrize("function", [*FUNCTIONS, shared])
def test_values_and_order(function):
    fast = ns.jit(function)
    for orders in ("FF", "CC", "FC"):
        got, expected = fast(*arguments(orders)), function(*arguments(orders))
        for x, y in zip(*((z if isinstance(z, tuple) else (z,)) for z in (got, expected))):
            np.testing.assert_allclose(x, y, rtol=1e-12, atol=1e-12)
            assert x.flags.c_contiguous == y.flags.c_contiguous or function is shared


def test_three_axes_and_a_gradient():
    def loss(a, b):
        return np.sum(np.sin(a * b).sum((0, 2)) ** 2) + (a * b).max(1).sum()

    a, b = arguments("FF", (5, 20, 18))
    np.testing.assert_allclose(ns.jit(loss)(a, b), loss(a, b))
    check_gradient(loss, np.cos(a) + a / 7, np.sin(b), argnums=(0,))


def test_a_result_and_a_view_of_it_still_share():
    whole, part = ns.jit(lambda a, b: ((c := a + b), c[1:]))(*arguments("FF"))
    assert np.shares_memory(whole, part)


@pytest.mark.parametrize("shape", [(1, 17), (70, 131)])
def test_passes_over_rows_prefetch_without_harm(shape):
    def softmax(x):
        e = np.exp(x - x.max(axis=1, keepdims=True))
        return e / e.sum(axis=1, keepdims=True)

    x = np.random.default_rng(0).normal(size=shape)
    np.testing.assert_allclose(ns.jit(softmax)(x), softmax(x), 1e-14)
