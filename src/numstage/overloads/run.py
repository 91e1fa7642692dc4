"""One call of a converted function: its variables, the path it is on, and what it has refused."""

from __future__ import annotations

import functools
import sys
import traceback
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from contextvars import ContextVar
from typing import Any, NoReturn
from weakref import WeakSet

from ..conversion.journal import UNBOUND, Scope, Slot, current_scope
from ..conversion.jumps import RESULT
from ..errors import Source, StagingError
from .framework import Framework, Number, Path, Type
from .objects import Contents, are_same, contents, reachable
from .snapshots import Snapshot

AsNumbers = Callable[[type], AbstractContextManager[None]]
_current: ContextVar[Run | None] = ContextVar("run", default=None)
current_run = _current.get


class Variable(Slot):
    """A local variable. Unlike a plain slot, it can be referred to weakly."""


class Isolation(Scope):
    """A side of a traced branch, or a trip of a traced loop."""

    def __init__(self) -> None:
        super().__init__()
        self.older: dict[int, Any] = {}  # the objects that it has reached and did not make
        self.snapshot = Snapshot()

    def changed(self) -> dict[Slot, Any]:
        """`changes`, without the objects that it only looked at."""
        return {
            slot: value
            for slot, value in self.changes.items()
            if not (isinstance(slot, Contents) and are_same(value, slot.value))
        }


class Run:
    def __init__(self, framework: Framework, arguments: Any, as_numbers: AsNumbers) -> None:
        self.framework, self.arguments, self.as_numbers = framework, arguments, as_numbers
        self.variables: WeakSet[Variable] = WeakSet()
        self.outside: dict[int, Any] = {}  # the values of the globals that it has read
        self.path: list[tuple[Any, bool]] = []
        self.refusal: StagingError | None = None
        self.frozen: dict[int | None, tuple[Callable[[], bool], StagingError]] = {}
        self.merged: dict[int, tuple[Any, Number | None]] = {}  # tensors, and what they stand for
        self.spent: dict[int, tuple[Any, StagingError]] = {}  # iterators that we ran on too far
        self.failures: list[StagingError] = []  # what its checks raise, if the graph cannot hold it
        self.has_effects = False  # whether a traced block has one of the framework's
        self.number_classes: set[type] = set()  # of the tensors that stand for Python's numbers
        self.until_the_end = ExitStack()

    @functools.cached_property
    def float_type(self) -> Type:
        """That of Python's floats: the framework's default, unless every argument's is wider."""
        framework = self.framework
        default = framework.type_of(0.0)
        tensors = filter(framework.is_tensor, reachable([self.arguments], framework.is_tensor))
        types = [Type(framework.type_of(x).dtype, is_weak=True) for x in tensors]
        floats = {x for x in types if framework.room_in(x) == framework.room_in(default)}
        return framework.promote(default, *floats) if len(floats) == 1 else default

    @contextmanager
    def active(self) -> Iterator[None]:
        token = _current.set(self)
        try:
            with self.until_the_end:
                yield
            self.check_frozen()
        except Exception as error:
            self.refuse_if_for_a_value(error)
            raise
        finally:
            _current.reset(token)
        if self.refusal:  # The user's `except` has caught what Python would never have raised.
            raise self.refusal

    def note_number_class(self, cls: type) -> None:
        if cls not in self.number_classes:
            self.number_classes.add(cls)
            self.until_the_end.enter_context(self.as_numbers(cls))

    def refuse(
        self, reason: str, hint: str = "", cause: Exception | None = None, at: Source | None = None
    ) -> NoReturn:
        self.fail(StagingError(reason, hint, at or locate(cause)), cause)

    def fail(self, error: StagingError, cause: Exception | None = None) -> NoReturn:
        self.refusal = self.refusal or error
        raise self.refusal from cause

    def refuse_if_for_a_value(self, error: Exception) -> None:
        """Python would not have raised an error that comes of asking a tracer for its contents."""
        summary = f"{type(error).__name__}: {error}".partition("\n")[0]
        _, number = self.merged.get(id(getattr(error, "obj", None)), (None, None))
        is_for_a_value = number or self.framework.wants_value.search(summary)
        if is_for_a_value and not isinstance(error, StagingError):
            self.refuse("this needs a concrete value, but has a traced one", summary, error)

    def watch(self, value: Any, name: str, slot: Slot | None = None) -> None:
        """Journal the objects within a value, in each scope that has it from outside."""
        scope = current_scope()
        while isinstance(scope, Isolation):
            if slot and (slot.born > scope.start or slot in scope.before):
                return
            self._watch_in(scope, value, name)
            scope = scope.outer

    def watch_here(self, value: Any, name: str) -> None:
        """Journal the objects within a value that is handed to the current scope."""
        if isinstance(scope := current_scope(), Isolation):
            self._watch_in(scope, value, name)

    def _watch_in(self, scope: Isolation, value: Any, name: str) -> None:
        def stops(x: Any) -> bool:
            if id(x) in scope.older or self.framework.is_tensor(x):
                return True
            if (held := contents(x)) is not None:
                scope.older[id(x)], scope.before[Contents(x, name)] = x, held
            elif isinstance(x, Iterator):
                scope.older[id(x)] = x
            return False

        for _ in reachable([value], stops):
            pass
        scope.snapshot.take(value, name)

    def refuse_older_iterator(self, x: Any) -> None:
        """The journal cannot put back what an iterator has given."""
        if id(x) in self.spent:
            self.fail(self.spent[id(x)][1])
        scope = current_scope()
        if isinstance(x, Iterator) and isinstance(scope, Isolation) and id(x) in scope.older:
            self.refuse("advancing an iterator cannot depend on a traced condition", "use a list")

    def identity(self, x: Any) -> int | None:
        """What is equal for two things if a change to one shows in the other."""
        if self.framework.is_tensor(x):
            _, number = self.merged.get(id(x), (x, None))
            memory = None if number else self.framework.memory_of(x)
            return None if memory is None else id(memory)
        return None if contents(x) is None else id(x)

    def references(self) -> Iterator[Any]:
        """All that the program or its caller can still reach, once for each reference."""
        values = (x.value for x in self.variables if x.value is not UNBOUND)
        roots = [self.arguments, *self.outside.values(), *values]
        return reachable(roots, self.framework.is_tensor)

    def freeze(self, objects: Iterable[Any], name: str) -> None:
        """Refuse any later change to these: on some paths they are one object, and here several."""
        error = StagingError(
            f"which object {name} is depends on a traced condition, and one of them changes later",
            "change the original on each path, or assign a copy",
            locate(),
        )
        for x in objects:
            self.frozen.setdefault(self.identity(x), (self._is_unchanged(x), error))

    def _is_unchanged(self, x: Any) -> Callable[[], bool]:
        if self.framework.is_tensor(x):
            version = self.framework.version_of(x)
            return lambda: self.framework.version_of(x) == version
        held = contents(x)
        return lambda: are_same(held, contents(x))

    def check_frozen(self) -> None:
        for is_unchanged, error in self.frozen.values():
            if not is_unchanged():
                self.fail(error)


def run() -> Run:
    if (active := current_run()) is None:
        reason = "this code tests a traced value after the converted function has returned"
        raise StagingError(reason, "pass this inner function to `convert` by itself", locate())
    return active


def refuse_if_handling(error: BaseException | None) -> None:
    """The user's code must not take a tracer's error for one of Python's."""
    if (active := current_run()) and isinstance(error, Exception):
        active.refuse_if_for_a_value(error)


def decided(x: Any, path: Path) -> bool | None:
    """The truth of a boolean, or of a traced value that a branch on this path has tested."""
    return x if isinstance(x, bool) else next((holds for test, holds in path if test is x), None)


def title(slot: Slot) -> str:
    """What the user calls a slot."""
    if slot.name == RESULT:
        return "the result"
    return f"`{slot.name}`" if slot.name else "this expression"


def is_isolated() -> bool:
    """Whether the code that is running may not be the code that Python would run."""
    return isinstance(current_scope(), Isolation)


def locate(error: BaseException | None = None) -> Source | None:
    """The innermost line of converted code that raised, or else that is running."""
    raised = list(traceback.walk_tb(error.__traceback__)) if error else []
    for frame, line in [*reversed(raised), *traceback.walk_stack(sys._getframe())]:
        code = frame.f_code
        if "_ns" in code.co_freevars or any(name[0] == "$" for name in code.co_freevars):
            return Source(code.co_filename, line, code.co_name)
    return None
