"""Make Python's own syntax overloadable: variables, calls, control flow and logic become hooks.

    def clip(x):                def clip(x):
        if x > 1:                   $x = _ns.parameter('x', x)
            x = 1                   def _ns_block_0():
        return x                        $x.value = 1
                                    _ns.if_stmt(_ns.operate(gt, $x.value, 1), _ns_block_0, ...)
                                    return $x.value

`defaults` lists every hook, with the meaning that Python gives it. In reading order:

    function    `convert` itself, and its cache
    source      finds a function's syntax tree, and proves that it is the loaded code's
    scopes      decides which variable each name means
    rewriter    the one walk, which boxes variables and applies the transformers' rules
    arithmetic, calls, containers, logic, control, jumps    the transformers
    runtime     the `_ns` object, through which converted code reaches the hooks
    journal     for hooks that run both sides of a branch: slots, isolation and merging
"""

from .arithmetic import operators
from .calls import functions, swap
from .containers import data
from .control import control_flow
from .defaults import For, If, run_clauses
from .function import ALL, convert, converted_source, is_converted, room_to_recurse
from .journal import Journalled, differences, isolate
from .logic import logical_ops
from .rewriter import Transformer, variables
from .source import SourceError

__all__ = [
    "ALL",
    "For",
    "If",
    "Journalled",
    "SourceError",
    "Transformer",
    "control_flow",
    "convert",
    "converted_source",
    "data",
    "differences",
    "functions",
    "is_converted",
    "isolate",
    "logical_ops",
    "operators",
    "room_to_recurse",
    "run_clauses",
    "swap",
    "variables",
]
