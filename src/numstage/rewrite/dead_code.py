"""Remove what nothing depends on: nodes, pieces of loop state, and writes to unread buffers."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable

from .. import ops
from ..graph import Graph, Node, Region, Value, values_in
from .aliasing import flows, root


def remove_dead_code(graph: Graph) -> None:
    needs: dict[Value, list[Value]] = defaultdict(list)  # what is live if the key is
    live: set[Value] = set(values_in(graph.body.results))

    def survey(region: Region, owner: Node | None) -> None:
        for node in region.nodes:
            needs[node] += [owner] if owner else []
            if isinstance(node, ops.Control):
                survey_control(node)
            else:
                needs[node] += node.uses
            targets = [root(x) for x in node.writes()]
            never_ends = isinstance(node, ops.Loop) and node.stop is None
            if node.is_ordered or never_ends or not all(map(_is_local, targets)):
                live.add(node)
            for target in targets:
                needs[target].append(node)

    def survey_control(node: ops.Control) -> None:
        for given in node.given:
            needs[given] += [node, *values_in(given.shape)]
        for value, flow in flows(node):
            needs[value] += [node, *values_in([flow.sources, value.shape])]
        if isinstance(node, ops.Loop):
            needs[node] += values_in([node.start, node.stop, node.body.results[0], node.work])
            for given, state in zip(node.given, node.state):
                needs[given].append(state)
                needs[state].append(given)
        elif isinstance(node, ops.Cond):
            needs[node] += node.uses
        else:
            results = values_in(region.results for region in node.regions)
            needs[node] += [*node.uses, *node.given, *results]
        for region in node.regions:
            survey(region, node)

    survey(graph.body, None)
    pending = list(live)
    for value in pending:
        for needed in needs.get(value, ()):
            if needed not in live:
                live.add(needed)
                pending.append(needed)
    _sweep(graph.body, live)


def _is_local(x: Value) -> bool:
    return isinstance(x, (ops.New, ops.NewList))


def _sweep(region: Region, live: set[Value]) -> None:
    region.nodes = [node for node in region.nodes if node in live]
    for node in region.nodes:
        if isinstance(node, (ops.Cond, ops.Loop)):
            keep_outputs(node, [k for k, given in enumerate(node.given) if given in live])
            for inner in node.regions:
                _sweep(inner, live)


def keep_outputs(node: ops.Cond | ops.Loop, positions: Iterable[int]) -> None:
    kept = list(positions)
    if len(kept) == len(node.given):
        return
    lead = [0] if isinstance(node, ops.Loop) else []
    for region in node.regions:
        region.results = [region.results[k] for k in (*lead, *(k + len(lead) for k in kept))]
    node.given = [node.given[k] for k in kept]
    if isinstance(node, ops.Loop):
        node.body.params = [node.index, *(node.state[k] for k in kept)]
        initial, folds = (tuple(x[k] for k in kept) for x in (node.initial, node.folds))
        node.update(initial=initial, folds=folds)
