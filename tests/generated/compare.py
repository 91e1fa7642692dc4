"""What counts as the same answer.

Inputs are small integers, so a library sum is exact in any order and results must be equal. Python
runs with a NumPy that notices when a sum could round, and such a call proves nothing.
"""

import warnings
import zlib
from collections import Counter
from dataclasses import dataclass, replace
from unittest import mock

import numpy as np

import numstage as ns
from differences import check_gradient, direction_for, slope
from numstage import pipeline
from numstage.graph import evaluate, verify
from numstage.rewrite import specialise
from numstage.staging import History, stage

from .arguments import calls
from .programs import generate

_MOST_EVALUATED = 1500  # elements; the evaluator takes scheduled loops one scalar at a time
_STEEPEST = 1000
_FAIR_REFUSALS = ("a Python int does not fit", "whether this is a view", "NumPy gives a view here")


class Mismatch(AssertionError):
    pass


class _MayRound(BaseException):
    pass


class _ExactNumPy:
    def __getattr__(self, name):
        return getattr(np, name)

    def sum(self, x, **options):
        _require_exact(np.result_type(x), lambda y: np.sum(y, axis=options.get("axis")), x)
        return np.sum(x, **options)

    def matmul(self, a, b):
        _require_exact(np.result_type(a, b), np.matmul, a, b)
        return np.matmul(a, b)

    def multiply(self, a, b):
        """NumPy fuses the parts of a complex product on some processors."""
        _require_exact(np.result_type(a, b), np.multiply, a, b)
        return np.multiply(a, b)


def _require_exact(dtype, operation, *operands):
    if dtype.kind in "fc":
        eighths = [8 * np.asarray(x, complex) for x in operands]
        bound = operation(*(abs(x.real) + abs(x.imag) for x in eighths))
        are_whole = all(np.array_equal(x, np.round(x)) for x in eighths)
        if not (are_whole and np.all(bound < 1 / np.finfo(dtype).eps)):
            raise _MayRound


@dataclass
class Outcome:
    results: tuple
    error: Exception | None
    buffers: list


def outcome(function, program, call):
    args, buffers = call.build(program)
    try:
        with np.errstate(all="ignore"), warnings.catch_warnings(action="ignore"):
            result = function(*args)
    except Exception as error:
        return Outcome((), error, buffers)
    return Outcome(result if isinstance(result, tuple) else (result,), None, buffers)


def equal(a, b):
    return np.array_equal(a, b, equal_nan=np.asarray(a).dtype.kind in "fc")


def close(a, b):
    return np.allclose(a, b, rtol=1e-7, atol=1e-7, equal_nan=True)


def bits(x):
    """The bytes of an array, with all its NaNs made alike."""
    x = np.asarray(x)
    return (np.where(np.isnan(x), np.nan, x) if x.dtype.kind in "fc" else x).tobytes()


def require_same(who, got, expected, same=equal, is_boxed=True):
    def require(holds, what, ours, theirs):
        if not holds:
            raise Mismatch(f"{who}: {what}\n{ours!r}\nand not\n{theirs!r}") from got.error

    require(type(got.error) is type(expected.error), "error", got.error, expected.error)
    # Only a `raise` statement is sure to come after the writes before it.
    if expected.error is None or isinstance(expected.error, KeyError):
        for ours, theirs in zip(got.buffers, expected.buffers):
            require(same(ours, theirs), "writes", ours, theirs)
    for ours, theirs in zip(got.results, expected.results, strict=True):
        kinds = [
            (type(x) if is_boxed else None, np.asarray(x).dtype, np.shape(x))
            for x in (ours, theirs)
        ]
        require(kinds[0] == kinds[1], "type", *kinds)
        require(same(ours, theirs), "values", ours, theirs)
    require(_sharing(got) == _sharing(expected), "views", _sharing(got), _sharing(expected))


def _sharing(outcome):
    arrays = [*outcome.buffers, *outcome.results]
    return [[np.may_share_memory(x, y) for y in arrays] for x in outcome.results if np.ndim(x)]


def _evaluators(function, program, call):
    """Verify the graph after each pass, and give functions that evaluate the first and last."""
    args, _ = call.build(program)
    staged = stage(function, args, {}, lambda key: False, History())
    graph, inputs = staged.graph.copy(), staged.interface.inputs
    example = graph.facts.example
    graph.may_overlap = call.overlaps
    short = [n for x in inputs for n in x.sizes if 1 < example[n] <= pipeline.SHORT_AXIS]
    specialise(graph, example, short if program.seed % 2 else [], not call.overlaps)
    stages = {}

    def after(name, graph):
        verify(graph)
        if not stages:
            stages[name] = graph.copy()

    pipeline.optimise(graph, after)
    stages["scheduled"] = graph

    def evaluator(graph):
        def run(*args):
            contents = {x.param: np.asarray(args[x.path.key]) for x in inputs}
            contents |= {n: np.int64(example[n]) for x in inputs for n in x.sizes}
            values = evaluate(graph, [contents[x] for x in staged.graph.body.params])
            return staged.interface.result.build([np.asarray(x) for x in values], {})

        return run

    return {name: evaluator(graph) for name, graph in stages.items()}


def check(program, smooth=False, brief=False):
    """Raise `Mismatch`, or count what was compared and what could not be."""
    function, tally = program.function(), Counter()
    reference, same = (function, close) if smooth else (program.function(_ExactNumPy()), equal)
    native, planned = ns.jit(function), calls(program)
    if brief:
        planned = [planned[0], planned[1 + program.seed % 3]]
    for call in planned:
        try:
            expected = outcome(reference, program, call)
        except _MayRound:
            tally["may round"] += 1
            continue
        got = outcome(native, program, call)
        if isinstance(got.error, ns.StagingError) and got.error.reason.startswith(_FAIR_REFUSALS):
            tally[f"refused: {got.error.reason}"] += 1
            continue
        tally["raised" if expected.error else "returned"] += 1
        require_same(f"native at {call}", got, expected, same)
        if call is planned[0] and program.cost(call.lengths)[1] <= _MOST_EVALUATED:
            tally["evaluated"] += 1
            for name, run in _evaluators(function, program, call).items():
                got = outcome(run, program, call)
                require_same(f"{name} at {call}", got, expected, same, is_boxed=False)
    if program.seed % 4 == 0:
        _compare_variants(program, native, planned)
    if smooth:
        tally[_compare_gradients(program, function, planned[0])] += 1
    return tally


def _compare_gradients(program, function, call):
    """Against finite differences, on copies, since the program writes to its arguments."""

    def loss(*args):
        return function(*[x.copy() for x in args[:-2]], *args[-2:])

    args, _ = replace(call, is_rough=True, overlaps=False).build(program)
    positions = tuple(range(len(program.arrays)))
    try:
        slopes = [slope(loss, args, k, direction_for(args[k])) for k in positions]
    except (IndexError, ValueError, ZeroDivisionError):
        return "had no gradient"
    if not np.all(np.abs(slopes) < _STEEPEST):
        return "were too steep for finite differences"
    check_gradient(loss, *args, argnums=positions)
    return "differentiated"


def _compare_variants(program, specialised, planned):
    generic = ns.jit(program.function())
    for call in (replace(call, is_rough=True) for call in planned):
        got = outcome(specialised, program, call)
        with mock.patch.object(pipeline, "MOST_GUESSED", 0):
            expected = outcome(generic, program, call)
        if not any(isinstance(x.error, ns.StagingError) for x in (got, expected)):
            require_same(f"variants at {call}", got, expected, lambda a, b: bits(a) == bits(b))


def print_digests(seeds):
    """What programs give at sizes long enough for threads, to compare between processes."""
    for program in map(generate, seeds):
        call = max(calls(program), key=lambda call: program.cost(call.lengths)[1])
        got = outcome(ns.jit(program.function()), program, replace(call, is_rough=True))
        arrays = [] if got.error else [*got.results, *got.buffers]
        print(program.seed, type(got.error).__name__, zlib.crc32(b"".join(map(bits, arrays))))
