"""Functions of scalars, applied to each element."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ..graph import (
    BOOL,
    INT,
    Constant,
    DType,
    Evaluator,
    Size,
    Type,
    Value,
    as_size,
    constant,
    emit,
    sizes,
)
from .arrays import ArrayOp, At, Index


def _overflows(operation: Callable[[int, int], int]) -> Callable[..., Any]:
    return np.vectorize(lambda a, b: not sizes.fits(operation(int(a), int(b))), otypes=[bool])


def _fma(a: Any, b: Any, c: Any) -> Any:
    from fractions import Fraction  # here, because it is slow to import and seldom needed

    rounded_twice = a * b + c
    if not np.isfinite(rounded_twice) or rounded_twice == 0:
        return rounded_twice
    return float(Fraction(float(a)) * Fraction(float(b)) + Fraction(float(c)))


def _complex(real: Any, imag: Any) -> Any:
    result = np.empty(np.broadcast(real, imag).shape, complex)
    result.real, result.imag = real, imag
    return result


# A function has the name of its NumPy ufunc, or is one of these.
_OTHER_FUNCTIONS: dict[str, Callable[..., Any]] = {
    "cast": lambda x: x,
    "where": np.where,
    "scale": lambda a, b: np.where(a == 0, 0, a * b),
    "scale_both": lambda a, b: np.where((a == 0) | (b == 0), 0, a * b),
    "real": np.real,
    "imag": np.imag,
    "complex": _complex,
    "fma": np.vectorize(_fma, otypes=[float]),
    "multiply_add": lambda a, b, c: a * b + c,  # in one rounding, where the processor can
    "erf": np.vectorize(math.erf, otypes=[float]),
    "erfc": np.vectorize(math.erfc, otypes=[float]),
    "frexp_mantissa": lambda x: np.frexp(x)[0],
    "frexp_exponent": lambda x: np.frexp(x)[1],
    "add_overflows": _overflows(operator.add),
    "subtract_overflows": _overflows(operator.sub),
    "multiply_overflows": _overflows(operator.mul),
    # The check for a negative exponent is a node of its own.
    "power": lambda x, y: np.power(x, np.maximum(y, 0) if y.dtype.kind == "i" else y),
}

_ONE_INSTRUCTION = """
    cast where real imag complex fma add subtract multiply negative positive absolute fabs square
    sign signbit copysign conjugate maximum minimum fmax fmin floor ceil trunc rint deg2rad rad2deg
    less less_equal greater greater_equal equal not_equal isnan isinf isfinite invert
    logical_and logical_or logical_xor logical_not bitwise_and bitwise_or bitwise_xor
    left_shift right_shift scale scale_both add_overflows subtract_overflows multiply_overflows
    multiply_add
"""
_COSTS = dict.fromkeys(_ONE_INSTRUCTION.split(), 1) | dict.fromkeys(
    ("divide", "reciprocal", "sqrt", "floor_divide", "remainder"), 8
)
_TRANSCENDENTAL = 25


class Map(ArrayOp):
    """`function` of each element. Operands have its loop's dtypes, and one shape or none."""

    function: str
    inputs: tuple[Value, ...]
    result: DType

    def result_type(self) -> Type:
        shapes = [x.type.shape for x in self.inputs if x.type.shape] or [()]
        assert len(set(map(len, shapes))) == 1, "operands differ in rank"
        return Type(self.result, shapes[0])

    def evaluate(self, run: Evaluator) -> Any:
        function = _OTHER_FUNCTIONS.get(self.function) or getattr(np, self.function)
        result = np.asarray(function(*map(np.asarray, run(self.inputs))))
        drops_imaginary = result.dtype.kind == "c" and self.result.kind not in "cb"
        return (result.real if drops_imaginary else result).astype(self.result, order="C")

    def element(self, at: At, index: Index) -> Value:
        inputs = [at(x, index if x.shape else ()) for x in self.inputs]
        if self.function == "cast":
            return cast(inputs[0], self.result)
        return apply(self.function, *inputs, result=self.result)

    @property
    def cost(self) -> int:
        if self.function == "cast" and self.inputs[0].dtype == self.result:
            return 0
        return _COSTS.get(self.function, _TRANSCENDENTAL) * (4 if self.result.kind == "c" else 1)

    def bounds(self) -> tuple[Sequence[Size], Sequence[Size]]:
        if self.result == INT and self.function in ("maximum", "minimum"):
            pick = max if self.function == "maximum" else min
            low, high = map(pick, zip(*(sizes.interval(as_size(x)) for x in self.inputs)))
            return [low], [high]
        return super().bounds()


_PREDICATES = frozenset(
    """less less_equal greater greater_equal equal not_equal isnan isinf isfinite signbit
    add_overflows subtract_overflows multiply_overflows""".split()  # noqa: SIM905
)


def apply(function: str, *inputs: Value, result: DType | None = None) -> Value:
    """Emit a `Map`, which gives a boolean or the last operand's dtype unless told otherwise."""
    usual = BOOL if function in _PREDICATES else inputs[-1].dtype
    return emit(Map(function, inputs, usual if result is None else result))


def cast(x: Value, dtype: DType) -> Value:
    if x.dtype == dtype:
        return x
    if isinstance(x, Constant) and np.can_cast(x.dtype, dtype):
        return constant(x.data, dtype)
    return emit(Map("cast", (x,), dtype))
