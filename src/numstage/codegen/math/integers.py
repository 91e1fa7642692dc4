"""Integer functions, with NumPy's answers where the instructions trap or are undefined."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from ..llvm import BOOL, F32, F64, I64, U8, Reg, intrinsic, type_suffix, type_text, where
from .casts import SMALL, cast, small_to_float, small_to_integer
from .floats import at_least, at_most, fma
from .table import BOOLS, INTEGERS, apply, define, ufunc

define(
    BOOLS + INTEGERS,
    bitwise_and=lambda a, b: a & b,
    bitwise_or=lambda a, b: a | b,
    bitwise_xor=lambda a, b: a ^ b,
    invert=lambda x: ~x,
    maximum=at_least,
    minimum=at_most,
    fmax=at_least,
    fmin=at_most,
    floor=lambda x: x,
    ceil=lambda x: x,
    trunc=lambda x: x,
    isnan=lambda x: x.code.constant(False, BOOL, x.lanes),
    isinf=lambda x: x.code.constant(False, BOOL, x.lanes),
    isfinite=lambda x: x.code.constant(True, BOOL, x.lanes),
)
define(
    INTEGERS,
    sign=lambda x: (x > 0).to(x.dtype) - (x < 0).to(x.dtype),
    reciprocal=lambda x: cast(1.0 / x.to(F64), x.dtype),
)


def _unsigned(x: Reg) -> Reg:
    return x.to(np.dtype(f"u{x.dtype.itemsize}"))


def _literal(x: Reg) -> int | None:
    """The value in every lane, if `x` is a constant."""
    if x.text.startswith("splat"):
        return int(x.text.rstrip(")").split()[-1])
    return int(x.text) if x.text.lstrip("-").isdigit() else None


@ufunc(INTEGERS)
def absolute(x: Reg) -> Reg:
    return where(x < 0, -x, x) if x.dtype.kind == "i" else x


@ufunc(INTEGERS)
def bitwise_count(x: Reg) -> Reg:
    return intrinsic("ctpop", absolute(x)).to(U8)


# Shifts. A count that is negative or not below the width shifts every bit out.


@ufunc(INTEGERS)
def left_shift(x: Reg, count: Reg) -> Reg:
    last = 8 * x.dtype.itemsize - 1
    return where(_unsigned(count) > last, 0, x << (count & last))


@ufunc(INTEGERS)
def right_shift(x: Reg, count: Reg) -> Reg:
    last = 8 * x.dtype.itemsize - 1
    if x.dtype.kind == "i":
        return x >> at_most(_unsigned(count), last).to(x.dtype)
    return where(count > last, 0, x >> (count & last))


# Division. Dividing by zero gives a quotient and a remainder of zero.


def _truncated_divmod(a: Reg, b: Reg) -> tuple[Reg, Reg]:
    if _literal(b) not in (None, 0, -1):
        quotient = a / b  # which LLVM turns into a multiplication
        return quotient, a - quotient * b
    traps = (b == 0) | (b == -1) if a.dtype.kind == "i" else b == 0
    divisor = where(traps, 1, b)
    if a.lanes > 1 and a.dtype.itemsize < 8:
        # Only floats have a vector division. With bits to spare it never rounds up to an integer.
        wide = F64 if a.dtype.itemsize == 4 else F32
        quotient = (a.to(wide) / divisor.to(wide)).to(a.dtype)
    else:
        quotient = a / divisor
    return where(traps, where(b == 0, 0, -a), quotient), a - quotient * divisor


def floored_divmod(a: Reg, b: Reg, are_small: bool = False) -> tuple[Reg, Reg]:
    """It adds no blocks. `are_small` says that both operands are below `SMALL` in magnitude."""
    divisor = _literal(b) or 0
    if divisor > 0 and divisor.bit_count() == 1:
        return a >> (divisor.bit_length() - 1), a & (divisor - 1)
    if are_small and a.lanes > 1:
        # Only floats have a vector division. With bits to spare it has the right floor.
        x, y = small_to_float(a), small_to_float(b)
        floor = intrinsic("floor", x / y)
        quotient, rest = (small_to_integer(z).to(a.dtype) for z in (floor, fma(-floor, y, x)))
        return where(b == 0, 0, quotient), where(b == 0, 0, rest)
    quotient, rest = _truncated_divmod(a, b)
    if a.dtype.kind == "u":
        return quotient, rest
    rounded_up = rest < 0 if divisor > 0 else (rest != 0) & ((rest ^ b) < 0)
    return quotient - rounded_up.to(a.dtype), where(rounded_up, rest + b, rest)


def _divided(part: int, a: Reg, b: Reg) -> Reg:
    """The quotient or the remainder. Nearly all 64-bit operands are small."""
    if a.lanes == 1 or a.dtype.itemsize < 8 or (_literal(b) or 0).bit_count() == 1:
        return floored_divmod(a, b)[part]
    result = a.code.variable(floored_divmod(a, b, are_small=True)[part])
    bias = SMALL if a.dtype.kind == "i" else 0
    excess = (_unsigned(a + bias) | _unsigned(b + bias)) >> (SMALL + bias - 1).bit_length()
    with a.code.when((excess != 0).any(), rare=True):
        result.set(floored_divmod(a, b)[part])
    return result.get()


def periodic(a: Reg, b: Reg, remainder: Callable[[], Reg]) -> Reg:
    """What is wrapped round a period has seldom left it by more than one, and needs no division."""
    if a.lanes == 1:
        return remainder()
    near = a + where(a < 0, b, 0) - where(a >= b, b, 0)
    result = a.code.variable(near)
    with a.code.when((~((near >= 0) & (near < b))).any()):
        result.set(remainder())
    return result.get()


@ufunc(INTEGERS)
def remainder(a: Reg, b: Reg) -> Reg:
    divides = _literal(b) is None or (a.dtype.itemsize == 8 and (_literal(b) or 0).bit_count() > 1)
    return periodic(a, b, lambda: _divided(1, a, b)) if divides else _divided(1, a, b)


define(
    INTEGERS,
    floor_divide=lambda a, b: _divided(0, a, b),
    fmod=lambda a, b: _truncated_divmod(a, b)[1],
)


@ufunc(INTEGERS)
def gcd(a: Reg, b: Reg) -> Reg:
    """Euclid's algorithm, where finished lanes wait for the rest."""
    code = a.code
    dividend, divisor = (code.variable(_unsigned(absolute(x))) for x in (a, b))
    with code.loop() as done:
        x, y = dividend.get(), divisor.get()
        unfinished = y != 0
        code.leave(done, ~unfinished.any())
        dividend.set(where(unfinished, y, x))
        divisor.set(_truncated_divmod(x, y)[1])
    return dividend.get().to(a.dtype)


@ufunc(INTEGERS)
def lcm(a: Reg, b: Reg) -> Reg:
    quotient, _ = _truncated_divmod(_unsigned(absolute(a)), _unsigned(gcd(a, b)))
    return quotient.to(a.dtype) * absolute(b)


@ufunc(INTEGERS)
def power(base: Reg, exponent: Reg) -> Reg:
    known = _literal(exponent)
    if known is None or known < 1:
        return square_and_multiply(base, exponent)
    product = base
    for bit in f"{known:b}"[1:]:
        product = product * product * base if bit == "1" else product * product
    return product


def square_and_multiply(base: Reg, exponent: Reg) -> Reg:
    """A power of a base of any dtype. The exponent is read as unsigned, so the loop ends."""
    code = base.code
    result, square, bits = map(code.variable, (base.like(1), base, _unsigned(exponent)))
    with code.loop() as done:
        product, factor, left = result.get(), square.get(), bits.get()
        result.set(where((left & 1) != 0, apply("multiply", product, factor), product))
        code.leave(done, ~(left > 1).any())
        square.set(apply("square", factor))
        bits.set(left >> 1)
    return result.get()


def _overflows(operation: str, a: Reg, b: Reg) -> Reg:
    name = f"llvm.s{operation}.with.overflow.{type_suffix(I64, a.lanes)}"
    number = type_text(I64, a.lanes)
    pair = f"{{{number}, {type_text(BOOL, a.lanes)}}}"
    a.code.module.declare(name, f"declare {pair} @{name}({number}, {number})")
    both = a.code.emit(f"call {pair} @{name}({a}, {b})", I64, a.lanes)
    return a.code.emit(f"extractvalue {pair} {both.text}, 1", BOOL, a.lanes)


define(
    [I64],
    add_overflows=lambda a, b: _overflows("add", a, b),
    subtract_overflows=lambda a, b: _overflows("sub", a, b),
    multiply_overflows=lambda a, b: _overflows("mul", a, b),
)
