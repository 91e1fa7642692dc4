"""What the interpreter asks of a framework. Shapes are static here, and arrays are values."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from typing import Any, ClassVar, NoReturn, TypeAlias

import numpy as np

from ..graph import DType, Graph
from ..library import Kind
from ..staging import Abstract
from ..structs import Frozen

Array: TypeAlias = Any  # the target's
Integer: TypeAlias = Any  # an `int`, or an int64 scalar of the target's that is being traced
Lengths: TypeAlias = tuple[int, ...]
Table: TypeAlias = Mapping[str, Callable[..., Array]]
Report: TypeAlias = Callable[..., BaseException]  # makes an error from a check's details

MOVE_IT = "move it out of the exported function"


class Placeholder(Frozen, Abstract):
    """All that staging knows of one of the target's arrays."""

    shape: Lengths
    dtype: DType
    kind: Kind = Kind.ARRAY


class Inexpressible(Exception):
    """What a target cannot do, and a hint. Whoever knows the user's line adds it."""


class Failed(BaseException):
    """The path at hand is sure to end in the user's error, which `report` makes."""

    def __init__(self, report: Report, details: Sequence[Integer]) -> None:
        self.report, self.details = report, details


class Target(ABC):
    """One run in a framework."""

    name: ClassVar[str]
    has_unsigned_arithmetic: ClassVar[bool] = True
    functions: ClassVar[Table]  # elementwise, by NumPy's names
    reductions: ClassVar[Table]  # of an array and its axes, by the function that they fold with
    routines: ClassVar[Table]  # transforms and linear algebra, as `routines.Call` lists them

    @staticmethod
    def present(function: Callable[..., Any]) -> Callable[..., Any]:
        """An exported function, as the framework's own tools should meet it."""
        return function

    # The caller's arrays

    @staticmethod
    @abstractmethod
    def describe(obj: Any) -> Placeholder | None:
        """None for all but the target's own arrays."""

    @abstractmethod
    def array(self, obj: Any, dtype: DType) -> Array:
        """From a number, a NumPy array, or one of the target's."""

    @abstractmethod
    def concrete(self, x: Array) -> np.ndarray | None:
        """None while it is being traced."""

    def is_mutable(self, obj: Any) -> bool:
        return False

    def memory(self, obj: Any) -> np.ndarray | None:
        """An array over the same memory, to tell whether two arguments overlap."""
        return None

    def assign(self, obj: Any, contents: Array) -> None:
        raise NotImplementedError

    def enclose(self, run: Callable[[], list[Array]], graph: Graph, inputs: Any) -> list[Array]:
        """`run()`, which runs this graph, under whatever settings the framework needs."""
        return run()

    def deliver(self, results: list[Array]) -> list[Array]:
        """The last step of a run."""
        return results

    # Operations

    @abstractmethod
    def cast(self, x: Array, dtype: DType) -> Array: ...
    @abstractmethod
    def stop_gradient(self, x: Array) -> Array: ...
    @abstractmethod
    def with_derivative(self, x: Array, derivative: Callable[..., NoReturn]) -> Array: ...
    @abstractmethod
    def arange(self, length: int) -> Array: ...
    @abstractmethod
    def reshape(self, x: Array, shape: Lengths) -> Array: ...
    @abstractmethod
    def transpose(self, x: Array, order: Sequence[int]) -> Array: ...
    @abstractmethod
    def broadcast(self, x: Array, shape: Lengths) -> Array: ...
    @abstractmethod
    def concatenate(self, parts: Sequence[Array], axis: int) -> Array: ...
    @abstractmethod
    def matmul(self, a: Array, b: Array) -> Array: ...

    @abstractmethod
    def block(self, x: Array, corner: Sequence[Integer], shape: Lengths) -> Array:
        """`x[corner : corner + shape]`"""

    def copy(self, x: Array) -> Array:
        """`x` in memory of its own, for a target whose arrays can be overwritten."""
        return x

    @abstractmethod
    def with_block(self, x: Array, corner: Sequence[Integer], block: Array) -> Array:
        """`x`, which may be overwritten, with another block at that corner."""

    def stride(self, x: Array, steps: Sequence[int]) -> Array:
        return x[tuple(slice(None, None, step) for step in steps)]

    def gather(self, x: Array, indices: Sequence[Array]) -> Array:
        return x[tuple(indices)]

    @abstractmethod
    def scatter(self, line: Array, positions: Array, elements: Array) -> Array:
        """`line`, which may be overwritten, with other elements at these positions."""

    @abstractmethod
    def argmax(self, x: Array, axis: int, is_least: bool) -> Array:
        """The first of the greatest, or of the least. A NaN beats all others."""

    @abstractmethod
    def argsort(self, line: Array) -> Array:
        """Stable, for a line without NaNs."""

    def apply(self, function: str, *operands: Array) -> Array:
        return self.functions[function](*operands)

    def zeros(self, shape: Lengths, dtype: DType) -> Array:
        return self.broadcast(self.array(0, dtype), shape)


class Tracer(Target):
    """A framework that builds graphs, where Python's own control flow cannot see the data."""

    @abstractmethod
    def check(self, holds: Array, report: Report, details: Sequence[Integer]) -> None:
        """See that the caller gets an error unless the condition holds."""

    @abstractmethod
    def cond(
        self, test: Array, then: Callable[[], list[Array]], otherwise: Callable[[], list[Array]]
    ) -> list[Array]: ...

    @abstractmethod
    def loop(
        self,
        start: Integer,
        stop: Integer | None,
        body: Callable[[Array, list[Array]], tuple[Array, list[Array]]],
        state: list[Array],
        may_break: bool,
        most: int | None,
    ) -> list[Array]:
        """As `ops.Loop`: the body gives whether to go on, and the following state.

        It runs at most `most` times, if a modest bound is known.
        """

    def crop(self, x: Array, shape: Sequence[Integer]) -> Array:
        """A result without its padding, for a shape that is being traced."""
        raise Inexpressible(
            "an array whose shape depends on data, as a result",
            "return an array of a fixed shape, and the length that is in use",
        )
