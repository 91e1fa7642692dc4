"""`vmap`: a loop whose trips are independent, and so can run on threads and in lanes."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from numpy.lib.array_utils import normalize_axis_index

from .. import ops
from ..errors import StagingError
from ..graph import (
    INT,
    DType,
    Region,
    Shape,
    Size,
    Type,
    Value,
    as_size,
    current,
    emit,
    from_size,
    sizes,
)
from ..library import Traced
from ..library.joins import rows, slab
from ..library.operands import LONGEST, copy_of, refuse_unless, same_length, write
from ..library.shapes import moveaxis
from ..staging.state import Scope, stager
from .trees import children, held_arrays, is_leaf, leaves, rebuilt, tree_map, with_leaves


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
        others = held_arrays(tree_map(lambda _: None, result))
        if scope.made(symbol for x in others for symbol in x.value.symbols):
            reason = "vmap cannot stack the arrays and numbers that this object or closure holds"
            raise StagingError(reason, hint="return them in a tuple, dict or dataclass")
        axes = _axes(out_axes, result)
        stacked[:] = result, [gather(y, axis, i) for y, axis in zip(leaves(result), axes)]

    def gather(y: Traced, axis: int | None, i: Size) -> Callable[[], Traced]:
        """Keep one item's result. What this returns gives the stack, after the loop."""
        if axis is None:
            if scope.made(y.value.symbols):
                reason = (
                    "a result of vmap that differs between items needs an axis to be stacked on"
                )
                raise StagingError(reason, hint="give it an entry in `out_axes`")
            return lambda: y
        axis = normalize_axis_index(axis, y.ndim + 1)
        if varying := [n for n in y.sizes if scope.made(sizes.symbols(n))]:
            return _listed(y, varying, axis, i, count, outside)
        with current().inside(outside):
            buffer = _stack(y.dtype, y.sizes, axis, count)
        write(slab(buffer, axis, i, None), y.value)
        return lambda: Traced(buffer)

    stager().control.loop(0, count, lambda i: trip(i) or 1, vmap, {})  # type: ignore[func-returns-value]
    _require_items(int(bool(stacked)))  # Without a result, every item raises.
    return with_leaves(stacked[0], [finish() for finish in stacked[1]])


def _require_items(holds: Size) -> None:
    reason = "only its items can show the shape of this result of vmap, and there are none"
    refuse_unless(holds, reason, "test for an empty axis first")


def _stack(dtype: DType, shape: Shape, axis: int, count: Size) -> Value:
    return emit(ops.New(dtype, (*shape[:axis], count, *shape[axis:])))


def _listed(
    y: Traced, varying: list[Size], axis: int, i: Size, count: Size, outside: Region
) -> Callable[[], Traced]:
    """Only the run can tell whether these sizes agree, so the results wait in a list."""
    with current().inside(outside):
        items = emit(ops.NewList(Type(y.dtype, (0,) * y.ndim)))
        lengths = {n: emit(ops.NewList(Type(INT))) for n in varying}
    emit(ops.Put(items, i, copy_of(y.value)))
    for n, kept in lengths.items():
        emit(ops.Put(kept, i, from_size(n)))
    own = y.sizes

    def shape_of(k: Size) -> Shape:
        found = {n: as_size(emit(ops.Get(x, k, Type(INT), LONGEST))) for n, x in lengths.items()}
        return tuple(found.get(n, n) for n in own)

    def finish() -> Traced:
        _require_items(sizes.less(0, count))
        shape = shape_of(0)
        buffer = _stack(y.dtype, shape, axis, count)

        def place(k: Size) -> None:
            is_alike = sizes.product(map(sizes.equal, shape, shape_of(k)))
            reason = "a result of vmap must have one shape for all items"
            refuse_unless(is_alike, reason, "pad it to a fixed size")
            write(slab(buffer, axis, k, None), emit(ops.Get(items, k, Type(y.dtype, shape))))

        ops.loop(0, count, place)
        return Traced(buffer)

    return finish
