"""Explicit loops that lose their checks, fold in any order, or split, with Python's answers."""

import copy
import math
import sys

import numpy as np
import pytest

import numstage as ns

RANDOM = np.random.default_rng(0)


def outcome(function, args):
    args = copy.deepcopy(args)
    try:
        with np.errstate(all="ignore"):
            results = function(*args)
    except (ArithmeticError, LookupError, ValueError) as error:
        return type(error)
    results = results if isinstance(results, tuple) else (results,)
    return [np.asarray(x).tobytes() for x in (*results, *args)]


def agree(function, *calls):
    """Returns the most lanes that the first call uses."""
    fast = ns.jit(function)
    for args in calls:
        assert outcome(fast, args) == outcome(function, args)
    return max(kernel.lanes for kernel in fast.report(*copy.deepcopy(calls[0])).kernels)


# Checks that leave a loop


def powers(data, columns, starts, x, steps):
    for _ in range(steps):
        y = np.zeros(len(starts) - 1)
        for row in range(len(y)):
            for k in range(starts[row], starts[row + 1]):
                y[row] += data[k] * x[columns[k]]
        x = y
    return x


def test_indices_from_data_may_be_negative_or_out_of_range():
    data, x = RANDOM.random(60), RANDOM.random(20)
    columns, starts = RANDOM.integers(0, 20, 60), np.arange(0, 61, 3)
    agree(
        powers,
        (data, columns, starts, x, 3),
        (data, columns - 20, starts, x, 3),
        (data, columns, starts - 30, x, 3),
        (data, columns + 1, starts, x, 3),
        (data, columns + 1, starts, x, 0),
        (data, columns, starts + 1, x, 3),
        (data, np.append(columns, 99), starts, x, 3),
        (data, columns, starts[::-1].copy(), x, 3),
    )


def test_an_index_array_that_changes_is_checked_each_time():
    def walk(x, at, steps):
        total = 0.0
        for _ in range(steps):
            for k in range(len(at)):
                total += x[at[k]]
            at += 1
        return total

    agree(walk, *((RANDOM.random(30), np.arange(20), steps) for steps in (5, 11, 12)))


def test_writes_before_a_bad_index_are_made_and_none_after():
    def fill(x, bounds):
        for k in range(bounds[0], bounds[1]):
            x[k] = k

    x = np.zeros(40)
    with pytest.raises(IndexError):
        ns.jit(fill)(x, np.array([20, 41]))
    np.testing.assert_array_equal(x, np.arange(40) * (np.arange(40) >= 20))


def test_an_index_that_wraps_around_64_bits():
    def strided(x, at):
        total = 0.0
        for k in range(at[0], at[1]):
            total += x[k * at[2] + at[3]] + x[4 * k + at[3]]
        return total

    x = RANDOM.random(50)
    cases = [0, 9, 2, 1], [0, 2**62 + 1, 0, 0], [-3, 3, 1, 0], [5, 0, 1, 99], [0, 5, 1, -2]
    agree(strided, *((x, np.array(at)) for at in cases))


@pytest.mark.parametrize("backwards", [False, True])
def test_lanes_only_while_loads_run_ahead_of_stores(backwards):
    def shifted(x, gaps):
        for gap in gaps:
            for k in range(59, 19, -1) if backwards else range(20, 60):
                x[k] = max(x[k], x[k + gap] + 1)

    x = RANDOM.integers(0, 9, 80)
    gaps = [[-1], [1], [0], [3, -3], [-20, 20], [-21], [21]]
    assert agree(shifted, *((x, np.array(gap)) for gap in gaps)) > 1


def test_a_shift_needs_no_check_to_run_in_lanes():
    def left(x):
        for k in range(len(x) - 1):
            x[k] = x[k + 1] * 2

    def right(x):
        for k in range(len(x) - 2):
            x[k + 2] = x[k] * 2

    assert agree(left, (RANDOM.random(43),)) > 1
    assert agree(right, (RANDOM.random(43),)) == 1


def test_int_of_a_float_raises_as_python_does():
    def counts(x):
        bins = np.zeros(10, int)
        for value in x:
            bins[int(value)] += 1
        return bins

    x = RANDOM.random(30) * 10
    agree(counts, *((np.append(x, last),) for last in (1.0, -3.5, 10.0, np.nan, np.inf)))
    with pytest.raises(ns.StagingError, match="64 bits"):
        ns.jit(counts)(np.append(x, 1e30))


# Folds


def test_counts_sums_extremes_and_flags():
    def survey(x):
        count, total, bits, low, high, has_zero, is_small = 0, x[0], x[0], x[0], 0, False, True
        for i in range(len(x)):
            if x[i] > 3:
                count += 1
                total -= x[i]
            bits ^= x[i]
            low = min(low, x[i])
            if x[i] > high:
                high = x[i]
            if x[i] == 0:
                has_zero = True
            is_small = is_small and x[i] < 500
        return count, total, bits, low, high, has_zero, is_small

    calls = [(RANDOM.integers(-n, n, n),) for n in (300, 1, 17, 9000)]
    assert agree(survey, *calls, (np.full(40, 2**62),)) > 1


def test_a_count_through_nested_loops():
    def close_pairs(x):
        count = 0
        for i in range(len(x)):
            for j in range(i):
                if abs(x[i] - x[j]) < 0.1:
                    count += 1
        return count

    assert agree(close_pairs, (RANDOM.random(150),), (RANDOM.random(1),)) > 1


def test_the_first_of_two_zeros_wins_and_nan_never_does():
    def largest(x, best):
        for value in x:
            best = max(best, value)
        return best

    def tied(first, second):
        x = -RANDOM.random(50)
        x[[7, 8, 30]] = first, second, np.nan
        return x

    starts = [np.float64(x) for x in (-1, 0.0, -0.0, np.nan)]
    calls = [(tied(a, -a), start) for a in (0.0, -0.0) for start in starts]
    assert agree(largest, *calls, (RANDOM.random(5000), starts[0])) > 1


def running_count(x):
    count, out = 0, np.zeros(len(x), int)
    for i in range(len(x)):
        count += 1 if x[i] > 0 else 0
        out[i] = count
    return out


def reset_count(x):
    count = 0
    for value in x:
        count = count + 1 if value > 0 else 0
    return count


def records(x):
    best, count = x[0], 0
    for value in x:
        if value > best:
            best, count = value, count + 1
    return count


def mixed(x):
    total = x[0]
    for value in x:
        total = (total + value) ^ value
    return total


def alternating(x):
    total, flag = x[0], False
    for value in x:
        total, flag = value - total, flag != (value > 0)
    return total, flag


def doubled(x):
    total = x[0]
    for value in x:
        total = total + (total + value)
    return total


def capped(x):
    count = 0
    for value in x:
        if count < 5 and value > 0:
            count += 1
    return count


@pytest.mark.parametrize(
    "function", [running_count, reset_count, records, mixed, alternating, doubled, capped]
)
def test_state_that_is_not_a_fold(function):
    agree(function, (RANDOM.integers(-50, 99, 200),))


def test_a_fold_over_a_vast_range_stops_at_its_error():
    def total(x, start, stop):
        found = x[0]
        for i in range(start, stop):
            found += x[i - start]
        return found

    x, top = np.arange(40), sys.maxsize
    agree(total, (x, 0, 30), (x, -5, 30), (x, 30, 3), (x, top - 9, top), (x, 0, top))


# Splitting


def test_costly_terms_are_added_in_order():
    def total(x):
        result = 0.0
        for value in x:
            result += math.sqrt(value) / (1.5 + value * value)
        return result

    calls = [(RANDOM.random(n),) for n in (700, 256, 1, 0)]
    assert agree(total, *calls[:3], (np.append(RANDOM.random(300), -1.0),)) > 1


def test_terms_that_read_what_the_loop_writes_stay_in_it():
    def spread(x, at):
        for k in range(len(at)):
            x[at[k]] += np.sqrt(x[k]) / (1.5 + x[k] * x[k])

    agree(spread, (RANDOM.random(90), RANDOM.integers(0, 90, 90)))


def test_checks_of_a_split_loop_do_not_cross():
    def total(x, table):
        result = 0.0
        for value in x:
            result += math.sqrt(value) / (1.5 + value * value) + table[int(result)]
        return result

    x = np.append(RANDOM.random(100), -1.0)
    agree(total, (x, np.zeros(3)), (x, np.zeros(300)), (x[:-1], np.zeros(300)))


def test_a_search_for_the_longest_orbit():
    def longest(low, high):
        most, origin = 0, 0
        for start in range(low, high):
            n, steps = start, 0
            while n != 1:
                n = n // 2 if n % 2 == 0 else 3 * n + 1
                steps += 1
            if steps > most:
                most, origin = steps, start
        return most, origin

    assert agree(longest, (1, 300), (4090, 4100), (9, 9), (2**62, 2**62 + 1)) > 1
    with pytest.raises(ns.StagingError, match="64 bits"):
        ns.jit(longest)(2**62, 2**62 + 2)


def test_lanes_raise_what_the_first_trip_to_fail_would():
    def fill(x, y, out):
        for i in range(len(x)):
            out[i] = math.sqrt(x[i]) + math.exp(y[i])

    def errors(negative, huge):
        x, y = np.ones(40), np.zeros(40)
        x[negative], y[huge] = -1, 1000
        return x, y, np.zeros(40)

    assert agree(fill, errors([], []), errors(9, 10), errors(10, 9), errors(9, 9)) > 1
    *_, out = args = errors(20, 30)
    with pytest.raises(ValueError):
        ns.jit(fill)(*args)
    assert not out[20:].any()


# Branches and arithmetic


def test_a_search_that_breaks_out_of_a_while():
    def primes(n):
        count = 0
        for i in range(2, n):
            is_prime, d = True, 2
            while d * d <= i:
                if i % d == 0:
                    is_prime = False
                    break
                d += 1
            if is_prime:
                count += d
        return count

    agree(primes, (500,), (0,))


def test_periodic_indices():
    def around(x, k):
        n, out = len(x), np.zeros(len(x))
        for i in range(n):
            out[i] = x[(i + 1) % n] - 2 * x[(i - 1) % n] + x[(i + 2) % n] * x[(i - k) % n] + i // 3
        return out

    agree(around, *((RANDOM.random(n), k) for n in (40, 1, 2) for k in (3, -90)))


def test_counters_that_move_one_way():
    def insert(x, first):
        for i in range(1, len(x)):
            value, j = x[i], i + first
            while j >= 0 and x[j] > value:
                x[j + 1] = x[j]
                j -= 1
            x[j + 1] = value

    def restarted(x, top):
        j, total = 3, 0.0
        for i in range(30):
            total += x[j]
            j = j - 1 if i % 3 else top
        return total

    def either(x):
        j = len(x) - 1
        while j >= 0 or x[j] > -1:
            j -= 1
        return j

    x = RANDOM.random(30)
    agree(lambda x: insert(x, -1), (x,))
    agree(lambda x: insert(x, 0), (x,), (-np.sort(x),))
    agree(lambda x: insert(x, 1), (x,))
    agree(lambda x: restarted(x, 25), (x,), (x[:20],))
    agree(either, (x,))


def test_both_sides_store_to_one_place():
    def merged(a, b, room):
        out, taken = np.zeros(room), np.zeros(room, bool)
        i = j = k = 0
        while i < len(a) and j < len(b):
            if a[i] < b[j]:
                out[k], taken[k] = a[i], True
                i += 1
            else:
                out[k], taken[k] = b[j], False
                j += 1
            k += 1
        return out, taken

    a, b = np.sort(RANDOM.random((2, 30)))
    agree(merged, (a, b, 60), (a, b, 25))


def product(a, b):
    c = np.ones((len(a), b.shape[1]))
    for i in range(len(a)):
        for j in range(b.shape[1]):
            for k in range(len(b)):
                c[i, j] += a[i, k] * b[k, j]
    return c


def test_an_accumulator_is_stored_once():
    shapes = (20, 18, 37), (20, 0, 37), (3, 2, 5)
    assert agree(product, *((RANDOM.random((n, k)), RANDOM.random((k, m))) for n, k, m in shapes))


def all_but_the_first(x):
    y = np.ones(len(x))
    for i in range(1, len(x)):
        y[i] = x[i]
    return y


def only_some(x):
    y = np.ones(len(x))
    for i in range(len(x)):
        if x[i] > 0.5:
            y[i] = x[i]
    return y


def until_large(x):
    y = np.ones(len(x))
    for i in range(len(x)):
        y[i] = x[i]
        if x[i] > 0.8:
            break
    return y


def from_the_far_end(x):
    y = np.ones(len(x))
    far = y[::-1]
    for i in range(len(x)):
        y[i] = far[i] + x[i]
    return y


def with_a_total(x):
    y = np.ones(len(x))
    for i in range(len(x)):
        y[i] = y.max() + x[i]
    return y


def swapped(x):
    y, other = np.ones(len(x)), np.zeros(len(x))
    for _ in range(len(x) % 4):
        y, other = other, y
    for i in range(len(x)):
        y[i] = other[-i] + x[i]
    return y


@pytest.mark.parametrize(
    "function", [all_but_the_first, only_some, until_large, from_the_far_end, with_a_total, swapped]
)
def test_a_fill_that_is_still_needed(function):
    agree(function, (RANDOM.random(41),))


# Searches


def first_above(x, limit):
    for i in range(len(x)):
        if x[i] > limit:
            return i, x[i]
    return -1, limit


def last_index_seen(x, limit):
    i = -1
    for i in range(3, len(x)):
        if x[i] > limit:
            break
    return i


def lowest(x, limit):
    best, at = limit, -1
    for i in range(len(x)):
        if x[i] <= best:
            best, at = x[i], i
    return best, at


def lowest_by_index(x, limit):
    at = int(limit * 400)
    for i in range(len(x)):
        if x[i] < x[at]:
            at = i
    return at


def third_above(x, limit):
    seen, at = 0, 0
    for i in range(len(x)):
        if x[i] > limit:
            seen, at = seen + 1, i
        if seen == 3:
            break
    return seen, at


@pytest.mark.parametrize(
    "function", [first_above, last_index_seen, lowest, lowest_by_index, third_above]
)
def test_a_search_skips_only_idle_trips(function):
    x = RANDOM.random(333)
    zeros = x.copy()
    zeros[[40, 100, 150, 200]] = 0.0, np.nan, -0.0, 0.0
    arrays = x, zeros, zeros[:180], np.sort(x), x[:64], x[:96], x[:20]
    limits = map(np.float64, (0.5, 0.01, 0.98, 2))
    assert agree(function, *((y, limit) for limit in limits for y in arrays)) > 1


def test_a_search_raises_nothing_past_its_end():
    def first_root(x):
        for i in range(len(x)):
            if math.sqrt(x[i]) > 2:
                return i
        return -1

    x = RANDOM.random(200)
    x[[70, 71]] = 9, -1
    agree(first_root, (x,), (x[::-1].copy(),))


# Tallies


def pair_counts(x):
    counts, signs = np.zeros((4, 5), np.int32), np.ones(2, int)
    for i in range(len(x) // 100):
        for j in range(i):
            if x[i] < 0.9:
                counts[int(x[i] * 4), int(x[j] * 5)] += 1
        signs[int(x[i] > 0.5)] -= i
    return counts, signs


def histogram(x):
    counts = np.zeros(20, int)
    for value in x:
        counts[int(value * 20)] += 1
    return counts


def saturating(x):
    counts = np.zeros(20, int)
    for value in x:
        if counts[int(value * 20)] < 300:
            counts[int(value * 20)] += 1
    return counts


def read_before_both(x):
    counts = np.zeros(20, int)
    for value in x:
        a, b = int(value * 20), int(value * value * 20)
        counts[a], counts[b] = counts[a] + 1, counts[b] + 2
    return counts


def from_a_neighbour(x):
    counts = np.ones(20, int)
    others = counts[::-1]
    for value in x:
        counts[int(value * 20)] += others[3] % 3
    return counts


@pytest.mark.parametrize(
    "function", [pair_counts, histogram, saturating, read_before_both, from_a_neighbour]
)
def test_counting_into_tables(function):
    x = RANDOM.random(20_000)
    spoilt = x.copy()
    spoilt[[150, 19_000]] = -9, np.nan
    agree(function, (x,), (x[:300],), (spoilt,), (spoilt[::-1].copy(),))
    is_threaded = any(kernel.is_threaded for kernel in ns.jit(function).report(x).kernels)
    assert is_threaded == (function in (pair_counts, histogram))


def test_each_remedy_sees_what_an_earlier_one_gave():
    def chained(x):
        count = 0
        for value in x:
            if value > 0.99:
                count += 1
        total = 0.0
        for value in x:
            total += math.exp(value * count)
        at, best = 0, total
        for i in range(len(x)):
            if x[i] * count + total / 1e9 < best:
                at, best = i, x[i] * count
        bins, sums = np.zeros(9, int), np.zeros(len(x))
        for i in range(len(x)):
            for j in range(count):
                bins[(i + j + at) % 9] += 1
        for i in range(len(x)):
            for j in range(count):
                sums[i] += x[j]
        return count, at, bins, sums

    agree(chained, (RANDOM.random(500),))


def test_masks_that_are_sparse_in_places():
    def chosen(x, limit):
        return x[x < limit], *np.nonzero(x.reshape(2, -1) < limit)

    x = RANDOM.random(1000) * np.repeat([1, 0.1, 1, 0, 1], 200)
    agree(chosen, *((x[:n], limit) for n in (1000, 128, 130, 2, 0) for limit in (0.1, 0.0, 2.0)))
