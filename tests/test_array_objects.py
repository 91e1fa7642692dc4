"""Which object each array that reaches Python is, and whether it may be written."""

import itertools
import types

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view

import numstage as ns


def arrays_in(x):
    if isinstance(x, tuple | list):
        return [array for item in x for array in arrays_in(item)]
    return [x] if isinstance(x, np.ndarray) else []


def outcome(function, n, is_writeable):
    x, box = np.arange(16.0).reshape(4, 4), types.SimpleNamespace()
    x.flags.writeable = is_writeable
    try:
        result = function(x, n, box)
    except (ValueError, IndexError, TypeError) as error:
        return type(error).__mro__[-4], x.tolist()
    arrays = arrays_in([x, result, *vars(box).values()])
    pairs = [(a is b, np.shares_memory(a, b)) for a, b in itertools.combinations(arrays, 2)]
    return [(a.tolist(), a.flags.writeable) for a in arrays], pairs


def locked(x):
    return np.broadcast_to(x, x.shape)


def read_only_through_a_branch(x, n, box):
    y = x + 1
    return locked(x) if n else x, locked(y) if n > 1 else y, x.diagonal() if n else y[0]


def read_only_through_a_loop(x, n, box):
    a, b = locked(x * 2), x + 1
    for _ in range(n):
        a, b = b, a[::-1]
    return a, b


def read_only_through_a_list(x, n, box):
    rows = [x[0] * 2]
    for i in range(n):
        rows.append(x.diagonal() if i % 2 else x[i])
    return rows, rows[n][1:]


def read_only_through_nested_lists(x, n, box):
    table = []
    for i in range(n + 1):
        row = []
        for j in range(i + 1):
            row.append(x.diagonal() if j % 2 else x[i])
        table.append(row)
    return table[n][n], table[n][0]


def _descend(a, b, n):
    if n == 0:
        return a
    return _descend(b[::-1], a, n - 1)


def read_only_through_recursion(x, n, box):
    return _descend(x[0], x.diagonal(), n), _descend(x[1], x[2], n)


def read_only_through_a_reshape(x, n, box):
    windows = sliding_window_view(x[0] + 1, n + 1)
    return windows.reshape(-1)[1:], locked(x * 2).reshape(2, 8).T, x.T.reshape(-1)[::2]


def read_only_in_an_attribute(x, n, box):
    box.view = locked(x) if n else x[:]


def write_through_a_branch(x, n, box):
    target = x.diagonal() if n > 1 else x[0] if n else x[0] * 2
    target[0] = -1
    return target


def write_through_a_loop(x, n, box):
    a, b = x[0] * 2, x.diagonal()
    for _ in range(n):
        a += 1
        a, b = b, a
    return a


def write_through_a_list(x, n, box):
    rows = []
    for i in range(n + 1):
        rows.append(locked(x[i] * 2) if i == 2 else x[i] * 2)
    rows[n][0] = -1
    return rows


def write_through_a_reshape(x, n, box):
    flat = sliding_window_view(x[0] * 2, n + 1).reshape(-1)
    flat[1:][0] = -1
    return flat


def write_that_nothing_reads(x, n, box):
    locked(np.empty(3))[0] = 1


def write_by_the_interpreter(x, n, box):
    np.place(x, locked(x > n), x[0] * 2)


def assign_to_itself(x, n, box):
    x[:] = x[:]


def assign_out_of_range(x, n, box):
    x[2 * n, 0] = 1


def assign_to_too_many_axes(x, n, box):
    x[0, 0, 0] = 1


def add_of_another_kind(x, n, box):
    x += 1j


def copy_of_another_kind(x, n, box):
    np.copyto(x, x * 1j)


def sort_a_missing_axis(x, n, box):
    x.sort(axis=2)


def view_before_its_base(x, n, box):
    y, z = x * 2, x[0] * 2
    return y[:], y, z[:], z, y[1:], y if n else x


def equal_views(x, n, box):
    y = x * 2
    return x[:], x[:], y.T, y.T, y.reshape(-1), y.reshape(-1), y + 1, y + 1


def view_or_base_by_a_branch(x, n, box):
    y = x * 2
    return x[:] if n else x, y[:] if n > 1 else y, y


def one_view_by_two_ways(x, n, box):
    view = x[1:]
    return view, view if n else x[1:]


def views_made_in_a_loop(x, n, box):
    first = last = x[:]
    views = []
    for i in range(n):
        last = x[:]
        views.append(first if i == 1 else last)
    return first, last, views


def one_view_listed_often(x, n, box):
    view, same, fresh = x[0], [], []
    for _ in range(n):
        same.append(view)
        fresh.append(x[0])
    return same, fresh


def stored_and_returned(x, n, box):
    y = x * 2
    box.row, box.view, box.whole, box.columns = y[0], x[1:], y, (x + 1).T
    return box.row, box.view, y, box.columns


def stored_in_a_loop(x, n, box):
    view, box.same, box.fresh = (x * 2)[1:], None, None
    for _ in range(n):
        box.previous, box.same, box.fresh = box.same, view, x[0]
    box.flat = x.flatten()
    return box.flat


def _first_of(a, b, n):
    return a if n == 0 else _first_of(b, b[:], n - 1)


def views_made_in_a_recursion(x, n, box):
    view = x[:]
    return view, _first_of(x, view, n), _first_of(view, x, n)


def conversions_that_do_nothing(x, n, box):
    y, columns = x * 2, x.T
    same = [np.ascontiguousarray(x), np.ascontiguousarray(y), np.asarray(x, order="C")]
    same += [np.asfortranarray(columns), x.astype(float, copy=False), np.atleast_2d(x), x.real]
    return y, columns, same, np.ascontiguousarray(columns), np.asfortranarray(x), x.conj()


def conversions_that_make_a_view(x, n, box):
    row = x[0]
    return row, row.T, row.ravel(), x.reshape(4, 4), x[...], x[()], x.squeeze(), np.flip(x, ())


PROGRAMS = [
    f
    for f in list(globals().values())
    if isinstance(f, types.FunctionType) and f.__code__.co_varnames[:3] == ("x", "n", "box")
]


@pytest.mark.parametrize("program", PROGRAMS)
def test_objects_flags_and_errors_are_numpys(program):
    fast = ns.jit(program)
    for case in itertools.product(range(4), (True, False)):
        assert outcome(fast, *case) == outcome(program, *case), case


def test_an_update_in_turn_of_a_read_only_array_is_refused():
    with pytest.raises(ns.StagingError, match="read-only"):
        ns.jit(lambda x: np.add.at(locked(x), np.arange(2), 1))(np.ones(3))


def test_a_returned_array_is_the_base_of_its_views():
    view, whole = ns.jit(lambda x: ((y := x * 2)[1:], y))(np.ones((3, 3)))
    assert view.base is whole and whole.flags.owndata


@pytest.mark.filterwarnings("ignore::FutureWarning")  # NumPy's, about the flag of a stretched array
def test_parts_and_stretched_arrays_are_views():
    def parts(z):
        w = z * 2
        return z.real, z[1:].imag, w, w.imag, *np.broadcast_arrays(z, z[:, None])

    def described(f):
        z = np.arange(3) + 1j
        arrays = [z, *f(z)]
        shared = [np.shares_memory(a, b) for a, b in itertools.combinations(arrays, 2)]
        return [(a.tolist(), a.strides, a.flags.writeable) for a in arrays], shared

    assert described(ns.jit(parts)) == described(parts)


def test_a_view_of_a_part_of_an_argument_is_refused():
    z = np.arange(3) + 1j
    with pytest.raises(ns.StagingError, match="outlives the call"):
        ns.jit(lambda z: z.real[::2])(z)
    assert ns.jit(lambda z: (z * 2).real[::2])(z).tolist() == [0, 4]
