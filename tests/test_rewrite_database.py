"""Databases, modes and `config`, as a user who writes rules meets them."""

import pickle
import threading

import numpy as np
import pytest

import numstage as ns
from numstage.rewrite import (
    EquilibriumDB,
    LocalGroupDB,
    MergeOptimizer,
    Profile,
    RewriteWarning,
    SequenceDB,
    TopoDB,
    local_optimizer,
    optdb,
)

X = np.linspace(1, 2, 20)


def swap(old, new):
    return local_optimizer([old])(lambda graph, node: [new(*node.inputs)])


def holding(database, **rewrites):
    for name, rewrite in rewrites.items():
        database.register(name, rewrite, "all")
    return database


def run(database, function=lambda x: np.sin(x), x=X):
    return ns.jit(function, mode=ns.Mode(database.query("+all")))(x)


def test_a_query_takes_some_every_and_none():
    ran, outer, inner = [], SequenceDB(), SequenceDB()
    for name, tags, position in [("a", "xy", 3), ("b", "x", 1), ("c", "z", None)]:
        inner.register(name, lambda graph, name=name: ran.append(name), *tags, position=position)
    outer.register("inner", inner)
    for terms, expected in [("+x", "ba"), ("+x &y", "a"), ("+inner -y", "bc"), ("+c +a", "ac")]:
        ran.clear()
        ns.jit(lambda x: x, mode=ns.Mode(outer.query(*terms.split())))(X)
        assert "".join(ran) == expected


def test_mistakes_in_names_get_a_suggestion():
    with pytest.raises(KeyError, match="'canonicalize' meant"):
        optdb["canonicalise"]
    with pytest.raises(ValueError, match="'stabilize' meant"):
        ns.Mode().including("stabilise")
    with pytest.raises(ValueError, match="'fast_compile' meant"):
        ns.Mode("fastcompile")
    with pytest.raises(AttributeError, match="'on_opt_error' meant"):
        ns.config.on_opt_eror = "raise"
    with pytest.raises(ValueError, match="already registered"):
        optdb.register("merge", MergeOptimizer())
    with pytest.raises(ValueError, match="not one node"):
        local_optimizer([np.mean])(print)


CHAIN = {"first": swap(np.sin, np.cos), "second": swap(np.cos, np.tan)}


@pytest.mark.parametrize(
    ("database", "expected"),
    [
        (EquilibriumDB(), np.tan),
        (EquilibriumDB(ignore_newtrees=True), np.tan),
        (LocalGroupDB(), np.cos),
        (LocalGroupDB(apply_all_opts=True), np.tan),
        (TopoDB(LocalGroupDB()), np.cos),
        (SequenceDB(), np.tan),
    ],
)
def test_whether_new_nodes_get_a_turn(database, expected):
    np.testing.assert_allclose(run(holding(database, **CHAIN)), expected(X))


def test_cleanup_follows_each_round_and_a_final_rewrite_the_last():
    ran, database = [], holding(EquilibriumDB(ignore_newtrees=True), **CHAIN)
    database.register("final", lambda graph: ran.append("final"), "all", final_opt=True)
    database.register("tidy", lambda graph: ran.append("tidy"), "all", cleanup=True)
    run(database)
    assert ran == ["tidy"] * 3 + ["final"]


@pytest.mark.parametrize("ignore_newtrees", [False, True])
def test_a_cycle_is_named(ignore_newtrees):
    rules = {"there": swap(np.sin, np.cos), "back": swap(np.cos, np.sin)}
    with pytest.raises(RuntimeError, match=r"there, back|back, there"):
        run(holding(EquilibriumDB(ignore_newtrees), **rules))
    doubling = swap(np.sin, lambda x: np.sin(x) + np.sin(-x))
    with pytest.raises(RuntimeError, match="doubling"):
        run(holding(EquilibriumDB(ignore_newtrees), doubling=doubling))


def test_rules_reach_loops_branches_and_recursive_calls():
    def nested(x):
        def depth(n):
            return np.sin(x[n]) + depth(n - 1) if n else 0.0

        total = depth(len(x) - 1)
        for value in x:
            if value > 1.5:
                total += np.sin(value)
        return total

    expected = np.cos(X[1:]).sum() + np.cos(X[X > 1.5]).sum()
    assert run(holding(EquilibriumDB(), rule=swap(np.sin, np.cos)), nested) == pytest.approx(
        expected
    )


def test_a_rule_can_look_at_what_its_operands_are_made_of():
    @local_optimizer([np.sum])
    def factor_out(graph, node):
        product = node.inputs[0].owner
        if product and product.does(np.multiply) and product.inputs[1].constant is not None:
            return [np.sum(product.inputs[0], node.axes) * product.inputs[1]]

    group = holding(LocalGroupDB(profile=True), factor_out=factor_out)
    assert run(group, lambda x: np.sum(x * 3) + np.sum(x)) == pytest.approx(4 * X.sum())
    tally = group.profile.rules["factor_out"]
    assert (tally.attempts, tally.hits) == (2, 1) and tally.nodes >= 2 and tally.seconds > 0


def test_a_rule_may_write_to_its_own_arrays():
    def rotated(x):
        y = np.concatenate([x[1:], x[:1]]).copy()
        y[0] = 0
        return y

    database = holding(EquilibriumDB(), rule=swap(np.sin, rotated))
    np.testing.assert_array_equal(run(database, lambda x: np.sin(x) + x), rotated(X) + X)


def spoil(graph):
    graph.body.nodes.clear()


FAULTY = {
    "crashes": swap(np.sin, lambda x: 1 / 0),
    "narrows": swap(np.sin, lambda x: x.astype("f4")),
    "reduces": swap(np.sin, np.sum),
    "writes": swap(np.sin, lambda x: np.cos(x, out=x)),
    "peeks": swap(np.sin, lambda x: x if x[0] > 0 else -x),
    "spoils": spoil,
}


@pytest.mark.parametrize("name", FAULTY)
def test_a_rewrite_that_fails_is_skipped(name, recwarn):
    database = holding(EquilibriumDB(), **{name: FAULTY[name]})
    for policy, count in [("ignore", 0), ("warn", 1)]:
        with ns.config.change_flags(on_opt_error=policy):
            found = run(database, lambda x: np.sin(x) + np.sin(2 * x))
        np.testing.assert_allclose(found, np.sin(X) + np.sin(2 * X))
        assert len(recwarn) == count
    message = str(recwarn.pop(RewriteWarning).message)
    assert name in message and "\n" not in message
    with ns.config.change_flags(on_opt_error="raise"), pytest.raises(Exception, match=name):
        run(database)


def test_a_failure_callback_takes_the_errors():
    seen = []
    group = holding(LocalGroupDB(), crashes=FAULTY["crashes"])
    run(TopoDB(group, lambda error, name, node: seen.append((type(error), name))))
    assert seen == [(ZeroDivisionError, "crashes")]


def test_a_replacement_of_another_length_is_an_error_of_the_call():
    @local_optimizer([np.sin])
    def shorten(graph, node):
        (x,) = node.inputs
        return [x[x > 1.5]]

    with pytest.raises(ValueError, match="shorten"):
        run(holding(EquilibriumDB(), shorten=shorten))


def test_a_registered_rule_serves_jit_and_turns_the_cache_off():
    key = ns.Mode().cache_key
    optdb["canonicalize"].register("mine", swap(np.sin, np.cos), "fast_run")
    try:
        assert ns.Mode().cache_key is None and ns.Mode().excluding("mine").cache_key == key
        np.testing.assert_allclose(ns.jit(lambda x: np.sin(x))(X), np.cos(X))
        without = ns.jit(lambda x: np.sin(x), mode=ns.Mode().excluding("mine"))
        np.testing.assert_allclose(without(X[:3]), np.sin(X[:3]))
    finally:
        optdb["canonicalize"].remove("mine")
    stable = pickle.loads(pickle.dumps(ns.Mode().including("stabilize")))
    assert len({key, stable.cache_key, ns.Mode("fast_compile").cache_key, None}) == 4


@pytest.mark.parametrize("mode", [ns.Mode("fast_compile"), ns.Mode().excluding(*optdb)], ids=repr)
def test_any_mode_writes_and_differentiates(mode):
    def cubes(x):
        y = x.copy()
        for i in range(len(y)):
            y[i] = y[i] ** 3
        return y.sum()

    with Profile() as profile:
        np.testing.assert_allclose(ns.jit(ns.grad(cubes), mode=mode)(X), 3 * X**2)
    assert "hoist" not in str(profile)


def test_changed_flags_belong_to_one_thread():
    seen, before = [], ns.config.on_opt_error
    with ns.config.change_flags(on_opt_error="ignore"):
        thread = threading.Thread(target=lambda: seen.append(ns.config.on_opt_error))
        thread.start(), thread.join()
        assert ns.config.on_opt_error == "ignore"
    assert seen == [before] == [ns.config.on_opt_error]
