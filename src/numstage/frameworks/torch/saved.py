"""What PyTorch would save for its backward pass. A trial of each call shows it."""

from __future__ import annotations

import operator
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import Any

import numpy as np
import torch

from ...graph import Node, Value, constant, regions_in
from ...rewrite.aliasing import root
from ...staging.tensors import Tensor
from ..flow import Flow
from .functions import table
from .layouts import example
from .notes import Recorded, take_out

_WITHOUT_DERIVATIVE = {
    operator.floordiv,
    operator.ifloordiv,
    *table.named("floor_divide floor_divide_"),
}


class Save(Node):
    """If `cause` requires gradients, that of `result` needs `saved` as it is now."""

    cause: Value
    result: Value
    saved: Value
    happens: Value = constant(0)  # one if it does in this run, once that has been worked out
    is_missing: bool = False  # PyTorch has no derivative here, so that it raises whatever is saved


def note_saves(flow: Flow, watched: Iterable[Value], results: Iterable[Value]) -> None:
    """Turn recorded calls into `Save`s. Only a buffer that is written or returned can change."""
    body, varying = flow.graph.body, flow.heirs(watched)
    exposed = flow.aliases.written(body.nodes) | flow.aliases.origins_of(results)
    for region in [body, *regions_in(body.nodes)]:
        for call in [x for x in region.nodes if isinstance(x, Recorded)]:
            arrays = [*(x.array.value for x in call.rehearsal.tensors), *call.results]
            needers = [x for x in call.results if root(x) in varying]
            if needers and call.rehearsal.function in _WITHOUT_DERIVATIVE:
                save = Save(needers[0], needers[0], needers[0], is_missing=True)
                region.nodes.insert(region.nodes.index(call), save)
                save.source = call.source
            if not needers or exposed.isdisjoint(flow.aliases.origins_of(arrays)):
                continue
            for cause, k in _saved_by(call, varying):
                # Of a call that works in place, only the target is saved after the write.
                is_before = bool(call.nodes) and 0 < k < len(call.rehearsal.tensors)
                place = region.nodes.index(call.nodes[0] if is_before else call)
                for result in needers:
                    region.nodes.insert(place, save := Save(arrays[cause], result, arrays[k]))
                    save.source = call.source
    take_out(flow.graph, Recorded)


def _saved_by(call: Recorded, varying: set[Value]) -> Iterator[tuple[int, int]]:
    """For which operand, which is saved. The results are numbered after the operands."""
    for cause, x in enumerate(call.rehearsal.tensors):
        if x.is_detached is not True and root(x.array.value) in varying:
            # PyTorch raises if an operand can have no gradient, as a running mean cannot.
            with suppress(RuntimeError):
                yield from ((cause, k) for k in _saved_for(call, cause))


def _saved_for(call: Recorded, cause: int) -> list[int]:
    operands: list[torch.Tensor] = []
    saved: list[torch.Tensor] = []

    def convert(x: Tensor, array: np.ndarray) -> torch.Tensor:
        tensor = example(x, array).requires_grad_(len(operands) == cause)
        operands.append(tensor.clone() if call.nodes and not operands else tensor)  # as no leaf
        return operands[-1]

    with torch.enable_grad(), torch.autograd.graph.saved_tensors_hooks(saved.append, _unused):
        results = call.rehearsal.run(convert).results
    storages = {x.untyped_storage()._cdata for x in saved}
    candidates = operands if call.nodes else [*operands, *results]
    return [k for k, x in enumerate(candidates) if x.untyped_storage()._cdata in storages]


def _unused(packed: Any) -> Any:
    return packed
