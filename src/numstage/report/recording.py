"""Compile for a report. The function's own stagings, variants and statistics stay as they are."""

from __future__ import annotations

import copy
import functools
import inspect
import itertools
from collections.abc import Mapping, Sequence
from time import perf_counter
from typing import Any

from .. import loops, ops, rewrite
from ..codegen.kernel import emit_kernel
from ..codegen.machine import assemble, assembly
from ..codegen.variant import Variant
from ..compiled import Compiled, compile_with
from ..conversion import room_to_recurse
from ..cuda.steps import step_of
from ..graph import Graph, walk
from ..graph.printer import Line, listing, listing_of
from ..modes import Mode
from ..pipeline import Stats, Variants, compiling, optimise
from ..staging import History, Staged, definition
from . import findings, placed
from .guards import Conditions
from .profile import Stopwatches
from .record import Kernel, Listings, Place, Report


def record(
    function: Compiled, args: Sequence[Any], keywords: Mapping[str, Any], is_profile: bool
) -> Report:
    """A profile makes the call, once."""
    twin = compile_with(function._function, function._options)
    with compiling, room_to_recurse():
        start = perf_counter()
        staged = twin._stage(args, keywords, History(copy.copy(function._history.numbers)))
        mode = function._options.mode or Mode()
        recording = _Recording(staged, mode, perf_counter() - start, is_profile)
    seconds = None
    if is_profile:
        twin._stagings.append(recording)
        start = perf_counter()
        twin(*args, **keywords)
        seconds = perf_counter() - start - recording.late_seconds
    with compiling, room_to_recurse():
        return recording.report(function, seconds)


class _Recording(Variants):
    """Keeps notes on its latest variant. A call with overlapping arguments adds a second."""

    def __init__(self, staged: Staged, mode: Mode, seconds: float, is_profile: bool) -> None:
        self.staging_seconds, self.is_profile = seconds, is_profile
        self.late_seconds = 0.0  # spent on compiling during the call
        super().__init__(staged, Stats(), mode)

    def extend(self, tried: int, example: Mapping[Any, int], overlaps: bool) -> None:
        start = perf_counter()
        super().extend(tried, example, overlaps)
        self.late_seconds += perf_counter() - start

    def next_variant(self, example: Mapping[Any, int], overlaps: bool) -> Variant:
        self.stages = {"staged": self.staging_seconds}
        self.graphs: dict[str, list[Line]] = {"staged": listing(self.graph)}
        self.clock = perf_counter()
        return super().next_variant(example, overlaps)

    def _note(self, stage: str, graph: Graph | None = None) -> None:
        self.stages[stage] = self.stages.get(stage, 0) + perf_counter() - self.clock
        if graph:
            self.graphs[stage] = listing(graph)
        self.clock = perf_counter()

    def variant_for(self, graph: Graph) -> Variant:
        self._note("specialised", graph)
        with rewrite.Profile() as self.rewrites:
            optimise(graph, self._note, self.mode)
        self.scheduled, self.nests = (
            graph,
            [x for x in loops.kernels(graph) if not placed.launches(x.node)],
        )
        self.calls, self.memory = findings.calls(graph), findings.Memory(graph)
        timed = [*(node for nest in self.nests for node in nest.nodes), *self.calls]
        self.watches = Stopwatches(graph, timed) if self.is_profile else None
        self.clock = perf_counter()
        program = emit_kernel(graph)
        self._note("LLVM text")
        self.module, image = program.module, assemble(program.module)
        image.objects()
        self._note("machine code, from disk" if image.is_from_disk else "machine code")
        return Variant(image, program.objects.imports, program.failures)

    def report(self, function: Compiled, seconds: float | None) -> Report:
        original, calls, module = function._function, self.calls, self.module
        kernels = list(map(self._kernel, self.nests))
        if self.watches:
            for node in calls.keys() & self.watches.timed:
                calls[node].seconds, _ = self.watches.read([node])
        launches = placed.kernels(self.scheduled)
        interpreted = [x for x in calls if isinstance(x, ops.Callback) and not step_of(x)]
        history = [Conditions(x.staged, original) for x in function._stagings.items]
        sources = [definition(original), *(x.source for x in walk(self.graph.body.nodes))]
        return Report(
            function=getattr(inspect.unwrap(original), "__qualname__", type(original).__name__),
            kernels=[*kernels, *(kernel for kernel, _ in launches)],
            routines=[x for node, x in calls.items() if node not in interpreted],
            interpreted=[calls[node] for node in interpreted],
            transfers=placed.transfers(self.scheduled),
            copies=findings.copies(self.scheduled),
            guards=Conditions(self.staged, original).in_words(self.scheduled.facts.guards),
            restagings=[a.broken_by(b) for a, b in itertools.pairwise(history)],
            rules={name: x.hits for name, x in self.rewrites.rules.items() if x.hits},
            stages=self.stages,
            peak_bytes=self.memory.peak,
            is_peak_complete=self.memory.is_complete,
            lines=self.watches.by_line() if self.watches else [],
            seconds=seconds,
            listings=Listings(
                list(dict.fromkeys(filter(None, sources))),
                self.graphs,
                [
                    *(listing_of(nest.node) for nest in self.nests),
                    *(x.listing for _, x in launches),
                ],
                functools.cache(
                    lambda: "\n".join([assembly(module), *(x.kernel.ptx() for _, x in launches)])
                ),
            ),
        )

    def _kernel(self, nest: loops.Kernel) -> Kernel:
        lines = sorted({Place(source.filename, source.line) for source in nest.sources})
        kernel = Kernel(nest.name, lines, nest.uses, nest.lanes, nest.is_threaded, nest.notes)
        if self.watches:
            kernel.seconds, kernel.runs = self.watches.read(nest.nodes)
        return kernel
