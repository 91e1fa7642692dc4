"""Calls of converted functions. Each is staged in place, unless it recurses on run-time values.

Then its body is staged once, like a loop's: again and again, until the forms of its arguments,
its result and the state that it changes hold still.
"""

from __future__ import annotations

import functools
import inspect
import operator
import sys
from collections.abc import Callable, Mapping, Sequence
from contextvars import ContextVar
from dataclasses import field
from typing import Any

from .. import library, ops
from ..conversion.journal import MOST_ATTEMPTS
from ..errors import StagingError
from ..graph import OBJECT, Param, Region, Type, Value, current, emit
from ..graph.interface import Path
from ..library import Unreachable
from ..library.operands import require
from ..structs import Struct
from . import callers
from .forms import Form, describe, flatten, fresh_in, frozen, join, made_within, mark_shared
from .state import Scope, Slot, stager

MOST_NESTED_CALLS = 100

Call = tuple[Sequence[Any], Mapping[str, Any]]

_SUSPENDS = inspect.CO_GENERATOR | inspect.CO_COROUTINE | inspect.CO_ASYNC_GENERATOR


class _Activation(Struct):
    function: Any
    scope: Scope
    caller: _Activation | None
    recursion: _Recursion | None = None
    stays_in_place: bool = False


_innermost: ContextVar[_Activation | None] = ContextVar("activation", default=None)


def enter(
    function: Callable[..., Any],
    args: Sequence[Any],
    keywords: Mapping[str, Any],
    original: Any = None,
) -> Any:
    """Call `function`, which is `original` converted, or else was converted as part of another."""
    flags = function.__code__.co_flags
    if flags & _SUSPENDS:  # If it is returned, its body would run only after staging.
        stager().opaque("yield" if flags & inspect.CO_GENERATOR else "async")
    own = _Activation(original or function, stager().scope, _innermost.get())
    earlier = own.caller
    while earlier and earlier.function is not own.function:
        earlier = earlier.caller
    if earlier and earlier.recursion:
        return earlier.recursion.call_again((args, keywords))
    own.stays_in_place = bool(earlier and earlier.stays_in_place)
    if not earlier or earlier.scope is own.scope or own.stays_in_place:
        return _run(own, function, (args, keywords))
    try:
        return _Recursion(own, function).stage((args, keywords))
    except StagingError as error:
        # It may still end after a known number of calls, such as one for each level of a tuple.
        own.recursion, own.stays_in_place = None, True
        try:
            return _run(own, function, (args, keywords))
        except _TooDeep:
            raise error from None


class _TooDeep(StagingError):
    pass


def _run(activation: _Activation, function: Callable[..., Any], call: Call) -> Any:
    active = stager()
    if len(active.frames) > MOST_NESTED_CALLS:
        raise _TooDeep(f"calls are nested more than {MOST_NESTED_CALLS} deep", hint="use a loop")
    if function.__code__.co_filename in active.sources:
        function = callers.in_own_frame(function)
    active.frames.append({})
    token = _innermost.set(activation)
    try:
        return function(*call[0], **call[1])
    finally:
        _innermost.reset(token)
        active.frames.pop()


class _Recursion(Struct):
    """In go the depth, the callers, the arguments and the state. Out come result and state."""

    activation: _Activation
    function: Callable[..., Any]
    slots: list[Slot] = field(default_factory=list)
    going_in: Form | None = None
    coming_out: Form | None = None

    def _bundle(self, first: Any) -> tuple[Any, ...]:
        return (first, *(slot.value for slot in self.slots))

    def _unbundle(self, bundle: tuple[Any, ...]) -> Any:
        for slot, value in zip(self.slots, bundle[1:]):
            slot.set(value)
        return bundle[0]

    def _widened(self, form: Form | None, bundle: Any) -> Form:
        mark_shared([bundle], self.scope)
        new = describe(bundle).leaving(self.scope)
        wider = new if form is None else join(form, new, in_loop=True)
        self.is_settled &= wider == form
        return wider

    def stage(self, call: Call) -> Any:
        self.activation.recursion = self
        arguments = _arguments(len(stager().frames), call)
        for _ in range(2 * MOST_ATTEMPTS):
            self.going_in = self.going_in or describe(self._bundle(arguments))
            self.scope, self.is_settled = Scope(is_loop=True), True
            self.passed_down: list[Slot] = []
            self.itself = Param(Type(OBJECT), self.function.__name__)
            bundle, params = self.going_in.params("")
            region = Region([self.itself, *params])
            attempt = stager().control.attempt(self.scope, region, lambda x=bundle: self._body(x))  # type: ignore[misc]
            changed = [slot for slot, value in attempt.changes.items() if value is not slot.value]
            changed = list(dict.fromkeys(changed + self.passed_down))
            if not set(changed) <= set(self.slots):
                self.slots += [slot for slot in changed if slot not in self.slots]
                self.going_in = self.coming_out = None
            elif self.is_settled:
                break
        else:
            raise StagingError(
                f"`{self.function.__name__}` takes or gives another type at each depth",
                hint="keep the dtype and number of axes of each argument, and of the result",
            )
        inputs = tuple(flatten(self.going_in, self._bundle(arguments)))
        return self._finish(lambda given: ops.Recursive(inputs, region, given=given))

    def _body(self, bundle: tuple[Any, ...]) -> None:
        self.depth, places, args, keywords = self._unbundle(bundle)
        limit = stager().outside.passed(sys.getrecursionlimit(), _RECURSION_LIMIT)
        require(
            library.condition(self.depth < limit),
            RecursionError,
            "maximum recursion depth exceeded",
        )
        run = functools.partial(_run, self.activation, self.function, (args, keywords))
        result = self._bundle(callers.called_from(places, run))
        self.coming_out = self._widened(self.coming_out, result)
        current().region.results = flatten(self.coming_out, result)

    def call_again(self, call: Call) -> Any:
        # Backtracking undoes its changes before it returns, but the callee must see them.
        self.passed_down += self.scope.changed_so_far()
        bundle = self._bundle(_arguments(self.depth + 1, call))
        # The callee gets a copy of a container that this depth made, so it must not change it.
        self.going_in = frozen(self._widened(self.going_in and frozen(self.going_in), bundle))
        inputs: tuple[Value, ...] = tuple(flatten(self.going_in, bundle))
        # If that copy may come back, a change to either must reach the other.
        returned = {site for x in fresh_in(self.coming_out) if x.is_copy for site in x.origins}
        for x in made_within(self.scope, [bundle]):
            x.is_copy = x.is_copy or not returned.isdisjoint(x.origins)
        return self._finish(lambda given: ops.Recurse(self.itself, inputs, given=given))

    def _finish(self, make: Callable[[list[Param]], ops.Control]) -> Any:
        bundle, given = self.coming_out.params("") if self.coming_out else (None, [])
        emit(make(given))
        if bundle is None:
            raise Unreachable  # No path has returned yet.
        return self._unbundle(bundle)


def _arguments(depth: Any, call: Call) -> tuple[Any, ...]:
    return depth, callers.innermost(stager().lessons.stacklevel), tuple(call[0]), dict(call[1])


_RECURSION_LIMIT = Path.to(sys.getrecursionlimit).apply(operator.call)
