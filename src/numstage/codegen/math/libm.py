"""Calls to the C library, one lane at a time, for what is too rare to deserve vector code.

Functions go by the name of their double version. The loop over lanes runs at run time, so the code
is no longer for 64 lanes than for 2.
"""

from __future__ import annotations

from contextlib import nullcontext

import numpy as np

from ..llvm import F32, Reg, make_complex, where
from .casts import cast


def call(name: str, *operands: Reg, only: Reg | None = None) -> Reg:
    """The function in each lane. Lanes outside `only` may be skipped."""
    code, lanes = operands[0].code, operands[0].lanes
    if lanes == 1:
        return _call_scalar(name, *operands)
    arrays = [_Spilled(x) for x in operands]
    wanted = None if only is None else _Spilled(only)
    results = arrays[0]
    with (
        code.count(0, lanes) as lane,
        nullcontext() if wanted is None else code.when(wanted[lane]),
    ):
        results[lane] = _call_scalar(name, *(array[lane] for array in arrays))
    return results.reload()


def patch(usual: Reg, rare: Reg, name: str, *operands: Reg) -> Reg:
    """`usual`, but the C function in the `rare` lanes. It costs one branch if there are none."""
    result = usual.code.variable(usual)
    with usual.code.when(rare.any(), rare=True):
        result.set(where(rare, call(name, *operands, only=rare), usual))
    return result.get()


def _call_scalar(name: str, *operands: Reg) -> Reg:
    code, dtype = operands[0].code, operands[0].dtype
    if code.module.libm:
        return code.module.libm(name, *operands)
    if dtype.kind == "c":
        # C passes a double complex as LLVM passes a pair, but packs a float complex by platform.
        wide = np.dtype("c16")
        return cast(code.call(name, wide, *(cast(z, wide) for z in operands)), dtype)
    return code.call(f"{name}f" if dtype == F32 else name, dtype, *operands)


def _parts(x: Reg) -> list[Reg]:
    return [x.real, x.imag] if x.dtype.kind == "c" else [x]


def _join(parts: list[Reg]) -> Reg:
    return make_complex(*parts) if len(parts) == 2 else parts[0]


class _Spilled:
    """A vector on the stack, where a run-time index costs nothing."""

    def __init__(self, x: Reg) -> None:
        parts = _parts(x)
        self.dtype, self.lanes = parts[0].dtype, x.lanes
        self.slots = [x.code.stack(self.dtype.itemsize * x.lanes) for _ in parts]
        for slot, part in zip(self.slots, parts):
            slot.store(part)

    def __getitem__(self, lane: Reg) -> Reg:
        return _join([slot.offset(lane, self.dtype).load(self.dtype) for slot in self.slots])

    def __setitem__(self, lane: Reg, value: Reg) -> None:
        for slot, part in zip(self.slots, _parts(value)):
            slot.offset(lane, self.dtype).store(part)

    def reload(self) -> Reg:
        return _join([slot.load(self.dtype, lanes=self.lanes) for slot in self.slots])
