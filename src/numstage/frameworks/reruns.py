"""A staged graph run again with the same inputs, as for the pullback that a framework calls later.

It comes from the graph and not from the function, so whatever Python changes in between, it is the
derivative of what ran. No tape outlives a call, so it runs the forward part again.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from .. import ops
from ..compiled import Compiled, Options, compile_with
from ..errors import NotDifferentiable
from ..graph import (
    INT,
    OBJECT,
    Argument,
    Builder,
    Graph,
    Param,
    Region,
    Substitution,
    Type,
    Value,
    as_size,
    building,
    current,
    emit,
    walk,
)
from ..graph.interface import Applied, Boxed, Input, Interface, Path, make_tuple
from ..library.operands import LONGEST, copy_of, with_shape
from ..rewrite import Aliases
from ..rewrite.layout_checks import LayoutCheck
from ..staging import History, Staged


class _Ready(Compiled):
    """Its function gives a graph that is staged already."""

    __slots__ = ()

    def _stage(self, args: Sequence[Any], keywords: Mapping[str, Any], history: History) -> Staged:
        return self._function()


class Rerun:
    """A copy of a graph, whose arguments are the `kept` inputs and the `copied` ones in C order."""

    def __init__(self, graph: Graph, kept: Sequence[Input], copied: Sequence[Input]) -> None:
        _refuse_unrepeatable(graph)
        self.original, self.inputs = graph, [*kept, *map(_in_c_order, copied)]
        pairs = zip([*kept, *copied], self.inputs)
        self.change = Substitution((old.param, new.param) for old, new in pairs)
        self.builder = Builder(graph.facts.copy())
        self.builder.facts.example = dict(graph.facts.example)

    def copy_nodes(self) -> Graph:
        region = self.builder.region
        region.nodes += [node.copy(self.change) for node in self.original.body.nodes]
        region.params = [param for step in self.inputs for param in (*step.sizes, step.param)]
        _drop_output(region)
        return Graph(region, self.builder.facts)

    def compiled(self, results: Callable[[], Sequence[Value]]) -> Compiled:
        """A function that gives these as arrays. They are asked for when it is first called."""
        region, given = self.builder.region, functools.cache(results)

        def staged() -> Staged:
            region.results = list(given())
            steps: list[Any] = [
                Input(Path("argument", k), x.param, x.sizes, x.is_python)
                for k, x in enumerate(self.inputs)
            ]
            region.params = [param for step in steps for param in (*step.sizes, step.param)]
            positions = range(len(region.results))
            recipe = Applied(make_tuple, [Boxed(k, "array") for k in positions])
            graph = Graph(region, self.builder.facts, frozenset(positions))
            return Staged(graph, Interface(len(steps), (), steps, recipe))

        return compile_with(staged, Options(frozenset(), None, None), _Ready)


def compiled_pullback(rerun: Rerun, watched: Sequence[Value], outputs: Sequence[Value]) -> Compiled:
    """It also takes the outputs' cotangents, and gives those of the inputs that are `watched`."""
    with building(rerun.builder):
        watches = tuple(emit(ops.Watch(x)) for x in watched)
        for x, watch in zip(watched, watches):
            rerun.change[x] = watch
        rerun.copy_nodes()
        results = tuple(copy_of(rerun.change(x)) for x in outputs)
        emit(ops.Unwatch(watches))
        seeds = list(map(_seed, results))
        rerun.inputs += seeds
        cotangents = tuple(copy_of(with_shape(x.param, y.shape)) for x, y in zip(seeds, results))
        given = [Param(Type(x.dtype, x.shape)) for x in watches]
        emit(ops.Pullback(watches, results, cotangents, 0, watches[0], given=given))
        gradients = list(map(copy_of, given))
    return rerun.compiled(lambda: gradients)


def _in_c_order(step: Input) -> Input:
    if not isinstance(step.param, Argument):
        return step
    return Input(step.path, Argument(step.param.type, step.param.name, True, True), step.sizes)


def _seed(output: Value) -> Input:
    """The input for an output's cotangent, whose shape the framework has checked."""
    facts, lengths = current().facts, [Param(Type(INT), "n", 0, LONGEST) for _ in output.shape]
    for length, n in zip(lengths, output.shape):
        facts.example[length] = facts.in_example(n) or 0
    shape = tuple(map(as_size, lengths))
    return Input(Path("argument", 0), Argument(Type(output.dtype, shape), "", True, True), lengths)


def _refuse_unrepeatable(graph: Graph) -> None:
    aliases = Aliases(graph)
    for node in walk(graph.body.nodes):
        if any(isinstance(x, Argument) for y in node.writes() for x in aliases.origins(y)):
            problem = "writes to a tensor from outside"
        elif isinstance(node, ops.Callback) and any(x.dtype != OBJECT for x in node.given):
            problem = "calls a function through Python"
        elif isinstance(node, ops.Routine) and node.has_state:
            problem = "draws random numbers"
        else:
            continue
        raise NotDifferentiable(
            f"a result requires gradients, but this line {problem}, which they would repeat",
            "move it out of the compiled function, or call that under torch.no_grad()",
            node.source,
        )


def _drop_output(region: Region) -> None:
    """What the forward run has printed, stored or found to be in place is not to be done again."""
    region.nodes = [
        x
        for x in region.nodes
        if not isinstance(x, LayoutCheck)
        and (not isinstance(x, ops.Callback) or x.given or x.raises)
    ]
    for node in region.nodes:
        for inner in node.regions:
            _drop_output(inner)
