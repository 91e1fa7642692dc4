"""One variant of a function as machine code: `failed = kernel(context, frame)`.

The frame has a record for each of the graph's parameters, and then for each of its results.
A word for each result follows, which for an array holds its tag.
"""

from __future__ import annotations

import itertools
from collections.abc import Sequence

from ..graph import Argument, Graph, Value
from . import runtime
from .emitter import Program
from .llvm import BOOL, I64, PTR, Reg, intrinsic
from .outlining import FunctionEmitter
from .records import OTHER_SIZES, OVERLAPPING, WORD, offsets, tag


def emit_kernel(graph: Graph) -> Program:
    program = Program(graph)
    _Body(program, program.module.function("kernel", BOOL, PTR, PTR)).emit()
    return program


class _Body(FunctionEmitter):
    def emit(self) -> None:
        graph, frame = self.program.graph, self.code.parameters[1]
        params, results = graph.body.params, graph.body.results
        places = offsets([*params, *results])
        for param, place in zip(params, places):
            self.read_record(frame.offset(place), param)
        for guard in graph.facts.guards:
            self._decline(~self.registers.condition(guard), OTHER_SIZES)
        if not graph.may_overlap:
            self._decline_overlap([x for x in params if isinstance(x, Argument)])
        self.nodes(graph.body)
        for result, place in zip(results, places[len(params) :]):
            self.write_record(frame.offset(place), result)
        for k in sorted(graph.array_results):
            frame.store(self.registers.size(tag(results[k])), places[-1] + k * WORD)
        self.code.ret(False)

    def _decline(self, condition: Reg, reason: int) -> None:
        with self.rarely(condition):
            self.context.store(reason, runtime.ERROR_OFFSET)
            self.code.ret(True)

    def _decline_overlap(self, arguments: Sequence[Value]) -> None:
        origins = self.program.aliases.written(self.program.graph.body.nodes)
        written = [x for x in arguments if x in origins]
        if not written:
            return
        spans = {x: self._span(x) for x in arguments}
        overlaps = self.code.constant(False, BOOL)
        for a, b in itertools.combinations(arguments, 2):
            if a in origins or b in origins:
                overlaps |= (spans[a][0] < spans[b][1]) & (spans[b][0] < spans[a][1])
        for x in filter(self.has_own_strides, written):
            overlaps |= self._may_overlap_itself(x)
        self._decline(overlaps, OVERLAPPING)

    def _axes(self, x: Value) -> list[tuple[Reg, Reg]]:
        size = self.registers.size
        return [(size(n), size(stride)) for n, stride in zip(x.shape, self.memory(x).strides)]

    def _span(self, x: Value) -> tuple[Reg, Reg]:
        """The lowest address of an array, and the one after its highest."""
        low = self.memory(x).data.to(I64)
        high = low + x.dtype.itemsize
        for extent, stride in self._axes(x):
            reach = intrinsic("smax", extent - 1, 0) * stride * x.dtype.itemsize
            low, high = low + intrinsic("smin", reach, 0), high + intrinsic("smax", reach, 0)
        return low, high

    def _may_overlap_itself(self, x: Value) -> Reg:
        """It cannot if each axis steps over all the axes that have shorter steps."""
        axes = [(extent, intrinsic("smax", stride, -stride)) for extent, stride in self._axes(x)]
        overlaps = self.code.constant(False, BOOL)
        for k, (extent, step) in enumerate(axes):
            inside = self.code.constant(0)
            for other_extent, other_step in axes[:k] + axes[k + 1 :]:
                inside += (other_extent - 1) * other_step * (other_step <= step).to(I64)
            overlaps |= (extent > 1) & (step <= inside)
        return overlaps
