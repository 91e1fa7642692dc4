"""The local rules. Each keeps NumPy's answer, within the 4 ULP allowed to `power`."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from .. import ops
from ..graph import (
    Constant,
    Evaluator,
    Graph,
    Node,
    Value,
    as_size,
    constant,
    emit,
    from_size,
    sizes,
)
from ..ops import Map, View
from .database import LocalRule, Replacement, local_optimizer

RULES: list[LocalRule] = []
_LARGEST_FOLDED = 256  # elements


def rule(*tracks: Any) -> Callable[[Callable[[Graph, Any], Replacement]], None]:
    return lambda function: RULES.append(local_optimizer(tracks)(function))


def _number(x: Value) -> Any:
    return x.data.item() if isinstance(x, Constant) and not x.shape else None


@rule(Map, ops.Load, ops.Reduce, ops.ArgReduce, ops.Gather, ops.MatMul)
def constant_folding(graph: Graph, node: Node) -> Replacement:
    count = sizes.product(node.shape)
    if node.uses or not isinstance(count, int) or count > _LARGEST_FOLDED:
        return None
    try:
        with np.errstate(all="ignore"):
            return [constant(node.evaluate(Evaluator()), node.dtype)]
    except (IndexError, ValueError, AssertionError):
        return None  # A check before it fails, so it never runs.


@rule("cast")
def no_copy_of_a_value(graph: Graph, node: Map) -> Replacement:
    return list(node.inputs) if node.inputs[0].dtype == node.dtype else None


@rule(View)
def view_of_a_view(graph: Graph, node: View) -> Replacement:
    inner = node.base
    if not isinstance(inner, View):
        return None
    origin = (0,) * inner.base.ndim
    steps = tuple(inner.base_index(step, origin) for step in node.steps)
    is_read_only = node.is_read_only or inner.is_read_only
    return [emit(View(inner.base, node.extents, inner.base_index(node.start), steps, is_read_only))]


@rule(View, ops.Reshape)
def whole_view(graph: Graph, node: View | ops.Reshape) -> Replacement:
    """A reference keeps its view, which to Python is another object."""
    if node.type.is_reference or node.shape != node.base.shape:
        return None
    if isinstance(node, View):
        unit = tuple(tuple(int(i == j) for j in range(node.ndim)) for i in range(node.ndim))
        return [node.base] if node.steps == unit and not any(node.start) else None
    return [node.base]


@rule(ops.Load, ops.Store)
def element_of_a_view(graph: Graph, node: ops.Load | ops.Store) -> Replacement:
    array = node.array if isinstance(node, ops.Load) else node.target
    if not isinstance(array, View):
        return None
    if isinstance(node, ops.Load):
        return [emit(ops.Load(array.base, array.base_index(node.index)))]
    emit(ops.Store(array.base, array.base_index(node.index), node.element))
    return []


@rule(ops.Load)
def element_of_a_scalar(graph: Graph, node: ops.Load) -> Replacement:
    return [node.array] if node.array.type.is_scalar else None


@rule(ops.Check)
def check_that_holds(graph: Graph, node: ops.Check) -> Replacement:
    return [] if graph.facts.simplify(node.condition) == 1 else None


@rule(ops.Wrap)
def index_of_known_sign(graph: Graph, node: ops.Wrap) -> Replacement:
    if not graph.facts.nonnegative(node.index):
        return None
    emit(ops.Check(sizes.within(node.index, node.length), node.failure, node.details))
    return [from_size(node.index)]


@rule("add_overflows", "subtract_overflows", "multiply_overflows")
def no_overflow(graph: Graph, node: Map) -> Replacement:
    a, b = map(as_size, node.inputs)
    result = {"a": a + b, "s": a - b, "m": a * b}[node.function[0]]
    return [constant(False)] if sizes.fits(result) else None


@rule("where")
def decided_choice(graph: Graph, node: Map) -> Replacement:
    test, a, b = node.inputs
    chosen = a if a == b or _number(test) is True else b if _number(test) is False else None
    return None if chosen is None or chosen.ndim != node.ndim else [chosen]


@rule(np.add, np.multiply)
def neutral_operand(graph: Graph, node: Map) -> Replacement:
    """x * 1 = x, and x + -0 = x. Adding +0 is not neutral: it turns -0 into +0."""
    neutral = constant(1 if node.function == "multiply" else -0.0, node.dtype)
    for x, other in (node.inputs, node.inputs[::-1]):
        if other == neutral and node.dtype.kind in "iuf":
            return [x]
    return None


def _has_no_sign(x: Value, depth: int = 8) -> bool:
    """Whether a real is never negative, nor -0. A NaN may be anything."""
    if isinstance(x, Constant):
        return not np.signbit(x.data).any()
    if not isinstance(x, Map) or x.inputs[-1].dtype.kind != "f" or not depth:
        return False
    if x.function in ("square", "absolute", "exp") or (
        x.function == "multiply" and x.inputs[0] == x.inputs[1]
    ):
        return True
    keeps_sign = x.function in ("add", "multiply", "divide", "sqrt", "cast")
    return keeps_sign and all(_has_no_sign(y, depth - 1) for y in x.inputs)


def _signless_beside(node: Map, number: float) -> Value | None:
    """The operand that has no sign, if the other one is this number."""
    pairs = (node.inputs, node.inputs[::-1])
    found = (x for x, other in pairs if x.dtype.kind == "f" and _number(other) == number)
    return next(filter(_has_no_sign, found), None)


@rule(np.add)
def zero_keeps_the_sign(graph: Graph, node: Map) -> Replacement:
    """x + 0 = x, for an x such as a sum of squares."""
    x = _signless_beside(node, 0)
    return None if x is None else [x]


@rule(np.equal)
def never_minus_infinity(graph: Graph, node: Map) -> Replacement:
    if _signless_beside(node, -np.inf) is None:
        return None
    return [ops.broadcast(constant(False), node.shape) if node.shape else constant(False)]


@rule(np.divide)
def divide_by_a_power_of_two(graph: Graph, node: Map) -> Replacement:
    """x / 4 = x * 0.25, exactly."""
    x, divisor = node.inputs[0], _number(node.inputs[1])
    if (
        node.dtype.kind == "f"
        and divisor
        and abs(np.frexp(divisor)[0]) == 0.5
        and 2.0**-100 < abs(divisor) < 2.0**100
    ):
        return [ops.apply("multiply", x, constant(1 / divisor, node.dtype))]
    return None


@rule(np.power)
def small_power(graph: Graph, node: Map) -> Replacement:
    """x**3 = x * x * x, and x**1.5 = x * sqrt(x)."""
    x, exponent = node.inputs[0], _number(node.inputs[1])
    if exponent is None or node.dtype.kind == "c":
        return None

    def apply(function: str, *operands: Any) -> Value:
        return ops.apply(
            function, *(y if isinstance(y, Value) else constant(y, x.dtype) for y in operands)
        )

    match exponent:
        case 1:
            return [x]
        case 2 | 3 | 4:
            square = apply("multiply", x, x)
            rest = x if exponent == 3 else square
            return [square if exponent == 2 else apply("multiply", square, rest)]
    if node.dtype.kind != "f" or exponent not in (-1, 0.5, -0.5, 1.5, -1.5):
        return None
    if exponent == -1:
        return [apply("divide", 1, x)]
    # To a fractional power, -inf counts as +inf and -0 as +0.
    x = apply("where", apply("equal", x, -np.inf), np.inf, apply("add", x, 0))
    root = apply("sqrt", x)
    match exponent:
        case 0.5:
            return [root]
        case -0.5:
            return [apply("divide", 1, root)]
        case 1.5:
            return [apply("multiply", x, root)]
    # Scaling keeps the product in range wherever its reciprocal is.
    scale = apply("where", apply("greater", x, 1), 2.0**-32, 2.0**32)
    return [apply("divide", scale, apply("multiply", apply("multiply", x, scale), root))]
