"""The built-in rules: each applies where it should, and what it makes gives the right answer."""

import mpmath
import numpy as np
import pytest

import numstage as ns
from numstage.graph import evaluate, show
from numstage.rewrite import Profile, optdb, specialise
from numstage.staging import History, stage

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


@pytest.fixture(autouse=True)
def strict():
    with ns.config.change_flags(on_opt_error="raise"):
        yield


def rewritten(function, args, mode):
    """The graph, a way to evaluate it on arrays like these, and the rules that applied."""
    staged = stage(function, args, {}, lambda key: False, History())
    graph = staged.graph
    specialise(graph, graph.facts.example, (), False)
    with Profile() as profile:
        mode.rewrite(graph)

    def run(*args):
        return evaluate(graph, [x for arg in args for x in (*map(np.int64, arg.shape), arg)])

    return show(graph), run, {name for name, tally in profile.rules.items() if tally.hits}


def samples(dtype, seed):
    """Every pair of special values between two seeds, and then random bits."""
    dtype = np.dtype(dtype)
    limits = np.finfo(dtype) if dtype.kind == "f" else np.iinfo(dtype)
    special = [0, 1, 2, limits.min, limits.max]
    if dtype.kind == "f":
        special += [-0.0, -1, np.nan, np.inf, -np.inf, limits.smallest_subnormal]
    pairs = (np.repeat if seed else np.tile)(np.array(special, dtype), len(special))
    return np.append(pairs, np.frombuffer(np.random.default_rng(seed).bytes(16000), dtype))


def assert_identical(found, expected):
    np.testing.assert_array_equal(found, expected, strict=True)
    assert np.array_equal(np.signbit(found[found == 0]), np.signbit(expected[found == 0]))


FLOATS, INTEGERS = ("f4", "f8"), ("i4", "i8", "u8")
ALL = FLOATS + INTEGERS
EXACT = [
    ("constant_folding", ALL, lambda x, y: x + np.ones_like(y) * 2),
    ("broadcast_scalar", ALL, lambda x, y: x * np.full_like(y, 3)),
    ("no_copy_of_a_value", ALL, lambda x, y: x.copy() + y),
    ("whole_view", ALL, lambda x, y: x[:] + y),
    ("reduce_no_axes", ALL, lambda x, y: np.max(x, axis=()) + y),
    ("view_of_a_view", ALL, lambda x, y: x[::-1][1::2] + y[2]),
    (
        "reshape_of_a_reshape",
        ALL,
        lambda x, y: x[:12].reshape(3, 4).reshape(2, 6).reshape(4, 3) + y[2],
    ),
    ("element_of_a_view", ALL, lambda x, y: x + y[::-1][2]),
    ("element_of_a_range", ALL, lambda x, y: x + np.arange(len(y))[len(y) - 1]),
    ("neutral_operand", ALL, lambda x, y: 1 * x + y),
    ("subtract_zero", ALL, lambda x, y: x - 0),
    ("integer_times_zero", INTEGERS, lambda x, y: x * 0),
    ("decided_logic", ALL, lambda x, y: np.where((x > y) & True, x, y)),
    ("double_negation", ALL, lambda x, y: np.negative(-x)),
    ("negated_term", INTEGERS, lambda x, y: (x + -y) - -x),
    ("signs_that_cancel", (*FLOATS, "i4", "i8"), lambda x, y: -x * -y + abs(-x)),
    ("cancel_integer_term", INTEGERS, lambda x, y: (x + y) - y),
    ("compare_integer_with_itself", INTEGERS, lambda x, y: np.where(x == x, x, y)),
    ("cast_and_back", ["f4"], lambda x, y: x.astype(float).astype("f4")),
    ("decided_choice", ALL, lambda x, y: np.where(x > y, x, x)),
    ("repeated_choice", ALL, lambda x, y: np.where(t := x > y, np.where(t, x, 1), y)),
    ("zero_keeps_the_sign", FLOATS, lambda x, y: x * x + 0),
    ("never_minus_infinity", FLOATS, lambda x, y: np.where(abs(x) == -np.inf, x, y)),
    ("divide_by_a_power_of_two", FLOATS, lambda x, y: x / 8 + y / -0.25),
    ("small_power", INTEGERS, lambda x, y: x**3 + y**4),
]


@pytest.mark.parametrize(("rule", "dtypes", "function"), EXACT, ids=[x[0] for x in EXACT])
def test_default_rule_keeps_every_bit(rule, dtypes, function):
    for dtype in dtypes:
        args = samples(dtype, 0), samples(dtype, 1)
        _, run, applied = rewritten(function, args, ns.Mode())
        assert rule in applied
        assert_identical(run(*args)[0], function(*args))


def test_floats_are_not_taken_for_real_numbers():
    def tempting(x, y):
        return x + 0, x * 0, x - x, (x + y) - y, x / 3, x - -0.0, np.where(x == x, x, y)

    args = samples("f8", 0), samples("f8", 1)
    for found, expected in zip(rewritten(tempting, args, ns.Mode())[1](*args), tempting(*args)):
        assert_identical(found, expected)


@pytest.mark.parametrize("exponent", [1, 2, 3, 4, -1, -0.5, 1.5, -1.5])
@pytest.mark.parametrize("dtype", FLOATS)
def test_small_powers_are_within_four_ulps(dtype, exponent):
    x = samples(dtype, 0)
    _, run, applied = rewritten(lambda x: np.power(x, exponent), (x,), ns.Mode())
    (found,), expected = run(x), np.power(x, exponent)
    is_finite = np.isfinite(expected) & (expected != 0)
    assert "small_power" in applied
    assert_identical(found[~is_finite], expected[~is_finite])
    np.testing.assert_array_max_ulp(found[is_finite], expected[is_finite], 4)


def test_a_shape_needs_no_contents():
    text, _, _ = rewritten(lambda x: np.exp(x @ x.T).shape, (np.ones((20, 30)),), ns.Mode())
    assert "exp" not in text and "mat_mul" not in text


def test_a_product_takes_a_transpose_as_strides():
    text, _, _ = rewritten(lambda x: x.T.copy().T.T @ x, (np.ones((20, 30)),), ns.Mode())
    assert text.count("view") == 1 and "cast" not in text


def double(x, y):
    x[x > 0] = x[x > 0] * 2


def accumulate(x, y):
    mask = x > 0
    x[mask] += np.sqrt(x[mask]) * y[mask]


def reverse(x, y):
    x[x > 0] = x[x > 0][::-1]


def centre(x, y):
    mask = x > 0
    x[mask] = y[mask] - x[mask].sum()


def overtaken(x, y):
    mask = x > 0
    kept = x[mask]
    x += 1
    x[mask] = kept


def two_masks(x, y):
    x[x > 0] = y[y > -np.inf][: len(x[x > 0])]


@pytest.mark.parametrize("shape", [(40,), (20, 3)])
@pytest.mark.parametrize("function", [double, accumulate, reverse, centre, overtaken, two_masks])
def test_a_masked_read_and_write(function, shape):
    found, expected = (list(np.random.default_rng(0).normal(size=(2, *shape))) for _ in range(2))
    text, _, _ = rewritten(function, found, ns.Mode())
    assert ("loop" not in text) == (function not in (reverse, two_masks))
    ns.jit(function)(*found), function(*expected)
    np.testing.assert_allclose(found, expected, rtol=1e-14)


def sigmoid(m, x):
    return 1 / (1 + m.exp(-x))


class Precisely:
    exp, log = np.vectorize(mpmath.exp), np.vectorize(mpmath.log)


def softmax(m, x):
    return m.exp(x) / m.exp(x).sum(axis=1, keepdims=True)


TINY, HUGE = np.array([[1e-20, -1e-30, 0.5]] * 2), np.array([[-800, 0.5, 800], [-900, -901, -902]])
STABLE = [
    ("log_of_one_plus", TINY, lambda m, x: m.log(1 + x) - m.log(1 - x)),
    ("exp_minus_one", TINY, lambda m, x: (m.exp(x) - 1) * (1 - m.exp(x))),
    ("softplus", HUGE, lambda m, x: m.log(m.exp(x) + 1)),
    ("log_add_exp", HUGE, lambda m, x: m.log(m.exp(x) + m.exp(x / 2))),
    ("sigmoid", HUGE, lambda m, x: m.exp(x) / (1 + m.exp(x))),
    ("one_minus_sigmoid", HUGE, lambda m, x: m.log(1 - sigmoid(m, x))),
    ("log_sigmoid", HUGE, lambda m, x: m.log(sigmoid(m, x))),
    ("log_sum_exp", HUGE, lambda m, x: m.log(m.exp(x).sum(axis=1, keepdims=True))),
    ("log_sum_exp", HUGE, lambda m, x: m.log(m.exp(x).sum())),
    ("softmax", HUGE, softmax),
    ("log_softmax", HUGE, lambda m, x: m.log(softmax(m, x))),
]


@pytest.mark.parametrize(("rule", "x", "formula"), STABLE, ids=[x[0] for x in STABLE])
def test_stable_form_gives_the_true_value_and_a_finite_slope(rule, x, formula):
    mode = ns.Mode().including("stabilize")
    _, run, applied = rewritten(lambda x: formula(np, x), (x,), mode)
    with mpmath.workdps(800):
        expected = np.array(formula(Precisely, np.vectorize(mpmath.mpf)(x)), float)
    assert rule in applied
    np.testing.assert_allclose(run(x)[0], expected, rtol=1e-13)
    slope = ns.grad(lambda x: np.sum(formula(np, x) * x))
    assert np.isfinite(rewritten(slope, (x,), mode)[1](x)[0]).all()
    ordinary = np.linspace(0.1, 0.9, 6).reshape(2, 3)
    slopes = (rewritten(slope, (x,), each)[1](ordinary)[0] for each in (mode, ns.Mode()))
    np.testing.assert_allclose(*slopes, rtol=1e-11)


def test_a_sum_along_the_other_axis_is_no_softmax():
    x = np.arange(9.0).reshape(3, 3) ** 0.5
    stable = ns.jit(
        lambda x: np.exp(x) / np.exp(x).sum(axis=1), mode=ns.Mode().including("stabilize")
    )
    np.testing.assert_allclose(stable(x), stable.__wrapped__(x))


@pytest.mark.parametrize("dtype", FLOATS)
def test_an_inverse_times_a_vector_is_solved(dtype):
    a, b = (np.eye(20) + 0.1).astype(dtype), np.arange(20, dtype=dtype)
    mode = ns.Mode().including("stabilize")
    text, run, _ = rewritten(lambda a, b: np.linalg.inv(a) @ b, (a, b), mode)
    assert "solve" in text and "inv" not in text
    np.testing.assert_allclose(run(a, b)[0], np.linalg.solve(a, b), rtol=1e-5)
    with pytest.raises(np.linalg.LinAlgError):
        run(0 * a, b)


def test_fast_math_holds_for_ordinary_numbers():
    def formula(x, y):
        return np.log(np.exp(x)) + y * 0 + ((x + y) - y) + (x * y) / y + (x * 3) * 5 + y / 3

    args = np.linspace(1, 2, 30), np.linspace(3, 4, 30)
    _, run, applied = rewritten(formula, args, ns.Mode().including("fast_math"))
    assert applied >= set(optdb["fast_math"])
    np.testing.assert_allclose(run(*args)[0], formula(*args), rtol=1e-13)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_an_inverse_root_cubed_over_the_whole_range(dtype):
    unsigned = np.dtype(f"u{dtype().itemsize}")
    x = np.random.default_rng(0).integers(np.iinfo(unsigned).max, size=50_000, dtype=unsigned)
    x = np.append(x.view(dtype), np.array([0.0, -0.0, np.inf, -np.inf], dtype))
    with np.errstate(all="ignore"):
        ours, theirs = ns.jit(lambda x: x**-1.5)(x), x**-1.5
    is_number = ~np.isnan(theirs)
    np.testing.assert_array_equal(np.isnan(ours), ~is_number)
    np.testing.assert_array_max_ulp(ours[is_number], theirs[is_number], 3)
    assert not np.signbit(ours[is_number]).any()
