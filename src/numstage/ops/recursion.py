"""A region that can run itself again."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from ..graph import Evaluator, Node, Param, Region, Value, walk
from .control import Control


class Recursive(Control):
    """`body(itself, *inputs)`, where a `Recurse` inside calls `itself` with other inputs."""

    inputs: tuple[Value, ...]
    body: Region

    @property
    def regions(self) -> Sequence[Region]:
        return (self.body,)

    @property
    def itself(self) -> Param:
        return self.body.params[0]

    def calls(self) -> list[Recurse]:
        inside: list[Node] = list(walk(self.body.nodes))
        return [x for x in inside if isinstance(x, Recurse) and x.target is self.itself]

    def evaluate(self, run: Evaluator) -> Any:
        def itself(*inputs: Any) -> Any:
            callers = run.contents.copy()
            try:
                return run.region(self.body, itself, *inputs)
            finally:
                run.contents = callers

        return itself(*run(self.inputs))


class Recurse(Control):
    target: Value
    inputs: tuple[Value, ...]
    reaches: tuple[Value, ...] = ()  # the references and lists that the call may read or write

    @property
    def is_ordered(self) -> bool:
        return True

    def reads(self) -> Sequence[Value]:
        return self.reaches

    def writes(self) -> Sequence[Value]:
        return self.reaches

    def evaluate(self, run: Evaluator) -> Any:
        return run(self.target)(*run(self.inputs))
