"""Transformations of array-style code: each gives NumPy's answer, and fires only where it may."""

import numpy as np
import pytest

import numstage as ns
from numstage import ops
from passes import check, floats, rng

# Columns


def mixes_columns(a, first):
    a = a.copy()
    for k in range(first, a.shape[1]):
        for j in range(k + 1, a.shape[1]):
            a[first:, j] += a[first:, k] * 0.5
    return a


def reads_a_corner(a, steps):
    total = np.zeros(18)
    for _ in range(steps):
        for j in range(2, 20):
            total = total * 0.5 + a[3:21, j]
    return total


def reads_columns_once(a, steps):
    total = np.zeros(len(a))
    for j in range(a.shape[1]):
        total += a[:, j] * steps
    return total


def also_multiplies(a, steps):
    for _ in range(steps):
        for j in range(a.shape[1]):
            a[:, j] += 1
        a[0, 0] = (a.T @ a)[1, 1] % 7
    return a[0]


@pytest.mark.parametrize(
    ("function", "is_turned"),
    [
        (mixes_columns, True),
        (reads_a_corner, True),
        (reads_columns_once, False),
        (also_multiplies, False),
    ],
)
def test_columns(trace, function, is_turned):
    check(function, (floats(31, 23), 2))
    assert ("turn_matrices" in trace.changed) == is_turned
    check(function, (floats(31, 23), 2), (floats(22, 40), 0), (floats(25, 21), 30))


def test_columns_written_before_an_error_are_seen():
    def function(a, limits):
        for limit in limits:
            for j in range(a.shape[1]):
                a[:, j] += 1
            if limit < 0:
                raise ValueError("negative")

    a = np.zeros((20, 20))
    with pytest.raises(ValueError, match="negative"):
        ns.jit(function)(a, np.array([1] * 20 + [-1, 1]))
    assert (a == 21).all()


# Updates


def filters(out, x, w):
    out = out.copy()
    for t in range(len(w)):
        out += w[t] * x[t : t + len(out)]
    return out[0]


def substitutes(out, x, w):
    for i in range(len(out)):
        for j in range(i):
            out[i] -= x[i, j] / 64 * out[j]
    return out[0]


def picks_rows(out, x, w):
    picks = w.astype(np.int64) - 4
    for t in range(len(w)):
        out[0] = out[0] * 0.5 + x[picks[t]]
    return out[0]


def may_read_its_own_row(out, x, w):
    for j in range(len(out)):
        out[3] += out[j] * 0.5
    return out[0]


def reads_what_it_updates(out, x, w):
    for t in range(len(w)):
        out[0] += out[0, t] / 64 * x[t]
    return out[0]


def scatters(out, x, w):
    for t in range(len(w)):
        for i in range(len(out)):
            out[i, (i + t) % 3] += 1
    return out[0]


@pytest.mark.parametrize(
    ("function", "is_grouped"),
    [
        (filters, True),
        (substitutes, True),
        (picks_rows, True),
        (may_read_its_own_row, False),
        (reads_what_it_updates, False),
        (scatters, False),
    ],
)
def test_updates(trace, function, is_grouped):
    calls = [(floats(18, 27), floats(50, 27), floats(taps)) for taps in (19, 20, 0, 1, 5, 10)]
    check(function, calls[0])
    assert ("group_and_fuse" in trace.changed) == is_grouped
    check(function, *calls)


def test_updates_of_an_overlapping_argument():
    ours, theirs, w = np.ones(60), np.ones(60), floats(17) / 8
    ns.jit(filters)(ours[5:35], ours, w)
    filters(theirs[5:35], theirs, w)
    np.testing.assert_array_equal(ours, theirs)


def test_a_store_stays_if_a_load_may_see_it():
    def function(a, picks):
        for i in range(len(a)):
            a[i] = 1.0
            a[i] = a[abs(picks[i])] + 2
        return a[0]

    check(function, (floats(20), np.arange(20)), (floats(20), np.arange(20) // 2))


# Masks

MASKED = [
    lambda x, y: x[x > 4].sum(),
    lambda x, y: x[y > 4].mean(),
    lambda x, y: (x[x > y] * y[x > y]).max(),
    lambda x, y: np.log(x - 4)[x > 4].min(),
]


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("function", MASKED)
@pytest.mark.parametrize("shape", [(300,), (20, 30)])
def test_reductions_under_a_mask_list_no_positions(trace, function, shape):
    check(function, (floats(*shape), floats(*shape)))
    positions = {node.index for node in trace.nodes if isinstance(node, ops.Loop)}
    assert not any(isinstance(x, ops.Store) and x.element in positions for x in trace.nodes)


def test_reductions_that_need_the_selection():
    x, y = floats(20, 30), floats(20, 30)
    check(lambda x, y: x[x > 4] - x[x > 4].max(), (x, y))
    check(lambda x, y: x[y[:, 0] > 4].sum(0), (x, y))
    check(lambda x, y: (x[x > 4] * np.arange((x > 4).sum())).sum(), (x, y))
    check(lambda x, y: x[x > 9].sum(), (x, y))
    with pytest.raises(ValueError, match="zero-size"):
        ns.jit(lambda x: x[x > 9].max())(x)


def test_a_masked_sum_has_the_same_bits_in_every_variant():
    def function(x, out):
        out[0] = x[x > 0.2].sum()

    x, sums = rng.random((14, 15)), []
    for warm_ups in ([], [(n, 20) for n in range(2, 9)]):
        fast, out = ns.jit(function), np.zeros(1)
        for shape in warm_ups:
            fast(np.ones(shape), out)
        fast(x, out)
        shared = x.copy()
        fast(shared, shared[0, :1])
        sums += [out[0], shared[0, 0]]
    assert len(set(sums)) == 1


# Gathers, products and searches


@pytest.mark.parametrize("bad", [20, -21, 2**63 - 1, -(2**63)])
def test_gathers_check_both_ends(bad):
    fast, x, picks = ns.jit(lambda x, picks: x[picks]), floats(20), np.arange(-20, 20)
    np.testing.assert_array_equal(fast(x, picks), x[picks])
    picks[33] = bad
    with pytest.raises(IndexError):
        fast(x, picks)


def test_a_scatter_reads_its_operands_first():
    def function(a, picks):
        a[picks + 0] = a[::-1] + 1
        picks[picks - 1] = picks + 1
        np.add.at(a, picks % 3, a * 2)
        return a[0]

    check(function, (floats(20), rng.permutation(20)))


def test_a_vector_times_gathered_rows(trace):
    calls = [(floats(n), floats(30, 21), rng.integers(-30, 30, n)) for n in (70, 3, 0)]
    check(lambda w, x, picks: w @ x[picks], *calls)
    assert not any(isinstance(x, ops.Gemm) for x in trace.nodes)


def test_a_batch_of_products_keeps_one_matrix_at_a_time(trace):
    def function(q, k):
        scores = q @ k.swapaxes(1, 2)
        return (scores - scores.max(-1, keepdims=True)) @ k

    check(function, (floats(17, 19, 18), floats(17, 20, 18)))
    assert sum(x.ndim == 3 for x in trace.buffers(float)) == 1
    check(lambda q, k: (q @ k)[::-1] @ k, (floats(17, 19, 18), floats(17, 18, 18)))


def test_a_product_that_is_used_again_is_copied():
    def function(a):
        product = a @ a
        changed = product.copy()
        changed[0] = 0
        return changed + product

    check(function, (floats(20, 20),))


@pytest.mark.parametrize("shape", [(0,), (200_000,), (300, 40)])
def test_any_and_all_stop_at_no_wrong_place(shape):
    fast, x = ns.jit(lambda x, y: ((x > 0).any(), (y == 0).all())), np.zeros(shape)
    assert fast(x, x) == (False, True)
    for place in {0, 639, 640, 2047, 2048, 20479, 20480, x.size - 1} & set(range(x.size)):
        x.flat[place] = 1
        assert fast(x, x) == (True, False)
        x.flat[place] = 0


def test_lengths_that_broadcast_only_at_run_time():
    def function(x, y):
        a, b = x[x.real > 4], y[y.real > 4]
        return np.exp(a / 8) * np.exp(b / 8) + np.sum(a * b)

    many, one = np.arange(5.0, 40), np.append(np.zeros(34), 7)
    for factor in (1, 1 + 1j):
        pairs = [(many, many), (one, many), (many, one), (one, one)]
        check(function, *((x * factor, y * factor) for x, y in pairs), tolerance=1e-13)


# Swaps


def diffuses(u, v, steps):
    for _ in range(steps):
        u[1:-1, 2:-1] += (u[2:, 2:-1] - u[:-2, 2:-1] + u[1:-1, :-3]) / 4
        u[:1] *= 0.5
    return u[:1]


def converges(u, v, steps):
    while steps > 0:
        steps -= 1
        v[:, 1:] = v[:, :-1] + u[:, 1:]
        for k in range(steps % 3):
            if k != 1:
                u[1:] -= u[:-1] / 2
            u[:] = u[::-1] + v
    return u + v


def updates_a_corner(u, v, steps):
    for _ in range(steps):
        u[1:4] += u[:3][: len(u[1:4])]
    return u[:1]


def keeps_the_new_values(u, v, steps):
    for _ in range(steps):
        new = np.sqrt(u[2:] + u[:-2])
        u[1:-1] = new
        v[2:] += new
    return u[:1]


@pytest.mark.parametrize(
    ("function", "is_swapped"),
    [(diffuses, True), (converges, True), (updates_a_corner, False), (keeps_the_new_values, False)],
)
def test_swaps(trace, function, is_swapped):
    calls = [(floats(20, 23), floats(20, 23), steps) for steps in (3, 0, 1, 6)]
    check(function, *calls)
    assert ("swap_buffers" in trace.changed) == is_swapped
    shapes = [(1, 20), (20, 2), (0, 20), (20, 1), (3, 20), (20, 0)]
    check(function, *((floats(*shape), floats(*shape), 3) for shape in shapes))


def test_no_swap_where_an_error_would_show_it():
    def function(u, steps):
        for t in range(steps):
            u[1:] = u[:-1] + 1
            assert t < 2

    u = np.zeros(20)
    with pytest.raises(AssertionError):
        ns.jit(function)(u, 5)
    assert u[-1] == 3


def test_no_swap_of_memory_with_a_second_name():
    def function(u, steps):
        flat = u.reshape(-1)
        for _ in range(steps):
            u[1:] = u[:-1] + 1
            flat[:] += 1
        return u[0]

    check(function, (floats(20, 21), 3))


# Tall sums and spent products


@pytest.mark.parametrize("shape", [(2000, 20), (4001, 9), (2000, 2, 18)])
def test_a_tall_sum_has_the_bits_of_a_short_examples_variant(shape):
    def function(x):
        return np.sum(x * x, axis=tuple(range(x.ndim - 1))), x.std(0)

    x, after_short = rng.standard_normal(shape), ns.jit(function)
    after_short(x[:20])
    for tall, short, expected in zip(ns.jit(function)(x), after_short(x), function(x)):
        np.testing.assert_array_equal(tall, short)
        np.testing.assert_allclose(tall, expected, rtol=1e-12)


def test_a_tall_sums_variant_takes_few_rows():
    check(lambda x: x.sum(0), *((floats(n, 20),) for n in (2000, 0, 17, 64, 65)))


@pytest.mark.parametrize(
    ("function", "buffers"),
    [
        (lambda a: np.maximum(a @ a - 400, 0) @ a + 1, 2),
        (lambda a: (p := a @ a) + p.T, 2),
        (lambda a: ((p := a @ a) + 1) @ a + p, 3),
    ],
)
def test_a_product_is_overwritten_only_by_its_one_use(trace, function, buffers):
    check(function, (floats(20, 20),))
    assert len(trace.buffers(float)) == buffers


def multiplies(c, a, b):
    for i in range(len(c)):
        for j in range(c.shape[1]):
            for k in range(len(b)):
                c[i, j] += a[i, k] * b[k, j]
    return c[0]


def multiplies_by_itself(c, a, b):
    for i in range(len(c)):
        for j in range(1, c.shape[1]):
            for k in range(len(b)):
                c[i, j] += (c[i, j - 1] % 5) * b[k, j]
    return c[0]


@pytest.mark.parametrize(("function", "is_turned"), [(multiplies, 1), (multiplies_by_itself, 0)])
def test_an_explicit_product_goes_along_rows(trace, function, is_turned):
    check(function, *((floats(18, 21), floats(18, k), floats(k, 21)) for k in (19, 22)))
    assert ("group_and_fuse" in trace.changed) == is_turned


def test_scatters_join_each_other_and_leave_their_terms_in_vectors(trace):
    def function(picks, x):
        totals = np.zeros(30)
        np.add.at(totals, picks, np.exp(x))
        peaks = np.full(30, 2.0)
        np.maximum.at(peaks, picks, x)
        return totals + peaks

    check(function, (rng.integers(-30, 30, 100), floats(100)), tolerance=1e-13)
    bodies = [(x.lanes, x.body.nodes) for x in trace.nodes if isinstance(x, ops.Loop)]
    for lanes, nodes in bodies:
        assert lanes > 1 or not any(getattr(x, "function", "") == "exp" for x in nodes)
    assert sum(sum(isinstance(x, ops.Store) for x in nodes) == 2 for n, nodes in bodies if n == 1)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("ends", [(0.1, 0.8), (-3e5, 7.0), None])
def test_values_on_a_histograms_edges(dtype, ends):
    fast = ns.jit(lambda x, bins: np.histogram(x, bins, ends)[0])
    for bins in (1, 7, 1000):
        edges = np.linspace(*(ends or (1, 2)), bins + 1).astype(dtype)
        x = np.concatenate([edges, np.nextafter(edges, np.inf), np.nextafter(edges, -np.inf)])
        x = np.append(x, dtype([np.nan, np.inf])) if ends else x
        np.testing.assert_array_equal(fast(x, bins), np.histogram(x, bins, ends)[0])
