"""`stage`, and the hooks through which converted code records a graph."""

from __future__ import annotations

import builtins
import functools
import operator
import sys
import types
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np

from .. import library, ops
from ..conversion import For, If, defaults, run_clauses
from ..errors import Source, StagingError
from ..graph import BOOL, Builder, Facts, Graph, InvalidGraph, Size, building, sizes, verify
from ..graph.interface import MISSING, Interface, Literally, Path, Recipe
from ..library import Kind, NeedsConcrete, Series, Traced, Unreachable, number
from . import callbacks, calls, iterators
from .attributes import Attributes, bound_value
from .builtins import contains
from .control import Control, Raised
from .forms import Either, is_number
from .markers import compile_time, name_scope
from .objects import (
    MOST_UNROLLED,
    Dict,
    DictView,
    Instance,
    List,
    Set,
    Text,
    plain_key,
    refuse,
)
from .outside import History, Opaque, Outside, Unread
from .state import ALWAYS, Mutable, Scope, Slot, StandIn, staging

Closure = Callable[[], Any]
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
    active = Stager(history)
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
        except _AtCompileTime as carried:
            raise carried.args[0] from None
        except (StagingError, RecursionError) as error:
            is_ours = isinstance(error, StagingError)
            reason, hint = (error.reason, error.hint) if is_ours else _TOO_DEEP  # type: ignore[union-attr]
            at = getattr(error, "at", None) or active.locate(error) or definition(function)
            raise StagingError(reason, hint, at) from None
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


_TOO_DEEP = ("this code is nested too deeply to compile", "split it into smaller functions")


def definition(function: Any) -> Source | None:
    code = getattr(function, "__code__", None)
    return code and Source(code.co_filename, code.co_firstlineno, code.co_name)


@contextmanager
def _deep_recursion() -> Iterator[None]:
    limit = sys.getrecursionlimit()
    sys.setrecursionlimit(max(limit, _RECURSION_ROOM))
    try:
        yield
    finally:
        sys.setrecursionlimit(limit)


class OutsideVariable(Slot):
    """A global, or a variable of an enclosing function. An assignment reaches the real one too."""

    __slots__ = ("real",)

    def __init__(self, real: defaults.Variable, read: Closure) -> None:
        super().__init__(real.name, Unread(read), ALWAYS)
        self.real = real


def _hook(method: Callable[..., Any]) -> Callable[..., Any]:
    """In a `compile_time` block a hook means what it does in Python."""
    default = getattr(defaults, method.__name__)

    @functools.wraps(method)
    def hook(self: Stager, *args: Any) -> Any:
        return default(*args) if self.is_plain else method(self, *args)

    return hook


class Stager:
    def __init__(self, history: History) -> None:
        self.builder = Builder(Facts(), self.locate)
        self.outside = Outside(self.builder, history)
        self.control = Control()
        self.scope = Scope()
        self.frames: list[dict[str, Slot]] = [{}]  # the variables of each call under way
        self.sources: set[str] = set()  # the user's files
        self.is_plain = False
        self._prefix = ""
        self._variables: dict[Hashable, OutsideVariable] = {}
        self._cells: dict[int, Path] = {}
        self._unrollable: set[Any] = set()
        self._unrolled = 0

    def locate(self, error: BaseException | None = None) -> Source | None:
        """The innermost line of the user's that is running, or that raised."""
        found, entry = None, error and error.__traceback__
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

    # Variables

    def init(self, name: str) -> Slot:
        slot = Slot(name)
        self.frames[-1].setdefault(name, slot)
        return slot

    def global_variable(self, name: str, namespace: dict[str, Any]) -> Slot:
        def read() -> Any:
            value = self.outside.read(namespace.get(name, MISSING), Path.to(namespace).entry(name))
            if value is not MISSING:
                return value
            fallback = vars(builtins)
            return self.outside.read(fallback.get(name, MISSING), Path.to(fallback).entry(name))

        key = (id(namespace), name)
        if key not in self._variables:
            self._variables[key] = OutsideVariable(defaults.global_variable(name, namespace), read)
        return self._variables[key]

    def locate_cell(self, cell: types.CellType, path: Path) -> None:
        """Note that a cell is to be found anew at each call."""
        first = self._cells.setdefault(id(cell), path)
        if first != path:
            self.outside.guard(path, "same", first)

    def capture(self, name: str, cell: types.CellType) -> Slot:
        path = self._cells.setdefault(id(cell), Path.to(cell))

        def read() -> Any:
            try:
                contents = cell.cell_contents
            except ValueError:
                contents = MISSING
            return self.outside.read(contents, path.attribute("cell_contents"))

        if id(cell) not in self._variables:
            self._variables[id(cell)] = OutsideVariable(defaults.capture(name, cell), read)
        return self._variables[id(cell)]

    def read(self, slot: Slot) -> Any:
        if not isinstance(slot, OutsideVariable):
            value = bound_value(slot, defaults.unbound_local)
            return _as_plain(value) if self.is_plain else value
        return slot.real.read() if self.is_plain else bound_value(slot, defaults.undefined)

    def assign(self, slot: Slot, value: Any) -> None:
        if isinstance(slot, OutsideVariable):
            if self.is_plain:
                slot.real.assign(value)
                return
            self._write_outside(slot, value)
        elif isinstance(value, Traced) and not value.value.name:
            value.value.name = self._prefix + slot.name
        slot.set(value)

    def _write_outside(self, slot: OutsideVariable, value: Any) -> None:
        if (
            isinstance(slot.real, defaults.CellVariable)
            and self._cells[id(slot.real.cell)].step != "fixed"
        ):
            refuse("`nonlocal` in a function that is passed as an argument")
        callbacks.share(value)
        callbacks.perform(slot.real.assign, (value,))

    def delete(self, slot: Slot) -> None:
        if isinstance(slot, OutsideVariable):
            refuse("deleting a global or nonlocal name")
        self.read(slot)
        slot.set(MISSING)

    # Calls and data

    @_hook
    def call(self, function: Any, args: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
        return calls.call(function, args, keywords)

    @_hook
    def attributes(self, obj: Any) -> Any:
        return Attributes(obj)

    @_hook
    def items(self, obj: Any) -> Any:
        return _Subscripts(obj)

    @_hook
    def display(self, value: Any) -> Any:
        if type(value) is list:
            return List.of(value)
        if type(value) is dict:
            return Dict({plain_key(key): item for key, item in value.items()})
        return Set(map(plain_key, value))

    @_hook
    def format_string(self, parts: tuple[Any, ...]) -> Any:
        if calls.is_constant(parts):
            return defaults.format_string(calls.real(parts))
        holds_mutable = any(
            isinstance(x, Mutable)
            or isinstance(x, tuple)
            or (isinstance(x, Traced) and x.kind is Kind.ARRAY)
            for part in parts
            if not isinstance(part, str)
            for x in part[:1]
        )
        text = Text(*parts)
        # What can change has to be formatted now, and not when the string is used.
        return (
            Text((callbacks.handle_of(str, (text,), is_kept=False), None, ""))
            if holds_mutable
            else text
        )

    # Logic

    def condition(self, x: Any) -> Size:
        if isinstance(x, Either):
            return self.condition(x.split(self.truth))
        if isinstance(x, Instance):
            found = x.special("__bool__")
            found = x.special("__len__") if found is NotImplemented else found
            return 1 if found is NotImplemented else self.condition(found)
        is_function = isinstance(x, Opaque) and x.python_type is types.FunctionType
        return 1 if is_function else library.condition(x)

    @_hook
    def truth(self, value: Any) -> Any:
        return number(self.condition(value), BOOL)

    @_hook
    def not_(self, value: Any) -> Any:
        return number(1 - self.condition(value), BOOL)

    @_hook
    def and_(self, first: Any, rest: Closure) -> Any:
        if isinstance(first, Either):
            return first.split(lambda choice: self.and_(choice, rest))
        return self.control.branch(self.condition(first), rest, lambda: first)

    @_hook
    def or_(self, first: Any, rest: Closure) -> Any:
        if isinstance(first, Either):
            return first.split(lambda choice: self.or_(choice, rest))
        return self.control.branch(self.condition(first), lambda: first, rest)

    @_hook
    def is_(self, a: Any, b: Any) -> Any:
        for x, other in ((a, b), (b, a)):
            if isinstance(x, Either):
                return x.split(functools.partial(self.is_, other))
            if (
                isinstance(x, Traced)
                and x.python_type is bool
                and (type(other) is bool or isinstance(other, Traced) and other.python_type is bool)
            ):
                return x == other
        kinds = {x.python_type if isinstance(x, (Traced, StandIn)) else type(x) for x in (a, b)}
        if (
            a is b
            or len(kinds) == 2
            or not any(isinstance(x, (Traced, StandIn, tuple)) for x in (a, b))
        ):
            return a is b
        if all(isinstance(x, Mutable) and not x.is_copy for x in (a, b)):
            self.outside.will_change(a)
            return False
        refuse("`is` between these values", "compare with `==`, or test `is None`")

    @_hook
    def contains(self, container: Any, item: Any) -> Any:
        for x in (container, item):
            if isinstance(x, Either):
                swap = lambda new, y: new if y is x else y  # noqa: B023, E731
                return x.split(lambda new: self.contains(swap(new, container), swap(new, item)))  # noqa: B023
        return contains(container, item)

    # Control flow

    @_hook
    def if_stmt(self, test: Any, body: Closure, orelse: Closure, writes: Sequence[str]) -> None:
        self.control.branch(self.condition(test), body, orelse)

    @_hook
    def if_exp(self, test: Any, body: Closure, orelse: Closure) -> Any:
        return self.control.branch(self.condition(test), body, orelse)

    @_hook
    def assert_stmt(self, test: Any, message: Closure | None) -> None:
        def fail() -> None:
            raise Raised(AssertionError, () if message is None else (message(),), {})

        self.control.branch(self.condition(test), defaults.skip, fail)

    def _goes_on(self, proceed: Closure | None) -> Size:
        return 1 if proceed is None else self.condition(proceed())

    def _written(self, names: Sequence[str]) -> dict[str, Slot]:
        return {name: self.frames[-1][name] for name in names if name in self.frames[-1]}

    @_hook
    def while_stmt(
        self, test: Closure, body: Closure, proceed: Closure | None, writes: Sequence[str]
    ) -> None:
        def go_on() -> Any:
            body()
            return number(self._goes_on(proceed), BOOL)

        def trip(index: Size) -> Size:
            return self.condition(self.control.branch(self.condition(test()), go_on, lambda: False))

        self.control.loop(0, None, trip, test.__code__, self._written(writes))

    @_hook
    def for_stmt(
        self,
        iterable: Any,
        body: Callable[[Any], Any],
        proceed: Closure | None,
        writes: Sequence[str],
    ) -> None:
        if isinstance(iterable, Either):
            iterable.split(lambda choice: self.for_stmt(choice, body, proceed, writes))
        elif isinstance(iterable, iterators.Generator):
            iterable.consume()
            clauses = _Clauses(self, proceed)
            run_clauses(clauses, iterable.first, iterable.clauses, lambda: body(iterable.element()))
        elif isinstance(iterable, (Dict, DictView)):
            self._unroll(iter(iterable), body, proceed)
        else:
            self._for_series(iterators.as_series(iterable), body, proceed, writes)

    def _for_series(
        self,
        series: Series,
        body: Callable[[Any], Any],
        proceed: Closure | None,
        writes: Sequence[str],
    ) -> None:
        lengths = [(x, x.length) for x in iterators.watched(series)]

        def trip(item: Any) -> None:
            before = [x.length for x, _ in lengths]
            body(item)
            if before != [x.length for x, _ in lengths]:
                refuse("changing the length of a list while looping over it", "loop over a copy")

        site = getattr(body, "__code__", None)
        if iterators.is_fixed(series):
            count = library.operands.concrete(series.length, "the length of this sequence")
            self._unroll(map(series.item, range(count)), trip, proceed)
        elif isinstance(series, iterators.Range) and type(series.step) is int and series.step == 1:
            start, stop = library.size(series.start), library.size(series.stop)
            self.each(start, stop, lambda i: trip(number(i)), proceed, site, writes)
        else:
            self.each(
                0,
                ops.loop_bound(series.length),
                lambda i: trip(series.item(i)),
                proceed,
                site,
                writes,
            )
        if isinstance(series, iterators.Computed):
            self.control.branch(
                self._goes_on(proceed), lambda: series.after() and None, defaults.skip
            )

    def each(
        self,
        start: Size,
        stop: Size,
        body: Callable[[Size], Any],
        proceed: Closure | None,
        site: Hashable,
        writes: Sequence[str],
    ) -> None:
        """A counted loop. It stays a loop unless its body turns out to need a concrete index."""
        facts, indices = self.builder.facts, set()
        if sizes.nonnegative(start - stop):
            return
        ends = (facts.resolve(start), facts.resolve(stop))
        can_unroll = all(facts.in_example(end) is not None or self.can_unroll(end) for end in ends)

        def trip(index: Size) -> Size:
            indices.update(sizes.symbols(index))
            if can_unroll:
                self._unrollable |= indices
            body(index)
            return self._goes_on(proceed)

        try:
            self.control.loop(start, stop, trip, site, self._written(writes))
        except NeedsConcrete as need:
            if need.symbols.isdisjoint(indices) or not can_unroll:
                raise
            bounds = (library.operands.concrete(end, "the length of this loop") for end in ends)
            self._unroll(iter(range(*bounds)), body, proceed)

    def can_unroll(self, size: Size) -> bool:
        """Whether unrolling the loops around this point would make a size concrete."""
        return all(
            x in self._unrollable or x in self.builder.facts.example for x in sizes.symbols(size)
        )

    def _unroll(
        self, items: Iterator[Any], body: Callable[[Any], Any], proceed: Closure | None
    ) -> None:
        for count, item in enumerate(items):
            self._unrolled += 1
            if count >= MOST_UNROLLED or self._unrolled > 10 * MOST_UNROLLED:
                raise StagingError(
                    f"this loop would have to be unrolled more than {MOST_UNROLLED} times",
                    hint="loop over an array, and index only arrays with the loop variable",
                )
            going = self._goes_on(proceed) if count else 1
            if going == 0:
                break
            self.control.branch(going, functools.partial(body, item), defaults.skip)

    @_hook
    def comprehension(
        self, kind: type | None, first: Any, clauses: Sequence[For | If], element: Closure
    ) -> Any:
        if kind is None:
            return iterators.Generator(first, clauses, element)
        items = List.of(())
        run_clauses(_Clauses(self, None), first, clauses, lambda: items.append(element()))
        return items if kind is list else self.call(kind, (items,), {})

    @_hook
    def context(self, manager: Any) -> Any:
        if isinstance(manager, compile_time):
            return self._plain_python()
        if isinstance(manager, name_scope):
            return self._named(manager.name)
        if not isinstance(manager, np.errstate):
            refuse("this `with` block")
        with manager:
            if {"raise", "call", "log", "print"} & set(np.geterr().values()):
                refuse("asking `np.errstate` to act", "test the result with np.isfinite")
        return name_scope("")

    @contextmanager
    def _named(self, name: str) -> Iterator[None]:
        outer, self._prefix = self._prefix, f"{self._prefix}{name}."
        try:
            yield
        finally:
            self._prefix = outer

    @contextmanager
    def _plain_python(self) -> Iterator[None]:
        outer, block = self.scope, Scope()
        self.scope, self.is_plain = block, True
        try:
            yield
        except Exception as error:
            raise _AtCompileTime(error) from None
        finally:
            self.scope, self.is_plain = outer, False
        for slot, value in block.undo().items():
            slot.set(self._constant(value))

    def _constant(self, x: Any) -> Any:
        if type(x) in (tuple, list, dict):
            return calls.staged(
                {k: self._constant(v) for k, v in x.items()}
                if type(x) is dict
                else type(x)(map(self._constant, x))
            )
        if isinstance(x, (Traced, StandIn, np.ndarray)) or is_number(x):
            return calls.staged(x)
        return self.outside.read(x, Path.to(x))

    @_hook
    def opaque(self, construct: str) -> None:
        what = {"frame": "looking at a function's own variables", "yield": "a generator function"}
        hint = {"try": "test for the problem with `if`", "match": "use `if` and `elif`"}
        refuse(
            what.get(construct, f"`{construct}`"),
            hint.get(construct, "move it out of the compiled function"),
        )


class _AtCompileTime(BaseException):
    """Carries an error of a `compile_time` block past the handlers that would stage it."""


def _as_plain(x: Any) -> Any:
    if isinstance(x, Instance) and x.outside:
        return x.outside[0]
    return x.obj if isinstance(x, Opaque) else calls.real(x) if calls.is_constant(x) else x


class _Clauses:
    """The hooks for a comprehension's clauses, whose consumer may stop early."""

    def __init__(self, active: Stager, proceed: Closure | None) -> None:
        self.active, self.proceed, self.if_stmt = active, proceed, active.if_stmt

    def for_stmt(
        self, iterable: Any, body: Callable[[Any], Any], _: None, writes: Sequence[str]
    ) -> None:
        self.active.for_stmt(iterators.short_range_as_tuple(iterable), body, self.proceed, writes)


class _Subscripts:
    """What converted code finds before the brackets."""

    def __init__(self, obj: Any) -> None:
        self.obj = obj

    def __getitem__(self, index: Any) -> Any:
        return calls.subscript(operator.getitem, self.obj, index)

    def __setitem__(self, index: Any, value: Any) -> None:
        calls.subscript(operator.setitem, self.obj, index, value)

    def __delitem__(self, index: Any) -> None:
        calls.subscript(operator.delitem, self.obj, index)
