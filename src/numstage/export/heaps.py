"""References whose other names depend on the path taken, as addresses in one long buffer.

Branches, loops and lists then pass on the addresses, and every name sees every write. That costs a
gather for each read and a scatter for each write, so it is only for what `ownership` finds.
"""

from __future__ import annotations

import math

from .. import ops
from ..errors import StagingError
from ..graph import INT, Argument, DType, Graph, Value, walk
from ..rewrite.partition import Partition
from ..rewrite.references import links
from ..structs import Struct
from .capacities import Capacities
from .memory import Buffer, Reference
from .ownership import Refusals
from .target import Array, Inexpressible, Lengths, Target
from .views import Regrouping, Window, clamped, fit, masked, reshape

_BOUND_IT = "give each loop a fixed `range`, for a derivative's own writes too, or write to a copy"


class Family(Struct):
    """References, or lists, that are joined by views and control flow, and so share a heap."""

    members: list[Value]
    holders: list[Value]  # the lists that members are put in
    room: int


def families(graph: Graph, capacities: Capacities, conflicts: Refusals) -> list[Family]:
    """Those of these names. Where a heap would have no bound, the name's own refusal stands."""
    joined, found = Partition[object](), dict[object, Family]()
    pairs = [pair for node in walk(graph.body.nodes) for pair in links(node)]
    for a, b in pairs:  # A list in a tuple stands for its items.
        if a.type.nesting > b.type.nesting:
            if b.type.is_reference:
                joined.join((a,), b)
        elif a.type.nesting or a.type.is_reference:
            joined.join(a, b)
            joined.join((a,), (b,))
    linked = dict.fromkeys(x for pair in pairs for x in pair)
    for name, refusal in conflicts.items():
        if (key := joined.find(name)) not in found:
            members = [x for x in linked if joined.find(x) == key]
            holders = [x for x in linked if joined.find((x,)) == key]
            try:
                room = capacities.in_all([x for x in members if is_made(x)])
            except Inexpressible:
                raise StagingError(refusal.args[0], _BOUND_IT, *refusal.args[2:]) from None
            found[key] = Family(members, holders, room)
    return list(found.values())


def is_made(x: Value) -> bool:
    return isinstance(x, ops.New | ops.NewList | Argument)


class Heap:
    """Address zero belongs to no array. Padding points there, so writing it does no harm."""

    def __init__(self, target: Target, room: int, dtype: DType) -> None:
        self.target, self.dtype = target, dtype
        self.contents, self.top = Buffer(target, (1 + room,), dtype), Buffer(target, (), INT)
        self.contents.write(target.array(0, dtype))
        self.top.write(target.array(1, INT))

    def allocate(self, shape: Lengths) -> Placed:
        start, count = self.top.read(), math.prod(shape)
        self.top.write(start + count)
        return Placed(self, reshape(self.target, start + self.target.arange(count), shape))


class Placed(Reference):
    def __init__(self, heap: Heap, addresses: Array) -> None:
        self.heap, self.addresses, self.shape = heap, addresses, tuple(addresses.shape)
        self.target = heap.target

    @property
    def buffer(self) -> Buffer:
        return self.heap.contents

    def _line(self) -> Array:
        """A trip that has failed, or that only `vmap` runs, may allocate past the end."""
        line = reshape(self.target, self.addresses, [math.prod(self.shape)])
        return clamped(self.target, line, *self.buffer.shape)

    def peek(self) -> Array:
        elements = self.target.gather(self.buffer.read(), [self._line()])
        return reshape(self.target, elements, self.shape)

    def read(self) -> Array:
        return self.peek()

    def write(self, contents: Array, is_private: bool = False) -> None:
        whole = fit(self.target, contents, self.shape, self.heap.dtype)
        elements = reshape(self.target, whole, [math.prod(self.shape)])
        self.buffer.write(self.target.scatter(self.buffer.read(), self._line(), elements))

    def viewed(self, view: Window | Regrouping) -> Reference:
        target = self.target
        thin = view._replace(dtype=INT).read(target, self.addresses)
        addresses = fit(target, thin, view.extents.room, INT)
        return Placed(self.heap, masked(target, addresses, view.extents, target.array(0, INT)))


def padded(target: Target, addresses: Array, shape: Lengths) -> Array:
    """Addresses in this much room. `fit` would repeat an axis of length one."""
    if tuple(addresses.shape) == shape:
        return addresses
    kept, zeros = tuple(map(min, shape, addresses.shape)), target.zeros(shape, INT)
    if 0 in kept:
        return zeros
    return target.with_block(zeros, (0,) * len(shape), fit(target, addresses, kept, INT))
