"""Real powers and roots, as exp(y log x).

The exponential turns an absolute error in y log x into a relative one, and that product can be
several hundred. So it needs about eleven more bits than the result: float32 finds them in float64,
and float64 in a second word.
"""

from __future__ import annotations

import math

from ..llvm import F32, F64, Reg, where
from .coefficients import EXP2_SHORT, LN_2, LOG2_SHORT, LOG_PRECISE, TWO_THIRDS
from .exponential import PowerOfTwo, exp, precise_exp
from .floats import (
    clamp,
    copysign,
    exact_product,
    fabs,
    fma,
    isfinite,
    isinf,
    polynomial,
    seldom,
    signbit,
    trunc,
    words,
)
from .logarithm import log, split, with_limits
from .table import FLOATS, ufunc


@ufunc([F64], "float_power")
@ufunc(FLOATS)
def power(x: Reg, y: Reg) -> Reg:
    magnitude = (_power32 if x.dtype == F32 else _power64)(fabs(x), y)
    result = x.code.variable(magnitude)
    with x.code.when(signbit(x).any()):
        result.set(_with_sign(magnitude, x, y))
    return seldom((y == 0) | (x == 1), 1.0, result.get())


def _with_sign(magnitude: Reg, x: Reg, y: Reg) -> Reg:
    """x ** y from |x| ** y. An infinite exponent counts as even."""
    whole, half = trunc(y) == y, y * 0.5
    result = where(whole & (trunc(half) != half), copysign(magnitude, x), magnitude)
    result = where((x == -1) & isinf(y), 1.0, result)
    return where((x < 0) & (x > -math.inf) & ~whole, math.nan, result)


def _power32(x: Reg, y: Reg) -> Reg:
    k, f = split(x)
    k, f = with_limits(x, k).to(F64), f.to(F64)
    s = f / (2.0 + f)
    # Beyond the clamp a float32 is zero or infinite, while a float64 is still a normal number.
    exponent = clamp(y.to(F64) * fma(s, polynomial(LOG2_SHORT, s * s), k), 200)
    nearest = PowerOfTwo(exponent, 1.0)
    r, scale = exponent - nearest.n, nearest.value()
    return fma(polynomial(EXP2_SHORT, r), r * scale, scale).to(F32)


def _power64(x: Reg, y: Reg) -> Reg:
    logarithm, logarithm_tail = _precise_log(x)
    product, product_tail = exact_product(y, logarithm)
    return precise_exp(product, fma(y, logarithm_tail, product_tail))


def _precise_log(x: Reg) -> tuple[Reg, Reg]:
    """log(x), and a tail that holds its next bits."""
    k, f = split(x)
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
    total = fma(with_limits(x, k), high, near_one)
    return total, (fma(k, high, -total) + near_one) + fma(k, low, tail)


@ufunc(FLOATS)
def cbrt(x: Reg) -> Reg:
    """One step of Newton's method is cheaper than a precise logarithm, and keeps cubes exact."""
    size = fabs(x)
    guess = exp(log(size) * (1 / 3))
    root = fma(size / (guess * guess) - guess, 1 / 3, guess)
    return where(isfinite(x) & (x != 0), copysign(root, x), x)
