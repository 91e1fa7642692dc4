"""A compiled call as one node of autograd's graph.

The call runs as any other. Then the results that depend on a tensor which requires gradients get
a `grad_fn`, whose backward pass is the pullback of the very graph that ran.
"""

from __future__ import annotations

import functools
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np
import torch

from ... import ops
from ...compiled import Compiled
from ...errors import StagingError
from ...graph import Argument, Graph, Node, Region, Value, current, emit, walk
from ...graph.interface import Applied, Boxed, Input, Literally, Path, Recipe, make_tuple
from ...library import Traced
from ...staging.callbacks import Packing
from ...staging.state import forced, stager
from ..flow import Flow, Fork
from ..pullbacks import compiled_pullback
from .memory import Storages, to_array, to_tensor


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
        results = _tensors_in(result)
        self._share_memory(results)
        if outputs := list(filter(self._requires_grad, results)):
            self._attach(outputs)
        self._announce_writes()
        return result

    def _share_memory(self, results: Sequence[Applied]) -> None:
        """Tensors over one buffer must be views to torch too, which counts writes by their base."""
        origins = [self.flow.aliases.origins(self._value(x)) for x in results]
        holders = Counter([*self.tensors, *(x for found in origins for x in found)])
        viewed = [self._fetched(path) for x, path in self.tensors.items() if holders[x] > 1]
        storages = Applied(Storages, viewed)
        for tensor, found in zip(results, origins):
            if any(holders[x] > 1 for x in found):
                tensor.function, tensor.parts = _view, [*tensor.parts, storages]

    def _announce_writes(self) -> None:
        """This comes first, since the call may raise after it has written."""
        written, outside = self.flow.aliases.written(self.graph.body.nodes), stager().outside
        if paths := [path for x, path in self.tensors.items() if x in written]:
            with current().inside(Region()) as start:
                handles = tuple(forced(outside.handle(path)).value for path in paths)
                emit(ops.Callback(_count_write, handles, given=[]))
            self.graph.body.nodes[:0] = start.nodes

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
        sources = self.flow.sources(values).intersection(self.watched)
        params = [step.param for step in tensors]
        watched = [x for x in params if x in sources]
        pullback = compiled_pullback(self.graph, tensors, others, watched, values)
        forks = self.flow.deciding(values, watched)
        taken = self.packing.pack(Traced(self.flow.record(forks)) if forks else ())
        backward = _Backward(pullback, self.flow, forks, params, watched, values)
        operands = [
            Literally(backward),
            taken,
            Applied(make_tuple, [Applied(x.function, x.parts) for x in outputs]),
            Applied(make_tuple, [self._fetched(step.path) for step in others]),
            *(self._fetched(self.tensors[x]) for x in params),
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


def _view(array: np.ndarray, is_detached: bool, storages: Storages) -> torch.Tensor:
    return storages.view(array).detach() if is_detached else storages.view(array)


def _count_write(*tensors: torch.Tensor) -> tuple[()]:
    torch.autograd.graph.increment_version(tensors)
    return ()


class _Backward:
    def __init__(
        self,
        pullback: Compiled,
        flow: Flow,
        forks: Sequence[Fork],
        tensors: Sequence[Value],
        watched: Sequence[Value],
        outputs: Sequence[Value],
    ) -> None:
        self.pullback, self.at = pullback, stager().definition
        self.tensors, self.watched = tensors, frozenset(watched)

        @functools.lru_cache(maxsize=256)
        def needs(*taken: int) -> list[frozenset[Value]]:
            """For each output, the watched tensors that it depends on in such a call."""
            untaken = {fork for fork, is_taken in zip(forks, taken) if not is_taken}
            return [self.watched & flow.sources([x], untaken) for x in outputs]

        self.needs = needs

    def gradients(self, call: Any, cotangents: Sequence[Any]) -> Iterator[torch.Tensor | None]:
        """A tensor that none of the used outputs depends on gets None, which is not zero."""
        if torch.is_grad_enabled():
            reason = "`create_graph=True` is not supported through a compiled function"
            raise StagingError(reason, "take the inner derivative with ns.grad", self.at)
        seeds = [
            to_array(torch.zeros(shape, dtype=dtype) if x is None else x.contiguous())
            for x, (shape, dtype) in zip(cotangents, call.outputs)
        ]
        found = iter(self.pullback(*map(to_array, call.saved_tensors), *call.others, *seeds))
        used = set().union(*(x for x, seed in zip(call.needs, cotangents) if seed is not None))
        for x in self.tensors:
            gradient: Any = next(found) if x in self.watched else None
            yield to_tensor(gradient) if x in used else None


class CompiledFunction(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, backward: _Backward, taken: Any, outputs: Any, others: Any, *tensors: Any
    ) -> Any:
        # Autograd notices a later change to a tensor, but not to one of NumPy's arrays.
        ctx.others = [x.copy() if isinstance(x, np.ndarray) else x for x in others]
        ctx.gradients, ctx.outputs = backward.gradients, [(x.shape, x.dtype) for x in outputs]
        ctx.needs = backward.needs(*taken)
        ctx.mark_non_differentiable(*(x for x, needs in zip(outputs, ctx.needs) if not needs))
        ctx.set_materialize_grads(False)
        ctx.save_for_backward(*tensors)
        return outputs

    @staticmethod
    def backward(ctx: Any, *cotangents: torch.Tensor) -> Any:
        return None, None, None, None, *ctx.gradients(ctx, cotangents)
