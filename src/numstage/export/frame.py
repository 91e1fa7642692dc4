"""What each value of a graph holds during one run, in the form that its user needs."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any

from ..errors import Failure
from ..graph import BOOL, INT, Computed, Constant, DType, Node, Size, Value
from .capacities import Capacities
from .heaps import Family, Heap, Placed, padded
from .memory import Buffer, Reference
from .scalars import Scalars
from .target import Array, Failed, Lengths, Target, Tracer
from .views import Extents, fit, masked


class Frame:
    def __init__(self, target: Target, capacities: Capacities, families: Sequence[Family]) -> None:
        self.target, self.capacities = target, capacities
        self.tracer = target if isinstance(target, Tracer) else None
        self.values: dict[Value, Any] = {}  # thin arrays, references, lists and known indices
        self.heaps: dict[Value, Heap] = {}
        self.holders = {x for family in families for x in family.holders}
        for family in families:
            heap = Heap(target, family.room, self.dtype(family.members[0]))
            self.heaps |= dict.fromkeys(family.members, heap)

    @property
    def scalars(self) -> Scalars:
        """Made anew, since a cycle would keep a run's arrays alive until the next collection."""
        return Scalars(self.target, self.thin if self.tracer else self._number, bool(self.tracer))

    def is_same(self, x: Value, argument: Value) -> bool:
        return self.values.get(x) is self.values[argument]

    def room(self, x: Value) -> Lengths:
        return self.capacities.shape(x) if self.tracer else self.scalars.sizes(x.shape)

    def extents(self, x: Value) -> Extents:
        return Extents(self.room(x), self.scalars.sizes(x.shape))

    def thin(self, x: Value) -> Array:
        if isinstance(x, Constant):
            return self.target.array(x.data, x.dtype)
        if isinstance(x, Computed):
            evaluate = self.scalars.test if x.dtype == BOOL else self.scalars.size
            return self.target.array(evaluate(x.size), x.dtype)
        found = self.values[x]
        if type(found) is int:
            return self.target.array(found, x.dtype)
        return found.read() if x.type.is_reference or x.type.nesting else found

    def peek(self, x: Value) -> Array:
        """With its whole shape, for an operation that copies what it takes before any write."""
        found = self.values.get(x)
        contents = found.peek() if isinstance(found, Reference) else self.thin(x)
        return fit(self.target, contents, self.shape(x), x.dtype)

    def _number(self, x: Value) -> Any:
        return self.thin(x) if x.type.is_reference else self.values[x]

    def array(self, x: Value, like: Value | None = None) -> Array:
        return fit(self.target, self.thin(x), self.room(like or x), x.dtype)

    def dtype(self, x: Value) -> DType:
        """That of its contents, which in a list may be addresses."""
        return INT if x in self.holders else x.dtype

    def carried_dtype(self, x: Value) -> DType:
        return INT if x in self.heaps else self.dtype(x)

    def carried(self, x: Value, room: Lengths) -> Array:
        """What the target's control flow and lists hold of `x`: its contents, or its addresses."""
        if x in self.heaps:
            return padded(self.target, self.values[x].addresses, room)
        if x in self.holders:
            return padded(self.target, self.thin(x), room)
        return fit(self.target, self.thin(x), room, x.dtype)

    def new(self, x: Value, contents: Array | None = None) -> Any:
        """As `held`, for an array that is made or passed in here."""
        if x not in self.heaps:
            return self.held(x, contents)
        placed = self.heaps[x].allocate(self.room(x))
        if contents is not None:
            placed.write(contents)
        return placed

    def filled(self, x: Value, filler: Any) -> Array:
        """With its padding set to a value that does no harm."""
        if not (extents := self.extents(x)).is_padded:
            return self.array(x)
        return masked(self.target, self.array(x), extents, self.target.array(filler, x.dtype))

    def held(self, x: Value, contents: Array | None = None) -> Any:
        """What was carried, as `x` has it, which for a reference or a list is in a new buffer."""
        if x.type.nesting and not self.tracer:
            return []
        if not (x.type.is_reference or x.type.nesting):
            return self.target.zeros(self.room(x), x.dtype) if contents is None else contents
        room, dtype = self.room(x), self.carried_dtype(x)
        if x in self.heaps:
            addresses = self.target.zeros(room, dtype) if contents is None else contents
            return Placed(self.heaps[x], padded(self.target, addresses, room))
        buffer = Buffer(self.target, room, dtype)
        if contents is not None:
            buffer.write(contents)
        return buffer

    def passed(self, x: Value) -> Any:
        """As Python's control flow passes it on."""
        return self.values[x] if x in self.values else self.thin(x)

    def shape(self, x: Value) -> Lengths:
        return self.values[x].shape if isinstance(self.values.get(x), Reference) else self.room(x)

    def check(self, holds: Any, node: Node, failure: Failure, details: Sequence[Size]) -> None:
        report = functools.partial(failure.exception, node.source)
        holds = holds if self.tracer else bool(holds)
        if holds is False:
            raise Failed(report, self.scalars.sizes(details))
        if self.tracer and holds is not True:
            self.tracer.check(holds, report, self.scalars.sizes(details))
