"""Find NumPy's own inner loops, which compiled code calls directly and without the GIL.

A loop is `void f(char **operands, intp *sizes, intp *steps, void *data)`. `sizes` has the outer
count and then the core sizes; `steps` has each operand's outer stride and then their core strides,
in bytes. It validates nothing, and may advance the pointers in `operands`.
"""

from __future__ import annotations

import ctypes
from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

if TYPE_CHECKING:
    from numpy.typing import DTypeLike


class _Ufunc(ctypes.Structure):
    """The start of `PyUFuncObject`."""

    _fields_ = (
        ("header", ctypes.c_byte * object.__basicsize__),
        ("nin", ctypes.c_int),
        ("nout", ctypes.c_int),
        ("nargs", ctypes.c_int),
        ("identity", ctypes.c_int),
        ("functions", ctypes.POINTER(ctypes.c_void_p)),
        ("data", ctypes.POINTER(ctypes.c_void_p)),
        ("ntypes", ctypes.c_int),
    )


def ufunc_loop(ufunc: np.ufunc, dtypes: Sequence[DTypeLike]) -> tuple[int, int]:
    """The addresses of the loop for these operands, and of its data, which may be 0.

    `dtypes` are those of the inputs, and optionally then of the outputs. Nothing is cast: it is a
    `LookupError` if no loop has exactly these.
    """
    table = _Ufunc.from_address(id(ufunc))
    if (table.nin, table.nargs, table.ntypes) != (ufunc.nin, ufunc.nargs, ufunc.ntypes):
        raise RuntimeError(f"numstage does not know this build of NumPy {np.__version__}'s ufuncs")
    wanted = [np.dtype(dtype) for dtype in dtypes]
    for row, signature in enumerate(ufunc.types):
        inputs, outputs = ([np.dtype(char) for char in part] for part in signature.split("->"))
        if wanted in (inputs, inputs + outputs) and table.functions and table.functions[row]:
            return table.functions[row], (table.data and table.data[row]) or 0
    raise LookupError(f"{ufunc.__name__} has no loop for ({', '.join(map(str, wanted))})")
