"""The layout of float32 and float64, and the small steps that float functions are made of."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from ..llvm import F32, F64, I32, I64, U64, DType, Operand, Reg, intrinsic, unify, where

Table = dict[int, list[float]]


class Format(NamedTuple):
    signed: DType
    unsigned: DType
    fraction_bits: int
    bias: int

    @property
    def sign_bit(self) -> int:
        return 8 * self.unsigned.itemsize - 1

    @property
    def smallest_normal(self) -> float:
        return 2.0 ** (1 - self.bias)

    @property
    def whole(self) -> float:
        """From here up, every float is an integer."""
        return 2.0**self.fraction_bits

    @property
    def rounder(self) -> float:
        """Adding this rounds a small number to an integer, which lands in the sum's low bits."""
        return 1.5 * self.whole


_FORMATS = {F32: Format(I32, np.dtype("u4"), 23, 127), F64: Format(I64, U64, 52, 1023)}


def format_of(x: Reg) -> Format:
    return _FORMATS[x.dtype]


def bits_of(x: Reg) -> Reg:
    return x.bits(format_of(x).unsigned)


def fma(a: Operand, b: Operand, c: Operand) -> Reg:
    return intrinsic("fma", a, b, c)


def fabs(x: Reg) -> Reg:
    return intrinsic("fabs", x)


def sqrt(x: Reg) -> Reg:
    return intrinsic("sqrt", x)


def trunc(x: Reg) -> Reg:
    return intrinsic("trunc", x)


def fence(x: Reg) -> Reg:
    """`x`, but LLVM does not look through it. It takes no instruction."""
    return intrinsic("arithmetic.fence", x)


def copysign(magnitude: Operand, sign: Reg) -> Reg:
    return intrinsic("copysign", magnitude, sign)


def signbit(x: Reg) -> Reg:
    return x.bits(format_of(x).signed) < 0


def isnan(x: Reg) -> Reg:
    return x != x


def isinf(x: Reg) -> Reg:
    return fabs(x) == math.inf


def isfinite(x: Reg) -> Reg:
    return fabs(x) < math.inf


def seldom(condition: Reg, rare: Operand, usual: Reg) -> Reg:
    """`where`, for a condition that hardly ever holds. At one lane LLVM makes it a branch, so that
    the usual value need not wait for the test."""
    if condition.lanes > 1:
        return where(condition, rare, usual)
    rare, _ = unify(rare, usual)
    return usual.code.emit(f"select {condition}, {rare}, {usual}, !prof !0", usual.dtype)


def at_most(x: Reg, limit: Operand) -> Reg:
    """One instruction on x86, and a NaN in `x` passes through."""
    return where(x > limit, limit, x)


def at_least(x: Reg, limit: Operand) -> Reg:
    return where(x < limit, limit, x)


def clamp(x: Reg, limit: float) -> Reg:
    return at_most(at_least(x, -limit), limit)


def normalise(x: Reg) -> tuple[Reg, Reg]:
    """For x ≥ 0: x, times `Format.whole` if it is subnormal, and whether it was."""
    form = format_of(x)
    subnormal = x < form.smallest_normal
    return seldom(subnormal, x * form.whole, x), subnormal


def exact_product(a: Reg, b: Reg) -> tuple[Reg, Reg]:
    """The rounded product, and what the rounding lost."""
    product = a * b
    return product, fma(a, b, -product)


def words(constant: Table, x: Reg) -> list[float]:
    """A constant as a sum of floats of the format of `x`, largest first."""
    return constant[x.dtype.itemsize]


def polynomial(table: Table, x: Reg) -> Reg:
    """Estrin's scheme, which pairs terms up. A long chain of dependent steps stalls the processor
    far more than the extra squarings do."""
    first, *rest = table[x.dtype.itemsize]
    terms, power = [x.like(coefficient) for coefficient in rest], x
    while len(terms) > 3:
        paired = [fma(high, power, low) for low, high in zip(terms[::2], terms[1::2])]
        terms, power = paired + terms[2 * len(paired) :], power * power
    total = terms.pop()
    while terms:
        total = fma(total, power, terms.pop())
    # The constant term dominates, so it is added last and suffers a single rounding.
    return fma(total, x, first)
