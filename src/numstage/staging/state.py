"""Mutable state during staging.

Variables, attributes and the contents of containers all live in slots, and every change goes into
the journal of `conversion.journal`. So a branch or loop learns what state it carries by running,
and a failed attempt is undone. The user's real objects are never touched.
"""

from __future__ import annotations

import inspect
import types
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TYPE_CHECKING, Any, NoReturn

import numpy as np

from ..clock import now
from ..conversion import is_converted, journal
from ..conversion.journal import ALWAYS, Slot
from ..conversion.runtime import Box
from ..errors import StagingError
from ..graph import Size, Value, sizes
from ..library import PYTHON_NUMBERS, Traced
from ..library.operands import NeedsConcrete, refuse_unless

if TYPE_CHECKING:
    from .stager import Stager

_EMPTY_CELL = types.CellType()
_current: ContextVar[Stager] = ContextVar("stager")


def stager() -> Stager:
    return _current.get()


@contextmanager
def staging(active: Stager) -> Iterator[None]:
    token = _current.set(active)
    try:
        with Scope():
            yield
    finally:
        _current.reset(token)


def refuse(what: str, hint: str = "move it out of the compiled function") -> NoReturn:
    raise StagingError(f"{what} is not supported", hint=hint)


def type_of(x: Any) -> type:
    """The type that Python would see."""
    is_staged = isinstance(x, (Traced, StandIn, frozenset))
    return getattr(x, "python_type", type(x)) if is_staged else type(x)


def takes(function: Callable[..., Any], args: Sequence[Any], keywords: Mapping[str, Any]) -> bool:
    try:
        inspect.signature(function).bind(*args, **keywords)
    except TypeError:
        return False
    return True


class StartOver(BaseException):
    """Staging has learnt something that it needed to know earlier."""


class Lazy:
    """Outside state that has not been read, and so needs no guard yet."""

    def force(self) -> Any:
        raise NotImplementedError


def forced(x: Any) -> Any:
    return x.force() if isinstance(x, Lazy) else x


class Scope(journal.Scope):
    """One attempt at staging a region."""

    def __init__(self, is_loop: bool = False) -> None:
        super().__init__()
        self.is_loop = is_loop
        self.visiting: set[int] = set()  # the containers being described, to notice a cycle

    def made(self, values: Iterable[Value]) -> bool:
        """Whether any of these values is defined inside the region."""
        top_level = stager().outside.values
        return any(x.number > self.start and x not in top_level for x in values)


class StandIn:
    """An object of ours in the place of one of the user's. It never passes for concrete."""

    __slots__ = ()
    python_type: type

    # NumPy's scalars defer to an operand that has this.
    __array_ufunc__ = None

    def _unsupported(self, *args: Any) -> Any:
        refuse(f"this use of a {self.python_type.__name__}")

    # Python has an answer to these for any object, or an error that does not name the class.
    def __bool__(self) -> bool:
        return self._unsupported()

    def __index__(self) -> int:
        return self._unsupported()

    def __repr__(self) -> str:
        return self._unsupported()

    def __format__(self, spec: str) -> str:
        return self._unsupported()


class Lost(StandIn):
    """What is left of something that cannot leave the region that made it."""

    @staticmethod
    def refusal(name: str = "this value") -> StagingError:
        return StagingError(
            f"{name} was made inside a compiled loop or branch, and cannot be used outside it",
            hint="make it beforehand, or keep only arrays, numbers and containers of them",
        )

    @property
    def python_type(self) -> type:  # type: ignore[override]
        raise self.refusal()


class Either(StandIn):
    """One of several unlike values, told apart by a tag. Using it takes a branch for each."""

    def __init__(self, tag: Size, choices: dict[int, Any] | Sequence[Any]) -> None:
        self.tag = tag
        self.by_tag = choices if isinstance(choices, dict) else dict(enumerate(choices))

    @property
    def choices(self) -> list[Any]:
        return list(self.by_tag.values())

    @property
    def python_type(self) -> type:  # type: ignore[override]
        refuse("this use of a value whose type depends on the path taken", "give it one type")

    def split(self, use: Callable[[Any], Any], promotes: bool = False) -> Any:
        """Numbers of unlike dtypes stay apart unless it `promotes` them, as a variable does.

        Or the sum of some collected integers would be a float, since an empty list gives floats.
        """

        def attempt(choice: Any) -> Any:
            try:
                return use(choice) if promotes else _labelled(use(choice))
            except StagingError as error:
                # An earlier `is None` has most likely ruled this path out, so the run refuses it.
                if choice is None and not isinstance(error, NeedsConcrete):
                    refuse_unless(0, "this use of None is not supported", "test it with `is None`")
                raise

        def chain(cases: Iterator[tuple[int, Any]], left: int) -> Any:
            tag, choice = next(cases)
            if left == 1:
                return attempt(choice)
            holds = sizes.equal(self.tag, tag)
            return stager().control.branch(
                holds, lambda: attempt(choice), lambda: chain(cases, left - 1)
            )

        return _unlabelled(chain(iter(self.by_tag.items()), len(self.by_tag)))

    def __iter__(self) -> Iterator[Any]:
        items = self.split(lambda choice: stager().call(tuple, (choice,), {}))
        return self._unsupported() if isinstance(items, Either) else iter(items)

    # Python asks for these two itself, to unpack `**x`.
    def keys(self) -> tuple[Any, ...]:
        keys = self.split(lambda x: tuple(x.keys()) if type_of(x) is dict else self._unsupported())
        if isinstance(keys, Either) or any(isinstance(key, (Either, Traced)) for key in keys):
            refuse(
                "unpacking a dict with different keys on different paths", "give it the same keys"
            )
        return keys

    def __getitem__(self, key: Any) -> Any:
        return self.split(lambda choice: choice[key])


def _labelled(x: Any) -> Any:
    """Dicts with different keys do not join."""
    cls = x.python_type if isinstance(x, Traced) else type(x)
    is_number = cls in PYTHON_NUMBERS or issubclass(cls, np.number | np.bool_)
    return {np.dtype(cls): x} if is_number else x


def _unlabelled(x: Any) -> Any:
    if isinstance(x, Either):
        return Either(x.tag, {tag: _unlabelled(choice) for tag, choice in x.by_tag.items()})
    return next(iter(x.values())) if type(x) is dict else x


def on_each(x: Any, use: Callable[[Any], Any]) -> Any:
    return x.split(use) if isinstance(x, Either) else use(x)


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
        """The real object, from real parts. On a path not taken they are blank: zero or empty."""
        raise NotImplementedError


class Mutable(StandIn):
    """A stand-in with an identity, whose contents are in slots."""

    origins: frozenset[Hashable] = frozenset()  # the places in the code that may have made it
    identity: Value | None = None  # see `Stager.identify`

    def __init__(self, handle: Any = None) -> None:
        self.born = now() if handle is None else ALWAYS
        # The real object, if there is one, which each change must then reach too.
        self.real = Slot("a container that Python also holds", handle, self.born)
        self.is_copy = False  # it may share its identity with another, so it must not change

    def refuse_if_copy(self) -> None:
        if self.is_copy:
            raise StagingError(
                f"cannot change this {self.python_type.__name__}: it is being differentiated by, "
                "is in a list that grows at run time, or has left a loop or branch under two names",
                hint="use an array, or finish it before storing it",
            )

    def contents(self) -> Any:
        return None

    @classmethod
    def from_contents(cls, python_type: type, contents: Any) -> Mutable:
        raise NotImplementedError


def held_by(x: Any) -> Iterable[Any]:
    """The staged values and slots that can be reached through `x`."""
    match x:
        case Mutable():
            return [x.contents()]
        case Compound():
            return x.parts()
        case Either():
            return x.choices
        case tuple():
            return x
        case dict():
            return x.values()
        case Slot():
            return [x.value]
        case types.MethodType():
            return [x.__self__]
        case types.FunctionType() if is_converted(x):
            cells = (cell.cell_contents for cell in x.__closure__ or () if cell != _EMPTY_CELL)
            return [
                *(box.variable if isinstance(box, Box) else box for box in cells),
                x.__defaults__,
                x.__kwdefaults__,
            ]
    return ()
