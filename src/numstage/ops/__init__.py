"""The primitives. Each has its type rule, its meaning in NumPy and its loop form in one place."""

from .arrays import ArrayOp, At, Index
from .control import (
    Callback,
    Check,
    Cond,
    Control,
    Loop,
    Undefined,
    Wrap,
    check,
    cond,
    loop,
    loop_bound,
    loop_index,
    nest,
)
from .derivatives import Checkpoint, CheckpointEnd, CustomRule, KnownRule, Pullback, Stop, Unwatch, Watch
from .elementwise import Map, apply, cast
from .lists import Get, NewList, Put
from .memory import Load, New, Read, Store, Write
from .products import CallLoop, Foreign, Gemm, MatMul, Routine
from .recursion import Recurse, Recursive
from .reductions import ArgReduce, Reduce, identity
from .views import Arange, Detached, Gather, Reshape, View, broadcast, transpose, view

__all__ = [
    "Arange",
    "ArgReduce",
    "ArrayOp",
    "At",
    "CallLoop",
    "Callback",
    "Check",
    "Checkpoint",
    "CheckpointEnd",
    "CustomRule",
    "KnownRule",
    "Pullback",
    "Stop",
    "Unwatch",
    "Watch",
    "Cond",
    "Control",
    "Detached",
    "Foreign",
    "Gather",
    "Gemm",
    "Get",
    "Index",
    "Load",
    "Loop",
    "Map",
    "MatMul",
    "New",
    "NewList",
    "Put",
    "Read",
    "Recurse",
    "Recursive",
    "Reduce",
    "Reshape",
    "Routine",
    "Store",
    "Undefined",
    "View",
    "Wrap",
    "Write",
    "apply",
    "broadcast",
    "cast",
    "check",
    "cond",
    "identity",
    "loop",
    "loop_bound",
    "loop_index",
    "nest",
    "transpose",
    "view",
]
