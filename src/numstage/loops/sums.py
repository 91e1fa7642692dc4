"""The one order in which the library adds floats, whatever the threads or the specialised sizes.

Terms go round a fixed number of lanes, which are then added in halves. A long sum does that for
each block of a fixed length, and adds the blocks' totals with compensation. Along an axis other
than the last there is one lane.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import TypeVar

from .. import ops
from ..graph import (
    BOOL,
    Node,
    Param,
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

T = TypeVar("T")
VECTOR_BYTES = 64  # two AVX2 registers, which hides the latency of an addition
_TERMS_PER_LANE = 32  # NumPy's pairwise sum starts from runs of 16, and then does not compensate.
_EXACT_BLOCK = 2048  # for folds whose order does not matter, so that threads can share them
_MOST_BLOCKS = 4096
_LARGEST_TWICE = 24  # nodes
_SEARCH_GROWTH = 8


def is_rounded(fold: str | None, state: Value) -> bool:
    return fold in ("add", "add in order") and state.dtype.kind in "fc"


def required_lanes(loop: ops.Loop) -> int | None:
    for fold, state in zip(loop.folds, loop.state):
        if is_rounded(fold, state):
            return VECTOR_BYTES // state.dtype.itemsize if fold == "add" else 1
    return None


def needs_lanes(loop: ops.Loop) -> bool:
    return (required_lanes(loop) or 1) > 1


def function_of(fold: str | None) -> str:
    assert fold
    return fold.removesuffix(" in order")


def in_halves(lanes: Sequence[T], combine: Callable[[T, T], T]) -> T:
    """Fold lanes as a vector does, where those missing from a power of two hold nothing."""
    lanes = list(lanes)
    while len(lanes) > 1:
        half = 1 << (len(lanes) - 1).bit_length() - 1
        lanes = [*map(combine, lanes, lanes[half:]), *lanes[len(lanes) - half : half]]
    return lanes[0]


def block_length(loop: ops.Loop) -> Size:
    lanes = required_lanes(loop)
    if lanes is not None:
        return max(lanes, 2) * _TERMS_PER_LANE
    has_inner_loop = any(isinstance(node, ops.Loop) for node in walk(loop.body.nodes))
    length = 16 if has_inner_loop else _EXACT_BLOCK
    if loop.is_library or loop.stop is None:
        return length
    # No array bounds the user's range, and each block's total takes memory.
    low, high = (sizes.quotient(x, length * _MOST_BLOCKS) for x in (loop.start, loop.stop))
    return length * sizes.maximum(high - low, 1)


def blocks(loop: ops.Loop, length: Size) -> tuple[Size, Callable[[Size], tuple[Size, Size]]]:
    """How many blocks a loop's range has, and where each starts and stops."""
    assert loop.stop is not None
    start, stop = loop.start, loop.stop
    # Blocks begin at multiples of their length, so that no bound of the user's can overflow.
    skipped = sizes.quotient(start, length)

    def bounds(number: Size) -> tuple[Size, Size]:
        first = (skipped + number) * length
        return sizes.maximum(first, start), sizes.minimum(first + length - 1, stop - 1) + 1

    return sizes.maximum(sizes.quotient(stop - 1, length) + 1 - skipped, 0), bounds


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
