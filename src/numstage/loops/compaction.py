"""List the positions where a test holds, by way of one word of bits for each 64 of them.

for i in range(n):                   for each block:
    found[count] = i       =>            word = the tests of the block, in lanes
    count += test(i)                     for each set bit: found[count] = its position; ...
"""

from __future__ import annotations

from collections.abc import Callable, Sequence

import numpy as np

from .. import ops
from ..graph import (
    BOOL,
    INT,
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
)
from . import sums

_BITS = 64
_MOST_HITS = 26  # After a block with more, the plain loop is likely to be the faster.
_WORD = np.dtype(np.uint64)
_NONE, _ONE = constant(0, _WORD), constant(1, _WORD)


def is_compaction(loop: ops.Loop) -> bool:
    """Only the library's, which never looks at the spare position that follows the last."""
    match loop.state, loop.body.nodes:
        case [count], [ops.Store(_, (at,), position), *tests] if loop.is_library:
            return (
                (at, position) == (count.as_polynomial, loop.index)
                and loop.trips is not None
                and sizes.is_condition(as_size(loop.following[0]) - at)
                and all(isinstance(x, ops.Map | ops.Load) and count not in x.uses for x in tests)
            )
    return False


def emit_by_words(loop: ops.Loop, schedule: Callable[[ops.Loop], object]) -> Sequence[Value]:
    """`schedule` emits the loop that makes a word."""
    blocks, bounds = sums.blocks(loop, _BITS)
    (found,) = loop.body.nodes[0].writes()

    def block(number: Size, count: Value, last_hits: Value) -> Sequence[Value]:
        start, stop = bounds(number)

        def one_by_one() -> Sequence[Value]:
            twin = loop.copy(Substitution())
            twin.update(start=start, stop=stop, initial=(count,))
            return emit(twin).outputs

        def by_bits() -> Sequence[Value]:
            schedule(tests := _word_of(loop, start, stop))
            first = start - sizes.remainder(start, _BITS)
            return [_list_bits(tests.given[0], first, found, as_size(count))]

        (after,) = ops.cond(sizes.less(_MOST_HITS, as_size(last_hits)), one_by_one, by_bits)
        return [after, from_size(as_size(after) - as_size(count))]

    return ops.loop(0, blocks, block, [*loop.initial, constant(0)])[:1]


def _list_bits(word: Value, first: Size, found: Value, count: Size) -> Value:
    """Append the position of each set bit. Gives the new count."""

    def take(k: Size, left: Value) -> Sequence[Value]:
        below = ops.apply("subtract", left, _ONE)
        zeros = ops.apply("bitwise_and", ops.apply("invert", left), below)
        emit(ops.Store(found, (count + k,), from_size(first + _bit_count(zeros))))
        return [ops.apply("bitwise_and", left, below)]

    hits = _bit_count(word)
    ops.loop(0, hits, take, [word])
    return from_size(count + hits)


def _word_of(loop: ops.Loop, start: Size, stop: Size) -> ops.Loop:
    change, word = Substitution(), Param(_NONE.type)
    index = change.fresh(loop.index)
    with current().inside(Region([index, word])) as body:
        body.nodes += (node.copy(change) for node in loop.body.nodes[1:])
        holds = change(as_size(loop.following[0]) - as_size(loop.state[0]))
        place = ops.cast(from_size(sizes.remainder(index.as_polynomial, _BITS)), _WORD)
        bit = ops.apply(
            "where", from_size(holds, BOOL), ops.apply("left_shift", _ONE, place), _NONE
        )
        body.results = [constant(True), ops.apply("bitwise_or", word, bit)]
    return ops.Loop(start, stop, (_NONE,), body, ("bitwise_or",), True, given=[Param(word.type)])


def _bit_count(word: Value) -> Size:
    return as_size(ops.cast(ops.apply("bitwise_count", word, result=np.dtype(np.uint8)), INT))
