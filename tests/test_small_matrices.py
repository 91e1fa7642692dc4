"""Products and factorisations of small matrices, which are our own code in every variant."""

import numpy as np
import pytest

import numstage as ns
from numstage import pipeline

rng = np.random.default_rng(0)


def assert_agrees(f, arguments, monkeypatch, tolerance=1e-11):
    special = ns.jit(f)(*arguments)
    for ours, theirs in zip(special, f(*arguments), strict=True):
        assert ours.dtype == theirs.dtype
        np.testing.assert_allclose(ours, theirs, tolerance, tolerance)
    monkeypatch.setattr(pipeline, "MOST_GUESSED", 0)
    np.testing.assert_equal(special, ns.jit(f)(*arguments))


def products(a, b, c, v):
    return a @ b + 1, a @ c.T, v @ b, c.T @ b[0], np.stack([a, -a]) @ b


@pytest.mark.parametrize(
    ("m", "k", "n", "dtype"),
    [(2, 2, 2, "f8"), (6, 3, 7, "f4"), (16, 16, 16, "f8"), (2001, 3, 3, "f8"), (999, 12, 3, "f4")],
)
def test_products(m, k, n, dtype, monkeypatch):
    arguments = [rng.normal(size=shape).astype(dtype) for shape in [(m, k), (k, n), (n, k), k]]
    assert_agrees(products, arguments, monkeypatch, 100 * np.finfo(dtype).eps)


def test_a_product_that_overwrites_its_operand():
    def f(a, b):
        a[:] = a @ b
        b[:] = a @ b.T
        return a, b

    a, b = rng.normal(size=(2, 5, 5))
    np.testing.assert_allclose(ns.jit(f)(a.copy(), b.copy()), f(a, b))


def factorisations(a, b, definite):
    la = np.linalg
    systems = la.solve(a, b), la.solve(a.mT, b[:, 0]), la.inv(a), la.det(a), *la.slogdet(a)
    return *systems, la.cholesky(definite), la.cholesky(definite, upper=True)


@pytest.mark.parametrize(("n", "columns"), [(1, 1), (2, 20), (3, 6), (7, 2), (16, 3), (17, 2)])
def test_factorisations(n, columns, monkeypatch):
    a, b = rng.normal(size=(20, n, n)), rng.normal(size=(n, columns))
    definite = a @ a.mT + n * np.eye(n) + np.triu(rng.uniform(0, 0.01, (n, n)))
    assert_agrees(factorisations, [a, b, definite], monkeypatch)


@pytest.mark.parametrize("name", ["inv", "det", "slogdet", "cholesky"])
def test_doubtful_matrices_get_lapacks_answer(name):
    def outcome(f, a):
        try:
            with np.errstate(all="ignore"):
                return tuple(np.ravel(f(a)))
        except np.linalg.LinAlgError as error:
            return str(error).splitlines()[0]

    function = getattr(np.linalg, name)
    compiled, plain = ns.jit(lambda a: function(a)), np.eye(3) + 0.1
    cases = [np.zeros((3, 3)), np.arange(9.0).reshape(3, 3), plain * 1e-310]
    cases += [x @ x.T for x in rng.integers(-9, 9, (200, 3, 2)) / 10]
    for value in (np.nan, np.inf, -np.inf):
        for i, j in np.ndindex(3, 3):
            cases.append(plain.copy())
            cases[-1][i, j] = cases[-1][j, i] = value
    for a in cases:
        np.testing.assert_equal(outcome(compiled, a), outcome(function, a))


@pytest.mark.parametrize(("k", "m", "n"), [(513, 1, 4), (1025, 7, 9), (300_000, 2, 5), (600, 0, 8)])
@pytest.mark.parametrize("order", "CF")
def test_a_long_product_with_a_small_result(k, m, n, order):
    a, b = (np.asarray(rng.integers(-9, 9, (k, side)), float, order) for side in (m, n))
    np.testing.assert_array_equal(ns.jit(lambda a, b: a.T @ b)(a, b), a.T @ b)
