"""The one order in which the library adds floats, whatever the threads or the specialised sizes.

Terms go round a fixed number of lanes, which are then added in halves. A long sum does that for
each block of a fixed length, and adds the blocks' totals with compensation. Along an axis other
than the last there is one lane.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from typing import TypeVar

from .. import ops
from ..graph import Size, Substitution, Value, emit, from_size, sizes

T = TypeVar("T")
VECTOR_BYTES = 64  # two AVX2 registers, which hides the latency of an addition
_TERMS_PER_LANE = 32  # NumPy's pairwise sum starts from runs of 16, and then does not compensate.
ROWS_PER_BLOCK = 2 * _TERMS_PER_LANE  # where there is one lane
_EXACT_BLOCK = 2048  # for folds whose order does not matter, so that threads can share them
_MOST_BLOCKS = 4096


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


def emit_without_lanes(loop: ops.Loop) -> Sequence[Value]:
    """A sum in the order that it has in lanes, for when those are taken by a loop around it."""
    count, functions = required_lanes(loop), list(map(function_of, loop.folds))
    assert count and loop.stop is not None
    partial = [emit(ops.New(x.dtype, (count,))) for x in loop.state]

    def put(lane: Size, values: Iterable[Value]) -> None:
        for buffer, x in zip(partial, values):
            emit(ops.Store(buffer, (lane,), x))

    def get(lane: Size) -> Sequence[Value]:
        return [emit(ops.Load(buffer, (lane,))) for buffer in partial]

    def trip(i: Size) -> None:
        lane = sizes.remainder(i - loop.start, count)
        change = Substitution([(loop.index, from_size(i)), *zip(loop.state, get(lane))])
        for node in loop.body.nodes:
            emit(node.copy(change))
        put(lane, change(loop.following))

    def combine(a: Sequence[Value], b: Sequence[Value]) -> Sequence[Value]:
        return list(map(ops.apply, functions, a, b))

    for lane in range(count):
        put(lane, map(ops.identity, functions, (x.dtype for x in partial)))
    ops.loop(loop.start, loop.stop, trip)
    return combine(loop.initial, in_halves(list(map(get, range(count))), combine))


def block_length(loop: ops.Loop) -> Size:
    lanes = required_lanes(loop)
    if lanes is not None:
        return max(lanes * _TERMS_PER_LANE, ROWS_PER_BLOCK)
    length = 16 * loop.lanes if ops.has_loop(loop.body.nodes) else _EXACT_BLOCK
    if loop.is_library or loop.stop is None:
        return length
    # No array bounds the user's range, and each block's total takes memory.
    low, high = (sizes.quotient(x, length * _MOST_BLOCKS) for x in (loop.start, loop.stop))
    return length * sizes.maximum(high - low, 1)


def may_start_far_out(loop: ops.Loop) -> bool:
    """Whether a loop's trips may lie so near an end of 64 bits that a step past them wraps."""
    return not (loop.is_library or sizes.fits(loop.start, 2**62))


def blocks(loop: ops.Loop, length: Size) -> tuple[Size, Callable[[Size], tuple[Size, Size]]]:
    """How many blocks a loop's range has, and where each starts and stops."""
    assert loop.stop is not None
    start, stop = loop.start, loop.stop
    # Blocks begin at multiples of their length, so that no bound of the user's can overflow.
    skipped = sizes.quotient(start, length)

    count = sizes.maximum(sizes.quotient(stop - 1, length) + 1 - skipped, 0)
    if not sizes.fits(stop - 1):
        count *= sizes.less(start, stop)

    def bounds(number: Size) -> tuple[Size, Size]:
        first = (skipped + number) * length
        if may_start_far_out(loop):  # The outer edges of the end blocks may not fit.
            return (
                sizes.choose(sizes.less(0, number), first, start),
                sizes.choose(sizes.less(number + 1, count), first + length, stop),
            )
        return sizes.maximum(first, start), sizes.minimum(first + length - 1, stop - 1) + 1

    return count, bounds
