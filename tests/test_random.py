"""Random draws give NumPy's streams bit for bit, and leave the generator where NumPy would."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import numstage as ns
from numstage import ops
from numstage.graph import walk
from numstage.staging import History, stage
from programs import same, scenario


def common(rng, n):
    return (
        *(rng.random(), rng.random(n), rng.uniform(-1, n), rng.uniform(size=(n, 2))),
        *(rng.normal(), rng.normal(n, 0.5, size=n), rng.standard_normal((2, n))),
        *(rng.exponential(2.0), rng.standard_exponential(n), rng.poisson(3.5), rng.poisson(40, n)),
    )


def modern(rng, n):
    return (
        *common(rng, n),
        *(rng.integers(n + 1), rng.integers(-3, 4, n), rng.integers(0, 2**40, size=(n,))),
        *(rng.integers(-(2**63), 2**63 - 1), rng.integers(5, 6), rng.integers(3, 3, 0)),
    )


def legacy(n):
    rng = np.random
    return *common(rng, n), rng.rand(), rng.randn(n, 1), rng.randint(7), rng.randint(-5, 2**33, n)


def assert_identical(got, want):
    for a, b in zip(got, want, strict=True):
        assert type(a) is type(b)
        np.testing.assert_array_equal(a, b, strict=True)


@pytest.mark.parametrize("bits", [np.random.PCG64, np.random.MT19937, np.random.Philox])
def test_generator(bits):
    ours, theirs = (np.random.Generator(bits(1)) for _ in range(2))
    compiled = ns.jit(modern)
    for n in (3, 50, 0):
        assert_identical(compiled(ours, n), modern(theirs, n))
    assert ours.random() == theirs.random() and compiled.stats.stagings == 1


def test_global_stream():
    def run(function):
        np.random.seed(3)
        return [x for n in (3, 4, 0, 50) for x in (*function(n), np.random.randn())]

    assert_identical(run(ns.jit(legacy)), run(legacy))


@pytest.mark.parametrize(
    ("function", "args"), [(modern, (np.random.default_rng(), 2)), (legacy, (2,))]
)
def test_common_draws_are_native(function, args):
    graph = stage(function, args, {}, lambda key: False, History()).graph
    assert sum(isinstance(node, ops.Callback) for node in walk(graph.body.nodes)) == 1  # the lease


@same((np.random.default_rng(0), 2000))
def test_monte_carlo(rng, n):
    x, accepted = 0.0, 0
    for _ in range(n):
        step = x + rng.normal()
        if step * step < x * x or rng.random() < np.exp((x * x - step * step) / 2):
            x, accepted = step, accepted + 1
    return x, accepted


@same((np.random.default_rng(0), np.arange(5.0)))
def test_native_and_interpreted_draws_interleave(rng, x):
    first = rng.random()
    rng.shuffle(x)
    rng.random()
    return (
        first,
        rng.normal(x),
        rng.choice(x),
        rng.permutation(4),
        rng.gamma(2.0),
        rng.random(2, np.float32),
    )


@same(1, 2)
def test_generator_made_inside(seed):
    total = 0.0
    for k in range(3):
        rng = np.random.default_rng(seed + k)
        total += rng.normal() + rng.beta(1.0, 2.0)
    rng = np.random.default_rng(np.random.default_rng(7))
    return total, rng.integers(10, size=3), rng


@same(1, 2)
def test_seed_inside(seed):
    np.random.seed(seed)
    first = np.random.randn()
    np.random.seed(seed)
    return first, np.random.randn(), np.random.standard_t(3), np.random.randn(), np.random.choice(9)


@scenario
def test_random_state(jit):
    state = np.random.RandomState(0)
    return jit(lambda: (state.rand(), state.randn(), state.randint(5)))(), state.randn()


@same(*((np.random.default_rng(0), k, x) for k in range(5) for x in (-1.0, np.nan, np.inf, -0.0)))
def test_parameters_are_checked(rng, k, x):
    rng.random()
    if k == 0:
        return rng.normal(0, x)
    if k == 1:
        return rng.uniform(0, x)
    if k == 2:
        return rng.exponential(x)
    return rng.poisson(x) if k == 3 else rng.integers(k, 4)


def test_threads_share_a_generator():
    @ns.jit
    def draws(first, second, n):
        out = np.empty(n)
        for i in range(n):
            out[i] = first.random()
            second.random()
        return out, first.permutation(0)

    a, b, n = np.random.Generator(np.random.MT19937(0)), np.random.default_rng(), 100_000
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(lambda k: draws(*[(a, b), (b, a)][k % 2], n)[0], range(8)))
    stream = np.random.Generator(np.random.MT19937(0)).random(8 * n + 1)
    assert a.random() == stream[-1] and np.isin(results[0], stream).all()
