"""What an array is to Python besides its memory: which object, and whether it may be written.

Both are worked out here as integers, so that later passes are free to merge and move views. A
write gets a check, and an array that Python receives gets a last view that says what to make.
"""

from __future__ import annotations

import itertools
from collections import Counter, defaultdict
from collections.abc import Iterator
from functools import cached_property

from .. import ops
from ..graph import (
    INT,
    Argument,
    Graph,
    Node,
    Region,
    Size,
    Value,
    as_size,
    constant,
    emit,
    from_size,
    walk,
)
from ..ops.memory import READ_ONLY
from ..ops.views import UNNUMBERED
from .aliasing import root
from .companions import Companions


def settle_objects(graph: Graph) -> None:
    _Writeability(graph).settle()
    _Identity(graph).settle()


def _handed(graph: Graph) -> Iterator[tuple[Value, Node | None]]:
    """Each array that Python receives, and the callback that takes it if it is not a result."""
    yield from ((graph.body.results[k], None) for k in sorted(graph.array_results))
    for node in walk(graph.body.nodes):
        if isinstance(node, ops.Callback):
            yield from ((node.inputs[k], node) for k in sorted(node.shares))


def _targets(node: Node) -> list[Value]:
    """A callback's are left to NumPy, and a recursive call's are checked in its body."""
    return [] if isinstance(node, ops.Control | ops.Put) else list(node.writes())


class _Attribute(Companions):
    """A number that Python must be told with each array."""

    def tell(self, view: ops.View, x: Value) -> None:
        """Put the number of `x` on the view that Python receives in its place."""
        raise NotImplementedError

    def _shown(self, x: Value) -> Value:
        if x not in self.marked:
            return x
        view = ops.itself(x)
        self.tell(view, x)
        return view

    def visit(self, node: Node) -> None:
        if isinstance(node, ops.Callback):
            inputs = enumerate(node.inputs)
            node.update(inputs=tuple(self._shown(x) if k in node.shares else x for k, x in inputs))
        super().visit(node)

    def results(self, values: list[Value]) -> list[Value]:
        return list(map(self._shown, values)) if self.builder.region is self.graph.body else values


class _Writeability(_Attribute):
    """One for an array that is read-only."""

    greatest = 1

    def __init__(self, graph: Graph) -> None:
        self.targets = [x for node in walk(graph.body.nodes) for x in _targets(node)]
        super().__init__(graph, [*self.targets, *(x for x, _ in _handed(graph))])

    def settle(self) -> None:
        locked: list[Value] = [x for x in self.heirs if isinstance(x, ops.View) and x.is_read_only]
        # Only a written argument's flag is guarded. Views of others copy theirs when boxed.
        written = self.aliases.written(self.graph.body.nodes)
        locked += (
            x for x in self.heirs.keys() & written if isinstance(x, Argument) and not x.is_writeable
        )
        if locked or self.targets:
            self.carry(locked)

    def inherits(self, view: ops.View | ops.Reshape) -> bool:
        return isinstance(view, ops.Reshape) or not view.is_read_only

    def own(self, x: Value) -> Size:
        return 1

    def tell(self, view: ops.View, x: Value) -> None:
        view.update(is_read_only=self.of(x))

    def visit(self, node: Node) -> None:
        failure = node.failure if isinstance(node, ops.WillWrite) else READ_ONLY
        for target in self.marked.intersection(_targets(node)):
            emit(ops.Check(1 - self.of(target), failure))
        if not isinstance(node, ops.WillWrite):
            super().visit(node)


class _Identity(_Attribute):
    """`OWNER`, `UNNUMBERED`, or a serial number for a view that Python may receive again."""

    greatest = 2**60

    def __init__(self, graph: Graph) -> None:
        self.takers: dict[Value, list[Node | None]] = defaultdict(list)
        for x, taker in _handed(graph):
            self.takers[x].append(taker)
        super().__init__(graph, self.takers)
        self.objects = [x for x in self.heirs if not self.donors(x)]

    def settle(self) -> None:
        views = [x for x in self.objects if x is not root(x)]
        self.handed_once = set(filter(self._is_handed_once, views))
        if views := [x for x in views if not self._may_pose_as_owner(x)]:
            self.carry(views)

    def inherits(self, view: ops.View | ops.Reshape) -> bool:
        return view.is_same_object

    def own(self, x: Value) -> Size:
        if x in self.handed_once:
            return UNNUMBERED
        serial = as_size(emit(ops.Load(self._counter, (0,)))) + 1
        emit(ops.Store(self._counter, (0,), from_size(serial)))
        return serial

    def tell(self, view: ops.View, x: Value) -> None:
        is_read_only = x.is_read_only if isinstance(x, ops.View) else 0
        view.update(identity=self.of(x), is_read_only=is_read_only)

    def _may_pose_as_owner(self, view: Value) -> bool:
        """Whether Python sees its memory through nothing else, as with the result of `flatten`.

        It then needs no second array for a base.
        """
        origins, loop = self.aliases.origins(view), self._loops[view]
        is_whole = isinstance(view, ops.Reshape) and isinstance(view.base, ops.New)
        is_made_with_it = origins == {root(view)} and self._loops.get(root(view)) is loop
        is_ours = all(isinstance(x, ops.New | ops.Undefined) for x in origins)
        is_alone = all(self._viewers[x] == 1 for x in origins) and (loop is None or is_made_with_it)
        return is_ours and is_alone and (is_whole or view in self.handed_once)

    def _is_handed_once(self, view: Value) -> bool:
        """Whether it has one way to Python, and no loop repeats that without making it anew."""
        handed = [(x, taker) for x in self.lineage([view]) for taker in self.takers[x]]
        if all(taker is None for _, taker in handed):  # Swapped buffers are two results, but apart.
            pairs = itertools.combinations((x for x, _ in handed), 2)
            return not any(itertools.starmap(self.aliases.may_overlap, pairs))
        (x, taker), *others = handed
        loop = self._loops.get(taker)
        if others or loop is None:
            return not others
        if isinstance(x, ops.Get) and self.heirs[view] == [x]:
            # A list goes to Python item by item.
            is_sweep = isinstance(loop, ops.Loop) and x.position == as_size(loop.index)
            put = next(put for put in self.aliases.puts if put.item is view)
            return is_sweep and self._loops[loop] is None and self._loops[put] is self._loops[view]
        return x is view and loop is self._loops[view]

    @cached_property
    def _viewers(self) -> Counter[object]:
        return Counter(origin for x in self.objects for origin in self.aliases.origins(x))

    @cached_property
    def _loops(self) -> dict[object, Node | None]:
        """The innermost loop or recursion around each node."""
        loops: dict[object, Node | None] = dict.fromkeys(self.graph.body.nodes)
        for node in walk(self.graph.body.nodes):
            around = node if isinstance(node, ops.Loop | ops.Recursive) else loops[node]
            loops.update((x, around) for region in node.regions for x in region.nodes)
        return loops

    @cached_property
    def _counter(self) -> Value:
        with self.builder.inside(Region()) as start:
            counter = emit(ops.New(INT, (1,)))
            emit(ops.Store(counter, (0,), constant(UNNUMBERED)))
        self.graph.body.nodes[:0] = start.nodes
        return counter
