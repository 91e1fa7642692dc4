"""Symbolic variables, and the functions that are made of them."""

import subprocess
import sys

import numpy as np
import pytest

import numstage as ns
from numstage import symbolic as sym


def test_numpy_applies_to_variables():
    def formula(a, v, i):
        rows, _ = a.shape
        values, vectors = np.linalg.eigh(a.T @ a)
        joined = np.concatenate([v, a[i, ::-1], np.arange(300.0)[: len(range(2))]])
        return [joined.max() / rows, np.where(v > 1, values, -v), abs(vectors)[:, None].sum(axis=0)]

    variables = [sym.dmatrix(), sym.fvector(), sym.lscalar()]
    args = np.array([[1.0, 2], [3, 5], [0, 1]]), np.array([1, 2], "f4"), 1
    outputs = formula(*variables)
    assert [(x.dtype, x.ndim) for x in outputs] == [(float, 0), (float, 1), (float, 2)]
    for found, expected in zip(sym.function(variables, outputs)(*args), formula(*args)):
        np.testing.assert_allclose(found, expected, strict=True)


def test_inputs_are_converted_only_where_nothing_is_lost():
    x, n = sym.fvector("x"), sym.iscalar("n")
    f = sym.function([x, n], [x * 2, n + 1])
    assert [y.dtype for y in f([1, 2.5], 3)] == ["f4", "i4"]
    assert f(np.ones(2, "i2"), np.int8(1))[0].dtype == "f4"
    for args in [([1], 0.5), (np.ones(2), 1), ([[1]], 1), ([1],), (["a"], 1)]:
        with pytest.raises(TypeError):
            f(*args)
    with pytest.raises(OverflowError):
        f([1], 2**40)
    pair = sym.tensor("pair", shape=(None, 2))
    with pytest.raises(TypeError, match="axis of 3"):
        pair.sum().eval({pair: np.ones((4, 3))})


def test_one_staging_serves_every_length():
    x = sym.dvector()
    f = sym.function([x], x.mean())
    assert [f(list(range(n))) for n in (3, 5, 41)] == [1, 2, 20]
    assert f.compiled.stats.stagings == 1


def test_mistakes_are_told_at_once():
    x, y = sym.dvector("x"), sym.dvector("y")
    with pytest.raises(ValueError, match="y is needed"):
        sym.function([x], x + y)
    with pytest.raises(TypeError, match="shared"):
        sym.function([x], x, updates={x: x + 1})
    with pytest.raises(ValueError, match="does not depend on y"):
        sym.grad(x.sum(), y)
    with pytest.raises(TypeError, match="no value yet"):
        bool(x > 0)


def test_an_error_points_at_the_line_that_made_the_variable():
    x = sym.dvector()
    tenth = x[9]
    with pytest.raises(IndexError) as caught:
        (tenth + 1).eval({x: [1]})
    assert "x[9]" in str(caught.traceback[-1].statement)


def test_updates_are_simultaneous_and_share_no_memory():
    a, b, x = sym.shared([1.0]), sym.shared([2.0, 3.0]), sym.dvector()
    swap, given = sym.function([], a, updates=[(a, b), (b, a)]), np.zeros(3)
    swap()[0] = 9
    assert (list(a.get_value()), list(b.get_value())) == ([2, 3], [1])
    sym.function([x], updates={a: x})(given)
    given += 1
    assert not a.get_value().any()
    a.set_value([5])
    assert swap() == 5
    count = sym.shared(0)
    tick = sym.function([], count, updates={count: count + 1})
    assert [tick(), tick(), count.get_value()] == [0, 1, 2]


def test_givens_replace_any_variable():
    data, i, x, y = sym.shared(np.arange(6.0)), sym.lscalar(), sym.dvector(), sym.dscalar()
    hidden = np.exp(y)
    f = sym.function([i], x.sum() * hidden, givens={x: data[i : i + 2], hidden: 10.0})
    assert f(2) == 50


def test_gradients_nest_and_take_any_variable():
    x = sym.dscalar("x")
    square = x * x
    by_x, by_square = sym.grad(square * x, [x, square])
    assert sym.function([x], [by_x, by_square, sym.grad(by_x, x)])(2) == [12, 2, 12]


def test_compiled_functions_bring_loops_branches_and_writes():
    @ns.jit
    def clipped_total(x, limit):
        for i in range(len(x)):
            if x[i] > limit:
                x[i] = limit
        return np.sum(x * x), x

    x, given = sym.dvector(), np.array([1.0, 5.0])
    total, clipped = clipped_total(x, limit=2.0)
    found = sym.function([x], [total, clipped - x, sym.grad(total, x)])(given)
    assert [y.tolist() for y in found] == [5, [0, -3], [2, 0]] and given[1] == 5


def test_function_stabilizes_unless_told_otherwise():
    x = sym.dscalar()
    softplus = np.log(1 + np.exp(x))
    assert sym.function([x], [softplus, sym.grad(softplus, x)])(800) == [800, 1]
    assert sym.function([x], softplus, mode=ns.Mode())(800) == np.inf


def test_a_long_chain_needs_no_recursion():
    x = y = sym.dscalar()
    for _ in range(1500):
        y = y + 1
    assert y.eval({x: 0}) == 1500


def test_the_printer_shows_a_graph_before_and_after():
    x = sym.dvector("x")
    total = np.log(1 + x).sum()
    assert "x: float64[n]" in sym.graph_text(total) and "log1p" not in sym.graph_text(total)
    assert "log1p (x)" in sym.graph_text(total, "fast_run")


def test_importing_numstage_loads_neither_this_nor_debugging():
    code = "import sys, numstage; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"numstage.symbolic", "numstage.debugging"} & set(loaded)
