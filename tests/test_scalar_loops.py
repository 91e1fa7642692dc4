"""Loops over single numbers, where recurrences stay in registers and short branches vanish."""

import numpy as np
import pytest

import numstage as ns


def smoothed(x, start):
    y = x.copy()
    for i in range(start, len(x)):
        y[i] = 0.9 * y[i - 1] + 0.1 * x[i]
    return y


@pytest.mark.parametrize(("n", "start"), [(0, 1), (1, 1), (30, 1), (30, 0), (30, -3), (30, 40)])
def test_a_recurrence_that_may_not_start(n, start):
    x = np.sin(np.arange(n))
    np.testing.assert_array_equal(ns.jit(smoothed)(x, start), smoothed(x, start))


def test_a_check_on_the_side_not_taken_does_not_raise():
    def step(x, d):
        return x // d if x % 2 == 0 else 3 * x + 1

    fast = ns.jit(step)
    assert (fast(2**62, 2), fast(7, 0)) == (2**61, 22)
    with pytest.raises(ZeroDivisionError):
        fast(8, 0)
    with pytest.raises(ns.StagingError, match="64 bits"):
        fast(2**62 + 1, 2)


def test_an_item_of_collected_integers_is_an_integer():
    """Had the list been empty, its array would have been of floats."""

    def run(x, k):
        found = np.array([i for i in range(len(x)) if x[i] > 0])
        return found[k], x[found[-k]], found.sum() + 1, x[found[found > 3][0] - 1]

    x = np.sin(np.arange(30))
    got = ns.jit(run)(x, 2)
    assert got == run(x, 2) and type(got[0]) is type(got[2]) is np.int64
    with pytest.raises(IndexError):
        ns.jit(run)(-abs(x), 2)


def test_the_sum_of_collected_singles_is_single_and_has_a_gradient():
    def total(x):
        return np.sum([v * v for v in x if v > 0])

    x = np.sin(np.arange(30, dtype=np.float32))
    assert type(ns.jit(total)(x)) is np.float32 and type(ns.jit(total)(-abs(x))) is np.float64
    np.testing.assert_allclose(ns.grad(total)(x), 2 * x * (x > 0))


def test_enumerating_the_array_of_a_list_that_may_be_empty():
    def run(x):
        rows, total = np.array([row for row in x if row[0] > 0]), 0.0
        for k, (row, other) in enumerate(zip(rows, reversed(x))):
            total += k * row[1] * other[0]
        return total

    fast, x = ns.jit(run), np.sin(np.arange(60.0)).reshape(30, 2)
    assert (fast(x), fast(-abs(x))) == (run(x), 0)


@pytest.mark.parametrize("n", [8, 20_000])
def test_an_error_is_not_hidden_by_a_later_trip_that_never_ends(n):
    def halvings(x, table):
        out = np.zeros(len(x))
        for i in range(len(x)):
            y, k = x[i], 0
            while y > 1:
                y, k = y / 2, k + 1
            out[i] = table[k]
        return out

    x = np.full(n, np.inf)
    x[:2] = 4, 1000
    with pytest.raises(IndexError, match="index 10 "):
        ns.jit(halvings)(x, np.arange(5.0))
