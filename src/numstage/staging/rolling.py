"""One loop in place of a copy of its body for each item of a list of like things, such as layers.

Unrolling is always right, and rolling is not: items become copies, and constants become values of
the run. So the first and last trips are unrolled, and the loop between them is kept only if what
it leaves behind looks like what the first trip left.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable
from typing import Any

from .. import ops
from ..errors import StagingError
from ..graph import Node, Region, current, walk
from ..library import Series, Traced
from .containers import Container
from .control import adopt
from .forms import Array, Form, Fresh, Parts, Same, describe, frozen, is_number, join_all
from .state import Scope, forced, stager
from .storage import Items, Storage

FEWEST = 4  # items
_SMALLEST_BODY = 24  # nodes; a smaller one gains more from fusing with its neighbours
_DEEPEST = 4  # containers within an item


class _Unlike(StagingError):
    pass


def roll(
    series: Series, count: int, trip: Callable[[Any], None], site: Hashable, first: list[Node]
) -> bool:
    """Stage all trips but the first, which made these nodes, or else do nothing."""
    if sum(1 for _ in walk(first)) < _SMALLEST_BODY or _calls_python(first):
        return False
    control, scope, region = stager().control, Scope(), Region()

    def items() -> list[Any]:
        before = len(region.nodes), len(scope.before)
        found = [series.item(k) for k in range(1, count - 1)]
        _require(before == (len(region.nodes), len(scope.before)))  # as `map` might not
        return found

    def rolled() -> None:
        middle = Items(items())
        forms = list(map(_form, middle))
        _require(all(_outline(form) == _outline(forms[0]) for form in forms))
        stored = Storage.of(frozen(join_all(forms, in_loop=True) or forms[0]), middle)
        stager().each(0, len(middle), lambda i: trip(stored.get(i)), site)
        _require(forms == list(map(_form, items())))
        trip(series.item(count - 1))
        outlines.update((slot, _outline(_form(slot.value))) for slot in scope.before)

    outlines: dict[Any, Any] = {}
    try:
        attempt = control.attempt(scope, region, rolled)
        _require(attempt.returns and not _calls_python(region.nodes))
        _require(_refusals(region.nodes) <= _refusals(first))  # as for `2 ** -index`
        _require(all(_outline(_form(slot.value)) == outlines[slot] for slot in outlines))
    except StagingError:
        return False
    adopt(attempt)
    return True


def _require(holds: bool) -> None:
    if not holds:
        raise _Unlike("these trips differ")


def _calls_python(nodes: list[Node]) -> bool:
    return any(isinstance(node, ops.Callback) and node.is_ordered for node in walk(nodes))


def _refusals(nodes: list[Node]) -> set[Hashable]:
    checks = (node for node in walk(nodes) if isinstance(node, ops.Check))
    return {(x.source, x.failure) for x in checks if x.failure.kind is StagingError}


def _form(x: Any, depth: int = 0) -> Form:
    """As `describe`, but with lists and dicts taken for their contents."""
    x = forced(x)
    if isinstance(x, Container) and depth < _DEEPEST:
        return Fresh(type(x), x.python_type, _form(x.contents(), depth + 1), x.is_copy)
    if isinstance(x, tuple):
        return Parts(type(x), tuple(_form(part, depth) for part in x))
    if type(x) is dict:
        return Parts(dict, tuple(_form(part, depth) for part in x.values()), tuple(x))
    return describe(x)


def _outline(form: Form) -> Any:
    """What later code may rely on: types, which numbers are constants, and this call's sizes."""
    match form:
        case Same(Traced()):
            return _outline(general) if (general := form.general()) != form else form
        case Same(obj) if is_number(obj):
            return type(obj)
        case Array(dtype, shape, layout):
            return dtype, layout, [n and current().facts.in_example(n) for n in shape]
        case Parts(cls, forms, keys):
            return cls, keys, list(map(_outline, forms))
        case Fresh(_, cls, contents, is_copy):
            return cls, is_copy, _outline(contents)
    return form
