"""What a graph that has been placed on a GPU launches there, and what it copies."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from .. import ops
from ..cuda.steps import Declare, DeclareInputs, Fetch, FetchKept, Keep, Launch, OnDevice, step_of
from ..graph import Graph, Node, Value, sizes, walk
from ..loops.kernels import kernel_name
from ..rewrite import Aliases
from .findings import with_loops
from .record import Kernel, Place, Transfer


def launches(node: Node) -> bool:
    return any(isinstance(step_of(inner), OnDevice) for inner in walk([node]))


def kernels(graph: Graph) -> list[tuple[Kernel, Launch]]:
    found: dict[str, tuple[Kernel, Launch]] = {}
    for node in walk(graph.body.nodes):
        if isinstance(launch := step_of(node), Launch):
            lines = sorted({Place(x.filename, x.line) for x in launch.sources})
            new = Kernel(kernel_name(node.source), lines, 0, 1, True, [], device="cuda")
            found.setdefault(launch.kernel.text, (new, launch))[0].uses += 1
    return list(found.values())


class _Use(NamedTuple):
    array: Value
    node: Node
    loops: frozenset[Node]
    side: str
    is_write: bool
    is_read: bool = True


def transfers(graph: Graph) -> list[Transfer]:
    """Each use of a buffer that may find it last written on the other side."""
    aliases, by_origin = Aliases(graph), defaultdict(list)
    for use in _uses(graph):
        for origin in aliases.origins(use.array):
            by_origin[origin].append(use)
    found: dict[tuple[object, str, bool], Transfer] = {}
    for origin, uses in by_origin.items():
        for k, use in enumerate(uses):
            writes = [(j, x) for j, x in enumerate(uses) if x.is_write and x.side != use.side]
            in_loop = any(x.loops & use.loops for _, x in writes)
            if use.is_read and (in_loop or any(j < k for j, _ in writes)):
                whole = origin if isinstance(origin, Value) else use.array
                size = graph.facts.in_example(sizes.product(whole.shape) * whole.dtype.itemsize)
                at = Place.of(use.node.source)
                transfer = Transfer(whole.name or "a temporary", use.side, at, in_loop, size)
                found.setdefault((origin, use.side, in_loop), transfer)
    return list(found.values())


def _uses(graph: Graph) -> Iterator[_Use]:
    kept: list[_Use] = []
    recursions = {x: set(walk([x])) for x in walk(graph.body.nodes) if isinstance(x, ops.Recursive)}
    for node, around in with_loops(graph.body.nodes):
        if not (isinstance(node, ops.Callback) and (step := step_of(node))):
            continue
        loops = frozenset([*around, *(x for x, inside in recursions.items() if node in inside)])
        if isinstance(step, FetchKept):
            yield from (use._replace(node=node, loops=loops) for use in kept)
        for k, x in enumerate(node.inputs):
            use = _Use(x, node, loops, "cpu", is_write=False)
            match step:
                case OnDevice() if not x.type.is_scalar:
                    yield use._replace(side="cuda", is_write=step.is_written[k])
                case Fetch():
                    yield use._replace(is_write=step.is_written)
                case DeclareInputs() | Declare(has_contents=True):
                    yield use._replace(is_write=True, is_read=False)
                case Keep():
                    kept.append(use._replace(loops=frozenset()))
    yield from kept
