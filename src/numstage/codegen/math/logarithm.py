"""Logarithms: log(x) = k ln 2 + log(1 + f), where x = 2ᵏ (1 + f) and 1 + f is within √2 of 1.

With s = f / (2 + f), log(1 + f) = 2 artanh(s), whose series is odd and converges quickly.
"""

from __future__ import annotations

import math

from ..llvm import Reg, where
from .coefficients import LN_2, LOG, LOG10_2
from .exponential import exp, exp2
from .floats import (
    at_least,
    bits_of,
    copysign,
    fabs,
    fma,
    format_of,
    normalise,
    polynomial,
    seldom,
    words,
)
from .table import FLOATS, ufunc


def split(x: Reg) -> tuple[Reg, Reg]:
    """k and f, for a positive and finite x."""
    form = format_of(x)
    normal, subnormal = normalise(x)
    unit = 2**form.fraction_bits
    lowest = int(x.dtype.type(math.sqrt(0.5)).view(form.unsigned))
    # This carries into the exponent just when the mantissa is √2 or more.
    shifted = bits_of(normal) + (form.bias * unit - lowest)
    mantissa = ((shifted & (unit - 1)) + lowest).bits(x.dtype)
    # AVX2 cannot convert an int64 to a float, but it can lay one into a float's low bits.
    field = ((shifted >> form.fraction_bits) | bits_of(x.like(form.whole))).bits(x.dtype)
    offset = form.whole + form.bias
    return field - seldom(subnormal, offset + form.fraction_bits, x.like(offset)), mantissa - 1.0


def _bend(f: Reg) -> Reg:
    """log(1 + f) - f. Since 2s = f - sf, the rounding of s touches only this smaller term."""
    s = f / (2.0 + f)
    z = s * s
    return s * fma(z, polynomial(LOG, z), -f)


def with_limits(x: Reg, logarithm: Reg) -> Reg:
    """`logarithm` where x is positive and finite, and elsewhere what every logarithm is."""
    outside = seldom(x == 0, -math.inf, x.like(math.nan))
    return seldom(~(x > 0), outside, seldom(x == math.inf, x, logarithm))


def _log_plus(x: Reg, tail: Reg | None = None) -> Reg:
    k, f = split(x)
    high, low = words(LN_2, x)
    small = _bend(f) if tail is None else _bend(f) + tail
    return with_limits(x, fma(k, high, f + fma(k, low, small)))


@ufunc(FLOATS)
def log(x: Reg) -> Reg:
    return _log_plus(x)


@ufunc(FLOATS)
def log1p(x: Reg) -> Reg:
    total = 1.0 + x
    lost = x - (total - 1.0)
    return copysign(_log_plus(total, lost / total), x)


@ufunc(FLOATS)
def log2(x: Reg) -> Reg:
    k, f = split(x)
    scale = math.log2(math.e)
    return with_limits(x, k + fma(f, scale, _bend(f) * scale))


@ufunc(FLOATS)
def log10(x: Reg) -> Reg:
    k, f = split(x)
    scale = math.log10(math.e)
    high, low = words(LOG10_2, x)
    return with_limits(x, fma(k, high, fma(f, scale, fma(_bend(f), scale, k * low))))


@ufunc(FLOATS)
def logaddexp(a: Reg, b: Reg) -> Reg:
    # Equal operands are set apart because two infinities have no difference.
    return at_least(a, b) + where(a == b, math.log(2), log1p(exp(-fabs(a - b))))


@ufunc(FLOATS)
def logaddexp2(a: Reg, b: Reg) -> Reg:
    return at_least(a, b) + where(a == b, 1.0, log1p(exp2(-fabs(a - b))) * math.log2(math.e))
