"""Shadows: memory of the same shape as a reference or a list, which holds its cotangents.

Most are made by the backward sweep. But where memory passes through a branch, a loop or a list,
only the run knows which buffer a name means. Its shadow is then made in the forward pass and
travels the same way:

    u, v = loop(a, b): yield v, u     =>     u, v, du, dv = loop(a, b, da, db): yield v, u, dv, du
"""

from __future__ import annotations

from collections.abc import Callable, Sequence

from .. import ops
from ..errors import NotDifferentiable
from ..graph import Node, Param, Region, Type, Value, constant, current, emit
from ..rewrite.aliasing import root
from .activity import Activity, is_mutable


def zeroed(like: Value) -> Value:
    buffer = emit(ops.New(like.dtype, like.shape))
    clear(buffer)
    return buffer


def clear(shadow: Value) -> None:
    emit(ops.Write(shadow, constant(0, shadow.dtype)))


def same_view(x: Value, of_root: Callable[[Value], Value]) -> Value:
    """The view that `x` is of its root, but of what `of_root` gives for that root."""
    if isinstance(x, ops.View):
        return emit(ops.View(same_view(x.base, of_root), x.extents, x.start, x.steps))
    if isinstance(x, ops.Reshape):
        base = same_view(x.base, of_root)
        return emit(ops.Reshape(base, x.extents, None if isinstance(base, ops.New) else x.strides))
    return of_root(x)


def reshaped_with_gaps(at: Node) -> NotDifferentiable:
    reason = "the derivative runs through a reshaped, strided array that is written"
    return NotDifferentiable(reason, "copy it first", at.source)


class Travelling:
    """Adds the travelling shadows to the forward pass."""

    def __init__(self, activity: Activity) -> None:
        self.activity = activity
        self.skipped: set[Node] = set()  # those that will run again, and get their shadows then
        self.shadows: dict[Value, Value] = {}  # of roots, and of the values that lists hold
        self.outside_roots: list[Value] = []
        self.prologue = Region()  # makes the shadows of what is older than the watches
        self._recursions: dict[Value, ops.Recursive] = {}

    def _needs_one(self, x: Value) -> bool:
        return is_mutable(x) and self.activity.travels(x)

    def of_root(self, x: Value) -> Value:
        if x not in self.shadows:
            if x.type.nesting:
                raise NotDifferentiable(
                    "the derivative runs through a list that was made outside the function",
                    hint="make the list inside it",
                )
            with current().inside(self.prologue):
                self.shadows[x] = zeroed(x)
            self.outside_roots.append(x)
        return self.shadows[x]

    def _of(self, x: Value) -> Value:
        if isinstance(root(x), ops.Undefined):
            return emit(ops.Undefined(_shadow_type(x.type)))
        return same_view(x, self.of_root)

    def emit_nodes(self, nodes: Sequence[Node]) -> None:
        for node in nodes:
            current().source = node.source
            if node not in self.skipped and isinstance(node, ops.Control):
                self._control(node)
            emit(node)
            if node not in self.skipped:
                self._follow(node)

    def _follow(self, node: Node) -> None:
        match node:
            case ops.New() if self._needs_one(node):
                self.shadows[node] = zeroed(node)
            case ops.Watch(base) if self._needs_one(node) and node not in self.activity.watches:
                self.shadows[node] = self._of(base)
            case ops.NewList(item) if self._needs_one(node):
                self.shadows[node] = emit(ops.NewList(_shadow_type(item)))
            case ops.Put(items, position, item) if self._needs_one(items):
                if is_mutable(item):
                    shadow = self._of(item)
                elif item.shape:
                    shadow = self.shadows[node] = zeroed(item)
                else:
                    shadow = constant(0, item.dtype)
                emit(ops.Put(self.of_root(items), position, shadow))
            case ops.Get(items, position, item) if self._needs_one(items) and not item.is_scalar:
                self.shadows[node] = emit(
                    ops.Get(self.of_root(items), position, _shadow_type(item))
                )

    def _twins(self, values: list[Param]) -> list[int]:
        """Add a shadow for each that needs one, and return their positions."""
        positions = [k for k, x in enumerate(values) if self._needs_one(x)]
        for k in positions:
            self.shadows[values[k]] = twin = Param(
                _shadow_type(values[k].type), f"d_{values[k].name}"
            )
            values.append(twin)
        return positions

    def _region(self, region: Region, positions: Sequence[int]) -> None:
        nodes, region.nodes = region.nodes, []
        with current().inside(region):
            self.emit_nodes(nodes)
            region.results += [self._of(region.results[k]) for k in positions]

    def _control(self, node: ops.Control) -> None:
        if isinstance(node, ops.Cond):
            positions = self._twins(node.given)
            for side in node.regions:
                self._region(side, positions)
        elif isinstance(node, ops.Loop):
            positions = self._twins(node.given)
            initial = [self._of(node.initial[k]) for k in positions]
            self._region(node.body, self._twins(node.body.params))
            node.update(
                initial=(*node.initial, *initial), folds=node.folds + (None,) * len(initial)
            )
        elif isinstance(node, ops.Recursive | ops.Recurse):
            if isinstance(node, ops.Recursive):
                self._recursions[node.itself] = node
                self._twins(node.body.params)
            params = self._recursions[
                node.itself if isinstance(node, ops.Recursive) else node.target
            ].body.params[1:]
            passed = [
                self._of(x) for x, param in zip(node.inputs, params) if self._needs_one(param)
            ]
            node.update(inputs=(*node.inputs, *passed))
            positions = self._twins(node.given)
            for body in node.regions:
                self._region(body, positions)


def _shadow_type(item: Type) -> Type:
    """An array in a list has a reference for a shadow, even if it is a value itself."""
    return item._replace(is_reference=item.is_reference or bool(item.shape))
