"""Exported functions against plain NumPy, in the real frameworks."""

import copy
import gc
import inspect
import runpy
import weakref
from pathlib import Path
from types import SimpleNamespace

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import scipy.special
import tensorflow as tf
import torch

import numstage as ns
from generated.arguments import calls
from generated.programs import generate
from library.cases import collect

BENCHMARKS = Path(__file__).parents[1] / "benchmarks"
runner = SimpleNamespace(**runpy.run_path(str(BENCHMARKS / "run.py")))
ARRAYS = {"jax": jnp.asarray, "tensorflow": tf.constant, "torch": torch.tensor, "numpy": np.array}
GRAPHS = {"jax": jax.jit, "tensorflow": lambda f: tf.function(f, autograph=False)}
every_target = pytest.mark.parametrize("to", ARRAYS)
every_framework = pytest.mark.parametrize("to", ["jax", "tensorflow", "torch"])
every_tracer = pytest.mark.parametrize("to", GRAPHS)
JAX_ERRORS = (jax.errors.JaxRuntimeError, ValueError)  # the second once a call is cached
X = np.array([0.5, -1.0, 2.0, 4.0, -3.0], np.float32)


def run(function, to, *args):
    """As a graph where the target has them, with the arrays among the arguments traced."""
    exported = ns.export(function, to=to)
    traced = [k for k, x in enumerate(args) if isinstance(x, np.ndarray | dict)]

    def call(*arrays):
        given = dict(zip(traced, arrays))
        return exported(*(given.get(k, x) for k, x in enumerate(args)))

    with jax.enable_x64(True):
        arrays = (runner.tree_map(lambda x: ARRAYS[to](x.copy()), args[k]) for k in traced)
        return jax.block_until_ready(GRAPHS.get(to, lambda f: f)(call)(*arrays))


def assert_same(function, to, *args):
    with np.errstate(all="ignore"):
        expected = function(*copy.deepcopy(args))
    pairs = list(runner.paired("result", run(function, to, *args), expected))
    assert pairs
    for label, ours, theirs in pairs:
        if theirs.dtype.kind in "fc":
            np.testing.assert_allclose(ours, theirs, rtol=1e-5, atol=1e-5, err_msg=label)
        else:
            np.testing.assert_array_equal(ours, theirs, label)


def gradient(function, to, x):
    """By the target's own means."""
    exported = ns.export(function, to=to)
    if to == "jax":
        return jax.jit(jax.grad(exported))(x)
    if to == "torch":
        return torch.func.grad(exported)(torch.tensor(x))

    @tf.function(autograph=False)
    def taped(x):
        with tf.GradientTape() as tape:
            tape.watch(x)
            y = exported(x)
        return tf.convert_to_tensor(tape.gradient(y, x))

    return taped(tf.constant(x))


def line_of(function, text):
    lines, first = inspect.getsourcelines(function)
    return first + next(k for k, line in enumerate(lines) if text in line)


def assert_refused(function, to, args, reason, text):
    with pytest.raises(ns.StagingError, match=reason) as caught:
        run(function, to, *args)
    assert caught.value.at.line == line_of(function, text) and caught.value.hint


# Whole programs


@every_target
@pytest.mark.parametrize("path", sorted(BENCHMARKS.glob("programs/*.py")), ids=lambda x: x.stem)
def test_workload(path, to):
    program = runner.load(path)
    if (path.stem, to) == ("dynamic_rnn", "jax"):  # Its result has as many steps as the data says.
        assert_refused(program.run, to, program.inputs("small"), "shape depends on data", "stack")
        got = ns.export(program.run, to=to)(*program.inputs("small"))
    else:
        got = run(program.run, to, *program.inputs("small"))
    expected = program.run(*program.inputs("small"))
    runner.check_values("result", got, expected, getattr(program, "OUTLIERS", 0.0))


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize(("to", "first"), [("jax", 0), ("tensorflow", 1), ("torch", 2)])
def test_a_sample_of_the_library(to, first):
    tables = ("shapes", "indexing", "reductions")
    cases = [x for x in collect() if x.name.startswith(tables) and not x.raises][first::12]
    compared = 0
    for case in cases:
        args = case.arguments(30)
        if case.function(*copy.deepcopy(args)) is not None:
            try:
                assert_same(case.function, to, *args)
                compared += 1
            except ns.StagingError as error:
                assert " cannot " in error.reason, case.name
    assert compared > len(cases) / 2


@every_framework
@pytest.mark.parametrize("seed", [1, 2, 3, 5, 90])
def test_generated_program(seed, to):
    program = generate(seed)
    function, (args, _) = program.function(), calls(program)[0].build(program)

    def with_arguments(*args):
        function(*args)
        return args[:-2]

    assert_same(with_arguments, to, *args)


# The primitives


def views(x):
    a = np.outer(x, x[:4])
    a[::2, ::-1] += 1
    a.T[1:3] = x
    a.reshape(2, 10)[1, 3:8] = -x
    np.fill_diagonal(a, 7)
    return a, a[::-2, 1::2].T, a.T[1:, :4].reshape(2, 6), np.concatenate([a, a[:, :1]], 1)


def integers(a, b):
    return a // b, a % b, a << b, a >> b, a ** abs(b), np.sign(a), a.astype(np.uint8) - 9, a.sum()


def selections(x):
    chosen = x[x > 0]
    totals = np.zeros(len(x))
    for i in range(len(x)):
        totals[i] = x[:i] @ x[:i] + x[i:].max()
        totals[:i] += 1
    return np.log(chosen).mean(), chosen.argmin(), np.sort(chosen)[-1], totals


def extremes(x):
    x = np.where(x == 2, np.nan, x)
    return x.max(), x.argmin(), np.nanmax(x), np.sort(x), np.maximum(x, 0), x // 0.1


@every_target
def test_primitives(to):
    assert_same(views, to, X)
    assert_same(selections, to, X)
    assert_same(extremes, to, X)
    a, b = np.array([[7, -7, 2**31 - 1, -(2**31), 3, 5], [2, 2, 0, -1, 70, -3]], np.int32)
    assert_same(integers, to, a, b)


def transforms(a):
    spectrum = np.fft.fft2(a, (3, 7), (0, 1), norm="ortho")
    halves = np.fft.rfft(a), np.fft.rfft(a, 2, axis=0, norm="forward")
    return np.fft.ifft(spectrum).real, halves, np.fft.irfft(spectrum), np.fft.irfft(spectrum, 5)


def factors(a):
    square = a.T @ a + np.triu(a[:3], 1)  # whose triangles differ
    return (
        (np.linalg.qr(a), np.linalg.qr(a, "complete"), np.linalg.qr(a.T), np.linalg.pinv(a)),
        (
            np.linalg.lstsq(a, a[:, 0] ** 2)[::2],
            np.linalg.svdvals(a),
            np.linalg.solve(square, a[0]),
        ),
        (np.linalg.cholesky(square, upper=True), np.linalg.eigvalsh(square, "U")),
    )


def specials(x):
    s, a = scipy.special, x[:, None]
    gammas = s.gammaln(x), s.digamma(x), s.gamma(x), s.gammainc(a, x), s.gammaincc(a, x)
    return gammas, s.erfcinv(x), s.ndtri(x), s.i0e(x), s.expit(x), s.gammaln(x[x > 1]).min()


def folds(n):
    bits = np.bitwise_xor.reduce(n), n.astype(np.uint64) >> 60, n.astype(np.uint32).min()
    return bits, np.logaddexp.reduce(n * np.ones((2, 1)), None), np.hypot.reduce(n[1:] * 1.0)


@every_framework
def test_routines(to):
    a = np.random.default_rng(0).normal(size=(5, 3))
    assert_same(transforms, to, a)
    assert_same(factors, to, a)
    assert_same(specials, to, np.array([-np.inf, -2.5, -1, 0, 0.3, 1, 7, np.inf, np.nan]))
    assert_same(folds, to, np.array([-9, 4, 7]))


@every_framework
def test_vectors_have_numpys_signs_or_are_refused(to):
    def f(a):
        return np.linalg.eigh(a), np.linalg.eigh(a, "U"), np.linalg.svd(a[1:])

    a = np.random.default_rng(0).normal(size=(4, 4))
    if to == "jax":
        assert_same(f, to, a)
    else:
        assert_refused(f, to, [a], "choice of signs", "eigh")


@pytest.mark.parametrize("to", ["jax", "torch"])
def test_divisors_of_the_least_integer(to):
    n = np.int8([-128, 127, 0, 24, -18])
    assert_same(lambda n: (np.gcd.outer(n, n), np.lcm.outer(n, n)), to, n)


def tallies(x, labels):
    means = np.bincount(labels, x, minlength=4) / np.maximum(np.bincount(labels, minlength=4), 1)
    _, groups = np.unique(labels, return_inverse=True)
    return means, groups, np.unique(labels).sum(), np.isin(labels, labels[:2])


@every_framework
def test_counts_and_sets(to):
    assert_same(tallies, to, X, np.array([2, 0, 2, 1, 0]))


@every_tracer
def test_counts_past_minlength_are_an_error(to):
    with pytest.raises(Exception, match="longer than `minlength`"):
        run(lambda n: np.bincount(n, minlength=4), to, np.array([0, 4]))


@every_tracer
def test_a_loop_may_change_shapes_in_a_known_way(to):
    def butterflies(x):
        x = x[None, :4]
        while x.shape[1] > 1:
            left, right = x[:, : x.shape[1] // 2], x[:, x.shape[1] // 2 :]
            x = np.concatenate([left + right, left - right])
        return x

    assert_same(butterflies, to, X)


def test_views_are_not_gathers():
    def f(a):
        b = a[::-1, 1:].T.copy()
        b[1:, :2] = a[:2, 2:].T
        return np.concatenate([b, b]), a.ravel()[:6].reshape(2, 3) + a[0, :3]

    text = str(jax.make_jaxpr(ns.export(f, to="jax"))(jnp.ones((3, 4))))
    assert "concatenate" in text and "gather" not in text and "scatter" not in text


def test_sixty_four_bits_stay_without_x64():
    def f(x, n):
        total = np.zeros(len(x))
        total += x
        return (total + 1e-12) - total, n.sum()

    n = np.full(4, 2**30, np.int32)
    assert not jax.config.jax_enable_x64
    small, large = jax.jit(ns.export(f, to="jax"))(X, n)
    assert small.dtype == np.float64 and int(large) == 2**32
    np.testing.assert_allclose(small, 1e-12, rtol=1e-2)


# Writes


def smooth(u, rate, steps):
    new = u.copy()
    for _ in range(steps):
        new[1:-1] = u[1:-1] + rate * (u[2:] - 2 * u[1:-1] + u[:-2])
        u, new = new, u
    return u


def double(x):
    x *= 2


def test_traced_python_numbers_stay_weak():
    got = jax.jit(ns.export(smooth, to="jax"))(X, 0.25, 3)
    assert got.dtype == np.float32
    np.testing.assert_allclose(got, smooth(X.copy(), 0.25, 3), rtol=1e-6)


def test_mutable_arguments_are_written_in_place():
    for to, x in (("numpy", X.copy()), ("torch", torch.tensor(X)), ("tensorflow", tf.Variable(X))):
        assert ns.export(double, to=to)(x) is None
        np.testing.assert_array_equal(x, 2 * X)
    ours, theirs = torch.tensor(X), X.copy()
    assert ns.export(smooth, to="torch")(ours, 0.25, 2) is ours
    smooth(theirs, 0.25, 2)
    np.testing.assert_allclose(ours, theirs, rtol=1e-6)


@every_tracer
def test_a_write_that_would_be_lost_is_refused(to):
    counts = np.zeros(1)

    def count(x):
        counts[0] += 1
        return x

    assert_refused(double, to, [X], "would be lost", "x *= 2")
    assert_refused(count, to, [X], "would be lost", "counts[0]")


def test_overlapping_arguments_are_refused():
    def shift(a, b):
        a += b

    x = torch.tensor(X)
    with pytest.raises(ns.StagingError, match="shares memory"):
        ns.export(shift, to="torch")(x[1:], x[:-1])


def either(x):
    a, b = x.copy(), x + 1
    chosen = a if x[0] > 0 else b
    chosen[0] = 9
    return a, b


def listed(x):
    rows = []
    for i in range(int(x[2])):
        row = x + i
        rows.append(row)
        row[0] = x[i]
    return rows[0] + 0


def listed_without_bound(x):
    rows = [x * 1]
    for _ in range(int(x[2])):
        rows.append(row := x + 1)
        row[0] = 0
    return rows[-1] + 0


def ragged_names(x):
    a, rows = x.copy(), [x[:1] * 2]
    for z in x:
        part = a[: int(z > 0) + 1] if z < 3 else a[::-1]
        rows.append(part)
        rows[-2] += z
        part *= 2
    return a, rows[0].sum()


def smoothed(x):
    u, v, totals, kept = x * 1, x / 2, [x[0]], []
    for z in x:
        v[1:] += np.sin(u[:-1] * z)
        u, v = v, np.cumsum(u) / 5
        kept.append(u * z)
    if x[0] > 0:
        totals.append(v[1])
    return np.sin(np.stack(kept)).sum() + sum(totals) * totals[-1]


@every_tracer
def test_a_write_reaches_names_that_depend_on_the_path(to):
    for function in (either, listed, ragged_names, ns.grad(smoothed)):
        assert_same(function, to, X)
    assert_same(either, to, -X)
    found = gradient(lambda x: ragged_names(x)[0] @ x, to, X)
    np.testing.assert_allclose(found, ns.grad(lambda x: ragged_names(x)[0] @ x)(X), rtol=1e-5)
    assert_refused(listed_without_bound, to, [X], "depends on the path", "row[0]")


def through_a_row(a, k):
    a = a.copy()
    row = a[k]
    row += 1
    return a


@every_tracer
def test_a_traced_index_gives_a_view(to):
    found = GRAPHS[to](ns.export(through_a_row, to=to))(ARRAYS[to](np.stack([X, X])), ARRAYS[to](1))
    np.testing.assert_array_equal(found, [X, X + 1])


def bounded_by_min(x):
    terms = [x[0]]
    for i in range(min(int(x[2]), 4)):
        terms.append(x[i] * terms[-1])
    return sum(terms)


def shrinking(x):
    kept = window = x[x < 3]
    for i in range(3):
        kept = np.diff(kept * kept)
        if x[i] > 0:
            window = x[i - 1 : i + 2]
    return kept.sum() + window @ window + np.searchsorted(np.sort(kept), 0)


@every_tracer
@pytest.mark.parametrize("function", [bounded_by_min, shrinking])
def test_sizes_are_bounded_through_state_and_tapes(function, to):
    assert_same(ns.value_and_grad(function), to, X)


def sigma_clipped(x):
    count = 0
    while len(x) != count:
        count = len(x)
        x = x[np.abs(x - x.mean()) < 1.3 * x.std()]
    return x.mean()


@every_tracer
def test_an_array_that_is_filtered_again_and_again_has_a_bound(to):
    assert_same(sigma_clipped, to, X)


def validated(x):
    assert x[0] < 0
    return np.zeros(2)


def test_a_check_outlives_a_constant_result():
    with pytest.raises(JAX_ERRORS, match="AssertionError"):
        run(validated, "jax", X)


def unwrapped(x):
    return np.cos(np.unwrap(x))


def test_a_function_that_runs_in_the_interpreter_is_named():
    assert_refused(unwrapped, "torch", [X], "`unwrap`", "np.unwrap")


@every_framework
def test_the_derivative_of_a_sort_takes_ties(to):
    found = run(ns.grad(lambda x: np.sort(x)[1:].sum()), to, np.float32([2, 1, 2]))
    np.testing.assert_array_equal(found, [1, 0, 1])


def reversed_column(a, overwrites):
    a = a.copy()
    line = a[:, 0] if a[0, 0] > 0 else a[1]
    line[:] = a[0] if overwrites else line[::-1]
    return a


@every_framework
def test_an_overlapping_assignment_of_unknown_strides(to):
    assert_same(reversed_column, to, np.outer(X, X), False)
    assert_refused(reversed_column, to, [np.outer(X, X), True], "lie in memory", "line[:]")


def sweep(a, picks):
    a = a.copy()
    for i in range(1, len(picks)):
        before = a[i - 1, :2].copy()
        a[i - 1, 0] *= a[picks[i], 1].sum()
        a[i, ::2] += before
        a.ravel()[i] = a[i, 1]
    return a


def test_torch_writes_a_part_without_copying_the_whole():
    a, picks = np.linspace(0, 1, 4000).reshape(1000, 4), np.arange(40).reshape(20, 2)
    assert_same(sweep, "torch", a, picks)
    with torch.profiler.profile(record_shapes=True) as profile:
        run(sweep, "torch", a, picks)
    clones = [x.input_shapes[0] for x in profile.events() if x.name == "aten::clone"]
    assert 0 < sum(np.prod(shape) == a.size for shape in clones) < 4


def test_eager_targets_follow_any_reference():
    assert_same(either, "torch", X)
    assert_same(listed, "torch", X)


# Transformations


def recurrence(w, x):
    state = np.zeros(len(x) + 1, x.dtype)
    for i in range(len(x)):
        state[i + 1] = np.tanh(state[i] * w[0] + x[i]) if x[i] > 0 else state[i] * w[1]
    return state.sum() + np.log(x[x > 0] * w[0]).sum()


def test_targets_differentiate_and_map():
    w = np.array([0.7, -0.4], np.float32)
    expected = ns.grad(recurrence)(w, X)
    in_jax = ns.export(recurrence, to="jax")
    np.testing.assert_allclose(jax.jit(jax.grad(in_jax))(w, X), expected, rtol=1e-5)
    np.testing.assert_allclose(jax.grad(jax.jit(in_jax))(w, X), expected, rtol=1e-5)
    mapped = jax.vmap(jax.jit(in_jax), (None, 0))(w, np.stack([X, -X]))
    np.testing.assert_allclose(mapped, [recurrence(w, X), recurrence(w, -X)], rtol=1e-5)

    @tf.function(autograph=False)
    def in_tensorflow(w):
        with tf.GradientTape() as tape:
            tape.watch(w)
            loss = ns.export(recurrence, to="tensorflow")(w, tf.constant(X))
        return tape.gradient(loss, w)

    np.testing.assert_allclose(in_tensorflow(tf.constant(w)), expected, rtol=1e-5)
    leaf = torch.tensor(w, requires_grad=True)
    ns.export(recurrence, to="torch")(leaf, torch.tensor(X)).backward()
    np.testing.assert_allclose(leaf.grad, expected, rtol=1e-5)


def untaken(x):
    """Each part has an infinite or NaN slope somewhere that Python does not go."""
    y, total = x.copy(), np.log(x[x > 0]).sum() + np.sqrt(x[x > 1]).sum()
    y[x > 0] = x[x > 0] ** 1.5
    for i in range(len(x)):
        if x[i] != 0:
            ratio = x[0] / x[i]
            total += ratio if 2 * ratio > 0 else 0
        if x[1] > 0:
            total += np.exp(x[i]) * np.sqrt(x[1])
    rows = np.outer(x, np.float32([1, 2])) + np.float32([0, 0, 0, 0, np.nan])[:, None]
    total += rows[~np.isnan(rows[:, 0])].max(1).sum()
    return total + y.sum() + scipy.special.expit(100 * x).sum()


def corners(x):
    ties = np.logaddexp(0, x) + np.hypot(x, 2)
    lower = np.linalg.cholesky(np.outer(x, x + 1) + 40 * np.eye(5))
    return (ties + np.fmod(x, 0.7) + x // 0.7).sum() + lower.sum()


def uneven(x):
    """Its loops have bounds, but no fixed lengths."""
    root = x[2]
    for _ in range(20):
        root, last = (root + x[2] / root) / 2, root
        if abs(root - last) < 1e-6:
            break
    for i in range(len(x)):
        for j in range(i):
            root += x[i] * x[j]
    return root + np.cumsum(x[x > 0]).sum()


@every_framework
@pytest.mark.parametrize("function", [untaken, corners, uneven])
def test_the_targets_gradient_is_ours(function, to):
    x = np.float32([0.5, -1, 2, 0, -3])
    expected = ns.export(ns.grad(function), to="numpy")(x)
    assert np.isfinite(expected).all()
    np.testing.assert_allclose(gradient(function, to, x), expected, rtol=1e-4)


def test_jax_differentiates_64_bits_without_x64():
    def f(x):
        out = np.zeros(len(x))
        for i in range(3):
            for j in range(i):
                out[i] += x[j] * x[int(abs(x[i]))]
        return np.float32(out[::2].sum())

    rows, exported = np.stack([X, X / 2]), ns.export(f, to="jax")
    slopes = jax.jit(jax.grad(lambda rows: jax.vmap(exported)(rows).sum()))(rows)
    np.testing.assert_allclose(slopes, list(map(ns.export(ns.grad(f), to="numpy"), rows)))


def test_tensorflow_differentiates_an_outer_value_in_a_branch():
    def f(x):
        total, outer = 0.0, 2 * x[1]
        for element in x:
            if element > 0:
                total += np.tanh(outer)
        return total

    x = X.astype(float)
    np.testing.assert_allclose(gradient(f, "tensorflow", x)[1], 6 / np.cosh(2) ** 2)


def test_a_zero_cotangent_keeps_its_derivative():
    slope = ns.grad(lambda x: np.sin(x) ** 2)
    assert gradient(slope, "torch", np.float32(0)) == 2


@every_framework
def test_a_rule_that_the_target_cannot_see_is_refused(to):
    rounded = ns.custom_vjp(lambda x: np.round(x))
    rounded.defvjp(lambda x: (np.round(x), None), lambda _, cotangent: (cotangent,))

    def f(x):
        return rounded(x) @ x

    assert_same(f, to, X)
    assert_same(ns.grad(f), to, X)
    with pytest.raises(ns.StagingError, match="own derivative") as caught:
        gradient(f, to, X)
    assert caught.value.at.line == line_of(f, "rounded(x)")


def test_vmap_ends_a_loop_that_python_does_not_reach():
    def steps(n):
        count = 0
        if n > 0:
            while n != 1:
                n, count = 3 * n + 1 if n % 2 else n // 2, count + 1
        return count

    assert jax.vmap(ns.export(steps, to="jax"))(jnp.array([6, 0])).tolist() == [8, 0]


@every_target
def test_our_own_gradient_exports(to):
    assert_same(ns.grad(recurrence), to, np.array([0.7, -0.4], np.float32), X)


@every_tracer
def test_our_gradient_of_a_loop_that_only_its_index_bounds(to):
    def f(x, n):
        pair = x[:2] * 0.5
        for i in range(n):
            pair = np.tanh(pair * x[i] + pair[::-1])
        return pair.sum()

    assert_same(ns.grad(f), to, X, np.array(3))


@every_tracer
def test_our_gradient_of_a_deep_nest_adds_few_axes(to):
    def f(x):
        block = (x[:2] * 0.5).reshape(1, 1, 1, 1, 1, 2)
        for a in x:
            for b in x:
                for c in x:
                    block = np.sin(block * 0.2 + a * b + c)
        return block.sum()

    assert_same(ns.grad(f), to, X)


# Errors


def pick(x, indices):
    total = 0.0
    for i in indices:
        total += x[i]
    return total


@pytest.mark.parametrize(
    ("to", "error"),
    [
        ("numpy", IndexError),
        ("torch", IndexError),
        ("jax", JAX_ERRORS),
        ("tensorflow", tf.errors.InvalidArgumentError),
    ],
)
def test_an_index_is_never_clamped(to, error):
    assert_same(pick, to, X, np.array([4, -5]))
    with pytest.raises(error, match="out of bounds"):
        run(pick, to, X, np.array([1, 5, 0]))
    with pytest.raises(error, match="out of bounds"):
        run(lambda x, indices: x[indices], to, X, np.array([-6]))


def test_jax_reports_an_index_under_vmap_and_grad():
    exported, good, bad = ns.export(pick, to="jax"), np.int32([0, 1]), np.int32([0, 7])
    mapped = jax.jit(jax.vmap(exported, (None, 0)))
    np.testing.assert_allclose(mapped(X, np.stack([good, good])), [-0.5, -0.5])
    for call in (
        lambda: mapped(X, np.stack([good, bad])),
        lambda: jax.jit(jax.grad(exported))(X, bad),
    ):
        with pytest.raises(JAX_ERRORS, match="index 7 is out of bounds"):
            jax.block_until_ready(call())
    with pytest.raises(IndexError, match="index 7"):
        exported(X, bad)


def test_jax_reports_all_of_a_large_index():
    with pytest.raises(JAX_ERRORS, match=f"index {2**32} is out of bounds"):
        run(pick, "jax", X, np.array([2**32]))


def test_a_failed_graph_leaves_its_variable_alone():
    def f(x, indices):
        total = pick(x, indices)
        x[0] = 9
        return total

    x, indices = tf.Variable(X), tf.constant([0] * 200 + [7])
    with pytest.raises(tf.errors.InvalidArgumentError):
        tf.function(ns.export(f, to="tensorflow"))(x, indices)
    np.testing.assert_array_equal(x, X)


def test_jax_reports_a_failure_where_nothing_is_returned():
    def validate(x):
        assert x[0] > 0, "too cold"

    with pytest.raises(JAX_ERRORS, match="too cold"):
        jax.jit(ns.export(validate, to="jax"))(-X)
        jax.effects_barrier()


def test_autograph_leaves_an_export_alone():
    got = tf.function(ns.export(smooth, to="tensorflow"))(tf.constant(X), 0.25, 3)
    np.testing.assert_allclose(got, smooth(X.copy(), 0.25, 3), rtol=1e-6)


def test_checks_are_not_dropped_under_xla():
    with pytest.raises(ns.StagingError, match="XLA"):
        compiled = tf.function(ns.export(pick, to="tensorflow"), autograph=False, jit_compile=True)
        compiled(tf.constant(X), tf.constant([9]))


@every_target
def test_a_raise_reaches_the_caller_only_on_its_path(to):
    def f(x):
        if x[0] < 0:
            raise ValueError("too cold")
        return x + 1

    assert_same(f, to, X)
    with pytest.raises(Exception, match="too cold"):
        run(f, to, -X)


def test_ties_in_an_unstable_sort_raise():
    assert_same(lambda x: np.argsort(abs(x) > 1, kind="stable"), "torch", X)
    assert_same(lambda x: np.argsort(x), "torch", X)
    with pytest.raises(ns.StagingError, match="equal elements"):
        run(lambda x: np.argsort(abs(x) > 1), "torch", X)


@every_tracer
def test_limits_are_refused_at_their_line(to):
    def prints(x):
        print(x)
        return x

    def unbounded(x):
        return np.arange(int(x[3])).sum()

    assert_refused(prints, to, [X], "call of Python", "print(x)")
    assert_refused(unbounded, to, [X], "no bound", "arange")


def test_an_unknown_target_is_an_error():
    with pytest.raises(ValueError, match="tensorflow"):
        ns.export(double, to="tensorflw")


# Calls


def test_no_tracer_leaks():
    with jax.checking_leaks():
        jax.eval_shape(ns.export(recurrence, to="jax"), X[:2], X)


def test_a_run_keeps_no_array_alive():
    exported, x = ns.export(lambda x: x[x > 0].sum(), to="torch"), torch.tensor(X)
    exported(x + 1)
    alive = weakref.ref(x)
    gc.disable()
    try:
        exported(x)
        del x
        assert alive() is None
    finally:
        gc.enable()


@every_target
def test_each_call_sees_what_has_changed(to):
    settings = SimpleNamespace(scale=2.0, offset=np.ones(5, np.float32))

    def f(parts, count=1):
        return {"y": parts["x"][:count] * settings.scale + settings.offset[:count]}

    exported = ns.export(f, to=to)
    for x, count, scale in ((X, 2, 2.0), (X, 3, 2.0), (X[:1], 1, 2.0), (X, 2, 5.0), (X, 2, 6.0)):
        settings.scale = scale
        settings.offset += 1
        got = exported({"x": ARRAYS[to](x)}, count=count)
        np.testing.assert_allclose(got["y"], f({"x": x}, count)["y"])
