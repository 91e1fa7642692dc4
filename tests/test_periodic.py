"""Rolls and indices that go round a ring, which vectors load in place."""

import numpy as np
import pytest

import numstage as ns
from differences import check_gradient
from numstage.graph import INT, Param, Type, sizes

LENGTHS = [100, 0, 1, 2, 3, 7, 17, 31, 32, 33, 65, 3_000]


def rolled(u, k):
    flux = np.maximum(u, np.roll(u, -1))
    return flux * np.roll(flux, 2), np.roll(np.roll(u, k) * u, k)


def ring(u, k):
    v, n = np.empty_like(u), len(u)
    for i in range(n):
        v[i] = np.maximum(np.maximum(u[i - 1], u[(i + 1) % n]), u[(i + k) % n])
    return v


def costly(u, k):
    return np.exp(np.roll(u, k) / 100.0) > np.exp(np.roll(u, 1) / 100.0) * 1.2345


@pytest.mark.parametrize(
    ("f", "dtype"),
    [(f, dtype) for f in (rolled, ring) for dtype in ("f8", "f4", "u1", "u2", "c16", "?")]
    + [(costly, "f8"), (costly, "u1")],
)
def test_every_length_and_shift(f, dtype):
    compiled, rng = ns.jit(f), np.random.default_rng(0)
    for n in LENGTHS:
        u = rng.integers(0, 2 if dtype == "?" else 100, n).astype(dtype)
        for k in (0, 1, -1, 5, -77, 2**40):
            np.testing.assert_equal(compiled(u, k), f(u, k))


def test_a_loop_that_goes_round_more_than_once():
    def f(u, m):
        v = np.empty(m, u.dtype)
        for i in range(m):
            v[i] = u[i % len(u)]
        return v

    compiled = ns.jit(f)
    for dtype in ("f8", "u1"):
        for n in (50, 1, 3, 17, 33):
            u = np.arange(n, dtype=dtype)
            np.testing.assert_equal(compiled(u, 200), f(u, 200))


def diffuse(u, steps):
    for _ in range(steps):
        inflow = np.roll(u, 1, 0) + np.roll(np.roll(u, -1, 0), 2, 1)
        u += 0.1 * (inflow - np.roll(u, (3, 1), (1, 0)))
    return u


@pytest.mark.parametrize("steps", [2, 3])
def test_a_periodic_stencil_in_place(steps):
    compiled = ns.jit(diffuse)
    for shape in [(40, 50), (1, 1), (3, 2), (0, 4), (150, 130)]:
        u = np.random.default_rng(0).random(shape)
        np.testing.assert_equal(compiled(u.copy(), steps), diffuse(u.copy(), steps))


def test_a_periodic_stencil_is_one_kernel():
    def step(u):
        return np.roll(u, 1, 0) + np.roll(u, -1, 0) + np.roll(u, 1, 1) + np.roll(u, -1, 1)

    assert len(ns.jit(step).report(np.ones((40, 50))).kernels) == 1


def test_a_roll_is_a_copy():
    def f(u):
        before = np.roll(u, 0)
        u[:] = np.roll(u, 1)
        before[0] = -1
        return before

    ours, theirs = np.arange(40.0), np.arange(40.0)
    np.testing.assert_equal((ns.jit(f)(ours), ours), (f(theirs), theirs))


def test_the_gradient_of_rolls():
    u = np.random.default_rng(0).random((5, 19))
    check_gradient(lambda u: (diffuse(u.copy(), 3) ** 2).sum(), u)


def test_remainders_simplify_to_the_same_numbers():
    n, k = Param(Type(INT), "n", 0, 100), Param(Type(INT), "k", -100, 100)
    i = Param(Type(INT), "i", 0, n.as_polynomial - 1)
    a, b, c = (x.as_polynomial for x in (i, k, n))
    nested = sizes.remainder(3 * sizes.remainder(a - b, c) - sizes.remainder(b + 2, c) + a, c)
    shifted = sizes.remainder(sizes.remainder(a - b, c) + 5, c)
    for length in (1, 2, 7):
        for shift in range(-9, 9):
            for at in range(length):
                known = {n: length, k: shift, i: at}
                assert sizes.substitute(nested, known) == (4 * at - 4 * shift - 2) % length
                assert sizes.substitute(shifted, known) == (at - shift + 5) % length
