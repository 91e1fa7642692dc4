"""Opt-in rules that hold for real numbers, but not for NaN, infinities, -0 or rounding."""

from __future__ import annotations

import numpy as np

from ..graph import Graph
from ..ops import Map
from .algebra import without_term
from .local import Replacement
from .rules import apply, either_way, fast_math, filled, inputs_of, known, rules_of

rule = rules_of(fast_math)

_INVERSES = {"log": "exp", "exp": "log", "log1p": "expm1", "expm1": "log1p", "square": "sqrt"}


@rule(np.add, np.multiply)
def zero_operand(graph: Graph, node: Map) -> Replacement:
    """x + 0 = x, and x * 0 = 0."""
    for x, other in either_way(node):
        if known(other) == 0:
            return [x if node.function == "add" else filled(node, 0)]
    return None


@rule(np.subtract)
def cancel_term(graph: Graph, node: Map) -> Replacement:
    return without_term(node)


@rule(np.divide)
def cancel_factor(graph: Graph, node: Map) -> Replacement:
    """(x * y) / y = x, and y / y = 1."""
    product, y = node.inputs
    if product == y:
        return [filled(node, 1)]
    factors = inputs_of(product, "multiply")
    return [filled(node, factors[factors[0] == y])] if y in factors else None


@rule(np.divide)
def multiply_by_the_reciprocal(graph: Graph, node: Map) -> Replacement:
    """x / y = x * (1 / y), where one y serves many x."""
    x, y = node.inputs
    if y.shape or not (x.shape or (known(y) and known(x) is None)):
        return None
    return [apply("multiply", x, 1 / known(y) if known(y) else apply("divide", 1, y))]


@rule(np.add, np.multiply)
def gather_constants(graph: Graph, node: Map) -> Replacement:
    """(x + 1) + 2 = x + 3"""
    for inner, b in either_way(node):
        if known(b) is not None and isinstance(inner, Map) and inner.function == node.function:
            for x, a in either_way(inner):
                if known(a) is not None and node.dtype.kind in "fc":
                    both = getattr(np, node.function)(known(a), known(b))
                    return [apply(node.function, x, both)]
    return None


@rule(*_INVERSES)
def inverse_functions(graph: Graph, node: Map) -> Replacement:
    """log(exp(x)) = x"""
    inner = inputs_of(node.inputs[0], _INVERSES[node.function])
    return inner if inner and node.dtype.kind == "f" else None
