"""Why the trips of a loop must run in order."""

from __future__ import annotations

from .. import ops
from ..graph import Argument, Graph, Node, walk
from ..rewrite.aliasing import ARGUMENTS
from .dependence import Dependence, Footprint


class Obstacles:
    def __init__(self, graph: Graph) -> None:
        self.dependence = Dependence(graph)
        self.aliases = self.dependence.aliases
        shared = map(self.aliases.origins, self.aliases.shared)
        arguments = (x for x in graph.body.params if isinstance(x, Argument))
        self.visible = frozenset([ARGUMENTS, *arguments]).union(*shared)

    def of(self, loop: ops.Loop) -> str:
        """The reason in the user's terms, or nothing if the trips may run in any order."""
        if loop.trips is None:
            return "it may stop early"
        if None in loop.folds:
            return "each trip needs a value from the one before"
        calls = ops.Callback | ops.Routine | ops.Recurse
        if any(isinstance(node, calls) and node.is_ordered for node in walk([loop])):
            return "it makes calls that must stay in order"
        footprint = Footprint([loop])
        if footprint.is_ordered and self.is_watched(loop):
            return "a trip may raise, and the caller would see what later trips had written"
        if not self.dependence.has_independent_trips(loop, footprint):
            return "one trip may write what another uses"
        return ""

    def is_watched(self, node: Node) -> bool:
        """Whether the caller would see what a node had written before an error or an interrupt."""
        return not self.visible.isdisjoint(self.aliases.written([node]))
