"""Keep in one buffer an array that a loop makes anew on every trip.

    for t in range(steps):                  x = x.copy()
        x = x + dt * f(x)         =>        for t in range(steps): x[:] = x + dt * f(x)

A large one then takes half the cache, and can go strip by strip. A small one can live in registers,
and each lane of an outer loop can have its own.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Container, Iterator

from .. import ops
from ..graph import (
    Editor,
    Graph,
    Node,
    Value,
    as_size,
    emit,
    free_values,
    regions_in,
    sizes,
    values_in,
    walk,
)
from ..rewrite.aliasing import Aliases, root
from ..rewrite.dead_code import keep_outputs

_FEW_ELEMENTS = 8  # which are copied at the end of a trip, if they cannot be overwritten


def keep_state_in_place(graph: Graph) -> bool:
    return any(map(_renewed, walk(graph.body.nodes))) and _Keeper(graph).run()


def _renewed(loop: Node, pinned: Container[Value] = ()) -> dict[int, bool]:
    """The state that can have one buffer, and for each whether a trip may write straight to it."""
    if not isinstance(loop, ops.Loop) or loop.is_library or loop.stop is None:
        return {}
    found = {}
    for k, (state, following) in enumerate(zip(loop.state, loop.following)):
        if state in pinned or not isinstance(following, ops.New):
            continue
        if _is_only_renewed(loop, state, following):
            count = sizes.product(state.shape)
            is_few = isinstance(count, int) and count <= _FEW_ELEMENTS
            is_direct = _can_overwrite(loop.body.nodes, state, following)
            if is_few or (is_direct and not isinstance(count, int)):
                found[k] = is_direct
    return found


def _is_only_renewed(loop: ops.Loop, state: Value, following: ops.New) -> bool:
    if following not in loop.body.nodes or following.shape != state.shape:
        return False
    yielded = [x for region in regions_in([loop]) for x in region.results]
    return (
        values_in(state.shape).isdisjoint(loop.body.params)
        and (yielded.count(state), yielded.count(following)) == (0, 1)
        and _only_accesses(loop.body.nodes, state)
        and _only_accesses(loop.body.nodes, following)
    )


def _only_accesses(nodes: list[Node], array: Value) -> bool:
    return all(isinstance(x, ops.Load | ops.Store) for x in walk(nodes) if array in x.uses)


def _can_overwrite(nodes: list[Node], old: Value, new: Value, outer: ops.Index = ()) -> bool:
    """Whether no element of `old` is touched once that of `new` has been written."""
    first = next((k for k, x in enumerate(nodes) if new in free_values(x)), len(nodes))
    readers = [x for x in nodes[first:] if old in free_values(x)]
    accesses = [x for x in walk(nodes) if isinstance(x, ops.Load | ops.Store)]
    if any(x.index[: len(outer)] != outer for x in accesses if x.array in (old, new)):
        return False
    match readers:
        case [ops.Loop(is_library=True) as loop] if loop is nodes[first]:
            return _can_overwrite(loop.body.nodes, old, new, (*outer, as_size(loop.index)))
    return not readers


def _owners(graph: Graph, loops: list[ops.Loop]) -> set[Value]:
    """The state whose first array was made and filled for it alone, and so can be its buffer."""
    regions = [graph.body, *regions_in(graph.body.nodes)]
    home = {node: region for region in regions for node in region.nodes}
    passed = Counter(x for region in regions for x in region.results)
    last_user: dict[Value, Node] = {}
    for node in walk(graph.body.nodes):
        last_user |= dict.fromkeys(node.uses, node)
        if not isinstance(node, ops.Load | ops.Store):
            passed.update(node.initial if isinstance(node, ops.Loop) else node.uses)
    return {
        state
        for loop in loops
        for state, first in zip(loop.state, loop.initial)
        if isinstance(first, ops.New)
        and (home[first], passed[first], last_user[first]) == (home[loop], 1, loop)
        and first.shape == state.shape
    }


def _pinned(loop: ops.Loop, aliases: Aliases) -> Iterator[Value]:
    """The state that cannot start from a copy, since its first array may change or not exist."""
    inside = set(walk(loop.body.nodes))
    made = {x for x in inside if isinstance(x, ops.New)}
    written = aliases.origins_of(x for node in inside for x in node.writes() if root(x) not in made)
    for state, first in zip(loop.state, loop.initial):
        if aliases.may_be_undefined(first) or not written.isdisjoint(aliases.origins(first)):
            yield state


class _Keeper(Editor):
    def __init__(self, graph: Graph) -> None:
        super().__init__(graph)
        loops = [x for x in walk(graph.body.nodes) if isinstance(x, ops.Loop) and not x.is_library]
        aliases, self.owners = Aliases(graph), _owners(graph, loops)
        self.pinned = {state for loop in loops for state in _pinned(loop, aliases)} - self.owners

    def visit(self, node: Node) -> None:
        for region in node.regions:
            self.region(region)
        if not (isinstance(node, ops.Loop) and (renewed := _renewed(node, self.pinned))):
            emit(node)
            return
        self.has_changed = True
        assert node.stop is not None
        given, runs = node.given, sizes.less(node.start, node.stop)
        copied = (k for k in renewed if node.state[k] not in self.owners)
        if runs == 1 or not any(given[k].type.is_reference for k in copied):
            for old, new in zip(given, self._in_place(node, renewed)):
                if old is not new:
                    self.change[old] = new
            return
        # With no trips, Python would see the very array that went in.
        ops.unless_empty(node, lambda: self._in_place(node, renewed))

    def _in_place(self, loop: ops.Loop, renewed: dict[int, bool]) -> list[Value]:
        """Emit the loop, and give what stands for each of its results."""
        results, body = list[Value](loop.given), Editor(self.graph)
        for k, is_direct in renewed.items():
            state, following = loop.state[k], loop.following[k]
            buffer = loop.initial[k]
            if state not in self.owners:
                buffer = emit(ops.New(state.dtype, state.shape))
                ops.copy(loop.initial[k], buffer)
            body.change[state] = results[k] = buffer
            if is_direct:
                loop.body.nodes.remove(following)  # type: ignore[arg-type]
                body.change[following] = buffer
        with self.builder.inside(loop.body):
            for k in (k for k, is_direct in renewed.items() if not is_direct):
                ops.copy(loop.following[k], results[k])
        keep_outputs(loop, (k for k in range(len(results)) if k not in renewed))
        body.run(loop.body)
        emit(loop)
        return results
