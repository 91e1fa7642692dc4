"""Float functions that need no polynomial. All but `hypot` give exactly NumPy's bits."""

from __future__ import annotations

import math

from ..llvm import I32, I64, Reg, intrinsic, where
from . import libm
from .floats import (
    at_least,
    bits_of,
    clamp,
    copysign,
    fabs,
    fence,
    fma,
    format_of,
    isfinite,
    isinf,
    isnan,
    normalise,
    signbit,
    sqrt,
    trunc,
)
from .integers import periodic
from .table import FLOATS, define, ufunc

define(
    FLOATS,
    reciprocal=lambda x: 1.0 / x,
    fma=fma,
    multiply_add=lambda a, b, c: intrinsic("fmuladd", a, b, c),
    sqrt=sqrt,
    copysign=copysign,
    signbit=signbit,
    isnan=isnan,
    isinf=isinf,
    isfinite=isfinite,
    trunc=trunc,
    floor=lambda x: intrinsic("floor", x),
    ceil=lambda x: intrinsic("ceil", x),
    rint=lambda x: intrinsic("rint", x),
    sign=lambda x: where(fabs(x) > 0, copysign(1.0, x), x + 0.0),
    heaviside=lambda x, at_zero: where(x == 0, at_zero, where(x > 0, 1.0, at_least(x, 0.0))),
    nextafter=lambda a, b: libm.call("nextafter", a, b),
    # The inner choice is a single instruction on x86, which gives `b` on a tie or a NaN. Without
    # the fence LLVM merges the two choices, and at one lane makes a branch of them.
    maximum=lambda a, b: where(isnan(a), a, fence(where(a > b, a, b))),
    minimum=lambda a, b: where(isnan(a), a, fence(where(a < b, a, b))),
    fmax=lambda a, b: where(isnan(b), a, fence(where(a > b, a, b))),
    fmin=lambda a, b: where(isnan(b), a, fence(where(a < b, a, b))),
)


@ufunc(FLOATS, "rad2deg")
@ufunc(FLOATS)
def degrees(x: Reg) -> Reg:
    return x * (180 / x.dtype.type(math.pi))


@ufunc(FLOATS, "deg2rad")
@ufunc(FLOATS)
def radians(x: Reg) -> Reg:
    return x * (x.dtype.type(math.pi) / 180)


@ufunc(FLOATS)
def hypot(a: Reg, b: Reg) -> Reg:
    # Extreme operands are first scaled by a power of two, so that their squares stay in range.
    step = 3 * format_of(a).bias // 4
    size = at_least(fabs(a), fabs(b))
    huge, tiny = size > 2.0 ** (step // 2), size < 2.0 ** -(step // 2)
    scale, undo = (where(huge, 2.0**-n, where(tiny, 2.0**n, a.like(1))) for n in (step, -step))
    x, y = a * scale, b * scale
    return where(isinf(a) | isinf(b), math.inf, sqrt(fma(x, x, y * y)) * undo)


# Division with remainder


@ufunc(FLOATS)
def fmod(a: Reg, b: Reg) -> Reg:
    """Exact, because a remainder is always representable and `fma` rounds only once."""
    x, y = fabs(a), fabs(b)
    quotient = trunc(x / y)
    rest = fma(-quotient, y, x)
    rest = where(rest < 0, rest + y, rest)  # the division rounded up to an integer
    rare = (quotient >= format_of(a).whole) | (y == math.inf)
    return libm.patch(copysign(rest, a), rare, "fmod", a, b)


def _opposes(rest: Reg, divisor: Reg) -> Reg:
    return (rest != 0) & ((rest < 0) ^ (divisor < 0))


@ufunc(FLOATS)
def remainder(a: Reg, b: Reg) -> Reg:
    def divided() -> Reg:
        rest = fmod(a, b)
        return copysign(where(_opposes(rest, b), rest + b, rest), b)

    return periodic(a, b, divided)


@ufunc(FLOATS)
def floor_divide(a: Reg, b: Reg) -> Reg:
    """The quotient that goes with `remainder`, which `floor(a / b)` is not."""
    rest, ratio = fmod(a, b), a / b
    nearly = (a - rest) / b
    nearly = where(_opposes(rest, b), nearly - 1.0, nearly)
    below = intrinsic("floor", nearly)
    quotient = where(nearly - below > 0.5, below + 1.0, below)
    return where(b == 0, ratio, copysign(quotient, ratio))


# Exponent and fraction


@ufunc(FLOATS)
def spacing(x: Reg) -> Reg:
    x = x + 0.0  # both zeros step upwards
    return (bits_of(x) + 1).bits(x.dtype) - x


@ufunc([(dtype, integer) for dtype in FLOATS for integer in (I32, I64)])
def ldexp(x: Reg, exponent: Reg) -> Reg:
    return libm.call("ldexp", x, clamp(exponent, 2**30).to(I32))


def _has_exponent(x: Reg) -> Reg:
    return isfinite(x) & (x != 0)


@ufunc(FLOATS)
def frexp_mantissa(x: Reg) -> Reg:
    normal, _ = normalise(fabs(x))
    fraction = bits_of(normal) & (2 ** format_of(x).fraction_bits - 1)
    mantissa = (fraction | bits_of(x.like(0.5))).bits(x.dtype)
    return where(_has_exponent(x), copysign(mantissa, x), x)


@ufunc(FLOATS)
def frexp_exponent(x: Reg) -> Reg:
    form = format_of(x)
    normal, subnormal = normalise(fabs(x))
    exponent = (bits_of(normal) >> form.fraction_bits).to(I32) - (form.bias - 1)
    return where(_has_exponent(x), where(subnormal, exponent - form.fraction_bits, exponent), 0)
