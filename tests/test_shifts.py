"""No derivative runs through a maximum that cancels, and one runs through every other."""

import numpy as np
import pytest

from differences import check_gradient
from numstage.autodiff import shifts

WEIGHTS = np.random.default_rng(1).random((5, 5))


def top(x, axis=1):
    return x.max(axis=axis, keepdims=True)


def log_sum_exp(x):
    m = x.max(axis=0)
    return m + np.log(np.exp(x - m).sum(axis=0))


def softmax(x):
    e = np.exp(x - top(x))
    return e / e.sum(axis=1, keepdims=True)


def log_softmax(x):
    z = x - x.max()
    return z - np.log(np.exp(z).sum())


def attends(x):
    e = np.exp(x - top(x))
    return e @ WEIGHTS / e.sum(axis=1)[:, None]


def only_subtracts(x):
    return np.log(np.exp(x - top(x)).sum(axis=1))


def sums_the_other_way(x):
    e = np.exp(x - top(x))
    return e / e.sum(axis=0)


def adds_it_across(x):
    m = x.max(axis=1)
    return m + np.log(np.exp(x - m[:, None]).sum(axis=1))[:, None]


def adds_it_backwards(x):
    m = x.max(axis=1)
    return m[::-1] + np.log(np.exp(x - m[:, None]).sum(axis=1))


def has_a_temperature(x):
    return top(x) + np.log(np.exp((x - top(x)) / 2).sum(axis=1, keepdims=True))


def has_a_floor(x):
    e = np.exp(x - top(x))
    return e / (e.sum(axis=1, keepdims=True) + 1)


def mixes_rows(x):
    e = np.exp(x - top(x))
    return WEIGHTS @ e / e.sum(axis=1, keepdims=True)


CANCEL = [log_sum_exp, softmax, log_softmax, attends]
STAY = [
    *(only_subtracts, sums_the_other_way, adds_it_across, adds_it_backwards),
    *(has_a_temperature, has_a_floor, mixes_rows),
]


@pytest.mark.parametrize("function", CANCEL + STAY)
def test_the_gradient_is_right(function, monkeypatch):
    stopped, run = [], shifts._Stopper.run
    monkeypatch.setattr(shifts._Stopper, "run", lambda self: stopped.append(run(self)))
    x = np.random.default_rng(0).normal(size=(5, 5))
    check_gradient(lambda x: (np.sin(function(x)) * WEIGHTS).sum(), x)
    assert bool(stopped) == (function in CANCEL)
