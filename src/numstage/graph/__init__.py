"""The one intermediate form: typed SSA values in nested regions.

    graph(x: float64[n], n: int64):
      inner = view x[1 + i0] : float64[max(n - 2, 0)]
      total = reduce add inner axes=(0,) : float64
      return total

A *value* is an immutable array; a scalar is an array of no axes. A *reference* names memory
that can be written. A *size* is an integer expression that floats free of any region, and serves
as a shape, an index or a condition. Nodes run in order, and branches and loops are nodes that hold
regions. The same graph carries a program from whole-array operations down to scalar loops, so one
printer, verifier and evaluator, and one set of clean-up passes, serve every stage.
"""

from .builder import Builder, building, current, emit
from .editor import Editor
from .evaluator import Evaluator, evaluate
from .facts import Facts
from .nodes import (
    Graph,
    Node,
    Region,
    Substitution,
    clone,
    free_in,
    free_values,
    regions_in,
    values_in,
    walk,
)
from .printer import show
from .sizes import Size
from .values import (
    BOOL,
    INT,
    OBJECT,
    Argument,
    Computed,
    Constant,
    DType,
    Param,
    Shape,
    Type,
    Value,
    as_size,
    constant,
    from_size,
)
from .verifier import InvalidGraph, verify

__all__ = [
    "BOOL",
    "INT",
    "OBJECT",
    "Argument",
    "Builder",
    "Computed",
    "Constant",
    "DType",
    "Editor",
    "Evaluator",
    "Facts",
    "Graph",
    "InvalidGraph",
    "Node",
    "Param",
    "Region",
    "Shape",
    "Size",
    "Substitution",
    "Type",
    "Value",
    "as_size",
    "building",
    "clone",
    "constant",
    "current",
    "emit",
    "evaluate",
    "free_in",
    "free_values",
    "from_size",
    "regions_in",
    "show",
    "values_in",
    "verify",
    "walk",
]
