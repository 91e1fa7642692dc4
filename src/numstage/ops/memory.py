"""References: the only memory that can be written, and the only nodes that touch it."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from ..errors import Failure
from ..graph import Argument, DType, Evaluator, Facts, Node, Shape, Size, Type, Value
from .arrays import ArrayOp, At, Index

READ_ONLY = Failure(ValueError, "assignment destination is read-only")


class New(Node):
    """A C-contiguous buffer whose contents are not yet set."""

    of: DType
    extents: Shape

    def result_type(self) -> Type:
        return Type(self.of, self.extents, is_reference=True)

    def evaluate(self, run: Evaluator) -> Any:
        return np.zeros(run(self.extents), self.of)

    @property
    def is_fresh(self) -> bool:
        return True


class Read(ArrayOp):
    """What a reference holds now, as a value."""

    reference: Value

    def result_type(self) -> Type:
        return Type(self.reference.dtype, self.reference.shape)

    def evaluate(self, run: Evaluator) -> Any:
        return np.array(run(self.reference), order="C")

    def element(self, at: At, index: Index) -> Value:
        return at(self.reference, index)

    def reads(self) -> Sequence[Value]:
        return (self.reference,)


class Write(Node):
    """`target[...] = contents`, for contents of the target's shape or of none."""

    target: Value
    contents: Value

    def result_type(self) -> Type:
        assert self.contents.dtype == self.target.dtype, "a write does not convert"
        assert self.contents.ndim in (0, self.target.ndim), "a write does not broadcast"
        return super().result_type()

    def evaluate(self, run: Evaluator) -> None:
        run(self.target)[...] = run(self.contents)

    def writes(self) -> Sequence[Value]:
        return (self.target,)


class WillWrite(Node):
    """Raise if the target is read-only, as NumPy does before it looks at indices or contents.

    `rewrite.settle_objects` turns this into a check, or into nothing.
    """

    target: Value
    failure: Failure

    @property
    def is_ordered(self) -> bool:
        return True

    def evaluate(self, run: Evaluator) -> None:
        if not run(self.target).flags.writeable:
            raise self.failure.exception(self.source)

    def writes(self) -> Sequence[Value]:
        return (self.target,)


class Load(Node):
    """One element of a value or a reference, at an index that is known to be in range."""

    array: Value
    index: Shape

    def result_type(self) -> Type:
        assert len(self.index) == self.array.ndim, "one index for each axis"
        return Type(self.array.dtype)

    def evaluate(self, run: Evaluator) -> Any:
        return np.asarray(run(self.array))[_forwards(run(self.index))]

    def reads(self) -> Sequence[Value]:
        return (self.array,) if self.array.type.is_reference else ()

    def redirect(self, array: Value, index: Index) -> None:
        self.update(array=array, index=index)

    def is_safe_anywhere(self, facts: Facts) -> bool:
        return not any(unproved_axes(self, facts))

    def is_harmless(self, facts: Facts) -> bool:
        """Whether it is also plain that the array exists, and lies in memory."""
        return isinstance(self.array, Argument | New) and self.is_safe_anywhere(facts)


class Store(Node):
    """`target[index] = element`, at an index that is known to be in range."""

    target: Value
    index: Shape
    element: Value

    def result_type(self) -> Type:
        assert len(self.index) == self.target.ndim, "one index for each axis"
        assert self.element.dtype == self.target.dtype and not self.element.shape
        return super().result_type()

    def evaluate(self, run: Evaluator) -> None:
        run(self.target)[_forwards(run(self.index))] = run(self.element)

    @property
    def array(self) -> Value:
        return self.target

    @property
    def elements(self) -> Sequence[Value]:
        return (self.element,)

    def redirect(self, array: Value, index: Index) -> None:
        self.update(target=array, index=index)

    def writes(self) -> Sequence[Value]:
        return (self.target,)


class StoreRecord(Store):
    """Also stores `others` to the elements that follow, in a contiguous array."""

    others: tuple[Value, ...]

    def evaluate(self, run: Evaluator) -> None:
        target = run(self.target)
        first = np.ravel_multi_index(_forwards(run(self.index)), target.shape)
        target.flat[first : first + len(self.elements)] = run(self.elements)

    @property
    def elements(self) -> Sequence[Value]:
        return (self.element, *self.others)


class Accumulate(Store):
    """`target[index] = function(target[index], element)`, at once, among the threads of a GPU."""

    function: str

    def evaluate(self, run: Evaluator) -> None:
        getattr(np, self.function).at(run(self.target), run(self.index), run(self.element))


class Prefetch(Node):
    """A hint that an element will soon be needed. Its index need not be in range."""

    array: Value
    index: Shape

    def evaluate(self, run: Evaluator) -> None:
        pass


def unproved_axes(node: Load | Store, facts: Facts) -> Iterator[tuple[Size, Size]]:
    """Each position, with its axis's length, that is in range only by a check or a branch."""
    for position, length in zip(node.index, node.array.shape):
        if not (facts.nonnegative(position) and facts.nonnegative(length - 1 - position)):
            yield position, length


def _forwards(index: tuple[int, ...]) -> tuple[int, ...]:
    assert min(index, default=0) >= 0, "an index was not wrapped"
    return index
