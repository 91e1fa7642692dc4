"""`DebugMode` finds what is wrong, and nothing else.

With `NUMSTAGE_DEBUG_ALL=1` the search for false alarms takes every conformance case and every
benchmark program, which needs some minutes.
"""

import dataclasses
import functools
import os
import runpy

import numpy as np
import pytest

import numstage as ns
from conformance import run as runner
from numstage import loops, ops
from numstage.graph import walk
from numstage.rewrite import SequenceDB, local_optimizer
from test_conformance import cases
from test_workloads import PROGRAMS

X = np.linspace(1, 2, 20)
TAKES_ALL = bool(os.environ.get("NUMSTAGE_DEBUG_ALL"))
CASES = list(cases())
SAMPLE = [case for case in CASES if case.id.startswith(("mutation", "errors", "state"))][::5]


def debugging(rewrite, *tags):
    database = SequenceDB()
    database.register(rewrite.__name__, rewrite, "all", *tags)
    return ns.DebugMode(database.query("+all"))


def line_of(function, offset):
    return function.__code__.co_firstlineno + offset


@local_optimizer([np.add])
def add_zero(graph, node):
    x, y = node.inputs
    return y.constant == 0 and [x]


def test_the_report_has_the_rule_the_line_and_both_values():
    def shift(x):
        y = x * 2
        return y + 0.0

    checked = ns.jit(shift, mode=debugging(add_zero))
    checked(X)
    with pytest.raises(ns.BadOptimization) as caught:
        checked(np.array([1.0, -0.0]))
    fault = caught.value
    assert (fault.reason, fault.at.line) == ("add_zero", line_of(shift, 2))
    assert not np.signbit(fault.old[1]) and np.signbit(fault.new[1])
    assert "return y + 0.0" in str(fault)
    ns.jit(shift, mode=debugging(add_zero, "fast_math"))(np.array([1.0, -0.0]))


def test_a_rule_is_checked_in_a_gradient_and_after_effects(capsys):
    @local_optimizer([np.cos])
    def small_angle(graph, node):
        return [1 - node.inputs[0] ** 2 / 2]

    def noisy(x, rng):
        print("once")
        return np.sin(x + rng.normal()).sum()

    with pytest.raises(ns.BadOptimization, match="small_angle"):
        ns.jit(ns.grad(noisy), mode=debugging(small_angle))(X, np.random.default_rng(0))
    assert capsys.readouterr().out == "once\n"


def test_effects_happen_once(capsys):
    def step(x, rng, log):
        for i in range(3):
            x[i] += rng.normal()
            print(i)
        log.append(x.sum())
        return rng.random(4)

    seen = []
    for function in (step, ns.jit(step, mode=ns.DebugMode())):
        x, rng, log = np.zeros(4), np.random.default_rng(0), []
        result = function(x, rng, log)
        seen.append((list(result), list(x), rng.random(), log, capsys.readouterr().out))
    assert seen[0] == seen[1]


def change_maps(graph, old, new):
    for node in walk(graph.body.nodes):
        if isinstance(node, ops.Map) and node.function == old:
            node.update(function=new)


def test_a_whole_graph_rewrite_is_named():
    def sines_to_cosines(graph):
        change_maps(graph, "sin", "cos")

    with pytest.raises(ns.BadOptimization) as caught:
        ns.jit(lambda x: np.sin(x), mode=debugging(sines_to_cosines))(X)
    assert caught.value.reason == "sines_to_cosines"


def test_an_error_in_new_nodes_keeps_its_class():
    @local_optimizer([np.sin])
    def look_up(graph, node):
        (x,) = node.inputs
        return [x[(x * 100).astype(int)]]

    with pytest.raises(IndexError, match="look_up"):
        ns.jit(lambda x: np.sin(x), mode=debugging(look_up))(X)


def test_native_code_is_compared_with_the_evaluator(monkeypatch):
    fault = functools.wraps(change_maps)(lambda graph: change_maps(graph, "sin", "cos"))
    monkeypatch.setattr(loops, "PASSES", [*loops.PASSES, fault])
    with pytest.raises(ns.BadOptimization, match="native code"):
        ns.jit(lambda x: np.sin(x), mode=ns.DebugMode())(X)
    ns.jit(lambda x: np.sin(x), mode=ns.DebugMode(check_native=False))(X)


def test_an_undeclared_write_to_an_input_is_caught():
    x = X.copy()

    def scribble(*args):
        x[0] = 7
        return ()

    def add_a_callback(graph):
        graph.body.nodes.append(ops.Callback(scribble, (), given=[]))

    with pytest.raises(ns.BadOptimization, match="argument"):
        ns.jit(lambda x: x * 2, mode=debugging(add_a_callback))(x)


def test_check_finite_names_the_first_line():
    def norm(x):
        squares = np.sum(x * x)
        root = np.sqrt(squares)
        return np.log(root + x[0] + 1)

    mode = ns.DebugMode(check_finite=True)
    assert ns.jit(norm, mode=mode)(np.zeros(3)) == 0
    with pytest.raises(FloatingPointError, match=rf"infinity[^$]*:{line_of(norm, 1)},"):
        ns.jit(norm, mode=mode)(np.full(3, 1e200))
    with pytest.raises(FloatingPointError, match=rf":{line_of(norm, 2)},"):
        ns.jit(ns.grad(norm), mode=mode)(np.zeros(3))


def test_rounding_is_no_alarm():
    def chaotic(x):
        y = x[0]
        for _ in range(200):
            y = np.sin(3 * y) + y**3 / 50
        return y, np.sum(x - x.mean())

    ns.jit(chaotic, mode=ns.DebugMode())(np.random.default_rng(0).normal(size=1000))


def test_stable_forms_are_no_alarm():
    def naive(x):
        return np.log(1 + np.exp(x)), np.log(np.exp(x) / np.exp(x).sum())

    ns.jit(naive, mode=ns.DebugMode().including("stabilize"))(np.array([-800.0, -40, 1, 800]))


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(("function", "calls", "may_refuse"), CASES if TAKES_ALL else SAMPLE)
def test_no_false_alarm_on_conformance(function, calls, may_refuse):
    jit = functools.partial(ns.jit, mode=ns.DebugMode())
    engine = dataclasses.replace(runner.load_engine("numstage"), jit=jit)
    status, detail = runner.check(function, calls, engine)
    assert status == "same" or (status == "refused" and may_refuse), f"{status}: {detail}"


@pytest.mark.parametrize(
    "path",
    [
        x
        for x in PROGRAMS
        if TAKES_ALL or x.stem in ("gmm", "wave_inversion", "nbody", "deblur_loss")
    ],
    ids=lambda path: path.stem,
)
def test_no_false_alarm_on_a_workload(path):
    program = runpy.run_path(str(path))
    function = ns.grad(program["run"], program["GRAD"]) if "GRAD" in program else program["run"]
    ns.jit(function, mode=ns.DebugMode())(*program["inputs"]("small"))
