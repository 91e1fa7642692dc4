"""`stage`, and the hooks through which converted code records a graph."""

from __future__ import annotations

import inspect
import sys
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from ..conversion import defaults
from ..errors import NotDifferentiable, Source, StagingError
from ..graph import Builder, Facts, Graph, InvalidGraph, Size, Value, building, sizes, verify
from ..graph.interface import Interface, Literally, Path, Recipe
from ..library import Unreachable
from . import builtins, callbacks, calls, contexts, data, logic, statements, variables
from .attributes import Attributes
from .control import Control
from .outside import History, Outside
from .state import Scope, Slot, stager, staging

_RECURSION_ROOM = 20_000  # Python frames; an `elif` or a nested block takes about ten


@dataclass
class Staged:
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
    active = Stager(history, definition(function))
    builder, outside, packing = active.builder, active.outside, callbacks.Packing()

    def argument(position: int, key: int | str, obj: Any) -> Any:
        return (outside.fixed if is_static(key) else outside.read)(obj, Path("argument", position))

    def run() -> Recipe:
        staged_args = tuple(argument(k, k, obj) for k, obj in enumerate(args))
        entries = enumerate(keywords.items(), len(args))
        staged_keywords = {name: argument(k, name, obj) for k, (name, obj) in entries}
        callee = outside.read(function, Path.to(function))
        recipe = packing.pack(active.call(callee, staged_args, staged_keywords))
        builder.region.results = packing.values
        return recipe

    with building(builder), staging(active), _deep_recursion():
        try:
            result = active.control.run(run)
        except Unreachable:
            result = Literally(None)
        except contexts.AtCompileTime as carried:
            raise carried.args[0] from None
        except StagingError as error:
            at = error.at or active.locate(error) or definition(function)
            kind = NotDifferentiable if isinstance(error, NotDifferentiable) else StagingError
            raise kind(error.reason, error.hint, at) from None
        except RecursionError as error:
            reason, hint = "this code is nested too deeply to compile", "split it into functions"
            raise StagingError(reason, hint, active.locate(error)) from None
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


@contextmanager
def _deep_recursion() -> Iterator[None]:
    limit = sys.getrecursionlimit()
    sys.setrecursionlimit(max(limit, _RECURSION_ROOM))
    try:
        yield
    finally:
        sys.setrecursionlimit(limit)


def _hook(name: str, staged: Callable[..., Any]) -> Any:
    """In a `compile_time` block a hook means what it does in Python."""
    default = getattr(defaults, name)
    return staticmethod(lambda *args: (default if stager().is_plain else staged)(*args))


class Stager:
    """The state of one staging, and the overloads that its converted code runs under."""

    def __init__(self, history: History, start: Source | None) -> None:
        self.builder = Builder(Facts(), lambda: self.locate() or start)
        self.outside = Outside(self.builder, history)
        self.control = Control()
        self.scope = Scope()
        self.frames: list[dict[str, Slot]] = [{}]  # the variables of each call under way
        self.outside_variables: dict[Hashable, Slot] = {}
        self.sources: set[str] = set()  # the user's files
        self.is_plain = False
        self.name_prefix = ""
        self.unrollable: set[Value] = set()  # the indices of loops whose length can be known
        self.unrolled = 0

    def locate(self, error: BaseException | None = None) -> Source | None:
        """The innermost line of the user's that is running, or that raised."""
        found, entry = None, error.__traceback__ if error else None
        while entry:
            if entry.tb_frame.f_code.co_filename in self.sources:
                found = (entry.tb_frame.f_code, entry.tb_lineno)
            entry = entry.tb_next
        frame = None if found else sys._getframe(1)
        while frame and frame.f_code.co_filename not in self.sources:
            frame = frame.f_back if frame.f_code is not stage.__code__ else None
        if frame:
            found = (frame.f_code, frame.f_lineno)
        return found and Source(found[0].co_filename, found[1], found[0].co_name)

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
    attributes = _hook("attributes", Attributes)
    items = _hook("items", data.Subscripts)
    display = _hook("display", data.display)
    format_string = _hook("format_string", data.format_string)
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
