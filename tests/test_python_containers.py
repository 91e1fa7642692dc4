"""Tuples, lists, dicts, sets, strings and iterators in compiled code."""

import copy
import functools
import itertools
import operator

import numpy as np
import pytest

import numstage as ns
from numstage.staging import prelude
from programs import refused, same, same_or_refused, scenario

X = np.array([3.0, -1.0, 4.0, 1.5, -5.0, 9.0])
K = np.array([2, 0, 1, 2, 2, 0])
LONG = np.sin(np.arange(40.0))

# Lists inside lists


@same((K, K[::-1]), (K[:2], K), (K[:0], K))
def test_table_of_edit_distances(a, b):
    n, m = len(a), len(b)
    dp = [[0] * (m + 1) for _ in range(n + 1)]
    for i in range(n + 1):
        for j in range(m + 1):
            if i == 0 or j == 0:
                dp[i][j] = i + j
            else:
                cost = 0 if a[i - 1] == b[j - 1] else 1
                dp[i][j] = min(dp[i - 1][j] + 1, dp[i][j - 1] + 1, dp[i - 1][j - 1] + cost)
    return dp


@same(X, LONG)
def test_table_whose_items_widen(x):
    table = [[0, 0, 0] for _ in x]
    for i in range(len(x)):
        table[i][i % 3] += x[i]
    return np.array(table)


@same(3, 100)
def test_repeated_row_is_one_row(n):
    table = [[0] * 2] * n
    table[1][0] = 7
    return table


@same(K)
def test_row_is_seen_under_all_its_names(k):
    rows = [[i] for i in k]
    first, other = rows[k[0]], rows[k[3]]
    rows[0], rows[2] = rows[2], rows[0]
    first[0] += 10
    other.append(k[1])
    return len(first), other[0], rows


@same(K)
def test_row_changed_after_it_is_stored(k):
    rows, row = [], [0]
    for i in k:
        rows.append(row)
        row[0] += i
    return rows


@same((K, 3))
def test_adjacency_lists(k, n):
    neighbours = [[] for _ in range(n)]
    for i, j in enumerate(k):
        neighbours[j].append(i)
    total = 0
    for row in neighbours:
        for i in row:
            total = 2 * total + i
    return neighbours, total


@same((K, 5))
def test_rolling_rows(k, m):
    previous = list(range(m))
    for x in k:
        row = [0] * m
        for j in range(1, m):
            row[j] = previous[j] + row[j - 1] + int(x)
        previous[0] = -1
        previous = row
    return previous


@same((3, 2))
def test_table_of_three_levels(n, m):
    cube = [[[0.0] * m for _ in range(m)] for _ in range(n)]
    for i in range(n):
        cube[i][i % m][1] = i + 0.5
    return cube


@same(([[1, 2], [3, 4]], 1), ([[1, 2], [3, 4]], 0))
def test_table_as_argument(grid, k):
    for i in range(len(grid)):
        grid[i][k] += grid[i - 1][0]
    return grid


@refused("cannot change this dict", K)
def test_dict_in_a_growing_list(k):
    records = [{"n": i} for i in k]
    records[0]["n"] = 1


class Particle:
    def __init__(self, x):
        self.x, self.hits, self.velocity = x, 0, np.zeros(2)


@same((X, K), (LONG, K))
def test_instances_in_a_growing_list(x, k):
    particles = [Particle(v) for v in x]
    for i in range(1, len(k)):
        a, b = particles[k[i]], particles[k[i - 1]]
        a.x += 1
        b.hits += 1
        a.velocity += b.x
    return particles


@same(X)
def test_list_that_widens_in_a_loop(x):
    parts, totals = [None] * len(x), [0] * len(x)
    for i in range(len(x)):
        parts[i], totals[i] = x[:i], x[i] / 2
    return parts, totals


@same((Particle(0.0), X))
def test_finished_table_is_stored(owner, x):
    table = [[0.0] * 2 for _ in x]
    table[1][0] = 4.0
    owner.x = table


@same_or_refused((Particle(0.0), X))
def test_table_changes_after_it_is_stored(owner, x):
    owner.x = table = [[0.0] * 2 for _ in x]
    table[1][0] = 4.0


@same_or_refused((Particle(0.0), X))
def test_repeated_row_changes_after_it_is_stored(owner, x):
    row = [0.0]
    owner.x = [row] * len(x)
    row[0] = 4.0


@same_or_refused((Particle(0.0), X))
def test_instance_changes_after_its_list_is_stored(owner, x):
    owner.x = particles = [Particle(v) for v in x]
    particles[0].hits += 1


@same(X)
def test_groups(x):
    groups, group = [], []
    for v in x:
        if v < 0:
            groups.append(group)
            group = []
        else:
            group.append(v)
    return groups


# Containers that leave a branch under two names


def _counter():
    items = [1]
    return items, lambda: items.append(1)


@same_or_refused(X)
def test_list_that_a_closure_holds(x):
    items, add = _counter() if x[0] > 0 else _counter()  # noqa: RUF034
    add()
    return items


@same_or_refused(X)
def test_list_that_a_method_holds(x):
    items, add = None, None
    if x[0] > 0:
        items = [1]
        add = items.append
    add(4)
    return items


@same_or_refused(X)
def test_dict_that_a_view_holds(x):
    table, values = None, None
    if x[0] > 0:
        table = {"a": 1}
        values = table.values()
    table["a"] = 7
    return list(values)


@same(X, -X)
def test_list_that_may_have_two_names(x):
    if x[0] > 0:
        a = b = [1]
    else:
        a, b = [2], [3]
    a.append(5)
    return a, b


# List methods


@same(K, K[:4])
def test_list_methods_on_a_growing_list(k):
    items = [int(i) for i in k]
    items.insert(1, 7)
    items.insert(-1, 8)
    items.remove(2)
    del items[0]
    items[1:3] = [5]
    items *= 2
    del items[-2:]
    return items, items.index(5), items.count(2), items.pop(items[1] % 2)


@same(([1, 2, 3], 2), ([1, 2, 3], 5), (list(range(20)), 3))
def test_list_methods_on_an_argument(items, k):
    items.insert(0, k)
    items.sort(reverse=True)
    del items[1]
    items += (4, 4)
    return items.index(5), (1, k).count(k)


@same(X, LONG, X[:1], X[:0])
def test_sorted(x):
    order = sorted(range(len(x)), key=lambda i: abs(x[i]) // 2, reverse=True)
    pairs = sorted([(v // 4, -i) for i, v in enumerate(x)])
    return sorted(x), order, pairs


@same((1.0, 2.0), (2.0, 1.0))
def test_sorted_few(a, b):
    low, high = sorted((a, b))
    names = sorted({"bb": a, "c": b}, key=lambda name: len(name))
    return low, high, names, sorted([(b, 1), (a, 2)], key=operator.itemgetter(0))


@refused("NaN", np.array([1.0, np.nan, 0.0]))
def test_sorted_nan(x):
    return sorted(x)


@same(X)
def test_array_added_to_a_list(x):
    items = [1.0]
    items += x
    return items, x[:2] * [1, 2], np.float64(2) + [x[0]]


@same(X)
def test_copies(x):
    items = [x]
    y, more = copy.deepcopy(x), copy.copy(items)
    y[0] = 0
    more.append(y)
    return items, more


@same((X, 0), (X, 1))
def test_item_of_unlike_numbers(x, k):
    return (1, 2.5)[k] * K[: len(x)]


@scenario
def test_log_that_is_only_appended_to(jit):
    log = []

    @jit
    def step(x):
        log.append(x * 2)

    for _ in range(300):
        step(X)
    return log


@same(([1.0], 2.0), ([1.0, 5.0], 3.0))
def test_argument_read_after_append(items, x):
    items.append(x)
    return items[-1] + len(items)


def test_long_list_of_numpy_scalars_is_staged_once():
    total = ns.jit(lambda items: max(items))
    assert [total(list(LONG[:n])) for n in (10, 20, 30)] == [LONG[:n].max() for n in (10, 20, 30)]
    assert total.stats.stagings == 1


# Comparisons


@same(X, LONG)
def test_tuples_compare_at_run_time(x):
    best = (np.inf, -1)
    for i in range(len(x)):
        if (x[i] // 2, -i) < best:
            best = (x[i] // 2, -i)
    return best, max((v, i) for i, v in enumerate(x)), (x[0], 1) in [(x[1], 1), (3.0, 1)]


@same((K, K), (K, K[::-1]), (K, K[:3]))
def test_lists_and_dicts_compare_at_run_time(a, b):
    first, second = list(a), list(b)
    return first == second, bool(first <= second), first != tuple(a), {"a": a[0]} == {"a": b[0]}


@same(1, 2)
def test_errors_of_containers(k):
    return [k] + k if k == 1 else {"a": k}[[k]]


@same_or_refused(X)
def test_methods_compare_equal(x):
    items = [x]
    return items.append == items.append


# Dicts and sets


def _options(x, **options):
    if x[0] > 0:
        options["scale"] = 2.0
    return x * options.get("scale"), sorted(options)


@same(X, -X)
def test_keyword_dict_changed_in_a_branch(x):
    return _options(x, scale=1.0, other=None)


@same(({(0, 1): 2.0, None: 1},), ({(0, True): 2.0, None: 1},))
def test_dict_with_other_keys(table):
    return [(key, value) for key, value in table.items()]


@same(({"a": 1, "b": 2},))
def test_dict_changed_while_enumerated(table):
    seen = []
    for _, (_, value) in enumerate(table.items()):
        table["b"] += 5
        seen.append(value)
    table |= {"c": 0}
    return seen


@same(K, K + 1)
def test_keys_that_depend_on_the_data(k):
    counts, weights = {0: 0, 1: 0, 2: 0}, {0: 1.5, 2: 0.5}
    for i in k:
        counts[i] += 1
    status = "bad" if counts[0] > 1 else "good"
    return counts, sum(weights.get(i, 0.0) for i in k), {"bad": 1}.get(status)


@refused("known only at run time", K)
def test_dict_that_grows_with_the_data(k):
    counts = {}
    for i in k:
        counts[i] = counts.get(i, 0) + 1


@same({8, 0, 16, 1}, {0, 16, 8, 1})
def test_sets(items):
    return sum(items), 8 in items, sorted(items - {0}), items.issubset((0, 1))


@same(())
def test_bytes_in_bytes():
    return b"ab" in b"abc"


# Strings


@same((X, 3), (LONG, 4))
def test_formatting(x, n):
    print("%d: %.3f %s" % (n, x[0], x[:2]), "%(a)5.1f" % {"a": x[1]})  # noqa: UP031
    print("{} {v:.2e}".format(n, v=x[2]), "-" * n)  # noqa: UP032
    print(", ".join(f"{v:.1f}" for v in x[:3]), str(n).zfill(4))
    line = "%s" % x  # noqa: UP031
    x[0] = 0
    line += "!"
    return line


@same(X)
def test_error_in_a_string_that_is_never_used(x):
    _ = f"{x[0]:d}"


def test_formatting_an_int_does_not_stage_again():
    label = ns.jit(lambda n: "%d" % n)  # noqa: UP031
    assert [label(n) for n in range(3)] == ["0", "1", "2"]
    assert label.stats.stagings == 1


# Iterators


def _noisy(x):
    print(x)
    return x


@same((1, 2), (0, 2))
def test_map_stops_with_its_loop(a, b):
    for item in map(_noisy, (a, b, 3)):
        if item > 0:
            break
    return any(_noisy(v) > 1 for v in (a, b, 3))


@same_or_refused(X)
def test_list_grows_after_enumerate(x):
    items = [x[0]]
    numbered = enumerate(items)
    items.append(x[1])
    return [i for i, _ in numbered]


@same((X, 2), (LONG, 3))
def test_itertools(x, n):
    total = 0.0
    for i, j in itertools.product(range(n), range(len(x))):
        total = total / 2 + i * x[j]
    for a, b in itertools.combinations(x, 2):
        total = total / 2 + a - b
    for k, (a, b) in enumerate(itertools.pairwise(x)):
        total += k * (b - a)
    for (i, j), v in np.ndenumerate(x.reshape(2, -1)):
        total += (i - j) * v
    signs = list(itertools.product((-1, 1), repeat=2))
    return total, signs, list(itertools.chain(x, x[:2])), list(filter(lambda v: v > 0, x))


@same(X, X[:0])
def test_reduce(x):
    return functools.reduce(operator.mul, x, 1.0), functools.reduce(lambda a, b: a / 2 + b, x)


@same(X, -abs(X), X * 0)
def test_next(x):
    return next((i for i in range(len(x)) if x[i] > 3), None), next(v for v in x if v != 0)


def test_sum_of_floats_is_compensated_as_in_python_3_12():
    assert ns.jit(prelude._compensated_sum)([1e100, 1.0, -1e100] * 5) == 5.0


@same([1e100, 1.0, -1e100] * 5, [1e100, 1.0, -1e100], [1, 2])
def test_sum_of_floats(items):
    return sum(items)


@same_or_refused(X)
def test_closure_kept_in_a_list(x):
    kept = [(lambda: v) for v in x]  # noqa: B023
    return kept[0] is None, bool(kept[0])


# One object in several places


class _Node:
    def __init__(self, value):
        self.value = value


def _repeated_row(k):
    return [[0] * len(k)] * len(k)


def _picked_rows(k):
    rows = [[i, 1] for i in range(len(k))]
    picked = [rows[i] for i in k]
    picked[0].append(7)
    return rows, picked


def _picked_records(k):
    first = {"value": 0}
    records = [first] + [{"value": 0} for _ in range(len(k))]
    nodes = [_Node(i) for i in range(len(k))]
    nodes[k[0]].value += 1
    return first, [(records[i], nodes[i]) for i in k]


def _two_names(k):
    a = b = [0]
    if k[0] > 0:
        a = b = [k[0]]
    return a, b


def _made_by_recursion(k, at=0):
    if at == len(k):
        return []
    pair = (at, [at])
    return [pair, pair] + _made_by_recursion(k, at + 1)


def _sharing(x, seen):
    """A nest, with each mutable object numbered by when it was first met."""
    if not isinstance(x, tuple | list | dict | _Node):
        return x
    number = None if type(x) is tuple else seen.setdefault(id(x), len(seen))
    parts = [x.value] if type(x) is _Node else x.values() if type(x) is dict else x
    return number, [_sharing(part, seen) for part in parts]


@pytest.mark.parametrize(
    "function", [_repeated_row, _picked_rows, _picked_records, _two_names, _made_by_recursion]
)
def test_an_object_held_twice_comes_back_as_one(function):
    assert _sharing(ns.jit(function)(K), {}) == _sharing(function(K), {})


# Arguments that are equal but not the same


@same(range(0, 4, 2), range(0, 3, 2))
def test_end_of_a_range(steps):
    return steps.stop


@same(frozenset([1]), frozenset([1.0]))
def test_type_of_a_member(members):
    return [type(x).__name__ for x in members]


@same({np.int64(1): 2}, {(1, 2): 2})
def test_keys_that_cannot_be_compared(entries):
    return len(entries)


# State that a loop replaces


@same(([X, -X], 3), ([X, -X], 0))
def test_a_list_replaced_through_iterators(arrays, steps):
    for _ in range(steps):
        arrays = [a - 0.1 * b for a, b in zip(arrays, reversed(arrays))]
        arrays = [a + k for k, a in enumerate(arrays)]
    return [a * k for k, a in enumerate(arrays)]


@same(({"w": X, "b": -X}, 3), ({"w": X, "b": -X}, 0))
def test_a_dict_replaced_through_its_items(arrays, steps):
    for _ in range(steps):
        arrays = {name: a * len(arrays.keys()) for name, a in arrays.items()}
    return sum(arrays.values())


@same((X, 3), (X, 1), (X, 0))
def test_an_array_that_starts_as_none(x, steps):
    total = None
    for _ in range(steps):
        total = x * 2 if total is None else np.maximum(total * x, total)
    return total


def _layers():
    return [[np.ones((2, 2)), np.zeros(2)], [np.eye(2), np.ones(2)]]


@same((_layers(), 3), (_layers(), 0))
def test_replacing_the_rows_of_the_callers_list(layers, steps):
    total = 0.0
    for _ in range(steps):
        for i, (w, b) in enumerate(layers):
            layers[i] = [w - 0.1 * b, b + w[0]]
            total += layers[i][0].sum()
    return layers, layers[0][1], total


@same((_layers(), 3), (_layers(), 0))
def test_replacing_rows_by_index(layers, steps):
    for step in range(steps):
        for i in range(len(layers)):
            if layers[i][1][0] < step:
                layers[i] = [layers[i][0] * 2, layers[i][1] + 1]
    return sum(w.sum() + b.sum() for w, b in layers)


@same_or_refused((_layers(), 3))
def test_a_replaced_row_keeps_its_identity(layers, steps):
    for _ in range(steps):
        layers[0] = [layers[0][0] + 1, layers[0][1]]
    return layers[0], layers


@same_or_refused((_layers(), 3))
def test_a_change_to_a_replaced_row_reaches_the_caller(layers, steps):
    for _ in range(steps):
        layers[0] = [layers[0][0] + 1, layers[0][1]]
    layers[0][1] = np.arange(2.0)
