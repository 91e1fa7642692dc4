"""A scalar's promoted type must not raise where its own would not."""

import numpy as np
import pytest

import numstage as ns
from programs import same

X = np.array([3.0, -1.0, 4.0, 1.5, -5.0, 9.0])
BOTH_PATHS = (X,), (-X,)


def _widened(x):
    s = 1
    for item in x:
        if item > 8:
            s += item
    return s


@same(*BOTH_PATHS)
def test_index(x):
    s = _widened(x)
    return x[s] if x[0] < 0 else s


@same(*BOTH_PATHS)
def test_the_float_still_raises(x):
    return x[_widened(x)]


@same(*BOTH_PATHS)
def test_after_arithmetic(x):
    y = x.copy()
    y[2 * _widened(x) + 1] = 0
    return y


@same(*BOTH_PATHS)
def test_slice_range_and_shape(x):
    s = _widened(x)
    return x[s:], [i for i in range(s)], np.zeros(s), x.reshape(s, -1)


@same(*BOTH_PATHS)
def test_index_of_a_list_or_tuple(x):
    s = 0 if x[0] < 0 else 0.5
    return [x, 2 * x][s], (4, 5)[s], [1] * s


@same(*BOTH_PATHS)
def test_bits(x):
    return _widened(x) << 2, _widened(x) & 3


@same(*BOTH_PATHS)
def test_added_into_integers(x):
    counts = np.arange(3)
    counts += _widened(x)
    return counts


@same(*BOTH_PATHS)
def test_index_array(x):
    return x[np.array([0, _widened(x)])]


@same(*BOTH_PATHS)
def test_clamped(x):
    return x[max(0, x[0])], x[min(2, -3 * x[0])]


@same(*BOTH_PATHS)
def test_item_of_a_table(x):
    return x[[2, 0.5][int(x[0] > 0)]]


@same(*BOTH_PATHS)
def test_item_of_a_growing_list(x):
    items = [1]
    for item in x:
        items.append(item)
    return x[items[int(x[0] > 0)]]


@same(*BOTH_PATHS)
def test_ordering_what_may_be_complex(x):
    root = 1j if x[0] > 0 else 2.0
    return root < 3


@same(*BOTH_PATHS)
def test_signed_or_unsigned(x):
    return x[np.uint64(1) if x[0] > 0 else np.int64(-1)]


@same((X, 2), (X, -1))
def test_power(x, k):
    return x[2**k]


@same((X, 2), (X, -1))
def test_index_from_a_recursion(x, k):
    def count(n):
        return 0.5 if n < 0 else 0 if n == 0 else count(n - 1) + 1

    return x[count(k)]


def test_types_that_cannot_stay_apart_are_refused_only_where_it_matters():
    @ns.grad
    def slope(x):
        s = _widened(x)
        return x[s] if x[0] < 0 else s

    assert slope(X).tolist() == [0, 0, 0, 0, 0, 1]
    with pytest.raises(ns.StagingError, match="type may depend on the path"):
        slope(-X)
