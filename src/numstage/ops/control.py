"""Branches, loops, checks and calls back into Python."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Sequence
from dataclasses import field
from typing import Any

import numpy as np

from ..errors import Failure
from ..graph import (
    INT,
    Evaluator,
    Node,
    Param,
    Region,
    Shape,
    Size,
    Substitution,
    Type,
    Value,
    clone,
    constant,
    current,
    emit,
    sizes,
    walk,
)
from .arrays import Index
from .memory import Load, Store

TRUE = constant(True)


class Control(Node):
    """A node that gives several values. Later ones may have earlier ones in their shapes."""

    given: list[Param] = field(kw_only=True)

    @property
    def outputs(self) -> Sequence[Value]:
        return self.given

    def substitute(self, change: Substitution) -> None:
        super().substitute(change)
        for param in (*self.given, *(p for region in self.regions for p in region.params)):
            change.retype(param)

    def copy(self, change: Substitution) -> Node:
        twin = self.duplicate()
        fields: dict[str, Any] = {
            name: clone(x, change) if isinstance(x, Region) else change(x)
            for name, x in self.named_fields().items()
        }
        twin.update(**fields, given=[change.fresh(param) for param in self.given])
        return twin


def _alike(params: Sequence[Value], values: Sequence[Value]) -> bool:
    kinds = [[(x.dtype, x.ndim, x.type.nesting) for x in side] for side in (params, values)]
    return kinds[0] == kinds[1]


class Cond(Control):
    test: Size
    then: Region
    otherwise: Region
    is_likely: bool = False  # `otherwise` seldom runs, so it is kept small and out of the way

    def result_type(self) -> Type:
        assert all(_alike(self.given, side.results) for side in self.regions), "branches differ"
        return super().result_type()

    @property
    def regions(self) -> Sequence[Region]:
        return (self.then, self.otherwise)

    @property
    def usual_regions(self) -> Sequence[Region]:
        return (self.then,) if self.is_likely else self.regions

    def evaluate(self, run: Evaluator) -> Any:
        return run.region(self.then if run(self.test) else self.otherwise)


class Loop(Control):
    """Every loop: `for index in range(start, stop): again, *state = body(index, *state)`.

    It also ends after a trip whose `again` is false, and with no `stop` it ends only so.
    """

    start: Size
    stop: Size | None
    initial: tuple[Value, ...]
    body: Region
    # For each piece of state, the function that folds each trip's term into it, if the terms
    # may come in any order. A sum of floats has one order, which `loops.sums` spells out.
    folds: tuple[str | None, ...] = ()
    is_library: bool = False  # made from an operation on whole arrays, not by the user
    lanes: int = 1  # how many trips run at once in vector registers
    work: Size | None = None  # for a loop that may run on threads, what it costs in all
    reads_ahead: bool = False  # no trip reads what an earlier one wrote, so lanes are safe

    def result_type(self) -> Type:
        states = (self.initial, self.state, self.following)
        assert all(_alike(self.given, state) for state in states), "a loop's state changes type"
        return super().result_type()

    @property
    def regions(self) -> Sequence[Region]:
        return (self.body,)

    @property
    def index(self) -> Param:
        return self.body.params[0]

    @property
    def state(self) -> list[Param]:
        return self.body.params[1:]

    @property
    def following(self) -> list[Value]:
        return self.body.results[1:]

    @property
    def trips(self) -> Size | None:
        """How often the body runs if that is known beforehand. Less than zero means never."""
        if self.stop is None or self.body.results[0] != TRUE:
            return None
        return self.stop - self.start

    def evaluate(self, run: Evaluator) -> Any:
        state, start, stop = run(self.initial), run(self.start), run(self.stop)
        for index in itertools.count(start) if stop is None else range(start, stop):
            again, *state = run.region(self.body, np.int64(index), *state)
            if not again:
                break
        return state


def has_loop(nodes: Sequence[Node]) -> bool:
    return any(isinstance(node, Loop) for node in walk(nodes))


def reach(position: Size, loops: Sequence[Loop]) -> Size:
    """The most that a position can be on any trip of these loops, given from the outside in."""
    for loop in reversed(loops):
        slope = sizes.slope(position, loop.index)
        if isinstance(slope, int) and loop.stop is not None:
            end = loop.stop - 1 if slope > 0 else loop.start
            position = sizes.substitute(position, {loop.index: end})
    return position


def loop_index(start: Size, stop: Size | None, name: str = "i") -> Param:
    return Param(Type(INT), name, start, 2**62 if stop is None else stop - 1)


def loop_bound(length: Size) -> Size:
    """`n` for `max(n, 0)`. A loop runs as often with either, and proofs prefer the first."""
    atom = sizes.lone_atom(length)
    if isinstance(atom, sizes.Max) and 0 in atom.args:
        return sizes.maximum(*(arg for arg in atom.args if arg != 0))
    return length


def loop(
    start: Size,
    stop: Size,
    body: Callable[..., Sequence[Value] | None],
    initial: Sequence[Value] = (),
    folds: tuple[str | None, ...] = (),
    is_library: bool = True,
) -> Sequence[Value]:
    """Emit a counted loop whose state keeps its types. `body(index, *state)` gives the next."""
    stop = loop_bound(stop) if start == 0 else stop
    index, state = loop_index(start, stop), [Param(x.type) for x in initial]
    with current().inside(Region([index, *state])) as region:
        region.results = [TRUE, *(body(index.as_polynomial, *state) or ())]
    folds = folds or (None,) * len(state)
    given = [Param(x.type) for x in initial]
    return emit(Loop(start, stop, tuple(initial), region, folds, is_library, given=given)).given


def unless_empty(whole: Loop, run: Callable[[], Sequence[Value]]) -> None:
    """Emit `run()` for a loop's results if it has a trip, and else its first state as it is."""
    assert whole.stop is not None
    runs, given, skipped = sizes.less(whole.start, whole.stop), whole.given, list(whole.initial)
    change = Substitution()
    whole.given = [change.fresh(x) for x in given]
    with current().inside(Region()) as some:
        some.results = list(run())
    emit(Cond(runs, some, Region([], [], skipped), given=given))


def in_groups(whole: Loop, length: int, group: Callable[[Size], None]) -> None:
    """Emit a loop without state as `group(first)` for each `length` trips, and then the rest."""
    start, trips = whole.start, whole.trips
    assert whole.stop is not None and trips is not None
    if not sizes.fits(trips):  # An empty range may seem long.
        trips = sizes.maximum(whole.stop, start) - start
    groups = sizes.quotient(sizes.maximum(trips, 0), length)
    loop(0, groups, lambda k: group(start + k * length), is_library=False)
    whole.update(start=start + groups * length)
    if whole.trips != 0:
        emit(whole)


def nest(shape: Shape, body: Callable[[Index], object], outer: Index = ()) -> None:
    """Emit `for index in np.ndindex(shape): body(index)`."""
    if not shape:
        body(outer)
    elif shape[0] == 1:
        nest(shape[1:], body, (*outer, 0))
    else:
        loop(0, shape[0], lambda i: nest(shape[1:], body, (*outer, i)))


def copy(source: Value, target: Value) -> None:
    """Emit the loops that copy one array in memory to another."""
    nest(target.shape, lambda at: emit(Store(target, at, emit(Load(source, at)))))


def cond(
    test: Size,
    then: Callable[[], Sequence[Value] | None],
    otherwise: Callable[[], Sequence[Value] | None] = tuple,
    is_likely: bool = False,
) -> Sequence[Value]:
    """Emit a branch whose sides give values of the same types."""
    if isinstance(test, int):
        return (then if test else otherwise)() or ()
    regions = Region(), Region()
    for region, side in zip(regions, (then, otherwise)):
        with current().inside(region):
            region.results = list(side() or ())
    given = [Param(x.type) for x in regions[0].results]
    return emit(Cond(test, *regions, is_likely, given=given)).given


class Undefined(Node):
    """Stands in for a value on a path where nothing will look at it. An array is empty."""

    of: Type

    def result_type(self) -> Type:
        return self.of

    def evaluate(self, run: Evaluator) -> Any:
        return [] if self.of.nesting else np.zeros((0,) * self.ndim, self.dtype)


class Check(Node):
    """Raise unless the condition holds."""

    condition: Size
    failure: Failure
    details: Shape = ()

    @property
    def is_ordered(self) -> bool:
        return True

    def evaluate(self, run: Evaluator) -> None:
        if not run(self.condition):
            raise self.failure.exception(self.source, *run(self.details))


def check(condition: Size, kind: type[BaseException], message: str, *details: Size) -> None:
    if condition != 1:
        emit(Check(condition, Failure(kind, message), details))


class Wrap(Node):
    """An index of unknown sign, checked, and counted from the end if it is negative."""

    index: Size
    length: Size
    failure: Failure

    def result_type(self) -> Type:
        return Type(INT)

    @property
    def is_ordered(self) -> bool:
        return True

    @property
    def details(self) -> Shape:
        return (self.index, self.length)

    def bounds(self) -> tuple[Sequence[Size], Sequence[Size]]:
        return [0], [self.length - 1]

    def evaluate(self, run: Evaluator) -> Any:
        index, length = run(self.details)
        if not sizes.Within.compute(index + length * (index < 0), length):
            raise self.failure.exception(self.source, index, length)
        return np.int64(index % length)


class Callback(Control):
    """Call Python. `function` takes NumPy arrays and scalars, and returns one for each output.

    Arrays are lent for the call only, and those that come back are copied. Where Python may
    write to an array or hold on to it, `shares` has its position, and it is a reference.
    """

    function: Callable[..., Sequence[Any]]
    inputs: tuple[Value, ...]
    shares: frozenset[int] = frozenset()
    changes: frozenset[int] = frozenset()
    raises: bool = False  # always
    is_open: bool = False  # it may run the user's methods, which can read any array Python holds
    asks_layout: bool = False  # it is ours, and only tells how arrays lie in memory

    @property
    def is_ordered(self) -> bool:
        return True

    def reads(self) -> Sequence[Value]:
        return [x for x in self.inputs if x.type.is_reference or x.type.nesting]

    def writes(self) -> Sequence[Value]:
        return [self.inputs[position] for position in self.changes]

    def evaluate(self, run: Evaluator) -> Any:
        inputs = zip(self.inputs, run(self.inputs))
        return self.function(*(x[()] if _is_boxed(value, x) else x for value, x in inputs))


def _is_boxed(value: Value, contents: Any) -> bool:
    return value.type.is_scalar and value.dtype.kind != "O" and isinstance(contents, np.ndarray)
