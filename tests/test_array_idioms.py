"""Common ways to write array code, each of which has a lowering of its own."""

import itertools

import numpy as np
import pytest

import numstage as ns
from numstage import ops
from numstage.library import networks
from passes import check, floats, rng

# Records and short strides


def mixes_colours(image):
    out = np.empty_like(image)
    for c in range(image.shape[1]):
        out[:, c] = np.maximum(image[:, c], image[:, -1 - c])
    return out


def brightens(image):
    weight = np.exp(np.sin(image[:, 0] / 9.0)) ** 1.7 > 1.2  # costly, so its tail is masked
    return np.where(weight[:, None], image, image[:, ::-1])


def turns_in_place(image):
    for i in range(len(image)):
        image[i, 0] = np.maximum(image[i, 0], image[i, 1])
        image[i, 1] = np.minimum(image[i, 0], image[i, -1])
    return image


def thins(image):
    flat = image.ravel()
    return np.concatenate([flat[::2], flat[1::3], flat[3::4]])


@pytest.mark.parametrize("fields", [2, 3, 4])
@pytest.mark.parametrize("dtype", ["f8", "f4", "u1", "?"])
@pytest.mark.parametrize("function", [mixes_colours, brightens, turns_in_place, thins])
def test_records_by_whole_vectors(trace, function, dtype, fields):
    check(function, *[((floats(n, fields) - 1).astype(dtype),) for n in (131, 64, 17)])
    if function is brightens:
        assert any(isinstance(x, ops.StoreRecord) for x in trace.nodes)


# Frames


def zero_frame(u):
    r = np.zeros_like(u)
    r[1:-1, 2:] = u[2:, 2:] - u[:-2, :-2]
    return r


def copied_frame(u):
    r = u.copy()
    r[:-2, 1:-1] = u[2:, 2:]
    u += 1
    return r


def reads_its_fill(u):
    r = np.ones_like(u)
    r[1:-1, 1:-1] = r[2:, 2:] + u[1:-1, 1:-1]
    return r


def skips_rows(u):
    r = np.ones_like(u)
    r[1:-1:2] = u[1:-1:2]
    return r


@pytest.mark.parametrize("function", [zero_frame, copied_frame, reads_its_fill, skips_rows])
def test_only_a_frame_is_filled(trace, function):
    check(function, (floats(30, 40),))
    assert ("fill_only_frames" in trace.changed) == (function in (zero_frame, copied_frame))
    shapes = [(30, 40), (17, 2), (2, 40), (1, 1), (0, 20), (20, 0)]
    check(function, *[(floats(*shape),) for shape in shapes])


# Medians and searches


@pytest.mark.parametrize("count", range(2, networks.MOST_INPUTS + 1))
def test_the_network_sorts(count):
    # By the zero-one principle, all lines of two values prove it. Long ones are sampled.
    every = count <= 14 and np.array(list(itertools.product([0, 1], repeat=count)))
    lines = every if count <= 14 else rng.permuted(np.tri(count, dtype=int).repeat(300, 0), axis=1)
    columns = list(lines.T)
    for i, j in networks._comparators(count):
        columns[i], columns[j] = columns[i] & columns[j], columns[i] | columns[j]
    assert (np.transpose(columns) == np.sort(lines)).all()


@pytest.mark.parametrize("dtype", ["f8", "f4", "u1", "?"])
@pytest.mark.parametrize("count", [2, 5, 6])
def test_the_median_of_a_few_arrays(count, dtype):
    def function(x):
        window = np.lib.stride_tricks.sliding_window_view(x[0], count)
        few = np.stack([x[k] for k in range(count)])
        return np.median(few, axis=0), np.median(window, axis=-1), np.median(few[:, 0])

    odd = [np.nan, np.inf, -np.inf, -0.0, 0.0, 1, 1, 3] if dtype[0] == "f" else [0, 255, 254]
    x = rng.choice([*odd, *range(9)], (6, 400)).astype(dtype)
    with np.errstate(all="ignore"):
        np.testing.assert_equal(ns.jit(function)(x), function(x))


@pytest.mark.parametrize("dtype", ["f8", "f4", "i8", "u1", "?"])
def test_the_first_extreme_is_found(dtype):
    def function(x):
        return x.argmax(axis=1), x[0].argmin(), (x[1] * x[2]).argmax()

    fast = ns.jit(function)
    for n in (700, 17, 255, 256, 257, 513):
        x = rng.integers(0, 2 if dtype == "?" else 12, (20, n)).astype(dtype)
        if dtype[0] == "f":
            x[2:9, rng.integers(0, n, 2)], x[9], x[0, -2:] = np.nan, -np.inf, (0.0, -0.0)
        np.testing.assert_equal(fast(x), function(x))


@pytest.mark.parametrize("dtype", ["i8", "i4", "u1", "?"])
def test_counts_on_threads(dtype):
    def function(x):
        return np.bincount(x, minlength=3)

    check(function, *[(rng.integers(0, 200, n).astype(dtype),) for n in (50_000, 0, 20)])


# Flat indices, slices and reshapes


def flat_rows(a, n, m):
    for i in range(n):
        for j in range(1, m):
            a[i * m + j] += a[i * m + j - 1] / 2
    return a


def flat_rows_that_touch(a, n, m):
    for i in range(1, n):
        for j in range(m):
            a[i * m + j] += a[i * m + j - 1] / 2
    return a


@pytest.mark.parametrize("function", [flat_rows, flat_rows_that_touch])
def test_rows_of_a_flat_array(trace, function):
    def on_a_copy(a, n, m):
        return function(a.copy(), n, m)

    check(on_a_copy, (floats(30_000), 300, 100))
    is_shared = any(x.work is not None and not x.is_library for x in trace.loops())
    assert is_shared == (function is flat_rows)


def test_tails_of_like_arrays_need_no_temporary(trace):
    def function(x, y):
        for k in range(len(x)):
            y[k:] -= x[k:] / 8
        return y

    check(function, (floats(40), floats(40)))
    assert not trace.buffers(float)
    fast = ns.jit(function)
    fast(floats(40), floats(40))
    with pytest.raises(ValueError, match="broadcast"):
        fast(floats(40), floats(41))


def test_a_reshape_reads_a_written_array_in_place(trace):
    def function(a):
        a[1, 2] = 50
        before = a.flatten()
        total = before[::2].sum()
        a[1, 2] = 0
        return total + before.argmax() + a.flatten().argmax()

    check(function, (floats(30, 40),))
    assert len([x for x in trace.buffers(float) if x.ndim == 2]) == 0


# Masks on some axes


def bounces(x, v):
    low = x[:, 1] < 4
    x[low, 1] *= -1
    v[low] *= -0.5
    x[low] = v[low] + 1
    v[~low] = x[0]
    return x + v


@pytest.mark.parametrize("width", [2, 3, 20])
def test_a_mask_of_rows(width):
    check(bounces, *[(floats(n, width), floats(n, width)) for n in (90, 17)])


def test_a_mask_of_short_rows_is_a_select(trace):
    def function(x, v):
        low = x[:, 1] < 4
        x[low, 1] *= -1
        v[low] *= -0.5
        return x[0]

    check(function, (floats(90, 3), floats(90, 3)))
    assert not trace.buffers(np.int64)


def relaxes_one_colour(u, free):
    inner, red = u[1:-1, 1:-1], free[1:-1, 1:-1]
    inner[red] += (u[2:, 1:-1] + u[:-2, 1:-1])[red] - inner[red]
    return u[0]


def retires_those_that_escape(u, alive):
    for _ in range(3):
        u[alive] = u[alive] * 2 - 5
        alive[alive] = u[alive] < 9
    return u[0]


@pytest.mark.parametrize("function", [relaxes_one_colour, retires_those_that_escape])
def test_a_mask_that_is_a_slice_or_is_written_is_a_select(function, trace):
    check(function, (floats(40, 30), floats(40, 30) > 4))
    assert not trace.buffers(np.int64)


# Short slices


def test_a_short_slice_of_a_long_axis_has_a_constant_length(trace):
    def function(x):
        return (x[:, :3] * x[:, -3:]).sum(axis=1)

    check(function, (floats(20, 40),))
    assert len(trace.loops()) == 1
    check(function, *[(floats(20, n),) for n in (40, 3, 2, 1, 0, 17)])


def test_slices_by_a_parameter_fuse_whatever_its_sign(trace):
    def function(x, k):
        best, window = np.zeros(len(x) - k), x[k:] - x[:-k]
        best[window > best] = window[window > best]
        return best + x[k:].sum() + x[:k].sum()

    check(function, (floats(40), 3))
    assert not trace.buffers(np.int64)
    check(lambda x, k: np.append(x[k:], x[:-k]), *[(floats(40), k) for k in (3, 0, -3, 50, -50, 1)])


# Indices that are known to be in range

INDICES = {
    "clipped": lambda k, n: np.clip(k, 0, n - 2) + 1,
    "periodic": lambda k, n: k % n,
    "masked": lambda k, n: (k & 63) >> 2,
    "found": lambda k, n: np.stack([k, k[::-1]]).argmax(axis=0),
}
NEARLY = {
    "one over": lambda k, n: np.clip(k, 0, n - 1) + 1,
    "one under": lambda k, n: np.clip(k, 0, n - 1) - 1,
    "backwards": lambda k, n: k % -n,
    "wrapped": lambda k, n: (np.clip(k, 0, 9).astype(np.int8) + np.int8(120)) - 120,
    "unsigned": lambda k, n: np.minimum(k.astype(np.uint64), 2**64 - 1).astype(int),
}


@pytest.mark.parametrize("name", [*INDICES, *NEARLY])
def test_a_gather_is_checked_unless_its_indices_are_in_range(name, trace):
    index = (INDICES | NEARLY)[name]

    def function(table, k):
        return table[index(k, len(table))]

    fast = ns.jit(function)
    for n in (40, 18, 17, 2, 1, 0):
        for k in (np.arange(-99, 99), np.arange(-17, 0), np.arange(0)):
            with np.errstate(all="ignore"):
                try:
                    want = function(table := floats(n), k)
                except IndexError:
                    with pytest.raises(IndexError):
                        fast(table, k)
                else:
                    np.testing.assert_array_equal(fast(table, k), want)
            if fast.stats.compilations == 1 and name in INDICES:
                assert not any(
                    isinstance(x, ops.Check) and x.failure.kind is IndexError for x in trace.nodes
                )
