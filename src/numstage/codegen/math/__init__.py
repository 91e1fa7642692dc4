"""NumPy's scalar functions as inline LLVM, with the same bits at any number of lanes.

    y = apply("exp", cast(x, F64))

Nothing here traps or gives poison, whatever its input, so callers may compute on masked-off lanes
and hoist freely. A function may add blocks, and leaves `code.block` where execution continues.

Besides NumPy's ufuncs there are `where`, `fma`, `multiply_add`, `real`, `imag`, `complex`, `erf`,
`erfc`, `frexp_mantissa`, `frexp_exponent`, and `add_overflows`, `subtract_overflows` and
`multiply_overflows` on int64.
"""

from __future__ import annotations

from . import arithmetic, integers, reals  # noqa: F401  # Each adds its functions to the table.
from .casts import cast
from .table import apply, supports

__all__ = ["apply", "cast", "supports"]
