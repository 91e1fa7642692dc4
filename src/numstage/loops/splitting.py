"""Split a loop that must run in order, so that the part which need not gets lanes or threads.

    for i in range(n):                 for each block:
        total += exp(x[i])     =>          for i in block: terms[i] = exp(x[i])
                                           for i in block: total += terms[i]

A cheap recurrence on which costly work depends runs through the block before both, by itself.
The user's arithmetic keeps its order, and so its bits.
"""

from __future__ import annotations

from collections.abc import Callable, Container, Iterator, Sequence
from typing import NamedTuple

from .. import ops
from ..graph import (
    Facts,
    Node,
    Param,
    Region,
    Size,
    Substitution,
    Value,
    constant,
    current,
    emit,
    free_values,
    values_in,
    walk,
)
from ..rewrite import Aliases
from . import sums
from .lanes import SCALAR_NODES, may_pass_checks

_SHORT_BLOCK = 256  # trips, whose terms fit on the stack
_LONG_BLOCK = 4096  # for threads to share

Buffers = dict[Value, ops.New]  # for each value, one element to a trip


class Parts(NamedTuple):
    """A loop's body, as what no trip needs from another and what is left."""

    loop: ops.Loop
    free: list[Node]
    tied: list[Node]
    ahead: list[Value]  # the state that is worked out first, which to the others is an array
    lead: list[Node]  # what that takes

    @property
    def carried(self) -> list[Value]:
        return [x for x in self.loop.state if x not in self.ahead]

    @property
    def terms(self) -> list[Value]:
        """What the free part hands to the tied one."""
        needed = values_in(_following(self.loop, self.carried)).union(*map(free_values, self.tied))
        return [x for node in self.free for x in node.outputs if x in needed]

    def sketch(self) -> ops.Loop:
        """The free part as a loop, for weighing."""
        assert self.loop.stop is not None
        arrays = {x: ops.New(x.dtype, (_SHORT_BLOCK,)) for x in self.ahead}
        return self._part((self.loop.start, self.loop.stop), self.free, {}, arrays, {})

    def emit(self, schedule: Callable[[ops.Loop], object], for_threads: bool) -> Sequence[Value]:
        """`schedule` emits each part."""
        loop, length = self.loop, _LONG_BLOCK if for_threads else _SHORT_BLOCK
        count, bounds = sums.blocks(loop, length)
        ahead, terms = (
            {x: emit(ops.New(x.dtype, (length,))) for x in values}
            for values in (self.ahead, self.terms)
        )

        def block(number: Size, *before: Value) -> Sequence[Value]:
            state = dict[Value, Value](zip(loop.state, before))

            def run(
                nodes: list[Node], carried: list[Value], takes: Buffers, gives: Buffers
            ) -> None:
                part = self._part(
                    bounds(number), nodes, {x: state[x] for x in carried}, takes, gives
                )
                state.update(zip(carried, part.given))
                schedule(part)

            if ahead:
                run(self.lead, self.ahead, {}, ahead)
            run(self.free, [], ahead, terms)
            run(self.tied, self.carried, ahead | terms, {})
            return list(state.values())

        return ops.loop(0, count, block, loop.initial, is_library=False)

    def _part(
        self,
        bounds: tuple[Size, Size],
        nodes: list[Node],
        state: dict[Value, Value],
        takes: Buffers,
        gives: Buffers,
    ) -> ops.Loop:
        """A loop of copies of these nodes, which loads some values and stores others."""
        change, (start, stop) = Substitution(), bounds
        carried = [x for x in self.loop.state if x in state]
        body = Region([change.fresh(x) for x in (self.loop.index, *carried)])
        place = (body.params[0].as_polynomial - start,)
        with current().inside(body):
            for x, buffer in takes.items():
                change[x] = emit(ops.Load(buffer, place))
            body.nodes += (node.copy(change) for node in nodes)
            for x, buffer in gives.items():
                emit(ops.Store(buffer, place, change(x)))
        body.results = [constant(True), *change(_following(self.loop, carried))]
        given, folds = [Param(x.type) for x in carried], (None,) * len(carried)
        return ops.Loop(start, stop, tuple(state.values()), body, folds, given=given)


def _following(loop: ops.Loop, state: Sequence[Value]) -> list[Value]:
    return [new for old, new in zip(loop.state, loop.following) if old in state]


def ways_to_split(loop: ops.Loop, aliases: Aliases, facts: Facts) -> Iterator[Parts]:
    # The parts are copies, in which `aliases` could not follow an array that is passed along.
    nodes = list(walk([loop]))
    passed = [x for node in nodes if node.regions for x in node.outputs]
    passed += (node.item for node in nodes if isinstance(node, ops.Put))
    if loop.trips is None or not all(x.type.is_scalar for x in passed):
        return
    written = aliases.written([loop])

    def is_pure(node: Node) -> bool:
        inside = list(walk([node]))
        return all(isinstance(x, SCALAR_NODES) for x in inside) and all(
            written.isdisjoint(aliases.origins(y)) for x in inside for y in x.reads()
        )

    exits = _may_not_return(loop)
    recurrences = _cheap_recurrences(loop, lambda x: may_pass_checks(x, facts) and is_pure(x))
    for ahead, lead in [([], [])] + [recurrences] * bool(recurrences[0]):
        # Checks never cross, so they all go to one side.
        parts = _partition(Parts(loop, [], [], ahead, lead), is_pure, ())
        if not (exits.isdisjoint(parts.free) or exits.isdisjoint(parts.tied)):
            parts = _partition(Parts(loop, [], [], ahead, lead), is_pure, exits)
        if parts.free and parts.tied:
            yield parts


def _cheap_recurrences(
    loop: ops.Loop, may_lead: Callable[[Node], bool]
) -> tuple[list[Value], list[Node]]:
    """The state that a few quick steps take from trip to trip, and those steps."""
    following, inside = dict[Value, Value](zip(loop.state, loop.following)), set(loop.body.nodes)
    results = {x for node in inside for x in node.outputs if x is not node}
    chosen: set[Value] = set()
    for state in loop.state:
        needed, pending = set[Value]([state]), list[Value]([state])
        for x in pending:
            uses = x.uses if isinstance(x, Node) and x in inside else values_in([following.get(x)])
            pending += uses - needed
            needed.update(uses)
        steps = inside & needed
        is_quick = all(may_lead(x) and not (isinstance(x, ops.Map) and x.cost > 1) for x in steps)
        if is_quick and needed.isdisjoint(results):
            chosen |= needed
    return [x for x in loop.state if x in chosen], [x for x in loop.body.nodes if x in chosen]


def _partition(
    parts: Parts, is_pure: Callable[[Node], bool], tied_checks: Container[Node]
) -> Parts:
    unknown, is_after_check = set(parts.carried), False
    for node in parts.loop.body.nodes:
        is_after_check |= node in tied_checks
        if (
            unknown.isdisjoint(free_values(node))
            and is_pure(node)
            and (not is_after_check or isinstance(node, ops.Map))
        ):
            parts.free.append(node)
        else:
            parts.tied.append(node)
            unknown.update(node.outputs)
    return parts


def _may_not_return(loop: ops.Loop) -> set[Node]:
    """The nodes of a body that may raise, or never end on a trip that Python would not reach."""
    computed = {*loop.state, *(x for node in walk(loop.body.nodes) for x in node.outputs)}

    def may_be_endless(x: Node) -> bool:
        if not isinstance(x, ops.Loop):
            return False
        # A count that doubles on each trip is as good as endless by the end of a block.
        is_steady = x.stop is not None and computed.isdisjoint(values_in([x.stop - x.start]))
        return x.stop is None or not (x.is_library or is_steady)

    nodes = loop.body.nodes
    return {node for node in nodes if any(x.is_ordered or may_be_endless(x) for x in walk([node]))}
