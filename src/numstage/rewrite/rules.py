"""The stages that hold the built-in local rules, and the words that those rules share."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any

from .. import ops
from ..graph import Constant, Value, constant
from .database import EquilibriumDB
from .local import LocalRule, RuleFunction, local_optimizer

useless = EquilibriumDB()  # removes nodes that do nothing
canonicalize = EquilibriumDB()  # keeps NumPy's answer
stabilize = EquilibriumDB()  # keeps the digits that NumPy would lose
specialize = EquilibriumDB()  # after differentiation, for forms that only have to run fast
fast_math = EquilibriumDB()  # treats floats as real numbers


def rules_of(
    stage: EquilibriumDB, *tags: str
) -> Callable[..., Callable[[RuleFunction], LocalRule]]:
    """`local_optimizer`, for rules that match primitives and are registered with these tags."""

    def rule(*tracks: Any) -> Callable[[RuleFunction], LocalRule]:
        def register(function: RuleFunction) -> LocalRule:
            made = local_optimizer(tracks, primitives=True)(function)
            stage.register(made.__name__, made, *tags)
            return made

        return register

    return rule


def known(x: Value) -> Any:
    """A scalar constant as a Python number, or else None."""
    return x.data.item() if isinstance(x, Constant) and not x.shape else None


def inputs_of(x: Value, function: str) -> tuple[Value, ...]:
    """The operands of `x` if it is a map of this function, or else none."""
    return x.inputs if isinstance(x, ops.Map) and x.function == function else ()


def either_way(node: ops.Map) -> Iterator[tuple[Value, ...]]:
    """The operands of a commutative function, in both orders."""
    yield node.inputs
    yield node.inputs[::-1]


def filled(node: Value, x: Any) -> Value:
    """`x` with the shape of `node`, where it has that shape or is a scalar or a number."""
    value = x if isinstance(x, Value) else constant(x, node.dtype)
    return value if value.ndim == node.ndim else ops.broadcast(value, node.shape)


def apply(function: str, *operands: Any) -> Value:
    """`ops.apply`, with numbers in the dtype of the last operand that is a value."""
    dtype = next(x.dtype for x in reversed(operands) if isinstance(x, Value))
    values = (x if isinstance(x, Value) else constant(x, dtype) for x in operands)
    return ops.apply(function, *values)
