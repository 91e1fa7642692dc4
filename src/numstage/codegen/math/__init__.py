"""NumPy's scalar functions as inline LLVM, with the same bits at any number of lanes.

    y = apply("exp", cast(x, F64))

Nothing here traps or gives poison, whatever its input, so callers may compute on masked-off lanes
and hoist freely. A function may add blocks, and leaves `code.block` where execution continues.

Besides NumPy's ufuncs there are `where`, `fma`, `real`, `imag`, `complex`, `erf`, `erfc`,
`frexp_mantissa`, `frexp_exponent`, and `add_overflows`, `subtract_overflows` and
`multiply_overflows` on int64.
"""

from __future__ import annotations

from ..llvm import DType

# Each of these adds its functions to the table.
from . import (  # noqa: F401
    arithmetic,
    complexes,
    erf,
    exponential,
    hyperbolic,
    integers,
    logarithm,
    power,
    reals,
    trigonometry,
)
from .casts import cast
from .table import LOOPS, apply

__all__ = ["apply", "cast", "supports"]


def supports(name: str, dtypes: tuple[DType, ...]) -> bool:
    """Whether `apply` takes this function with operands of exactly these dtypes."""
    return (name, dtypes) in LOOPS
