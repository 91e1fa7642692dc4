"""Run converted Python on traced values, and record a graph with its guards.

In reading order:

    stager      `stage`, and the table of hooks that converted code calls
    state       the slots that hold all mutable state, and the journal of their changes
    forms       what two values have in common, and how one passes through a branch or loop
    promotion   when scalars of unlike types become one
    control     branches and loops
    exceptions  turning an exception into a `raise`, if Python would have raised it too
    outside     arguments, globals and attributes, and the guards on them
    callbacks   handing values to Python at run time
    watching    noticing what the user's code changes there
    callers     the stack that a warning sees
    containers, lists, storage, objects, iterators, constants    stand-ins for Python's own objects
    tensors     the stand-in for a tensor of PyTorch or TensorFlow
    calls, recursion, builtins, prelude, records, interpreted    what a call means
    draws, leases                                                random numbers
    variables, attributes, data, formatting, operators, logic, statements, contexts    the hooks
"""

from .markers import Abstract, Intrinsic, Wrapper, compile_time, name_scope
from .outside import History
from .stager import Staged, definition, stage

__all__ = [
    "Abstract",
    "History",
    "Intrinsic",
    "Staged",
    "Wrapper",
    "compile_time",
    "definition",
    "name_scope",
    "stage",
]
