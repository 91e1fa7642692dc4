"""What the operations on whole arrays have in common."""

from __future__ import annotations

from collections.abc import Callable
from typing import TypeAlias

from ..graph import Facts, Node, Size, Value

Index: TypeAlias = tuple[Size, ...]
At: TypeAlias = Callable[[Value, Index], Value]


class ArrayOp(Node):
    """An array as a function from index to scalar, which is all that fusion needs to know."""

    def element(self, at: At, index: Index) -> Value:
        """Emit the code for one element. `at(operand, index)` does the same for an operand."""
        raise NotImplementedError

    @property
    def cost(self) -> int:
        """The work of one element, in additions, without that of the operands."""
        return 0

    @property
    def repeats_operands(self) -> bool:
        """Whether one element of an operand may be asked for many times."""
        return False

    def is_safe_anywhere(self, facts: Facts) -> bool:
        return True
