"""Exponentials: exp(x) = 2ⁿ exp(r), where n is the integer nearest x / ln 2 and r is the rest.

A polynomial gives exp(r), and 2ⁿ is made by shifting n into the exponent field of a float.
"""

from __future__ import annotations

import math

from ..llvm import Reg, where
from .coefficients import EXP, LN_2
from .floats import bits_of, clamp, copysign, fabs, fma, format_of, polynomial, words
from .table import FLOATS, ufunc


class PowerOfTwo:
    """2ⁿ, for the integer n nearest `x * factor`, which may be well outside the normal range."""

    def __init__(self, x: Reg, factor: float) -> None:
        self.form = format_of(x)
        # The low bits of the sum hold n + 2 bias, which is positive and so needs no signed shift.
        rounder = self.form.rounder + 2 * self.form.bias
        self.rounded = fma(x, factor, rounder)
        self.n = self.rounded - rounder

    def _from_exponent(self, field: Reg) -> Reg:
        return (field << self.form.fraction_bits).bits(self.n.dtype)

    def value(self) -> Reg:
        """2ⁿ itself, if that is a normal number."""
        return self._from_exponent(bits_of(self.rounded) - self.form.bias)

    def factors(self) -> tuple[Reg, Reg]:
        """Two normal numbers. Multiplying by each in turn overflows and underflows correctly."""
        both = bits_of(self.rounded)
        half = both >> 1
        return self._from_exponent(half), self._from_exponent(both - half)


class Exponential:
    """exp(x) as 2ⁿ (1 + excess), from which several functions can take their digits."""

    def __init__(self, power: PowerOfTwo, r: Reg) -> None:
        self.power = power
        self.excess = fma(polynomial(EXP, r), r * r, r)

    @staticmethod
    def of(x: Reg) -> Exponential:
        """For |x| ≤ `saturation(x)`."""
        power = PowerOfTwo(x, 1 / math.log(2))
        high, low = words(LN_2, x)
        return Exponential(power, fma(power.n, -low, fma(power.n, -high, x)))

    def value(self) -> Reg:
        first, second = self.power.factors()
        # A product that underflows stalls the processor. Lifted, it has the same fraction bits.
        form = self.power.form
        lift = where(self.power.n < 1 - form.bias, first.like(form.smallest_normal), 0.0)
        lifted = fma(fma(self.excess, first, first), second, lift)
        return (bits_of(lifted) - bits_of(lift)).bits(lifted.dtype)

    def half(self) -> Reg:
        """exp(x) / 2, which stays finite a little longer."""
        first, second = self.power.factors()
        return fma(self.excess, first, first) * (second * 0.5)

    def minus_one(self) -> Reg:
        """exp(x) - 1, while 2ⁿ is a normal number."""
        scale = self.power.value()
        return fma(self.excess, scale, scale - 1.0)


def saturation(x: Reg) -> float:
    """Beyond this, exp is surely zero or infinite; up to it, `PowerOfTwo.factors` are normal."""
    return format_of(x).bias


def dominance(x: Reg) -> float:
    """Beyond this, adding one to exp(x) changes nothing."""
    return format_of(x).fraction_bits


@ufunc(FLOATS)
def exp(x: Reg) -> Reg:
    return Exponential.of(clamp(x, saturation(x))).value()


@ufunc(FLOATS)
def exp2(x: Reg) -> Reg:
    x = clamp(x, saturation(x) / math.log(2))
    power = PowerOfTwo(x, 1.0)
    return Exponential(power, (x - power.n) * math.log(2)).value()


@ufunc(FLOATS)
def expm1(x: Reg) -> Reg:
    e = Exponential.of(clamp(x, saturation(x)))
    return copysign(where(fabs(x) > dominance(x), e.value() - 1.0, e.minus_one()), x)


def precise_exp(x: Reg, tail: Reg) -> Reg:
    """exp(x + tail) for a tiny tail. It is within a quarter of an ULP before its last rounding,
    so a result that is representable comes out exactly."""
    bounded = clamp(x, saturation(x))
    power = PowerOfTwo(bounded, 1 / math.log(2))
    high, low = words(LN_2, x)
    r = fma(power.n, -high, bounded)  # exact
    r_tail = fma(power.n, -low, where(x == bounded, tail, 0.0))
    linear = 1.0 + r
    rest = fma(polynomial(EXP, r), r * r, (1.0 - linear) + r)
    first, second = power.factors()
    return (linear + fma(r_tail, linear + rest, rest)) * first * second
