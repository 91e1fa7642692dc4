"""Join the stores with which lanes fill whole records, so that they go out as whole vectors.

for i in lanes:                          for i in lanes:
    y[i, 0] = a; y[i, 1] = b     =>          y[i, 0:2] = a, b
"""

from __future__ import annotations

from .. import ops
from ..graph import Graph, Region, Size, Value, regions_in, walk
from ..rewrite import Aliases
from ..rewrite.aliasing import c_strides
from .lanes import STRIDES, Lanes


def join_record_stores(graph: Graph) -> None:
    loops = [x for x in walk(graph.body.nodes) if isinstance(x, ops.Loop) and _stores_twice(x)]
    if loops:
        aliases = Aliases(graph)
        for loop in loops:
            lanes = Lanes(loop)
            for region in regions_in([loop]):
                _join(region, lanes, aliases)


def _stores_twice(loop: ops.Loop) -> bool:
    targets = [x.target for x in walk([loop]) if isinstance(x, ops.Store)] * (loop.lanes > 1)
    return len(set(targets)) < len(targets) and not ops.has_loop(loop.body.nodes)


def _join(region: Region, lanes: Lanes, aliases: Aliases) -> None:
    begun: dict[Value, list[ops.Store]] = {}  # the fields that are waiting for the rest
    for node in list(region.nodes):
        if not isinstance(node, ops.Load | ops.Store):
            begun = begun if isinstance(node, ops.Map) else {}
            continue
        x, fields = node.array, begun.get(node.array, [])
        begun = {y: stores for y, stores in begun.items() if not aliases.may_overlap(x, y)}
        step = lanes.step(_position(node)) if aliases.is_contiguous(x) else None
        if not isinstance(step, int) or step not in STRIDES or x in lanes.varying:
            continue
        field = _position(node) - _position(fields[0]) if fields else 0
        if isinstance(node, ops.Load):
            if fields and field in range(len(fields), step):
                begun[x] = fields
            continue
        begun[x] = fields = [*fields, node] if field == len(fields) else [node]
        if len(fields) == step:
            first, *others = begun.pop(x)
            record = ops.StoreRecord(
                x, first.index, first.element, tuple(y.element for y in others)
            )
            record.source = node.source
            region.nodes = [
                record if y is node else y for y in region.nodes if y not in fields[:-1]
            ]


def _position(node: ops.Load | ops.Store) -> Size:
    return sum(i * stride for i, stride in zip(node.index, c_strides(node.array.shape)))
