"""Opt-in rules that keep digits, or stay finite, where the formula as written does not.

They run before differentiation, so derivatives start from the stable forms.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from .. import ops
from ..graph import Graph, Node, Value, current, emit
from ..library import Traced, call
from ..ops import Map, Reduce, View
from .local import Replacement
from .rules import apply, either_way, inputs_of, known, rules_of, stabilize

rule = rules_of(stabilize)


def _real(x: Value, function: str) -> Value | None:
    """The operand of a real function of one argument."""
    return next(iter(inputs_of(x, function)), None) if x.dtype.kind == "f" else None


def _added_to(number: int, total: Value) -> Value | None:
    """`x`, given `x + number`."""
    if not (isinstance(total, Map) and total.function == "add" and total.dtype.kind == "f"):
        return None
    return next((x for x, other in either_way(total) if known(other) == number), None)


def _taken_from_one(difference: Value) -> Value | None:
    """`x`, given `1 - x`."""
    terms = inputs_of(difference, "subtract")
    return terms[1] if terms and known(terms[0]) == 1 and difference.dtype.kind == "f" else None


@rule(np.log)
def log_of_one_plus(graph: Graph, node: Map) -> Replacement:
    """log(1 + x) = log1p(x), which keeps its digits when x is tiny."""
    if x := _added_to(1, node.inputs[0]):
        return [apply("log1p", x)]
    if x := _taken_from_one(node.inputs[0]):
        return [apply("log1p", apply("negative", x))]
    return None


@rule(np.add, np.subtract)
def exp_minus_one(graph: Graph, node: Map) -> Replacement:
    """exp(x) - 1 = expm1(x), and 1 - exp(x) = -expm1(x)."""
    is_less_one = node.function == "subtract" and known(node.inputs[1]) == 1
    if (power := node.inputs[0] if is_less_one else _added_to(-1, node)) and (
        x := _real(power, "exp")
    ):
        return [apply("expm1", x)]
    if (power := _taken_from_one(node)) and (x := _real(power, "exp")):
        return [apply("negative", apply("expm1", x))]
    return None


@rule(np.log1p)
def softplus(graph: Graph, node: Map) -> Replacement:
    """log1p(exp(x)) = logaddexp(0, x), which does not overflow."""
    x = _real(node.inputs[0], "exp")
    return [apply("logaddexp", 0, x)] if x else None


@rule(np.log)
def log_add_exp(graph: Graph, node: Map) -> Replacement:
    exponents = [_real(x, "exp") for x in inputs_of(node.inputs[0], "add")]
    return [apply("logaddexp", *exponents)] if exponents and all(exponents) else None


# The logistic function, as `1 / (1 + exp(t))`: the sigmoid of `-t`.


def _logistic_exponent(x: Value) -> Value | None:
    parts = inputs_of(x, "divide")
    power = _added_to(1, parts[1]) if parts and known(parts[0]) == 1 else None
    return power and _real(power, "exp")


def _sigmoid(x: Value) -> Value:
    return apply("divide", 1, apply("add", 1, apply("exp", apply("negative", x))))


@rule(np.divide)
def sigmoid(graph: Graph, node: Map) -> Replacement:
    """exp(x) / (1 + exp(x)) = 1 / (1 + exp(-x)), which is never inf / inf."""
    power, total = node.inputs
    x = _real(power, "exp")
    return [_sigmoid(x)] if x and _added_to(1, total) == power else None


@rule(np.subtract)
def one_minus_sigmoid(graph: Graph, node: Map) -> Replacement:
    """1 - sigmoid(x) = sigmoid(-x)"""
    share = _taken_from_one(node)
    exponent = share and _logistic_exponent(share)
    return [_sigmoid(exponent)] if exponent else None


@rule(np.log)
def log_sigmoid(graph: Graph, node: Map) -> Replacement:
    """log(sigmoid(x)) = -softplus(-x)"""
    exponent = _logistic_exponent(node.inputs[0])
    return [apply("negative", apply("logaddexp", 0, exponent))] if exponent else None


# Sums of exponentials


class _SumOfExp(NamedTuple):
    """`sum(exp(x))`, perhaps under a view that puts its axes back."""

    x: Value
    total: Reduce
    view: View | None

    @staticmethod
    def find(value: Value) -> _SumOfExp | None:
        view, total = (value, value.base) if isinstance(value, View) else (None, value)
        if isinstance(total, Reduce) and total.function == "add" and (x := _real(total.x, "exp")):
            return _SumOfExp(x, total, view)
        return None

    def viewed(self, like_total: Value) -> Value:
        return emit(View(like_total, *self.view.fields()[1:])) if self.view else like_total

    def spread(self, like_total: Value) -> Value:
        """Something of the sum's shape, repeated along the axes that were summed."""
        kept = [axis for axis in range(self.x.ndim) if axis not in self.total.axes]
        axes = [(n, kept.index(k) if k in kept else None, 1) for k, n in enumerate(self.x.shape)]
        return ops.view(like_total, axes) if kept else like_total

    @property
    def is_beside_its_terms(self) -> bool:
        spread = self.spread(self.total)
        if self.view and isinstance(spread, View):
            return self.view.fields()[:4] == spread.fields()[:4]
        return not self.total.shape

    @property
    def is_shifted(self) -> bool:
        """Whether the terms already have their greatest taken away."""
        terms, peak = inputs_of(self.x, "subtract") or (None, None)
        while isinstance(peak, View | ops.Stop) or (
            isinstance(peak, Map) and peak.function == "where"
        ):
            peak = peak.inputs[1] if isinstance(peak, Map) else peak.fields()[0]
        return isinstance(peak, Reduce) and peak.fields()[:3] == ("maximum", terms, self.total.axes)

    def shifted(self) -> tuple[Value, Value, Value]:
        """The peak, `exp(x - peak)` and its sum. The peak cancels, so it needs no derivative."""
        peak = emit(Reduce("maximum", self.x, self.total.axes))
        finite = emit(ops.Stop(apply("where", apply("isfinite", peak), peak, 0)))
        powers = apply("exp", apply("subtract", self.x, self.spread(finite)))
        return finite, powers, emit(Reduce("add", powers, self.total.axes, self.total.joined))


@rule(np.log)
def log_sum_exp(graph: Graph, node: Map) -> Replacement:
    """log(sum(exp(x))) = peak + log(sum(exp(x - peak)))"""
    found = _SumOfExp.find(node.inputs[0])
    if not found or found.is_shifted:
        return None
    peak, _, total = found.shifted()
    return [found.viewed(apply("add", peak, apply("log", total)))]


def _softmax_of(x: Value) -> _SumOfExp | None:
    parts = inputs_of(x, "divide")
    found = _SumOfExp.find(parts[1]) if parts else None
    return found if found and found.total.x == parts[0] and found.is_beside_its_terms else None


@rule(np.divide)
def softmax(graph: Graph, node: Map) -> Replacement:
    """exp(x) / sum(exp(x)) does not change when the peak is taken from x."""
    found = _softmax_of(node)
    if not found or found.is_shifted:
        return None
    _, powers, total = found.shifted()
    return [apply("divide", powers, found.spread(total))]


@rule(np.log)
def log_softmax(graph: Graph, node: Map) -> Replacement:
    """log(exp(x) / sum(exp(x))) = x - log(sum(exp(x))), which does not underflow."""
    found = _softmax_of(node.inputs[0])
    return [apply("subtract", found.x, found.spread(apply("log", found.total)))] if found else None


def _inversion(x: Value) -> ops.Foreign | None:
    """The node of this region that gives `x` as an inverse."""
    nodes: list[Node] = [] if isinstance(x, Node) else current().region.nodes
    calls = (node for node in reversed(nodes) if isinstance(node, ops.Foreign))
    return next((call for call in calls if call.ufunc.__name__ == "inv" and x in call.given), None)


@rule(np.matmul)
def inverse_times(graph: Graph, node: ops.MatMul) -> Replacement:
    """inv(a) @ b = solve(a, b)"""
    inversion = _inversion((inputs_of(node.a, "cast") or [node.a])[0])
    if inversion is None:
        return None
    solution = call(np.linalg.solve, (Traced(inversion.inputs[0]), Traced(node.b)), {})
    # `solve` fails for the same matrices, so an inverse with no other use is now dead.
    inversion.update(failure=None)
    return [ops.cast(solution.value, node.dtype)]
