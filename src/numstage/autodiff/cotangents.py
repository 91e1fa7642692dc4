"""Where cotangents gather until the sweep reaches their value.

One that arrives whole, in the value's own region, is kept as a value and summed, so that it fuses.
One that covers a part, or arrives from inside a loop, is added in place to an accumulator. That is
why reading `a[i]` costs O(1) backwards too.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import field

from .. import ops
from ..graph import Node, Region, Value, constant, current, emit
from ..rewrite.aliasing import root
from ..rewrite.rules import inputs_of, known
from ..structs import Struct
from .activity import Activity, is_mutable
from .shadows import Travelling, reshaped_with_gaps, same_view, zeroed


class _Level(Struct):
    """A forward region, and the backward region that is being written for it."""

    defined: set[Value]
    backward: Region
    is_branch: bool
    pending: dict[Value, Value] = field(default_factory=dict)
    accumulators: dict[Value, Value] = field(default_factory=dict)


def zeros(like: Value) -> Value:
    zero = constant(0, like.dtype)
    return ops.broadcast(zero, like.shape) if like.shape else zero


def plus(total: Value, term: Value) -> Value:
    """A negated term is subtracted, which no rewrite may do since it changes the sign of a NaN."""
    *earlier, last = inputs_of(total, "add") or [total]
    if whole := _rejoined(last, term) or _rejoined(term, last):
        return plus(earlier[0], whole) if earlier else whole
    negated = inputs_of(term, "negative")
    return ops.apply("subtract", total, *negated) if negated else ops.apply("add", total, term)


def _rejoined(a: Value, b: Value) -> Value | None:
    """The cotangent that a `where` has dealt into these two.

    That of `loss` in `if t: loss += x` is then the same on every trip, and ties none to another.
    """
    match inputs_of(a, "where"), inputs_of(b, "where"):
        case (test, whole, zero), (same_test, other_zero, same):
            are_zero = known(zero) == known(other_zero) == 0
            if are_zero and (test, whole) == (same_test, same) and whole.shape == a.shape:
                return whole
    return None


def add_into(target: Value, amount: Value) -> None:
    emit(ops.Write(target, plus(emit(ops.Read(target)), amount)))


def add_at(target: Value, index: ops.Index, amount: Value) -> None:
    emit(ops.Store(target, index, plus(emit(ops.Load(target, index)), amount)))


class Cotangents:
    def __init__(self, activity: Activity, travelling: Travelling) -> None:
        self.activity, self.travelling = activity, travelling
        self.levels: list[_Level] = []
        self.outside_roots: set[Value] = set()

    def __contains__(self, x: Value) -> bool:
        return x in self.activity

    @contextmanager
    def level(
        self, params: Sequence[Value], nodes: Sequence[Node], is_branch: bool = False
    ) -> Iterator[dict[Value, Value]]:
        """Write backward nodes for these. A branch is left with its cotangents for outer values."""
        defined = {*params, *(x for node in nodes for x in node.outputs)}
        self.levels.append(_Level(defined, current().region, is_branch))
        yield self.levels[-1].pending
        self.levels.pop()

    def _home(self, x: Value) -> int:
        return next(
            (k for k in range(len(self.levels) - 1, 0, -1) if x in self.levels[k].defined), 0
        )

    def add(self, x: Value, cotangent: Value) -> None:
        if x not in self.activity:
            return
        if cotangent.ndim > x.ndim:
            cotangent = emit(ops.Reduce("add", cotangent, tuple(range(cotangent.ndim))))
        if is_mutable(x) or not all(level.is_branch for level in self.levels[self._home(x) + 1 :]):
            self._accumulate(x, cotangent)
        else:
            pending = self.levels[-1].pending
            pending[x] = plus(pending[x], cotangent) if x in pending else cotangent

    def _accumulate(self, x: Value, cotangent: Value) -> None:
        if isinstance(x, ops.View) and x.type.is_reference and not x.is_one_to_one:
            self.add_through(x, cotangent)
        elif self._may_repeat(x):
            target = self.accumulator(x)
            ops.nest(x.shape, lambda i: add_at(target, i, emit(ops.Load(cotangent, i))))
        elif x.shape:
            add_into(self.accumulator(x), cotangent)
        else:
            add_at(self.accumulator(x), (), cotangent)

    def _may_repeat(self, x: Value) -> bool:
        """A broadcast that has been through a branch, loop or list has a broadcast for a shadow."""
        return is_mutable(x) and self.activity.may_repeat(x)

    def add_through(self, view: ops.View, cotangent: Value) -> None:
        """Pass the cotangent of a view on to its base."""
        base = view.base
        still = tuple(k for k, step in enumerate(view.steps) if not any(step))
        if still:
            summed = tuple(k for k in still if view.extents[k] != 1)
            cotangent = emit(ops.Reduce("add", cotangent, summed)) if summed else cotangent
            left = [k for k in range(view.ndim) if k not in summed]
            kept = [k for k in left if k not in still]
            if kept != left:
                cotangent = ops.view(cotangent, [(view.extents[k], left.index(k), 1) for k in kept])
            view = ops.View(
                base,
                tuple(view.extents[k] for k in kept),
                view.start,
                tuple(view.steps[k] for k in kept),
            )
        if (axes := _as_transposition(view)) is not None:
            self.add(
                base,
                ops.view(cotangent, [(n, k, 1) for n, k in zip(base.shape, axes)])
                if base.shape
                else cotangent,
            )
        elif view.is_one_to_one and not self._may_repeat(base):
            add_into(emit(ops.View(self.accumulator(base), *view.fields()[1:4])), cotangent)
        else:
            target = self.accumulator(base)
            ops.nest(
                view.extents,
                lambda i: add_at(target, view.base_index(i), emit(ops.Load(cotangent, i))),
            )

    def accumulator(self, x: Value) -> Value:
        """Memory of the shape of `x`, to which parts of its cotangent can be added one by one."""
        if is_mutable(x):
            return self.shadow(x)
        if isinstance(x, ops.View) and x.is_one_to_one:
            return emit(ops.View(self.accumulator(x.base), x.extents, x.start, x.steps))
        return self._own_accumulator(x)

    def _own_accumulator(self, x: Value) -> Value:
        level = self.levels[self._home(x)]
        if x not in level.accumulators:
            with current().inside(level.backward):
                level.accumulators[x] = zeroed(x)
        return level.accumulators[x]

    def shadow(self, x: Value) -> Value:
        base = root(x)
        if not any(base in level.defined for level in self.levels):
            self.outside_roots.add(base)
        view = x
        while isinstance(view, ops.View):
            view = view.base
        if isinstance(view, ops.Reshape) and not self.activity.memory.is_contiguous(base):
            raise reshaped_with_gaps(view)
        return same_view(x, self._shadow_of_root)

    def _shadow_of_root(self, x: Value) -> Value:
        is_known = x in self.travelling.shadows or self.activity.travels(x)
        return self.travelling.of_root(x) if is_known else self._own_accumulator(x)

    def take(self, x: Value) -> Value | None:
        """All of a value's cotangent, or None if it is zero."""
        level = self.levels[-1]
        parts = [level.pending.pop(x)] if x in level.pending else []
        if not is_mutable(x) and x in level.accumulators:
            memory = level.accumulators.pop(x)
            parts.append(emit(ops.Read(memory) if x.shape else ops.Load(memory, ())))
        return ops.apply("add", *parts) if len(parts) == 2 else parts[0] if parts else None


def _as_transposition(view: ops.View) -> list[int | None] | None:
    """For each axis of the base, which it is of the view, if the view is all of the base."""
    axes: list[int | None] = []
    for axis, length in enumerate(view.base.shape):
        movers = [k for k, step in enumerate(view.steps) if step[axis] != 0]
        if not movers and length == 1:
            axes.append(None)
        elif len(movers) == 1 and (
            view.steps[movers[0]][axis],
            view.extents[movers[0]],
            view.start[axis],
        ) == (1, length, 0):
            axes.append(movers[0])
        else:
            return None
    return axes if sorted(k for k in axes if k is not None) == list(range(view.ndim)) else None
