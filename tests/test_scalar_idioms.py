"""Common ways to write loops over single elements, each of which still gets lanes."""

import math

import numpy as np
import pytest

import numstage as ns
from numstage import ops
from numstage.graph import walk
from passes import check, floats, rng


def has_lanes(trace):
    return any(x.lanes > 1 and not x.is_library for x in trace.loops())


# Tests for the ends


def convolves(a, radius):
    out = np.zeros_like(a)
    for i in range(a.shape[0]):
        for j in range(a.shape[1]):
            for d in range(-radius, radius + 1):
                if 0 <= i + d < a.shape[0] and 0 <= j - d < a.shape[1]:
                    out[i, j] += a[i + d, j - d] * d
    return out


def clamps(a, radius):
    out, last = np.empty_like(a), a.shape[1] - 1
    for i in range(a.shape[0]):
        for j in range(a.shape[1]):
            out[i, j] = a[i, max(j - radius, 0)] - a[i, min(j + 1, last)]
    return out


def skips_the_ends(a, radius):
    total = 0.0
    for row in a:
        for j in range(len(row)):
            total = total / 2 + (1 if j == 0 or j >= len(row) - radius else row[j - 1] * row[j + 1])
    return total + j if a.size else 0.0


@pytest.mark.parametrize("function", [convolves, clamps, skips_the_ends])
def test_the_edges_of_a_loop_are_peeled(trace, function):
    check(function, (floats(20, 50), 2))
    assert "peel_and_simplify" in trace.changed
    assert not any(isinstance(x, ops.Wrap) for x in trace.nodes) or function is clamps
    shapes = [(20, 50), (17, 1), (18, 3), (17, 17), (19, 0)]
    check(function, *[(floats(*shape), radius) for shape in shapes for radius in (2, 1, 9, 60)])


def test_a_guard_that_is_one_too_wide_still_raises():
    def function(a):
        out = np.zeros_like(a)
        for i in range(len(a)):
            if i >= 1 and i + 1 <= len(a):
                out[i] = a[i - 1] + a[i + 1]
        return out

    with pytest.raises(IndexError, match="50"):
        ns.jit(function)(floats(50))


# Errors of several kinds


def iterates(x, limits, at):
    out = np.empty(len(x))
    for i in range(len(x)):
        y = float(x[i])
        for step in range(20):
            y = math.sqrt(y - limits[i] * step) + 1 / float(step - at[i]) ** 2
            if y > 40:
                break
        out[i] = y + x[at[i] // 100]
    return out


def test_the_first_trip_to_fail_decides_the_error(trace):
    fast, n = ns.jit(iterates), 70
    args = floats(n), np.zeros(n), np.full(n, -1)
    np.testing.assert_equal(fast(*args), iterates(*args))
    assert has_lanes(trace)
    for _ in range(150):
        x, limits, at = (a.copy() for a in args)
        places = rng.integers(0, 12, 3) + rng.integers(0, n - 12)
        limits[places[0]] = rng.choice([0, 0.2, 0.5, 9])
        at[places[1]], at[places[2]] = rng.integers(0, 25), rng.choice([-1, 9000])
        try:
            expected = iterates(x, limits, at)
        except (ValueError, ZeroDivisionError, IndexError) as error:
            with pytest.raises(type(error)):
                fast(x, limits, at)
        else:
            np.testing.assert_equal(fast(x, limits, at), expected)


# Stores under a branch


@pytest.mark.parametrize("dtype", ["u1", "i2", "f8", "?"])
def test_a_store_under_a_branch_leaves_the_other_elements(trace, dtype):
    def function(x, out):
        for i in range(len(x)):
            if x[i] > 4:
                out[i] = x[i] > 6
                if i + 3 < len(x) and x[i + 3] > 2:
                    out[i] = x[i + 3]
        return out

    check(function, *[(floats(n).astype("u1"), floats(n).astype(dtype)) for n in (300, 17, 64)])
    assert has_lanes(trace)


# Arrays that a loop makes anew


def orbits(starts, steps):
    out = np.empty_like(starts)
    for i in range(len(starts)):
        s = starts[i].copy()
        for _ in range(steps):
            s = s + np.array([s[1] - s[0], s[2] / (1 + s[0] ** 2), s[0] / 3]) / 8
        out[i] = s
    return out


def test_a_small_state_lives_in_each_lane(trace):
    check(orbits, (floats(50, 3), 20), (floats(17, 3), 0))
    assert any(isinstance(x, ops.New) for x in walk([x for x in trace.loops() if x.lanes > 1]))


def swings(q, v, steps):
    for _ in range(steps):
        v = v - q / 8
        q = q + v / 8
    return q, v


def shifts(q, v, steps):
    for _ in range(steps):
        q = q[::-1] / 2 + v
    return q, v


def lags(q, v, steps):
    for _ in range(steps):
        q, v = q / 2 + v, q
    return q, v


def looks_back(q, v, steps):
    for _ in range(steps):
        new = q / 2
        v = v + (q - new).max() * q[0]
        q = new
    return q, v


@pytest.mark.parametrize("function", [swings, shifts, lags, looks_back])
@pytest.mark.parametrize("n", [3, 700])
def test_state_is_overwritten_only_when_it_has_been_read(trace, function, n):
    fast, q, v = ns.jit(function), floats(n), floats(n)
    check(function, (q, v, 21), (q, v, 1), (q, v, 2))
    assert "keep_and_tidy" in trace.changed or function is not swings
    assert fast(q, v, 0)[0] is q
    assert not np.shares_memory(fast(q, v, 3)[0], q)


def fires(drive, steps):
    v = np.zeros(len(drive))
    for _ in range(steps):
        v += drive - v / 8
        v = np.where(v > 2, 0.0, v)
    return (v,)


def fires_in_its_argument(v, steps):
    for _ in range(steps):
        v += 1 - v / 8
        v = np.where(v > 2, 0.0, v)
    return (v,)


def remembers_its_start(drive, steps):
    v = start = drive / 2
    for _ in range(steps):
        v += drive - v / 8
        v = np.where(v > 2, 0.0, v)
    return v, start


def starts_twice_from_one_array(drive, steps):
    start, total = drive / 2, np.zeros(len(drive))
    for _ in range(steps):
        v = start
        for _ in range(steps):
            v += drive - v / 8
            v = np.where(v > 2, 0.0, v)
        total += v
    return (total,)


def shares_its_start(drive, steps):
    u = v = drive / 2
    for _ in range(steps):
        v += drive - v / 8
        u, v = u / 2, np.where(v > 2, 0.0, v)
    return u, v


@pytest.mark.parametrize(
    "function",
    [
        fires,
        fires_in_its_argument,
        remembers_its_start,
        starts_twice_from_one_array,
        shares_its_start,
    ],
)
@pytest.mark.parametrize("n", [3, 700])
def test_state_that_is_updated_and_then_renewed(trace, function, n):
    check(function, *[(floats(n), steps) for steps in (21, 0, 1, 2)])
    assert ("keep_and_tidy" in trace.changed) == (function is fires)


def horner(x, terms):
    total = 0
    for term in terms:
        total = total * x + term
    return total


def adds_in_place(x, terms):
    total = 0.0
    for term in terms:
        total += x / term
    return total


def starts_as_none(x, terms):
    least = None
    for term in terms:
        least = x if least is None else np.minimum(least, x / term + 1)
        least += 1  # the argument, on the first trip
    return -1 if least is None else least


def starts_in_a_nest(x, terms):
    total = 0
    for a in terms:
        part = 0
        for b in terms[2:]:
            part = part + x * b
        total = total + part / a
    return total


@pytest.mark.parametrize("function", [horner, adds_in_place, starts_as_none, starts_in_a_nest])
@pytest.mark.parametrize("n", [3, 700])
def test_a_first_trip_that_makes_an_array_is_taken_out(trace, function, n):
    check(function, *[(floats(n), floats(count)) for count in (21, 1, 3)])
    assert "begin_and_simplify" in trace.changed
    assert ns.jit(function)(floats(n), floats(0)) == function(floats(n), floats(0))


def test_long_rows_are_packed_for_lanes(trace):
    def function(points):
        out = np.empty((len(points), len(points)))
        for i in range(len(points)):
            for j in range(len(points)):
                total = 0.0
                for k in range(points.shape[1]):
                    total += (points[i, k] - points[j, k]) ** 2
                out[i, j] = total
        return out

    check(function, (floats(40, 35),), (floats(17, 0),))
    assert "pack_records" in trace.changed


# Costly work after a cheap recurrence


def likelihood(x):
    variance, level, total, scores = 1.0, 0.0, 0.0, np.empty(len(x))
    for t in range(len(x)):
        total += math.sqrt(variance) / 3 + x[t] / variance
        level = level / 2 + x[t]
        variance = 0.125 + variance / 2 + level
        scores[t] = math.sqrt(variance + 1) / (1 + level * level)
    return np.append(scores, [total, level, variance])


def test_a_cheap_recurrence_runs_ahead(trace):
    check(likelihood, *[(floats(n),) for n in (9000, 17, 0, 4097)])
    assert has_lanes(trace)
    x = floats(9000)
    x[5000] = -99
    with pytest.raises(ValueError, match="domain"):
        ns.jit(likelihood)(x)


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_short_sums_keep_their_bits_when_an_outer_loop_has_the_lanes(trace, dtype):
    def function(x, width):
        out = np.empty(len(x) - width + 1, x.dtype)
        for i in range(len(out)):
            out[i] = x[i : i + width].sum() * x[i]
        return out

    x, across, along = rng.random(1500).astype(dtype), ns.jit(function), ns.jit(function)
    across(x, 20)
    assert has_lanes(trace)
    along(x, 900)
    assert not has_lanes(trace)
    for width in (1, 7, 20, 33, 256, 900):
        assert (across(x, width) == along(x, width)).all()
        np.testing.assert_allclose(across(x, width), function(x, width), rtol=1e-5)
