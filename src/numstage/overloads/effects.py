"""Both sides of a traced branch run, once. So they must not print, read a clock or draw.

Conversion sees only the calls that the user writes. Python itself calls special methods, resumes
generators and runs libraries. So while a block is isolated, a profile function observes all that
runs: it refuses the primitives that every effect comes down to, and adds the globals of each
function to the block's snapshot.
"""

from __future__ import annotations

import builtins
import datetime
import functools
import io
import sys
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from types import FrameType, ModuleType
from typing import Any, NoReturn

import numpy as np

from ..collector import no_collections
from ..errors import Source
from .origins import Origin, module_origin
from .run import Isolation, run
from .snapshots import Snapshot

# What converted code may call of the standard library
_PURE_MODULES = frozenset(
    "builtins math cmath operator functools itertools collections copy dataclasses enum typing "  # noqa: SIM905
    "types numbers fractions decimal statistics string re abc contextlib bisect heapq inspect "
    "json struct textwrap".split()
)
_IMPURE_BUILTINS = (print, input, open, next, exec, breakpoint)

# The primitives that libraries and plain code may not call
_SYSTEM_MODULES = frozenset(
    "time posix nt _random _socket _posixsubprocess _winapi sqlite3 mmap syslog _uuid".split()  # noqa: SIM905
)
_QUERIES = (  # the starts of the names of those that only ask the system something
    *("fspath", "_path", "stat", "lstat", "listdir", "scandir", "readlink", "getcwd"),
    *("getpid", "getuid", "get_", "sched_get", "cpu_count", "sysconf", "uname"),
)
_CONTAINERS = frozenset([dict, list, set, str, tuple])
_CLOCKS = ("now", "utcnow", "today")
_OUTPUTS = ("write", "writelines", "truncate", "tofile")
_IN_MEMORY = (io.StringIO, io.BytesIO)  # which the snapshot compares
_SEEDINGS = ("manual_seed", "set_seed", "set_random_seed")  # which no framework puts in its graph
_UNASKED = ("warnings", "weakref")  # which act beside the program, and not for it


def refuse_if_impure(function: Any) -> None:
    """For a call that the user writes, what is not known to be pure counts as an effect."""
    module = _classes_or_module(function)[0]
    package = module.partition(".")[0]
    is_impure = package in sys.stdlib_module_names and package.lstrip("_") not in _PURE_MODULES
    is_listed = any(function is x for x in _IMPURE_BUILTINS)
    if is_impure or is_listed or module.startswith("numpy.random"):
        _refuse(f"`{getattr(function, '__name__', function)}`")


def _classes_or_module(function: Any) -> list[str]:
    """The module of a function, or those of the classes that a method may come from."""
    owner = getattr(function, "__self__", None)
    is_method = owner is not None and not isinstance(owner, ModuleType)
    definers = type(owner).__mro__ if is_method else [function]
    return [getattr(x, "__module__", None) or "builtins" for x in definers]


def _refuse(what: str, at: Source | None = None) -> NoReturn:
    run().refuse(
        f"{what} has an effect that cannot depend on a traced condition",
        "move it out of the branch or loop, or use the framework's own version",
        at=at,
    )


class Observer:
    """The profile function of one block. It sees every call, and so has to be quick."""

    def __init__(self, snapshot: Snapshot) -> None:
        self.snapshot = snapshot
        self.seen: set[int] = set()  # the code that has nothing more to add to the snapshot
        self.importing: FrameType | None = None  # A module's own start is no effect of the block.

    def notice(self, frame: FrameType, event: str, function: Any) -> None:
        if self.importing:
            if event == "return" and frame is self.importing:
                self.importing = None
        elif event == "call":
            if id(frame.f_code) not in self.seen:
                self._entered(frame)
        elif event == "c_call" and self._is_effect(function, frame):
            _blame(frame, function.__name__)

    def _entered(self, frame: FrameType) -> None:
        code, whose = frame.f_code, _origin(frame)
        if code is _write.__code__:
            _blame(frame, "write")
        elif whose is Origin.FRAMEWORK and code.co_name in _SEEDINGS:
            _refuse(f"`{code.co_name}`")
        elif code.co_name == "_find_and_load":
            self.importing = frame
        elif whose not in (Origin.USER, Origin.LIBRARY) or code.co_name == "<module>":
            self.seen.add(id(code))
        elif _calls_from_user(frame):
            self.seen.add(id(code))
            self.snapshot.take_globals(frame.f_globals, code.co_names, whose is Origin.USER)

    def _is_effect(self, function: Any, caller: FrameType) -> bool:
        owner, name = function.__self__, function.__name__
        if owner is builtins or type(owner) in _CONTAINERS:
            return function is print or function is input
        if function is open or function is warnings.warn:  # A library may load its own tables.
            return _origin(caller) is Origin.USER
        if isinstance(owner, io.IOBase | np.ndarray) and not isinstance(owner, _IN_MEMORY):
            is_older_file = isinstance(owner, io.IOBase) and owner in self.snapshot
            return name in _OUTPUTS or (name.startswith(("read", "seek")) and is_older_file)
        if isinstance(owner, type):
            return issubclass(owner, datetime.date) and name in _CLOCKS
        if name in _SEEDINGS:
            return True
        is_query = isinstance(owner, ModuleType) and name.startswith(_QUERIES)
        return not is_query and not _SYSTEM_MODULES.isdisjoint(_classes_or_module(function))


def _origin(frame: FrameType) -> Origin:
    module = frame.f_globals.get("__name__")
    return module_origin(module) if module else Origin.LIBRARY  # as after `exec`


def _calls_from_user(frame: FrameType | None) -> list[FrameType]:
    """The frames out to the user's nearest, or none if it did not ask for what they do."""
    frames = []
    while frame:
        frames.append(frame)
        whose, is_unasked = _origin(frame), frame.f_globals.get("__name__") in _UNASKED
        if whose is Origin.FRAMEWORK or is_unasked or frame.f_code.co_name == "__del__":
            break
        if whose is Origin.USER and frame.f_code.co_filename != "<string>":  # as by `dataclass`
            return frames
        frame = frame.f_back
    return []


def _blame(frame: FrameType, primitive: str) -> None:
    if frames := _calls_from_user(frame):
        *within, users = frames
        called = [x.f_code.co_name for x in within if _origin(x) is not Origin.OURS]
        what = f"`{primitive}`, within `{called[-1]}`," if called else f"`{primitive}`"
        _refuse(what, Source(users.f_code.co_filename, users.f_lineno, users.f_code.co_name))


def _write(write: Callable[[str], int], text: str) -> int:
    return write(text)


@contextmanager
def _heard(stream: Any) -> Iterator[None]:
    """A call from C to C, as by `partial(print)`, has no event unless Python code is in between."""
    own = getattr(stream, "__dict__", None)
    if own is None or "write" in own:
        yield
        return
    own["write"] = functools.partial(_write, stream.write)
    try:
        yield
    finally:
        own.pop("write", None)


@contextmanager
def _profiling(function: Any) -> Iterator[None]:
    outer: Any = sys.getprofile()
    sys.setprofile(function)
    try:
        yield
    finally:
        if outer is None or callable(outer):
            sys.setprofile(outer)
        else:  # `cProfile`, before Python 3.12
            outer.enable()


@contextmanager
def isolated(scope: Isolation) -> Iterator[None]:
    """Run a block in a scope, and refuse all that it does which the scope cannot undo."""
    snapshot = scope.snapshot
    snapshot.take(np.random.rand.__self__, "np.random")  # type: ignore[attr-defined]
    snapshot.take_settings(run().framework.settings)
    with _heard(sys.stdout), _heard(sys.stderr):
        # A collection runs callbacks and finalisers, which the block did not ask for.
        with scope, no_collections(), _profiling(Observer(snapshot).notice):
            yield
        changed = snapshot.changed()
    if changed:
        run().refuse(
            f"`{changed}` changes under a traced condition, in a way that cannot be undone",
            "move the change out of the branch or loop, or keep the value in a local variable",
        )


@contextmanager
def unobserved() -> Iterator[None]:
    """For work that runs none of the user's code, and would be several times slower."""
    with _profiling(None):
        yield
