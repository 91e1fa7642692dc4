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
from ...library import Kind, Traced
from ...rewrite.aliasing import root
from ...staging.callbacks import Packing
from ...staging.state import forced, stager
from ..certainty import certain_sources
from ..flow import Flow
from ..marks import Sources, in_words
from ..reruns import Rerun, compiled_pullback
from .memory import Storages, to_array, to_tensor
from .saved import Audit, Recorded, Save, note_saves, take_out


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
        self.varying = self.flow.heirs(watched)

    def recorded(self, result: Recipe) -> Recipe:
        if self.watched:
            self._refuse_escapes()
            self.refuse_hidden_writes()
        results = _tensors_in(result)
        self._share_memory(results)
        if outputs := list(filter(self._requires_grad, results)):
            self._attach(outputs, results)
        take_out(self.graph, Recorded)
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
        return not self.varying.isdisjoint(map(root, values))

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

    def _attach(self, outputs: Sequence[Applied], results: Sequence[Applied]) -> None:
        """Make the recipes for these outputs give tensors that share one `grad_fn`."""
        steps = [step for step in stager().outside.steps if isinstance(step, Input)]
        tensors = [step for step in steps if step.param in self.tensors]
        others = [step for step in steps if step.param not in self.tensors]
        values, params = list(map(self._value, outputs)), [step.param for step in tensors]
        sources = self.flow.sources(values).intersection(self.watched)
        watched = [x for x in params if x in sources]
        audit = self._audit(Rerun(self.graph, tensors, others), watched, values, results)
        pullback = compiled_pullback(Rerun(self.graph, tensors, others), watched, values)
        needs = _Needs(self.flow, watched, values)
        made = {id(x): Applied(x.function, x.parts) for x in results}
        operands = [
            Literally(_Backward(pullback, audit, needs, params, watched)),
            self.packing.pack(tuple(Traced(x, Kind.PYTHON) for x in needs.marks)),
            Applied(make_tuple, [made[id(x)] for x in outputs]),
            Applied(make_tuple, [made[id(results[k])] for k in audit.exposed]),
            Applied(make_tuple, [self._fetched(step.path) for step in others]),
            *(self._fetched(self.tensors[x]) for x in params),
        ]
        attached = Applied(CompiledFunction.apply, operands)
        for x in results:
            x.function, x.parts = _itself, [made[id(x)]]
        for k, x in enumerate(outputs):
            x.function, x.parts = _output, [attached, Literally(k), made[id(x)].parts[1]]

    def _audit(
        self,
        rerun: Rerun,
        watched: Sequence[Value],
        outputs: Sequence[Value],
        results: Sequence[Applied],
    ) -> Audit:
        aliases, values = self.flow.aliases, list(map(self._value, results))
        exposed = aliases.written(self.graph.body.nodes) | aliases.origins_of(values)
        note_saves(self.flow, self.varying, exposed)
        take_out(self.graph, Recorded)
        audit = Audit(self.flow, rerun, watched, outputs, values)
        take_out(self.graph, Save)
        return audit


class _Needs:
    """For each output, the watched tensors that it depends on. Some only the run can tell."""

    def __init__(self, flow: Flow, watched: Sequence[Value], outputs: Sequence[Value]) -> None:
        self.certain = certain_sources(flow.graph, watched, outputs)
        doubtful = [flow.sources([x]) - certain for x, certain in zip(outputs, self.certain)]
        self.words = in_words([x for x in watched if any(x in each for each in doubtful)])
        self.marks: list[Value] = []  # of each output, for each word
        for bits in self.words:
            (sources := Sources(flow.graph, bits)).add_to_graph()
            self.marks += map(sources.now, outputs)
        self.given = functools.lru_cache(maxsize=256)(self._given)

    def _given(self, *marks: int) -> list[frozenset[Value]]:
        def needs(position: int) -> frozenset[Value]:
            words = zip(self.words, marks[position :: len(self.certain)])
            found = (x for bits, word in words for x, bit in bits.items() if word & bit)
            return self.certain[position].union(found)

        return list(map(needs, range(len(self.certain))))


def _tensors_in(result: Recipe) -> list[Applied]:
    found: dict[int, Applied] = {}
    pending = [result]
    for recipe in pending:
        if isinstance(recipe, Applied) and id(recipe) not in found:
            found[id(recipe)] = recipe
            pending += recipe.parts
    return [recipe for recipe in found.values() if recipe.function is to_tensor]


def _itself(tensor: torch.Tensor) -> torch.Tensor:
    return tensor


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
        audit: Audit,
        needs: _Needs,
        tensors: Sequence[Value],
        watched: Sequence[Value],
    ) -> None:
        self.pullback, self.audit, self.needs = pullback, audit, needs.given
        self.tensors, self.watched, self.at = tensors, frozenset(watched), stager().definition

    def gradients(self, call: Any, cotangents: Sequence[Any]) -> Iterator[torch.Tensor | None]:
        """A tensor that none of the used outputs depends on gets None, which is not zero."""
        if torch.is_grad_enabled():
            reason = "`create_graph=True` is not supported through a compiled function"
            raise StagingError(reason, "take the inner derivative with ns.grad", self.at)
        seeds = [
            to_array(torch.zeros(shape, dtype=dtype) if x is None else x.contiguous())
            for x, (shape, dtype) in zip(cotangents, call.outputs)
        ]
        inputs = [*map(to_array, call.saved_tensors), *call.others]
        changed = [x._version != version for x, version in call.exposed]
        self.audit.check(inputs, changed, [x is not None for x in cotangents])
        found = iter(self.pullback(*inputs, *seeds))
        used = set().union(*(x for x, seed in zip(call.needs, cotangents) if seed is not None))
        for x in self.tensors:
            gradient: Any = next(found) if x in self.watched else None
            yield to_tensor(gradient) if x in used else None


class CompiledFunction(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any,
        backward: _Backward,
        marks: Any,
        outputs: Any,
        exposed: Any,
        others: Any,
        *tensors: Any,
    ) -> Any:
        # Autograd notices a later change to a tensor, but not to one of NumPy's arrays.
        ctx.others = [x.copy() if isinstance(x, np.ndarray) else x for x in others]
        ctx.gradients, ctx.outputs = backward.gradients, [(x.shape, x.dtype) for x in outputs]
        ctx.needs, ctx.exposed = backward.needs(*marks), [(x.detach(), x._version) for x in exposed]
        ctx.mark_non_differentiable(*(x for x, needs in zip(outputs, ctx.needs) if not needs))
        ctx.set_materialize_grads(False)
        ctx.save_for_backward(*tensors)
        return outputs

    @staticmethod
    def backward(ctx: Any, *cotangents: torch.Tensor) -> Any:
        return None, None, None, None, None, *ctx.gradients(ctx, cotangents)
