"""Unroll a loop whose arrays change shape, if their shapes alone decide how long it runs.

    while len(x) > 1:              =>      x = x[:2] + x[2:]
        h = len(x) // 2                    x = x[:1] + x[1:]
        x = x[:h] + x[h:]

A target's own loop must keep its shapes, so this one would need padding, and a bound for it.
"""

from __future__ import annotations

from collections.abc import Sequence

from .. import ops
from ..graph import Constant, Editor, Graph, Node, Region, Substitution, Value, from_size, sizes
from ..graph.nodes import clone
from ..ops.control import TRUE

_MOST_TRIPS = 32  # enough to halve any axis to one


def unroll_reshaping_loops(graph: Graph) -> None:
    _Unroller(graph).run()


class _Unroller(Editor):
    def visit(self, node: Node) -> None:
        match node:
            case ops.Cond(int(test), then, otherwise):
                self.replace(node, self._inlined(then if test else otherwise))
            case ops.Loop() if _reshapes(node):
                with self.builder.inside(Region()) as trips:
                    state = self._unrolled(node)
                if state is None:
                    self.keep(node)
                else:
                    self.builder.region.nodes += trips.nodes
                    self.replace(node, state)
            case _:
                self.keep(node)

    def _inlined(self, region: Region) -> list[Value]:
        self.nodes(region.nodes)
        return self.change(region.results)

    def _unrolled(self, loop: ops.Loop) -> Sequence[Value] | None:
        if not isinstance(loop.start, int) or not isinstance(loop.stop, int | None):
            return None
        state: Sequence[Value] = loop.initial
        for index in range(loop.start, loop.start + _MOST_TRIPS):
            if loop.stop is not None and index >= loop.stop:
                return state
            body = clone(loop.body, Substitution())
            for param, x in zip(body.params, (from_size(index), *state)):
                self.change[param] = x
            again, *state = self._inlined(body)
            if not isinstance(again, Constant) or any(
                sizes.symbols(n) for x in state for n in x.shape
            ):
                return None
            if again != TRUE:
                return state
        return None


def _reshapes(loop: ops.Loop) -> bool:
    return any(sizes.symbols(n).intersection(loop.state) for x in loop.state for n in x.shape)
