"""Real powers and roots, as exp(y log x).

The exponential turns an absolute error in y log x into a relative one, and that product can be
several hundred. So the logarithm and the product are each carried in two floats.
"""

from __future__ import annotations

import math

from ..llvm import F64, Reg, where
from .exponential import exp, precise_exp
from .floats import clamp, copysign, exact_product, fabs, fma, isfinite, trunc
from .logarithm import log, precise_log
from .table import FLOATS, ufunc


@ufunc([F64], "float_power")
@ufunc(FLOATS)
def power(x: Reg, y: Reg) -> Reg:
    # An infinite exponent acts as a huge even one, which also makes (-1) ** inf equal 1.
    y = clamp(y, 2.0**100)
    logarithm, logarithm_tail = precise_log(fabs(x))
    product, product_tail = exact_product(y, logarithm)
    magnitude = precise_exp(product, fma(y, logarithm_tail, product_tail))

    whole, half = trunc(y) == y, y * 0.5
    result = where(whole & (trunc(half) != half), copysign(magnitude, x), magnitude)
    result = where((x < 0) & (x > -math.inf) & ~whole, math.nan, result)
    return where((y == 0) | (x == 1), 1.0, result)


@ufunc(FLOATS)
def cbrt(x: Reg) -> Reg:
    """One step of Newton's method is cheaper than a precise logarithm, and keeps cubes exact."""
    size = fabs(x)
    guess = exp(log(size) * (1 / 3))
    root = fma(size / (guess * guess) - guess, 1 / 3, guess)
    return where(isfinite(x) & (x != 0), copysign(root, x), x)
