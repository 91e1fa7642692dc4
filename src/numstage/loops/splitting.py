"""Split a loop that must run in order, so that the part which need not gets lanes or threads.

    for i in range(n):                 for each block:
        total += exp(x[i])     =>          for i in block: terms[i] = exp(x[i])
                                           for i in block: total += terms[i]

The user's arithmetic keeps its order, and so its bits.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NamedTuple

from .. import ops
from ..graph import (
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
from .lanes import SCALAR_NODES

_SHORT_BLOCK = 256  # trips, whose terms fit on the stack
_LONG_BLOCK = 4096  # for threads to share


class Parts(NamedTuple):
    """A loop's body, as what no trip needs from another and what is left."""

    loop: ops.Loop
    free: list[Node]
    tied: list[Node]

    @property
    def terms(self) -> list[Value]:
        """What the free part hands to the other."""
        needed = values_in(self.loop.following).union(*map(free_values, self.tied))
        return [x for node in self.free for x in node.outputs if x in needed]

    @property
    def free_loop(self) -> ops.Loop:
        """A sketch of the first half, for weighing."""
        body = Region([self.loop.index], self.free, [constant(True)])
        return ops.Loop(self.loop.start, self.loop.stop, (), body, given=[])

    def emit(self, schedule: Callable[[ops.Loop], object], for_threads: bool) -> Sequence[Value]:
        """`schedule` emits each half."""
        loop, terms = self.loop, self.terms
        length = _LONG_BLOCK if for_threads else _SHORT_BLOCK
        count, bounds = sums.blocks(loop, length)
        buffers = [emit(ops.New(x.dtype, (length,))) for x in terms]

        def block(number: Size, *state: Value) -> Sequence[Value]:
            start, stop = bounds(number)
            place = (loop.index.as_polynomial - start,)
            stores = [ops.Store(buffer, place, x) for buffer, x in zip(buffers, terms)]
            first = Region([loop.index], [*self.free, *stores], [constant(True)])
            schedule(ops.Loop(start, stop, (), first, given=[]))

            change = Substitution()
            second = Region([change.fresh(x) for x in loop.body.params])
            with current().inside(second):
                for buffer, x in zip(buffers, terms):
                    change[x] = emit(ops.Load(buffer, change(place)))
            second.nodes += (node.copy(change) for node in self.tied)
            second.results = change(loop.body.results)
            given = [Param(x.type) for x in state]
            schedule(ops.Loop(start, stop, state, second, (None,) * len(state), given=given))
            return given

        return ops.loop(0, count, block, loop.initial, is_library=False)


def parts_of(loop: ops.Loop, aliases: Aliases) -> Parts | None:
    # The halves are copies, in which `aliases` could not follow an array that is passed along.
    nodes = list(walk([loop]))
    passed = [x for node in nodes if node.regions for x in node.outputs]
    passed += (node.item for node in nodes if isinstance(node, ops.Put))
    if loop.trips is None or not all(x.type.is_scalar for x in passed):
        return None
    # Checks never cross, so they all go to one side.
    parts = _partition(loop, aliases, frees_checks=True)
    if any(map(_may_not_return, parts.free)) and any(map(_may_not_return, parts.tied)):
        parts = _partition(loop, aliases, frees_checks=False)
    return parts if parts.free and parts.tied else None


def _partition(loop: ops.Loop, aliases: Aliases, frees_checks: bool) -> Parts:
    parts, written = Parts(loop, [], []), aliases.written([loop])
    unknown, is_after_check = set[Value](loop.state), False
    for node in loop.body.nodes:
        inside = list(walk([node]))
        is_after_check |= not frees_checks and _may_not_return(node)
        if (
            unknown.isdisjoint(free_values(node))
            and all(isinstance(x, SCALAR_NODES) for x in inside)
            and all(x.type.is_scalar for x in node.outputs)
            and all(written.isdisjoint(aliases.origins(y)) for x in inside for y in x.reads())
            and (not is_after_check or isinstance(node, ops.Map))
        ):
            parts.free.append(node)
        else:
            parts.tied.append(node)
            unknown.update(node.outputs)
    return parts


def _may_not_return(node: Node) -> bool:
    return any(x.is_ordered or (isinstance(x, ops.Loop) and x.stop is None) for x in walk([node]))
