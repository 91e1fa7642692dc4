"""Drop the checks that cannot fail, given the branches taken and the way that counters move."""

from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple

from .. import ops
from ..graph import Editor, Graph, Node, Size, Value, as_size, constant, emit, from_size, sizes

_FALSE = constant(False)


class Drift(NamedTuple):
    """A piece of loop state that moves only up, or only down, from where it starts."""

    start: Value
    direction: int


class CheckProver(Editor):
    def __init__(self, graph: Graph, drifts: Mapping[Value, Drift], guess: bool = False) -> None:
        """With `guess`, a check in a loop that the example passes may become a guard on entry."""
        super().__init__(graph)
        self.drifts, self.guess = drifts, guess
        self.in_loop = False
        self.conjunctions: dict[Value, Size] = {}  # each `a and b`, times the `a` that it implies

    def visit(self, node: Node) -> None:
        facts = self.facts
        match node:
            case ops.Check(condition) if self._always(condition):
                return
            case ops.Wrap(index, length) if self._holds(index):
                if not self._holds(length - 1 - index):
                    emit(ops.Check(sizes.within(index, length), node.failure, node.details))
                self.replace(node, [from_size(index)])
            case ops.Wrap(index, length) if self._goes_round(index, length):
                self.replace(node, [from_size(sizes.remainder(index, length))])
            case ops.Cond():
                node.update(test=facts.simplify(node.test))
                spelt_out = sizes.substitute(node.test, self.conjunctions)
                for side, condition in ((node.then, spelt_out), (node.otherwise, 1 - node.test)):
                    with facts.given(condition):
                        self.region(side)
                emit(node)
                for given, otherwise in zip(node.given, node.otherwise.results):
                    if otherwise == _FALSE and self.drifts:
                        self.conjunctions[given] = spelt_out * given.as_polynomial
            case ops.Loop():
                outer, self.in_loop = self.in_loop, True
                self.keep(node)
                self.in_loop = outer
            case _:
                self.keep(node)

    def _always(self, condition: Size) -> bool:
        if self.facts.simplify(condition, self.guess and self.in_loop, eagerly=True) == 1:
            return True
        test = sizes.lone_atom(condition)
        if not isinstance(test, sizes.Within) or self.drifts.keys().isdisjoint(test.symbols):
            return False
        index, length = test.args
        return self._holds(index) and self._holds(length - 1 - index)

    def _goes_round(self, index: Size, length: Size) -> bool:
        """Whether an index only steps back across the start, as `u[i - 1]` does on a ring."""
        return self.in_loop and self._holds(index + length) and self._holds(length - 1 - index)

    def _holds(self, size: Size) -> bool:
        """Whether a size is never negative."""
        if self.guess and self.in_loop:
            return self.facts.guess_nonnegative(size)
        least = size
        for x in sizes.symbols(size) & self.drifts.keys():
            slope, (start, direction) = sizes.slope(least, x), self.drifts[x]
            if isinstance(slope, int) and slope * direction > 0:
                least = sizes.substitute(least, {x: as_size(self.change(start))})
        return any(map(self.facts.nonnegative, {size, least}))
