"""Sizes and conditions: Python's integers where they are known, and otherwise the target's."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Iterable
from typing import Any

from ..graph import BOOL, INT, Size, Value, sizes
from .target import Array, Integer, Target


class Scalars:
    def __init__(self, target: Target, contents: Callable[[Value], Array], is_traced: bool) -> None:
        self.target, self.contents, self.is_traced = target, contents, is_traced

    def size(self, size: Size) -> Integer:
        if isinstance(size, int):
            return size
        if not self.is_traced:
            return sizes.transform(size, self._known)
        terms = (
            functools.reduce(operator.mul, [*map(self._atom, atoms), *[factor] * (factor != 1)])
            if atoms
            else factor
            for atoms, factor in size.terms.items()
        )
        return functools.reduce(operator.add, terms)

    def sizes(self, shape: Iterable[Size]) -> tuple[Integer, ...]:
        return tuple(map(self.size, shape))

    def test(self, condition: Size) -> Any:
        """A `bool`, or a boolean scalar that is being traced."""
        if not isinstance(condition, int) and self.is_traced:
            if (found := self._boolean(sizes.lone_atom(condition))) is not None:
                return found
            if (found := self._boolean(sizes.lone_atom(1 - condition))) is not None:
                return self.target.apply("logical_not", found)
        size = self.size(condition)
        return bool(size) if isinstance(size, int) else self._apply("not_equal", size, 0)

    def _boolean(self, atom: object) -> Array | None:
        match atom:
            case Value() if atom.dtype == BOOL:
                return self.contents(atom)
            case sizes.Less():
                return self._apply("less", *self.sizes(atom.args))
            case sizes.Equal():
                return self._apply("equal", *self.sizes(atom.args))
            case sizes.Within():
                index, length = self.sizes(atom.args)
                below = self._apply("less", index, length)
                if sizes.nonnegative(atom.args[0]):
                    return below
                return self.target.apply("logical_and", self._apply("less", -1, index), below)
        return None

    def _known(self, atom: Any) -> int:
        is_symbol = isinstance(atom, Value)
        return int(self.contents(atom) if is_symbol else atom.compute(*self.sizes(atom.args)))

    def _atom(self, atom: Any) -> Integer:
        if isinstance(atom, Value | sizes.Test):
            x = self.contents(atom) if isinstance(atom, Value) else self._boolean(atom)
            return self.target.cast(x, INT)
        args = self.sizes(atom.args)
        if isinstance(atom, sizes.Quotient | sizes.Remainder):
            return self._divide(isinstance(atom, sizes.Quotient), *args)
        greatest = functools.reduce(functools.partial(self._apply, "maximum"), args)
        if isinstance(atom, sizes.Max):
            return greatest
        least = functools.reduce(functools.partial(self._apply, "minimum"), args)
        return greatest * self._apply("minimum", least, 1)  # lengths that broadcast

    def _divide(self, is_quotient: bool, a: Integer, b: Integer) -> Integer:
        function = "floor_divide" if is_quotient else "remainder"
        if isinstance(b, int) and b:
            return self._apply(function, a, b)
        is_zero = self.target.cast(self._apply("equal", b, 0), INT)
        return self._apply(function, a, b + is_zero) * (1 - is_zero)

    def _apply(self, function: str, *operands: Integer) -> Array:
        return self.target.apply(function, *(self.target.array(x, INT) for x in operands))
