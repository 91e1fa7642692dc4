"""Programs that a loop transformation must leave alone, or that only a long run gets wrong."""

import copy
import itertools
import signal

import numpy as np
import pytest

import numstage as ns
from numstage import pipeline
from numstage.codegen import registers
from numstage.graph import sizes
from numstage.loops import layouts
from numstage.loops.dependence import Dependence

rng = np.random.default_rng(0)


def same(function, *args):
    ours, theirs = copy.deepcopy(args), copy.deepcopy(args)
    np.testing.assert_equal(ns.jit(function)(*ours), function(*theirs))
    np.testing.assert_equal(ours, theirs)


def test_a_sum_inside_a_recurrence_keeps_its_order():
    def function(a):
        x = np.zeros(len(a), a.dtype)
        for i in range(1, len(a)):
            x[i] = a[i].sum() + 0.5 * x[i - 1]
        return x

    a = np.full((20, 50_000), 0.1, np.float32)
    np.testing.assert_allclose(ns.jit(function)(a), function(a), rtol=1e-6)


def test_an_array_chosen_in_a_costly_loop_may_be_the_one_read():
    def function(x, u, v):
        total = 0.0
        for i in range(len(x)):
            term = 0.0
            for k in range(len(x)):
                term += np.exp(x[i] * x[k])
            total += np.floor(term)
            a = u if total > 5 else v
            for j in range(1, 64):
                a[j] = u[j - 1] + 1

    same(function, rng.random(33) + 1, np.arange(64.0) ** 2, np.zeros(64))


def test_an_array_that_leaves_a_loop_may_be_the_one_read():
    def function(u, v, w):
        a, b = u, v
        for i in range(len(w) - 1):
            w[i] = w[i + 1]
            a, b = b, a
        for j in range(1, 63):
            a[j] = a[j + 1] + u[j - 1]

    same(function, np.arange(64.0), np.zeros(64), np.arange(41.0))


def test_a_product_that_is_written_under_another_name():
    def chosen(a, b):
        product = a @ b
        target = product if a[0, 0] > 0 else b
        target[1:] = product[:-1] + 1
        return product

    def swapped(a, b):
        product, other = a @ b, b.copy()
        backwards = product[::-1]
        for _ in range(len(a) // 10):
            other[1:] = backwards[:-1] + 1
            product, other = other, product
        return product, other

    for function in (chosen, swapped):
        same(function, *rng.integers(1, 9, (2, 40, 40)).astype(float))


def test_a_temporary_that_is_longer_than_its_array():
    def function(u, v, steps):
        n = len(u)
        for _ in range(steps):
            new = np.empty(n + 900_000)
            for i in range(len(new)):
                new[i] = u[i % n] + 1
            u[:] = new[:n]
            v[1:-1] = v[2:] + v[:-2]

    same(function, rng.random(50), rng.random(40), 3)


def test_a_selection_written_on_the_other_branch():
    def function(x, y, mask):
        selection = x[mask]
        if x[0] > 2:
            selection[...] = x[mask] * 2
        else:
            y[mask] = selection
        return selection

    x, y = rng.random((2, 100))
    same(function, x, y, x > 0.5)


def test_an_empty_range_whose_length_wraps_around():
    def function(out, x, start, stop):
        for _ in range(start, stop):
            out += x

    same(function, np.zeros(40), np.ones(40), 2**63 - 4, -(2**63) + 4)


@pytest.mark.parametrize("shapes", [[(20, 20), (50, 50)], [(50, 50), (20, 20)]])
def test_a_matrix_too_large_to_copy_stays_in_place(shapes, monkeypatch):
    def function(a):
        total = 0.0
        for k in range(a.shape[1]):
            for j in range(k + 1, a.shape[1]):
                total += a[:, k] @ a[:, j]
                a[:, j] = (a[:, j] + a[:, k]) % 7
        return total

    monkeypatch.setenv("NUMSTAGE_CACHE", "off")
    monkeypatch.setattr(layouts, "_MOST_BYTES", 8000)
    fast = ns.jit(function)
    for shape in shapes:
        ours = rng.integers(0, 7, shape).astype(float)
        theirs = ours.copy()
        assert fast(ours) == function(theirs)
        np.testing.assert_array_equal(ours, theirs)


def test_a_lane_that_acts_as_it_stops_keeps_its_state():
    def function(starts):
        ends, steps = np.zeros(len(starts)), np.zeros(len(starts))
        for i in range(len(starts)):
            x, count = starts[i], 0.0
            while True:
                if x < 100:
                    x = x * 1.1 + np.sqrt(x)
                    count += 1
                else:
                    ends[i] = x
                    break
            steps[i] = count
        return ends, steps

    same(function, rng.random(100) * 50 + 1)


def test_an_extreme_of_zero_does_not_draw_twice():
    def function(generator, count):
        least = 5.0
        for _ in range(count):
            least = min(least, np.floor(3 * generator.random()))
        return least, generator.random()

    ours, theirs = np.random.default_rng(1), np.random.default_rng(1)
    assert ns.jit(function)(ours, 100) == function(theirs, 100)


def test_an_update_inside_the_loop_that_computes_another():
    def function(u, v, steps):
        for _ in range(steps):
            new = np.empty(len(u) - 2)
            for i in range(len(u) - 2):
                v[1:-1] = (v[2:] + v[:-2]) * 0.5
                new[i] = u[i] + u[i + 2] + v[i]
            u[1:-1] = new

    same(function, *rng.random((2, 50)), 3)


def test_a_temporary_that_is_chosen_while_it_is_computed():
    def function(u, steps):
        other = np.zeros(len(u))
        for _ in range(steps):
            new = np.empty(len(u))
            for i in range(len(u)):
                new[i] = u[len(u) - 1 - i]
                target = new if u[i] > 0.5 else other
                target[i] = u[i] + 1
            u[:] = new
        return other

    same(function, rng.random(50), 3)


@pytest.mark.parametrize("low", [2**63 - 6, 2**63 - 50_001, -(2**63)])
def test_a_range_at_an_end_of_64_bits(low):
    def function(start, stop):
        count, total, most, table = 0, 0.0, 0, np.zeros(7, int)
        for k in range(start, stop):
            count += np.sin(k % 7) > 0
        for k in range(start, stop):
            total += np.floor(10 * np.sin(k % 7))
        for k in range(start, stop):
            most = max(most, k & 255 ^ 254)
        for k in range(start, stop):
            table[k % 7] += 1
        return count, total, most, table

    fast = ns.jit(function)
    for bounds in (low, min(low + 50_000, 2**63 - 1)), (low, low + 1), (0, -(2**63)):
        np.testing.assert_equal(fast(*bounds), function(*bounds))


def test_a_vast_range_still_meets_its_error():
    def function(x, count):
        out = np.zeros(len(x))
        for i in range(count):
            total = 0.0
            for j in range(len(x)):
                total += x[j]
            out[i] = total
        return out

    with pytest.raises(IndexError):
        ns.jit(function)(rng.random(50), 2**63 - 1)


def test_twin_loops_of_which_one_goes_round_more_than_once():
    def function(x, longer):
        out, n = np.zeros(len(x)), len(x)
        for k in range(n):
            out *= 0.5
            for i in range(n):
                out[i] += x[(i + k) % n]
        for k in range(len(longer)):
            out *= 0.5
            for i in range(n):
                out[i] += x[(i + k) % n]
        return out

    same(function, rng.random(40), rng.random(130))


def test_a_loop_that_seldom_touches_its_array_can_be_interrupted():
    def function(log, steps):
        x = 0.3
        for t in range(steps):
            x = 3.9 * x * (1 - x)
            if t < len(log):
                log[t] = x
        log[0] = -1

    fast, log = ns.jit(function), np.zeros(50)
    fast(log.copy(), 100)
    previous = signal.signal(signal.SIGALRM, signal.default_int_handler)
    try:
        signal.setitimer(signal.ITIMER_REAL, 0.05)
        with pytest.raises(KeyboardInterrupt):
            fast(log, 10**9)
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, previous)
    assert log[0] != -1


# Each of these runs through many polls, with its state in vectors.


def test_a_long_masked_loop_keeps_its_lanes_across_polls():
    def function(limits, rates):
        out = np.empty(len(limits))
        for i in range(len(limits)):
            steps, total, limit, rate = 0.0, 0.0, limits[i], rates[i]
            while steps < limit:
                total = total + (2 * steps + 1) * rate
                steps += 1
            out[i] = total
        return out

    limits, rates = 10**7 + 999 * np.arange(37.0), np.arange(1.0, 38.0)
    fast = ns.jit(function)
    np.testing.assert_array_equal(fast(limits, rates), limits**2 * rates)
    assert max(kernel.lanes for kernel in fast.report(limits, rates).kernels) > 1


def test_a_long_sum_keeps_its_lanes_across_polls():
    def function(x, count):
        out = np.empty(len(x))
        for i in range(len(x)):
            total = 0.0
            for k in range(count):
                total += x[i] + k
            out[i] = total
        whole = 0
        for k in range(8 * count):
            whole ^= k
        return out, whole

    x, count = np.arange(37.0), 10**7 + 1
    fast = ns.jit(function)
    out, whole = fast(x, count)
    np.testing.assert_array_equal(out, x * count + count * (count - 1) // 2)
    assert whole == 0  # Each four in a row cancel.
    assert max(kernel.lanes for kernel in fast.report(x, count).kernels) > 1


def test_a_ring_whose_first_lane_has_left_the_loop():
    def function(weights, x):
        out = np.zeros(len(weights))
        for i in range(len(out)):
            total = 0.0
            for j in range(i + 1):
                total += np.sqrt(weights[j] * x[(i - j) % len(x)])
            out[i] = total
        return out

    same(function, rng.random(50), rng.random(23))


def test_two_lanes_that_lie_four_elements_apart():
    terms = tuple(map(float, range(60)))  # too many for the loop around them to be unrolled

    def function(x):
        out = np.zeros(2)
        for i in range(2):
            y = x[i, 0]
            for term in terms:
                y = y * 1.5 + term
            out[i] = y
        return out

    same(function, rng.random((2, 4)))


def test_a_row_that_is_out_of_range_under_a_mask_that_selects_nothing():
    def function(x, k, mask):
        x[np.full(1, k), mask] = x[0][mask]

    same(function, rng.random((20, 20)), 10**12, np.zeros(20, bool))
    same(function, rng.random((20, 20)), -3, rng.random(20) < 0.5)


def test_an_index_with_no_axes_is_checked_even_if_nothing_is_picked():
    def function(x, k, mask):
        return x[k, mask]

    for run in (function, ns.jit(function)):
        with pytest.raises(IndexError):
            run(np.zeros((20, 20)), np.array(20), np.zeros(20, bool))


def test_the_fields_of_a_long_flat_record_are_not_compared_in_pairs(monkeypatch):
    fields, proofs, is_within = tuple(range(40)), [], Dependence._is_within
    monkeypatch.setattr(Dependence, "_is_within", lambda *x: proofs.append(x) or is_within(*x))

    def function(x):
        for i in range(len(x) // 40):
            for field in fields:
                x[40 * i + field] += field

    same(function, rng.random(1200))
    assert 0 < len(proofs) < 40**2


def test_a_step_back_in_an_array_of_another_length_takes_no_division(monkeypatch):
    def function(x, out):
        for i in range(len(x)):
            out[i - 1] = 2 * x[i]

    monkeypatch.delattr(registers, "floored_divmod")
    same(function, rng.random(40), np.zeros(50))


@pytest.mark.parametrize("n", [3, 40])
def test_state_that_starts_as_an_array_which_the_loop_writes(n):
    def function(a, steps):
        x = a
        for _ in range(steps):
            a[0] += 1
            x = x + 1
        return x

    same(function, rng.random(n), 3)


@pytest.mark.parametrize("n", [3, 40])
def test_state_that_may_start_unbound(n):
    def function(a, steps, k):
        if k > 0:
            x = a + 1
        for t in range(steps):
            if k > 0:
                a[0] += x[1]
            x = a * t
        return x

    same(function, rng.random(n), 3, 0)


def test_state_from_the_interpreter_is_no_cheap_recurrence():
    def function(x):
        last = total = 0.0
        for i in range(len(x)):
            total += np.floor(np.exp(last * x[i]) * np.sin(last) + np.exp(x[i]))
            last = float(np.polynomial.legendre.legval(x[i], (1.0, 2.0)))
        return total

    same(function, rng.random(400))


def test_a_peeled_loop_whose_bounds_are_the_least_integer():
    def function(start, stop, k):
        count = 0
        for i in range(start, stop):
            if i < k:
                count += 1
        return count

    compiled, least = ns.jit(function), -(2**63)
    vast = (2**63 - 101, 2**63 - 1, 2**63 - 2)  # so that no guard keeps the bounds small
    for args in vast, (least, least + 100, least), (0, least, 3), (0, 100, least):
        assert compiled(*args) == function(*args)


def test_a_few_long_rows_are_not_packed_with_their_padding():
    def function(points):
        out = np.zeros((20, len(points)))
        for step in range(1, 20):
            for i in range(len(points)):
                total = 0.0
                for k in range(points.shape[1]):
                    total += points[i, k] - out[step - 1, 0]
                out[step, i] = total
        return out

    compiled = ns.jit(function)
    for shape in (40, 50), (0, 10**12):
        points = rng.random(shape)
        np.testing.assert_equal(compiled(points), function(points))


def test_a_loop_that_doubles_does_not_run_ahead_of_an_assertion():
    def function(steps):
        n, total = np.int64(1), 0.0
        for _ in range(steps):
            term = 0.0
            for j in range(n):
                term += np.exp(-np.sin(1.0 * j))
            total += term
            assert total < 1000
            n *= 2

    with pytest.raises(AssertionError):
        ns.jit(function)(100)


@pytest.mark.parametrize("bounds", [(5, 1 - 2**63), (2**63 - 1, -5)])
def test_nothing_is_packed_for_an_empty_range_with_far_bounds(bounds):
    def function(points, low, high):
        out = np.zeros((40, len(points)))
        for step in range(1, 40):
            for i in range(low, high):
                out[step, i] = points[i, 0] * points[i, 1] + points[i, 2] * out[step - 1, i]
        return out

    same(function, rng.random((1000, 3)), *bounds)


def test_a_sum_inside_lanes_may_use_the_sum_before_it():
    def function(rates, kicks):
        out = np.zeros(len(rates))
        for i in range(len(rates)):
            path, level = np.empty(130), 0.0
            for t in range(130):
                level = np.sin(level * rates[i]) + kicks[t]
                path[t] = level
            out[i] = ((path / path.sum()) ** 2).sum()
        return out

    args = rng.random(67), rng.random(130)
    np.testing.assert_allclose(ns.jit(function)(*args), function(*args))


def test_guesses_about_the_ranges_of_indices_come_to_an_end():
    def function(x, k, a, b, c, d):
        return x[k % a] + x[k % b] + x[k % c] + x[k % d]

    fast, x, k = ns.jit(function), rng.random(30), np.arange(-50, 50)
    for periods in itertools.product([20, -20], repeat=4):
        np.testing.assert_equal(fast(x, k, *periods), function(x, k, *periods))
    assert fast.stats.compilations <= pipeline.MOST_GUESSED + 1


def test_the_range_of_a_power_of_a_sum_is_not_multiplied_out(monkeypatch):
    def function(table, k):
        k = (k & 1) + (k[::-1] & 1)
        k = k * k
        k = k * k
        k = k * k
        return table[k * k]

    def interval(size, interval=sizes.interval):
        assert isinstance(size, int) or len(size.terms) < 100
        return interval(size)

    monkeypatch.setattr(sizes, "interval", interval)
    same(function, rng.random(2**16 + 1), rng.integers(0, 9, 40))
