"""Circular functions and their inverses.

An angle is n quarter turns plus a rest r of at most π/4. Both sin r and cos r are computed, and the
low bits of n choose between them and give the sign.
"""

from __future__ import annotations

import math

from ..llvm import F32, F64, Reg, where
from . import libm
from .coefficients import ARCSIN, ARCTAN, COS, HALF_PI, SIN
from .floats import Table, bits_of, copysign, fabs, fma, format_of, polynomial, signbit, sqrt, words
from .table import FLOATS, ufunc

# Up to here three words of π/2 leave enough digits, even of an angle very near a multiple of it.
_LARGEST_ANGLE = {F32: 2.0**17, F64: 2.0**40}


def _odd_series(table: Table, x: Reg, square: Reg) -> Reg:
    return fma(x * square, polynomial(table, square), x)


class Angle:
    """The circular functions of x, which hold in the lanes that are not `too_large`."""

    def __init__(self, x: Reg) -> None:
        self.x, self.form = x, format_of(x)
        r = fabs(x)
        self.too_large = r > _LARGEST_ANGLE[x.dtype]
        rounded = fma(r, 2 / math.pi, self.form.rounder)
        n = rounded - self.form.rounder
        for word in words(HALF_PI, x):
            r = fma(n, -word, r)
        square = r * r
        self.quarters = bits_of(rounded)
        self.odd = (self.quarters << self.form.sign_bit).bits(self.form.signed) < 0
        self.sin_r = _odd_series(SIN, r, square)
        self.cos_r = fma(square, polynomial(COS, square), 1.0)

    def _flip(self, value: Reg, signs: Reg) -> Reg:
        return (bits_of(value) ^ (signs & 2**self.form.sign_bit)).bits(value.dtype)

    def sin(self) -> Reg:
        signs = (self.quarters << (self.form.sign_bit - 1)) ^ bits_of(self.x)
        return self._flip(where(self.odd, self.cos_r, self.sin_r), signs)

    def cos(self) -> Reg:
        signs = (self.quarters + 1) << (self.form.sign_bit - 1)
        return self._flip(where(self.odd, self.sin_r, self.cos_r), signs)


@ufunc(FLOATS)
def sin(x: Reg) -> Reg:
    angle = Angle(x)
    return libm.patch(angle.sin(), angle.too_large, "sin", x)


@ufunc(FLOATS)
def cos(x: Reg) -> Reg:
    angle = Angle(x)
    return libm.patch(angle.cos(), angle.too_large, "cos", x)


@ufunc(FLOATS)
def tan(x: Reg) -> Reg:
    angle = Angle(x)
    return libm.patch(angle.sin() / angle.cos(), angle.too_large, "tan", x)


def _add_quarters(quarters: Reg, angle: Reg) -> Reg:
    high, low, _ = words(HALF_PI, angle)
    return fma(quarters, high, fma(quarters, low, angle))


@ufunc(FLOATS)
def arctan2(y: Reg, x: Reg) -> Reg:
    """Reflect the point into the first octant, and reflect its angle back."""
    rise, run = fabs(y), fabs(x)
    steep = rise > run
    slope = where(steep, run, rise) / where(steep, rise, run)
    slope = where(rise == run, where(run == 0, run, 1.0), slope)  # 0/0 and inf/inf
    # A slope above a half is measured from the diagonal.
    diagonal = slope > 0.5
    t = where(diagonal, (slope - 1.0) / (slope + 1.0), slope)
    quarters, angle = where(diagonal, 0.5, x.like(0)), _odd_series(ARCTAN, t, t * t)
    for reflected, mirror in ((steep, 1.0), (signbit(x), 2.0)):
        quarters = where(reflected, mirror - quarters, quarters)
        angle = where(reflected, -angle, angle)
    return copysign(_add_quarters(quarters, angle), y)


@ufunc(FLOATS)
def arctan(x: Reg) -> Reg:
    return arctan2(x, x.like(1))


def _arcsine_parts(x: Reg) -> tuple[Reg, Reg]:
    """Quarter turns and an angle that add up to arcsin(x).

    Above a half, arcsin(x) = π/2 - 2 arcsin(√((1 - x) / 2)).
    """
    size = fabs(x)
    far = size > 0.5
    square = where(far, fma(size, -0.5, 0.5), x * x)
    angle = copysign(_odd_series(ARCSIN, where(far, sqrt(square), size), square), x)
    return where(far, copysign(1.0, x), 0.0), where(far, angle * -2.0, angle)


@ufunc(FLOATS)
def arcsin(x: Reg) -> Reg:
    return copysign(_add_quarters(*_arcsine_parts(x)), x)


@ufunc(FLOATS)
def arccos(x: Reg) -> Reg:
    quarters, angle = _arcsine_parts(x)
    return _add_quarters(1.0 - quarters, -angle)
