"""New arrays: filled, converted, evenly spaced, and in grids."""

import numpy as np

from .cases import Case, matrix, side, vector


def count(n):
    return (n,)


def width(n):
    return (side(n),)


def one_matrix(n):
    return (matrix(n),)


def filled(x):
    x.fill(2)
    return x


def copied_into(x, y):
    np.copyto(x[0], 3)
    np.copyto(x, y[0], where=y > 0)


def write_through_columns(n):
    x = np.zeros((n, 3), order="F")
    x.ravel("F")[1] = 1
    x.ravel()[2] = 2
    return x


CASES = [
    Case([np.empty, np.ndarray.fill], lambda n: filled(np.empty((n, 2), np.int8)), count),
    Case(np.ndarray, lambda n: filled(np.ndarray((n,), dtype=np.float32)), count),
    Case(np.empty_like, lambda x: filled(np.empty_like(x, np.int16)), one_matrix),
    Case(np.zeros, lambda n: np.zeros(n), count),
    Case(np.ones, lambda n: np.ones((n, 2), complex, "F"), count),
    Case(np.zeros, write_through_columns, count, largest=0),
    Case(np.full, lambda x: np.full(x.shape, x[0], np.float32), one_matrix),
    Case(np.zeros_like, lambda x: np.zeros_like(x, bool), one_matrix),
    Case(np.ones_like, lambda x: np.ones_like(x, shape=x.size), one_matrix),
    Case(np.full_like, lambda x: np.full_like(x, 2.5, dtype=int), one_matrix),
    Case(np.zeros, lambda n: np.zeros(-n), count, raises=ValueError),
    Case(np.zeros, lambda n: np.zeros(n > 0), count, raises=TypeError),
    Case(np.full, lambda n: np.full(3, n, np.uint8), count, raises=OverflowError),
    Case(np.copyto, copied_into, lambda n: (matrix(n), matrix(n, np.float32, 1))),
    Case(np.copyto, lambda x: np.copyto(x, 1.5), lambda n: (vector(n, int),), raises=TypeError),
    Case([np.asarray, np.asanyarray], lambda x: (np.asarray(x), np.asanyarray(x, int)), one_matrix),
    Case(np.ascontiguousarray, lambda x: np.ascontiguousarray(x), one_matrix),
    Case(np.ascontiguousarray, lambda x: np.ascontiguousarray(x.T, np.float32), one_matrix),
    Case(np.asfortranarray, lambda x: (np.asfortranarray(x), np.asfortranarray(x.T)), one_matrix),
    Case(np.array, lambda x: np.array([x[0], x[-1] + 1], ndmin=3), one_matrix),
    Case(np.array, lambda n: np.array([np.int16(n), np.uint16(1), np.float32(2)]), width),
    Case([np.copy, np.ndarray.copy], lambda x: (np.copy(x), x.T.copy()), one_matrix),
    Case([np.ndarray.astype, np.astype], lambda x: (x.astype(int), np.astype(x, bool)), one_matrix),
    Case(np.ndarray.astype, lambda x: x.astype(x.dtype, "C", copy=False), one_matrix),
    # Evenly spaced numbers
    Case(np.arange, lambda n: np.arange(n), count),
    Case(np.arange, lambda n: np.arange(n, -5, -3), count),
    Case(np.arange, lambda n: np.arange(0.3, n / 10, 0.1), count, ulps=0),
    Case(np.arange, lambda n: np.arange(-0.0, n / 10, 0.1, np.float32), count, ulps=0),
    Case(np.arange, lambda n: np.arange(-3, n, 1.5, dtype=int), count),
    Case(np.arange, lambda n: np.arange(n, dtype=np.uint8), count),
    Case(np.arange, lambda n: np.arange(np.float32(0.1), np.int32(n), 0.7), count, ulps=0),
    Case(np.arange, lambda n: np.arange(np.uint8(5), np.uint8(n % 3)), count, largest=0),
    Case(np.arange, lambda n: np.arange(0, n, np.inf), count, largest=0),
    Case(np.arange, lambda n: np.arange(0, n, 0), count, raises=ZeroDivisionError),
    Case(np.arange, lambda n: np.arange(n * np.nan), count, raises=ValueError),
    Case(np.linspace, lambda n: np.linspace(0.1, 7, n), count, ulps=0),
    Case(np.linspace, lambda n: np.linspace(np.float32(1), 3, n, False, True), count, ulps=0),
    Case(np.linspace, lambda n: np.linspace(-9, 7, n, dtype=int), count),
    Case(np.linspace, lambda n: np.linspace(0, 1 + 2j, n), count),
    Case(np.linspace, lambda x: np.linspace(x[0], 2, len(x), axis=1), one_matrix, ulps=0),
    Case(np.logspace, lambda n: np.logspace(0, 3, n, base=2), count),
    Case(np.geomspace, lambda n: np.geomspace(-2, -300, n), count),
    # Grids
    Case(np.meshgrid, lambda x: np.meshgrid(x[0], x[:, 0]), one_matrix),
    Case(np.meshgrid, lambda x: np.meshgrid(x[0], [1, 2], 3, indexing="ij"), one_matrix),
    Case(np.meshgrid, lambda x: np.meshgrid(x[0], x[:, 0], [1, 2], sparse=True), one_matrix),
    Case(np.indices, lambda n: np.indices((n, n + 1)), width),
    Case(np.indices, lambda n: np.indices((n, 2), float, sparse=True), width),
    Case(np.ix_, lambda x: x[np.ix_(x[:, 0] > 0, [1, 0, -1])], one_matrix),
    Case(np.mgrid.__getitem__, lambda n: np.mgrid[:n, 2 : n + 3 : 2], width),
    Case(np.mgrid.__getitem__, lambda n: np.mgrid[-1 : 1 : n * 1j, 0:2:0.3], width, ulps=0),
    Case(np.mgrid.__getitem__, lambda n: (np.mgrid[1:n], np.mgrid[0 : 3 : n * 1j]), count, ulps=0),
    Case(np.ogrid.__getitem__, lambda n: np.ogrid[:n, 0:1:5j], width, ulps=0),
    Case(np.r_.__getitem__, lambda x: np.r_[0, x, 1:4, 0:1:3j], lambda n: (vector(n),)),
    Case(np.r_.__getitem__, lambda x: np.r_[0.5, x], lambda n: (vector(n, np.float32),)),
    Case(np.c_.__getitem__, lambda x: np.c_[x, x[:, 0]], one_matrix),
    Case(np.s_.__getitem__, lambda x: x[np.s_[1:, ::2]], one_matrix),
    Case(np.index_exp.__getitem__, lambda x: x[np.index_exp[1:]], one_matrix),
]
