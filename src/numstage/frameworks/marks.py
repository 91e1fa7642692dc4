"""Marks that a run puts on buffers, as the bits of an integer that travels beside each.

    h = cond c: yield a * w      =>      h, m = cond c: yield a * w, 0b01
           else: yield b * 2                       else: yield b * 2, 0b10

The integer of a buffer that is written is written too. It then becomes a reference as its buffer
does, and so is shared by all the names for that.
"""

from __future__ import annotations

import functools
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import TypeVar

from .. import ops
from ..graph import Constant, Graph, Node, Region, Value, building, constant, emit, walk
from ..library.operands import copy_of
from ..rewrite.aliasing import root
from ..rewrite.companions import Companions
from .flow import Flow, is_one_operation, operands, targets

T = TypeVar("T")
WIDTH = 62  # how many marks fit in one integer


def in_words(things: Sequence[T]) -> list[dict[T, int]]:
    """A bit for each, in as many integers as it takes."""
    words = (things[k : k + WIDTH] for k in range(0, len(things), WIDTH))
    return [{x: 1 << k for k, x in enumerate(word)} for word in words]


def union(words: Iterable[Value]) -> Value:
    distinct, known = sorted(set(words), key=lambda x: x.number), 0
    for word in distinct:
        known |= int(word.data) if isinstance(word, Constant) else 0
    unknown = [x for x in distinct if not isinstance(x, Constant)]
    terms = [*unknown, constant(known)] if known or not unknown else unknown
    return functools.reduce(functools.partial(ops.apply, "bitwise_or"), terms)


class Marks(Companions):
    """Only `buffers` can have marks, and only those of `changing` get more once they are made."""

    greatest = 2**WIDTH - 1

    def __init__(self, graph: Graph, buffers: set[Value], changing: Iterable[Value]) -> None:
        views = (x for x in walk(graph.body.nodes) if isinstance(x, ops.View | ops.Reshape))
        self.arrays = buffers.union(x for x in views if root(x) in buffers)
        super().__init__(graph, self.arrays)
        self.changing, self.prelude = self.aliases.origins_of(changing), Region()

    def add_to_graph(self) -> None:
        with self.building(self.prelude):
            self.follow(self.arrays)
        self.run()
        self.graph.body.nodes[:0] = self.prelude.nodes

    @contextmanager
    def building(self, region: Region) -> Iterator[Region]:
        with building(self.builder), self.builder.inside(region):
            yield region

    def at_birth(self, x: Value) -> Value:
        return constant(0)

    def operate(self, node: Node) -> None:
        """Emit what an operation does to the marks of existing buffers."""

    def add(self, x: Value, word: Value) -> None:
        if x in self.marked and word != constant(0):
            emit(ops.Write(self.companion(x), union([self.companion(x), word])))

    def now(self, x: Value) -> Value:
        """The marks of a buffer at the end of the graph."""
        with self.building(self.graph.body):
            return copy_of(self.companion(x))

    def inherits(self, view: ops.View | ops.Reshape) -> bool:
        return True

    def made(self, x: Value) -> Value:
        word = self.at_birth(x)
        is_settled = isinstance(word, Constant) and x not in self.changing
        return word if is_settled else copy_of(word)

    def is_list_of_arrays(self, x: Value) -> bool:
        return x.type.nesting > 0

    def visit(self, node: Node) -> None:
        is_name = isinstance(node, ops.View | ops.Reshape | ops.Watch)
        if is_name or node.type.nesting or not is_one_operation(node):
            super().visit(node)
        else:
            self.operate(node)
            self.node = emit(node)
            self.companions.update((x, self.made(x)) for x in node.outputs if x in self.marked)


class Sources(Marks):
    """Marks that spread as gradients do, from some arguments, and from arrays marked `later`."""

    def __init__(
        self, graph: Graph, bits: Mapping[Value, int], later: Sequence[Value] = ()
    ) -> None:
        flow, self.bits = Flow(graph), bits
        changing = [*later, *(x for node in walk(graph.body.nodes) for x in node.writes())]
        super().__init__(graph, flow.heirs([*bits, *flow.origins(later)]), changing)

    def given_by(self, node: Node) -> Value:
        return union(map(self.companion, operands(node)))

    def at_birth(self, x: Value) -> Value:
        return constant(self.bits[x]) if x in self.bits else self.given_by(self.node)

    def operate(self, node: Node) -> None:
        for target in sorted(targets(node) & self.marked, key=lambda x: x.number):
            self.add(target, self.given_by(node))
