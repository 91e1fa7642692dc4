"""Skip the stretches of a search in which no trip would do anything.

    for i in range(n):                   for each block:
        if x[i] < best:        =>            if any(x[i] < best for i in block):
            best, at = x[i], i                   the block's trips, in order

The test runs in lanes. Few blocks hold a new record, and only one holds the trip that breaks.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence

from .. import ops
from ..graph import (
    BOOL,
    Node,
    Param,
    Region,
    Size,
    Substitution,
    Value,
    as_size,
    clone,
    constant,
    current,
    emit,
    free_values,
    from_size,
    sizes,
    values_in,
    walk,
)
from ..rewrite.aliasing import flows
from . import sums

_BLOCK = 32  # trips
_TRUE, _FALSE = constant(True), constant(False)


class Search:
    def __init__(self, loop: ops.Loop) -> None:
        self.loop, self.nodes = loop, list(walk(loop.body.nodes))
        self.flows = dict(flow for node in self.nodes for flow in flows(node))
        # State that no trip reads, such as the index, needs only the last trip to set it.
        read = values_in(loop.body.results).union(*map(free_values, loop.body.nodes))
        self.kept = {x: new for x, new in zip(loop.state, loop.following) if x in read}

    def is_one(self) -> bool:
        """Whether the loop only looks, and acts if it meets what it seeks or beats its record."""
        loop = self.loop
        return (
            loop.stop is not None
            and self._only_looks()
            and all(x.type.is_scalar and x.dtype.kind in "biuf" for x in loop.state)
            and all(self._may_stay(new, x) for x, new in self.kept.items())
            and (loop.trips is None or self._tests_its_state())
        )

    def _only_looks(self) -> bool:
        """It may check its state, though, since a block's first trip would do the very same."""
        moving: set[Value] = {self.loop.index}
        for node in self.loop.body.nodes:
            if not moving.isdisjoint(free_values(node)):
                moving.update(node.outputs)
            elif isinstance(node, ops.Check | ops.Wrap):
                continue
            if not all(isinstance(x, ops.Map | ops.Load | ops.Cond) for x in walk([node])):
                return False
        return True

    def _may_stay(self, x: Value, state: Value) -> bool:
        if isinstance(x, ops.Map) and x.function == "where":
            return any(self._may_stay(side, state) for side in x.inputs[1:])
        if x is state or x.dtype == BOOL:
            return True
        match list(x.symbols & self.flows.keys()):
            case [merged]:
                sides = (Substitution([(merged, side)])(x) for side in self.flows[merged].sources)
                return any(self._may_stay(side, state) for side in sides)
        return False

    def _tests_its_state(self) -> bool:
        tainted = set[Value](self.kept)
        for node in self.nodes:
            match node:
                case ops.Map("where", (test, _, _)) | ops.Cond(test):
                    if not tainted.isdisjoint(values_in([test])):
                        return True
                case _ if not tainted.isdisjoint(node.uses):
                    tainted.add(node)
        return False

    def emit(self, schedule: Callable[[ops.Loop], object]) -> Sequence[Value]:
        """`schedule` emits the loop that tests a block."""
        count, bounds = sums.blocks(self.loop, _BLOCK)

        def block(number: Size, *state: Value) -> Sequence[Value]:
            start, stop = bounds(number)

            def look() -> Sequence[Value]:
                schedule(probe := self.probe(start, state))
                return probe.given

            # The first block spares a short search the test, and the last may not be whole.
            is_inner = sizes.less(0, number) * sizes.less(number + 1, count)
            (acts,) = ops.cond(is_inner, look, lambda: [_TRUE])
            return ops.cond(
                as_size(acts), lambda: self._in_order(start, stop, state), lambda: [_TRUE, *state]
            )

        index, state = ops.loop_index(0, count), [Param(x.type) for x in self.loop.state]
        with current().inside(Region([index, *state])) as body:
            body.results = list(block(index.as_polynomial, *state))
        given, folds = [Param(x.type) for x in state], self.loop.folds
        return emit(ops.Loop(0, count, self.loop.initial, body, folds, given=given)).given

    def _in_order(self, start: Size, stop: Size, state: Sequence[Value]) -> Sequence[Value]:
        """Run some trips. Gives whether to go on, and the state."""
        trips = clone(self.loop.body, Substitution())
        trips.params.insert(1, Param(_TRUE.type))
        trips.results.insert(1, trips.results[0])
        initial = (_TRUE, *state)
        given = [Param(x.type) for x in initial]
        return emit(ops.Loop(start, stop, initial, trips, (None,) * len(given), given=given)).given

    def probe(self, start: Size, state: Sequence[Value]) -> ops.Loop:
        """A loop that tells whether any trip of a block would break, or change this state."""
        loop, so_far = self.loop, Param(_TRUE.type)
        change, again = Substitution(zip(loop.state, state)), as_size(loop.body.results[0])
        with current().inside(Region([change.fresh(loop.index), so_far])) as body:
            for node in loop.body.nodes:
                if (side := _going_on(node, again)) and not side.nodes:
                    for merged, x in zip(node.outputs, side.results):
                        change[merged] = change(x)  # A trip that breaks counts in any case.
                else:
                    emit(node.copy(change))
            pairs = ((change(new), change(x)) for x, new in self.kept.items())
            signs = [_differs(new, old) for new, old in pairs if new != old]
            acts: Value = so_far
            for sign in dict.fromkeys([*signs, from_size(1 - change(again), BOOL)]):
                acts = ops.apply("bitwise_or", acts, sign)
        body.results = [_TRUE, acts]
        given = [Param(_TRUE.type)]
        return ops.Loop(start, start + _BLOCK, (_FALSE,), body, ("bitwise_or",), True, given=given)


def _going_on(node: Node, again: Size) -> Region | None:
    """The side that does not break, if this is the branch that decides."""
    if not isinstance(node, ops.Cond):
        return None
    return {node.test: node.then, 1 - node.test: node.otherwise}.get(again)


def _differs(new: Value, old: Value) -> Value:
    if isinstance(new, ops.Map) and new.function == "where" and new.inputs[2] == old:
        return new.inputs[0]
    differs = ops.apply("not_equal", new, old)
    if new.dtype.kind != "f":
        return differs
    signs = (ops.apply("signbit", x) for x in (new, old))
    return ops.apply("bitwise_or", differs, ops.apply("not_equal", *signs))
