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
    free_values,
    walk,
)
from ..library.operands import with_shape
from ..rewrite import Aliases, Rewrite
from ..rewrite.references import separate_references
from .activity import Activity
from .checkpoints import find_segments
from .shadows import clear, reshaped_with_gaps
from .sweep import Sweep


def expand_marks(graph: Graph, simplify: Rewrite) -> None:
    # The rules use the library, which must not guess: sizes that agree here do so by a check.
    example, graph.facts.example = graph.facts.example, {}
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
    aliases = Aliases(graph)
    _refuse_stale_copies(region.nodes[start - 1 : stop], aliases)
    later = [region.results, [list(free_values(node)) for node in region.nodes[stop:]]]
    segments = find_segments(nodes, later, aliases)
    sweep = Sweep(graph, Activity(aliases, pullback, nodes, holder), pullback.watches)
    reshapes = [x for x in walk(nodes) if isinstance(x, ops.Reshape) and x.type.is_reference]
    forward = sweep.forward(nodes, segments)
    with current().inside(Region()) as backward, sweep.cotangents.level((), forward):
        for result, cotangent in zip(pullback.results, pullback.cotangents):
            sweep.cotangents.add(result, cotangent)
        taped = sweep.stretch(forward)
        gradients = [with_shape(sweep.whole(x), x.shape) for x in pullback.watches]
        for x in sweep.travelling.outside_roots:
            clear(sweep.travelling.shadows[x])  # for the next time that this pullback runs
    _refuse_overlap({*sweep.cotangents.outside_roots, *sweep.travelling.outside_roots}, aliases)
    _refuse_strided_reshapes(reshapes, sweep.travelling.outside_roots, aliases)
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
    """A reshape has the strides of its memory, but the shadow of an outside array has no gaps."""
    for x, outside in itertools.product(reshapes, roots):
        if not aliases.is_contiguous(outside) and aliases.origins(x) & aliases.origins(outside):
            raise reshaped_with_gaps(x)


def _refuse_stale_copies(nodes: list[Node], aliases: Aliases) -> None:
    """A function works on a copy of each watched array, which is right unless it also reaches
    the original by another name, and writes to one of the two."""
    ends = [node for node in nodes if isinstance(node, ops.Unwatch) and node.watch in nodes]
    originals = {
        end: end.watch.x.reference
        for end in ends
        if isinstance(end.watch, ops.Watch) and isinstance(end.watch.x, ops.Read)
    }
    for end, original in originals.items():
        stretch = list(walk(nodes[nodes.index(end.watch) + 1 : nodes.index(end)]))  # type: ignore[arg-type]
        reached = [x for node in stretch for x in node.writes()]
        if end.was_written:
            reached += [x for node in stretch for x in node.reads()]
            reached += [x for other, x in originals.items() if other is not end]
        if any(aliases.may_overlap(original, x) for x in reached):
            raise NotDifferentiable(
                "an argument to differentiate by may share memory with another array, "
                "and the function writes to one of them",
                hint="pass a copy",
                at=end.source,
            )


class _Unmarker(Editor):
    def visit(self, node: Node) -> None:
        match node:
            case ops.Watch(x) | ops.Stop(x):
                self.replace(node, [x])
            case ops.CustomRule() | ops.KnownRule():
                self.replace(node, node.results)
            case ops.Map("scale" | "scale_both" as function, inputs):
                zero, product = constant(0, node.dtype), ops.apply("multiply", *inputs)
                for factor in inputs if function == "scale_both" else inputs[:1]:
                    product = ops.apply("where", ops.apply("equal", factor, zero), zero, product)
                self.replace(node, [product])
            case ops.Checkpoint() | ops.CheckpointEnd() | ops.Unwatch():
                pass
            case _:
                self.keep(node)
