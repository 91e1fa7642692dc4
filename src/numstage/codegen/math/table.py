"""Which Python function writes each loop of each ufunc.

A loop, as in NumPy, is one choice of operand dtypes. Most have a single dtype throughout, and are
named by it alone.
"""

from __future__ import annotations

import importlib
from collections.abc import Callable, Sequence
from typing import TypeVar

import numpy as np

from ..llvm import BOOL, F32, F64, DType, Reg

Function = Callable[..., Reg]
Loops = Sequence[DType | tuple[DType, ...]]
F = TypeVar("F", bound=Function)

BOOLS = [BOOL]
SIGNED = [np.dtype(f"i{size}") for size in (1, 2, 4, 8)]
UNSIGNED = [np.dtype(f"u{size}") for size in (1, 2, 4, 8)]
FLOATS = [F32, F64]
COMPLEXES = [np.dtype(f"c{size}") for size in (8, 16)]
INTEGERS = SIGNED + UNSIGNED
REALS = BOOLS + INTEGERS + FLOATS
EVERY = REALS + COMPLEXES

LOOPS: dict[tuple[str, tuple[DType, ...]], Function] = {}
# These modules add their loops when one is sought that the table lacks, in this order.
_SELDOM_USED = (
    *("exponential", "logarithm", "hyperbolic", "power"),
    *("trigonometry", "erf", "complexes"),
)


def define(loops: Loops, **functions: Function) -> None:
    """Enter functions in the table, each under its keyword."""
    for name, function in functions.items():
        arity = function.__code__.co_argcount
        for loop in loops:
            key = name, loop if isinstance(loop, tuple) else (loop,) * arity
            assert key not in LOOPS, "the order of imports would decide which is used"
            LOOPS[key] = function


def ufunc(loops: Loops, name: str = "") -> Callable[[F], F]:
    """Enter the decorated function in the table, by default under its own name."""

    def enter(function: F) -> F:
        define(loops, **{name or function.__name__: function})
        return function

    return enter


def supports(name: str, dtypes: tuple[DType, ...]) -> bool:
    """Whether `apply` takes this function with operands of exactly these dtypes."""
    for module in _SELDOM_USED:
        if (name, dtypes) not in LOOPS:
            importlib.import_module(f".{module}", __package__)
    return (name, dtypes) in LOOPS


def apply(name: str, *operands: Reg) -> Reg:
    """The ufunc `name`, on operands of one width that have the dtypes of one of its loops."""
    dtypes = tuple(x.dtype for x in operands)
    if not supports(name, dtypes):
        raise KeyError(name, dtypes)
    return LOOPS[name, dtypes](*operands)
