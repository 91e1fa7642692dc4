"""Long folds, emitted block by block: for threads, for the cache, or to stop early."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence

from .. import ops
from ..graph import (
    BOOL,
    Facts,
    Node,
    Param,
    Region,
    Size,
    Substitution,
    Value,
    as_size,
    constant,
    current,
    emit,
    from_size,
    sizes,
    walk,
)
from .sums import ROWS_PER_BLOCK, block_length, blocks, function_of, is_rounded

_LARGEST_TWICE = 24  # nodes
_SEARCH_GROWTH = 8
_MOST_RESULTS_PER_ROW = 16  # With more, the results are the better thing to share among threads.
_ONE_PASS = 8  # So few results go down the rows together anyway.
_TALL_TERMS = range(1 << 15, 1 << 30)  # Fewer stay in the cache; more need too large a buffer.


def is_tall_sum(node: ops.Reduce, facts: Facts) -> bool:
    """Whether a sum goes down many short rows in the example. Only speed depends on that."""
    if not is_rounded(node.function, node) or 0 not in node.axes or node.x.ndim - 1 in node.axes:
        return False
    found = map(facts.in_example, (node.x.shape[0], node.shape[-1], sizes.product(node.shape)))
    rows, width, results = (n or 0 for n in found)
    has_many_rows = rows > max(2 * ROWS_PER_BLOCK, width, results // _MOST_RESULTS_PER_ROW)
    return has_many_rows and results > _ONE_PASS and rows * results in _TALL_TERMS


def emit_tall_sum(node: ops.Reduce, at: ops.At) -> Value:
    """Take all the results through one block of rows before the next, and give their buffer.

    The order of additions is the same as if each result went down all the rows by itself.
    """
    rows, *rest = node.x.shape
    count = sizes.quotient(rows + ROWS_PER_BLOCK - 1, ROWS_PER_BLOCK)
    totals = emit(ops.New(node.dtype, (count, *node.shape)))

    def add_block(number: Size) -> None:
        first = number * ROWS_PER_BLOCK
        shape = (sizes.minimum(rows - first, ROWS_PER_BLOCK), *rest)
        with current().inside(Region()):
            axes = [(n, axis, 1) for axis, n in enumerate(shape)]
            part = ops.Reduce("add", ops.view(node.x, axes, (first, *[0] * len(rest))), node.axes)
        ops.nest(node.shape, lambda i: emit(ops.Store(totals, (number, *i), part.element(at, i))))

    def add_totals(index: ops.Index) -> None:
        def term(number: Size) -> list[Value]:
            return [emit(ops.Load(totals, (number, *index)))]

        (total,) = _combine(["add in order"], [ops.identity("add", node.dtype)], count, term)
        emit(ops.Store(result, index, total))

    ops.loop(0, count, add_block)
    result = emit(ops.New(node.dtype, node.shape))
    ops.nest(node.shape, add_totals)
    return result


def emit_whole_or_in_blocks(loop: ops.Loop, work: Size | None) -> Sequence[Value]:
    """Spare a fold that has only one block the buffer, the call and the compensation."""
    assert loop.trips is not None
    if len(list(walk([loop]))) > _LARGEST_TWICE:
        return emit_in_blocks(loop, work)
    return ops.cond(
        sizes.less(block_length(loop), loop.trips),
        functools.partial(emit_in_blocks, loop, work),
        functools.partial(_emitted, loop.copy(Substitution())),
    )


def _emitted(node: Node) -> Sequence[Value]:
    return emit(node).outputs


def emit_in_blocks(loop: ops.Loop, work: Size | None) -> Sequence[Value]:
    """Emit a folding loop block by block, on threads if `work` is given."""
    count, bounds = blocks(loop, block_length(loop))
    folds, initial = loop.folds, loop.initial

    def block(number: Size) -> Sequence[Value]:
        start, stop = bounds(number)
        nothing = tuple(ops.identity(function_of(f), x.dtype) for f, x in zip(folds, initial))
        given = [Param(x.type) for x in initial]
        loop.update(start=start, stop=stop, initial=nothing, given=given)
        return emit(loop).given

    if work is None:
        return _combine(folds, initial, count, block)

    def on_threads(first: Size, many: Size, work: Size, before: Sequence[Value]) -> list[Value]:
        totals = [emit(ops.New(x.dtype, (many,))) for x in before]

        def keep(number: Size) -> None:
            for buffer, total in zip(totals, block(first + number)):
                emit(ops.Store(buffer, (number,), total))

        ops.loop(0, many, keep)
        current().region.nodes[-1].update(work=work)
        return _combine(folds, before, many, lambda k: [emit(ops.Load(x, (k,))) for x in totals])

    if not _is_search(loop):
        return on_threads(0, count, work, initial)

    # Each round takes more blocks than all before it, and the one that settles the answer is last.
    def search(_: Size, searched: Value, answer: Value) -> list[Value]:
        first = as_size(searched)
        many = sizes.minimum(first * _SEARCH_GROWTH + 1, count - first)
        found = on_threads(first, many, sizes.quotient(work, count) * many, [answer])
        return [from_size(first + many), *found]

    _, answer = ops.loop(0, 64, search, [from_size(0), *initial])
    rounds = current().region.nodes[-1].regions[0]
    searched, found = map(as_size, rounds.results[1:])
    is_open = found if folds == ("logical_and",) else 1 - found
    rounds.results[0] = from_size(is_open * sizes.less(searched, count), BOOL)
    return [answer]


def _is_search(loop: ops.Loop) -> bool:
    """Whether a loop is `any` or `all` and nothing else, so that it may stop when it knows."""
    if loop.folds not in (("logical_or",), ("logical_and",)) or loop.state[0].dtype != BOOL:
        return False
    return not any(node.writes() or node.is_ordered for node in walk([loop]))


def _combine(
    folds: Sequence[str | None],
    initial: Sequence[Value],
    count: Size,
    terms: Callable[[Size], Sequence[Value]],
) -> list[Value]:
    rounded = [k for k, x in enumerate(initial) if is_rounded(folds[k], x)]

    def trip(number: Size, *state: Value) -> list[Value]:
        new = terms(number)
        totals = [ops.apply(function_of(f), old, term) for f, old, term in zip(folds, state, new)]
        errors = state[len(initial) :]
        lost = (_rounding_error(state[k], new[k], totals[k]) for k in rounded)
        return [*totals, *(ops.apply("add", a, b) for a, b in zip(errors, lost))]

    state = list(
        ops.loop(0, count, trip, [*initial, *(constant(0, initial[k].dtype) for k in rounded)])
    )
    for k, error in zip(rounded, state[len(initial) :]):
        corrected = ops.apply("add", state[k], error)
        is_finite = ops.apply("isfinite", corrected)
        state[k] = ops.apply("where", is_finite, corrected, state[k])
    return state[: len(initial)]


def _rounding_error(a: Value, b: Value, total: Value) -> Value:
    """Knuth's two-sum: exactly what `total = a + b` lost."""
    from_b = ops.apply("subtract", total, a)
    from_a = ops.apply("subtract", total, from_b)
    return ops.apply("add", ops.apply("subtract", a, from_a), ops.apply("subtract", b, from_b))
