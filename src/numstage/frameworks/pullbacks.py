"""The pullback of a staged graph, for a framework to call later with the same inputs.

It comes from the graph and not from the function, so whatever Python changes in between, it is the
derivative of what ran. No tape outlives a call, so it runs the forward part again.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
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
from ..staging import History, Staged


class _Pullback(Compiled):
    """Its function gives a graph that is staged already."""

    __slots__ = ()

    def _stage(self, args: Sequence[Any], keywords: Mapping[str, Any], history: History) -> Staged:
        return self._function()


def compiled_pullback(
    graph: Graph,
    kept: Sequence[Input],
    copied: Sequence[Input],
    watched: Sequence[Value],
    outputs: Sequence[Value],
) -> Compiled:
    """A function of the `kept` inputs, the `copied` ones in C order, and the outputs' cotangents.

    It gives the cotangents of those that are `watched`, and is compiled when it is first called.
    """
    _refuse_unrepeatable(graph)
    inputs = [*kept, *map(_in_c_order, copied)]
    change = Substitution((old.param, new.param) for old, new in zip([*kept, *copied], inputs))
    with building(Builder(graph.facts.copy())) as builder:
        builder.facts.example = dict(graph.facts.example)
        watches = tuple(emit(ops.Watch(x)) for x in watched)
        for x, watch in zip(watched, watches):
            change[x] = watch
        builder.region.nodes += [node.copy(change) for node in graph.body.nodes]
        _drop_output(builder.region)
        results = tuple(copy_of(change(x)) for x in outputs)
        emit(ops.Unwatch(watches))
        seeds = list(map(_seed, results))
        cotangents = tuple(copy_of(with_shape(x.param, y.shape)) for x, y in zip(seeds, results))
        given = [Param(Type(x.dtype, x.shape)) for x in watches]
        emit(ops.Pullback(watches, results, cotangents, 0, watches[0], given=given))
        builder.region.results = list(map(copy_of, given))
    steps: list[Any] = [
        Input(Path("argument", k), x.param, x.sizes, x.is_python)
        for k, x in enumerate([*inputs, *seeds])
    ]
    builder.region.params = [param for step in steps for param in (*step.sizes, step.param)]
    positions = range(len(watches))
    recipe = Applied(make_tuple, [Boxed(k, "array") for k in positions])
    staged = Staged(
        Graph(builder.region, builder.facts, frozenset(positions)),
        Interface(len(steps), (), steps, recipe),
    )
    return compile_with(lambda: staged, Options(frozenset(), None, None), _Pullback)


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
    """What the forward run has printed or stored is not to be done again."""
    region.nodes = [
        x for x in region.nodes if not isinstance(x, ops.Callback) or x.given or x.raises
    ]
    for node in region.nodes:
        for inner in node.regions:
            _drop_output(inner)
