"""What the shared overloads need to know about a framework."""

from __future__ import annotations

import math
import re
from collections.abc import Callable, Sequence
from typing import Any, ClassVar, NamedTuple

from ..errors import StagingError

Shape = tuple[int | None, ...]
Flat = Callable[..., list[Any]]  # from tensors to tensors
Path = Sequence[tuple[Any, bool]]  # the traced conditions that lead to a point, and their truth


class Type(NamedTuple):
    dtype: Any
    shape: Shape = ()
    is_weak: bool = False  # it stands for a Python number, and gives way to any dtype of its kind

    def __str__(self) -> str:
        name = getattr(self.dtype, "name", None)
        return f"{name if isinstance(name, str) else self.dtype}{list(self.shape) or ''}"


class Number(NamedTuple):
    """What is known of a Python number, over all paths."""

    kinds: frozenset[type]
    low: float
    high: float

    @staticmethod
    def base_of(kind: type) -> type:
        return next(base for base in (bool, int, float) if issubclass(kind, base))

    @property
    def kind(self) -> type:
        """The one type that holds it on every path."""
        return max(map(self.base_of, self.kinds), key=[bool, int, float].index)

    def within(self, bounds: Number) -> Number:
        return self._replace(low=max(self.low, bounds.low), high=min(self.high, bounds.high))


class Framework:
    """A *tensor* is any value of the framework's. It is *traced* if its contents are not known."""

    # Finds, in an error's class and first line, that code has asked for a traced value's contents.
    wants_value: ClassVar[re.Pattern[str]]

    def is_tensor(self, x: Any) -> bool:
        raise NotImplementedError

    def is_traced(self, x: Any) -> bool:
        raise NotImplementedError

    def truth(self, x: Any) -> Any:
        """A boolean scalar."""
        raise NotImplementedError

    def type_of(self, x: Any) -> Type:
        """The type of a tensor, a NumPy value or a Python number."""
        raise NotImplementedError

    def promote(self, a: Type, b: Type) -> Type:
        """The type that holds the values of two types of one shape."""
        raise NotImplementedError

    def room_in(self, type: Type) -> Number | None:
        """The Python numbers that a dtype holds."""
        found = re.search(r"(bool|float|uint|int)(\d*)", str(Type(type.dtype)))
        if found is None:
            return None
        name, size = found[1], 2 ** int(found[2] or 1)
        if name == "float":
            return Number(frozenset([float]), -math.inf, math.inf)
        low = -size // 2 if name == "int" else 0
        return Number(frozenset([bool if name == "bool" else int]), low, low + size - 1)

    def number_of(self, x: Any) -> Number | None:
        """For a framework in which a tensor stands for a Python number whoever made it."""
        return None

    def common_shape(self, a: Shape, b: Shape) -> Shape | None:
        return a if a == b else None

    def cast(self, x: Any, type: Type) -> Any:
        raise NotImplementedError

    def zeros(self, type: Type) -> Any:
        raise NotImplementedError

    def copy(self, x: Any) -> Any:
        """An equal tensor that is another object."""
        raise NotImplementedError

    def scalar(self, x: Any) -> Any:
        return x.reshape(())

    def check(self, x: Any, holds: Any, error: StagingError) -> Any:
        """A copy of `x`, in a graph that raises `error` if it comes here and `holds` is false."""
        raise NotImplementedError

    def record(self, block: Flat, types: Sequence[Type]) -> Flat:
        """Trace `block` once, and return a function that repeats its operations.

        The types of a branch are known only when both sides have run. Running them again would
        take exponential time in nested branches.
        """
        raise NotImplementedError

    def cond(self, test: Any, then: Flat, otherwise: Flat) -> list[Any]:
        raise NotImplementedError

    def while_loop(self, step: Flat, state: list[Any], most_trips: int | None) -> list[Any]:
        """Repeat `step` for as long as `state[0]` holds."""
        raise NotImplementedError

    def length(self, x: Any) -> Any:
        return x.shape[0]

    def item(self, x: Any, index: Any) -> Any:
        return x[index]

    def operate(self, function: Callable[..., Any], *operands: Any) -> Any:
        """An operator, of which some operand is traced."""
        return function(*operands)

    def calculate(self, function: Callable[..., Any], *scalars: Any) -> Any:
        """An operator as Python means it, on tensors of one type. It gives a new tensor."""
        return function(*scalars)

    def call(self, function: Any, args: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
        """A call of a function that is not the user's."""
        return function(*args, **keywords)

    def settings(self) -> dict[str, Any]:
        """Its global state that no graph records, by name."""
        return {}

    def is_reachable(self, path: Path) -> bool:
        return True

    def memory_of(self, x: Any) -> Any:
        """For a tensor that can change in place, the tensor that it is a view of, or itself."""
        return None

    def version_of(self, x: Any) -> int:
        """How many times such a tensor has changed."""
        raise NotImplementedError
