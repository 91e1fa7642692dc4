"""Run a graph in NumPy as one real call ran it, without doing anything twice.

The graph works on copies of the arguments. In place of its effects (output, random draws, calls
of Python) it takes what the real call got from them.
"""

from __future__ import annotations

import ctypes
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from numpy.lib.array_utils import byte_bounds

from . import ops
from .graph import OBJECT, Editor, Evaluator, Graph, Node, Param, Region, Type, constant, emit


@dataclass
class Call:
    args: list[Any]  # as they were on entry
    effects: list[list[Any]] = field(default_factory=list)  # what each gave, and what it wrote
    expected: Outcome | None = None  # once the evaluator has got to the end

    def note(self, *contents: Any) -> tuple[()]:
        self.effects.append([x.copy() if _is_array(x) else x for x in contents])
        return ()


class Outcome(NamedTuple):
    values: Sequence[
        Any
    ] = ()  # the results (None if undefined), then the arguments as they are left
    error: Exception | None = None


class Unrecorded(BaseException):
    """The graph has come to an effect that the real call has not had, or not yet."""


class Fault(Exception):
    """An error of the compiler's or a rewrite's, which is no outcome of the user's program."""


def _is_array(x: Any) -> bool:
    return isinstance(x, np.ndarray)


def _is_effect(node: Node) -> bool:
    return isinstance(node, ops.Callback | ops.Routine) and node.is_ordered


def copies(args: Sequence[Any]) -> list[Any]:
    """Arrays with the strides of these, that overlap one another as these do."""
    spans = sorted((*byte_bounds(x), k) for k, x in enumerate(args) if _is_array(x) and x.size)
    groups: list[tuple[int, int, list[int]]] = []
    for low, high, k in spans:
        start, end, members = groups.pop() if groups and low < groups[-1][1] else (low, high, [])
        groups.append((start, max(end, high), [*members, k]))
    made = [x.copy() if _is_array(x) and not x.size else x for x in args]
    for start, end, members in groups:
        memory = bytearray((ctypes.c_char * (end - start)).from_address(start))
        for k in members:
            x = args[k]
            made[k] = np.ndarray(x.shape, x.dtype, memory, x.ctypes.data - start, x.strides)
    return made


class Replay(Evaluator):
    def __init__(self, call: Call) -> None:
        super().__init__()
        self.call, self.effects = call, iter(call.effects)
        self.undefined: dict[int, Any] = {}

    def outcome(self, graph: Graph) -> Outcome:
        args = copies(self.call.args)
        try:
            with np.errstate(all="ignore"):
                results = self.region(graph.body, *args)
            return Outcome([*(None if id(x) in self.undefined else x for x in results), *args])
        except Fault:
            raise
        except Exception as error:
            return Outcome(error=error)

    def region(self, region: Region, *args: Any) -> tuple[Any, ...]:
        self.contents.update(zip(region.params, args, strict=True))
        for node in region.nodes:
            results = self.node(node)  # A recursion replaces `contents`.
            self.contents.update(zip(node.outputs, results, strict=True))
        return self(region.results)

    def node(self, node: Node) -> Sequence[Any]:
        if not _is_effect(node):
            result = node.evaluate(self)
            if isinstance(node, ops.Undefined) and node.shape:
                self.undefined[id(result)] = result
            return [result] if node.outputs == (node,) else result
        recorded, count = next(self.effects, None), len(node.outputs)
        if recorded is None or len(recorded) != count + len(node.writes()):
            raise Unrecorded
        for target, contents in zip(node.writes(), recorded[count:]):
            self(target)[...] = contents
        return recorded[:count]


class Jittered(Replay):
    """Rounds otherwise wherever compiled code may, which shows how much that matters."""

    _ULPS = 8

    def __init__(self, call: Call, seed: int, has_derivatives: bool) -> None:
        super().__init__(call)
        self.random, self.has_derivatives = np.random.default_rng(seed), has_derivatives

    def node(self, node: Node) -> Sequence[Any]:
        results = super().node(node)
        # A gradient's terms are added in an order that depends on how its function was rewritten.
        may_add_terms = (
            self.has_derivatives and isinstance(node, ops.Map) and node.function == "add"
        )
        if may_add_terms or _may_round_otherwise(node):
            return [self._jitter(node, x) for x in results]
        return results

    def _jitter(self, node: Node, x: Any) -> Any:
        if x.dtype.kind not in "fc":
            return x
        scale = abs(x)
        if isinstance(node, ops.MatMul):
            scale = abs(self(node.a)) @ abs(self(node.b))
        elif isinstance(node, ops.Reduce) and node.function == "add":
            scale = np.sum(abs(self(node.x)), node.axes)
        noise = self._ULPS * np.finfo(x.dtype).eps * scale * self.random.normal(size=x.shape)
        return np.where(np.isfinite(x), x + noise, x).astype(x.dtype)


def _may_round_otherwise(node: Node) -> bool:
    if isinstance(node, ops.Map):
        return node.cost > ops.Map("divide", (), node.dtype).cost or node.dtype.kind == "c"
    if isinstance(node, ops.Reduce):
        return node.function not in ("maximum", "minimum", "fmax", "fmin")
    return isinstance(node, ops.MatMul | ops.Foreign)


def record(
    graph: Graph, on_entry: Callable[[Call], object], on_exit: Callable[[Call, Outcome], object]
) -> None:
    """Make a graph keep a record of each of its calls, and show it to these two functions."""

    def enter(*args: Any) -> list[Call]:
        call = Call(copies(args))
        on_entry(call)
        return [call]

    def leave(call: Call, *values: Any) -> tuple[()]:
        on_exit(call, Outcome(values))
        return ()

    body, call = graph.body, Param(Type(OBJECT))
    _Recorder(graph, call).run()
    body.nodes.insert(0, ops.Callback(enter, tuple(body.params), given=[call]))
    body.nodes.append(ops.Callback(leave, (call, *body.results, *body.params), given=[]))


class _Recorder(Editor):
    def __init__(self, graph: Graph, call: Param) -> None:
        super().__init__(graph)
        self.call = call

    def visit(self, node: Node) -> None:
        # What was never set is zero to the evaluator, and must not count as a difference.
        if isinstance(node, ops.Undefined) and node.type.is_scalar and node.dtype != OBJECT:
            self.replace(node, [constant(0, node.dtype)])
            return
        self.keep(node)
        if isinstance(node, ops.New):
            emit(ops.Write(node, constant(0, node.dtype)))
        elif _is_effect(node):
            emit(ops.Callback(Call.note, (self.call, *node.outputs, *node.writes()), given=[]))


def numbers(values: Sequence[Any]) -> Iterator[np.ndarray]:
    """Each of these as an array, which is empty for one that is not made of numbers."""
    for x in values:
        is_numeric = isinstance(x, np.ndarray | np.generic) and x.dtype.kind in "biufc"
        yield np.asarray(x) if is_numeric and x.size else np.empty(0)
