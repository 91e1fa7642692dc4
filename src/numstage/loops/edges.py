"""Take the first and last trips out of a loop that tests for its ends, so that the rest need not.

for i in range(n):                          y[0] = x[0]
    y[i] = x[max(i - 1, 0)]       =>        for i in range(1, n): y[i] = x[i - 1]
"""

from __future__ import annotations

import functools
from collections.abc import Container, Iterator, Sequence
from typing import Any, TypeGuard

from .. import ops
from ..graph import (
    Computed,
    Editor,
    Facts,
    Graph,
    Node,
    Size,
    Substitution,
    Value,
    emit,
    from_size,
    sizes,
    walk,
)
from .lanes import SCALAR_NODES

_LARGEST_BODY = 120  # nodes
_THINNEST = 4  # An edge is at most one part in this many of the example's trips.


def peel_edges(graph: Graph) -> bool:
    interiors: dict[Node, tuple[Size, Size]] = {}
    for node in reversed(list(walk(graph.body.nodes))):  # inner loops first
        if _is_candidate(node, interiors) and (found := _interior(node, graph.facts)):
            interiors[node] = found
    return bool(interiors) and _Peeler(graph, interiors).run()


def _is_candidate(node: Node, peeled: Container[Node]) -> TypeGuard[ops.Loop]:
    if not isinstance(node, ops.Loop) or node.is_library or node.trips is None:
        return False
    inside = list(walk(node.body.nodes))
    return (
        len(inside) <= _LARGEST_BODY
        and all(isinstance(x, ops.Store | SCALAR_NODES) and x not in peeled for x in inside)
        and all(x.type.is_scalar for x in node.state)
    )


def _interior(loop: ops.Loop, facts: Facts) -> tuple[Size, Size] | None:
    """The trips on which every test for an end has one outcome."""
    assert loop.stop is not None
    lows, highs = [loop.start], [loop.stop]
    for first, last in _turning_points(loop):
        before, after, trips = (
            facts.in_example(x)
            for x in (last - loop.start, loop.stop - first, loop.stop - loop.start)
        )
        if (
            before is None
            or after is None
            or not (trips and sizes.fits(first) and sizes.fits(last))
        ):
            continue
        if 0 < before <= trips // _THINNEST:
            lows.append(last)
        elif 0 < after <= trips // _THINNEST:
            highs.append(first)
    if not (lows[1:] or highs[1:]):
        return None
    return sizes.maximum(*lows), _least(*highs)


def _least(*bounds: Size) -> Size:
    """`sizes.minimum` negates, which would wrap a user's bound of -2**63."""
    return -1 - sizes.maximum(*(-1 - x for x in bounds))


def _turning_points(loop: ops.Loop) -> Iterator[tuple[Size, Size]]:
    """For each comparison of the index, the trips before which and from which it stays the same."""
    nodes = list(walk(loop.body.nodes))
    inner = [x for x in nodes if isinstance(x, ops.Loop)]
    for atom in dict.fromkeys(_atoms([x.fields() for x in nodes], loop.index)):
        a, b, *others = atom.args
        slope, rest = sizes.split(a - b, loop.index)
        if slope in (1, -1) and not others:
            point = -rest * slope  # where the two are equal
            first, last = (sign * ops.reach(sign * point, inner) for sign in (-1, 1))
            is_rising, is_max = slope == 1, isinstance(atom, sizes.Max)
            if isinstance(atom, sizes.Less):
                yield first + (not is_rising), last + (not is_rising)
            else:
                yield first + is_max, last + (not is_max)


def _atoms(operand: Any, index: Value) -> Iterator[sizes.Derived]:
    """The comparisons that involve an index, at any depth."""
    if isinstance(operand, tuple | list):
        for x in operand:
            yield from _atoms(x, index)
    elif isinstance(operand, Computed):
        yield from _atoms(operand.size, index)
    elif isinstance(operand, sizes.Polynomial):
        for atom in dict.fromkeys(sizes.atoms(operand)):
            if isinstance(atom, sizes.Less | sizes.Equal | sizes.Max) and index in atom.symbols:
                yield atom
                yield from _atoms(atom.args, index)


class _Peeler(Editor):
    def __init__(self, graph: Graph, interiors: dict[Node, tuple[Size, Size]]) -> None:
        super().__init__(graph)
        self.interiors = interiors

    def visit(self, node: Node) -> None:
        if not (isinstance(node, ops.Loop) and node in self.interiors):
            self.keep(node)
            return
        assert node.stop is not None
        self.region(node.body)
        (low, high), start, stop = self.change(self.interiors[node]), node.start, node.stop
        state = _edge(node, start, _least(low, stop), node.initial)
        state = _part(node, low, high, state)
        self.replace(node, _edge(node, sizes.maximum(low, high), stop, state))


def _edge(loop: ops.Loop, start: Size, stop: Size, state: Sequence[Value]) -> Sequence[Value]:
    """On the unlikely side of a branch, it is compiled once and plainly."""
    trips = functools.partial(_part, loop, start, stop, state)
    return ops.cond(1 - sizes.less(start, stop), lambda: state, trips, is_likely=True)


def _part(loop: ops.Loop, start: Size, stop: Size, initial: Sequence[Value]) -> Sequence[Value]:
    def trip(i: Size, *state: Value) -> list[Value]:
        change = Substitution([(loop.index, from_size(i)), *zip(loop.state, state)])
        for node in loop.body.nodes:
            emit(node.copy(change))
        return change(loop.following)

    return ops.loop(start, stop, trip, initial, is_library=False)
