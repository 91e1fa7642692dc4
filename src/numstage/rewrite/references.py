"""Decide which arrays are references.

Staging records views and writes as NumPy does them, on arrays of one kind. Here an array becomes
a reference if a write can reach it or Python can see it; the rest stay values.

    y = add x, 1              t = add x, 1;  y = new;  write y, t
    store y[0], 5     =>      store y[0], 5
    z = exp y                 z = exp (read y)
"""

from __future__ import annotations

import math
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import cached_property
from typing import Any

from .. import ops
from ..errors import StagingError
from ..graph import (
    Argument,
    Computed,
    Constant,
    Editor,
    Graph,
    Node,
    Param,
    Type,
    Value,
    emit,
    free_values,
    walk,
)
from .aliasing import flows
from .partition import Partition

_Views = ops.View | ops.Reshape


class _Families(Partition[Value]):
    """Arrays joined by views, control flow and lists. One reference makes them all references."""

    def __init__(self, graph: Graph) -> None:
        super().__init__()
        self.writes: dict[Value, list[int]] = defaultdict(list)  # their positions, by family
        self.since: dict[Node, int] = {}  # the first position that can run after a node
        self.graph, nodes = graph, list(walk(graph.body.nodes))
        self.position = {node: position for position, node in enumerate(nodes)}
        for a, b in (link for node in nodes for link in links(node)):
            if not isinstance(b, (Constant, Computed)):
                self.join(a, b)
        arguments = [x for x in graph.body.params if isinstance(x, Argument)]
        for argument in arguments if graph.may_overlap else ():
            self.join(argument, arguments[0])
        seen = [graph.body.results[position] for position in graph.array_results]
        for position, node in enumerate(nodes):
            self.since.setdefault(node, position)
            if isinstance(node, ops.Loop | ops.Recursive):
                for inner in walk(node.body.nodes):
                    self.since.setdefault(inner, position)
            if isinstance(node, ops.Callback):
                seen += [node.inputs[k] for k in node.shares]
            for target in () if isinstance(node, ops.Put) else node.writes():
                self.writes[self.find(target)].append(position)
        self.handed = set(map(self.find, seen))
        self.known_to_python = self.handed | set(map(self.find, arguments))
        buffers = [
            *(x for x in arguments if not x.shape),
            *(x for x in nodes if isinstance(x, ops.New)),
        ]
        self.references = self.handed | set(map(self.find, buffers)) | self.writes.keys()

    def __contains__(self, x: Value) -> bool:
        return not isinstance(x, (Constant, Computed)) and self.find(x) in self.references

    def are_both_seen(self, made: Value, x: Value) -> bool:
        return self.find(made) in self.handed and self.find(x) in self.known_to_python

    def is_written_after(self, node: Node, x: Value) -> bool:
        return self._is_written(x, self.since[node], math.inf)

    def is_written_while_used(self, node: Node, x: Value) -> bool:
        """Whether `x` may be written between the making of an array and some use of it."""
        end = self._ends.get(self.find(node), 0)
        return self._is_written(
            x, self.since[node] if end == math.inf else self.position[node], end
        )

    def _is_written(self, x: Value, start: int, end: float) -> bool:
        positions = self.writes.get(self.find(x), [])
        return bisect_left(positions, start) < bisect_left(positions, end)

    @cached_property
    def _ends(self) -> dict[Value, float]:
        """Where each family is last used. One that is passed on may be used at any time."""
        ends: dict[Value, float] = defaultdict(int)
        passed = list(self.graph.body.results)
        for node, position in self.position.items():
            end = position + (len(list(walk([node]))) if node.regions else 0)
            for family in map(self.find, free_values(node)):
                ends[family] = max(ends[family], end)
            if not isinstance(node, _Views):
                passed += (x for x, _ in links(node))
        return ends | dict.fromkeys(map(self.find, passed), math.inf)


def links(node: Node) -> Iterator[tuple[Value, Value]]:
    if isinstance(node, _Views):
        yield node, node.base
    elif isinstance(node, (ops.Put, ops.Get)):
        yield node.items, node.item if isinstance(node, ops.Put) else node
    for value, flow in flows(node):
        yield from ((value, source) for source in flow.sources)


def copy_before_reshapes(graph: Graph) -> None:
    """Where Python cannot see it and no write follows, a reshape need not know if it is a view."""
    _Copier(graph).run()


class _Copier(Editor):
    def __init__(self, graph: Graph) -> None:
        super().__init__(graph)
        self.families = _Families(graph)

    def visit(self, node: Node) -> None:
        if isinstance(node, ops.Reshape) and not self.families.is_written_after(node, node):
            node.update(base=emit(ops.Map("cast", (node.base,), node.dtype)))
        self.keep(node)


def separate_references(graph: Graph) -> None:
    """This part may run again, on a graph to which the library has added nodes."""
    recursions = [node for node in walk(graph.body.nodes) if isinstance(node, ops.Recursive)]
    for node in recursions:
        for call in node.calls():
            call.update(reaches=())
    _Finder(graph).run()
    for node in recursions:
        for call in node.calls():
            reached = dict.fromkeys(
                [*call.inputs, *sorted(free_values(node), key=lambda x: x.number)]
            )
            call.update(reaches=tuple(x for x in reached if x.type.is_reference or x.type.nesting))


class _Finder(Editor):
    def __init__(self, graph: Graph) -> None:
        super().__init__(graph)
        self.families = _Families(graph)
        self.receivers: list[Value] = []  # of the results of the region at hand
        self.parameters: dict[Value, list[Param]] = {}  # of each recursive region
        for node in walk(graph.body.nodes):
            self._check(node)
        for k, x in enumerate(graph.body.params):
            if isinstance(x, Argument) and x in self.families:
                graph.body.params[k] = self.change[x] = x.twin(_reference_type(x))

    def _check(self, node: Node) -> None:
        """Refuse a write whose effect we cannot match."""
        is_written = self.families.is_written_after
        if isinstance(node, ops.Detached) and (
            is_written(node, node) or self.families.is_written_while_used(node, node.base)
        ):
            reason, hint = "NumPy gives a view here, and a write follows", "take a copy of it"
        elif isinstance(node, ops.Detached) and self.families.are_both_seen(node, node.base):
            reason, hint = "NumPy gives a view here, which outlives the call", "take a copy of it"
        elif isinstance(node, ops.Reshape) and not node.is_exact and is_written(node, node):
            reason = "whether this is a view depends on the memory order of a temporary array"
            hint = "call .copy() before reshaping, to put it in C order"
        else:
            return
        raise StagingError(reason, hint, node.source)

    def _mark(self, values: Iterable[Value]) -> None:
        for x in values:
            if x in self.families:
                x.type = _reference_type(x)
                self.change.retyped(x)

    def _pass(self, values: Iterable[Value], receivers: Iterable[Value]) -> list[Value]:
        return [stored(x) if to.type.is_reference else x for x, to in zip(values, receivers)]

    def visit(self, node: Node) -> None:
        match node:
            case ops.Cond() | ops.Loop() | ops.Recursive() | ops.CustomRule():
                self._control(node)
                return
            case ops.Recurse():
                self._mark(node.given)
                node.update(inputs=tuple(self._pass(node.inputs, self.parameters[node.target])))
            case ops.Detached():
                self.change[node] = (
                    stored(node.contents) if node in self.families else node.contents
                )
                return
            case ops.Get() | ops.NewList() | ops.Undefined() if node in self.families:
                field = "of" if isinstance(node, ops.Undefined) else "item"
                node.update(**{field: getattr(node, field)._replace(is_reference=True)})
                self.change.retyped(node)
            case ops.Read():
                pass
            case ops.Put():
                node.update(item=self._pass([node.item], [node.items])[0])
            case ops.Write():
                node.update(contents=_value(node.contents))
            case ops.Store():
                node.update(element=_value(node.element))
            case ops.Callback():
                shared = (k in node.shares for k in range(len(node.inputs)))
                node.update(
                    inputs=tuple(stored(x) if s else x for x, s in zip(node.inputs, shared))
                )
            case ops.Routine():
                node.update(inputs=tuple(x if x.shape else _value(x) for x in node.inputs))
            case ops.View() | ops.Reshape() | ops.Watch() if node in self.families:
                node.update(base=stored(node.base))
                self.change.retyped(node)
            case ops.ArrayOp() | ops.MatMul() | ops.Foreign() | ops.KnownRule():
                node.update(**{name: _values(x) for name, x in node.named_fields().items()})
        emit(node)
        for output in node.outputs:
            if output in self.families and not output.type.is_reference:
                self.change[output] = stored(output)

    def _control(self, node: ops.Control) -> None:
        self._mark([*node.given, *(x for region in node.regions for x in region.params)])
        outer, self.receivers = self.receivers, list(node.given)
        if isinstance(node, ops.Loop):
            node.update(initial=tuple(self._pass(node.initial, node.state)))
            self.receivers = [node.index, *node.given]
        elif isinstance(node, ops.Recursive):
            self.parameters[node.itself] = node.body.params[1:]
            node.update(inputs=tuple(self._pass(node.inputs, node.body.params[1:])))
        elif isinstance(node, ops.CustomRule):
            self.receivers = list(node.inputs)
        self.keep(node)
        self.receivers = outer

    def results(self, values: list[Value]) -> list[Value]:
        if self.builder.region is not self.graph.body:
            return self._pass(values, self.receivers)
        return [stored(x) if k in self.graph.array_results else x for k, x in enumerate(values)]


def _reference_type(x: Value) -> Type:
    return x.type._replace(is_reference=True)


def stored(x: Value) -> Value:
    if x.type.is_reference:
        return x
    buffer = emit(ops.New(x.dtype, x.shape))
    buffer.name = x.name
    emit(ops.Write(buffer, x))
    return buffer


def _value(x: Value) -> Value:
    return emit(ops.Read(x)) if x.type.is_reference else x


def _values(operand: Any) -> Any:
    if type(operand) is tuple:
        return tuple(map(_values, operand))
    return _value(operand) if isinstance(operand, Value) else operand
