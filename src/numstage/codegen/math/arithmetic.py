"""The functions that mean the same for several kinds of dtype, most of them one instruction."""

from __future__ import annotations

import math
import operator

from ..llvm import BOOL, I64, U64, Reg, where
from .casts import cast
from .floats import fabs, fence
from .table import BOOLS, COMPLEXES, EVERY, FLOATS, INTEGERS, REALS, Function, apply, define, ufunc


def _unfolded(x: Reg) -> Reg:
    return (
        fence(x) if any(x.text == x.like(n).text for n in (-1.0, -0.0, math.nan, -math.nan)) else x
    )


define(INTEGERS + FLOATS, add=lambda a, b: a + b, conjugate=lambda x: x)
define(INTEGERS, subtract=lambda a, b: a - b, multiply=lambda a, b: a * b, negative=lambda x: -x)
# LLVM takes the sign of a NaN for arbitrary, but `np.signbit` and `np.copysign` show it. It would
# move a negation into the arithmetic around it, and turn x * -1 or -0 - x into a negation.
define(
    FLOATS,
    subtract=lambda a, b: _unfolded(a) - _unfolded(b),
    multiply=lambda a, b: _unfolded(a) * _unfolded(b),
    divide=lambda a, b: a / _unfolded(b),
    negative=lambda x: fence(-fence(x)),
    absolute=lambda x: fence(fabs(x)),
    fabs=lambda x: apply("absolute", x),
)
define(
    INTEGERS + FLOATS + COMPLEXES,
    positive=lambda x: x,
    square=lambda x: apply("multiply", x, x),
)
define(REALS, real=lambda x: x, imag=lambda x: x.like(0))
define(
    EVERY,
    logical_and=lambda a, b: cast(a, BOOL) & cast(b, BOOL),
    logical_or=lambda a, b: cast(a, BOOL) | cast(b, BOOL),
    logical_xor=lambda a, b: cast(a, BOOL) ^ cast(b, BOOL),
    logical_not=lambda x: ~cast(x, BOOL),
)
define([(BOOL, dtype, dtype) for dtype in EVERY], where=where)
define(BOOLS, add=lambda a, b: a | b, multiply=lambda a, b: a & b, absolute=lambda x: x)


@ufunc(REALS)
def clip(x: Reg, low: Reg, high: Reg) -> Reg:
    return apply("minimum", apply("maximum", x, low), high)


def _comparison(holds: Function) -> Function:
    def compare(a: Reg, b: Reg) -> Reg:
        if a.dtype == b.dtype:
            return holds(a, b)
        # No dtype holds both int64 and uint64. A negative operand decides the order by itself.
        negative, outcome = (a < 0, holds(-1, 0)) if a.dtype == I64 else (b < 0, holds(0, -1))
        return where(negative, outcome, holds(a.to(U64), b.to(U64)))

    return compare


define(
    [*REALS, (I64, U64), (U64, I64)],
    equal=_comparison(operator.eq),
    not_equal=_comparison(operator.ne),
    less=_comparison(operator.lt),
    less_equal=_comparison(operator.le),
    greater=_comparison(operator.gt),
    greater_equal=_comparison(operator.ge),
)
