"""Scalar algebra that keeps NumPy's answer, with NaN, infinities, signed zeros and wrapping.

Only `small_power` rounds otherwise, within the 4 ULP allowed to `power`. The tests find the
expressions that each of the others applies to, and have Z3 prove what it makes of them.
"""

from __future__ import annotations

import numpy as np

from .. import ops
from ..graph import BOOL, Constant, Graph, Value, constant
from ..ops import Map
from .local import Replacement
from .rules import apply, canonicalize, either_way, filled, inputs_of, known, rules_of

rule = rules_of(canonicalize, "fast_run", "algebra")
cheaper = rules_of(canonicalize, "fast_run", "algebra", "specialize")


@rule(np.add, np.multiply)
def neutral_operand(graph: Graph, node: Map) -> Replacement:
    """x * 1 = x, and x + -0 = x. Adding +0 is not neutral: it turns -0 into +0."""
    for x, other in either_way(node):
        if known(other) is not None and node.dtype.kind in "iuf":
            neutral = constant(1 if node.function == "multiply" else -0.0, node.dtype)
            if other == neutral:
                return [x]
    return None


@rule(np.subtract)
def subtract_zero(graph: Graph, node: Map) -> Replacement:
    """x - 0 = x, for +0 only."""
    x, zero = node.inputs
    return [x] if known(zero) == 0 and zero == constant(0, node.dtype) else None


@rule(np.multiply)
def integer_times_zero(graph: Graph, node: Map) -> Replacement:
    is_zero = node.dtype.kind in "iu" and 0 in map(known, node.inputs)
    return [filled(node, 0)] if is_zero else None


@rule(np.logical_and, np.logical_or, np.bitwise_and, np.bitwise_or)
def decided_logic(graph: Graph, node: Map) -> Replacement:
    """x & True = x, x & False = False, x & x = x, and likewise for |."""
    for x, other in either_way(node) if node.inputs[0].dtype == BOOL else ():
        if x == other or known(other) is node.function.endswith("and"):
            return [x]
        if known(other) is not None:
            return [filled(node, other)]
    return None


@rule(np.negative, np.invert, np.logical_not)
def double_negation(graph: Graph, node: Map) -> Replacement:
    """-(-x) = x"""
    inner = inputs_of(node.inputs[0], node.function)
    return inner if inner and inner[0].dtype == node.dtype else None


@rule(np.add, np.subtract)
def negated_term(graph: Graph, node: Map) -> Replacement:
    """a + -b = a - b, and a - -b = a + b. In floats that would change the sign of a NaN."""
    if node.dtype.kind not in "iu":
        return None
    is_sum = node.function == "add"
    for a, term in either_way(node) if is_sum else [node.inputs]:
        if negated := inputs_of(term, "negative"):
            return [ops.apply("subtract" if is_sum else "add", a, *negated)]
    return None


@rule(np.multiply, np.square, np.absolute)
def signs_that_cancel(graph: Graph, node: Map) -> Replacement:
    """-a * -b = a * b, and |-a| = |a| unless `a` is unsigned. A product keeps a NaN's sign."""
    kinds = "if" if node.function == "absolute" else "i"
    inner = [y for x in node.inputs for y in inputs_of(x, "negative")]
    if len(inner) < len(node.inputs) or inner[0].dtype.kind not in kinds:
        return None
    return [ops.apply(node.function, *inner)]


def without_term(node: Map) -> Replacement:
    """(x + y) - y = x, and y - y = 0."""
    total, term = node.inputs
    if total == term:
        return [filled(node, 0)]
    terms = inputs_of(total, "add")
    return [filled(node, terms[terms[0] == term])] if term in terms else None


@rule(np.subtract)
def cancel_integer_term(graph: Graph, node: Map) -> Replacement:
    """Integers only: in floats, (1 + 1e20) - 1e20 is 0."""
    return without_term(node) if node.dtype.kind in "iu" else None


@rule(np.equal, np.not_equal, np.less, np.less_equal, np.greater, np.greater_equal)
def compare_integer_with_itself(graph: Graph, node: Map) -> Replacement:
    a, b = node.inputs
    if a.dtype.kind not in "biu" or a != b:
        return None
    return [filled(node, getattr(np, node.function)(0, 0))]


@rule("cast")
def cast_and_back(graph: Graph, node: Map) -> Replacement:
    """A cast to a wider dtype of the same kind loses nothing."""
    (wide,) = node.inputs
    for x in inputs_of(wide, "cast"):
        is_wider = wide.dtype.kind == x.dtype.kind and wide.dtype.itemsize > x.dtype.itemsize
        if is_wider and x.dtype == node.dtype:
            return [x]
    return None


@rule(np.where)
def decided_choice(graph: Graph, node: Map) -> Replacement:
    test, a, b = node.inputs
    if a == b or known(test) is not None:
        return [filled(node, b if known(test) is False else a)]
    return [test] if known(a) is True and known(b) is False else None


@rule(np.where)
def repeated_choice(graph: Graph, node: Map) -> Replacement:
    """where(t, where(t, a, _), b) = where(t, a, b), and likewise on the other side."""
    test, *sides = node.inputs
    for k, side in enumerate(sides):
        if (inner := inputs_of(side, "where")) and inner[0] == test:
            sides[k] = inner[1 + k]
            return [filled(node, ops.apply("where", test, *sides))]
    return None


def has_no_sign(x: Value, depth: int = 8) -> bool:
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
    return keeps_sign and all(has_no_sign(y, depth - 1) for y in x.inputs)


def _signless_beside(node: Map, number: float) -> Value | None:
    """The operand that has no sign, if the other one is this number."""
    found = (x for x, other in either_way(node) if x.dtype.kind == "f" and known(other) == number)
    return next(filter(has_no_sign, found), None)


@rule(np.add)
def zero_keeps_the_sign(graph: Graph, node: Map) -> Replacement:
    """x + 0 = x, for an x such as a sum of squares."""
    x = _signless_beside(node, 0)
    return None if x is None else [x]


@rule(np.equal)
def never_minus_infinity(graph: Graph, node: Map) -> Replacement:
    return None if _signless_beside(node, -np.inf) is None else [filled(node, False)]


@cheaper(np.divide)
def divide_by_a_power_of_two(graph: Graph, node: Map) -> Replacement:
    """x / 4 = x * 0.25, exactly."""
    x, divisor = node.inputs[0], known(node.inputs[1])
    if (
        node.dtype.kind == "f"
        and divisor
        and abs(np.frexp(divisor)[0]) == 0.5
        and 2.0**-100 < abs(divisor) < 2.0**100
    ):
        return [apply("multiply", x, 1 / divisor)]
    return None


@cheaper(np.power)
def small_power(graph: Graph, node: Map) -> Replacement:
    """x**3 = x * x * x, and x**1.5 = x * sqrt(x)."""
    x, exponent = node.inputs[0], known(node.inputs[1])
    if exponent is None or node.dtype.kind == "c":
        return None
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
    if exponent == -1.5:
        # Starting from the reciprocal, no step leaves the range of floats unless the result does.
        inverse = apply("divide", 1, apply("add", x, 0))
        return [apply("multiply", inverse, apply("sqrt", inverse))]
    # To a fractional power, -inf counts as +inf and -0 as +0.
    x = apply("where", apply("equal", x, -np.inf), np.inf, apply("add", x, 0))
    root = apply("sqrt", x)
    if exponent == 0.5:
        return [root]
    return [apply("divide", 1, root) if exponent < 0 else apply("multiply", x, root)]
