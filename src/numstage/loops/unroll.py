"""Unroll short loops of known length, so that 3-vectors live in registers and the loop around
them becomes the one that runs in vector lanes."""

from __future__ import annotations

from collections.abc import Sequence

from .. import ops
from ..graph import Editor, Graph, Node, Substitution, Value, constant, emit, from_size, walk
from . import sums

_ALWAYS = 4  # trips; a map any longer fills a vector on its own
_LONGEST_FOLD = 16
_LARGEST_RESULT = 200  # nodes


def unroll_short_loops(graph: Graph) -> bool:
    loops = (node for node in walk(graph.body.nodes) if isinstance(node, ops.Loop))
    return any(few_trips(loop) is not None for loop in loops) and _Unroller(graph).run()


def few_trips(loop: ops.Loop) -> int | None:
    if not isinstance(loop.trips, int) or loop.trips > _LONGEST_FOLD:
        return None
    is_plain = all(isinstance(node, ops.Map | ops.Load) for node in loop.body.nodes)
    is_fold = loop.state and (loop.is_library or is_plain)
    return loop.trips if is_fold or loop.trips <= _ALWAYS else None


class _Unroller(Editor):
    def visit(self, node: Node) -> None:
        for region in node.regions:
            self.region(region)
        if (
            isinstance(node, ops.Loop)
            and (trips := few_trips(node)) is not None
            and trips * len(list(walk(node.body.nodes))) <= _LARGEST_RESULT
        ):
            self.replace(node, _unrolled(node, trips))
        else:
            emit(node)


def _unrolled(loop: ops.Loop, trips: int) -> Sequence[Value]:
    def trip(number: int, state: Sequence[Value]) -> Sequence[Value]:
        change = Substitution(
            [(loop.index, from_size(loop.start + number)), *zip(loop.state, state)]
        )
        for node in loop.body.nodes:
            emit(node.copy(change))
        return change(loop.following)

    lanes = sums.required_lanes(loop) or 1
    if lanes == 1 or trips <= 0:
        state: Sequence[Value] = loop.initial
        for number in range(trips):
            state = trip(number, state)
        return state
    # A sum keeps the order that it has in lanes. Its lanes start from -0, which folds away.
    functions = list(map(sums.function_of, loop.folds))
    nothing = [
        constant(-ops.identity("add", x.dtype).data)
        if sums.is_rounded(fold, x)
        else ops.identity(function, x.dtype)
        for fold, function, x in zip(loop.folds, functions, loop.state)
    ]
    states: list[Sequence[Value]] = [nothing] * min(lanes, trips)
    for number in range(trips):
        states[number % lanes] = trip(number, states[number % lanes])

    def combine(a: Sequence[Value], b: Sequence[Value]) -> Sequence[Value]:
        return list(map(ops.apply, functions, a, b))

    return combine(loop.initial, sums.in_halves(states, combine))
