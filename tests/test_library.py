"""Every native function does what NumPy's does, at any size and without the interpreter."""

import runpy
import warnings
from pathlib import Path

import numpy as np
import pytest

import numstage as ns
from library.cases import collect
from numstage import library, ops
from numstage.graph import walk
from numstage.staging import History, stage

CASES = collect()
SIZES = (1000, 1500)  # Long enough that no axis which follows them is compiled as a constant.


def outcome(function, arguments):
    try:
        with warnings.catch_warnings(action="ignore"):
            return function(*arguments)
    except ns.StagingError:
        raise
    except Exception as error:
        return error


def assert_same(actual, expected, ulps, at):
    assert type(actual) is type(expected), f"{at}: {actual!r} is not like {expected!r}"
    if isinstance(expected, tuple | list):
        assert len(actual) == len(expected), at
        for k, pair in enumerate(zip(actual, expected)):
            assert_same(*pair, ulps, f"{at}[{k}]")
    elif isinstance(expected, np.ndarray | np.generic | float | complex):
        actual, expected = np.asarray(actual), np.asarray(expected)
        assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape), at
        if expected.dtype.kind in "fc":
            largest = np.abs(expected[np.isfinite(expected)]).max(initial=0)
            error = ulps * np.finfo(expected.dtype).eps * largest
            np.testing.assert_allclose(actual, expected, rtol=0, atol=error, err_msg=at)
            zeros = (actual == 0) & (expected == 0) & (ulps == 0)
            assert (np.signbit(actual.real) == np.signbit(expected.real))[zeros].all(), at
        else:
            np.testing.assert_array_equal(actual, expected, at)
    elif not isinstance(expected, Exception):
        assert actual == expected, at


def sharing(result, arguments):
    """Which of the results are views of which of the arguments."""
    parts = result if isinstance(result, tuple | list) else [result]
    arrays = [[x for x in side if isinstance(x, np.ndarray)] for side in (parts, arguments)]
    return [[np.may_share_memory(part, x) for x in arrays[1]] for part in arrays[0]]


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.name)
def test_case_matches_numpy(case):
    fast = ns.jit(case.function)
    for n in SIZES:
        ours, theirs = case.arguments(n), case.arguments(n)
        actual, expected = outcome(fast, ours), outcome(case.function, theirs)
        assert isinstance(expected, case.raises or ()) or not isinstance(expected, Exception)
        assert case.raises is None or isinstance(expected, case.raises)
        assert_same(actual, expected, case.ulps, "result")
        assert_same(ours, theirs, case.ulps, "arguments")
        assert sharing(actual, ours) == sharing(expected, theirs)
    if case.raises is None:
        assert fast.stats.stagings == case.stagings
        staged = stage(case.function, case.arguments(SIZES[0]), {}, lambda _: False, History())
        callbacks = [x for x in walk(staged.graph.body.nodes) if isinstance(x, ops.Callback)]
        assert not callbacks, "this went through the interpreter"


def test_every_native_function_has_a_case():
    covered = {original for case in CASES for original in case.covers}
    missing = [name for original, name in library.catalogue().items() if original not in covered]
    assert not missing, " ".join(missing)


def test_the_docs_list_what_is_native():
    tool = runpy.run_path(str(Path(__file__).parents[1] / "tools" / "list_native.py"))
    is_current = tool["PAGE"].read_text(encoding="utf-8") == tool["page"]()
    assert is_current, "run `python tools/list_native.py`"
