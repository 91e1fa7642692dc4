"""How a graph meets Python: where its inputs come from, and what its results are made into.

Staging writes this down, and the call entry carries it out natively.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import field
from typing import Any, Literal, NamedTuple

from ..structs import Struct
from .values import Param

MISSING: Any = type("Missing", (), {"__repr__": lambda self: "<unbound>"})()
SMALL = 2**31  # Below this, a product of two sizes needs no check for overflow.


class Fixed:
    """An object as a key, by its identity."""

    def __init__(self, obj: Any) -> None:
        self.obj = obj

    def __hash__(self) -> int:
        return id(self.obj)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Fixed) and self.obj is other.obj


class Path(NamedTuple):
    """The way to an object at each call. It may lead to nothing, which counts as `MISSING`."""

    step: Literal["argument", "fixed", "attribute", "entry", "item", "apply"]
    key: Any
    parent: Path | None = None

    @staticmethod
    def to(obj: Any) -> Path:
        return Path("fixed", Fixed(obj))

    def attribute(self, name: str) -> Path:
        return Path("attribute", name, self)

    def entry(self, key: Any) -> Path:
        return Path("entry", key, self)

    def at(self, position: int) -> Path:
        return Path("item", position, self)

    def apply(self, function: Callable[[Any], Any]) -> Path:
        return Path("apply", function, self)

    @property
    def is_from_argument(self) -> bool:
        return self.step == "argument" if self.parent is None else self.parent.is_from_argument


class Guard(NamedTuple):
    """What must be true of the object at a path.

    is, equals    it is `expected`, or is equal to it and of its type
    type, length  it has that exact type, or that length
    same, other   it is, or is not, the object at the path `expected`
    """

    path: Path
    test: Literal["is", "equals", "type", "length", "same", "other"]
    expected: Any


class Input(Struct):
    """An object that is passed to the graph: an array with its sizes, a number, or a handle."""

    path: Path
    param: Param
    sizes: list[Param] = field(default_factory=list)
    is_python: bool = False


class Recipe(Struct):
    """How to make a Python object from the values that a graph gives."""

    def build(self, values: Sequence[Any], made: dict[int, Any]) -> Any:
        raise NotImplementedError


class Boxed(Recipe):
    position: int
    kind: Literal["python", "scalar", "array", "object"]

    def build(self, values: Sequence[Any], made: dict[int, Any]) -> Any:
        value = values[self.position]
        return value.item() if self.kind == "python" else value


class Literally(Recipe):
    obj: Any

    def build(self, values: Sequence[Any], made: dict[int, Any]) -> Any:
        return self.obj


class Applied(Recipe):
    """`function(*parts)`, made once however many recipes share it."""

    function: Callable[..., Any]
    parts: Sequence[Recipe]

    def build(self, values: Sequence[Any], made: dict[int, Any]) -> Any:
        if id(self) not in made:
            made[id(self)] = self.function(*(part.build(values, made) for part in self.parts))
        return made[id(self)]


def make_tuple(*items: Any) -> tuple[Any, ...]:
    return items


class Interface(Struct):
    count: int  # of arguments, those passed by keyword included
    keywords: tuple[str, ...]
    steps: list[Guard | Input]  # in order, so that a parent is checked before its children
    result: Recipe

    @property
    def inputs(self) -> list[Input]:
        return [step for step in self.steps if isinstance(step, Input)]
