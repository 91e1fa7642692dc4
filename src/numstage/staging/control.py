"""Branches and loops whose course is known only at run time.

A branch stages both sides and joins what each left in the slots. A loop stages its body, joins
what that left with what it started from, and tries again until the forms hold still.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from dataclasses import field
from functools import partial
from typing import Any

from .. import ops
from ..conversion.journal import Outcome, differences, fixed_point
from ..errors import StagingError
from ..graph import (
    BOOL,
    Region,
    Size,
    as_size,
    current,
    emit,
    from_size,
    sizes,
)
from ..graph.interface import MISSING
from ..library import Unreachable
from ..structs import Struct
from . import exceptions
from .forms import (
    Array,
    Form,
    Fresh,
    Growing,
    OneOf,
    Parts,
    Same,
    Scalar,
    describe,
    flatten,
    join,
    mark_shared,
)
from .state import Lost, Scope, Slot, type_of
from .storage import Items, Storage


class Attempt(Outcome):
    scope: Scope
    region: Region
    returns: bool  # false if every path through it raises


class Memory(Struct):
    """What a loop learnt about its state while an outer loop made its previous attempt.

    Starting from there keeps the staging of nested loops from being exponential.
    """

    forms: dict[Hashable, Form] = field(default_factory=dict)
    inner: dict[Hashable, Memory] = field(default_factory=dict)
    visits: Counter[Hashable] = field(default_factory=Counter)

    def recall(self, site: Hashable) -> Memory:
        self.visits[site] += 1
        return self.inner.setdefault((site, self.visits[site]), Memory())


class Control:
    def __init__(self) -> None:
        self.memory = Memory()
        self.outermost_loop: Scope | None = None

    def attempt(self, scope: Scope, region: Region, block: Callable[[], Any]) -> Attempt:
        """Stage a block into a region, and undo its changes. What it raises, the region raises."""
        with scope, current().inside(region):
            try:
                result, returns = exceptions.run(block), True
            except Unreachable:
                result, returns = None, False
        return Attempt(result, scope.changes, scope, region, returns)

    def branch(self, test: Size, then: Callable[[], Any], otherwise: Callable[[], Any]) -> Any:
        if isinstance(test, int):
            return (then if test else otherwise)()
        scope, facts = Scope(), current().facts
        example = facts.in_example(facts.resolve(test))
        taken = None if example is None else 1 - example  # the side that this call takes
        sides = {}
        for k, block in enumerate((then, otherwise)):
            try:
                sides[k] = self.attempt(scope, Region(), block)
            except StagingError:
                if taken in (k, None):
                    raise
        # What the arguments decide can be left to a guard, if both sides will not go in one graph.
        if taken is not None and (len(sides) == 1 or _are_unlike(scope, *sides.values())):
            facts.specialise(test)
            return adopt(sides[taken])
        if all(side.returns for side in sides.values()):
            return self._merge(test, scope, list(sides.values()))
        # Past the side that raises there is only one path, so the other needs no region.
        first, second = (Region() if side.returns else side.region for side in sides.values())
        emit(ops.Cond(test, first, second, given=[]))
        for side in sides.values():
            if side.returns:
                return adopt(side)
        raise Unreachable

    def _merge(self, test: Size, scope: Scope, sides: list[Attempt]) -> Any:
        result = Slot("", None)
        for side in sides:
            side.changes[result] = side.result
            mark_shared(side.changes.values(), scope)
        given, merged = [], {}
        for slot, values in differences(sides):
            first, second = (describe(value).leaving(scope) for value in values)
            form = join(first, second)
            for side, value in zip(sides, values):
                with current().inside(side.region):
                    side.region.results += flatten(form, value)
            merged[slot], params = form.params(slot.name)
            given += params
        emit(ops.Cond(test, sides[0].region, sides[1].region, given=given))
        for slot, value in merged.items():
            slot.set(value)
        return result.value

    def loop(
        self,
        start: Size,
        stop: Size | None,
        trip: Callable[[Size], Size],
        site: Hashable,
        variables: dict[str, Slot],
    ) -> None:
        """`trip(index)` stages the body, and gives the condition for going on."""
        memory = self.memory.recall(site)
        forms = self._recalled(memory, variables)
        all_attempts = Scope(is_loop=True)
        carried: dict[Slot, Any] = {}

        def attempt_trip() -> Attempt:
            scope = Scope(is_loop=True)
            index = ops.loop_index(start, stop)
            region = Region([index])
            for slot, form in forms.items():
                carried[slot], params = form.params(slot.name)
                region.params += params

            def body() -> Size:
                for slot, value in carried.items():
                    slot.set(value)
                return trip(as_size(index))

            with self._remembering(memory, all_attempts):
                attempt = self.attempt(scope, region, body)
            if attempt.returns:
                mark_shared(attempt.changes.values(), scope)
            return attempt

        def unsettled(slot: Slot) -> StagingError:
            return StagingError(
                f"`{slot.name}` keeps changing type in this loop: " + _explain(forms[slot]),
                hint=f"give `{slot.name}` the same dtype and number of axes on every trip",
            )

        attempt = fixed_point(forms, attempt_trip, partial(_widened, forms), unsettled)
        names = {slot: name for name, slot in variables.items()}
        memory.forms = {names.get(slot, slot): form for slot, form in forms.items()}
        for slot, value in self._close(start, stop, forms, attempt).items():
            # A list is changed in place, and perhaps in a wider copy that was made for the loop.
            # What is lost looks the same whether or not a trip has replaced it.
            if attempt.value_of(slot) is not carried[slot] or isinstance(value, (Storage, Lost)):
                slot.set(value)

    @contextmanager
    def _remembering(self, memory: Memory, scope: Scope) -> Iterator[None]:
        outer = self.memory, self.outermost_loop
        self.memory, self.outermost_loop = memory, self.outermost_loop or scope
        memory.visits.clear()
        try:
            yield
        finally:
            self.memory, self.outermost_loop = outer

    def _recalled(self, memory: Memory, variables: dict[str, Slot]) -> dict[Slot, Form]:
        forms: dict[Slot, Form] = {}
        for key, form in memory.forms.items():
            slot = key if isinstance(key, Slot) else variables.get(str(key))
            outermost = self.outermost_loop
            if slot is None or outermost is None or (slot is key and slot.born > outermost.start):
                continue
            initial = describe(slot.value)
            if form.leaving(outermost) == form:
                forms[slot] = join(initial, form, in_loop=True)
            elif isinstance(form, Array) and isinstance(initial, Same):
                forms[slot] = initial.general()
        return forms

    def _close(
        self, start: Size, stop: Size | None, forms: dict[Slot, Form], attempt: Attempt
    ) -> dict[Slot, Any]:
        region = attempt.region
        region.results = [from_size(attempt.result if attempt.returns else 0, BOOL)]
        initial, given, final = [], [], {}
        for slot, form in forms.items():
            initial += flatten(form, slot.value)
            with current().inside(region):
                region.results += (
                    flatten(form, attempt.value_of(slot)) if attempt.returns else form.blank()
                )
            final[slot], params = form.params(slot.name)
            given += params
        loop = emit(
            ops.Loop(start, stop, tuple(initial), region, (None,) * len(given), given=given)
        )
        return {slot: _counted(loop, value) for slot, value in final.items()}


def _widened(forms: dict[Slot, Form], slot: Slot, trip: Attempt) -> Form | None:
    if not trip.returns:
        return None
    before = forms.get(slot) or describe(slot.value)
    after = join(before, describe(trip.changes[slot]).leaving(trip.scope), in_loop=True)
    # An equal form can still hide a change, to the length of a list or to a tag.
    return after if after != before or (slot not in forms and after.types()) else None


def adopt(side: Attempt) -> Any:
    """Go on as if the side of a branch had been staged in line."""
    current().region.nodes += side.region.nodes
    if not side.returns:
        raise Unreachable
    return side.commit()


def _are_unlike(scope: Scope, first: Attempt, second: Attempt) -> bool:
    """Whether two sides leave a variable with values that only a tag could tell apart."""

    def count(form: Form) -> int:
        choices = form.forms if isinstance(form, OneOf) else (form,)
        return sum(x not in (Same(None), Same(MISSING)) for x in choices)

    if not (first.returns and second.returns):
        return False
    pairs = [(first.value_of(x), second.value_of(x)) for x in first.changes | second.changes]
    for pair in (*pairs, (first.result, second.result)):
        a, b = (describe(value).leaving(scope) for value in pair)
        if count(join(a, b)) > max(count(a), count(b)):
            return True
    return False


def _explain(form: Form) -> str:
    """A form in the user's words."""
    match form.general() if isinstance(form, Same) else form:
        case Scalar(_, dtype):
            return dtype.name
        case Array(dtype, shape):
            return f"a {len(shape)}-d {dtype} array"
        case OneOf(forms):
            return ", then ".join(map(_explain, forms[:3])) + (", and so on" if forms[3:] else "")
        case Parts(cls, forms) if issubclass(cls, tuple):
            return f"a {'list' if cls is Items else cls.__name__} of {len(forms)}"
        case Growing(item) | Fresh(contents=Growing(item)) if item:
            return f"a list of {_explain(item)}"
        case Fresh(python_type=cls) | Parts(cls):
            return f"a {getattr(cls, 'python_type', cls).__name__}"
        case Same(obj):
            return repr(obj) if obj is None or obj is MISSING else f"a {type_of(obj).__name__}"
    return "something made in the loop"


def _counted(loop: ops.Loop, value: Any) -> Any:
    """A list that grew by the same amount on every trip has a length that sizes can express."""
    if not isinstance(value, Storage) or loop.trips is None or not sizes.fits(loop.trips, 2**50):
        return value
    at = loop.given.index(from_size(value.length))  # type: ignore[arg-type]
    growth = as_size(loop.following[at]) - as_size(loop.state[at])
    if not isinstance(growth, int):
        return value
    length = as_size(loop.initial[at]) + growth * sizes.maximum(loop.trips, 0)
    return Storage(value.form, length, value.columns) if growth >= 0 else value
