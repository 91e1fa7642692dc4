"""Views, joins, splits, repetitions, diagonals and triangles."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from .cases import Case, cube, matrix, side, square, vector


def v(n):
    return (vector(n),)


def m(n):
    return (matrix(n),)


def c(n):
    return (cube(n),)


def mixed(n):
    return matrix(n, np.float32), matrix(n, np.int32)


def width(n):
    return (side(n),)


def write_to_diagonal(x):
    np.diag(x)[0] = 1


def write_to_window(x):
    sliding_window_view(x, 2)[0] = 1


def write_through_reshapes(x):
    x.reshape(-1)[0] = 1
    x.T.reshape(-1)[1] = 2
    x[:, 0].ravel()[1] = 3
    x.flatten()[2] = 4


CASES = [
    Case(["shape", "ndim", "size"], lambda x: (x.shape, x.ndim, x.size), m),
    Case([np.shape, np.ndim, np.size], lambda x: (np.shape(x), np.ndim(x), np.size(x, 1)), m),
    Case(["dtype", "itemsize", "nbytes"], lambda x: (x.dtype == float, x.itemsize, x.nbytes), m),
    Case([np.transpose, "T"], lambda x: (np.transpose(x, (1, 2, 0)), x.T), c),
    Case(np.ndarray.transpose, lambda x: (x.transpose(), x.transpose(2, 0, 1)), c),
    Case([np.swapaxes, np.ndarray.swapaxes], lambda x: np.swapaxes(x, 0, -1).swapaxes(0, 1), c),
    Case([np.matrix_transpose, "mT"], lambda x: (np.matrix_transpose(x), x.mT), c),
    Case(np.linalg.matrix_transpose, lambda x: np.linalg.matrix_transpose(x), c),
    Case(np.moveaxis, lambda x: np.moveaxis(x, [0, 1], [-1, 0]), c),
    Case(
        np.rollaxis, lambda x: (np.rollaxis(x, 2), np.rollaxis(x, 0, 3), np.rollaxis(x, 0, -1)), c
    ),
    Case(np.expand_dims, lambda x: np.expand_dims(x, (0, -1)), m),
    Case([np.squeeze, np.ndarray.squeeze], lambda x: (np.squeeze(x[:1]), x[None].squeeze(0)), m),
    Case([np.atleast_1d, np.atleast_2d], lambda x: (np.atleast_1d(x[0]), np.atleast_2d(x)), v),
    Case(np.atleast_3d, lambda x: np.atleast_3d(x, x[0], 1), m),
    Case(np.broadcast_to, lambda x: np.broadcast_to(x[:, :1], (2, *x.shape)), m),
    Case(np.broadcast_arrays, lambda x: np.stack(np.broadcast_arrays(x[0], x[:, :1], x)), m),
    Case(sliding_window_view, lambda x: sliding_window_view(x, (2, 3)), m),
    Case(sliding_window_view, lambda x: sliding_window_view(x, 3, axis=0).sum(-1), v),
    Case(sliding_window_view, lambda x: sliding_window_view(x, len(x) + 1), v, raises=ValueError),
    Case(sliding_window_view, write_to_window, v, raises=ValueError),
    Case([np.flip, np.flipud, np.fliplr], lambda x: (np.flip(x), np.flipud(x), np.fliplr(x)), m),
    Case(np.rot90, lambda x: [np.rot90(x, k, (2, 1)) for k in (0, 1, 2, -1)], c),
    Case([np.reshape, np.ndarray.reshape], lambda x: np.reshape(x, (-1, 3)).reshape(3, -1), c),
    Case(np.reshape, lambda x: np.reshape(x, (-1, 3), order="F") + 1, c),
    Case(np.reshape, lambda x: x.reshape(x.size + 1), m, raises=ValueError),
    Case(np.reshape, lambda x, n: x.reshape(n, n), lambda n: (vector(0), 2**32), raises=ValueError),
    Case([np.ravel, np.ndarray.ravel], lambda x: (np.ravel(x), x.T.ravel("F")), m),
    Case(np.ndarray.flatten, lambda x: (x.flatten(), x.flatten("F"), x.ravel("K")), m),
    Case(np.ndarray.reshape, write_through_reshapes, m),
    # Joins
    Case(np.stack, lambda x, y: np.stack([x, y], 1), mixed),
    Case(np.stack, lambda x: np.stack([x, x], -1, dtype=np.float32), v),
    Case(np.stack, lambda x: np.stack([x, x[1:]]), v, raises=ValueError),
    Case(np.concatenate, lambda x, y: np.concatenate([x, y[:, 1:]], 1), mixed),
    Case(np.concatenate, lambda x: np.concatenate((x, x[0]), axis=None), m),
    Case(np.concatenate, lambda x: np.concatenate([x, x.T]), m, raises=ValueError),
    Case(np.vstack, lambda x: np.vstack([x, x[0]]), m),
    Case(np.hstack, lambda x: np.hstack([x, 1, x]), v),
    Case(np.dstack, lambda x, y: np.dstack([x, y]), mixed),
    Case(np.column_stack, lambda x: np.column_stack([x, x[:, 0]]), m),
    Case(np.append, lambda x, y: (np.append(x, 1.0), np.append(x, y, 0)), mixed),
    Case(np.block, lambda x: np.block([[x, x[:, :1]], [x[0], 1]]), m),
    # Pieces
    Case(np.split, lambda x: np.split(x, [2, -3], axis=1), m),
    Case(np.split, lambda x: np.split(x, 2), v),
    Case(np.split, lambda x: np.split(x, 7), v, raises=ValueError),
    Case(np.array_split, lambda x: np.array_split(x, 7), v),
    Case([np.hsplit, np.vsplit], lambda x: np.hsplit(x, [2]) + np.vsplit(x, 3), c),
    Case(np.dsplit, lambda x: np.dsplit(x, [1]), c),
    Case(np.delete, lambda x: (np.delete(x, 1), np.delete(x, -1, 1)), m),
    Case(np.delete, lambda x: (np.delete(x, [0, -1, 0], 0), np.delete(x, slice(1, 9, 2))), m),
    Case(np.delete, lambda x: np.delete(x, len(x)), v, raises=IndexError),
    Case(np.insert, lambda x: (np.insert(x, 1, 5), np.insert(x, len(x), [1, 2])), v),
    Case(np.insert, lambda x: np.insert(x, -1, x[:, 0], 1), m),
    Case(np.insert, lambda x: np.insert(x, len(x) + 1, 0), v, raises=IndexError),
    # Shifts, margins and repetitions
    Case(np.roll, lambda x, k: np.roll(x, k), lambda n: (vector(n), -n // 3)),
    Case(np.roll, lambda x: np.roll(x, (1, -2), (0, 1)), m),
    Case(np.roll, lambda x: (np.roll(x, 5), np.roll(x, (1, 900), 1)), m),
    Case(np.pad, lambda x: np.pad(x, 1), m),
    Case(np.pad, lambda x: np.pad(x, ((1, 2), (0, 3)), constant_values=((1, 2), (3, 4))), m),
    Case(np.pad, lambda x: np.pad(x, (2, 1), "edge"), m),
    Case(np.pad, lambda x: np.pad(x, (2, 50), "wrap"), m),
    Case(np.pad, lambda x: np.pad(x, ((80,), (1,)), "reflect"), m),
    Case(np.pad, lambda x: np.pad(x, (3, 80), mode="symmetric"), m),
    Case(np.pad, lambda x: np.pad(x, -len(x)), v, raises=ValueError),
    Case(np.pad, lambda x: np.pad(x[:0], 1, "edge"), v, raises=ValueError),
    Case(np.tile, lambda x: np.tile(x, 2), v),
    Case(np.tile, lambda x: np.tile(x, (2, 1, 2)), m),
    Case([np.repeat, np.ndarray.repeat], lambda x: (np.repeat(x, 2), x.repeat(3, 0)), m),
    Case(np.repeat, lambda x, k: np.repeat(x, k), lambda n: (vector(n), vector(n, int) % 4)),
    Case(np.repeat, lambda x: np.repeat(x, [2], axis=1), m),
    Case(np.repeat, lambda k: np.repeat(k, k), lambda n: (vector(n, int),), raises=ValueError),
    Case(np.kron, lambda x: np.kron(x[:2, :2], x), m),
    Case(np.kron, lambda x: np.kron(x, [1, 2]), m),
    # Diagonals and triangles
    Case([np.eye, np.identity], lambda n: (np.eye(n, n + 2, -1, int), np.identity(n)), width),
    Case(np.tri, lambda n: np.tri(n, k=1), width),
    Case([np.tril, np.triu], lambda x: (np.tril(x, -1), np.triu(x, 2)), c),
    Case(np.triu, lambda x: np.triu(x[0]), m),
    Case(np.triu_indices, lambda n: np.triu_indices(n, 1), width),
    Case(np.tril_indices, lambda n: np.tril_indices(n, -1, n + 2), width),
    Case(np.diag_indices, lambda n: np.diag_indices(n), width),
    Case(np.diag, lambda x: (np.diag(x), np.diag(x, -2), np.diag(x, 900)), m),
    Case(np.diag, lambda x, k: np.diag(x, k), lambda n: (vector(side(n)), -2)),
    Case(np.diag, write_to_diagonal, m, raises=ValueError),
    Case(np.diagflat, lambda x: np.diagflat(x[:1], 1), m),
    Case([np.diagonal, np.ndarray.diagonal], lambda x: (np.diagonal(x, 1, 2, 0), x.diagonal()), c),
    Case([np.trace, np.ndarray.trace], lambda x: (np.trace(x[0]), x.trace(1, 1, 2)), c),
    Case(np.fill_diagonal, lambda x: np.fill_diagonal(x, 0), m),
    Case(np.fill_diagonal, lambda x: np.fill_diagonal(x, [1, 2]), lambda n: (square(n),)),
]
