"""Lift loop nests and products to the device, and leave the control around them on the host."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator

from .. import loops, ops
from ..graph import Editor, Graph, Node, Region, Value, emit, regions_in, sizes, values_in, walk
from ..loops.plans import work_of
from ..rewrite import remove_dead_code
from .nests import Nest, Nests, runs_on_device
from .steps import Multiply
from .threads import Launcher
from .transfers import add_transfers, touched

_LEAST_WORK = 2000  # operations; a launch takes the host about as long


def place(graph: Graph) -> None:
    for step in loops.FOR_GRIDS:
        step(graph)
    _Placer(graph).run()
    remove_dead_code(graph)  # among it, the host's reads of what only kernels need
    add_transfers(graph)
    graph.is_placed = True


def _users(graph: Graph) -> dict[Value, set[Node | Region]]:
    users: dict[Value, set[Node | Region]] = defaultdict(set)
    for node in walk(graph.body.nodes):
        for x in node.uses:
            users[x].add(node)
    for region in (graph.body, *regions_in(graph.body.nodes)):
        for x in values_in(region.results):
            users[x].add(region)
    return users


class _Placer(Editor):
    def __init__(self, graph: Graph) -> None:
        super().__init__(graph)
        self.nests = Nests(graph)
        self.aliases = self.nests.aliases
        self.launcher = Launcher(graph, self.aliases)
        self.resident: set[object] = set()  # the origins of the arrays that the device uses
        self.lifted: set[Node] = set()
        self.users = _users(graph)
        self._choose(list(self._candidates(graph.body.nodes)))

    def _candidates(self, nodes: list[Node]) -> Iterator[Node]:
        for node in nodes:
            if isinstance(node, ops.Gemm) or (isinstance(node, ops.Loop) and self.nests.at(node)):
                yield node
            else:
                for region in node.regions:
                    yield from self._candidates(region.nodes)

    def _choose(self, candidates: list[Node]) -> None:
        """Small work goes too if its arrays are there, since that is cheaper than fetching them."""
        chosen = [x for x in candidates if not sizes.nonnegative(_LEAST_WORK - work_of([x], set()))]
        while chosen:
            self.lifted.update(chosen)
            self.resident |= self._origins(chosen)
            rest = (x for x in candidates if x not in self.lifted)
            chosen = [x for x in rest if not self.resident.isdisjoint(self._origins([x]))]

    def _origins(self, nodes: Iterable[Node]) -> frozenset[object]:
        return self.aliases.origins_of(x for node in walk(nodes) for x in touched(node))

    def region(self, region: Region) -> None:
        nodes, region.nodes = region.nodes, []
        with self.builder.inside(region):
            statements: list[Node] = []
            for node in nodes:
                if self._is_for_one_thread(node, follows_one=bool(statements)):
                    statements.append(node)
                else:
                    self._run_alone(statements)
                    statements = []
                    self.nodes([node])
            self._run_alone(statements)
            region.results = self.change(region.results)

    def _is_for_one_thread(self, node: Node, follows_one: bool) -> bool:
        """To touch one element, as at a boundary, the host would have to fetch the whole array."""
        if isinstance(node, ops.Load | ops.Store):
            return not self.resident.isdisjoint(self.aliases.origins(node.array))
        return follows_one and isinstance(node, ops.Map) and runs_on_device(node)

    def _run_alone(self, nodes: list[Node]) -> None:
        if not nodes:
            return
        needed: list[Node] = []  # afterwards
        for node in reversed(nodes):
            users = self.users[node]
            if not (users <= {*nodes} and users.isdisjoint(needed)):
                needed.insert(0, node)
        for node in nodes:
            node.substitute(self.change)
        self.builder.source = nodes[0].source
        loads = [node for node in needed if isinstance(node, ops.Load)]
        for load, value in zip(loads, self.launcher.alone(nodes, loads)):
            self.change[load] = value
        self.nodes(node for node in needed if isinstance(node, ops.Map))

    def visit(self, node: Node) -> None:
        if node in self.lifted and isinstance(node, ops.Gemm):
            Multiply([True, False, False]).emit([node.target, node.a, node.b], [node.target])
        elif node in self.lifted and (nest := self._nest(node)):
            self.replace(node, self.launcher.nest(nest))
        elif not self.lifted.isdisjoint(walk([node])) or self._only_chooses(node):
            self.keep(node)
        else:
            self._substitute_inside(node)
            emit(node)
            is_derived = not self.launcher.remote.keys().isdisjoint(node.uses)
            if is_derived and isinstance(node, ops.Map) and runs_on_device(node):
                self.launcher.note_remote(node)

    def _only_chooses(self, node: Node) -> bool:
        """Whether a branch has no loop, so that its few statements may as well be launches."""
        return isinstance(node, ops.Cond) and not ops.has_loop([node])

    def _nest(self, loop: Node) -> Nest | None:
        """A number that now comes from the device has lost its bounds, which a proof may need."""
        assert isinstance(loop, ops.Loop)
        self._substitute_inside(loop)
        return self.nests.at(loop)

    def _substitute_inside(self, node: Node) -> None:
        editor = Editor(self.graph)
        editor.change = self.change
        for region in node.regions:
            editor.run(region)
