"""Local rules, and what they see of a graph.

    @local_optimizer([np.add])
    def subtract_the_negation(graph, node):
        x, y = node.inputs
        return [x - (-y)]

Such a rule computes in NumPy, and what it gives is checked. One made with `primitives=True` gets
the graph's own node to match on, and emits nodes itself, which is quicker.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable, Sequence
from typing import Any, TypeAlias

import numpy as np

from .. import ops
from ..graph import Constant, Graph, Node, Value, current, walk
from ..library import Kind, Traced, Unreachable, trace
from ..library.operands import copy_of, same_length, with_shape
from .aliasing import root

Replacement: TypeAlias = Sequence[Value] | None
RuleFunction: TypeAlias = Callable[[Graph, Any], Any]

_OPERATIONS: dict[Any, tuple[str, ...]] = {
    np.where: ("where",),
    np.sum: ("add.reduce",),
    np.prod: ("multiply.reduce",),
    np.max: ("maximum.reduce",),
    np.min: ("minimum.reduce",),
    np.any: ("logical_or.reduce",),
    np.all: ("logical_and.reduce",),
    np.argmax: ("argmax",),
    np.argmin: ("argmin",),
    np.dot: ("matmul",),
    np.astype: ("cast",),
    np.reshape: ("reshape",),
    np.linalg.inv: ("inv",),
    np.linalg.det: ("det",),
    np.linalg.solve: ("solve", "solve1"),
}


def operation(node: Value) -> str:
    """What a node does, by NumPy's name where there is one."""
    match node:
        case ops.Map():
            return node.function
        case ops.Reduce():
            return f"{node.function}.reduce"
        case ops.ArgReduce():
            return "argmax" if node.comparison == "greater" else "argmin"
        case ops.Foreign():
            return node.ufunc.__name__
    return type(node).__name__.lower()


def _keys(op: Any) -> tuple[type | str, ...]:
    if isinstance(op, str) or (isinstance(op, type) and issubclass(op, Node)):
        return (op,)
    if isinstance(op, np.ufunc):
        return (op.__name__,)
    if isinstance(owner := getattr(op, "__self__", None), np.ufunc) and op.__name__ == "reduce":
        return (f"{owner.__name__}.reduce",)
    if op not in _OPERATIONS:
        name = getattr(op, "__name__", op)
        raise ValueError(f"`{name}` is not one node of a graph: track the functions it is made of")
    return _OPERATIONS[op]


class Operand(Traced):
    """An array or NumPy scalar that can also say where it comes from."""

    def __init__(self, value: Value) -> None:
        super().__init__(value, Kind.ARRAY if value.shape else Kind.SCALAR)

    @property
    def owner(self) -> Apply | None:
        return Apply(self.value) if isinstance(self.value, Node) else None

    @property
    def constant(self) -> Any:
        """Its contents, if they are known at compile time, or else None."""
        return self.value.data.copy()[()] if isinstance(self.value, Constant) else None

    def is_same(self, other: Traced) -> bool:
        """Whether two are one value. `==` compares elements, as in NumPy."""
        return self.value == other.value


class Apply:
    """A node whose operands have NumPy's operators. Other attributes are the primitive's."""

    def __init__(self, primitive: Node) -> None:
        self.primitive, self.op = primitive, operation(primitive)
        fields = (x if isinstance(x, tuple) else (x,) for x in primitive.fields())
        self.inputs = [Operand(x) for field in fields for x in field if isinstance(x, Value)]

    def does(self, op: Any) -> bool:
        return not {self.op, type(self.primitive)}.isdisjoint(_keys(op))

    def __getattr__(self, name: str) -> Any:
        return getattr(self.primitive, name)


class LocalRule:
    """Given a node, emits others and gives the values to stand for its outputs, or gives None."""

    __name__: str

    def __init__(self, function: RuleFunction, tracks: Iterable[Any], primitives: bool) -> None:
        functools.update_wrapper(self, function)
        self.function, self.primitives = function, primitives
        self.tracks = list(dict.fromkeys(key for op in tracks for key in _keys(op)))

    def __call__(self, graph: Graph, node: Node) -> Replacement:
        values = self.function(graph, node) if self.primitives else self._in_numpy(graph, node)
        if values is None or values is False:
            return None
        _check_types(self.__name__, node, values)
        return values

    def _in_numpy(self, graph: Graph, node: Node) -> Replacement:
        nodes, facts = current().region.nodes, graph.facts
        first = len(nodes)
        # The library must not guess from sizes: the guards of this variant are already settled.
        example, facts.example = facts.example, {}
        try:
            given = self.function(graph, Apply(node))
            if not isinstance(given, Traced | np.ndarray | np.generic) and not given:
                return None
            items = given if isinstance(given, list | tuple) else [given]
            values = [x if isinstance(x, Value) else trace(x).value for x in items]
            _check_types(self.__name__, node, values)
            values = list(map(_with_shape_of, node.outputs, values))
        except Unreachable:
            failed = nodes[-1]
            assert isinstance(failed, ops.Check)
            raise failed.failure.exception(node.source, *failed.details) from None
        finally:
            facts.example = example
        return self._sealed(list(walk(nodes[first:])), values)

    def _sealed(self, made: list[Node], values: list[Value]) -> list[Value]:
        """Own up to the errors of the new nodes, and keep their writes among them."""
        for node in made:
            if failure := getattr(node, "failure", None):
                message = f"{failure.message}, in nodes that the rewrite {self.__name__} made"
                node.update(failure=failure.replace(message=message))
        written = {root(x) for node in made for x in node.writes()}
        if not written <= {x for node in made for x in node.outputs}:
            raise ValueError(f"the rewrite {self.__name__} writes to one of its inputs")
        return list(map(copy_of, values)) if written else values


def _check_types(name: str, node: Node, values: Sequence[Value]) -> None:
    outputs = node.outputs if values or node.dtype.kind != "O" or node.regions else ()
    if len(values) != len(outputs):
        raise TypeError(f"the rewrite {name} gave {len(values)} values for {len(outputs)}")
    for old, new in zip(outputs, values):
        if (new.dtype, new.ndim) != (old.dtype, old.ndim):
            raise TypeError(
                f"the rewrite {name} gave {new.dtype} with {new.ndim} axes "
                f"in place of {old.dtype} with {old.ndim}"
            )


def _with_shape_of(old: Value, new: Value) -> Value:
    for have, want in zip(new.shape, old.shape):
        same_length(have, want, ValueError, "an axis of {} stands in place of one of {}")
    return with_shape(new, old.shape)


def local_optimizer(
    tracks: Iterable[Any], *, primitives: bool = False
) -> Callable[[RuleFunction], LocalRule]:
    """Make a rule of `function(graph, node)`, for these NumPy functions or classes of node."""
    return lambda function: LocalRule(function, tracks, primitives)
