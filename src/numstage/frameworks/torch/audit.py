"""Whether a tensor that PyTorch would have saved has been overwritten, by a call or since.

Our backward pass needs none of them, but PyTorch's raises then. If a write may have reached one,
the graph is run once more, with marks in place of its arithmetic, to see whether it did. The same
run tells whether the gradient passes through a function that PyTorch has no derivative for.
"""

from __future__ import annotations

import functools
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from ... import ops
from ...graph import Graph, Node, Value, constant, emit, walk
from ...library.operands import copy_of
from ...rewrite.aliasing import root
from ..flow import Flow, targets
from ..marks import Marks, Sources, in_words, union
from ..reruns import Rerun
from .errors import Rejected
from .notes import ForGradients, take_out
from .saved import Save, note_saves


class _Writes:
    """Whether a write may come after a save, and reach the very buffer that was saved."""

    def __init__(self, flow: Flow) -> None:
        self.aliases, nodes = flow.aliases, list(walk(flow.graph.body.nodes))
        self.position = {node: k for k, node in enumerate(nodes)}
        self.loops: dict[Value, frozenset[Node]] = dict.fromkeys(flow.graph.body.nodes, frozenset())
        for node in nodes:
            around = self.loops[node] | {node} if _repeats(node) else self.loops[node]
            self.loops.update((x, around) for region in node.regions for x in region.nodes)
        self.writes = [(node, root(x)) for node in nodes if _is_write(node) for x in node.writes()]

    def may_reach(self, save: Save) -> bool:
        origins = self.aliases.origins(save.saved)
        return any(
            not origins.isdisjoint(self.aliases.origins(x)) and self._may_follow(write, x, save)
            for write, x in self.writes
        )

    def _may_follow(self, write: Node, target: Value, save: Save) -> bool:
        """On a later trip of a loop that makes the target, it is another buffer."""
        renewing = frozenset() if self.aliases.sources(target) else self.loops.get(target, ())
        shared = self.loops[write] & self.loops[save]
        return self.position[write] > self.position[save] or not shared.issubset(renewing)


def _repeats(node: Node) -> bool:
    return isinstance(node, ops.Loop | ops.Recursive)


def _is_write(node: Node) -> bool:
    return not isinstance(node, ops.Put)


class _Causes(Sources):
    """Marks what requires gradients, to tell each save whether it happens."""

    def operate(self, node: Node) -> None:
        super().operate(node)
        if isinstance(node, Save):
            node.update(happens=copy_of(self.companion(node.cause)))


def _mark(save: Save, bits: Mapping[Any, int]) -> Value:
    return ops.apply("multiply", save.happens, constant(bits[save]))


class _Needers(Sources):
    """Marks each buffer with the saves that its gradient needs."""

    def __init__(self, graph: Graph, bits: Mapping[Any, int]) -> None:
        super().__init__(graph, {}, [save.result for save in bits])
        self.saves = bits

    def operate(self, node: Node) -> None:
        super().operate(node)
        if isinstance(node, Save) and node in self.saves:
            self.add(node.result, _mark(node, self.saves))


class _Savers(Marks):
    """Marks each buffer with the saves that hold it, and gathers the marks of what is written."""

    def __init__(self, graph: Graph, bits: Mapping[Any, int]) -> None:
        aliases, self.bits = Flow(graph).aliases, bits
        saved = [save.saved for save in bits]
        origins = aliases.origins_of(saved)
        candidates = [*aliases.order, *walk(graph.body.nodes), *map(root, saved)]
        buffers = {x for x in candidates if not origins.isdisjoint(aliases.origins(x))}
        super().__init__(graph, buffers, saved)
        with self.building(self.prelude):
            self.overwritten = copy_of(constant(0))

    def operate(self, node: Node) -> None:
        if isinstance(node, Save) and node in self.bits:
            self.add(node.saved, _mark(node, self.bits))
        elif written := targets(node) & self.marked:
            words = [self.overwritten, *map(self.companion, written)]
            emit(ops.Write(self.overwritten, union(words)))


class Audit:
    """Raises in the backward pass where PyTorch's would."""

    def __init__(
        self,
        flow: Flow,
        rerun: Rerun,
        watched: Sequence[Value],
        outputs: Sequence[Value],
        results: Sequence[Value],
    ) -> None:
        """`outputs` are those of the call's `results` that may require gradients."""
        note_saves(flow, watched, results)
        needed, origins, writes = flow.sources(outputs), flow.aliases.origins, _Writes(flow)
        saves = [x for x in _saves_in(flow.graph) if root(x.result) in needed]
        within = [x for x in saves if x.is_missing or writes.may_reach(x)]
        holders = [[x for x in saves if origins(x.saved) & origins(y)] for y in results]
        self.is_always_needed = bool(within)
        self.exposed = [k for k, found in enumerate(holders) if found]  # positions among `results`
        suspects = set(within).union(*holders)
        take_out(flow.graph, Save, but=suspects)
        if suspects:
            graph, exposed = rerun.copy_nodes(), [results[k] for k in self.exposed]
            take_out(graph, ForGradients)
            self.words = in_words(list(_saves_in(graph)))
            values = (rerun.change(list(each)) for each in (watched, outputs, exposed))
            self.run = rerun.compiled(functools.partial(self._marked, graph, *values))
        take_out(flow.graph, Save)

    def _marked(
        self, graph: Graph, watched: list[Value], outputs: list[Value], exposed: list[Value]
    ) -> list[Value]:
        _Causes(graph, dict.fromkeys(watched, 1)).add_to_graph()
        found: list[Value] = []
        for bits in self.words:
            (savers := _Savers(graph, bits)).add_to_graph()
            (needers := _Needers(graph, bits)).add_to_graph()
            found += [savers.overwritten, *map(savers.now, exposed), *map(needers.now, outputs)]
        take_out(graph, Save)
        return found

    def check(self, inputs: Sequence[Any], changed: Sequence[bool], used: Sequence[bool]) -> None:
        """Given which exposed results have changed since the call, and which outputs are used."""
        if not (self.is_always_needed or any(changed)):
            return
        found = iter(self.run(*inputs))
        for bits in self.words:
            stale, needed = _gathered(found, [True, *changed]), _gathered(found, used)
            for save, bit in bits.items():
                if bit & needed and save.is_missing:
                    reason = "PyTorch's derivative for floor_divide is not implemented"
                    raise Rejected(
                        reason, "detach it, or use `div` with `rounding_mode`", save.source
                    )
                if bit & stale & needed:
                    raise Rejected(
                        "a tensor that this line's gradient needs has been modified by an inplace "
                        "operation",
                        "clone it before it is written, or make a new tensor instead",
                        save.source,
                    )


def _saves_in(graph: Graph) -> Iterator[Save]:
    return (node for node in walk(graph.body.nodes) if isinstance(node, Save))


def _gathered(words: Iterator[Any], counts: Sequence[bool]) -> int:
    """The union of those among the next words that count."""
    return functools.reduce(int.__or__, (int(word) * x for x, word in zip(counts, words)), 0)
