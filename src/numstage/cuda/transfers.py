"""Tell the device's side of each buffer that it may use, and of each time that the host uses one.

The host fetches an array once for a whole statement, however many loops are in it. A fetch costs
nothing more if the host's bytes are still good, so an array that stays put is never copied.
"""

from __future__ import annotations

from .. import ops
from ..errors import StagingError
from ..graph import Argument, Constant, Editor, Graph, Node, Value, building, free_in, walk
from ..rewrite import Aliases
from .steps import Declare, DeclareInputs, Fetch, FetchKept, Keep, OnDevice, step_of

_PASSING = ops.View | ops.Reshape | ops.Put | ops.Get | ops.Cond | ops.Loop | ops.Recursive


def touched(node: Node) -> list[Value]:
    """The arrays whose elements a node itself reads or writes."""
    if isinstance(node, _PASSING | ops.Recurse):
        return []
    return [x for x in node.direct_operands() if not x.type.is_scalar]


def add_transfers(graph: Graph) -> None:
    _Transfers(graph).add()


def _is_on_device(node: Node) -> bool:
    return isinstance(step_of(node), OnDevice)


class _Transfers(Editor):
    def __init__(self, graph: Graph) -> None:
        super().__init__(graph)
        self.aliases = Aliases(graph)
        nodes = list(walk(graph.body.nodes))
        self.resident = self.aliases.origins_of(
            x for node in nodes if _is_on_device(node) for x in touched(node)
        )
        # Any argument may turn out to be an array that is on the device already.
        self.resident |= self.aliases.origins_of(
            x for x in graph.body.params if isinstance(x, Argument)
        )
        self.changed = self.aliases.written(filter(_is_on_device, nodes))
        # And then whatever Python is given goes back to the caller on the device.
        given = [*graph.body.results, *self.aliases.shared]
        self.resident |= self.aliases.origins_of(x for x in given if not x.type.is_scalar)
        # The nodes after which the host may be out of date. A recursive call may reach any launch.
        self.launching = set(filter(_is_on_device, nodes))
        if any(isinstance(x, ops.Recursive) and self._launches(x) for x in nodes):
            self.launching.update(x for x in nodes if isinstance(x, ops.Recurse))
        # An array that is fetched may be one that the device never sees, and must not be mistaken
        # for whatever was in its memory before.
        arrays = [*graph.body.results, *(x for node in nodes for x in touched(node))]
        arrays += (x for node in nodes for x in free_in([node]) if node.regions)
        self.declared = self.aliases.origins_of(filter(self._is_resident, arrays))
        self.is_fetched = False  # whether the statement at hand has its arrays on the host

    def _launches(self, node: Node) -> bool:
        return not self.launching.isdisjoint(walk([node]))

    def _is_resident(self, x: Value) -> bool:
        is_array = not (x.type.is_scalar or x.type.nesting)
        return is_array and not self.resident.isdisjoint(self.aliases.origins(x))

    def add(self) -> None:
        body = self.graph.body
        arguments = [x for x in body.params if isinstance(x, Argument)]
        tables = [x for x in self.declared if isinstance(x, Constant)]
        written = [x for x in arguments if not self.changed.isdisjoint(self.aliases.origins(x))]
        nodes, body.nodes = body.nodes, []
        with building(self.builder), self.builder.inside(body):
            DeclareInputs().emit([*arguments, *tables])
            Keep().emit(written)
            self.nodes(nodes)
            for x in dict.fromkeys(body.results):
                self._refuse_list(x)
                self._fetch(x, Fetch(is_result=True))

    def visit(self, node: Node) -> None:
        is_fetched = self.is_fetched
        if not (is_fetched or self._launches(node)):
            outside = [*free_in([node]), *touched(node)] if node.regions else touched(node)
            if not (node.regions and any(x.type.nesting for x in outside)):
                self._fetch_for(node, outside)
                self.is_fetched = True
        if isinstance(node, ops.Callback):
            self._before_python(node)
        self.keep(node)
        self.is_fetched = is_fetched
        for x in node.outputs:
            if x in self.declared and not isinstance(x, ops.Undefined):
                Declare(has_contents=is_fetched or not isinstance(x, ops.New)).emit([x])

    def _before_python(self, node: ops.Callback) -> None:
        for x in node.inputs:
            self._refuse_list(x)
        shared = (node.inputs[k] for k in sorted(node.shares))
        if kept := list(filter(self._is_resident, shared)):
            Keep().emit(kept)
        if node.is_open and self.changed:
            FetchKept().emit([])

    def _fetch_for(self, node: Node, outside: list[Value]) -> None:
        arrays = (x for inner in walk([node]) for x in touched(inner))
        used = self.aliases.origins_of(x for x in arrays if not x.type.nesting)
        written = self.aliases.written([node])
        for x in dict.fromkeys(outside):
            if self._is_resident(x) and not used.isdisjoint(origins := self.aliases.origins(x)):
                self._fetch(x, Fetch(is_written=not written.isdisjoint(origins)))

    def _fetch(self, x: Value, fetch: Fetch) -> None:
        if self._is_resident(x):
            # To later passes it is a write, so that no load moves ahead of it.
            is_changed = x.type.is_reference and not self.changed.isdisjoint(
                self.aliases.origins(x)
            )
            fetch.emit([x], [x] * is_changed)

    def _refuse_list(self, x: Value) -> None:
        items = (y for listed in self.aliases.listed.values() for y in listed)
        if x.type.nesting and any(map(self._is_resident, items)):
            raise StagingError(
                "a list of arrays that grows at run time cannot be handed over from the GPU",
                hint="stack it into one array",
                at=self.builder.source,
            )
