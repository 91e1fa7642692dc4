"""NumPy's functions and Python's numbers, written over the primitives.

A function here takes what its namesake takes, with `Traced` values in place of any of the arrays
and numbers, and records nodes in the current graph. Importing a module registers its functions.
Those that few programs use are left for `registry` to import.
"""

from . import (  # noqa: F401
    builtins,
    contractions,
    creation,
    elementwise,
    folds,
    indexing,
    integers,
    joins,
    maths,
    numbers,
    reductions,
    selecting,
    shapes,
    statistics,
    ufuncs,
)
from .operands import (
    NeedsConcrete,
    Series,
    Unreachable,
    Unsupported,
    condition,
    integer,
    number,
    size,
    trace,
)
from .registry import attribute, call, catalogue, example, is_implemented
from .traced import FUNCTIONS, PYTHON_NUMBERS, Kind, Layout, Traced

__all__ = [
    "FUNCTIONS",
    "PYTHON_NUMBERS",
    "Kind",
    "Layout",
    "NeedsConcrete",
    "Series",
    "Traced",
    "Unreachable",
    "Unsupported",
    "attribute",
    "call",
    "catalogue",
    "condition",
    "example",
    "integer",
    "is_implemented",
    "number",
    "size",
    "trace",
]
