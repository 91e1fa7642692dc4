"""`vmap`: a loop whose trips are independent, and so can run on threads and in lanes."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from numpy.lib.array_utils import normalize_axis_index

from .. import ops
from ..errors import StagingError
from ..graph import Size, current, emit, sizes
from ..library import Traced
from ..library.joins import rows
from ..library.operands import same_length, write
from ..library.shapes import moveaxis
from ..staging.state import Scope, stager
from .trees import children, is_leaf, leaves, rebuilt, with_leaves


def _axes(spec: Any, tree: Any) -> list[int | None]:
    """An axis for each leaf of a tree, from a spec that may stop short of the leaves."""
    if spec is None or is_leaf(spec) or isinstance(spec, int):
        return [spec if spec is None else spec.__index__()] * len(leaves(tree))
    ours = (
        dict(enumerate(spec))
        if isinstance(spec, list)
        else spec
        if isinstance(spec, dict)
        else children(spec)
    )
    theirs = children(tree)
    if ours is None or theirs is None or ours.keys() != theirs.keys():
        raise ValueError("the axes given to vmap do not match the structure of the values")
    return [axis for key, part in theirs.items() for axis in _axes(ours[key], part)]


def vmap(
    function: Callable[..., Any], in_axes: Any, out_axes: Any, /, *args: Any, **keywords: Any
) -> Any:
    specs = [in_axes] * len(args) if in_axes is None or isinstance(in_axes, int) else list(in_axes)
    if len(specs) != len(args):
        raise ValueError(f"in_axes has {len(specs)} entries for {len(args)} positional arguments")
    operands, specs = [*args, *keywords.values()], specs + [0] * len(keywords)
    mapped = {
        k: [
            axis if axis is None else rows(moveaxis(x, normalize_axis_index(axis, x.ndim), 0))
            for x, axis in zip(leaves(operand), _axes(spec, operand))
        ]
        for k, (operand, spec) in enumerate(zip(operands, specs))
        if spec is not None
    }
    lengths = [series.length for each in mapped.values() for series in each if series is not None]
    if not lengths:
        raise ValueError("vmap needs an argument to map over")
    for length in lengths:
        same_length(lengths[0], length, ValueError, "vmap got axes of lengths {} and {}")
    count, outside, scope = current().facts.resolve(lengths[0]), current().region, Scope()
    stacked: list[Any] = []

    def trip(i: Size) -> None:
        picked = list(operands)
        for k, each in mapped.items():
            picked[k] = with_leaves(
                operands[k],
                (
                    x if series is None else series.item(i)
                    for x, series in zip(leaves(operands[k]), each)
                ),
                whole=True,
            )
        result = function(*picked[: len(args)], **dict(zip(keywords, picked[len(args) :])))
        result = rebuilt(result)
        stacked[:] = [
            with_leaves(
                result,
                (gather(y, axis, i) for y, axis in zip(leaves(result), _axes(out_axes, result))),
            )
        ]

    def gather(y: Traced, axis: int | None, i: Size) -> Traced:
        if axis is None or scope.made(frozenset().union(*map(sizes.symbols, y.sizes))):
            if axis is None and not scope.made(y.value.symbols):
                return y
            raise StagingError(
                "a result of vmap must have one shape for all items, and an axis to be stacked on",
                hint="pad it to a fixed size, and give it an entry in `out_axes`",
            )
        axis = normalize_axis_index(axis, y.ndim + 1)
        with current().inside(outside):
            buffer = emit(ops.New(y.dtype, (*y.sizes[:axis], count, *y.sizes[axis:])))
        others = [(n, k, 1) for k, n in enumerate(buffer.shape) if k != axis]
        write(ops.view(buffer, others, tuple(i * (k == axis) for k in range(buffer.ndim))), y.value)
        return Traced(buffer)

    stager().control.loop(0, count, lambda i: trip(i) or 1, vmap, {})  # type: ignore[func-returns-value]
    return stacked[0] if stacked else None
