"""The nodes by which a graph asks for derivatives. `autodiff` leaves only an export's `Stop`s."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import field
from typing import Any

from ..graph import Evaluator, Facts, Node, Region, Type, Value
from .arrays import ArrayOp
from .control import Control
from .views import Detached


class Watch(ArrayOp):
    """`base`, as a variable to differentiate by. Other uses of `base` count as constants.

    Of a reference it is a reference to the same memory.
    """

    base: Value

    def result_type(self) -> Type:
        return self.base.type

    @property
    def is_fresh(self) -> bool:
        return True

    def is_safe_anywhere(self, facts: Facts) -> bool:
        return False


class Unwatch(Node):
    """The end of the function that was given these watches."""

    watches: tuple[Value, ...]

    @property
    def is_ordered(self) -> bool:
        return True


class Stop(ArrayOp):
    """`x`, as a constant to every derivative."""

    x: Value

    def result_type(self) -> Type:
        return Type(self.x.dtype, self.x.shape)

    def evaluate(self, run: Evaluator) -> Any:
        return run(self.x)


class Pullback(Control):
    """The cotangent of each watched value, given those of the results.

    The watches and the results are in one region, and this is later in it or inside it.
    """

    watches: tuple[Value, ...]
    results: tuple[Value, ...]
    cotangents: tuple[Value, ...]
    level: int  # how many derivatives are being taken of what lies between
    since: Value  # the first watch, or an earlier one where memory on the way may have been made


class CustomRule(Control):
    """`results`, with a derivative of the user's own for the pullbacks of one level.

    `rule` does not run here. It takes the results' cotangents and gives those of `inputs`.
    """

    inputs: tuple[Value, ...]
    results: tuple[Value, ...]
    rule: Region
    level: int

    @property
    def regions(self) -> Sequence[Region]:
        return (self.rule,)


class RuleResult(Detached):
    """What a `CustomRule` gives in place of `base`, which the nodes from `start` on returned."""

    start: Value = field(kw_only=True)


class KnownRule(Control):
    """`results`, which several steps made from `inputs`, with one derivative for all the steps."""

    rule: str
    inputs: tuple[Value, ...]
    results: tuple[Value, ...]


class Mark(Node):
    """The start of a stretch of nodes, for the node at its end to name."""

    @property
    def is_ordered(self) -> bool:
        return True

    @property
    def is_fresh(self) -> bool:
        return True


class Checkpoint(Node):
    """The end of a stretch that a pullback runs again, instead of taping it."""

    start: Value

    @property
    def is_ordered(self) -> bool:
        return True
