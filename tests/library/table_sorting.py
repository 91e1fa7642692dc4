"""Sorting, searching, sets and histograms."""

import numpy as np

from .cases import Case, awkward, matrix, vector


def integers(n):
    return vector(n, int), vector(n // 2, int, seed=1) + 30


CASES = [
    Case(np.sort, lambda x: np.sort(x), lambda n: (awkward(n),), ulps=0, is_smooth=False),
    Case(np.sort, lambda x: np.sort(x, axis=0), lambda n: (matrix(n),)),
    Case(
        np.sort,
        lambda *each: [(np.sort(x, None), np.argsort(x), np.sort(x[:0])) for x in each],
        lambda n: tuple(matrix(n, dtype) for dtype in "?bHiLfD"),
        largest=0,
    ),
    Case(np.ndarray.sort, lambda x: x[::-2].sort(kind="stable"), lambda n: (vector(n),)),
    Case(np.argsort, lambda k: np.argsort(k), lambda n: (vector(n, int),)),
    Case(np.ndarray.argsort, lambda k: k.argsort(0, stable=True), lambda n: (matrix(n, int),)),
    Case(np.lexsort, lambda x, k: np.lexsort((x, k)), lambda n: (vector(n), vector(n, int))),
    Case(
        np.searchsorted,
        lambda a, v: np.searchsorted(a, v),
        lambda n: (np.sort(awkward(n)), awkward(n)),
    ),
    Case(
        np.ndarray.searchsorted,
        lambda a, v: (a.searchsorted(v, "right"), a.searchsorted(2.5), a[:0].searchsorted(1)),
        lambda n: (np.arange(-50, 50, 2), matrix(n, int)),
    ),
    Case(np.unique, lambda k: np.unique(k), lambda n: (vector(n, int),)),
    Case(
        np.unique,
        lambda x: np.unique(x, return_counts=True),
        lambda n: (awkward(n),),
        is_smooth=False,
    ),
    Case(np.unique, lambda k: np.unique(k, True, True, True), lambda n: (matrix(n, int),)),
    Case(np.unique, lambda x: np.unique(x[x > 9], True, True, True), lambda n: (vector(n),)),
    Case(
        np.unique,
        lambda k, x: (np.unique(k << 57), np.unique(k[:0]), np.unique(x)),
        lambda n: (vector(n, int), vector(n)),
    ),
    Case(np.isin, lambda j, k: np.isin(j << 57, k), integers),
    Case(np.isin, lambda j, k: np.isin(j, k), integers),
    Case(np.isin, lambda x: np.isin(x, x[::3], invert=True), lambda n: (awkward(n),)),
    Case(
        np.isin,
        lambda k: (np.isin(k, [3, -7, 2**40]), np.isin(k, k[:0])),
        lambda n: (matrix(n, int),),
    ),
    Case(np.union1d, lambda j, k: np.union1d(j, k), integers),
    Case(np.intersect1d, lambda j, k: np.intersect1d(j, k), integers),
    Case(np.setdiff1d, lambda j, k: np.setdiff1d(j, k), integers),
    Case(np.bincount, lambda k: np.bincount(k), lambda n: (abs(vector(n, int)),)),
    Case(np.bincount, lambda k, x: np.bincount(k, x, 200), lambda n: (vector(n, "B"), vector(n))),
    Case(np.bincount, lambda k: np.bincount(k), lambda n: (vector(n, int),), raises=ValueError),
    Case(
        np.digitize,
        lambda x, bins: np.digitize(x, bins),
        lambda n: (vector(n), np.linspace(-2, 2, 20)),
    ),
    Case(
        np.digitize, lambda k: np.digitize(k, [9, 0, -9], right=True), lambda n: (vector(n, int),)
    ),
    Case(np.digitize, lambda x: np.digitize(x, x), lambda n: (vector(n),), raises=ValueError),
    Case(np.histogram, lambda x: np.histogram(x), lambda n: (vector(n),)),
    Case(np.histogram, lambda x: np.histogram(x, 100, (0, 1)), lambda n: (np.arange(n) / 100,)),
    Case(
        np.histogram, lambda x: np.histogram(x, 7, (-1, 1.5), True, abs(x)), lambda n: (vector(n),)
    ),
    Case(np.histogram, lambda k: np.histogram(k, [-9, 0, 0, 3, 40]), lambda n: (matrix(n, int),)),
    Case(np.histogram, lambda x: np.histogram(x), lambda n: (awkward(n),), raises=ValueError),
]
