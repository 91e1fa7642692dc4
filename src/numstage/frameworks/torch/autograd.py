"""A compiled call as one node of autograd's graph.

The call runs as any other. Then the results that depend on a tensor which requires gradients get
a `grad_fn`, whose backward pass is the pullback of the very graph that ran.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Container, Iterable, Sequence

import numpy as np
import torch

from ... import ops
from ...errors import StagingError
from ...graph import Argument, Editor, Graph, Node, Region, Value, current, emit, walk
from ...graph.interface import Applied, Boxed, Input, Literally, Path, Recipe, make_tuple
from ...library import Kind, Traced
from ...library.creation import zeros
from ...rewrite.aliasing import root
from ...staging.callbacks import Packing
from ...staging.state import forced, stager
from ..flow import Flow
from ..reruns import Rerun, compiled_pullback
from .audit import Audit
from .backward import Backward, CompiledFunction, Needs
from .histories import Siblings, check_views
from .memory import Storages, in_order, to_tensor
from .notes import ForGradients, Hollow, Recorded, take_out
from .strides import AsSupposed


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
        self._survey()

    def _survey(self) -> None:
        self.flow = Flow(self.graph)
        self.varying = self.flow.heirs(self.watched)

    def record(self, result: Recipe, siblings: Siblings) -> None:
        """Edit the graph, and the recipes for the tensors in its result."""
        if self.watched:
            self._refuse_escapes()
            self.refuse_hidden_writes()
            check_views(self.flow, self.watched, siblings)
        supposed = (x for x in walk(self.graph.body.nodes) if isinstance(x, AsSupposed))
        take_out(self.graph, AsSupposed, but=[x for x in supposed if self._vary([x.base])])
        results = _tensors_in(result)
        self._define(list(filter(self._requires_grad, results)))
        self._share_memory(results)
        if outputs := list(filter(self._requires_grad, results)):
            self._attach(outputs, results)
        take_out(self.graph, (Recorded, ForGradients, Hollow))
        self._announce_writes()

    def _define(self, outputs: Sequence[Applied]) -> None:
        """The pullback reads every output, even one that this path gives None in place of."""
        origins = self.flow.origins(map(self._value, outputs))
        if blanks := {x for x in origins if isinstance(x, ops.Undefined)}:
            _Zeros(self.graph, blanks).run()
            self._survey()

    def _share_memory(self, results: Sequence[Applied]) -> None:
        """Tensors over one buffer must be views to torch too, which counts writes by their base."""
        origins = [self.flow.aliases.origins(self._value(x)) for x in results]
        holders = Counter([*self.tensors, *(x for found in origins for x in found)])
        viewed = [self._fetched(path) for x, path in self.tensors.items() if holders[x] > 1]
        storages = Applied(Storages, viewed)
        for tensor, found in zip(results, origins):
            if any(holders[x] > 1 for x in found):
                array, is_detached, *ranks = tensor.parts
                is_alone = all(holders[x] == 1 + (x in self.tensors) for x in found)
                tensor.function = _view  # Another order takes a copy, which no result would share.
                tensor.parts = [array, is_detached, storages, *(ranks if is_alone else ())]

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

    def _take_out_hollows(self) -> set[Value]:
        """What may require gradients through them, and so without giving any."""
        nodes = [x for x in walk(self.graph.body.nodes) if isinstance(x, Hollow)]
        heirs = self.flow.heirs(x.target for x in nodes if self._vary([x.cause]))
        if nodes:
            take_out(self.graph, Hollow)
            self._survey()
        return heirs

    def _attach(self, outputs: Sequence[Applied], results: Sequence[Applied]) -> None:
        """Make the recipes for these outputs give tensors that share one `grad_fn`."""
        steps = [step for step in stager().outside.steps if isinstance(step, Input)]
        tensors = [step for step in steps if step.param in self.tensors]
        others = [step for step in steps if step.param not in self.tensors]
        values, params = list(map(self._value, outputs)), [step.param for step in tensors]
        sources = self.flow.sources(values).intersection(self.watched)
        watched = [x for x in params if x in sources]
        hollow = self._take_out_hollows()
        handed = list(map(self._value, results))
        audit = Audit(self.flow, Rerun(self.graph, tensors, others), watched, values, handed)
        pullback = compiled_pullback(Rerun(self.graph, tensors, others), watched, values)
        take_out(self.graph, ForGradients)
        needs = Needs(self.flow, watched, values, [root(x) in hollow for x in values])
        made = {id(x): Applied(x.function, x.parts) for x in outputs}
        operands = [
            Literally(Backward(pullback, audit, needs, params, watched)),
            self.packing.pack(tuple(Traced(x, Kind.PYTHON) for x in needs.marks)),
            Applied(make_tuple, [made[id(x)] for x in outputs]),
            Applied(make_tuple, [made.get(id(results[k]), results[k]) for k in audit.exposed]),
            Applied(make_tuple, [self._fetched(step.path) for step in others]),
            *(self._fetched(self.tensors[x]) for x in params),
        ]
        attached = Applied(CompiledFunction.apply, operands)
        for k, x in enumerate(outputs):
            x.function, x.parts = _output, [attached, Literally(k), made[id(x)].parts[1]]


class _Zeros(Editor):
    def __init__(self, graph: Graph, blanks: Container[Value]) -> None:
        super().__init__(graph)
        self.blanks = blanks

    def visit(self, node: Node) -> None:
        if node in self.blanks:
            self.replace(node, [zeros(node.shape, node.dtype).value])
        else:
            self.keep(node)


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


def _view(array: np.ndarray, is_detached: bool, storages: Storages, *ranks: int) -> torch.Tensor:
    view = storages.view(in_order(array, ranks))
    return view.detach() if is_detached else view


def _count_write(*tensors: torch.Tensor) -> tuple[()]:
    torch.autograd.graph.increment_version(tensors)
    return ()
