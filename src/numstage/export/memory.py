"""References, for targets whose arrays are immutable: each write replaces a buffer's contents."""

from __future__ import annotations

from abc import ABC, abstractmethod

from ..graph import DType
from .target import Array, Lengths, Target
from .views import Block, Regrouping, Window, fit


class Reference(ABC):
    shape: Lengths

    @abstractmethod
    def read(self) -> Array:
        """The contents, which may be thin."""

    @abstractmethod
    def write(self, contents: Array) -> None: ...

    @property
    @abstractmethod
    def buffer(self) -> Buffer: ...


class Buffer(Reference):
    """One that is filled from one end, as by `np.concatenate`, keeps the parts and joins them."""

    def __init__(self, target: Target, shape: Lengths, dtype: DType) -> None:
        self.target, self.shape, self.dtype = target, shape, dtype
        self.parts: list[Array] = []
        self.axis = 0  # along which the parts lie

    @property
    def buffer(self) -> Buffer:
        return self

    def read(self) -> Array:
        if not self.parts:
            return self.target.zeros(self.shape, self.dtype)
        if len(self.parts) == 1 and tuple(self.parts[0].shape) == self.shape:
            return self.parts[0]
        return fit(self.target, self._joined(), self.shape, self.dtype)

    def write(self, contents: Array) -> None:
        self.parts = [fit(self.target, contents, self.shape, self.dtype)]

    def is_next(self, block: Block) -> bool:
        """Whether a block without gaps lies just after the parts so far, and has their width."""
        short = [axis for axis, n in enumerate(self.shape) if block.shape[axis] != n]
        if len(short) != 1 or not all(isinstance(n, int) for n in block.corner):
            return False
        if not self.parts:
            self.axis = short[0]
        return short == [self.axis] and block.corner[self.axis] == self._filled()

    def append(self, part: Array) -> None:
        self.parts = [*self.parts, part]
        if self._filled() == self.shape[self.axis]:
            self.parts = [self._joined()]

    def _filled(self) -> int:
        return sum(part.shape[self.axis] for part in self.parts)

    def _joined(self) -> Array:
        return self.target.concatenate(self.parts, self.axis)


class Viewed(Reference):
    def __init__(self, base: Reference, view: Window | Regrouping) -> None:
        self.base, self.view, self.shape = base, view, view.extents.room
        self.target = base.buffer.target

    @property
    def buffer(self) -> Buffer:
        return self.base.buffer

    def _whole(self) -> Array:
        return fit(self.target, self.base.read(), self.base.shape, self.view.dtype)

    def read(self) -> Array:
        return self.view.read(self.target, self._whole())

    def write(self, contents: Array) -> None:
        base, view = self.base, self.view
        if 0 in self.shape:
            return
        contents = fit(self.target, contents, self.shape, view.dtype)
        if isinstance(base, Buffer) and isinstance(view, Window) and not view.extents.is_padded:
            block = view.block()
            is_dense = block and set(block.steps) == {1} and view.is_distinct(block)
            if block and is_dense and base.is_next(block):
                base.append(view.arranged(self.target, block, contents))
                return
        base.write(view.write(self.target, self._whole(), contents))
