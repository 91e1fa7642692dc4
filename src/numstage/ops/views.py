"""Arrays whose elements are those of another array, or their own indices."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import as_strided

from ..graph import INT, Evaluator, Facts, Shape, Size, Type, Value, as_size, emit, from_size, sizes
from .arrays import ArrayOp, At, Index

# The identities of an array that Python receives. Any greater number names one view.
OWNER = 0  # the one object that holds the memory: an argument, or an array of our making
UNNUMBERED = 1  # a view that Python receives only once


class View(ArrayOp):
    """`out[i, j] = base[start + i * steps[0] + j * steps[1]]`, where each term is a whole index.

    That covers slices, transposes, new axes, broadcasts, diagonals and sliding windows. A view
    of a reference is a reference to the same memory. The start of an empty view means nothing.
    """

    base: Value
    extents: Shape
    start: Shape
    steps: tuple[Shape, ...]
    is_read_only: Size = 0
    is_same_object: bool = False  # as its base, to Python
    identity: Size = OWNER  # which object Python receives for it

    def result_type(self) -> Type:
        assert len(self.steps) == len(self.extents), "one step for each axis"
        assert all(len(x) == self.base.ndim for x in (self.start, *self.steps)), "whole indices"
        return Type(self.base.dtype, self.extents, self.base.type.is_reference)

    def base_index(self, index: Index, start: Index | None = None) -> Index:
        position = list(self.start if start is None else start)
        for i, step in zip(index, self.steps, strict=True):
            for axis, amount in enumerate(step):
                if amount != 0:
                    position[axis] += i * amount
        return tuple(position)

    def evaluate(self, run: Evaluator) -> Any:
        base, shape = np.asarray(run(self.base)), run(self.extents)
        if 0 in shape:
            return np.empty(shape, base.dtype)
        strides = [sum(map(int.__mul__, step, base.strides)) for step in run(self.steps)]
        start = run(self.start)
        assert min(start, default=0) >= 0, "a view starts before its base"
        return as_strided(base[(*start, ...)], shape, strides)

    def element(self, at: At, index: Index) -> Value:
        return at(self.base, self.base_index(index))

    @property
    def repeats_operands(self) -> bool:
        moving = [step for step, extent in zip(self.steps, self.extents) if extent != 1]
        shared = any(sum(x != 0 for x in axis) > 1 for axis in zip(*moving))
        return shared or any(not any(step) for step in moving)

    @property
    def is_one_to_one(self) -> bool:
        """Whether it surely repeats nothing, even if a step is known only at run time."""
        moving = (step for step, extent in zip(self.steps, self.extents) if extent != 1)
        never_still = all(
            any(sizes.nonnegative(x - 1) or sizes.nonnegative(-1 - x) for x in step)
            for step in moving
        )
        return never_still and not self.repeats_operands

    def is_safe_anywhere(self, facts: Facts) -> bool:
        if not all(map(facts.nonnegative, self.extents)):
            return False
        for axis, length in enumerate(self.base.shape):
            low = high = self.start[axis]
            for extent, step in zip(self.extents, self.steps):
                if facts.nonnegative(step[axis]):
                    high += (extent - 1) * step[axis]
                elif facts.nonnegative(-step[axis]):
                    low += (extent - 1) * step[axis]
                else:
                    return False
            if not (facts.nonnegative(low) and facts.nonnegative(length - 1 - high)):
                return False
        return True


def view(
    base: Value,
    axes: Sequence[tuple[Size, int | None, Size]],
    start: Index | None = None,
    is_read_only: bool = False,
) -> View:
    """A view each of whose axes is `(extent, axis of the base or None, step)`."""
    steps = tuple(
        tuple(step if k == axis else 0 for k in range(base.ndim)) for _, axis, step in axes
    )
    extents = tuple(extent for extent, _, _ in axes)
    return emit(View(base, extents, start or (0,) * base.ndim, steps, int(is_read_only)))


def part(x: Value, index: Index) -> Value:
    """`x[index]`, for an index of its leading axes."""
    if not index:
        return x
    rest = [(n, axis, 1) for axis, n in enumerate(x.shape) if axis >= len(index)]
    start = (*index, *[0] * len(rest))
    if not isinstance(x, View):
        return view(x, rest, start)
    return emit(View(x.base, x.shape[len(index) :], x.base_index(start), x.steps[len(index) :]))


def itself(x: Value) -> View:
    """A view of all of `x`, which to Python is `x`."""
    whole = transpose(x, range(x.ndim))
    whole.update(is_same_object=True)
    return whole


def transpose(x: Value, order: Sequence[int]) -> View:
    return view(x, [(x.shape[axis], axis, 1) for axis in order])


def reverse_axes(x: Value) -> View:
    return transpose(x, range(x.ndim)[::-1])


def broadcast(x: Value, shape: Shape) -> Value:
    """`x` with leading axes added. Its own axes must already have the trailing sizes."""
    new = len(shape) - x.ndim
    return view(x, [(n, None if k < new else k - new, 1) for k, n in enumerate(shape)])


class Reshape(ArrayOp):
    """The same elements in C order, under another shape.

    Of a reference it is a view, which is contiguous unless `strides` says otherwise.
    `is_exact` tells that NumPy would have laid `base` out as we do, so that the two agree on
    whether a view is possible. `always_copies_gaps` is `ravel`'s rule for that, not `reshape`'s.
    """

    base: Value
    extents: Shape
    strides: Shape | None = None
    is_exact: bool = True
    always_copies_gaps: bool = False
    is_same_object: bool = False  # as its base, to Python, unless it is a copy

    def result_type(self) -> Type:
        return Type(self.base.dtype, self.extents, self.base.type.is_reference)

    def evaluate(self, run: Evaluator) -> Any:
        base = np.asarray(run(self.base))
        if self.strides is None:
            return base.reshape(run(self.extents))
        return as_strided(base, run(self.extents), [n * base.itemsize for n in run(self.strides)])

    def is_safe_anywhere(self, facts: Facts) -> bool:
        same_size = sizes.product(self.extents) == sizes.product(self.base.shape)
        return same_size and self.strides is None and all(map(facts.nonnegative, self.extents))


class Roll(ArrayOp):
    """`out[i, j] = x[(i - shifts[0]) % n, (j - shifts[1]) % m]`"""

    x: Value
    shifts: Shape  # each from zero to the length of its axis

    def result_type(self) -> Type:
        return Type(self.x.dtype, self.x.shape)

    def evaluate(self, run: Evaluator) -> Any:
        return np.array(np.roll(run(self.x), run(self.shifts), range(self.ndim)), order="C")

    def element(self, at: At, index: Index) -> Value:
        axes = zip(index, self.shifts, self.shape)
        return at(self.x, tuple(i if k == 0 else sizes.remainder(i - k, n) for i, k, n in axes))


def roll(x: Value, shifts: Sequence[Size]) -> Roll:
    """For shifts of any size and sign."""
    return emit(Roll(x, tuple(map(sizes.remainder, shifts, x.shape))))


class Arange(ArrayOp):
    """`out[i] = i`"""

    length: Size

    def result_type(self) -> Type:
        return Type(INT, (self.length,))

    def evaluate(self, run: Evaluator) -> Any:
        return np.arange(run(self.length))

    def element(self, at: At, index: Index) -> Value:
        return from_size(index[0])

    def is_safe_anywhere(self, facts: Facts) -> bool:
        return facts.nonnegative(self.length)


class Gather(ArrayOp):
    """`out[i..., j...] = base[indices[0][i...], indices[1][i...], ..., j...]`

    The indices have one shape, and are known to be in range and not negative.
    """

    base: Value
    indices: tuple[Value, ...]

    def result_type(self) -> Type:
        assert all(x.dtype == INT and x.ndim == self.indices[0].ndim for x in self.indices)
        return Type(self.base.dtype, self.indices[0].shape + self.base.shape[len(self.indices) :])

    def evaluate(self, run: Evaluator) -> Any:
        return np.array(run(self.base)[run(self.indices)], order="C")

    def element(self, at: At, index: Index) -> Value:
        count = self.indices[0].ndim
        picked = tuple(as_size(at(x, index[:count])) for x in self.indices)
        return at(self.base, picked + index[count:])

    @property
    def cost(self) -> int:
        return 4

    @property
    def repeats_operands(self) -> bool:
        return True

    def is_safe_anywhere(self, facts: Facts) -> bool:
        return False


class Detached(ArrayOp):
    """A copy where NumPy has a view of `base`, such as the real part of a complex array.

    The two can be told apart by a write, or by Python if it holds both. The pass that finds
    references refuses those cases, and otherwise removes this.
    """

    contents: Value
    base: Value
    how: str = ""  # how NumPy makes the view: "real", "imag" or "broadcast"

    def remake(self, base: np.ndarray, *shape: int) -> np.ndarray:
        if self.how == "broadcast":
            return np.broadcast_arrays(base, np.broadcast_to(0, shape))[0]
        return getattr(base, self.how)

    def result_type(self) -> Type:
        return self.contents.type

    def evaluate(self, run: Evaluator) -> Any:
        return run(self.contents)
