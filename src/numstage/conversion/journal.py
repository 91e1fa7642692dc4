"""What every overload needs that cannot tell which way a branch goes, or how long a loop runs.

State lives in slots, and each change goes into the journal of the current scope. So a block can
run in isolation: we learn what it changes, whoever's code does it, and then put everything back.

    a branch    isolates both sides, and merges their `differences`
    a loop      isolates its body until what it knows of its state reaches a `fixed_point`

What a value is, and how two become one, is for staging and for each framework to say.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextvars import ContextVar
from typing import Any, TypeVar

from ..clock import now
from ..structs import Struct
from .defaults import unbound_local

ALWAYS = -1  # the birth of whatever was there before the call
MOST_ATTEMPTS = 6  # Types settle in two or three, so by now one is growing without end.
UNBOUND: Any = type("Unbound", (), {"__repr__": lambda self: "<unbound>"})()


class Slot:
    __slots__ = ("born", "name", "value")

    def __init__(self, name: str, value: Any, born: int | None = None) -> None:
        self.name, self.value = name, value
        self.born = now() if born is None else born

    def set(self, value: Any) -> None:
        scope = current_scope()
        if scope is not None and self.born < scope.start:
            scope.before.setdefault(self, self.value)
        self.value = value


class Scope:
    """The journal of a block, while it runs within `with scope:`."""

    def __init__(self) -> None:
        self.start = now()
        self.outer: Scope | None = None
        self.before: dict[Slot, Any] = {}  # the older slots that it changed, and what they held
        self.changes: dict[Slot, Any] = {}  # what it had left in them, once they are put back

    def __enter__(self) -> None:
        self.outer = current_scope()
        _scope.set(self)

    def __exit__(self, *exception: object) -> None:
        _scope.set(self.outer)
        self.changes = {slot: slot.value for slot in self.before}
        for slot, value in self.before.items():
            slot.value = value
        self.before = {}

    def changed_so_far(self) -> list[Slot]:
        """The older slots that differ at this moment, which may be within inner scopes."""
        slots: list[Slot] = []
        scope = current_scope()
        while scope and scope is not self.outer:
            slots += (slot for slot in scope.before if slot.born < self.start)
            scope = scope.outer
        return slots


_scope: ContextVar[Scope | None] = ContextVar("scope", default=None)
current_scope = _scope.get


class Outcome(Struct):
    """What a block returned, and what it would have left in the slots."""

    result: Any
    changes: dict[Slot, Any]

    def value_of(self, slot: Slot) -> Any:
        return self.changes.get(slot, slot.value)

    def commit(self) -> Any:
        """Go on as if the block had run in line."""
        for slot, value in self.changes.items():
            slot.set(value)
        return self.result


def isolate(block: Callable[[], Any]) -> Outcome:
    """Run a block, and undo its changes to the slots."""
    scope = Scope()
    with scope:
        result = block()
    return Outcome(result, scope.changes)


def differences(sides: Sequence[Outcome]) -> Iterator[tuple[Slot, list[Any]]]:
    """The slots that a branch must merge, each with its value on either side."""
    first, second = sides
    for slot in first.changes | second.changes:
        values = [first.value_of(slot), second.value_of(slot)]
        # What both sides assign may have been made by one, and still has to leave it.
        if values[0] is not values[1] or (slot in first.changes and slot in second.changes):
            yield slot, values


Form = TypeVar("Form")
Trip = TypeVar("Trip", bound=Outcome)


def fixed_point(
    forms: dict[Slot, Form],
    attempt: Callable[[], Trip],
    widened: Callable[[Slot, Trip], Form | None],
    unsettled: Callable[[Slot], Exception],
    most_attempts: int = MOST_ATTEMPTS,
) -> Trip:
    """Attempt a loop's body until `forms` has room for all that it leaves, and return that trip.

    `attempt` isolates the body, on any state of these forms. `widened` gives the form that a slot
    needs after that trip, or None if it needs no other.
    """
    for _ in range(most_attempts):
        trip, wider = attempt(), {}
        for slot, value in trip.changes.items():
            if (slot in forms or value is not slot.value) and (form := widened(slot, trip)):
                wider[slot] = form
        if not wider:
            return trip
        forms.update(wider)
    raise unsettled(next(iter(wider)))


class Journalled:
    """The `variables` hooks that keep each local in a slot. Derive from it to use `isolate`."""

    def init(self, name: str) -> Slot:
        return Slot(name, UNBOUND)

    def read(self, slot: Slot) -> Any:
        if slot.value is UNBOUND:
            raise unbound_local(slot.name)
        return slot.value

    def assign(self, slot: Slot, value: Any) -> None:
        slot.set(value)

    def delete(self, slot: Slot) -> None:
        self.read(slot)
        slot.set(UNBOUND)
