"""Drop the checks that cannot fail, given the branches taken and the way that counters move."""

from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple

from .. import ops
from ..graph import Editor, Graph, Node, Size, Value, as_size, constant, emit, from_size, sizes

_FALSE = constant(False)
_MOST_IMPLIED = 24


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
        self.conjunctions: dict[sizes.Atom, list[Size]] = {}  # for each `a and b`, what it implies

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
                for side, condition in ((node.then, node.test), (node.otherwise, 1 - node.test)):
                    with facts.given(*self._implied(condition)):
                        self.region(side)
                emit(node)
                for given, then, otherwise in zip(node.given, *(x.results for x in node.regions)):
                    if otherwise == _FALSE:
                        implied = [*self._implied(node.test), *self._implied(as_size(then))]
                        self.conjunctions[given] = implied
            case ops.Loop():
                outer, self.in_loop = self.in_loop, True
                self.keep(node)
                self.in_loop = outer
            case _:
                self.keep(node)

    def _implied(self, condition: Size) -> list[Size]:
        """A condition, and the operands of each `and` that it needs."""
        needed = (
            x
            for x in dict.fromkeys(sizes.atoms(condition))
            if x in self.conjunctions and sizes.substitute(condition, {x: 0}) == 0
        )
        return [condition, *(y for x in needed for y in self.conjunctions[x][-_MOST_IMPLIED:])]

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
