"""Take no derivative through a maximum that is subtracted only to keep `exp` in range.

    m = x.max();  m + log(exp(x - m).sum())

This is the same for any `m`, as a softmax is. So the derivative through `m` is zero, and the search
for ties and the two sums that it would take only add rounding.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Set
from typing import NamedTuple

from .. import ops
from ..graph import Editor, Graph, Node, Value, emit, regions_in, values_in, walk
from .activity import is_inexact


class _Shift(NamedTuple):
    """Raising the maximum by `d` adds `times * d` to a value, or scales it by `exp` of that."""

    times: int
    is_factor: bool
    axes: tuple[int | None, ...]  # where each of the maximum's axes is; None if its length is one


class _Unknown(Exception):
    """A value depends on the maximum in some other way."""


def stop_at_shifts(graph: Graph) -> None:
    nodes = list(walk(graph.body.nodes))
    maxima = [x for x in nodes if isinstance(x, ops.Reduce) and x.function == "maximum"]
    if not maxima:
        return
    users = defaultdict[Value, list[Node]](list)
    for node in nodes:
        for x in node.uses:
            users[x].append(node)
    yielded = values_in(region.results for region in (graph.body, *regions_in(graph.body.nodes)))
    order = {node: k for k, node in enumerate(nodes)}

    def cancels(maximum: ops.Reduce) -> bool:
        axes = tuple(None if n == 1 else k for k, n in enumerate(maximum.shape))
        shifts: dict[Value, _Shift] = {maximum: _Shift(1, False, axes)}
        pending = set(users[maximum])
        while pending:
            pending.remove(node := min(pending, key=order.__getitem__))
            try:
                shift = _shift_of(node, shifts)
            except _Unknown:
                return False
            if shift:
                shifts[node] = shift
                pending.update(users[node])
        return yielded.isdisjoint(shifts)

    if idle := {x for x in maxima if x.dtype.kind == "f" and cancels(x)}:
        _Stopper(graph, idle).run()


def _shift_of(node: Node, shifts: dict[Value, _Shift]) -> _Shift | None:
    match node:
        case ops.Map(function, inputs):
            if not is_inexact(node):
                return None
            return _of_map(function, [shifts.get(x) for x in inputs])
        case ops.View(base, _, start, steps) if base in shifts:
            return _moved(shifts[base], lambda axis: _follower(axis, start, steps))
        case ops.Reduce(function, x, axes):
            shift = shifts[x]
            if function == "maximum" or (function == "add" and shift.is_factor):
                kept = [k for k in range(x.ndim) if k not in axes]
                return _moved(shift, lambda axis: kept.index(axis) if axis in kept else None)
        case ops.MatMul(a, b) if b not in shifts and shifts[a].is_factor:
            return _moved(shifts[a], lambda axis: None if axis == a.ndim - 1 else axis)
    raise _Unknown


def _moved(shift: _Shift, place: Callable[[int], int | None]) -> _Shift:
    """`place` gives None for an axis that is mixed up or lost."""
    axes = tuple(None if axis is None else place(axis) for axis in shift.axes)
    if axes.count(None) > shift.axes.count(None):
        raise _Unknown
    return shift._replace(axes=axes)


def _follower(axis: int, start: ops.Index, steps: tuple[ops.Index, ...]) -> int | None:
    """The axis of a view that has this axis of its base, element for element."""
    moving = [k for k, step in enumerate(steps) if step[axis] != 0]
    is_same = start[axis] == 0 and len(moving) == 1 and steps[moving[0]][axis] == 1
    return moving[0] if is_same else None


def _of_map(function: str, operands: list[_Shift | None]) -> _Shift | None:
    first, *others = (x for x in operands if x)
    if any(x[1:] != first[1:] for x in others):
        raise _Unknown
    times = [x.times if x else 0 for x in operands]
    match function, first.is_factor:
        case ("add", False) | ("multiply", True):
            total = sum(times)
        case ("subtract", False) | ("divide", True):
            total = times[0] - times[1]
        case "negative", False:
            total = -first.times
        case ("exp", False) | ("log", True):
            return first._replace(is_factor=not first.is_factor)
        case ("cast", _):
            return first
        case _:
            raise _Unknown
    return first._replace(times=total) if total else None


class _Stopper(Editor):
    def __init__(self, graph: Graph, maxima: Set[Node]) -> None:
        super().__init__(graph)
        self.maxima = maxima

    def visit(self, node: Node) -> None:
        if isinstance(node, ops.Reduce) and node in self.maxima:
            node.update(x=emit(ops.Stop(node.x)))
        self.keep(node)
