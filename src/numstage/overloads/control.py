"""Branches and loops on traced conditions.

Each block runs once, in isolation, while the framework records it. Then we know the forms of what
it changed, and can hand the framework functions that repeat the recording and cast its results.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np

from ..conversion.journal import MOST_ATTEMPTS, Slot, differences, fixed_point
from ..errors import StagingError
from .arithmetic import cast
from .effects import isolated, unobserved
from .forms import (
    Form,
    Optional,
    Partial,
    Same,
    Side,
    Unusable,
    describe,
    describe_variable,
    explain,
    join,
    opened,
)
from .framework import Flat, Path, Type
from .numbers import Hull, hull, widened_hull
from .objects import Contents, reachable
from .run import Isolation, Variable, current_run, decided, run, title

ONE_FORM = "give it one structure and shape on every path"
Closure = Callable[[], Any]
Forms = dict[Slot, Form]
_UNMERGEABLE = (set, bytearray, np.ndarray)  # which cannot hold tensors


class Recording(Side):
    """A block that has been traced."""

    tensors: Sequence[Any] = ()  # all that are in its changes
    repeat: Flat | None = None  # gives them again; None if the block raised, but is never reached

    def results(self, forms: Forms, *args: Any) -> list[Any]:
        assert self.repeat is not None
        again = dict(zip(map(id, self.tensors), self.repeat(*args)))
        return _cast([again.get(id(x), x) for x in _flatten(forms, self)], forms)


def branch(test: Any, then: Closure, otherwise: Closure) -> Any:
    """`then() if test else otherwise()`, for a test that may be traced."""
    if (holds := known_truth(test)) is not None:
        return (then if holds else otherwise)()
    with unobserved():
        return _branch(test, then, otherwise)


def _branch(test: Any, then: Closure, otherwise: Closure) -> Any:
    framework, result = run().framework, Slot("", None)
    condition = framework.truth(test)
    sides = [
        _record(lambda: result.set(then()), [(test, True)]),
        _record(lambda: result.set(otherwise()), [(test, False)]),
    ]
    if not (sides[0].repeat and sides[1].repeat):
        return (then if sides[0].repeat else otherwise)()
    forms = {
        slot: _join(slot, _describe(slot, sides[0]), _describe(slot, sides[1]))
        for slot, _ in differences(sides)
    }
    if isinstance(form := forms.get(result), Unusable):
        run().refuse(f"this expression {form.reason}", ONE_FORM)
    # A branch that merges nothing may still hold the framework's effects, and needs some result.
    first, second = (lambda side=side: side.results(forms) or [condition] for side in sides)
    _assign(forms, framework.cond(condition, first, second), sides)
    for slot in forms:  # What one side alone binds is bound wherever the test goes that way again.
        for side, holds in zip(sides, (True, False)):
            if isinstance(slot.value, Partial) and not isinstance(_describe(slot, side), Optional):
                slot.value.guards.append((test, holds))
    return result.value


def known_truth(test: Any) -> bool | None:
    active = current_run()
    if active is None or not active.framework.is_traced(test):
        return bool(test)
    return decided(test, active.path)


def loop(going: Any, trip: Closure, most_trips: int | None = None) -> None:
    """While `going` holds, make a trip, which gives the next `going`."""
    active = run()
    framework = active.framework
    flag = Slot("", framework.truth(going))
    start = Side(None, {}, None, tuple(active.path))
    forms: Forms = {flag: describe(flag.value, start)}
    trips: list[Recording] = []

    def body(*tensors: Any) -> None:
        _assign(forms, tensors, [start, *trips[-1:]])
        active.path.append((flag.value, True))
        going = trip()
        flag.set(framework.truth(going) if framework.is_traced(going) else bool(going))

    def widened(slot: Slot, side: Recording) -> Form | None:
        before = forms.get(slot) or _describe(slot, start)
        after = _join(slot, before, _describe(slot, side), widened_hull)
        return after if after != before or (slot not in forms and after.types()) else None

    def unsettled(slot: Slot) -> Exception:
        active.refuse(f"`{slot.name}` keeps changing type in this loop: {explain(forms[slot])}")

    def attempt() -> Recording:
        trips.append(_record(body, [], _types(forms), carried=forms))
        return trips[-1]

    last = fixed_point(forms, attempt, widened, unsettled, 2 * MOST_ATTEMPTS)  # Bounds settle too.
    initial = _cast(_flatten(forms, start), forms)
    final = framework.while_loop(lambda *state: last.results(forms, *state), initial, most_trips)
    _assign(forms, final, [start, last])


def _record(
    block: Callable[..., None],
    tests: list[tuple[Any, bool]],
    types: Sequence[Type] = (),
    carried: Iterable[Slot] = (),
) -> Recording:
    active, scope = run(), Isolation()
    framework = active.framework
    side = Recording(None, {}, scope.older, [*active.path, *tests])

    def traced(*args: Any) -> list[Any]:
        with isolated(scope):
            for slot in carried:
                active.watch_here(slot.obj if isinstance(slot, Contents) else slot.value, slot.name)
            block(*args)
            active.check_frozen()
        side.changes = scope.changed()
        roots = (x.value if isinstance(x, Partial) else x for x in side.changes.values())
        found = reachable(roots, lambda x: id(x) in scope.older or framework.is_tensor(x))
        side.tensors = list({id(x): x for x in found if framework.is_tensor(x)}.values())
        return side.tensors

    with on_path(side.path):
        side.repeat = framework.record(traced, types)
    return side


@contextmanager
def on_path(path: Path) -> Iterator[None]:
    """Run code that Python may not reach. Its exception is refused, or dropped if it never does."""
    active = run()
    outer, active.path = active.path, list(path)
    try:
        yield
    except StagingError:
        raise
    except Exception as error:
        if active.framework.is_reachable(path):
            active.refuse_if_for_a_value(error)
            reason = f"this raises {type(error).__name__} under a traced condition: {error}"
            active.refuse(reason, "a graph cannot raise on one path only", error)
    finally:
        active.path = outer


def _describe(slot: Slot, side: Side) -> Form:
    value = side.value_of(slot)
    if isinstance(slot, Contents):
        return opened(value, side) or Same(value, side)
    return describe_variable(value, side) if isinstance(slot, Variable) else describe(value, side)


def _join(slot: Slot, a: Form, b: Form, hull: Hull = hull) -> Form:
    form = join(a, b, hull)
    if isinstance(slot, Contents) and (
        isinstance(form, Unusable) or isinstance(slot.obj, _UNMERGEABLE)
    ):
        run().refuse(
            f"the {type(slot.obj).__name__} in `{slot.name}` changes under a traced condition, "
            "in a way that cannot be merged",
            "its length, keys and attributes must be the same on every path, and it must hold "
            "numbers or tensors where it differs",
        )
    return form


def _types(forms: Forms) -> list[Type]:
    return [type for form in forms.values() for type in form.types()]


def _flatten(forms: Forms, side: Side) -> list[Any]:
    return [x for slot, form in forms.items() for x in form.flatten(side.value_of(slot), side)]


def _cast(leaves: Sequence[Any], forms: Forms) -> list[Any]:
    framework = run().framework
    return [
        framework.zeros(type) if x is None else cast(x, type)
        for x, type in zip(leaves, _types(forms), strict=True)
    ]


def _assign(forms: Forms, tensors: Sequence[Any], sides: Sequence[Side]) -> None:
    """Put merged values in the slots."""
    supply = iter(tensors)
    sources = [{slot: side.value_of(slot) for slot in forms} for side in sides]
    for slot, form in forms.items():
        slot.set(form.make(supply))
    for slot, form in forms.items():
        if isinstance(form, Optional) and isinstance(slot.value, Partial):
            slot.value.guards += ((guard.value, holds) for guard, holds in form.guards)
    _freeze_copies(sources)


def _freeze_copies(sources: list[dict[Slot, Any]]) -> None:
    """A merged list is a copy. That shows if the original has another name, and one changes."""
    active = run()
    is_tensor = active.framework.is_tensor

    def mutable_in(slot: Slot, value: Any) -> list[Any]:
        value = value.value if isinstance(value, Partial) else value
        found = reachable([value], is_tensor)
        skipped = value if isinstance(slot, Contents) else None  # which is our own copy
        return [x for x in found if x is not skipped and active.identity(x)]

    named: set[int | None] | None = None
    for values in sources:
        originals = {slot: mutable_in(slot, value) for slot, value in values.items()}
        counts = Counter(active.identity(x) for found in originals.values() for x in found)
        for slot, found in originals.items():
            merged = {id(x): x for x in mutable_in(slot, slot.value)}
            if replaced := [x for x in found if id(x) not in merged]:
                named = named or set(map(active.identity, active.references()))
                keys = map(active.identity, replaced)
                if shared := [x for x, k in zip(replaced, keys) if k in named or counts[k] > 1]:
                    kinds = set(map(is_tensor, shared))
                    copies = (x for x in merged.values() if not any(x is y for y in found))
                    alike = (x for x in copies if is_tensor(x) in kinds)
                    active.freeze([*shared, *alike], title(slot))
