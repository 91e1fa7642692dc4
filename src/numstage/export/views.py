"""Read and write through a view, with slices, transposes and broadcasts wherever those suffice.

What is read may be *thin*: an axis that only repeats has length one, until `fit` widens it. So
an elementwise function gets its operands as a person would pass them, and broadcasts by itself.
"""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Sequence
from typing import NamedTuple

from ..graph import INT, DType
from .target import Array, Integer, Lengths, Target


class Extents(NamedTuple):
    room: Lengths  # the array's shape, with its padding
    used: tuple[Integer, ...]

    @property
    def is_padded(self) -> bool:
        return not all(isinstance(n, int) for n in self.used)


def reshape(target: Target, x: Array, shape: Sequence[int]) -> Array:
    return x if tuple(x.shape) == tuple(shape) else target.reshape(x, tuple(shape))


def fit(target: Target, x: Array, shape: Lengths, dtype: DType, stays_thin: bool = False) -> Array:
    """`x` with its thin axes widened, and its padding cut or extended to this shape."""
    if x.shape == shape:
        return x
    for axis, n in enumerate(shape if len(x.shape) else ()):
        before, have, after = tuple(x.shape[:axis]), x.shape[axis], tuple(x.shape[axis + 1 :])
        if have > n:
            x = target.block(x, (0,) * len(shape), (*before, n, *after))
        elif 1 != have < n:
            x = target.concatenate([x, target.zeros((*before, n - have, *after), dtype)], axis)
    return x if stays_thin or x.shape == shape else target.broadcast(x, shape)


def _counting(target: Target, shape: Lengths, axis: int) -> Array:
    thin = [n if k == axis else 1 for k, n in enumerate(shape)]
    return reshape(target, target.arange(shape[axis]), thin)


def masked(target: Target, x: Array, extents: Extents, filler: Array) -> Array:
    """`x` with `filler` as its padding."""
    in_use = [
        target.apply("less", _counting(target, extents.room, axis), n)
        for axis, n in enumerate(extents.used)
        if not isinstance(n, int)
    ]
    if not in_use:
        return x
    mask = functools.reduce(target.functions["logical_and"], in_use)
    return target.apply("where", mask, x, filler)


def clamped(target: Target, index: Array, length: int) -> Array:
    """For indices in the padding, which may be anything. The others have been checked."""
    above = target.apply("maximum", index, target.array(0, INT))
    return target.apply("minimum", above, target.array(length - 1, INT))


class Block(NamedTuple):
    """A view that takes every `steps`-th element of a block of its base, and rearranges axes."""

    corner: tuple[Integer, ...]
    shape: Lengths
    steps: Lengths
    order: Lengths  # the view's axes that move, in the order that the base has them


class Window(NamedTuple):
    """An `ops.View` of an array of shape `base`, with its sizes worked out."""

    base: Lengths
    extents: Extents
    start: tuple[Integer, ...]
    steps: tuple[tuple[Integer, ...], ...]
    dtype: DType

    def read(self, target: Target, x: Array) -> Array:
        if 0 in (*self.base, *self.extents.room):
            return target.zeros(self.extents.room, self.dtype)
        if (block := self.block()) is None:
            indices = (clamped(target, i, n) for i, n in zip(self._indices(target), self.base))
            return target.gather(x, list(indices))
        if block.shape != self.base:
            x = target.block(x, self._corner(target, block), block.shape)
        if set(block.steps) - {1}:
            x = target.stride(x, block.steps)
        room, order = self.extents.room, block.order
        if list(order) != sorted(order):
            x = reshape(target, x, [room[axis] for axis in order])
            x = target.transpose(x, [order.index(axis) for axis in sorted(order)])
        return reshape(target, x, [n if axis in order else 1 for axis, n in enumerate(room)])

    def write(self, target: Target, x: Array, contents: Array) -> Array:
        """`x`, with these contents in the view. Unless that is whole, `x` may be overwritten."""
        if 0 in (*self.base, *self.extents.room):
            return x
        if (block := self.dense_block()) is None:
            return self._scatter(target, x, contents)
        if self.extents.is_padded:
            contents = masked(target, contents, self.extents, self.read(target, x))
        contents = self.arranged(target, block, contents)
        return (
            contents
            if block.shape == self.base
            else target.with_block(x, self._corner(target, block), contents)
        )

    def arranged(self, target: Target, block: Block, contents: Array) -> Array:
        """Contents of the view, as a block without gaps holds them."""
        moving = sorted(block.order)
        if list(block.order) != moving:
            contents = reshape(target, contents, [self.extents.room[axis] for axis in moving])
            contents = target.transpose(contents, [moving.index(axis) for axis in block.order])
        contents = reshape(target, contents, block.shape)
        return target.stride(contents, block.steps) if -1 in block.steps else contents

    def _corner(self, target: Target, block: Block) -> list[Integer]:
        """A view that is all padding may start anywhere."""
        return [
            clamped(target, low, length - span + 1)
            if self.extents.is_padded and not isinstance(low, int)
            else low
            for low, span, length in zip(block.corner, block.shape, self.base)
        ]

    @property
    def is_whole(self) -> bool:
        is_as_large = math.prod(self.extents.room) == math.prod(self.base)
        return is_as_large and self.dense_block() is not None

    def dense_block(self) -> Block | None:
        """The block, if the view has each of its elements once."""
        if (block := self.block()) is None or set(block.steps) - {1, -1}:
            return None
        return block if math.prod(block.shape) == math.prod(self.extents.room) else None

    def block(self) -> Block | None:
        room = self.extents.room
        moves = {axis: step for axis, step in enumerate(self.steps) if room[axis] != 1}
        if not all(isinstance(n, int) for step in moves.values() for n in step):
            return None
        if any(sum(n != 0 for n in step) > 1 for step in moves.values()):  # a diagonal
            return None
        corner, shape, steps, order = [], [], [], []
        for k, (start, length) in enumerate(zip(self.start, self.base)):
            # Several axes may share one of the base's, if they divide it as a reshape does.
            axes = sorted((a for a in moves if moves[a][k]), key=lambda a: -abs(moves[a][k]))
            if any(moves[a][k] != moves[b][k] * room[b] for a, b in itertools.pairwise(axes)):
                return None
            step = moves[axes[-1]][k] if axes else 1
            span = (math.prod(room[axis] for axis in axes) - 1) * abs(step) + 1
            low = start if step > 0 else start - (span - 1)
            # Padding may reach past the end of the base.
            is_padded = not all(isinstance(self.extents.used[axis], int) for axis in axes)
            is_inside = 0 <= low <= length - span if isinstance(low, int) else not is_padded
            if span > length or not is_inside:
                return None
            corner.append(low)
            shape.append(span)
            steps.append(step)
            order += axes
        return Block(tuple(corner), tuple(shape), tuple(steps), tuple(order))

    def _indices(self, target: Target) -> list[Array]:
        room, indices = self.extents.room, []
        for k, start in enumerate(self.start):
            index = target.array(start, INT)
            for axis, step in enumerate(self.steps):
                if not (isinstance(step[k], int) and step[k] == 0):
                    index = index + _counting(target, room, axis) * step[k]
            indices.append(target.broadcast(index, room))
        return indices

    def _scatter(self, target: Target, x: Array, contents: Array) -> Array:
        count, position = math.prod(self.base), target.zeros(self.extents.room, INT)
        for index, length in zip(self._indices(target), self.base):
            position = position * length + index
        line = reshape(target, x, [count])
        if self.extents.is_padded:  # The padding goes to one more element, which is then dropped.
            position = masked(target, position, self.extents, target.array(count, INT))
            line = target.concatenate([line, target.zeros((1,), self.dtype)], 0)
        flat = [reshape(target, y, [math.prod(self.extents.room)]) for y in (position, contents)]
        line = fit(target, target.scatter(line, *flat), (count,), self.dtype)
        return reshape(target, line, self.base)


class Regrouping(NamedTuple):
    """An `ops.Reshape`, with its sizes worked out."""

    base: Extents
    extents: Extents
    dtype: DType

    @property
    def is_whole(self) -> bool:
        return True

    def read(self, target: Target, x: Array) -> Array:
        room = self.extents.room
        if not (self.base.is_padded or self.extents.is_padded):
            return reshape(target, x, room)
        if 0 in (*room, *self.base.room):
            return target.zeros(room, self.dtype)
        position, indices = target.zeros(room, INT), list[Array]()
        for axis, n in enumerate(self.extents.used):
            position = position * n + _counting(target, room, axis)
        for capacity, n in reversed(list(zip(*self.base))):
            n = target.apply("maximum", target.array(n, INT), target.array(1, INT))
            indices.insert(0, clamped(target, position % n, capacity))
            position = position // n
        return target.gather(x, indices) if indices else target.broadcast(x, room)

    def write(self, target: Target, x: Array, contents: Array) -> Array:
        return Regrouping(self.extents, self.base, self.dtype).read(target, contents)
