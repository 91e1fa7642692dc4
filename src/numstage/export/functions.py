"""Put a formula in place of each map and reduction that a target lacks, or defines otherwise.

q = floor_divide a, b     =>     q = where(b == 0, 0, floor_divide(a, where(b == 0, 1, b)))
"""

from __future__ import annotations

import itertools

import numpy as np

from .. import ops
from ..graph import BOOL, INT, Editor, Graph, Node, Size, Value, emit
from ..rewrite.rules import filled, inputs_of, known
from .formulas import OF_BOOLEANS, Functions, exact_cast
from .target import Target

_MODULAR = ("add", "subtract", "multiply", "invert", "left_shift", "bitwise_and", "bitwise_or")


def fit_functions(graph: Graph, target: type[Target]) -> None:
    _Fitter(graph, target).run()
    if not target.has_unsigned_arithmetic:
        _Widener(graph).run()


class _Fitter(Editor):
    def __init__(self, graph: Graph, target: type[Target]) -> None:
        super().__init__(graph)
        self.f, self.reductions = Functions(target), target.reductions

    def visit(self, node: Node) -> None:
        match node:
            case ops.Map("cast", (x,)):
                self.replace(node, [exact_cast(x, node.dtype)])
            case ops.Map("divide" | "reciprocal") if power := _logistic_power(node):
                self.replace(node, [self.f.expit(self.f.negative(power))])
            case ops.Map(function, inputs) if found := self.f.definition(function, inputs):
                self.replace(node, [filled(node, ops.cast(found(self.f, *inputs), node.dtype))])
            case ops.Reduce(function, x) if x.dtype == BOOL and function in OF_BOOLEANS:
                node.update(function=OF_BOOLEANS[function])
                self.visit(node)
            case ops.Reduce("fmax" | "fmin" as function, x, axes):
                plain, missing = f"{function[1:]}imum", self.f.isnan(x)
                present = self.f.where(missing, ops.identity(plain, x.dtype), x)
                best: Value = emit(ops.Reduce(plain, present, axes))
                if x.dtype.kind == "f":
                    none = emit(ops.Reduce("logical_and", filled(x, missing), axes))
                    best = self.f.where(none, np.nan, best)
                self.replace(node, [best])
            case ops.Reduce(function, x, axes) if function not in self.reductions:
                for axis in sorted(axes, reverse=True):
                    x = self._fold(function, x, axis)
                self.replace(node, [x])
            case _:
                self.keep(node)

    def _fold(self, function: str, x: Value, axis: int) -> Value:
        """A reduction that the target lacks, as a loop."""
        kept = [(n, k, 1) for k, n in enumerate(x.shape) if k != axis]

        def trip(i: Size, total: Value) -> list[Value]:
            terms = ops.view(x, kept, tuple(i * (k == axis) for k in range(x.ndim)))
            return [getattr(self.f, function)(total, terms)]

        start = ops.broadcast(ops.identity(function, x.dtype), tuple(n for n, _, _ in kept))
        return ops.loop(0, x.shape[axis], trip, [start])[0]


def _logistic_power(node: ops.Map) -> Value | None:
    """`x` in `1 / (1 + exp(x))`, whose slope a target makes NaN once the exponential overflows."""
    *numerator, total = node.inputs
    if node.dtype.kind == "f" and all(known(x) == 1 for x in numerator):
        for one, term in itertools.permutations(inputs_of(total, "add"), 2):
            if known(one) == 1 and inputs_of(term, "exp"):
                return inputs_of(term, "exp")[0]
    return None


class _Widener(Editor):
    """Unsigned arithmetic in int64, wherever that leaves the same bits."""

    def visit(self, node: Node) -> None:
        match node:
            case ops.Map(function, inputs) if all(_widens(function, x) for x in inputs):
                wide = ops.apply(function, *(ops.cast(x, INT) for x in inputs))
                self.replace(node, [ops.cast(wide, node.dtype)])
            case ops.Reduce(function, x, axes) if _widens(function, x):
                wide = emit(ops.Reduce(function, ops.cast(x, INT), axes))
                self.replace(node, [ops.cast(wide, node.dtype)])
            case _:
                self.keep(node)


def _widens(function: str, x: Value) -> bool:
    is_exact = x.dtype.itemsize < INT.itemsize or function in _MODULAR
    return x.dtype.kind == "u" and function != "cast" and is_exact
