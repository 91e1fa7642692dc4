"""Checks on where arrays lie in memory, which a framework's rules may ask for.

They wait for the variant, which alone knows whether arguments overlap. Most then hold for certain
and vanish, some become tests of sizes, and for the rest Python is shown the arrays.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import field

from .. import ops
from ..errors import Failure, StagingError
from ..graph import (
    INT,
    Editor,
    Evaluator,
    Graph,
    Node,
    Param,
    Region,
    Size,
    Type,
    Value,
    as_size,
    emit,
    walk,
)
from .aliasing import Aliases
from .dead_code import remove_dead_code


class LayoutCheck(Node):
    failure: Failure = field(kw_only=True)
    may_ask: bool = field(kw_only=True)  # An export has no Python to ask.

    @property
    def is_ordered(self) -> bool:
        return True

    def evaluate(self, run: Evaluator) -> None:
        pass

    def condition(self, aliases: Aliases, entry: Region) -> Size:
        """Emit what it takes to tell whether this passes. What goes in `entry` runs once a call."""
        raise NotImplementedError

    def ask(
        self, judge: Callable[..., Sequence[bool]], *inputs: Value, shares: bool = False
    ) -> Size:
        """Only a reference has strides to show. An input becomes one if Python `shares` it."""
        if not self.may_ask:
            reason = "an export cannot tell how this tensor lies in memory"
            emit(ops.Check(0, Failure(StagingError, reason, "clone it first")))
            return 1
        verdict = Param(Type(INT), "", 0, 1)
        arrays = frozenset(k for k, x in enumerate(inputs) if shares and x.ndim)
        emit(ops.Callback(judge, inputs, arrays, given=[verdict]))
        return as_size(verdict)


def settle_layout_checks(graph: Graph) -> None:
    if any(isinstance(node, LayoutCheck) for node in walk(graph.body.nodes)):
        (settler := _Settler(graph)).run()
        graph.body.nodes[:0] = settler.entry.nodes
        remove_dead_code(graph)


class _Settler(Editor):
    def __init__(self, graph: Graph) -> None:
        super().__init__(graph)
        self.aliases, self.entry = Aliases(graph), Region()

    def visit(self, node: Node) -> None:
        if not isinstance(node, LayoutCheck):
            self.keep(node)
        elif (holds := node.condition(self.aliases, self.entry)) != 1:
            emit(ops.Check(holds, node.failure))
