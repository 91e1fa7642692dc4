"""Ways for a user's loop to get lanes or threads. Each gives NumPy's bits, where it applies."""

import contextlib
import signal

import numpy as np
import pytest

import numstage as ns
from numstage import ops
from numstage.graph import walk
from passes import check, floats, rng

# Lanes with buffers of their own


def tridiagonal(d):
    out = np.empty_like(d)
    for row in range(len(d)):
        c, x = np.empty(d.shape[1], d.dtype), d[row].copy()
        c[0] = 0.25
        for i in range(1, len(x)):
            c[i] = 1 / (4 - c[i - 1] * d[row, i] / 8)
            x[i] = (x[i] - x[i - 1]) * c[i]
        for i in range(len(x) - 2, -1, -1):
            x[i] -= c[i] * x[i + 1]
        out[row] = x
    return out


def stops_and_skips(d):
    out = np.empty_like(d)
    for row in range(len(d)):
        x, seen = d[row].copy(), np.zeros(d.shape[1], bool)
        for i in range(1, len(x)):
            if x[i - 1] > 30:
                break
            x[i] = x[i] / 3 + np.sqrt(x[i - 1]) ** 3
            seen[i] = x[i] > 5
        for i in range(1, len(x)):
            x[i] += x[i - 1] / 7 if seen[i] else 1 / x[i - 1]
        out[row] = x
    return out


def hops(d):
    out = np.empty_like(d)
    for row in range(len(d)):
        x, at = np.zeros(d.shape[1], d.dtype), 0
        for i in range(len(x)):
            at = (at + row) % len(x)
            x[at] = np.sqrt(np.sqrt(x[at] + d[row, i]) / 3 + 1) / 7
        out[row] = x
    return out


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
@pytest.mark.parametrize("function", [tridiagonal, stops_and_skips, hops])
def test_each_lane_has_its_own_buffers(trace, function, dtype):
    shapes = [(45, 21), (300, 90), (17, 1), (1, 30), (0, 20)]
    check(function, (floats(*shapes[0]).astype(dtype),), tolerance=1e-6)
    in_lanes = [x for x in trace.loops() if x.lanes > 1]
    assert any(isinstance(x, ops.New) for x in walk(in_lanes))
    check(function, *[(floats(*shape).astype(dtype),) for shape in shapes], tolerance=1e-6)


def test_buffers_of_unlike_lengths_get_no_lanes():
    def function(d):
        out = np.zeros(len(d))
        for row in range(len(d)):
            x = np.ones(row + 2)
            for i in range(1, len(x)):
                x[i] = d[row] / (1 + x[i - 1])
            out[row] = x[-1]
        return out

    check(function, (floats(50),))


def test_vast_buffers_are_not_multiplied(trace):
    fast = ns.jit(tridiagonal)
    fast(floats(45, 21))
    d = floats(17, 200_000)
    assert (fast(d)[3] == fast(d[3:4].repeat(17, 0))[0]).all()
    assert not any(isinstance(x, ops.New) for x in walk([x for x in trace.loops() if x.lanes > 1]))


# Strips, and records laid side by side


def relaxes(points, drive):
    level, history, time = np.zeros(len(points)), np.empty((len(drive), len(points))), 0.5
    for t in range(len(drive)):
        time = time * 1.01 + drive[t]
        level += np.sqrt(points[:, 0] * time + points[:, 2]) / (1 + level**2) - points[:, 1] / 9
        history[t] = level
    return history + time


def picks_its_drive(points, drive):
    level, order = np.ones(len(points)), drive.astype(np.int64) - 4
    for t in range(len(order)):
        level += np.sqrt(points[:, 0] * drive[order[t]] + level) / (1 + level**2)
    return level


@pytest.mark.parametrize("function", [relaxes, picks_its_drive])
def test_a_time_loop_goes_strip_by_strip(trace, function):
    check(function, (floats(700, 3), floats(40)))
    assert "pack_records" in trace.changed
    assert [x for x in trace.nodes if isinstance(x, ops.Loop) and x.work and ops.has_loop([x])]
    sizes = [(700, 40), (17, 20), (0, 20), (33, 0), (5000, 19)]
    check(function, *[(floats(n, 3), floats(steps)) for n, steps in sizes])


def filters(gain, drive):
    n = len(gain)
    z, peak = np.ones((2, n)), np.zeros((n, 2), np.float32)
    count, history = np.zeros(n, np.int64), np.empty((len(drive), n))
    for t in range(len(drive)):
        out = gain * drive[t] + z[0]
        z[0] = z[1] - out / 2
        z[1] = out / 4
        peak[:, 1] = np.maximum(peak[:, 1], out)
        count += out > 1
        history[t] = out
    return np.vstack([z, peak.T, count, history])


def test_a_strip_has_its_own_copy_of_the_state(trace):
    check(filters, (floats(700), floats(200)))
    inside = (node for x in trace.loops() if x.work for node in x.body.nodes)
    assert sorted(x.shape[0] for x in inside if isinstance(x, ops.New)) == [1, 1, 2]
    sizes = [(700, 200), (17, 20), (0, 20), (33, 0), (20_000, 19)]
    check(filters, *[(floats(n), floats(steps)) for n, steps in sizes])


def test_a_check_in_a_time_loop_fails_even_with_no_elements():
    fast, drive = ns.jit(picks_its_drive), floats(40)
    fast(floats(700, 3), drive)
    drive[30] = 99
    for n in (700, 0):
        with pytest.raises(IndexError, match="95"):
            fast(floats(n, 3), drive)


def test_records_that_change_are_read_afresh(trace):
    def function(points, steps):
        total = np.zeros(len(points))
        for t in range(steps):
            total += points[:, 0] * points[:, 1]
            points[t, 1] = total[t + 1]
        return total

    check(function, (floats(70, 2), 20))
    assert "pack_records" not in trace.changed


def by_channels(f, solid, order):
    out = np.empty_like(f)
    for k in range(len(f)):
        out[k] = f[k] * f.sum(axis=0)
    for k in range(len(f)):
        out[k, solid] = f[order[k], solid]
    return out


def test_a_few_trips_go_row_by_row_under_a_mask(trace):
    f, order = floats(9, 30, 20), rng.permutation(9) - 4
    check(by_channels, (f, f[0] > 4, order))
    assert not trace.buffers(np.int64)
    with pytest.raises(IndexError):
        ns.jit(by_channels)(f, f[0] > 4, order + 5)


# Interrupts


def adds_to_columns(a, steps):
    for _ in range(steps):
        for j in range(a.shape[1]):
            a[:, j] += 1


def adds_to_one(a, steps):
    for _ in range(steps):
        a[0, 0] = a[0, 0] * 0.999 + 1


def adds_to_all(a, steps):
    for _ in range(steps):
        a += np.sqrt(a * a + 1) / np.sqrt(a * a + 1)


@pytest.mark.parametrize("function", [adds_to_columns, adds_to_one, adds_to_all])
def test_an_interrupt_keeps_what_was_written_to_an_argument(function):
    fast, a = ns.jit(function), np.zeros((200, 50))
    fast(a.copy(), 40)
    previous = signal.signal(signal.SIGALRM, signal.default_int_handler)
    signal.setitimer(signal.ITIMER_REAL, 0.05)
    with contextlib.suppress(KeyboardInterrupt):
        fast(a, 10**9)
    signal.signal(signal.SIGALRM, previous)
    assert a[0, 0] > 0
    assert function is adds_to_one or a.max() - a.min() <= 1


# Appends and counters


def shrinks(x):
    doubled = 2 * x
    while len(x) > 1:
        x, doubled = x[1:] - x[:-1] / 2 + doubled[1:] / 8, doubled[:-1] / 2
    return x[0] + doubled[0]


def prices(table, start):
    return np.array([shrinks(table[k]) for k in range(start, len(table))])


def stacks(table, start):
    rows = [table[0] * 0]
    for k in range(start, len(table)):
        rows.append(np.cumsum(table[k]))
    return np.stack(rows)


def counts(table, start):
    out, k = np.zeros(2 * len(table) + 3), 3
    for row in table[start:]:
        out[k] = shrinks(row)
        k += 2
    return out * k


@pytest.mark.parametrize("function", [prices, stacks, counts])
def test_an_append_or_a_counter_does_not_keep_a_loop_in_order(trace, function):
    table = floats(60, 25)
    check(function, (table, 2))
    assert any(x.work is not None and not x.is_library for x in trace.loops())
    check(function, (table, 2), (table, 59), (floats(400, 1), 0))


def trajectory(x, steps):
    path = [x]
    for _ in range(steps):
        path.append(path[-1][::-1] / 2 + path[0])
    return np.array(path)


def revises(x, steps):
    path = [x * 2]
    for t in range(steps):
        last = path[t]
        path[t] = last[::-1] + 1
        path.append(last / 2 + path[t])
    return np.concatenate(path)


def lists_in_a_loop(x, steps):
    total = x * 0
    for t in range(steps):
        terms = [x / (k + 1) for k in range(t + 1)]
        total += terms[t // 2] - terms[-1]
    return total


@pytest.mark.parametrize("function", [trajectory, revises, lists_in_a_loop])
def test_a_list_of_small_arrays_is_one_table(trace, function):
    check(function, (floats(3), 40))
    assert not any(isinstance(x, ops.NewList) and x.ndim for x in trace.nodes)
    sizes = [(20, 40), (20, 0), (20, -5), (20, 1), (0, 7), (3000, 20)]
    check(function, *[(floats(n), steps) for n, steps in sizes])


def test_a_position_that_is_bounded_only_in_its_loop_sizes_no_table(trace):
    def function(x, d):
        path = [x * 2]
        for t in range(1, len(d)):
            path[t // 2] = path[0] + d[t]
            path.append(x / t)
        return np.array(path)

    check(function, (floats(4, 4), floats(50)))
    assert any(isinstance(x, ops.NewList) for x in trace.nodes)
    check(function, (floats(4, 4), floats(0)))


@pytest.mark.parametrize("steps", [10**12, 2**61, 2**63 - 1])
def test_a_list_that_could_be_vast_takes_no_room_before_an_error(steps):
    @ns.jit
    def function(x, steps):
        path = [x * 2]
        for t in range(steps):
            path.append(path[-1] + x[t])
        return np.array(path)

    assert function(floats(40), 30).shape == (31, 40)
    with pytest.raises(IndexError, match="40"):
        function(floats(40), steps)


# Work ahead of a check


def interpolates(table, x):
    at = np.floor(x).astype(np.int32)
    return table[at] + (x - at)[:, None] * (table[at + 1] - table[at])


def test_a_gather_joins_the_check_of_its_indices(trace):
    table, x = floats(50, 3), rng.uniform(-50, 49, 5000)
    check(interpolates, (table, x))
    assert not trace.buffers(np.int32)[2:]
    assert not [x for x in trace.buffers(np.int64) + trace.buffers(float) if x.ndim == 1]
    check(interpolates, (table, x), (table[:0], x[:0]))


@pytest.mark.parametrize("bad", [49.5, -51, 2e9, -2e9, np.nan])
def test_a_bad_index_raises_before_anything_is_seen(bad):
    def function(table, x, out):
        out[:] = interpolates(table, x)

    fast, table, x, out = ns.jit(function), floats(50, 3), np.ones(5000), np.zeros((5000, 3))
    x[4321] = bad
    for rows in (50, 0):
        with pytest.raises(IndexError):
            fast(table[:rows], x, out)
    assert not out.any()


# 64-bit integers in vectors


@pytest.mark.parametrize("dtype", [np.int64, np.uint64])
def test_division_and_conversion_at_every_magnitude(dtype):
    def function(a, b, x):
        return a // b, a % b, a % 7, a // 1000, a.astype(float), x.astype(np.int64)

    fast = ns.jit(function)
    for top in (3, 31, 49, 50, 51, 53, 63):
        for other in (2, 20, 50, 52):
            a, b = (rng.integers(-(2**k), 2**k - 1, 500) for k in (top, other))
            a[:2] = -(2**top), 2**top - 1
            for pair in ((a, b), (abs(a), abs(b))):
                args = *(x.astype(dtype) for x in pair), a * rng.uniform(0, 1, 500)
                with np.errstate(all="ignore"):
                    np.testing.assert_equal(fast(*args), function(*args))


@pytest.mark.parametrize("dtype", ["i1", "i4", "i8", "u8", "f4", "f8"])
def test_remainders_near_their_period(dtype):
    fast = ns.jit(lambda x, period: x % period)
    for period in (7, 100, 0, -7):
        for low, high in ((-7, 14), (-8, 14), (-7, 15), (-100, 127)):
            x = np.tile(np.arange(low, high), 9).astype(dtype)
            x = np.concatenate([x, -x * 0, x * 1e-30]).astype(dtype) if dtype[0] == "f" else x
            divisor = np.array(period).astype(dtype)[()]
            with np.errstate(all="ignore"):
                got, want = fast(x, divisor), x % divisor
            np.testing.assert_array_equal(got, want, strict=True)
            assert period == 0 or (np.signbit(got) == np.signbit(want)).all()


# Batches, sums and scans


def creeps(strain, loads):
    plastic = np.zeros_like(strain)
    for load in loads:
        stress = load * strain - plastic
        size = np.sqrt(np.trace(stress * stress, axis1=1, axis2=2) + 1)[:, None, None]
        plastic += stress / size + stress / (size + 1) + stress * np.eye(3) / 7
    return plastic


def test_a_batch_of_small_matrices_is_packed_for_a_time_loop(trace):
    calls = [(floats(n, 3, 3), floats(steps)) for n, steps in ((1500, 20), (17, 0), (33, 5))]
    check(creeps, *calls, tolerance=1e-13)
    assert "pack_records" in trace.changed
    assert any(x.shape[:2] == (3, 3) and x.ndim == 3 for x in trace.buffers(float))


def scores_each_simulation(rates, target):
    scores = np.empty(len(rates))
    for k, rate in enumerate(rates):
        level, levels = 1.0, np.empty(len(target))
        for t in range(len(target)):
            level = np.floor(np.sqrt(level * rate + t) / np.sqrt(rate))
            levels[t] = level
        scores[k] = np.sum((levels - target) ** 2)
    return scores


def test_simulations_that_end_in_a_long_sum_have_lanes(trace):
    check(scores_each_simulation, (floats(37), floats(700)), (floats(20), floats(256)))
    assert any(x.lanes > 1 and not x.is_library for x in trace.loops())


def test_the_work_after_a_rows_sum_has_lanes(trace):
    def function(w, x):
        return np.exp(-(w @ x) / 999), np.log((w * w).sum(axis=1))

    calls = [(floats(n, m), floats(m)) for n, m in ((37, 120), (20, 256), (21, 257), (30, 900))]
    check(function, *calls, tolerance=1e-15)
    assert "separate_epilogues" in trace.changed


def test_a_row_sum_has_one_order_whatever_the_first_call():
    short, long = rng.normal(size=(40, 100)), rng.normal(size=(40, 1000))
    first, second = ns.jit(lambda x: x.sum(axis=1)), ns.jit(lambda x: x.sum(axis=1))
    (a, b), (d, c) = map(first, (short, long)), map(second, (long, short))
    np.testing.assert_array_equal([a, b], [c, d])


def test_a_scan_down_columns_goes_strip_by_strip():
    def function(x):
        return np.cumsum(x, axis=0), np.maximum.accumulate(x, axis=0)

    check(function, (floats(300, 700),), (floats(40, 20_000),), (floats(0, 30),))


# Gradients


def test_the_gradient_of_a_sum_under_branches_has_lanes(trace):
    def huber(x):
        loss = 0.0
        for value in x:
            if value < 3:
                loss += value * value
            elif value < 6:
                loss += 6 * value - 9
        return loss

    x = floats(100)
    np.testing.assert_array_equal(ns.grad(huber)(x), np.where(x < 6, np.minimum(2 * x, 6), 0))
    assert all(loop.lanes > 1 for loop in trace.loops())


def test_the_tapes_of_nested_loops_need_no_list(trace):
    def mixture(means, x):
        return sum(np.log(sum(np.exp(-((v - m) ** 2)) for m in means)) for v in x)

    means, x = rng.normal(size=20), rng.normal(size=50)
    terms = np.exp(-((x[:, None] - means) ** 2))
    expected = (terms * 2 * (x[:, None] - means) / terms.sum(axis=1)[:, None]).sum(axis=0)
    np.testing.assert_allclose(ns.grad(mixture)(means, x), expected, rtol=1e-12)
    assert not any(isinstance(node, ops.Put) for node in trace.nodes)
