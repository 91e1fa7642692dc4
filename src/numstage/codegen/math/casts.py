"""`astype`, as NumPy does it on x86-64.

C leaves a float that does not fit an integer undefined, and LLVM makes it poison. NumPy gives
whatever the processor's conversion to int32 or int64 gives, so we spell that out.
"""

from __future__ import annotations

import numpy as np

from ..llvm import BOOL, F64, I32, I64, U64, DType, Reg, make_complex, part_dtype, where
from ..machine import features
from .floats import fabs, fma, trunc


def _bits(x: float) -> int:
    return int(np.float64(x).view(I64))


SMALL = 2**50
_ROUNDER = 1.5 * 2.0**52  # Adding it puts a small whole number in the low bits.
_ROUNDER_BITS = _bits(_ROUNDER)


def cast(x: Reg, dtype: DType, is_small: bool = False) -> Reg:
    """`x.astype(dtype)`, for any value of `x` unless it is known to be below `SMALL`."""
    if x.dtype == dtype:
        return x
    if dtype.kind == "c":
        part = part_dtype(dtype)
        if x.dtype.kind == "c":
            return make_complex(x.real.to(part), x.imag.to(part))
        return make_complex(x.to(part), 0.0)
    if x.dtype.kind == "c":
        return x.real.to(BOOL) | x.imag.to(BOOL) if dtype == BOOL else cast(x.real, dtype)
    if x.dtype == I64 and dtype.kind == "f" and _goes_by_lane(x) and (is_small or dtype == F64):
        return small_to_float(x).to(dtype) if is_small else _wide_to_float(x)
    if x.dtype.kind != "f" or dtype.kind not in "iu":
        return x.to(dtype)
    if dtype == U64:
        high = x >= 2.0**63
        low_bits = _truncate(where(high, x - 2.0**63, x), I64).to(U64)
        return where(high, low_bits ^ 2**63, low_bits)
    return _truncate(x, I32 if dtype.itemsize < 4 or dtype == I32 else I64).to(dtype)


def _truncate(x: Reg, dtype: DType) -> Reg:
    """Round towards zero. NaN and whatever does not fit become the lowest integer."""
    limit = 2.0 ** (8 * dtype.itemsize - 1)
    x = where(fabs(x) < limit, x, -limit)
    return _wide_to_integer(trunc(x.to(F64))) if dtype == I64 and _goes_by_lane(x) else x.to(dtype)


# Between int64 and float64, by laying integers into the low bits of a float


def _goes_by_lane(x: Reg) -> bool:
    """Whether the processor has no instruction to convert a vector of these."""
    return x.lanes > 1 and "avx2" in features() and "avx512dq" not in features()


def small_to_float(x: Reg) -> Reg:
    return (x.to(I64) + _ROUNDER_BITS).bits(F64) - _ROUNDER


def small_to_integer(x: Reg) -> Reg:
    return (x + _ROUNDER).bits(I64) - _ROUNDER_BITS


def _wide_to_float(x: Reg) -> Reg:
    """Both halves are exact, so their sum is the only rounding."""
    high = ((x.to(U64) >> 32) ^ _bits(2.0**84 + 2.0**63)).bits(F64)
    low = ((x & 0xFFFF_FFFF) | _bits(2.0**52)).bits(F64)
    return (high - (2.0**84 + 2.0**63 + 2.0**52)) + low


def _wide_to_integer(x: Reg) -> Reg:
    """For a whole number that fits."""
    high = fma(x, 2.0**-32, _ROUNDER)
    return (high.bits(I64) << 32) + small_to_integer(fma(high - _ROUNDER, -(2.0**32), x))
