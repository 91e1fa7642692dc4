"""Mutable state during staging.

Variables, attributes and the contents of containers all live in slots, and every change goes into
a journal. So a branch or loop learns what state it carries by running, whoever's code made the
change, and a failed attempt is undone. The user's real objects are never touched.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TYPE_CHECKING, Any, NoReturn

from ..errors import StagingError
from ..graph import Value, sizes
from ..graph.interface import MISSING
from ..library import Traced

if TYPE_CHECKING:
    from .stager import Stager

ALWAYS = -1  # the birth of whatever was there before the call
_current: ContextVar[Stager] = ContextVar("stager")


def stager() -> Stager:
    return _current.get()


@contextmanager
def staging(active: Stager) -> Iterator[None]:
    token = _current.set(active)
    try:
        yield
    finally:
        _current.reset(token)


def refuse(what: str, hint: str = "move it out of the compiled function") -> NoReturn:
    raise StagingError(f"{what} is not supported", hint=hint)


def type_of(x: Any) -> type:
    """The type that Python would see."""
    is_staged = isinstance(x, (Traced, StandIn, frozenset))
    return getattr(x, "python_type", type(x)) if is_staged else type(x)


def now() -> int:
    """A moment, on the clock that also numbers the graph's values."""
    return sizes.Symbol().number


class Lazy:
    """Outside state that has not been read, and so needs no guard yet."""

    def force(self) -> Any:
        raise NotImplementedError


def forced(x: Any) -> Any:
    return x.force() if isinstance(x, Lazy) else x


class Slot:
    __slots__ = ("born", "name", "value")

    def __init__(self, name: str, value: Any = MISSING, born: int | None = None) -> None:
        self.name, self.value = name, value
        self.born = now() if born is None else born

    def set(self, value: Any) -> None:
        scope = stager().scope
        if self.born < scope.start:
            scope.before.setdefault(self, self.value)
        self.value = value


class Scope:
    """One attempt at staging a region."""

    def __init__(self, is_loop: bool = False) -> None:
        self.start, self.is_loop = now(), is_loop
        self.before: dict[Slot, Any] = {}  # the older slots that it changed, and what they held
        self.visiting: set[int] = set()  # the containers being described, to notice a cycle

    def made(self, values: Iterable[Value]) -> bool:
        """Whether any of these values is defined inside the region."""
        top_level = stager().outside.values
        return any(x.number > self.start and x not in top_level for x in values)

    def undo(self) -> dict[Slot, Any]:
        """Put the older slots back, and return what the attempt had left in them."""
        changes = {slot: slot.value for slot in self.before}
        for slot, value in self.before.items():
            slot.value = value
        self.before = {}
        return changes


class StandIn:
    """An object of ours in the place of one of the user's. It never passes for concrete."""

    __slots__ = ()
    python_type: type

    # NumPy's scalars defer to an operand that has this.
    __array_ufunc__ = None


class Compound(StandIn):
    """An immutable stand-in that is nothing but its parts."""

    __slots__ = ()

    def parts(self) -> tuple[Any, ...]:
        raise NotImplementedError

    @classmethod
    def from_parts(cls, parts: Iterable[Any]) -> Any:
        return cls(*parts)

    @staticmethod
    def realise(*parts: Any) -> Any:
        """The real object, from real parts."""
        raise NotImplementedError


class Mutable(StandIn):
    """A stand-in with an identity, whose contents are in slots."""

    def __init__(self, handle: Any = None) -> None:
        self.born = now() if handle is None else ALWAYS
        # The real object, if there is one, which each change must then reach too.
        self.real = Slot("a container that Python also holds", handle, self.born)
        self.is_copy = False  # it may share its identity with another, so it must not change

    def refuse_if_copy(self) -> None:
        if self.is_copy:
            raise StagingError(
                f"cannot change this {self.python_type.__name__}: it is in a list that grows at "
                "run time, or has left a loop or branch under two names",
                hint="use an array, or finish it before storing it",
            )

    def contents(self) -> Any:
        raise NotImplementedError

    @classmethod
    def from_contents(cls, python_type: type, contents: Any) -> Mutable:
        raise NotImplementedError
