"""A compiled call as one node of autograd's graph.

The call runs as any other. Then the results that depend on a tensor which requires gradients get
a `grad_fn`, whose backward pass is the pullback of the very graph that ran.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np
import torch

from ... import ops
from ...compiled import Compiled
from ...errors import StagingError
from ...graph import Argument, Graph, Node, Value, current, walk
from ...graph.interface import Applied, Boxed, Input, Literally, Path, Recipe, make_tuple
from ...staging.callbacks import Packing
from ...staging.state import stager
from ..pullbacks import Flow, compiled_pullback
from .memory import to_array, to_tensor


class Call:
    """What autograd has to be told about a staged graph."""

    def __init__(
        self,
        tensors: dict[Value, Path],
        watched: Sequence[Value],
        unrecorded: dict[Node, set[Value]],
        packing: Packing,
    ) -> None:
        self.tensors, self.watched, self.packing = tensors, watched, packing
        self.unrecorded = unrecorded
        self.graph = Graph(current().region, current().facts)
        self.flow = Flow(self.graph)

    def recorded(self, result: Recipe) -> Recipe:
        if self.watched:
            self._refuse_escapes()
            self.refuse_hidden_writes()
        if outputs := [x for x in _tensors_in(result) if self._requires_grad(x)]:
            self._attach(outputs)
        written = self.flow.aliases.written(self.graph.body.nodes)
        changed = [self._fetched(path) for x, path in self.tensors.items() if x in written]
        return Applied(_after_writes, [result, *changed]) if changed else result

    def _vary(self, values: Iterable[Value]) -> bool:
        return not self.flow.sources(values).isdisjoint(self.watched)

    def _requires_grad(self, tensor: Applied) -> bool:
        is_detached = tensor.parts[1]
        is_cut_off = isinstance(is_detached, Literally) and is_detached.obj
        return not is_cut_off and self._vary([self._value(tensor)])

    def _value(self, tensor: Applied) -> Value:
        array = tensor.parts[0]
        assert isinstance(array, Boxed)
        return self.packing.values[array.position]

    def _fetched(self, path: Path) -> Recipe:
        return self.packing.pack(stager().outside.handle(path))

    def _are_outside(self, write: Node) -> list[bool]:
        return [isinstance(x, Argument) for x in self.flow.origins(write.writes())]

    def _refuse_escapes(self) -> None:
        """Only a result can be given a `grad_fn`."""
        for node in walk(self.graph.body.nodes):
            if isinstance(node, ops.Callback) and self._vary(node.inputs):
                reason = "a tensor that requires gradients cannot be printed, stored or listed here"
                raise StagingError(reason, "detach it, or return it alone or stacked", node.source)
            is_recorded = node not in self.unrecorded
            if is_recorded and any(self._are_outside(node)) and self._vary(node.writes()):
                reason = "autograd cannot follow this write to a tensor from outside the function"
                raise StagingError(reason, "write to a clone, or use torch.no_grad()", node.source)

    def refuse_hidden_writes(self) -> None:
        """Our gradients follow every write, where autograd overlooks those that are unrecorded."""
        for node in filter(self.unrecorded.__contains__, walk(self.graph.body.nodes)):
            are_outside = self._are_outside(node)
            involved = self.unrecorded[node] if all(are_outside) else node.writes()
            if are_outside and self._vary(involved):
                reason = "this write mixes detached tensors with ones that require gradients"
                raise StagingError(reason, "make a new tensor instead", node.source)

    def _attach(self, outputs: Sequence[Applied]) -> None:
        """Make these recipes give tensors that share one `grad_fn`."""
        steps = [step for step in stager().outside.steps if isinstance(step, Input)]
        tensors = [step for step in steps if step.param in self.tensors]
        others = [step for step in steps if step.param not in self.tensors]
        values = list(map(self._value, outputs))
        sources = [self.flow.sources([x]) for x in values]
        # For each tensor that requires gradients, the outputs that depend on it.
        users = {x: {k for k, found in enumerate(sources) if x in found} for x in self.watched}
        watched = [step.param for step in tensors if users.get(step.param)]
        pullback = compiled_pullback(self.graph, tensors, others, watched, values)
        backward = _Backward(pullback, [users.get(step.param, set()) for step in tensors])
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
    def __init__(self, pullback: Compiled, users: Sequence[set[int]]) -> None:
        self.pullback, self.users, self.at = pullback, users, stager().definition

    def gradients(self, call: Any, cotangents: Sequence[Any]) -> Iterator[torch.Tensor | None]:
        """A tensor that none of the used outputs depends on gets None, which is not zero."""
        if torch.is_grad_enabled():
            reason = "`create_graph=True` is not supported through a compiled function"
            raise StagingError(reason, "take the inner derivative with ns.grad", self.at)
        seeds = [
            np.zeros(*kind) if x is None else to_array(x.contiguous())
            for x, kind in zip(cotangents, call.outputs)
        ]
        found = iter(self.pullback(*map(to_array, call.saved_tensors), *call.others, *seeds))
        for users in self.users:
            gradient: Any = next(found) if users else None
            yield to_tensor(gradient) if any(cotangents[k] is not None for k in users) else None


class CompiledFunction(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, backward: _Backward, arrays: Any, others: Any, *tensors: Any) -> Any:
        # Autograd notices a later change to a tensor, but not to one of NumPy's arrays.
        ctx.others = [x.copy() if isinstance(x, np.ndarray) else x for x in others]
        ctx.gradients, ctx.outputs = backward.gradients, [(x.shape, x.dtype) for x in arrays]
        ctx.set_materialize_grads(False)
        ctx.save_for_backward(*tensors)
        return tuple(map(to_tensor, arrays))

    @staticmethod
    def backward(ctx: Any, *cotangents: torch.Tensor) -> Any:
        return None, None, None, *ctx.gradients(ctx, cotangents)
