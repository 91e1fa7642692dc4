"""Writes whose target shares memory with their source, or with itself.

NumPy copies such a source first. PyTorch raises if both tensors are dense. Otherwise it goes
through the target in the order of memory, and may read what it has just written. We raise for both.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Iterable
from typing import Any, Literal, NamedTuple

import numpy as np

from ... import ops
from ...errors import Failure
from ...graph import Argument, Region, Shape, Size, Value, as_size, current, emit, from_size, sizes
from ...library import Kind, Traced
from ...rewrite import Aliases
from ...rewrite.aliasing import root
from ...rewrite.layout_checks import LayoutCheck
from ...staging.state import stager
from ...staging.tensors import memory_behind
from .errors import Rejected
from .strides import ancestry, as_one_view, strides_of

# A copy changes nothing where it is given an element's own value. So does an assignment, which also
# broadcasts its source before PyTorch looks. A scatter has no known order.
How = Literal["update", "copy", "assign", "scatter"]

_HINT = "clone the tensor first"
_REPEATS = Failure(Rejected, "several elements of the written tensor share their memory", _HINT)
_OVERLAPS = Failure(Rejected, "the written tensor shares memory with one that it reads", _HINT)


def require_apart(target: Traced, sources: Iterable[Any], how: How) -> None:
    arrays = [memory_behind(x.value) for x in sources if _is_array(x)]
    may_ask = not stager().outside.source
    if target.ndim:
        emit(Distinct(target.value, failure=_REPEATS, may_ask=may_ask))
    for source in arrays:
        emit(Apart(target.value, source, how, failure=_OVERLAPS, may_ask=may_ask))


def _is_array(x: Any) -> bool:
    return isinstance(x, Traced) and x.kind is Kind.ARRAY


class Distinct(LayoutCheck):
    target: Value

    def condition(self, aliases: Aliases, entry: Region) -> Size:
        return self.ask(_judge_distinct, self.target) if _may_repeat(self.target, aliases) else 1


class Apart(LayoutCheck):
    target: Value
    operand: Value
    how: How
    distance: Size | None = None  # from the target to the operand, in `addresses`

    def condition(self, aliases: Aliases, entry: Region) -> Size:
        if not aliases.may_overlap(self.target, self.operand):
            return 1

        def ask() -> list[Value]:
            # Python would be given a bare number for an array of no axes.
            pair = (x if x.ndim else ops.broadcast(x, (1,)) for x in (self.target, self.operand))
            return [from_size(self.ask(functools.partial(_judge_apart, self.how), *pair))]

        plain, buffers = self._is_plainly_safe(aliases), (root(self.target), root(self.operand))
        if buffers[0] is not buffers[1] and all(
            isinstance(x, Argument) and x.ndim for x in buffers
        ):
            with current().inside(entry):  # They may only interleave, as columns do.
                plain = self.ask(functools.partial(_judge_apart, "scatter"), *buffers)
        return as_size(*ops.cond(plain, lambda: [from_size(1)], ask, is_likely=True))

    def _is_plainly_safe(self, aliases: Aliases) -> Size:
        a, b = map(as_one_view, (self.target, self.operand))
        if a.base is not b.base:
            return self._is_out_of_reach(aliases)
        if _may_repeat(a.base, aliases):
            return 0
        reasons = [_are_apart_along(k, a, b) for k in range(a.base.ndim)]
        if self.how != "scatter" and a.steps == b.steps:
            is_alike = sizes.product(map(sizes.equal, a.extents, b.extents))
            reasons.append(is_alike * sizes.either(_are_level(a, b), _reads_ahead(a, b, aliases)))
        elif self.how == "assign" and b.ndim <= a.ndim:  # as in `x[:] = x[0]`
            trailing = zip(a.steps[::-1], b.steps[::-1], b.extents[::-1])
            if all(n == 1 or ours == theirs for ours, theirs, n in trailing):
                reasons.append(_are_level(a, b))
        return 1 if 1 in reasons else sizes.less(0, sum(reasons))

    def _is_out_of_reach(self, aliases: Aliases) -> Size:
        ours, theirs = (strides_of(x, aliases) for x in (self.target, self.operand))
        if self.distance is None or ours is None or theirs is None or aliases.arguments_overlap:
            return 0
        reasons = sizes.less(_reach(self.target, ours), self.distance)
        reasons += sizes.less(_reach(self.operand, theirs), -self.distance)
        if self.how != "scatter" and (ours, self.target.shape) == (theirs, self.operand.shape):
            reasons += sizes.equal(self.distance, 0)
        return sizes.less(0, reasons)


def _reach(x: Value, strides: Shape) -> Size:
    """From the first element to the last."""
    return sum((n - 1) * stride for n, stride in zip(x.shape, strides))


def _may_repeat(x: Value, aliases: Aliases) -> bool:
    """A step that is a condition is zero for an axis that turns out to be broadcast."""
    for y in ancestry(x, aliases):
        steps = (n for step in y.steps for n in step) if isinstance(y, ops.View) else ()
        if any(not isinstance(n, int) and sizes.is_condition(n) for n in steps):
            return True
        if isinstance(y, ops.View) and y.repeats_operands:
            return True
        if isinstance(y, Argument) and not (y.is_distinct or aliases.has_distinct_elements(y)):
            return True
    return False


def _are_apart_along(axis: int, a: ops.View, b: ops.View) -> Size:
    """Whether one ends before the other starts, or they interleave. No step is negative."""
    ends = [x.base_index(tuple(n - 1 for n in x.extents))[axis] for x in (a, b)]
    reasons = sizes.less(ends[0], b.start[axis]) + sizes.less(ends[1], a.start[axis])
    steps = {step[axis] for step in (*a.steps, *b.steps)} - {0}
    if len(steps) == 1:
        reasons += 1 - sizes.equal(sizes.remainder(a.start[axis] - b.start[axis], *steps), 0)
    return sizes.less(0, reasons)


def _are_level(a: ops.View, b: ops.View) -> Size:
    """Whether they differ only where `b` does not move. Two rows are the same or are apart."""
    steps = [step for step, n in zip(b.steps, b.extents) if n != 1]
    moving = [k for k in range(a.base.ndim) if any(step[k] != 0 for step in steps)]
    return sizes.product(sizes.equal(a.start[k], b.start[k]) for k in moving)


def _reads_ahead(a: ops.View, b: ops.View, aliases: Aliases) -> Size:
    """For views of one form, as in `x[:, :-1] = x[:, 1:]`, which gaps hide from PyTorch's check."""
    if (strides := strides_of(a.base, aliases)) is None:
        return 0
    corners = a.start, a.base_index(tuple(n - 1 for n in a.extents)), b.start
    first, last, read = (sum(i * n for i, n in zip(index, strides)) for index in corners)
    return sizes.less(first, read) * sizes.less(sizes.product(a.extents), last - first + 1)


# At run time


class _Place(NamedTuple):
    """In bytes."""

    offset: int
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    itemsize: int

    def addresses(self) -> np.ndarray:
        grids = np.indices(self.shape, sparse=True)
        return np.asarray(self.offset + sum(grid * n for grid, n in zip(grids, self.strides)))

    @property
    def is_dense(self) -> bool:
        axes = sorted((stride, n) for stride, n in zip(self.strides, self.shape) if n != 1)
        before = (math.prod(n for _, n in axes[:k]) for k in range(len(axes)))
        return all(stride == count * self.itemsize for (stride, _), count in zip(axes, before))


def _place(x: np.ndarray, offset: int = 0) -> _Place:
    return _Place(offset, x.shape, x.strides, x.itemsize)


def _judge_distinct(x: np.ndarray) -> list[bool]:
    return [_is_distinct(_place(x))]


@functools.lru_cache(maxsize=1024)
def _is_distinct(x: _Place) -> bool:
    return np.unique(x.addresses()).size == math.prod(x.shape)


def _judge_apart(how: How, target: np.ndarray, source: np.ndarray) -> list[bool]:
    if not np.shares_memory(target, source):
        return [True]
    offset = source.ctypes.data - target.ctypes.data
    return [how != "scatter" and _is_harmless(how, _place(target), _place(source, offset))]


@functools.lru_cache(maxsize=1024)
def _is_harmless(how: How, target: _Place, source: _Place) -> bool:
    if target.itemsize != source.itemsize:
        return False
    written, read = np.broadcast_arrays(target.addresses(), source.addresses())
    is_broadcast = how == "assign" and math.prod(source.shape) != written.size
    if target.is_dense and source.is_dense and not is_broadcast:
        return bool((written == read).all())
    changed = written if how == "update" else written[written != read]
    return not np.isin(read[read < written], changed).any()
