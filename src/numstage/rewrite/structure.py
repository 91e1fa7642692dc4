"""Rules about constants, views, indices and checks. None changes any arithmetic."""

from __future__ import annotations

import numpy as np

from .. import ops
from ..graph import Evaluator, Graph, Node, Value, as_size, constant, emit, from_size, sizes
from ..ops import Map, View
from .local import Replacement
from .rules import canonicalize, filled, rules_of, useless

_LARGEST_FOLDED = 256  # elements

rule = rules_of(canonicalize, "fast_run")
removal = rules_of(canonicalize, "fast_run", "useless")


@rule(Map, ops.Load, ops.Reduce, ops.ArgReduce, ops.Gather, ops.MatMul)
def constant_folding(graph: Graph, node: Node) -> Replacement:
    count = sizes.product(node.shape)
    if node.uses or not isinstance(count, int) or count > _LARGEST_FOLDED:
        return None
    try:
        with np.errstate(all="ignore"):
            return [constant(node.evaluate(Evaluator()), node.dtype)]
    except (IndexError, ValueError, AssertionError):
        return None  # A check before it fails, so it never runs.


@removal("cast")
def no_copy_of_a_value(graph: Graph, node: Map) -> Replacement:
    return list(node.inputs) if node.inputs[0].dtype == node.dtype else None


@removal(View, ops.Reshape)
def whole_view(graph: Graph, node: View | ops.Reshape) -> Replacement:
    """A reference keeps its view, which to Python is another object."""
    return [node.base] if not node.type.is_reference and is_whole(node) else None


def is_whole(view: View | ops.Reshape) -> bool:
    if view.shape != view.base.shape or isinstance(view, ops.Reshape):
        return view.shape == view.base.shape
    unit = tuple(tuple(int(i == j) for j in range(view.ndim)) for i in range(view.ndim))
    return view.steps == unit and not any(view.start)


@removal(ops.Load)
def element_of_a_scalar(graph: Graph, node: ops.Load) -> Replacement:
    return [node.array] if node.array.type.is_scalar else None


@removal(ops.Check)
def check_that_holds(graph: Graph, node: ops.Check) -> Replacement:
    return [] if graph.facts.simplify(node.condition) == 1 else None


@removal(ops.Reduce)
def reduce_no_axes(graph: Graph, node: ops.Reduce) -> Replacement:
    return None if node.axes else [node.x]


for _rule in (
    no_copy_of_a_value,
    whole_view,
    element_of_a_scalar,
    check_that_holds,
    reduce_no_axes,
):
    # Where `canonicalize` runs they share its walk. Without it they get one of their own.
    useless.register(_rule.__name__, _rule, "fast_compile")


def _repeated(x: Value) -> Value:
    """The scalar that `x` is a broadcast of, or else `x`."""
    return x.base if type(x) is View and x.base.type.is_scalar else x


@rule(Map)
def broadcast_scalar(graph: Graph, node: Map) -> Replacement:
    """A map takes scalars as they are, and of scalars alone it is worked out once."""
    if not node.shape or (inputs := tuple(map(_repeated, node.inputs))) == node.inputs:
        return None
    if any(x.shape and x.shape != node.shape for x in inputs):
        return None
    return [filled(node, emit(Map(node.function, inputs, node.result)))]


@rule(View)
def view_of_a_view(graph: Graph, node: View) -> Replacement:
    inner = node.base
    if not isinstance(inner, View):
        return None
    origin = (0,) * inner.base.ndim
    steps = tuple(inner.base_index(step, origin) for step in node.steps)
    start, as_object = inner.base_index(node.start), node.fields()[4:]
    return [emit(View(inner.base, node.extents, start, steps, *as_object))]


@rule(ops.Reshape)
def reshape_of_a_reshape(graph: Graph, node: ops.Reshape) -> Replacement:
    if node.type.is_reference or not isinstance(node.base, ops.Reshape):
        return None
    return [emit(ops.Reshape(node.base.base, node.extents))]


@rule(ops.Roll)
def roll_of_a_roll(graph: Graph, node: ops.Roll) -> Replacement:
    if not isinstance(node.x, ops.Roll):
        return None
    return [ops.roll(node.x.x, [a + b for a, b in zip(node.shifts, node.x.shifts)])]


@rule(ops.Load, ops.Store)
def element_of_a_view(graph: Graph, node: ops.Load | ops.Store) -> Replacement:
    array = node.array if isinstance(node, ops.Load) else node.target
    if not isinstance(array, View):
        return None
    if isinstance(node, ops.Load):
        return [emit(ops.Load(array.base, array.base_index(node.index)))]
    emit(ops.Store(array.base, array.base_index(node.index), node.element))
    return []


@rule(ops.Load)
def element_of_a_range(graph: Graph, node: ops.Load) -> Replacement:
    """np.arange(n)[i] = i"""
    return [from_size(node.index[0])] if isinstance(node.array, ops.Arange) else None


@rule(ops.Gather)
def gather_a_range(graph: Graph, node: ops.Gather) -> Replacement:
    """x[np.arange(n)] = x[:n]"""
    if len(node.indices) > 1 or not isinstance(node.indices[0], ops.Arange):
        return None
    return [ops.view(node.base, [(n, axis, 1) for axis, n in enumerate(node.shape)])]


@rule(ops.Wrap)
def index_of_known_sign(graph: Graph, node: ops.Wrap) -> Replacement:
    if not graph.facts.nonnegative(node.index):
        return None
    emit(ops.Check(sizes.within(node.index, node.length), node.failure, node.details))
    return [from_size(node.index)]


@rule("add_overflows", "subtract_overflows", "multiply_overflows")
def no_overflow(graph: Graph, node: Map) -> Replacement:
    a, b = map(as_size, node.inputs)
    result = {"a": a + b, "s": a - b, "m": a * b}[node.function[0]]
    return [constant(False)] if sizes.fits(result) else None
