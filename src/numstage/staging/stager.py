"""`stage`, and the hooks through which converted code records a graph."""

from __future__ import annotations

import inspect
import itertools
import os
import sys
import traceback
from collections.abc import Callable, Hashable, Mapping, Sequence
from contextlib import suppress
from dataclasses import field
from functools import cached_property
from types import FrameType, FunctionType
from typing import Any

from .. import ops
from ..conversion import defaults, room_to_recurse
from ..conversion.journal import current_scope
from ..errors import NotDifferentiable, Source, StagingError
from ..graph import (
    INT,
    Builder,
    Facts,
    Graph,
    InvalidGraph,
    Size,
    Type,
    Value,
    as_size,
    building,
    emit,
    from_size,
    sizes,
    verify,
)
from ..graph.interface import Interface, Literally, Path, Recipe
from ..library import Unreachable
from ..library.operands import LONGEST
from ..structs import Struct
from . import (
    builtins,
    callbacks,
    callers,
    calls,
    contexts,
    data,
    draws,
    exceptions,
    formatting,
    logic,
    operators,
    prelude,
    statements,
    variables,
)
from .attributes import Attributes
from .control import Control
from .forms import Form
from .outside import History, Outside
from .promotion import Promotion, with_promotion
from .state import Lazy, Mutable, Slot, StartOver, stager, staging
from .storage import Shared
from .tensors import Dialect, framework_of
from .watching import Watch

_LIBRARIES = (os.path.dirname(os.__file__), "<frozen")
_MOST_STARTS = 64  # Each list that is shared or read late asks for one or two.


class Lessons(Struct):
    """What staging has to know before it can learn it, and so starts over for."""

    promotion: Promotion
    shared: dict[Hashable, Form | None] = field(default_factory=dict)  # see `storage.Shared`
    opened: set[Path] = field(default_factory=set)  # see `lists.Unopened`
    identified: set[Hashable] = field(default_factory=set)  # see `Stager.identify`
    stacklevel: int = 0  # how many of its callers a recursion passes down


class Staged(Struct):
    graph: Graph
    interface: Interface


def stage(
    function: Any,
    args: Sequence[Any],
    keywords: Mapping[str, Any],
    is_static: Callable[[int | str], bool],
    history: History,
) -> Staged:
    """Record what `function` does, for every call that passes the guards that this one sets."""

    def attempt(promotion: Promotion) -> Staged:
        lessons = Lessons(promotion)
        for _ in range(_MOST_STARTS):
            with suppress(StartOver):
                active = Stager(history, lessons, function)
                return _stage(active, function, args, keywords, is_static)
        reason = "the items of a list inside another list keep changing type"
        raise StagingError(reason, "use an array", definition(function))

    return with_promotion(attempt)


def _stage(
    active: Stager,
    function: Any,
    args: Sequence[Any],
    keywords: Mapping[str, Any],
    is_static: Callable[[int | str], bool],
) -> Staged:
    builder, outside, packing = active.builder, active.outside, callbacks.Packing()

    def argument(position: int, key: int | str, obj: Any) -> Any:
        path = Path("argument", position)
        active.arguments.append(outside.handle(path))
        return (outside.fixed if is_static(key) else outside.read)(obj, path)

    def run() -> Recipe:
        staged_args = tuple(argument(k, k, obj) for k, obj in enumerate(args))
        entries = enumerate(keywords.items(), len(args))
        staged_keywords = {name: argument(k, name, obj) for k, (name, obj) in entries}
        callee = outside.constant(function)
        recipe = packing.pack(active.call(callee, staged_args, staged_keywords))
        builder.region.results = packing.values
        return recipe

    identified = len(active.lessons.identified)
    with building(builder), staging(active), room_to_recurse():
        try:
            result: Recipe = Literally(None)
            with suppress(Unreachable):
                result = callers.called_from(callers.REAL_FRAMES, lambda: exceptions.run(run))
            for each in active.dialects.values():
                result = each.finish(result, packing)
        except contexts.AtCompileTime as carried:
            raise carried.args[0] from None
        except StagingError as error:
            kind = NotDifferentiable if isinstance(error, NotDifferentiable) else StagingError
            raise kind(error.reason, error.hint, error.at or active.locate(error)) from None
        except RecursionError as error:
            reason, hint = "this code is nested too deeply to compile", "split it into functions"
            raise StagingError(reason, hint, active.locate(error)) from None
        draws.lease_on_entry(builder.region, active.locks)
    if len(active.lessons.identified) > identified:
        raise StartOver
    outside.finish()
    interface = Interface(len(args) + len(keywords), tuple(keywords), outside.steps, result)
    graph = Graph(builder.region, builder.facts, frozenset(packing.arrays))
    try:
        verify(graph)
    except InvalidGraph as fault:
        reason = "a function or iterator uses values from a branch or loop that has ended"
        at = (fault.node and fault.node.source) or definition(function)
        raise StagingError(reason, "define it outside the branch or loop", at) from fault
    return Staged(graph, interface)


def definition(function: Any) -> Source | None:
    code = getattr(inspect.unwrap(function), "__code__", None)
    return code and Source(code.co_filename, code.co_firstlineno, code.co_name)


def _hook(name: str, staged: Callable[..., Any]) -> Any:
    """In a `compile_time` block a hook means what it does in Python."""
    default = getattr(defaults, name)
    return staticmethod(lambda *args: (default if stager().is_plain else staged)(*args))


class Stager:
    """The state of one staging, and the overloads that its converted code runs under."""

    def __init__(self, history: History, lessons: Lessons, function: Any) -> None:
        self.lessons, self.definition = lessons, definition(function)
        self.watch = Watch(function)
        self.arguments: list[Lazy] = []  # the real objects, for the watch
        self.places: list[callers.Place] = []
        self.locks: list[Value] = []  # of the generators that it draws from natively
        self.builder = Builder(Facts(), self.locate)
        self.handed_over: set[Hashable] = set()  # the origins of lists that Python has copies of
        self.outside = Outside(self.builder, history)
        self.dialects: dict[str, Dialect] = {}  # of the frameworks met so far
        self.control = Control()
        self.frames: list[dict[str, Slot]] = [{}]  # the variables of each call under way
        self.outside_variables: dict[Hashable, Slot] = {}
        self.sources: set[str] = set()  # the user's files
        self.is_plain = False
        self.name_scope = ""
        self.unrollable: set[Value] = set()  # the indices of loops whose length can be known
        self.unrolled = 0
        # How each rolled loop picks from a fixed sequence, by the symbols of its index
        self.rolled: dict[frozenset[Value], Callable[[Sequence[Any], Size], Any]] = {}

    scope = property(lambda self: current_scope())

    def note_source(self, function: FunctionType) -> None:
        """Errors point at the user's lines, and not into Python's own library or ours."""
        filename = function.__code__.co_filename
        is_library = filename.startswith(_LIBRARIES) and "-packages" not in filename
        if not (is_library or filename == prelude.__file__ or framework_of(function)):
            self.sources.add(filename)

    def running(self) -> FrameType | None:
        frame: FrameType | None = sys._getframe(2)
        while frame and frame.f_code.co_filename not in self.sources:
            frame = frame.f_back if frame.f_code is not stage.__code__ else None
        return frame

    def site(self) -> Hashable:
        """The user's instruction that is running, and the prelude's, which makes unlike lists."""
        here, frame = sys._getframe(), self.running()
        inner = itertools.takewhile(lambda pair: pair[0] is not frame, traceback.walk_stack(here))
        frames = [x for x, _ in inner if x.f_code.co_filename == prelude.__file__][:1]
        return frame and tuple((x.f_code, x.f_lasti) for x in (frame, *frames))

    def identify(self, made: Mutable, site: Hashable) -> None:
        """Note where an object is made. If copies of it reach Python, they need a number in common
        by which to become one object again."""
        made.origins = frozenset([site])
        if site in self.lessons.identified:
            count = as_size(emit(ops.Get(self._made, 0, Type(INT), LONGEST)))
            made.identity = from_size(count + 1)
            emit(ops.Put(self._made, 0, made.identity))

    @cached_property
    def _made(self) -> Value:
        with self.builder.inside(self.outside.top):
            counter = Shared.of(None).counter
        self.outside.values.add(counter)
        return counter

    def locate(self, error: BaseException | None = None) -> Source | None:
        """The innermost line of the user's that raised, or else that is running."""
        frames = traceback.walk_tb(error.__traceback__) if error is not None else ()
        lines = [
            (frame, line) for frame, line in frames if frame.f_code.co_filename in self.sources
        ]
        if lines:
            frame, line = lines[-1]
        elif running := self.running():
            frame, line = running, running.f_lineno
        else:
            return self.definition
        return Source(frame.f_code.co_filename, line, frame.f_code.co_name, self.name_scope)

    def can_unroll(self, size: Size) -> bool:
        """Whether unrolling the loops around this point would make a size concrete."""
        known = self.builder.facts.example
        return all(x in self.unrollable or x in known for x in sizes.symbols(size))

    init = staticmethod(variables.init)
    capture = staticmethod(variables.capture)
    global_variable = staticmethod(variables.global_variable)
    read = staticmethod(variables.read)
    assign = staticmethod(variables.assign)
    delete = staticmethod(variables.delete)
    each = staticmethod(statements.each)
    call = _hook("call", calls.call)
    operate = _hook("operate", operators.operate)
    exception = _hook("exception", exceptions.exception)
    imported = _hook("imported", variables.imported)
    attributes = _hook("attributes", Attributes)
    items = _hook("items", data.Subscripts)
    display = _hook("display", data.display)
    format_string = _hook("format_string", formatting.format_string)
    truth = _hook("truth", logic.truth)
    not_ = _hook("not_", logic.not_)
    and_ = _hook("and_", logic.and_)
    or_ = _hook("or_", logic.or_)
    is_ = _hook("is_", logic.is_)
    contains = _hook("contains", builtins.contains)
    if_stmt = _hook("if_stmt", statements.if_stmt)
    if_exp = _hook("if_exp", statements.if_exp)
    assert_stmt = _hook("assert_stmt", statements.assert_stmt)
    while_stmt = _hook("while_stmt", statements.while_stmt)
    for_stmt = _hook("for_stmt", statements.for_stmt)
    comprehension = _hook("comprehension", statements.comprehension)
    context = _hook("context", contexts.context)
    opaque = _hook("opaque", contexts.opaque)
