"""The loop nests of a scheduled graph, and which of them are the same but for their operands."""

from __future__ import annotations

import itertools
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterator
from typing import Any

from .. import ops
from ..errors import Source
from ..graph import Computed, Constant, Facts, Graph, Node, Region, Value, sizes, walk
from ..rewrite import Aliases
from ..structs import Struct
from .obstacles import Obstacles

_SHORT = 16  # trips


class Structure:
    """A node with its names taken out. Two with equal keys can run one piece of machine code."""

    def __init__(self, node: Node, aliases: Aliases, facts: Facts) -> None:
        self.node, self._aliases, self._facts = node, aliases, facts
        self.operands: list[Value] = []  # what it takes from outside, each after its sizes
        self._numbers: dict[Value, int] = {}
        self._described: list[Hashable] = []
        body = self._node(node)
        arrays = [x for x in self.operands if not x.type.is_scalar]
        overlaps = tuple(itertools.starmap(aliases.may_overlap, itertools.combinations(arrays, 2)))
        self.key = (body, tuple(self._described), overlaps)

    def _define(self, x: Value) -> Any:
        is_integer = x.type.is_scalar and x.dtype.kind == "i"
        described = self._of(x.type), x.interval if is_integer else self._aliases.is_contiguous(x)
        self._numbers[x] = len(self._numbers)
        return described

    def _node(self, node: Node) -> Any:
        # An error names its own line, so checks must come from the same one.
        key = (type(node), self._of(node.fields()), node.is_ordered and _line(node))
        is_unproved = isinstance(node, ops.Load | ops.Store) and any(
            ops.unproved_axes(node, self._facts)
        )
        return key, is_unproved, tuple(map(self._define, node.outputs))

    def _of(self, thing: Any) -> Any:
        match thing:
            case Constant():
                return thing
            case Computed():
                return thing.dtype, self._of(thing.size)
            case Value():
                if thing not in self._numbers:
                    self._described.append(self._define(thing))
                    self.operands.append(thing)
                return Value, self._numbers[thing]
            case sizes.Polynomial():
                return frozenset((self._of(product), n) for product, n in thing.terms.items())
            case sizes.Division():
                return type(thing), self._of(thing.args), thing.operands(self._facts)
            case sizes.Derived():
                return type(thing), self._of(thing.args)
            case Region(params, nodes, results):
                return (
                    tuple(map(self._define, params)),
                    tuple(map(self._node, nodes)),
                    self._of(results),
                )
            case tuple() | list():
                return tuple(map(self._of, thing))
        return thing


def _line(node: Node) -> Any:
    return node.source and (node.source.filename, node.source.line)


def _is_worth_a_call(node: Node, aliases: Aliases) -> bool:
    """Not for a short loop, nor where a call would hide a register or a known stride."""
    is_long = False
    for x in walk([node]):
        if isinstance(x, ops.Recursive | ops.Recurse):
            return False
        if isinstance(x, ops.Load | ops.Store):
            array = x.fields()[0]
            if not x.index or (aliases.strides(array) and not aliases.is_contiguous(array)):
                return False
        is_long |= isinstance(x, ops.Loop) and sizes.interval(x.trips or _SHORT + 1)[1] > _SHORT
    return is_long


def _is_nest(node: Node) -> bool:
    """Whether a loop is one piece of work, and not a sequence of them such as a time loop."""
    if not isinstance(node, ops.Loop):
        return False
    is_sequence = any(
        isinstance(x, ops.Gemm | ops.CallLoop)
        or (isinstance(x, ops.Loop) and (x.is_library or x.work is not None))
        for x in walk(node.body.nodes)
    )
    return node.is_library or node.work is not None or node.lanes > 1 or not is_sequence


def _outermost(nodes: list[Node]) -> Iterator[Node]:
    """The nests, and the branches and loops around them."""
    for node in nodes:
        if node.regions:
            yield node
        for region in () if _is_nest(node) else node.regions:
            yield from _outermost(region.nodes)


def shared_structures(graph: Graph, aliases: Aliases) -> dict[Node, Structure]:
    """The nests, loops and branches that have a twin."""
    by_outline = defaultdict(list)
    for node in _outermost(graph.body.nodes):
        by_outline[tuple(map(type, walk([node])))].append(node)
    candidates = (node for group in by_outline.values() if group[1:] for node in group)
    structures = [
        Structure(node, aliases, graph.facts)
        for node in candidates
        if _is_worth_a_call(node, aliases)
    ]
    counts = Counter(x.key for x in structures)
    return {x.node: x for x in structures if counts[x.key] > 1}


class Kernel(Struct):
    """A nest that is compiled once, under the name of its first use."""

    nodes: list[ops.Loop]
    obstacles: Obstacles

    @property
    def node(self) -> ops.Loop:
        return self.nodes[0]

    @property
    def uses(self) -> int:
        return len(self.nodes)

    @property
    def sources(self) -> list[Source]:
        return list(dict.fromkeys(node.source for node in walk([self.node]) if node.source))

    @property
    def name(self) -> str:
        """From the scope of most of its work, or else from the line that made the loop."""
        scopes = Counter(x.source for x in walk([self.node]) if x.source and x.source.scope)
        at = scopes.most_common(1)[0][0] if scopes else self.node.source
        return kernel_name(at)

    @property
    def lanes(self) -> int:
        return max(x.lanes for x in walk([self.node]) if isinstance(x, ops.Loop))

    @property
    def is_threaded(self) -> bool:
        return self.node.work is not None

    @property
    def notes(self) -> list[str]:
        """Why it does not use threads or lanes."""
        loops = [x for x in walk([self.node]) if isinstance(x, ops.Loop)]
        threads = f"not threaded: {self.obstacles.of(self.node) or 'there is too little work'}"
        lanes = f"not vectorised: {self.obstacles.of(loops[-1]) or 'it would not be faster'}"
        return [threads] * (not self.is_threaded) + [lanes] * (self.lanes == 1)


def kernel_name(at: Source | None) -> str:
    return "kernel" if at is None else f"{at.scope}{at.function}:{at.line}"


def kernels(graph: Graph) -> list[Kernel]:
    obstacles = Obstacles(graph)
    shared = shared_structures(graph, obstacles.aliases)
    found: dict[Hashable, Kernel] = {}

    def survey(nodes: list[Node], within: Hashable) -> None:
        for position, node in enumerate(nodes):
            key = shared[node].key if node in shared else (within, position)
            if isinstance(node, ops.Loop) and _is_nest(node):
                found.setdefault(key, Kernel([], obstacles)).nodes.append(node)
            else:
                for side, region in enumerate(node.usual_regions):
                    survey(region.nodes, (key, side))

    survey(graph.body.nodes, None)
    return list(found.values())
