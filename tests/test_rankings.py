"""Sorts of which only one end is looked at."""

import numpy as np
import pytest

import numstage as ns
from passes import check, rng

ENDS = {
    "least": lambda x, k: np.argsort(x)[:k] + 0,
    "neighbours": lambda x, k: np.argsort(x)[1 : k + 1] + 0,
    "greatest": lambda x, k: np.argsort(x)[-k:] + 0,
    "descending": lambda x, k: np.argsort(x, kind="stable")[::-1][:k] + 0,
    "least values": lambda x, k: np.sort(x)[:k].copy(),
    "greatest values": lambda x, k: np.sort(x, kind="stable")[-k:].copy(),
    "runner-up": lambda x, k: np.sort(x)[-2],
    "one by one": lambda x, k: np.array([i for i in np.argsort(x)[:k]], dtype=int),
    "rows": lambda x, k: np.argsort(np.stack([x, x[::-1]]), axis=1)[:, :k] + 0,
    "columns": lambda x, k: np.sort(np.stack([x, x[::-1]], 1), axis=0)[-k:].copy(),
}


def awkward_lines(dtype):
    yield rng.permutation(250).astype(dtype)
    yield np.arange(250).astype(dtype)
    yield rng.integers(0, 60, 250).astype(dtype)  # ties
    limits = np.iinfo(dtype) if np.dtype(dtype).kind != "f" else None
    for odd in (limits.min, limits.max) if limits else (np.nan, np.inf, -np.inf):
        for count in (1, 2, 248):
            x = rng.permutation(250).astype(dtype)
            x[:count] = odd
            yield rng.permutation(x)


@pytest.mark.parametrize("name", ENDS)
def test_one_end_of_a_sort(name, trace):
    calls = [(x, k) for x in awkward_lines(float) for k in (4, 1, 0, 19, 33, -3, 300)]
    check(ENDS[name], *calls)
    assert "sort_only_the_ends" in trace.changed


@pytest.mark.parametrize("dtype", ["f4", "i8", "u1"])
@pytest.mark.parametrize("name", ["least", "greatest values"])
def test_one_end_in_other_dtypes(name, dtype):
    check(ENDS[name], *[(x, 4) for x in awkward_lines(dtype)])


def both_ends(x):
    order = np.argsort(x)
    return order[:3] + order[-3:]


def through_a_branch(x):
    order = np.argsort(x)
    return order[:3] + (order if x[0] > 0 else order[::-1])[100]


def at_a_place_from_the_data(x):
    order = np.argsort(x)
    return order[:3] + order[order[0]]


@pytest.mark.parametrize("function", [both_ends, through_a_branch, at_a_place_from_the_data])
def test_a_sort_that_is_used_elsewhere_is_whole(function):
    check(function, (rng.normal(size=250),))


def test_the_array_under_a_returned_end_is_sorted():
    x = rng.normal(size=250)
    np.testing.assert_array_equal(ns.jit(lambda x: np.sort(x)[:3])(x).base, np.sort(x))
