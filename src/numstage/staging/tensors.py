"""The stand-in for another framework's tensor, and how staging asks that framework what it means.

The answers are in `numstage.frameworks`, which is loaded when staging first meets a framework.
"""

from __future__ import annotations

import importlib
import operator
import types
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, ClassVar

import numpy as np

from .. import library, ops
from ..graph import Value, emit
from ..graph.interface import Path, Recipe
from ..library import Kind, Traced
from ..library.creation import asarray
from .state import Compound, Either, stager

FRAMEWORKS = ("torch", "tensorflow")


class Tensor(Compound):
    """An array under a framework's rules. A detached one shares memory, but passes no gradient."""

    framework: ClassVar[str]
    plain_type: ClassVar[type]

    def __init__(self, array: Any, is_detached: Any = False) -> None:
        self.array, self.is_detached = asarray(array), is_detached

    def parts(self) -> tuple[Any, ...]:
        return self.array, self.is_detached

    def real_parts(self) -> tuple[Any, ...]:
        """What `realise` needs."""
        return self.array, self.is_detached

    @classmethod
    def from_parts(cls, parts: Iterable[Any]) -> Any:
        """Where the paths give unlike arrays, there is a tensor for each."""
        array, is_detached, *others = parts
        if isinstance(array, Either):
            return Either(array.tag, {k: cls(x, is_detached) for k, x in array.by_tag.items()})
        return cls(array, is_detached, *others)

    @property
    def dialect(self) -> Dialect:
        return dialect(self.framework)

    @property
    def original(self) -> tuple[Any, Path] | None:
        """The caller's own tensor and its place, if this is one."""
        found = self.dialect.originals.get(self.array.value)
        return found if self.is_detached is False else None

    @property
    def python_type(self) -> type:  # type: ignore[override]
        return type(self.original[0]) if self.original else self.plain_type

    def read(self) -> Traced:
        """The contents, as a derivative is to see them."""
        if self.is_detached is False:
            return self.array
        fixed: Any = without_gradient(self.array)
        if self.is_detached is not True:  # It depends on the path taken.
            fixed = np.where(self.is_detached, fixed, self.array)
        return fixed

    def __index__(self) -> int:
        return operator.index(as_index(self))

    def __iter__(self) -> Iterator[Any]:
        count = library.size(self.dialect.call(len, (self,), {}))
        positions = range(library.operands.concrete(count, "this length"))
        return iter([self.dialect.row(self, k) for k in positions])


class Lengths(tuple[Any, ...]):
    """A tensor's shape, whose real class could not hold run-time values."""

    real_type: ClassVar[type]

    @classmethod
    def _realise(cls, *lengths: int) -> Any:
        return cls.real_type(lengths)

    def __getitem__(self, index: Any) -> Any:
        found = super().__getitem__(index)
        return type(self)(found) if isinstance(index, slice) else found

    def __add__(self, other: Any) -> Any:
        return type(self)(super().__add__(other))

    def __radd__(self, other: Any) -> Any:
        return type(self)(tuple.__add__(other, self))


def without_gradient(x: Traced) -> Traced:
    if x.dtype.kind not in "fc":
        return x
    return Traced(emit(ops.Stop(x.value)), Kind.ARRAY, library.operands.layout_after(x))


def memory_behind(contents: Value) -> Value:
    """The array that `Tensor.read` gave these contents of."""
    match contents:
        case ops.Stop(array) | ops.Map("where", (_, ops.Stop(array), _)):
            return array
    return contents


def array_of(x: Any) -> Any:
    return x.read() if isinstance(x, Tensor) else x


def as_index(x: Any) -> Any:
    return x.dialect.call(operator.index, (x,), {}) if isinstance(x, Tensor) else x


class Dialect:
    """One framework, during one staging."""

    tensor: ClassVar[type[Tensor]]

    def __init__(self) -> None:
        self.originals: dict[Any, tuple[Any, Path]] = {}  # by the graph's value for each

    def adopt(self, obj: Any, path: Path) -> Any:
        """The staged form of one of its objects, or NotImplemented if it is like any other."""
        raise NotImplementedError

    def call(self, function: Any, args: Sequence[Any], keywords: Mapping[str, Any]) -> Any:
        """Stage a call, or give NotImplemented to have the function's source staged."""
        raise NotImplementedError

    def attribute(self, x: Tensor, name: str) -> Any:
        raise NotImplementedError

    def row(self, x: Tensor, position: Any) -> Any:
        """What a loop over a tensor gets, at a position that is in range."""
        return self.call(operator.getitem, (x, position), {})

    def finish(self, result: Recipe, packing: Any) -> Recipe:
        """The recipe for the call's result, with whatever the framework must be told of it."""
        return result


def dialect(framework: str) -> Dialect:
    known = stager().dialects
    if framework not in known:
        known[framework] = importlib.import_module(f"numstage.frameworks.{framework}").DIALECT()
    return known[framework]


def framework_of(x: Any) -> str | None:
    """The framework that defines this function or module, or a base of this object's class."""
    if isinstance(x, types.FunctionType):
        modules = [x.__globals__.get("__name__")]
    elif isinstance(x, types.ModuleType):
        modules = [x.__name__]
    elif isinstance(x, types.BuiltinFunctionType | types.MethodDescriptorType):
        modules = [getattr(x, "__objclass__", x).__module__]
    else:
        modules = [cls.__module__ for cls in (x if isinstance(x, type) else type(x)).__mro__]
    packages = (str(module).partition(".")[0] for module in modules)
    return next((package for package in packages if package in FRAMEWORKS), None)


def dialect_among(operands: Sequence[Any]) -> Dialect | None:
    return next((x.dialect for x in operands if isinstance(x, Tensor)), None)
