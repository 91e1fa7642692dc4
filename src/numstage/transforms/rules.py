"""The user's say in how a function is differentiated: a rule of their own, or less tape."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from .. import ops
from ..errors import NotDifferentiable
from ..graph import (
    Constant,
    Editor,
    Graph,
    Node,
    Param,
    Region,
    Type,
    Value,
    current,
    emit,
    free_in,
    free_values,
    values_in,
)
from ..library import Kind, Layout, Traced
from ..library.operands import copy_of, layout_after
from ..rewrite import Aliases
from ..staging.state import Scope, stager
from .derivatives import at_level, fitted, is_inexact, like
from .trees import children, containers, freeze, is_leaf, leaves, merged, tree_map

Function = Callable[..., Any]


def custom_vjp(
    forward: Function, backward: Function, fixed: Sequence[int], args: Sequence[Any]
) -> Any:
    """`forward(*args)` gives the result and residuals. `backward(*fixed arguments, residuals,
    cotangent)` gives a cotangent for each other argument. Outer derivatives see into both."""
    level = current().derivative_depth
    primals = tuple(x for k, x in enumerate(args) if k not in fixed)
    inputs = tuple(copy_of(x.value) for x in leaves(primals) if is_inexact(x))
    nodes, first = current().region.nodes, len(current().region.nodes)
    passed = [x if k in fixed and not is_leaf(x) else _renamed(x) for k, x in enumerate(args)]
    renamed, mark, start = set(nodes[first:]), emit(ops.Mark()), len(nodes)
    with at_level(level - 1):
        result, residuals = forward(*passed)
        result, inside = merged(result), nodes[start:]
        aliases = Aliases(Graph(Region(nodes=inside), current().facts))
        residuals = tree_map(
            lambda x: like(x, x.value) if x.kind is Kind.ARRAY else x, residuals, whole=True
        )
        outputs = [y for y in leaves(result) if is_inexact(y)]
        rule = Region([Param(Type(y.dtype, y.sizes)) for y in outputs])

        def run_rule() -> None:
            arriving = iter(rule.params)
            cotangent = tree_map(
                lambda y: like(y, next(arriving)) if is_inexact(y) else None, result
            )
            given = backward(*(args[k] for k in sorted(fixed)), residuals, cotangent)
            if len(children(given) or ()) != len(primals):
                raise NotDifferentiable(
                    f"the backward rule must return a tuple of {len(primals)} cotangents",
                    hint="give one for each argument, or None where it is zero",
                )
            rule.results = [x for pair in zip(primals, given) for x in _cotangents(*pair)]

        attempt = stager().control.attempt(Scope(), rule, run_rule)
    if attempt.changes:
        raise NotDifferentiable("the backward rule changes variables outside it", "make it pure")
    _copy_what_it_reads(rule)
    if not attempt.returns:
        rule.results = list(inputs)
    given = [Param(x.type) for x in rule.params]
    results = tuple(copy_of(y.value) for y in outputs)
    closed_over = (x for x in _read_from_outside(inside, outputs, aliases) if x not in renamed)
    inputs += tuple(x if x.type.nesting else copy_of(x) for x in closed_over)
    emit(ops.CustomRule(inputs, results, rule, level, given=given))

    supply = iter(given)

    def returned(y: Traced) -> Traced:
        if not is_inexact(y):
            return y
        if y.kind is not Kind.ARRAY:
            return like(y, next(supply))
        layout = layout_after(y) if aliases.is_contiguous(y.value) else Layout.UNKNOWN
        return Traced(emit(ops.RuleResult(next(supply), y.value, start=mark)), y.kind, layout)

    replaced = tree_map(returned, result, whole=True)
    has_other_names = any(
        x.born < mark.number or x.real.value is not None for x in containers(result)
    )
    return freeze(replaced) if has_other_names else replaced


def _copy_what_it_reads(rule: Region) -> None:
    """A rule runs later than it is staged, and by then the arrays around it may have changed."""
    graph = Graph(rule, current().facts)
    aliases, editor = Aliases(graph), Editor(graph)
    written = aliases.written(rule.nodes)
    for x in free_in(rule.nodes):
        is_array = not x.type.nesting and (x.shape or x.dtype.kind in "fc")
        if is_array and x not in rule.params and written.isdisjoint(aliases.origins(x)):
            editor.change[x] = copy_of(x)
    editor.run()


def _read_from_outside(nodes: list[Node], outputs: list[Traced], aliases: Aliases) -> list[Value]:
    """The floats that these nodes use but do not make. What they write counts as scratch space."""
    used = values_in(y.value for y in outputs).union(*map(free_values, nodes))
    older, written = used.difference(*(node.outputs for node in nodes)), aliases.written(nodes)
    found = (x for x in older if x.dtype.kind in "fc" and written.isdisjoint(aliases.origins(x)))
    return sorted(found, key=lambda x: x.number)


def _renamed(tree: Any) -> Any:
    """The same numbers and memory as new values, to tell an argument from what is closed over."""

    def rename(x: Traced) -> Traced:
        if not _may_vary(x):
            return x
        same = ops.transpose(x.value, range(x.ndim)) if x.kind is Kind.ARRAY else copy_of(x.value)
        return Traced(same, x.kind, x.layout)

    return freeze(tree_map(rename, tree, whole=True)) if any(map(_may_vary, leaves(tree))) else tree


def _may_vary(x: Traced) -> bool:
    return is_inexact(x) and not isinstance(x.value, Constant)


def _cotangents(primal: Any, given: Any) -> list[Value]:
    parts, theirs = children(primal), children(given)
    if parts is not None and theirs is not None and parts.keys() == theirs.keys():
        return [x for key in parts for x in _cotangents(parts[key], theirs[key])]
    floats = [x for x in leaves(primal) if is_inexact(x)]
    return [fitted(np.zeros_like(x) if given is None else given, x, "cotangent") for x in floats]


def checkpoint(function: Function, /, *args: Any, **keywords: Any) -> Any:
    if not current().derivative_depth:
        return function(*args, **keywords)
    start = emit(ops.Mark())
    result = function(*args, **keywords)
    emit(ops.Checkpoint(start))
    return result
