"""One loop in place of a copy of its body for each item of a list of like things, such as layers.

Unrolling is always right, and rolling is not: items become copies, and constants become values of
the run. So the first and last trips are unrolled, and the loop between them is kept only if what
it leaves behind looks like what the first trip left.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence
from typing import Any, NoReturn

from .. import ops
from ..errors import StagingError
from ..graph import Argument, Node, Region, Size, current, sizes, walk
from ..library import Traced
from .containers import Container
from .control import adopt
from .forms import Array, Form, Fresh, Parts, Same, describe, is_number, join_all
from .objects import Instance
from .outside import Unread
from .state import Mutable, Scope, Slot, forced, now, stager
from .storage import Items, Storage

_FEWEST = 4  # trips
_SMALLEST_BODY = 24  # nodes; a smaller one gains more from fusing with its neighbours
_DEEPEST = 4  # containers within an item


class _Unlike(StagingError):
    pass


def roll(trips: range, trip: Callable[[Size], Any], site: Hashable) -> range:
    """Stage all these trips, or only some of them. Returns those that are left to unroll."""
    if len(trips) < _FEWEST:
        return trips
    nodes = current().region.nodes
    before = len(nodes)
    trip(trips[0])
    first = nodes[before:]
    if sum(1 for _ in walk(first)) < _SMALLEST_BODY or _calls_python(first):
        return trips[1:]
    scope, region = Scope(), Region()

    def is_original(x: Any) -> bool:
        return isinstance(x, Mutable) and x.born < scope.start

    def rest() -> dict[Slot, Any]:
        _Loop(trips[1:-1]).stage(trip, site)
        trip(trips[-1])
        return {x: _outline(_form(x.value)) for x in scope.before if not is_original(x.value)}

    try:
        attempt = stager().control.attempt(scope, region, rest)
        _require(attempt.returns and not _calls_python(region.nodes))
        _require(_refusals(region.nodes) <= _refusals(first))  # as for `2 ** -index`
        _require(all(_outline(_form(slot.value)) == x for slot, x in attempt.result.items()))
    except StagingError:
        return trips[1:]
    adopt(attempt)
    return range(0)


class _Loop:
    """What its body picks from a fixed sequence comes from tables, which are filled beforehand."""

    def __init__(self, trips: range) -> None:
        self.trips, self.before, self.body = trips, current().region, Scope()
        self.index: Size = 0
        self.tables: list[tuple[list[Form], Storage]] = []
        self.copied: set[Slot] = set()

    def stage(self, trip: Callable[[Size], Any], site: Hashable) -> None:
        active = stager()

        def body(index: Size) -> Size:
            self.index = index
            active.unrollable |= sizes.symbols(index)
            active.rolled[sizes.symbols(index)] = self.pick
            trip(index)
            _require(self.copied.isdisjoint(active.scope.before))  # A copy would miss the change.
            return 1

        active.control.loop(self.trips.start, self.trips.stop, body, site, {})

    def pick(self, items: Sequence[Any], at: Size) -> Any:
        (index,) = sizes.symbols(self.index)
        places: list[Any] = [sizes.substitute(at, {index: k}) for k in self.trips]
        _require(all(isinstance(k, int) and 0 <= k < len(items) for k in places))
        return self.current([items[k] for k in places])

    def current(self, column: Sequence[Any], depth: int = 0) -> Any:
        """Of one thing for each trip, that of the trip which is running."""
        first, *others = column = list(map(forced, column))
        if all(x is first for x in others):
            return first
        if isinstance(first, Container | Instance | tuple) or type(first) is dict:
            _require(all(type(x) is type(first) for x in others))
        if isinstance(first, Container | Instance):
            _require(depth < _DEEPEST and all(x.born < self.body.start for x in column))
            _require(all(x.python_type is first.python_type for x in others))
            return (
                _Excerpt(self, column) if isinstance(first, Instance) else self._copy(column, depth)
            )
        if isinstance(first, tuple):
            _require(all(len(x) == len(first) for x in others))
            return tuple.__new__(type(first), [self.current(x, depth) for x in zip(*column)])
        if type(first) is dict:
            _require(all(list(x) == list(first) for x in others))
            return {key: self.current([x[key] for x in column], depth) for key in first}
        return self._table(column).get(self.index - self.trips.start)

    def _copy(self, column: Sequence[Container], depth: int) -> Mutable:
        self.copied.update(x.state for x in column)
        contents = self.current([x.contents() for x in column], depth + 1)
        copy = column[0].from_contents(column[0].python_type, contents)
        copy.is_copy = True
        return copy

    def _table(self, column: Sequence[Any]) -> Storage:
        forms = list(map(describe, column))
        _require(all(isinstance(form, Same) and form.leaving(self.body) == form for form in forms))
        _require(all(_outline(form) == _outline(forms[0]) for form in forms))
        # A write to an item of a table is checked as if it could reach them all.
        _require(len(set(map(_is_read_only, column))) == 1)
        for known, table in self.tables:
            if known == forms:
                return table
        with current().inside(self.before):
            table = Storage.of(join_all(forms, in_loop=True), Items(column))
        self.tables.append((forms, table))
        return table


class _Excerpt(Instance):
    """The instance of the running trip. Only the attributes that the body reads need be alike."""

    def __init__(self, loop: _Loop, column: Sequence[Instance]) -> None:
        # With a real object, it is never rebuilt from its contents to leave a region.
        Mutable.__init__(self, Unread(_needs_whole))
        self.python_type, self.born, self.is_copy = column[0].python_type, now(), True
        self.loop, self.column = loop, column

    def slot(self, name: str) -> Slot:
        return Slot(name, self.loop.current([x.slot(name).value for x in self.column]))

    def contents(self) -> Any:
        return {}

    slots = outside = property(lambda self: _needs_whole())


def _needs_whole() -> NoReturn:
    raise _Unlike("this needs all of an instance")


def _is_read_only(x: Any) -> bool:
    base = x.value if isinstance(x, Traced) else None
    while isinstance(base, ops.Reshape) or (isinstance(base, ops.View) and not base.is_read_only):
        base = base.base
    return isinstance(base, ops.View) or (isinstance(base, Argument) and not base.is_writeable)


def _require(holds: bool) -> None:
    if not holds:
        raise _Unlike("these trips differ")


def _calls_python(nodes: list[Node]) -> bool:
    return any(isinstance(node, ops.Callback) and node.is_ordered for node in walk(nodes))


def _refusals(nodes: list[Node]) -> set[Hashable]:
    checks = (node for node in walk(nodes) if isinstance(node, ops.Check))
    return {(x.source, x.failure) for x in checks if x.failure.kind is StagingError}


def _form(x: Any, depth: int = 0) -> Form:
    """As `describe`, but with lists, dicts and instances taken for their contents."""
    x = forced(x)
    if isinstance(x, Container | Instance) and depth < _DEEPEST:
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
