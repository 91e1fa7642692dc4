"""`astype`, as NumPy does it on x86-64.

C leaves a float that does not fit an integer undefined, and LLVM makes it poison. NumPy gives
whatever the processor's conversion to int32 or int64 gives, so we spell that out.
"""

from __future__ import annotations

from ..llvm import BOOL, I32, I64, U64, DType, Reg, make_complex, part_dtype, where
from .floats import fabs


def cast(x: Reg, dtype: DType) -> Reg:
    """`x.astype(dtype)`, for any value of `x`."""
    if x.dtype == dtype:
        return x
    if dtype.kind == "c":
        part = part_dtype(dtype)
        if x.dtype.kind == "c":
            return make_complex(x.real.to(part), x.imag.to(part))
        return make_complex(x.to(part), 0.0)
    if x.dtype.kind == "c":
        return x.real.to(BOOL) | x.imag.to(BOOL) if dtype == BOOL else cast(x.real, dtype)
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
    return where(fabs(x) < limit, x, -limit).to(dtype)
