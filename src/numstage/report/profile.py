"""Measure kernels and calls, by putting the ticks of a stopwatch around each in the graph."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence

from .. import ops
from ..codegen.timers import START, STOP, Timers
from ..graph import INT, Editor, Graph, Node, constant, emit
from .record import LineTime, Place

_GUESSED_TRIPS = 32  # for a loop whose length depends on data


class Stopwatches(Editor):
    """A node inside another that is timed gets no watch, because it may run on any thread."""

    def __init__(self, graph: Graph, nodes: Iterable[Node]) -> None:
        super().__init__(graph)
        self.numbers = {node: number for number, node in enumerate(nodes)}
        self.timers = Timers(len(self.numbers))
        self.timed: list[Node] = []
        self.run()

    def visit(self, node: Node) -> None:
        if node not in self.numbers:
            self.keep(node)
            return
        self.timed.append(node)
        self._tick(node, START)
        emit(node)
        self._tick(node, STOP)

    def _tick(self, node: Node, sign: int) -> None:
        operands = (constant(self.numbers[node], INT), constant(sign, INT))
        emit(ops.Routine(self.timers.tick, operands, INT, has_state=True))

    def read(self, nodes: Sequence[Node]) -> tuple[float, int]:
        """The seconds and the runs of these nodes together."""
        seconds, runs = zip(*(self.timers.read(self.numbers[node]) for node in nodes))
        return sum(seconds), sum(runs)

    def by_line(self) -> list[LineTime]:
        """Fused lines run as one, so they share its time by their counts of operations."""
        times: dict[Place, float] = defaultdict(float)
        for node in self.timed:
            shares, (seconds, _) = self._operations([node]), self.read([node])
            for place, share in shares.items():
                times[place] += seconds * share / shares.total()
        return [LineTime(place, times[place]) for place in sorted(times, key=lambda x: -times[x])]

    def _operations(self, nodes: Sequence[Node], runs: int = 1) -> Counter[Place]:
        counts: Counter[Place] = Counter()
        for node in nodes:
            if isinstance(node, ops.Loop):
                trips = None if node.trips is None else self.facts.in_example(node.trips)
                counts += self._operations(node.body.nodes, runs * max(trips or _GUESSED_TRIPS, 1))
            elif node.regions:
                counts += self._operations([x for side in node.regions for x in side.nodes], runs)
            elif place := Place.of(node.source):
                counts[place] += runs * (node.cost if isinstance(node, ops.Map) else 1)
        return counts
