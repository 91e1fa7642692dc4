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
