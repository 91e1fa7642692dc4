"""What each value of a graph holds during one run, in the form that its user needs."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any

from ..errors import Failure
from ..graph import BOOL, Computed, Constant, Node, Size, Value
from .capacities import Capacities
from .memory import Buffer, Reference
from .scalars import Scalars
from .target import Array, Failed, Lengths, Target, Tracer
from .views import Extents, fit, masked


class Frame:
    def __init__(self, target: Target, capacities: Capacities) -> None:
        self.target, self.capacities = target, capacities
        self.tracer = target if isinstance(target, Tracer) else None
        self.values: dict[Value, Any] = {}  # thin arrays, references, lists and known indices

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

    def filled(self, x: Value, filler: Any) -> Array:
        """With its padding set to a value that does no harm."""
        if not (extents := self.extents(x)).is_padded:
            return self.array(x)
        return masked(self.target, self.array(x), extents, self.target.array(filler, x.dtype))

    def held(self, x: Value, contents: Array | None = None) -> Any:
        """These contents as `x` has them, which for a reference or a list is in a new buffer."""
        if x.type.nesting and not self.tracer:
            return []
        if not (x.type.is_reference or x.type.nesting):
            return self.target.zeros(self.room(x), x.dtype) if contents is None else contents
        buffer = Buffer(self.target, self.room(x), x.dtype)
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
