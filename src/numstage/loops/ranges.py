"""Neither check nor wrap an index array whose making keeps it in range.

    k = np.clip(k, 0, len(y) - 2);  y[k] + y[k + 1]

A check takes a pass over the indices, and stands between the loops before and after it.
"""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterator

import numpy as np

from .. import ops
from ..graph import INT, Editor, Graph, Node, Param, Size, Type, Value, as_size, sizes, walk
from ..rewrite import remove_dead_code
from ..rewrite.rules import inputs_of, known

_DEEPEST = 7  # operations behind an index
_MOST_TERMS = 8  # Each product of two sums multiplies their numbers of terms.

_EXACT: dict[str, Callable[..., Size]] = {
    "add": operator.add,
    "subtract": operator.sub,
    "multiply": operator.mul,
    "maximum": sizes.maximum,
    "minimum": sizes.minimum,
    "invert": lambda x: -1 - x,
    "cast": lambda x: x,
}


def trust_index_ranges(graph: Graph) -> None:
    if any(map(_is_greatest, walk(graph.body.nodes))) and _Truster(graph).run():
        remove_dead_code(graph)


def _is_greatest(node: object) -> bool:
    return isinstance(node, ops.Reduce) and node.function == "maximum" and _is_integer(node)


def _limits(condition: Size) -> Iterator[tuple[sizes.Less, Value]]:
    """The tests of `indices.max() < n` in a condition."""
    for atom in sizes.atoms(condition):
        if isinstance(atom, sizes.Less):
            x = sizes.lone_atom(atom.args[0])
            if isinstance(x, ops.Map) and x.function == "cast" and x.dtype == INT:
                x = x.inputs[0]
            if isinstance(x, ops.Reduce) and _is_greatest(x):
                yield atom, x.x
        elif isinstance(atom, sizes.Derived):
            for arg in atom.args:
                yield from _limits(arg)


def _is_integer(x: Value) -> bool:
    return x.dtype.kind in "iu" and np.can_cast(x.dtype, INT)


class _Truster(Editor):
    def visit(self, node: Node) -> None:
        match node:
            case ops.Map("where", (test, _, x)) if self._is_never_negative(x, test):
                self.replace(node, [x])
            case ops.Check(condition) if self._always(condition):
                self.replace(node, [])
            case _:
                self.keep(node)

    def _is_never_negative(self, x: Value, test: Value) -> bool:
        """Where `test` is `x < 0`."""
        match inputs_of(test, "less"):
            case [compared, zero] if compared is x and x.shape and x.dtype == INT:
                return known(zero) == 0 and self._holds(self._element(x))
        return False

    def _always(self, condition: Size) -> bool:
        return any(
            self.facts.simplify(sizes.substitute(condition, {test: 1})) == 1
            and self._holds(test.args[1] - 1 - self._element(indices))
            for test, indices in _limits(condition)
        )

    def _holds(self, size: Size) -> bool:
        """Whether a size is never negative."""
        facts = self.facts
        return facts.guess_nonnegative(size) if facts.may_guess_checks else facts.nonnegative(size)

    def _element(self, x: Value, depth: int = _DEEPEST) -> Size:
        """A size that stands for any one element of an array of integers."""
        limits = np.iinfo(x.dtype)
        match x:
            case _ if x.type.is_scalar:
                return as_size(x)
            case ops.View() | ops.Reshape() | ops.Gather():
                return self._element(x.base, depth)
            case ops.Arange(length):
                return _between(0, length - 1)
            case ops.ArgReduce():
                return _between(*(bounds[0] for bounds in x.bounds()))
            case ops.Map(function, inputs) if depth and all(map(_is_integer, inputs)):
                found = self._apply(function, [self._element(y, depth - 1) for y in inputs])
                if found is not None:
                    low, high = sizes.interval(found)
                    if limits.min <= low and high <= limits.max:
                        is_short = isinstance(found, int) or len(found.terms) <= _MOST_TERMS
                        return found if is_short else _between(low, high)
        return _between(int(limits.min), int(limits.max))

    def _apply(self, function: str, operands: list[Size]) -> Size | None:
        last = operands[-1]
        if function == "remainder" and self._holds(last - 1):
            return _between(0, last - 1)
        if function == "bitwise_and" and isinstance(last, int) and last >= 0:
            return _between(0, last)
        if function == "right_shift" and isinstance(last, int) and 0 <= last < 63:
            return sizes.quotient(operands[0], 1 << last)
        return _EXACT[function](*operands) if function in _EXACT else None


def _between(low: Size, high: Size) -> Size:
    return Param(Type(INT), "element", low, high).as_polynomial
