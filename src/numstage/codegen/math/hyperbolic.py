"""Hyperbolic functions and their inverses, through expm1 and log1p so that nothing cancels."""

from __future__ import annotations

import math

from ..llvm import Reg, where
from .exponential import Exponential, dominance, saturation
from .floats import at_most, copysign, fabs, fma, format_of, sqrt
from .logarithm import log1p
from .table import FLOATS, ufunc


@ufunc(FLOATS)
def sinh(x: Reg) -> Reg:
    size = at_most(fabs(x), saturation(x))
    e = Exponential.of(size)
    t = e.minus_one()
    return copysign(where(size > dominance(x), e.half(), (t + t / (t + 1.0)) * 0.5), x)


@ufunc(FLOATS)
def cosh(x: Reg) -> Reg:
    half = Exponential.of(at_most(fabs(x), saturation(x))).half()
    return half + 0.25 / half


@ufunc(FLOATS)
def tanh(x: Reg) -> Reg:
    t = Exponential.of(at_most(fabs(x + x), dominance(x))).minus_one()
    return copysign(t / (t + 2.0), x)


def _log1p_or_limit(x: Reg, argument: Reg) -> Reg:
    """log1p(argument), for an argument that tends to 2x - 1 but overflows on the way."""
    large = x > format_of(x).whole
    logarithm = log1p(where(large, x, argument))
    return where(large, logarithm + math.log(2), logarithm)


@ufunc(FLOATS)
def arcsinh(x: Reg) -> Reg:
    size = fabs(x)
    return copysign(_log1p_or_limit(size, fma(size, size / (1.0 + sqrt(fma(x, x, 1.0))), size)), x)


@ufunc(FLOATS)
def arccosh(x: Reg) -> Reg:
    t = x - 1.0
    return where(t < 0, math.nan, _log1p_or_limit(x, t + sqrt(fma(t, t, t + t))))


@ufunc(FLOATS)
def arctanh(x: Reg) -> Reg:
    size = fabs(x)
    return copysign(log1p((size + size) / (1.0 - size)) * 0.5, x)
