"""Replace each `Pullback` by its backward sweep, the innermost derivative first."""

from __future__ import annotations

import itertools
from collections.abc import Iterator

from .. import ops
from ..errors import NotDifferentiable, StagingError
from ..graph import (
    Builder,
    Editor,
    Graph,
    Node,
    Region,
    Value,
    building,
    constant,
    current,
    free_in,
    free_values,
    walk,
)
from ..library.operands import with_shape
from ..rewrite import Aliases, Rewrite
from ..rewrite.references import separate_references
from .activity import Activity
from .checkpoints import find_segments
from .shadows import clear, reshaped_with_gaps, zeroed
from .shifts import stop_at_shifts
from .sweep import Sweep
from .watches import refuse_second_names


def expand_marks(graph: Graph, simplify: Rewrite) -> None:
    # The rules use the library, which must not guess: sizes that agree here do so by a check.
    example, graph.facts.example = graph.facts.example, {}
    if next(_pullbacks(graph.body), None):
        stop_at_shifts(graph)
        _fill_what_rules_copy(graph)
    while path := next(_pullbacks(graph.body), None):
        with building(Builder(graph.facts)) as builder:
            try:
                _expand(graph, path)
            except StagingError as error:
                error.at = error.at or builder.source
                raise
        separate_references(graph)
        if next(_pullbacks(graph.body), None):
            simplify(graph)
    graph.facts.example = example
    _Unmarker(graph).run()
    simplify(graph)


def _fill_what_rules_copy(graph: Graph) -> None:
    """A backward rule has a copy of each array that it may read, even if that is unbound or None.

    So such an array gets elements on every path.
    """
    rules = (node.rule for node in walk(graph.body.nodes) if isinstance(node, ops.CustomRule))
    copies = [x for rule in rules for x in free_in(rule.nodes)]
    for x in copies:
        if isinstance(x, ops.Map) and x.function == "cast":
            copies += x.inputs
    if memory := [y for x in copies if isinstance(x, ops.Read) for y in x.reads()]:
        _Filler(graph, Aliases(graph).origins_of(memory)).run()


class _Filler(Editor):
    def __init__(self, graph: Graph, origins: frozenset[object]) -> None:
        super().__init__(graph)
        self.origins = origins

    def visit(self, node: Node) -> None:
        is_missing = isinstance(node, ops.Undefined) and node in self.origins
        if is_missing and node.type.is_reference and not node.type.nesting:
            self.replace(node, [zeroed(node)])
        else:
            self.keep(node)


Path = list[tuple[Region, Node]]


def _pullbacks(region: Region) -> Iterator[Path]:
    """The way down to each pullback, in program order."""
    for node in region.nodes:
        if isinstance(node, ops.Pullback):
            yield [(region, node)]
        for inner in node.regions:
            yield from ([(region, node), *rest] for rest in _pullbacks(inner))


def _expand(graph: Graph, path: Path) -> None:
    site, pullback = path[-1]
    assert isinstance(pullback, ops.Pullback)
    region, holder = next(step for step in path if pullback.since in step[0].nodes)
    start = region.nodes.index(pullback.since) + 1  # type: ignore[arg-type]
    stop = region.nodes.index(holder)
    nodes = region.nodes[start:stop]
    later = [region.results, [list(free_values(node)) for node in region.nodes[stop:]]]
    segments = find_segments(nodes, later, Aliases(graph))
    activity = Activity(graph, pullback, nodes, holder)
    refuse_second_names(region, activity)
    sweep = Sweep(graph, activity)
    reshapes = [x for x in walk(nodes) if isinstance(x, ops.Reshape) and x.type.is_reference]
    forward = sweep.forward(nodes, segments)
    with current().inside(Region()) as backward, sweep.cotangents.level((), forward):
        for result, cotangent in zip(pullback.results, pullback.cotangents):
            sweep.cotangents.add(result, cotangent)
        taped = sweep.stretch(forward)
        gradients = [with_shape(sweep.whole(x), x.shape) for x in pullback.watches]
        for x in sweep.travelling.outside_roots:
            clear(sweep.travelling.shadows[x])  # for the next time that this pullback runs
    roots = sweep.travelling.outside_roots
    _refuse_overlap({*sweep.cotangents.outside_roots, *roots}, activity.aliases)
    _refuse_strided_reshapes(reshapes, roots, activity.memory)
    region.nodes[start:stop] = sweep.travelling.prologue.nodes + taped
    at = site.nodes.index(pullback)
    site.nodes[at : at + 1] = backward.nodes
    editor = Editor(graph)
    editor.replace(pullback, gradients)
    editor.run()


def _refuse_overlap(roots: set[Value], aliases: Aliases) -> None:
    if any(itertools.starmap(aliases.may_overlap, itertools.combinations(roots, 2))):
        raise NotDifferentiable(
            "the derivative runs through writes to arrays that may share memory",
            hint="pass separate arrays",
        )


def _refuse_strided_reshapes(
    reshapes: list[ops.Reshape], roots: list[Value], aliases: Aliases
) -> None:
    """A reshape has the strides of its memory, but the shadow of an outside array has no gaps.

    So only the whole of that shadow is sure to have a reshape that is a view.
    """
    for x, outside in itertools.product(reshapes, roots):
        is_part = x.base not in roots and aliases.origins(x) & aliases.origins(outside)
        if is_part and not aliases.is_contiguous(outside):
            raise reshaped_with_gaps(x)


class _Unmarker(Editor):
    def visit(self, node: Node) -> None:
        match node:
            case ops.Stop() if self.graph.is_exported:
                self.keep(node)
            case ops.Watch(x) | ops.Stop(x):
                self.replace(node, [x])
            case ops.CustomRule() | ops.KnownRule():
                self.replace(node, node.results)
            case ops.Map("scale" | "scale_both" as function, inputs) if not self.graph.is_exported:
                zero, product = constant(0, node.dtype), ops.apply("multiply", *inputs)
                for factor in inputs if function == "scale_both" else inputs[:1]:
                    product = ops.apply("where", ops.apply("equal", factor, zero), zero, product)
                self.replace(node, [product])
            case ops.Mark() | ops.Checkpoint() | ops.Unwatch():
                pass
            case _:
                self.keep(node)
