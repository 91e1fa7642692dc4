"""The derivatives of the ops on whole arrays and on memory."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from .. import ops
from ..errors import NotDifferentiable
from ..graph import Node, Value, as_size, constant, emit
from ..library import Traced
from ..library.operands import copy_of, with_shape
from . import elementwise, linalg
from .cotangents import Cotangents, add_at, add_into
from .shadows import clear


def pull_back(node: Node, cotangent: Value, to: Cotangents) -> None:
    """Pass the cotangent of a node's result on to its operands."""
    match node:
        case ops.Map(function, inputs):
            _pull_back_elementwise(node, function, inputs, node, cotangent, to)
        case ops.Watch(x) | ops.Read(x):
            to.add(x, cotangent)
        case ops.View():
            to.add_through(node, cotangent)
        case ops.Reshape(base):
            to.add(base, emit(ops.Reshape(cotangent, base.shape)))
        case ops.Roll(x, shifts):
            to.add(x, ops.roll(with_shape(cotangent, x.shape), [-k for k in shifts]))
        case ops.Load(array, index):
            add_at(to.accumulator(array), index, cotangent)
        case ops.Gather():
            _scatter(node, cotangent, to.accumulator(node.base))
        case ops.Reduce():
            to.add(node.x, _of_reduction(node, cotangent))
        case ops.MatMul(a, b):
            if a in to:
                to.add(a, _product(cotangent, _flipped(b)))
            if b in to:
                to.add(b, _product(_flipped(a), cotangent))
        case ops.Get(items, position) if node.type.is_scalar:
            shadow = to.shadow(items)
            emit(
                ops.Put(
                    shadow,
                    position,
                    ops.apply("add", emit(ops.Get(shadow, position, node.type)), cotangent),
                )
            )
        case ops.Get():
            add_into(to.travelling.shadows[node], cotangent)
        case _:
            raise no_derivative(node)


def _pull_back_elementwise(
    node: Node, name: str, inputs: Sequence[Value], result: Value, cotangent: Value, to: Cotangents
) -> None:
    rules = elementwise.RULES.get(name, [NotImplemented] * len(inputs))
    for position, x in enumerate(inputs):
        if x in to and rules[position] is NotImplemented:
            raise no_derivative(node)
        if x in to and (part := elementwise.pull_back(name, position, inputs, result, cotangent)):
            to.add(x, part)


def pull_back_routine(node: ops.Foreign | ops.KnownRule, to: Cotangents) -> None:
    cotangents = list(map(to.take, node.given))
    name = node.rule if isinstance(node, ops.KnownRule) else node.ufunc.__name__
    if all(x is None for x in cotangents):
        return
    if name in linalg.RULES:
        traced = ([x and Traced(x) for x in side] for side in (node.inputs, node.given, cotangents))
        for x, part in zip(node.inputs, linalg.RULES[name](*traced), strict=True):
            if part is not None and x in to:
                to.add(x, with_shape(ops.cast(copy_of(part.value), x.dtype), x.shape))
    elif len(cotangents) == 1 and cotangents[0]:
        _pull_back_elementwise(node, name, node.inputs, node.given[0], cotangents[0], to)
    else:
        raise no_derivative(node)


def no_derivative(node: Node) -> NotDifferentiable:
    function = getattr(node, "ufunc", None) or getattr(node, "function", None)
    name = (
        function if isinstance(function, str) else getattr(function, "__name__", "this operation")
    )
    return NotDifferentiable(
        f"the derivative runs through `{name}`, which has none here",
        hint="wrap its argument in ns.stop_gradient, or give it one with ns.custom_vjp",
        at=node.source,
    )


def undo_write(
    node: ops.Write | ops.Store | ops.Put, to: Cotangents, increment: Value | None
) -> None:
    """What was written gets the shadow's contents, and what it replaced gets nothing.

    For `target += increment` the shadow can simply stay as it is.
    """
    if isinstance(node, ops.Put):
        if node.item.type.is_scalar:
            shadow = to.shadow(node.items)
            to.add(node.item, emit(ops.Get(shadow, node.position, node.item.type)))
            emit(ops.Put(shadow, node.position, constant(0, node.item.dtype)))
        elif node in to.travelling.shadows:
            to.add(node.item, emit(ops.Read(to.travelling.shadows[node])))
            clear(to.travelling.shadows[node])
        return
    shadow = to.shadow(node.target)
    cotangent: Value
    if isinstance(node, ops.Store):
        cotangent, written = emit(ops.Load(shadow, node.index)), node.element
    else:
        cotangent, written = emit(ops.Read(shadow)), node.contents
    if increment is not None:
        is_negated = isinstance(written, ops.Map) and written.function == "subtract"
        to.add(increment, ops.apply("negative", cotangent) if is_negated else cotangent)
        return
    if isinstance(node, ops.Store):
        emit(ops.Store(shadow, node.index, constant(0, shadow.dtype)))
    else:
        clear(shadow)
    to.add(written, cotangent)


def _scatter(node: ops.Gather, cotangent: Value, target: Value) -> None:
    count = node.indices[0].ndim

    def add_row(outer: ops.Index) -> None:
        picked = tuple(as_size(emit(ops.Load(x, outer))) for x in node.indices)
        ops.nest(
            node.shape[count:],
            lambda inner: add_at(target, picked + inner, emit(ops.Load(cotangent, outer + inner))),
        )

    ops.nest(node.shape[:count], add_row)


def _flipped(x: Value) -> Value:
    return ops.transpose(x, [*range(x.ndim - 2), x.ndim - 1, x.ndim - 2])


def _product(a: Value, b: Value) -> Value:
    """With one term in each sum it is an outer product, which fuses."""
    if a.shape[-1] != 1:
        return emit(ops.MatMul(a, b))
    shape, lead = a.shape[:-1] + b.shape[-1:], range(a.ndim - 2)
    sides = ((a, (*lead, a.ndim - 2, None)), (b, (*lead, None, b.ndim - 1)))
    return ops.apply(
        "multiply", *(ops.view(x, [(n, k, 1) for n, k in zip(shape, axes)]) for x, axes in sides)
    )


def _of_reduction(node: ops.Reduce, cotangent: Value) -> Value:
    def spread(x: Value) -> Any:
        kept = iter(range(x.ndim))
        axes = [(n, None if k in node.axes else next(kept), 1) for k, n in enumerate(node.x.shape)]
        return Traced(ops.view(x, axes))

    x, result, share = Traced(node.x), spread(node), spread(cotangent)
    match node.function:
        case "add":
            return share.value
        case "maximum" | "minimum" | "fmax" | "fmin":
            # Ties share the cotangent equally.
            is_chosen = x == result
            ties = emit(ops.Reduce("add", ops.cast(is_chosen.value, x.dtype), node.axes))
            slope: Any = np.where(is_chosen, spread(ops.apply("divide", cotangent, ties)), 0)
            return slope.value
        case "multiply":
            slope = _products_of_others(x, node.axes)
        case "logaddexp":
            slope = np.exp(x - result)
        case "logaddexp2":
            slope = np.exp2(x - result)
        case "hypot":
            slope = x / result
        case _:
            raise no_derivative(node)
    return elementwise.scale(share, slope).value


def _products_of_others(x: Any, axes: tuple[int, ...]) -> Any:
    """By running products from both ends, which unlike division is right at zeros."""
    if not axes:
        return np.ones_like(x)
    last = axes[-1]
    line = np.moveaxis(x, last, -1)
    ones = np.ones_like(line[..., :1])
    before = np.concatenate([ones, np.cumprod(line[..., :-1], axis=-1)], axis=-1)
    after = np.concatenate([np.cumprod(line[..., :0:-1], axis=-1)[..., ::-1], ones], axis=-1)
    others = np.moveaxis(before * after, -1, last)
    return others * _products_of_others(np.prod(x, axis=last, keepdims=True), axes[:-1])
