"""Views whose history autograd cannot bring up to date, once their base has been written.

    a, b = y.chunk(2);  y += 1;  a * b      siblings, which came several from one call
    d = b.T;  b += w;  d += 1               `d` passes for a leaf, until some call reads it

PyTorch raises for both if the base requires gradients, which may depend on the path taken.
"""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator

from ... import ops
from ...errors import Failure
from ...graph import Node, Size, Value, as_size, constant, emit, sizes, walk
from ...library.operands import copy_of
from ...rewrite.aliasing import root
from ..flow import Flow, targets
from ..marks import Sources
from .errors import Rejected
from .notes import Recorded

Siblings = dict[Value, Size]  # For the row that a loop takes, its position. Zero for any other.

_HINT = "take the view by itself after the write, or clone it"
_WRITTEN = Failure(Rejected, "one of several views from one call is modified inplace", _HINT)
_OUTDATED = Failure(Rejected, "the base of this view has been modified inplace", _HINT)
_LEAF = Failure(Rejected, "this view was taken before its base required gradients", _HINT)


def check_views(flow: Flow, watched: Collection[Value], siblings: Siblings) -> None:
    varying = flow.heirs(watched)
    if suspects := {x for x in _suspects(flow, siblings) if root(x) in varying}:
        _Checks(flow, watched, suspects, siblings).add_to_graph()


def _suspects(flow: Flow, siblings: Siblings) -> Iterator[Value]:
    """Siblings that a later write may reach, and views that are written after such a write."""
    made: dict[Value, int] = {}  # positions in the graph
    written: dict[Value, int] = {}
    nodes = list(walk(flow.graph.body.nodes))
    starts = _by_first_node(nodes)

    def is_reached(x: Value) -> bool:
        return x in made and any(written.get(y, 0) > made[x] for y in flow.origins([x]))

    for position, node in enumerate(nodes):
        if node in starts and is_reached(target := _target(starts[node])):
            yield from [target] if _is_direct(starts[node]) != 0 else []
        written |= dict.fromkeys(flow.origins(node.writes()), position)
        if isinstance(node, Recorded):
            made |= {x: position for x in node.results if x is not root(x) and x not in made}
    yield from (x for x in made if _is_in(siblings, x) and is_reached(x))


def _by_first_node(nodes: Iterable[Node]) -> dict[Node, Recorded]:
    """The calls that work in place, on a tensor that is not detached."""
    return {x.nodes[0]: x for x in nodes if isinstance(x, Recorded) and x.nodes and x.results}


def _attached(call: Recorded) -> list[Value]:
    return [x.array.value for x in call.rehearsal.tensors if x.is_detached is not True]


def _target(call: Recorded) -> Value:
    return call.rehearsal.tensors[0].array.value


def _is_in(siblings: Siblings, x: Value) -> bool:
    return x in siblings or (isinstance(x, ops.View) and _is_in(siblings, x.base))


def _is_direct(call: Recorded) -> Size:
    """Whether it writes to its target itself. An assignment to a part makes a new view."""
    target = _target(call)
    parts = (x for node in call.nodes for x in node.writes() if x.ndim == target.ndim)
    part = next(parts, None)
    return 0 if part is None else sizes.product(map(sizes.equal, part.shape, target.shape))


class _Checks(Sources):
    """A buffer's integer is twice its count of writes, plus one if it requires gradients."""

    def __init__(
        self, flow: Flow, watched: Collection[Value], views: set[Value], siblings: Siblings
    ) -> None:
        super().__init__(flow.graph, dict.fromkeys(watched, 1))
        self.siblings, self.counted = siblings, flow.origins(views)
        self.starts = _by_first_node(walk(flow.graph.body.nodes))
        self.are_leaves: dict[Node, Size] = {}  # whether the target of a call passed for one
        self.rows: set[Value] = set()
        with self.building(self.prelude):  # the base's integer, when autograd last saw each view
            self.seen = {x: copy_of(constant(0)) for x in sorted(views, key=lambda x: x.number)}

    def given_by(self, node: Node) -> Value:
        word = super().given_by(node)
        return word if word == constant(0) else ops.apply("bitwise_and", word, constant(1))

    def visit(self, node: Node) -> None:
        if isinstance(node, ops.Loop):  # It takes all of its rows before the first trip.
            for row in filter(self.siblings.__contains__, self.seen):
                if node.index in sizes.symbols(self.siblings[row]):
                    emit(ops.Write(self.seen[row], self.companion(root(row))))
                    self.rows.add(row)
        if node in self.starts and (x := _target(call := self.starts[node])) in self.seen:
            now, then = map(_requires_grad, (self.companion(x), self.seen[x]))
            self.are_leaves[call] = now * (1 - then)
        super().visit(node)

    def operate(self, node: Node) -> None:
        super().operate(node)
        for x in sorted(targets(node) & self.marked, key=lambda x: x.number):
            if not self.counted.isdisjoint(self.aliases.origins(x)):
                emit(ops.Write(self.companion(x), ops.apply("add", self.companion(x), constant(2))))
        if isinstance(node, Recorded) and any(x.dtype.kind == "f" for x in node.results):
            self._check(node)

    def _check(self, call: Recorded) -> None:
        if call in self.are_leaves:
            emit(ops.Check(1 - self.are_leaves[call] * _is_direct(call), _LEAF))
        for x in filter(self.seen.__contains__, _attached(call)):
            self._check_sibling(x, is_target=bool(call.nodes) and x is _target(call))
        for x in filter(self.seen.__contains__, (*_attached(call), *call.results)):
            if x not in self.rows:
                emit(ops.Write(self.seen[x], self.companion(x)))

    def _check_sibling(self, x: Value, is_target: bool) -> None:
        if _is_in(self.siblings, x):
            now = self.companion(x)
            is_current = sizes.equal(_loaded(now), _loaded(self.seen[x]))
            failure = _WRITTEN if is_target else _OUTDATED
            emit(ops.Check(1 - _requires_grad(now) * (1 - is_current), failure))


def _loaded(word: Value) -> Size:
    return as_size(emit(ops.Load(word, ())))


def _requires_grad(word: Value) -> Size:
    return sizes.remainder(_loaded(word), 2)
