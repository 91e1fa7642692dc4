"""Reading and writing at indices, and the functions that find or convert them."""

import operator

import numpy as np

from .cases import Case, cube, matrix, side, vector

GET, SET = operator.getitem, operator.setitem


def v(n):
    return (vector(n),)


def m(n):
    return (matrix(n),)


def c(n):
    return (cube(n),)


def picks(count, extent):
    return np.random.default_rng(1).integers(-extent, max(extent, 1), count)


def vector_and_picks(n):
    return vector(n), picks(n, n)


def matrix_and_picks(n):
    return matrix(n), picks(side(n), side(n))


def assign(x, index, value):
    x[index] = value


CASES = [
    Case(GET, lambda x: (x[1, -1], x[::-2, None, 1:], x[..., -1], x[9000:]), m),
    Case(GET, lambda x, a, b: (x[a:b:-3], x[b:a:a], x[a::b]), lambda n: (vector(n), n // 2, -n)),
    Case(GET, lambda x, i: x[i], vector_and_picks),
    Case(GET, lambda x, i: x[i], matrix_and_picks),
    Case(GET, lambda x, i: x[:, i], matrix_and_picks),
    Case(GET, lambda x, i: x[i[:, None], i], matrix_and_picks),
    Case(GET, lambda x, i: x[i.astype(np.uint64)], vector_and_picks),
    Case(GET, lambda x: (x[[0, 2], :, [1, 0]], x[0, :, [1, 0]], x[:, 0, [1]], x[[]]), c),
    Case(GET, lambda x: x[np.array(1)], m),
    Case(GET, lambda x: x[x > 0], v),
    Case(GET, lambda x: x[x > 0], m),
    Case(GET, lambda x: x[:, x[0] > 0], c),
    Case(GET, lambda x: (x[True], x[x[0, 0] > 9], x[:, x[0, 0] < 9, [0, 1]]), m),
    Case(GET, lambda x: x[x[:0] > 0], v),
    Case(GET, lambda x: x[len(x)], v, raises=IndexError),
    Case(GET, lambda x, i: x[2 * i], vector_and_picks, raises=IndexError),
    Case(GET, lambda x: x[x[1:] > 0], v, raises=IndexError),
    Case(GET, lambda x: x[x], v, raises=IndexError),
    Case(SET, lambda x: assign(x, slice(1, None), x[:-1]), v),
    Case(SET, lambda x: assign(x, ..., x[::-1, ::-1]), m),
    Case(SET, lambda x, i: assign(x, i, x), vector_and_picks),
    Case(SET, lambda x, i: assign(x, (slice(None), i), x[:, :1]), matrix_and_picks),
    Case(SET, lambda x: assign(x, x > 0, 0), m),
    Case(SET, lambda x: assign(x, x > 0, 0), lambda n: (np.array(n - 1200.0),)),
    Case(SET, lambda x: assign(x, x > 0, -x[x > 0]), m),
    Case(SET, lambda x: assign(x, x > 0, -x), v, raises=ValueError),
    Case(SET, lambda x: assign(x, slice(2), [[1, 2]]), v, raises=ValueError),
    Case([np.nonzero, np.ndarray.nonzero], lambda x: np.nonzero(x > 0) + (x[0] < 0).nonzero(), m),
    Case(np.flatnonzero, lambda x: np.flatnonzero(x > 0), m),
    Case(np.argwhere, lambda x: np.argwhere(x > 0), c),
    Case(np.take, lambda x, i: np.take(x, i), vector_and_picks),
    Case(np.take, lambda x, i: np.take(x, i, out=x), vector_and_picks),
    Case(np.ndarray.take, lambda x, i: (x.take(i, 1), x.take(1), x.take(1, 0)), matrix_and_picks),
    Case(np.take, lambda x, i: np.take(x, 3 * i, mode="wrap"), vector_and_picks),
    Case(np.take, lambda x, i: np.take(x, 3 * i, mode="clip"), vector_and_picks),
    Case(np.take, lambda x, i: np.take(x[:0], i, mode="clip"), vector_and_picks, raises=IndexError),
    Case(np.compress, lambda x: np.compress(x[0] > 0, x, 1), m),
    Case(np.ndarray.compress, lambda x: x.compress([True, False, True]), m),
    Case(np.extract, lambda x: np.extract(x > 0, x), m),
    Case(np.take_along_axis, lambda x, i: np.take_along_axis(x, i[:, None], 1), matrix_and_picks),
    Case(np.put_along_axis, lambda x, i: np.put_along_axis(x, i[:, None], 7, 1), matrix_and_picks),
    Case(np.put, lambda x, i: np.put(x, i, [1, 2, 3]), vector_and_picks),
    Case(np.ndarray.put, lambda x, i: x.T.put(70 * i, 4, "wrap"), matrix_and_picks),
    Case(np.unravel_index, lambda x: np.unravel_index(x.argmax(), x.shape), c),
    Case(np.unravel_index, lambda x, i: np.unravel_index(abs(i), (len(x), 7)), vector_and_picks),
    Case(np.unravel_index, lambda x: np.unravel_index(x.size, x.shape), m, raises=ValueError),
    Case(
        np.ravel_multi_index,
        lambda x, i: np.ravel_multi_index((abs(i), 2), (len(x) + 1, 3)),
        vector_and_picks,
    ),
    Case(
        np.ravel_multi_index,
        lambda x, i: np.ravel_multi_index((i, i), x.shape, "wrap"),
        matrix_and_picks,
    ),
    Case(np.select, lambda x: np.select([x > 1, x > 0], [x[0], 2], -1), m),
]
