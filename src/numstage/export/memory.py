"""References, as buffers whose contents each write replaces.

A write to a part may overwrite the old contents, but only while no value shares their memory. So
the first such write after a whole read or write makes a copy, and the later ones cost nothing more.
"""

from __future__ import annotations

from abc import ABC, abstractmethod

from .. import ops
from ..graph import DType, Graph, Value, regions_in, walk
from .target import Array, Lengths, Target, Tracer
from .views import Block, Regrouping, Window, fit


def gather_from_references(graph: Graph) -> None:
    """To read all of a buffer for the sake of a few elements would cost the next write a copy."""
    for region in (graph.body, *regions_in(graph.body.nodes)):
        unchanged: dict[Value, Value] = {}  # the reference of each read since the last write
        for node in region.nodes:
            if isinstance(node, ops.Read):
                unchanged[node] = node.reference
            elif isinstance(node, ops.Gather):
                node.update(base=unchanged.get(node.base, node.base))
            elif any(x.writes() for x in walk([node])):
                unchanged.clear()


class Reference(ABC):
    shape: Lengths

    @property
    @abstractmethod
    def buffer(self) -> Buffer: ...

    @abstractmethod
    def peek(self) -> Array:
        """The contents, which may be thin, and which the next write may change."""

    @abstractmethod
    def read(self) -> Array:
        """The contents as a value."""

    @abstractmethod
    def write(self, contents: Array, is_private: bool = False) -> None:
        """Private contents share their memory with no value."""

    def viewed(self, view: Window | Regrouping) -> Reference:
        return Viewed(self, view)


class Buffer(Reference):
    """One that is filled from one end, as by `np.concatenate`, keeps the parts and joins them."""

    def __init__(self, target: Target, shape: Lengths, dtype: DType) -> None:
        self.target, self.shape, self.dtype = target, shape, dtype
        self.parts: list[Array] = []
        self.axis = 0  # along which the parts lie
        self.filled: int | None = 0  # how far they reach, or None once they are the whole
        self.is_private = False

    @property
    def buffer(self) -> Buffer:
        return self

    def peek(self) -> Array:
        if self.filled is None:
            return self.parts[0]
        if not self.parts:
            return self.target.zeros(self.shape, self.dtype)
        joined = self.target.concatenate(self.parts, self.axis)
        whole = fit(self.target, joined, self.shape, self.dtype)
        if not isinstance(self.target, Tracer):  # whose arrays must not leave their branch
            self.write(whole)
        return whole

    def read(self) -> Array:
        self.is_private = False
        return self.peek()

    def write(self, contents: Array, is_private: bool = False) -> None:
        self.parts = [fit(self.target, contents, self.shape, self.dtype)]
        self.filled, self.is_private = None, is_private

    def make_private(self) -> None:
        if not self.is_private:
            self.write(self.target.copy(self.peek()), is_private=True)

    def is_next(self, block: Block) -> bool:
        """Whether a block lies just after the parts so far, and has their width."""
        short = [axis for axis, n in enumerate(self.shape) if block.shape[axis] != n]
        if len(short) != 1 or not all(isinstance(n, int) for n in block.corner):
            return False
        if not self.parts:
            self.axis = short[0]
        return short == [self.axis] and block.corner[self.axis] == self.filled

    def append(self, part: Array) -> None:
        assert self.filled is not None
        self.parts.append(part)
        self.filled += part.shape[self.axis]
        if self.filled == self.shape[self.axis]:
            self.write(self.peek())


class Viewed(Reference):
    def __init__(self, base: Reference, view: Window | Regrouping) -> None:
        self.base, self.view, self.shape = base, view, view.extents.room
        self.target = base.buffer.target

    @property
    def buffer(self) -> Buffer:
        return self.base.buffer

    def _whole(self) -> Array:
        return fit(self.target, self.base.peek(), self.base.shape, self.view.dtype)

    def peek(self) -> Array:
        return self.view.read(self.target, self._whole())

    def read(self) -> Array:
        return self.target.copy(self.peek()) if self.buffer.is_private else self.peek()

    def write(self, contents: Array, is_private: bool = False) -> None:
        base, view = self.base, self.view
        if 0 in self.shape:
            return
        contents = fit(self.target, contents, self.shape, view.dtype)
        if isinstance(base, Buffer) and base.filled is not None and isinstance(view, Window):
            block = None if view.extents.is_padded else view.dense_block()
            if block and base.is_next(block):
                base.append(view.arranged(self.target, block, contents))
                return
        if not view.is_whole:
            self.buffer.make_private()
            is_private = True
        base.write(view.write(self.target, self._whole(), contents), is_private)
