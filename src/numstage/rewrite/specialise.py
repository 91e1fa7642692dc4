"""Fit a staged graph to the sizes of one call, without staging again.

Short axes become constants, and checks in loops become guards on entry where the example shows
that they cannot fail. A call that breaks those guards gets another variant of the same graph.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any

from ..graph import (
    Facts,
    Graph,
    Param,
    Size,
    Substitution,
    Value,
    from_size,
)
from ..graph.sizes import Max, Polynomial, atoms
from .checks import CheckProver
from .orders import deciding_extents, join_rows

SHORT_AXIS = 16  # An axis up to this long may become a constant.


def specialise(
    graph: Graph, example: Mapping[Value, int], fixed: Iterable[Value], guess: bool
) -> None:
    """`graph.facts.guards` then holds what a call must satisfy, besides the guards of staging."""
    join_rows(graph)
    general = {n: graph.facts.simplify(graph.facts.resolve(n)) for n in deciding_extents(graph)}
    facts = graph.facts
    facts.example, facts.guards, facts.may_guess_checks = dict(example), [], guess
    for symbol in fixed:
        facts.specialise(symbol.as_polynomial)
    known = len(facts.equalities)
    _Specialiser(graph, _Simplification(facts, guess, general)).run()
    if len(facts.equalities) > known:  # The nodes before a guess have not had its benefit.
        general = {n: n for n in deciding_extents(graph)}
        _Specialiser(graph, _Simplification(facts, guess, general)).run()


class _Simplification(Substitution):
    """Also simplifies every size, the same way wherever it occurs.

    A size in `general` that would become one takes its form from there instead.
    """

    def __init__(self, facts: Facts, guess: bool, general: Mapping[Size, Size]) -> None:
        super().__init__()
        self.facts, self.guess, self.general = facts, guess, general
        self._simplified: dict[Size, Size] = {}

    def affects(self, values: frozenset[Value]) -> bool:
        return True

    def size(self, size: Polynomial) -> Size:
        if size not in self._simplified:
            # The result stands wherever the size does, so it may not lean on this branch's test.
            with self.facts.anywhere():
                resolved = self.facts.resolve(super().size(size))
                found = self.facts.simplify(resolved, self.guess, self._is_short_slice(resolved))
            if found == 1:
                found = self.general.get(size, 1)
                found = found if isinstance(found, int) else super().size(found)
            self._simplified[size] = found
        return self._simplified[size]

    def _is_short_slice(self, size: Size) -> bool:
        """Whether it is a small constant for all arrays that are long enough, as for `x[:3]`."""
        if not (self.guess and any(isinstance(atom, Max) for atom in atoms(size))):
            return False
        is_short = self.facts.in_example(size) in range(2, SHORT_AXIS + 1)
        return is_short and isinstance(self.facts.copy().simplify(size, True, True), int)

    def __call__(self, operand: Any) -> Any:
        if (
            isinstance(operand, Param)
            and operand in self.facts.equalities
            and operand.dtype == "int64"
        ):
            return from_size(self.size(operand.as_polynomial))
        return super().__call__(operand)


class _Specialiser(CheckProver):
    def __init__(self, graph: Graph, change: _Simplification) -> None:
        super().__init__(graph, {}, change.guess)
        self.change = change
        for k, param in enumerate(graph.body.params):
            if param.shape:
                graph.body.params[k] = self.change[param] = param.twin(self.change(param.type))
