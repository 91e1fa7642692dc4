"""What a scheduled graph shows besides its kernels: calls out, copies and temporary memory."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from .. import ops
from ..codegen import runtime
from ..codegen.ownership import Ownership
from ..cuda.steps import Multiply, step_of
from ..graph import Graph, Node, Region, Size, Value, sizes
from ..rewrite import Aliases
from .record import Call, Copy, Place

# The functions by which staging hands something over, in the user's terms.
_HANDOVERS = {"effect": "output, or a change to an object", "<lambda>": "making an object"}


def with_loops(
    nodes: Sequence[Node], around: tuple[ops.Loop, ...] = ()
) -> Iterator[tuple[Node, tuple[ops.Loop, ...]]]:
    for node in nodes:
        yield node, around
        inner = (*around, node) if isinstance(node, ops.Loop) else around
        for region in node.regions:
            yield from with_loops(region.nodes, inner)


def calls(graph: Graph) -> dict[Node, Call]:
    """The calls of tuned routines and of Python, other than those that only raise."""
    found: dict[Node, Call] = {}
    for node, loops in with_loops(graph.body.nodes):
        match node:
            case ops.Gemm():
                name = "matmul"
            case ops.CallLoop(ufunc):
                name = ufunc.__name__
            case ops.Callback(Multiply()):
                name = "matmul on the GPU"
            case ops.Callback(function, raises=False) if not step_of(node):
                name = getattr(function, "func", function).__name__  # It may be a partial.
                name = _HANDOVERS.get(name, name)
            case _:
                continue
        found[node] = Call(name, Place.of(node.source), any(not x.is_library for x in loops))
    return found


def copies(graph: Graph) -> list[Copy]:
    """Where a loop of the user's moves whole arrays without computing anything from them."""
    found: dict[Place | None, int | None] = {}
    for node, loops in with_loops(graph.body.nodes):
        if isinstance(node, ops.Store) and isinstance(node.element, ops.Load):
            users = [k for k, loop in enumerate(loops) if not loop.is_library]
            if users and loops[-1].is_library and node.index and node.element.index:
                count = sizes.product(loop.trips or 0 for loop in loops[users[-1] + 1 :])
                moved = graph.facts.in_example(count * node.element.dtype.itemsize)
                before = found.get(at := Place.of(node.source), 0)
                found[at] = None if moved is None or before is None else before + max(moved, 0)
    return [Copy(at, moved) for at, moved in found.items()]


class Memory:
    """An estimate of the most that temporaries take at once, for the example's sizes."""

    def __init__(self, graph: Graph) -> None:
        self.facts, aliases = graph.facts, Aliases(graph)
        self.ownership = Ownership(graph, aliases)
        self.results = set(graph.body.results).union(*map(aliases.origins, graph.body.results))
        self.is_complete = True
        self.peak, _ = self._region(graph.body)

    def _region(self, region: Region) -> tuple[int, int]:
        """The peak in bytes, and how many of them have gone into lists and so stay."""
        live: dict[Value, int] = {}
        peak = listed = 0
        for node in region.nodes:
            inside, added = max(map(self._region, node.regions), default=(0, 0))
            if isinstance(node, ops.Loop):
                inside *= 1 if node.work is None else runtime.thread_count()
                earlier_trips = added and added * max(self._count(node.trips) - 1, 0)
                inside, added = inside + earlier_trips, added + earlier_trips
            elif isinstance(node, ops.Put):
                live.pop(node.item, None)
                added = self._bytes(node.item)
            peak = max(peak, listed + sum(live.values()) + inside)
            listed += added
            live |= {x: self._bytes(x) for x in node.outputs if self._is_temporary(x)}
            if not node.regions:  # A loop's results take the place of its state.
                peak = max(peak, listed + sum(live.values()))
            for x in self.ownership.dying.get(node, ()):
                live.pop(x, None)
        return max(peak, listed + sum(live.values())), listed

    def _is_temporary(self, x: Value) -> bool:
        is_buffer = x in self.ownership.owned and not (x.type.nesting or isinstance(x, ops.Get))
        return is_buffer and x not in self.results

    def _bytes(self, x: Value) -> int:
        return self._count(sizes.product(x.shape)) * x.dtype.itemsize

    def _count(self, size: Size | None) -> int:
        found = None if size is None else self.facts.in_example(size)
        self.is_complete &= found is not None
        return max(found or 0, 0)
