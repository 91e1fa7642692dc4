"""Signatures refuse what they do not describe, and shapes are found without running."""

import pickle
import re
import sys
import tracemalloc
from collections import namedtuple
from dataclasses import dataclass

import numpy as np
import pytest

import numstage as ns
from library.cases import collect
from numstage import TensorSpec, ops
from numstage.graph import walk
from numstage.staging import History

ROWS = TensorSpec([None, 40])
Pair = namedtuple("Pair", "low high")


@dataclass
class Layer:
    weights: object
    name: str = "layer"


def affine(x, layer, scale=1.0):
    return (x @ layer["w"] + layer["b"][0]) * scale


def good_layer():
    return {"w": np.ones((40, 2)), "b": [np.ones(2), 0.5]}


@pytest.fixture(scope="module")
def declared():
    layer = {"w": TensorSpec([40, None]), "b": [TensorSpec(None), TensorSpec([])]}
    fast = ns.jit(affine, input_signature=[ROWS, layer])
    fast(np.ones((30, 40)), good_layer())
    return fast


@pytest.mark.parametrize(
    ("x", "change", "kind", "words"),
    [
        (np.ones((30, 41)), {}, ValueError, "`x` has length 41 on axis 1"),
        (np.ones(40), {}, ValueError, "`x` has 1 axes"),
        (np.ones((30, 40), "f4"), {}, TypeError, "`x` has dtype float32"),
        ([[1.0] * 40], {}, TypeError, "`x` is of type list"),
        (None, {"w": np.ones((39, 2))}, ValueError, r"`layer\['w'\]` has length 39"),
        (None, {"b": [np.ones(2), 1]}, TypeError, r"`layer\['b'\]\[1\]` has dtype int64"),
        (None, {"b": [np.ones(2)]}, TypeError, r"`layer\['b'\]` has \[0\]"),
        (None, {"extra": 1}, TypeError, "`layer` has"),
    ],
)
def test_a_mismatch_after_a_good_call_names_its_argument(declared, x, change, kind, words):
    x, stagings = np.ones((30, 40)) if x is None else x, declared.stats.stagings
    with pytest.raises(kind, match=words):
        declared(x, good_layer() | change)
    with pytest.raises(kind, match=words):
        declared(layer=good_layer() | change, x=x)
    assert declared.stats.stagings == stagings


def test_a_warm_call_runs_no_python(declared):
    x, layer, calls = np.ones((50, 40)), good_layer(), []
    sys.setprofile(lambda frame, event, _: calls.append(frame) if event == "call" else None)
    try:
        result = declared(x, layer)
    finally:
        sys.setprofile(None)
    assert not calls
    np.testing.assert_array_equal(result, affine(x, layer))


def test_a_declared_size_is_a_constant_of_the_code():
    graph = ns.jit(np.sum, input_signature=[ROWS])._stage((np.ones((30, 40)),), {}, History()).graph
    assert [graph.facts.resolve(n) == 40 for n in graph.body.params[-1].shape] == [False, True]


def test_static_arguments_have_no_entry_and_none_takes_anything():
    def total(axis, *arrays):
        return sum(x.sum(axis) for x in arrays)

    fast = ns.jit(static_argnums=0, input_signature=[None, ROWS])(total)
    np.testing.assert_array_equal(fast(1, np.ones((2, 3), int), np.ones((2, 40))), [43, 43])
    with pytest.raises(ValueError, match=r"`arrays\[1\]`"):
        fast(1, np.ones((2, 3)), np.ones((2, 3)))


def test_a_signature_holds_inside_compiled_code_and_after_pickling():
    inner = ns.jit(np.sum, input_signature=[TensorSpec([3])])
    outer = ns.jit(lambda x: inner(x[x > 0]))
    assert outer(np.array([1.0, -1, 2, 3])) == 6
    for function in (outer, pickle.loads(pickle.dumps(inner))):
        with pytest.raises(ValueError, match="`a` has length 4"):
            function(np.ones(4))


@pytest.mark.parametrize("signature", [ROWS, [ROWS] * 4, [(3, 4)]])
def test_a_malformed_signature_is_refused_at_once(signature):
    with pytest.raises(TypeError, match="input_signature"):
        ns.jit(affine, input_signature=signature)


def test_a_spec_is_not_an_argument_for_a_call():
    with pytest.raises((AttributeError, ns.StagingError)):
        ns.jit(lambda x: x.sum())(ROWS)


# Shapes without running


def test_results_keep_their_nesting():
    def run(x, layers, n, axis):
        print("never")
        y = x @ layers[0].weights
        return {
            "pair": Pair(y.min(axis), y[y > 0]),
            "rest": [np.zeros(n, int), 1.5, None, Layer(x)],
        }

    found = ns.eval_on_shapes(run, 3)(ROWS, [Layer(np.ones((40, 7)))], 5, axis=0)
    assert found == {
        "pair": Pair(TensorSpec([7]), TensorSpec([None])),
        "rest": [TensorSpec([5], int), TensorSpec([]), None, Layer(ROWS)],
    }
    assert type(found["pair"]) is Pair


def test_an_unknown_rank_leaves_only_dtypes():
    anything = {"x": TensorSpec(None, "f4")}
    found = ns.eval_on_shapes(lambda given: given["x"].transpose(2, 0, 1) > 0)(anything)
    assert found == TensorSpec(None, bool)


def test_results_whose_number_depends_on_an_unknown_rank_are_refused():
    with pytest.raises(ns.StagingError, match="rank"):
        ns.eval_on_shapes(np.nonzero)(TensorSpec(None))


def test_a_gradient_has_the_shape_of_its_argument():
    assert ns.eval_on_shapes(ns.grad(lambda x: (x**2).sum()))(ROWS) == ROWS


def test_an_interpreted_call_allocates_nothing_of_the_declared_size():
    tracemalloc.start()
    found = ns.eval_on_shapes(np.i0)(TensorSpec([10**6, 10**6]))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert (found, peak < 10**8) == (TensorSpec([None, None]), True)


@pytest.mark.parametrize(
    ("function", "kind"),
    [(lambda x: x + x.T, ValueError), (lambda x: x[:, 7], IndexError), (np.linalg.inv, ValueError)],
)
@pytest.mark.parametrize("x", [np.ones((3, 4)), TensorSpec([10**9, 4])], ids=["array", "spec"])
def test_an_error_that_shapes_decide_is_raised(function, kind, x):
    with pytest.raises(kind):
        ns.eval_on_shapes(function)(x)


# The library's table


# `squeeze` takes its rank from sizes, and an array of no items is of floats whatever they would be.
UNKNOWABLE = re.compile("which axes have length one|depends on the path|depend on a rank")


def described(arguments, shape_of):
    return [TensorSpec(shape_of(x), x.dtype) if type(x) is np.ndarray else x for x in arguments]


def assert_describes(spec, actual):
    if isinstance(actual, tuple | list):
        assert (type(spec), len(spec)) == (type(actual), len(actual))
        for pair in zip(spec, actual):
            assert_describes(*pair)
    elif isinstance(actual, np.ndarray | np.generic | int | float | complex):
        assert spec.dtype == np.asarray(actual).dtype
        for size, length in zip(spec.shape or (), np.shape(actual), strict=spec.shape is not None):
            assert size in (length, None)
    else:
        assert spec == actual


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("case", [x for x in collect() if not x.raises], ids=lambda x: x.name)
def test_case_has_its_shapes_under_any_spec(case):
    expected, arguments = case.function(*case.arguments(1000)), case.arguments(1000)
    shapes_of = ns.eval_on_shapes(case.function)
    for shape_of in (np.shape, lambda x: [None] * x.ndim, lambda x: None):
        specs = described(arguments, shape_of)
        try:
            assert_describes(shapes_of(*specs), expected)
        except ns.StagingError as refusal:
            assert shape_of is not np.shape and UNKNOWABLE.search(refusal.reason)
        signature = [x if isinstance(x, TensorSpec) else None for x in specs]
        staged = ns.jit(case.function, input_signature=signature)._stage(arguments, {}, History())
        assert not any(isinstance(x, ops.Callback) for x in walk(staged.graph.body.nodes))
