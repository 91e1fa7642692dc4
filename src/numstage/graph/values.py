"""Types, and the values that belong to no node."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple, Self, TypeAlias

import numpy as np

from . import sizes
from .sizes import Size

DType: TypeAlias = np.dtype[Any]
Shape: TypeAlias = tuple[Size, ...]
BOOL: DType = np.dtype(bool)
INT: DType = np.dtype(np.int64)
OBJECT: DType = np.dtype(object)


class Type(NamedTuple):
    """An array, or with `nesting` a list (of lists) of them.

    A list's type gives only the number of its items' axes, since their sizes may differ. A Python
    object that compiled code merely hands back to Python is a scalar of dtype `OBJECT`.
    """

    dtype: DType
    shape: Shape = ()
    is_reference: bool = False
    nesting: int = 0

    @property
    def is_scalar(self) -> bool:
        return not (self.shape or self.is_reference or self.nesting)


class Value(sizes.Symbol):
    """An SSA value. An integer or boolean scalar can stand in a size."""

    type: Type
    name = ""  # the user's, for printing

    @property
    def dtype(self) -> DType:
        return self.type.dtype

    @property
    def shape(self) -> Shape:
        return self.type.shape

    @property
    def ndim(self) -> int:
        return len(self.type.shape)

    def duplicate(self) -> Self:
        """A new value with the same attributes."""
        twin = object.__new__(type(self))
        twin.__dict__.update(self.__dict__)
        Value.__init__(twin)
        return twin

    def bounds(self) -> tuple[Sequence[Size], Sequence[Size]]:
        kind, bits = self.dtype.kind, 8 * self.dtype.itemsize
        if kind == "b":
            return [0], [1]
        if kind == "u":
            return [0], [2**bits - 1]
        return [-(2 ** (bits - 1))], [2 ** (bits - 1) - 1]


class Param(Value):
    """What a region receives, or what a branch or loop gives back."""

    def __init__(
        self, type: Type, name: str = "", low: Size | None = None, high: Size | None = None
    ) -> None:
        super().__init__()
        self.type, self.name, self.low, self.high = type, name, low, high

    def narrow(self, low: Size | None, high: Size | None) -> None:
        self.low, self.high = low, high
        for cached in ("interval", "rank"):
            vars(self).pop(cached, None)

    def twin(self, type: Type) -> Param:
        """Another parameter like this one."""
        twin = self.duplicate()
        twin.type = type
        return twin

    def bounds(self) -> tuple[Sequence[Size], Sequence[Size]]:
        lower, upper = super().bounds()
        lower = lower if self.low is None else [self.low]
        return lower, upper if self.high is None else [self.high]


class Argument(Param):
    """An array that the caller passes."""

    def __init__(self, type: Type, name: str, is_contiguous: bool, is_writeable: bool) -> None:
        super().__init__(type, name)
        self.is_contiguous, self.is_writeable = is_contiguous, is_writeable
        self.is_by_columns = False  # contiguous in Fortran order, and only so
        self.is_distinct = is_contiguous  # No two of its elements lie in one place.


class Constant(Value):
    """A number or array that is known at compile time. Equal constants are equal values."""

    def __init__(self, data: np.ndarray) -> None:
        super().__init__()
        self.data, self.type = data, Type(data.dtype, data.shape)
        self._key = (self.type, data.tobytes())

    def __hash__(self) -> int:
        return hash(self._key)

    def __eq__(self, other: object) -> bool:
        return type(other) is Constant and self._key == other._key

    @property
    def symbols(self) -> frozenset[Any]:
        return frozenset()


class Computed(Value):
    """A size used as an int64 scalar, or a condition used as a boolean one."""

    def __init__(self, size: sizes.Polynomial, dtype: DType) -> None:
        super().__init__()
        self.size, self.type = size, Type(dtype)

    def __hash__(self) -> int:
        return hash(self.size)

    def __eq__(self, other: object) -> bool:
        return type(other) is Computed and (self.size, self.type) == (other.size, other.type)

    @property
    def symbols(self) -> frozenset[Any]:
        return self.size.symbols


def constant(data: Any, dtype: DType | None = None) -> Constant:
    return Constant(np.array(data, dtype, order="C"))


def from_size(size: Size, dtype: DType = INT) -> Value:
    if isinstance(size, int):
        # An unreachable size may be out of range once its symbols are known.
        return constant((size - sizes.INT_MIN) % 2**64 + sizes.INT_MIN, dtype)
    atom = sizes.lone_atom(size)
    return atom if isinstance(atom, Value) and atom.dtype == dtype else Computed(size, dtype)


def as_size(value: Value) -> Size:
    """An integer or boolean scalar as a size. It must fit int64."""
    if isinstance(value, Constant):
        return int(value.data)
    return value.size if isinstance(value, Computed) else value.as_polynomial
