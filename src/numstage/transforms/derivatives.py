"""Gradients, Jacobians and their products, all from one reverse-mode primitive."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np

from .. import ops
from ..errors import NotDifferentiable
from ..graph import (
    Argument,
    Graph,
    Node,
    Param,
    Size,
    Type,
    Value,
    constant,
    current,
    emit,
    sizes,
    walk,
)
from ..library import Kind, Traced, number, trace
from ..library.creation import count_to, empty, zeros
from ..library.operands import (
    NeedsConcrete,
    as_dtype,
    condition,
    copy_of,
    layout_after,
    refuse_unless,
    same_length,
    with_shape,
)
from ..rewrite import Aliases
from ..staging.state import stager, type_of
from ..staging.tensors import array_of
from .trees import (
    children,
    freeze,
    held_arrays,
    held_still,
    is_leaf,
    leaves,
    merged,
    rebuilt,
    tree_map,
    with_leaves,
)

Function = Callable[..., Any]
Argnums = int | Sequence[int]


def is_inexact(x: Traced) -> bool:
    return x.dtype.kind in "fc"


def like(x: Traced, value: Value) -> Traced:
    """A new array or number of the kind of `x`."""
    return Traced(copy_of(value), x.kind)


@contextmanager
def at_level(level: int) -> Iterator[None]:
    builder = current()
    outer, builder.derivative_depth = builder.derivative_depth, level
    try:
        yield
    finally:
        builder.derivative_depth = outer


def fitted(given: Any, wanted: Traced, what: str) -> Value:
    """A tangent or cotangent, checked against the value that it belongs to."""
    if not is_leaf(given) or trace(given).ndim != wanted.ndim:
        raise TypeError(f"a {what} must have the shape of its value, which has {wanted.ndim} axes")
    message = f"a {what} has an axis of {{}} where its value has one of {{}}"
    for have, want in zip(trace(given).sizes, wanted.sizes):
        same_length(have, want, ValueError, message)
    return copy_of(with_shape(as_dtype(given, wanted.dtype), wanted.sizes))


class Recording:
    """One run of a function, with its primals watched."""

    def __init__(self, function: Function, primals: tuple[Any, ...], has_aux: bool) -> None:
        given, primals = primals, rebuilt(primals)
        _require_floats(primals)
        self.primals, self.level = primals, current().derivative_depth + 1
        originals = leaves(primals)
        self.watches = tuple(emit(ops.Watch(x.value)) for x in originals)
        self.since = self.watches[:1]
        watched = [Traced(w, x.kind, x.layout) for w, x in zip(self.watches, originals)]
        with at_level(self.level), held_still(given):
            output = merged(function(*freeze(with_leaves(primals, watched, whole=True))))
        if has_aux and len(children(output) or ()) != 2:
            raise NotDifferentiable(
                "with `has_aux`, the function must return a pair", "return value, aux"
            )
        self.aux: Any
        result, self.aux = output if has_aux else (output, None)
        self.result = merged(result)
        self.outputs = [x for x in leaves(self.result) if is_inexact(x)]
        self.snapshots = tuple(copy_of(x.value) for x in self.outputs)
        if self.watches:
            emit(ops.Unwatch(self.watches))

    def pull_back(self, cotangents: Sequence[Value]) -> tuple[Any, ...]:
        """The primals' cotangents, from one for each floating-point leaf of the result."""
        given = [Param(Type(w.dtype, w.shape)) for w in self.watches]
        if given:
            emit(
                ops.Pullback(
                    self.watches,
                    self.snapshots,
                    tuple(cotangents),
                    self.level,
                    self.since[0],
                    given=given,
                )
            )
        return with_leaves(self.primals, map(like, leaves(self.primals), given))

    def pullback(self, cotangent: Any) -> tuple[Any, ...]:
        pairs: list[tuple[Traced, Any]] = []
        tree_map(lambda *pair: pairs.append(pair), self.result, cotangent)
        return self.pull_back([fitted(c, y, "cotangent") for y, c in pairs if is_inexact(y)])


def _require_floats(tree: Any) -> None:
    if is_leaf(tree := array_of(tree)):
        problem = None if is_inexact(trace(tree)) else f"an argument of dtype {trace(tree).dtype}"
    else:
        try:
            parts = children(tree)
        except NeedsConcrete as need:  # A caller's list has no fixed length once it is changed.
            need.reason = "cannot differentiate by a list that is changed, or grows at run time"
            need.hint = "change a copy of it, or use an array"
            raise
        problem = (
            f"a {type_of(tree).__name__}"
            if parts is None and not (tree is None or isinstance(tree, str))
            else None
        )
        for part in (parts or {}).values():
            _require_floats(part)
    if problem:
        raise NotDifferentiable(
            f"cannot differentiate with respect to {problem}",
            hint="pass floats, float arrays or containers of them, or leave it out of `argnums`",
        )


def _record(
    function: Function,
    argnums: Argnums,
    has_aux: bool,
    args: Sequence[Any],
    keywords: dict[str, Any],
) -> Recording:
    wanted = [argnums] if isinstance(argnums, int) else list(argnums)
    if any(not -len(args) <= k < len(args) for k in wanted):
        raise TypeError(f"argnums is {argnums}, but there are {len(args)} positional arguments")
    positions = [k % len(args) for k in wanted]
    if len(set(positions)) < len(positions):
        raise ValueError(f"argnums names an argument twice: {argnums}")

    def with_primals(*primals: Any) -> Any:
        chosen = dict(zip(positions, primals))
        return function(*(chosen.get(k, x) for k, x in enumerate(args)), **keywords)

    return Recording(with_primals, tuple(args[k] for k in positions), has_aux)


def gradient(
    function: Function,
    argnums: Argnums,
    has_aux: bool,
    with_value: bool,
    /,
    *args: Any,
    **keywords: Any,
) -> Any:
    run = _record(function, argnums, has_aux, args, keywords)
    value = trace(result) if is_leaf(result := array_of(run.result)) else None
    if value is None or value.ndim or value.dtype.kind != "f":
        found = (
            f"a {type_of(run.result).__name__}"
            if value is None
            else f"{value.dtype} with {value.ndim} axes"
        )
        raise NotDifferentiable(
            f"a gradient needs a real scalar result, but this one is {found}",
            hint="sum it, or use ns.jacobian or ns.vjp",
        )
    gradients = run.pull_back([constant(1, value.dtype)])
    result = gradients[0] if isinstance(argnums, int) else gradients
    if with_value:
        return ((run.result, run.aux) if has_aux else run.result), result
    return (result, run.aux) if has_aux else result


def vjp(function: Function, *primals: Any, has_aux: bool = False) -> tuple[Any, Function, Any]:
    run = Recording(function, primals, has_aux)
    return run.result, run.pullback, run.aux


def repeated_vjp(
    function: Function, primals: tuple[Any, ...], has_aux: bool, expected: Any, cotangent: Any
) -> tuple[Any, ...]:
    """Pull back through a second run of a function, which must show no trace of being one."""
    region = current().region
    first = len(region.nodes)
    run = Recording(function, tree_map(lambda x: like(x, x.value), primals, whole=True), has_aux)
    nodes, hint = region.nodes[first:], "call ns.vjp and its pullback inside one compiled function"
    written = Aliases(Graph(region, current().facts)).written(nodes)
    if any(isinstance(x, Argument) for x in written) or any(map(_has_effect, walk(nodes))):
        raise NotDifferentiable("this function has effects, which its pullback would repeat", hint)
    for again, before in zip(leaves(run.result), leaves(expected), strict=True):
        scale = np.abs(np.where(np.isfinite(before), before, 0)).astype(float).max(initial=0)
        is_same = (
            (again == before) | (again != again) | (np.abs(again * 1.0 - before) <= 1e-4 * scale)
        )
        refuse_unless(
            condition(is_same.all()),
            "what the function reads has changed since ns.vjp ran it",
            hint,
        )
    return run.pullback(cotangent)


def _has_effect(node: Node) -> bool:
    if isinstance(node, ops.Callback):
        return not node.given and not node.raises
    return isinstance(node, ops.Routine) and node.has_state


def _zeros_like(y: Traced) -> Traced:
    return Traced(zeros(y.sizes, y.dtype if is_inexact(y) else float).value, y.kind)


def jvp(function: Function, primals: Any, tangents: Any, has_aux: bool = False) -> tuple[Any, ...]:
    """A pullback is linear, and its own pullback pushes tangents forward."""
    tangents = tree_map(lambda x: like(x, x.value), tuple(tangents))  # The function may write them.
    run = Recording(function, tuple(primals), has_aux)
    anywhere = tuple(_zeros_like(y) for y in run.outputs)
    transposed = Recording(lambda *c: run.pull_back([copy_of(x.value) for x in c]), anywhere, False)
    transposed.since = run.since or transposed.since  # The first pullback adds to the first run.
    slopes = iter(transposed.pullback(tangents))
    tangent = tree_map(
        lambda y: next(slopes) if is_inexact(y) else _zeros_like(y),
        run.result,
    )
    return (run.result, tangent, run.aux) if has_aux else (run.result, tangent)


def jacobian(
    function: Function, argnums: Argnums, has_aux: bool, /, *args: Any, **keywords: Any
) -> Any:
    """One pullback for each element of the result."""
    run = _record(function, argnums, has_aux, args, keywords)
    outputs = leaves(run.result)
    if not outputs or any(y.dtype.kind != "f" for y in outputs):
        raise NotDifferentiable("a Jacobian needs real floating-point results", "return floats")

    def rows(position: int) -> Any:
        y, count = outputs[position], sizes.product(outputs[position].sizes)
        blocks = [empty((count, *x.sizes), x.dtype) for x in leaves(run.primals)]

        def row(k: Size) -> None:
            seeds: list[Any] = [np.zeros_like(other) for other in outputs]
            seeds[position] = (count_to(count) == number(k)).astype(y.dtype).reshape(y.sizes)
            for block, part in zip(
                blocks, leaves(run.pull_back([copy_of(trace(x).value) for x in seeds]))
            ):
                block[number(k)] = part

        ops.nest((count,), lambda index: row(index[0]))
        shaped = (block.reshape(y.sizes + block.sizes[1:]) for block in blocks)
        found = with_leaves(run.primals, (x if x.ndim else x[()] for x in shaped))
        return found[0] if isinstance(argnums, int) else found

    result = with_leaves(run.result, map(rows, range(len(outputs))))
    return (result, run.aux) if has_aux else result


def stop_gradient(x: Any) -> Any:
    def stopped(leaf: Traced) -> Traced:
        value = emit(ops.Stop(leaf.value)) if is_inexact(leaf) else leaf.value
        value = copy_of(value) if leaf.kind is Kind.ARRAY else value
        return Traced(value, leaf.kind, layout_after(leaf))

    result = tree_map(stopped, x, whole=True)
    constants = {*(y.value for y in leaves(result)), *stager().outside.values}
    if not {y for x in held_arrays(result) if is_inexact(x) for y in x.value.symbols} <= constants:
        raise NotDifferentiable(
            "`stop_gradient` cannot reach the floats that this object holds",
            hint="apply it to the arrays, or keep them in the fields of a dataclass",
        )
    return result
