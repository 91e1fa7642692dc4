"""Small programs that the passes once got wrong."""

import functools
import itertools
import linecache
import operator
import sys

import numpy as np
import pytest

import numstage as ns


def agree(function, *args):
    """Compare results and writes with Python's."""
    ours, theirs = ([np.copy(x) if np.ndim(x) else x for x in args] for _ in range(2))
    np.testing.assert_equal((ns.jit(function)(*ours), ours), (function(*theirs), theirs))


def repeated(statement, count):
    lines = ["def run(x):\n", *[f"    {statement}\n"] * count, "    return x\n"]
    filename, namespace = f"<{statement} {count} times>", {}
    linecache.cache[filename] = (0, None, lines, filename)
    exec(compile("".join(lines), filename, "exec"), namespace)
    return namespace["run"]


def test_an_operand_used_twice_is_computed_once():
    agree(repeated("x = x * x", 60), np.array([0.0, 1.0, -1.0]))


def test_a_long_chain_needs_no_deep_stack():
    def call_at(depth):
        return call_at(depth - 1) if depth else agree(repeated("x = -x", 400), np.arange(20.0))

    call_at(sys.getrecursionlimit() - 600)


def test_a_view_keeps_the_first_value_of_loop_state_alive():
    def run(a, steps):
        x = a * 2
        x[0, 0] = 1
        first = x.reshape(-1)
        for _ in range(steps):
            x = x[::-1] + first.reshape(x.shape)
            x[0, 0] += 1
        return x

    agree(run, np.arange(900.0).reshape(30, 30), 4)


def test_an_unbound_array_is_not_loaded_ahead_of_its_loop():
    def run(x, n):
        if n > 0:
            sums = x * 2
        for i in range(1, min(n, 3)):
            sums[i] += sums[i - 1]
        return sums[2] if n > 0 else x[0]

    for n in (0, 3):
        agree(run, np.arange(3.0), n)


def test_the_real_part_may_be_read_before_a_write():
    def run(z, steps):
        for _ in range(steps):
            z[z.real**2 + z.imag**2 < 9] *= 2
        return z

    agree(run, np.arange(5) * (0.25 + 0.5j), 3)


def test_the_real_part_is_never_stale():
    def after(z):
        real = z.real
        z[0] = 5
        return real + 1

    def around(z):
        real, total = z.real, 0.0
        for i in range(1, len(z)):
            total += real[i]
            z[...] += 1
        return total

    def carried(z):
        total, real = 0.0, np.zeros(len(z))
        for _ in range(len(z)):
            z += 1
            total += real[0]
            real = z.real
        return total

    for function in (after, around, carried):
        with pytest.raises(ns.StagingError, match="view"):
            ns.jit(function)(np.zeros(3, complex))


def test_a_scatter_does_not_share_the_lanes_of_a_sum():
    def run(counts, bins, weights):
        np.add.at(counts, bins, weights)
        return np.sum(weights)

    agree(run, np.zeros(4), np.arange(100) // 25, np.arange(100.0))


def test_a_batch_of_products_does_not_share_the_lanes_of_a_sum():
    def run(a, weights):
        return a @ a, np.sum(weights * a[:, 0, 0])

    agree(run, np.ones((40, 20, 20)), np.arange(40.0))


def test_a_loop_that_never_runs_allocates_nothing():
    def run(x, trips):
        total = np.float64(0)
        for i in range(trips):
            total += np.sum(np.floor(x[:, None] * x) * x[i])
        return total

    agree(run, np.ones(2_000_000), 0)
    agree(run, np.arange(20.0), 3)


def test_an_empty_range_stays_empty_when_its_length_wraps():
    def run(start, stop):
        marks = np.zeros(8)
        for i in range(start, stop):
            marks[i - start] = 1
        return marks

    agree(run, 2**63 - 1, -5)


def test_overlapping_lines_are_assigned_in_numpys_order():
    def run(x, start, step, to, to_step):
        x[to::to_step][:4] = x[start::step][:4]

    fast, steps = ns.jit(run), (-3, -1, 1, 2, 3)
    for case in itertools.product((9, 10, 13), steps, (9, 11, 12), steps):
        for layout in (slice(None, 24), slice(None, None, -2)):
            ours, theirs = np.arange(48.0)[layout], np.arange(48.0)[layout]
            fast(ours, *case), run(theirs, *case)
            np.testing.assert_array_equal(ours, theirs, str(case))


def test_a_row_or_diagonal_is_filled_from_its_own_matrix():
    def run(a):
        a[2] = a[:, -1]
        a[:, 3] = a[1]
        np.fill_diagonal(a, a[::-1, 0])

    agree(run, np.arange(25.0).reshape(5, 5))


def test_a_masked_assignment_from_the_same_array_is_refused():
    def run(x, mask):
        x[mask] = x[:3]

    with pytest.raises(ns.StagingError, match="take a copy"):
        ns.jit(run)(np.arange(6.0), np.arange(6) % 2 == 1)


@pytest.mark.parametrize("n", [1, 255, 256, 257, 700, 1024])
def test_a_long_search_finds_the_first_winner(n):
    fast, rng = ns.jit(lambda x: (x.argmax(), x.argmin())), np.random.default_rng(n)
    for x in (*rng.integers(0, n, (8, n)) * 1.0, np.full(n, -np.inf), np.arange(n)):
        assert fast(x) == (x.argmax(), x.argmin())
        if x.dtype == float:
            x[rng.integers(0, n, 2)] = np.nan
            assert fast(x) == (x.argmax(), x.argmin())


def test_a_reshape_through_one_axis_is_a_view_when_numpys_is():
    def run(a, rows, columns, step):
        part = a[:rows, :columns:step]
        part.reshape(-1)[0] += 1
        part.ravel()[-1] += 10
        part.T.reshape(-1)[::-1].reshape(1, -1)[0, 0] += 100
        a[:, 1].reshape(2, 2)[1] += 1000

    fast = ns.jit(run)
    for case in itertools.product((1, 2, 4), (1, 3, 6), (1, 2, 3)):
        ours, theirs = np.zeros((2, 4, 6))
        fast(ours, *case), run(theirs, *case)
        np.testing.assert_array_equal(ours, theirs, str(case))


def test_a_copying_reshape_of_a_read_only_view_may_be_written():
    def run(a):
        windows = np.lib.stride_tricks.sliding_window_view(a, (2, 2)).reshape(-1, 4)
        diagonal = a.diagonal().ravel()
        windows -= 1
        diagonal += 1
        return windows, diagonal

    def still_a_view(a):
        np.broadcast_to(a, (2, 4, 4)).reshape(2, 16)[0] = 1

    agree(run, np.arange(16.0).reshape(4, 4))
    with pytest.raises(ValueError, match="read-only"):
        ns.jit(still_a_view)(np.zeros((4, 4)))


def test_an_overlapping_line_is_overwritten_in_numpys_order_wherever_it_lies():
    def run(a, b, k):
        grid = a if k < 2 else b.T
        grid[k] = grid[:, 1]
        grid[::-1, k] = grid[2, ::-1]
        grid[k] = grid[::-1, 0]
        a[:, ::2].reshape(-1)[:4] = a[0]

    fast = ns.jit(run)
    for k in range(4):
        ours, theirs = (np.arange(32.0).reshape(2, 4, 4) for _ in range(2))
        fast(*ours, k), run(*theirs, k)
        np.testing.assert_array_equal(ours, theirs)


def test_a_slice_that_is_whole_in_one_variant_adds_in_the_same_order():
    def run(x):
        return np.sum(x[:, :3] * 2)

    rng, fast = np.random.default_rng(0), ns.jit(run)
    for _ in range(10):
        wide = rng.normal(size=(50, 40))
        assert fast(wide[:, :3].copy()) == fast(wide)


def test_a_finished_buffer_is_copied_into_part_of_another():
    def f(a):
        part = np.empty(3)
        part[:] = a[1:]
        part[0] = 2.0
        return np.concatenate([a[:1], part.copy()])

    a = np.arange(4.0)
    np.testing.assert_array_equal(ns.jit(f)(a), f(a))


def test_a_generator_or_coroutine_that_would_run_later_is_refused():
    def counts(n):
        yield n

    async def waits(n):
        return n

    def makes_one(n):
        def inner():
            yield n

        return inner()

    for function in (counts, waits, makes_one):
        with pytest.raises(ns.StagingError, match="not supported"):
            ns.jit(function)(1)


@pytest.mark.parametrize("start", [-0.0, 0.0, 2.0])
def test_a_sum_that_starts_from_a_negative_zero(start):
    def function(x, start):
        return np.stack([x.sum(1, initial=start), x.sum(1, initial=-0.0, where=x != 1)])

    x = np.array([[-0.0, -0.0], [-0.0, 0.0], [1.0, -1.0], [-0.0, 1.0], [-1.0, -2.0]])
    assert ns.jit(function)(x, start).tobytes() == function(x, start).tobytes()
    assert (ns.grad(lambda x, start: x.sum(1, initial=start).sum())(x, start) == 1).all()


@pytest.mark.parametrize("start", [complex(-0.0, -0.0), complex(2, -0.0), complex(-0.0, 0.0)])
@pytest.mark.parametrize("dtype", [np.complex64, np.complex128])
def test_a_complex_sum_that_starts_from_a_negative_zero(start, dtype):
    def function(z, start):
        return np.stack([z.sum(1, initial=start), z.sum(1, initial=-0j, where=z != 1)])

    z = np.array([[-0j, -0j], [-0j, 0j], [complex(-1, -0.0), -0j], [-0j, 1], [-1j, 2]], dtype)
    assert ns.jit(function)(z, start).tobytes() == function(z, start).tobytes()


def test_a_transposed_array_that_is_unbound_on_some_trips():
    def function(x, matrix):
        total = 0.0
        for value in x:
            if value > 0:
                turned = (matrix * value).T
            if value > 1:
                total += turned[0, 1] + (turned @ matrix).sum()
        return total

    args = np.array([-1.0, 1, -1, 2]), np.arange(4.0).reshape(2, 2)
    assert ns.jit(function)(*args) == function(*args)


class Holder:
    def __init__(self, item):
        self.item = item


def a_list_of_another_length(x, count):
    rows = [[x]]
    if x[0] > 0:
        rows = [[x + 1 for _ in range(count)] for _ in range(2)]
    return len(rows), rows[-1][-1]


def a_list_of_another_constant(x, count):
    items = [1]
    if x[0] > 0:
        items = [2]
    return items[0]


def a_list_with_another_name(x, count):
    items = first = [x[1]]
    if x[0] > 0:
        items = [x[1] * 2]
    items[0] += count
    return items[0], first[0]


def a_dict_of_another_array(x, count):
    table, other = {"a": x}, x + count
    if x[0] > 0:
        table = {"a": other}
    return table["a"]


def an_instance_with_another_name(x, count):
    holder = first = Holder(x * 3)
    if x[0] > 0:
        holder = Holder(x * 2)
    holder.item = holder.item + count
    return holder.item, first.item


@pytest.mark.parametrize("sign", [-1, 1])
@pytest.mark.parametrize(
    "function",
    [
        a_list_of_another_length,
        a_list_of_another_constant,
        a_list_with_another_name,
        a_dict_of_another_array,
        an_instance_with_another_name,
    ],
)
def test_a_container_that_only_one_side_of_a_branch_replaces(function, sign):
    agree(function, np.array([sign, 2.0, 3.0]), 2)


def test_a_function_that_only_some_trips_replace_is_not_taken_for_the_first():
    def run(x):
        latest = lambda: 0.0  # noqa: E731
        for item in x:
            if item > 1:
                latest = lambda kept=item: kept  # noqa: E731
        return latest()

    with pytest.raises(ns.StagingError, match="`latest` was made inside"):
        ns.jit(run)(np.arange(20.0))


def a_range_or_none(x):
    return range(0, 9, int(x[1])) if x[0] > 0 else None


def a_changed_instance_or_none(x):
    holders = [Holder(item) for item in x]
    for holder in holders:
        holder.item += 1
    return holders[1] if x[0] > 0 else None


@pytest.mark.parametrize("sign", [-1, 1])
def test_a_result_that_only_another_path_makes(sign):
    x = np.array([sign, 2.0])
    assert ns.jit(a_range_or_none)(x) == a_range_or_none(x)
    found = ns.jit(a_changed_instance_or_none)(x)
    assert found.item == 3 if sign > 0 else found is None


def a_dict_unpacked_in_a_loop(x):
    state = {"total": 0.0, "step": 2.0}
    for item in x:
        state = {**state, "total": state["total"] + item * state["step"]}
    return state


def a_growing_list_beside_a_fixed_one(x):
    kept = [item for item in x if item > 0]
    return kept == [2.0, 3.0], [2.0, 4.0] > kept, sum(a * b for a, b in zip((1, 10, 100), kept))


@pytest.mark.parametrize("sign", [-1, 1])
@pytest.mark.parametrize("function", [a_dict_unpacked_in_a_loop, a_growing_list_beside_a_fixed_one])
def test_containers_that_depend_on_the_path(function, sign):
    agree(function, np.array([sign, 2.0, 3.0]))


def test_stacking_a_growing_list_of_unlike_arrays_names_the_cause():
    def run(x):
        rows = [np.arange(3)]
        for item in x:
            rows.append(rows[0] * item)
        return np.stack(rows)

    with pytest.raises(ns.StagingError, match="items are of unlike types"):
        ns.jit(run)(np.ones(20))


def a_selection_as_a_list(x):
    return x[x > 0].tolist(), np.outer(x[x > 0], x).tolist()


def a_table_sorted_then_changed(x):
    table = [[], [1.0]]
    for _ in x:
        table.sort(key=len)
    for k, item in enumerate(x):
        table[k % 2] = []
        table[k % 2].append(item)
    return table


def a_table_copied_on_some_trips(x):
    table = [[], [1.0]]
    for item in x:
        if item > 0:
            table[-1].append(0.5)
            if item > 2:
                table = [row[:] for row in table]
        for _ in x:
            for _ in x:
                table[0], table[1] = table[1], table[0]
    return table


def instances_sorted_and_changed(x):
    other, holders = Holder(1.0), [Holder(2.0)]
    if x[0] > 0:
        holders.append(other)
    for _ in x:
        holders.sort(key=lambda holder: holder.item)
        for holder in holders:
            holder.item += 1
    for item in x:
        holders[-1].item = item
    return [holder.item for holder in holders], other.item


@pytest.mark.parametrize(
    "function",
    [
        a_selection_as_a_list,
        a_table_sorted_then_changed,
        a_table_copied_on_some_trips,
        instances_sorted_and_changed,
    ],
)
def test_lists_whose_contents_depend_on_the_data(function):
    compiled = ns.jit(function)
    for x in np.array([[1.0, 2.0, 3.0], [-1.0, 3.0, -2.0]]):
        assert compiled(x) == function(x)


class Weight:
    def __init__(self, value):
        self.value = value

    def __add__(self, other):
        return Weight(self.value + other.value)


def instances_reduced(x):
    return functools.reduce(operator.add, [Weight(item) for item in x]).value


def a_pair_or_none_unpacked(x):
    pair, total = None, 0.0
    for item in x:
        if pair:
            first, second = pair
            total += first * second
        pair = (item, total + 1)
    return total


@pytest.mark.parametrize("function", [instances_reduced, a_pair_or_none_unpacked])
def test_an_error_on_a_path_that_no_run_takes_is_no_refusal(function):
    agree(function, np.arange(20.0))


def test_zipping_an_array_that_starts_as_none():
    def run(rows):
        previous, total = None, 0.0
        for row in rows:
            if previous is not None:
                for before, after in zip(previous, row):
                    total += before * after
            previous = row
        return total

    agree(run, np.arange(60.0).reshape(20, 3))


def test_unpacking_an_array_of_unknown_length_names_the_cause():
    def run(x):
        low, high = x[x > 0]
        return high - low

    with pytest.raises(ns.StagingError, match="the length of this array must be known"):
        ns.jit(run)(np.arange(3.0))
