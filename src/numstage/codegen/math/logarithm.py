"""Logarithms: log(x) = k ln 2 + log(1 + f), where x = 2ᵏ (1 + f) and 1 + f is within √2 of 1.

With s = f / (2 + f), log(1 + f) = 2 artanh(s), whose series is odd and converges quickly.
"""

from __future__ import annotations

import math

from ..llvm import Reg, where
from .coefficients import LN_2, LOG, LOG10_2, LOG_PRECISE, TWO_THIRDS
from .exponential import exp, exp2
from .floats import (
    at_least,
    bits_of,
    copysign,
    exact_product,
    fabs,
    fma,
    format_of,
    normalise,
    polynomial,
    words,
)
from .table import FLOATS, ufunc


def _split(x: Reg) -> tuple[Reg, Reg]:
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
    return field - where(subnormal, offset + form.fraction_bits, x.like(offset)), mantissa - 1.0


def _bend(f: Reg) -> Reg:
    """log(1 + f) - f. Since 2s = f - sf, the rounding of s touches only this smaller term."""
    s = f / (2.0 + f)
    z = s * s
    return s * fma(z, polynomial(LOG, z), -f)


def _with_limits(x: Reg, logarithm: Reg) -> Reg:
    """`logarithm` where x is positive and finite, and elsewhere what every logarithm is."""
    outside = where(x == 0, -math.inf, x.like(math.nan))
    return where(x > 0, where(x < math.inf, logarithm, x), outside)


def _log_plus(x: Reg, tail: Reg | None = None) -> Reg:
    k, f = _split(x)
    high, low = words(LN_2, x)
    small = _bend(f) if tail is None else _bend(f) + tail
    return _with_limits(x, fma(k, high, f + fma(k, low, small)))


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
    k, f = _split(x)
    scale = math.log2(math.e)
    return _with_limits(x, k + fma(f, scale, _bend(f) * scale))


@ufunc(FLOATS)
def log10(x: Reg) -> Reg:
    k, f = _split(x)
    scale = math.log10(math.e)
    high, low = words(LOG10_2, x)
    return _with_limits(x, fma(k, high, fma(f, scale, fma(_bend(f), scale, k * low))))


def precise_log(x: Reg) -> tuple[Reg, Reg]:
    """log(x) and a tail that holds about eleven more bits, which a large exponent would expose."""
    k, f = _split(x)
    s = f / (2.0 + f)
    twice = s + s
    z, z_tail = exact_product(s, s)
    # What the division lost adds (f - s (2 + f)) / (1 + s) to the logarithm.
    tail = fma(-s, f, f - twice) * (1.0 - s) * fma(z, 1.0 + z, 1.0)

    # log(1 + f) = 2s + s³ w, with both factors of the second term in two words.
    cube, cube_tail = exact_product(z, s)
    cube_tail = fma(z_tail, s, cube_tail)
    high, low = words(TWO_THIRDS, x)
    series = polynomial(LOG_PRECISE, z)
    w = fma(z, series, high)
    w_tail = fma(z, series, high - w) + fma(z_tail, series, low)
    near_one = fma(cube, w, twice)
    tail = fma(cube, w, twice - near_one) + fma(cube, w_tail, fma(cube_tail, w, tail))

    high, low = words(LN_2, x)
    total = fma(k, high, near_one)
    return _with_limits(x, total), (fma(k, high, -total) + near_one) + fma(k, low, tail)


@ufunc(FLOATS)
def logaddexp(a: Reg, b: Reg) -> Reg:
    # Equal operands are set apart because two infinities have no difference.
    return at_least(a, b) + where(a == b, math.log(2), log1p(exp(-fabs(a - b))))


@ufunc(FLOATS)
def logaddexp2(a: Reg, b: Reg) -> Reg:
    return at_least(a, b) + where(a == b, 1.0, log1p(exp2(-fabs(a - b))) * math.log2(math.e))
