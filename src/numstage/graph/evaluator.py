"""Run a graph in NumPy. This defines what a graph means at every stage."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from . import sizes
from .nodes import Graph, Region
from .values import Computed, Constant, Value


class Evaluator:
    def __init__(self) -> None:
        self.contents: dict[Value, Any] = {}

    def __call__(self, operand: Any) -> Any:
        """An array for a value, an int for a size, and a tuple for a tuple of either."""
        match operand:
            case Constant():
                return operand.data
            case Computed():
                return np.array(self(operand.size)).astype(operand.dtype)
            case Value():
                return self.contents[operand]
            case sizes.Polynomial():
                return sizes.transform(operand, self._atom)
            case tuple() | list():
                return tuple(map(self, operand))
        return operand

    def _atom(self, atom: sizes.Atom) -> int:
        if isinstance(atom, sizes.Derived):
            return int(atom.compute(*self(atom.args)))
        return int(self(atom))

    def region(self, region: Region, *args: Any) -> tuple[Any, ...]:
        self.contents.update(zip(region.params, args, strict=True))
        for node in region.nodes:
            result = node.evaluate(self)
            if node.outputs == (node,):
                self.contents[node] = result
            else:
                self.contents.update(zip(node.outputs, result, strict=True))
        return self(region.results)


def evaluate(graph: Graph, args: Sequence[Any]) -> tuple[Any, ...]:
    with np.errstate(all="ignore"):
        return Evaluator().region(graph.body, *args)
