"""A compiled call as one node of autograd's graph.

The call runs as any other. Then the results that depend on a tensor which requires gradients get
a `grad_fn`, whose backward pass is the pullback of the very graph that ran.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch

from ... import ops
from ...errors import StagingError
from ...graph import Argument, Graph, Node, Value, current, walk
from ...graph.interface import Applied, Boxed, Input, Literally, Path, Recipe, make_tuple
from ...rewrite import Aliases
from ...staging.callbacks import Packing
from ...staging.state import stager
from ..pullbacks import compiled_pullback, dependents
from .memory import to_array, to_tensor


class Call:
    """What autograd has to be told about a staged graph."""

    def __init__(
        self,
        tensors: dict[Value, Path],
        watched: list[Value],
        unrecorded: dict[Node, set[Value]],
        packing: Packing,
    ) -> None:
        self.tensors, self.watched, self.packing = tensors, watched, packing
        self.unrecorded = unrecorded
        self.graph = Graph(current().region, current().facts)
        self.nodes, self.aliases = list(walk(self.graph.body.nodes)), Aliases(self.graph)
        self.varied = dependents(watched, self.nodes, self.aliases)

    def recorded(self, result: Recipe) -> Recipe:
        for node in self.nodes if self.watched else ():
            self._refuse_lost_gradient(node)
        outputs = [x for x in _tensors_in(result) if self._requires_grad(x)]
        if outputs:
            self._attach(outputs)
        written = self.aliases.written(self.graph.body.nodes)
        changed = [self._fetched(path) for x, path in self.tensors.items() if x in written]
        return Applied(_after_writes, [result, *changed]) if changed else result

    def _varies(self, x: Value) -> bool:
        return not self.varied.isdisjoint(self.aliases.origins(x))

    def _requires_grad(self, tensor: Applied) -> bool:
        is_detached = tensor.parts[1]
        is_cut_off = isinstance(is_detached, Literally) and is_detached.obj
        return not is_cut_off and self._varies(self._value(tensor))

    def _value(self, tensor: Applied) -> Value:
        array = tensor.parts[0]
        assert isinstance(array, Boxed)
        return self.packing.values[array.position]

    def _fetched(self, path: Path) -> Recipe:
        return self.packing.pack(stager().outside.handle(path))

    def _refuse_lost_gradient(self, node: Node) -> None:
        if isinstance(node, ops.Callback) and any(map(self._varies, node.inputs)):
            reason = "a tensor that requires gradients cannot be printed, stored or listed here"
            raise StagingError(reason, "detach it, or return it alone or stacked", node.source)
        targets = {y for x in node.writes() for y in self.aliases.origins(x)} & self.varied
        if node not in self.unrecorded:
            if any(isinstance(x, Argument) for x in targets):
                reason = "autograd cannot follow this write to a tensor from outside the function"
                raise StagingError(reason, "write to a clone, or use torch.no_grad()", node.source)
        elif targets and (
            not all(isinstance(x, Argument) for x in targets)
            or any(map(self._varies, self.unrecorded[node]))
        ):
            reason = "this write mixes detached tensors with ones that require gradients"
            raise StagingError(reason, "make a new tensor instead", node.source)

    def _attach(self, outputs: Sequence[Applied]) -> None:
        """Make these recipes give tensors that share one `grad_fn`."""
        steps = [step for step in stager().outside.steps if isinstance(step, Input)]
        tensors = [step for step in steps if step.param in self.tensors]
        others = [step for step in steps if step.param not in self.tensors]
        pullback = compiled_pullback(
            self.graph, tensors, others, self.watched, list(map(self._value, outputs))
        )
        backward = _Backward(pullback, [step.param in self.watched for step in tensors])
        operands = [
            Literally(backward),
            Applied(make_tuple, [output.parts[0] for output in outputs]),
            Applied(make_tuple, [self._fetched(step.path) for step in others]),
            *(self._fetched(self.tensors[step.param]) for step in tensors),
        ]
        results = Applied(CompiledFunction.apply, operands)
        for k, output in enumerate(outputs):
            output.function, output.parts = _output, [results, Literally(k), output.parts[1]]


def _tensors_in(result: Recipe) -> list[Applied]:
    found: dict[int, Applied] = {}
    pending = [result]
    for recipe in pending:
        if isinstance(recipe, Applied) and id(recipe) not in found:
            found[id(recipe)] = recipe
            pending += recipe.parts
    return [recipe for recipe in found.values() if recipe.function is to_tensor]


def _output(results: Sequence[torch.Tensor], position: int, is_detached: bool) -> torch.Tensor:
    return results[position].detach() if is_detached else results[position]


def _after_writes(result: Any, *tensors: torch.Tensor) -> Any:
    torch.autograd.graph.increment_version(tensors)
    return result


class _Backward:
    def __init__(self, pullback: Any, is_watched: Sequence[bool]) -> None:
        self.pullback, self.is_watched, self.at = pullback, is_watched, stager().definition

    def gradients(self, tensors: Any, others: Any, cotangents: Any) -> list[torch.Tensor | None]:
        if torch.is_grad_enabled():
            reason = "`create_graph=True` is not supported through a compiled function"
            raise StagingError(reason, "take the inner derivative with ns.grad", self.at)
        seeds = (to_array(x.contiguous()) for x in cotangents)
        found = iter(self.pullback(*map(to_array, tensors), *others, *seeds))
        return [to_tensor(next(found)) if wanted else None for wanted in self.is_watched]


class CompiledFunction(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, backward: _Backward, arrays: Any, others: Any, *tensors: Any) -> Any:
        # Autograd notices a later change to a tensor, but not to one of NumPy's arrays.
        ctx.others = [x.copy() if isinstance(x, np.ndarray) else x for x in others]
        ctx.gradients = backward.gradients
        ctx.save_for_backward(*tensors)
        return tuple(map(to_tensor, arrays))

    @staticmethod
    def backward(ctx: Any, *cotangents: torch.Tensor) -> Any:
        return None, None, None, *ctx.gradients(ctx.saved_tensors, ctx.others, cotangents)
