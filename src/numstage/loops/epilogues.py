"""Give a loop of its own to the costly work that follows each row's sum, so that it gets lanes.

for i in range(n):                     for i in range(n): s[i] = dot(w[i], x)
    y[i] = tanh(dot(w[i], x))   =>     for i in range(n): y[i] = tanh(s[i])
"""

from __future__ import annotations

from .. import ops
from ..graph import Editor, Graph, Node, Size, Substitution, Value, emit, from_size, sizes, walk
from . import sums
from .obstacles import Obstacles

_LEAST_COST = 16  # operations


def separate_epilogues(graph: Graph) -> None:
    if any(map(_epilogue, walk(graph.body.nodes))):
        _Separator(graph).run()


def _epilogue(loop: Node) -> list[Node]:
    if not isinstance(loop, ops.Loop) or not loop.is_library or loop.state or loop.start != 0:
        return []
    nodes = loop.body.nodes
    if not any(isinstance(x, ops.Loop) and sums.needs_lanes(x) for x in nodes):
        return []
    last = max(k for k, x in enumerate(nodes) if not isinstance(x, ops.Map | ops.Load | ops.Store))
    rest = nodes[last + 1 :]
    is_costly = sum(x.cost for x in rest if isinstance(x, ops.Map)) >= _LEAST_COST
    return rest if is_costly and all(x.type.is_scalar for x in _passed(loop, rest)) else []


def _passed(loop: ops.Loop, epilogue: list[Node]) -> list[Value]:
    used = {x for node in epilogue for x in node.uses}
    return [x for node in loop.body.nodes[: -len(epilogue)] for x in node.outputs if x in used]


class _Separator(Editor):
    def __init__(self, graph: Graph) -> None:
        super().__init__(graph)
        self.obstacles = Obstacles(graph)

    def visit(self, node: Node) -> None:
        if isinstance(node, ops.Loop) and (rest := _epilogue(node)) and not self.obstacles.of(node):
            self._separate(node, rest)
        else:
            self.keep(node)

    def _separate(self, loop: ops.Loop, epilogue: list[Node]) -> None:
        assert loop.stop is not None
        shape = (sizes.maximum(loop.stop, 0),)
        buffers = {x: emit(ops.New(x.dtype, shape)) for x in _passed(loop, epilogue)}
        del loop.body.nodes[-len(epilogue) :]
        with self.builder.inside(loop.body):
            for x, buffer in buffers.items():
                emit(ops.Store(buffer, (loop.index.as_polynomial,), x))
        emit(loop)

        def trip(i: Size) -> None:
            change = Substitution(
                (x, emit(ops.Load(buffer, (i,)))) for x, buffer in buffers.items()
            )
            change[loop.index] = from_size(i)
            for node in epilogue:
                emit(node.copy(change))

        ops.loop(0, loop.stop, trip)
