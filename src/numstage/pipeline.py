"""From a staged graph to machine code, once for each variant that its calls need."""

from __future__ import annotations

import os
import threading
from collections.abc import Callable, Mapping
from dataclasses import dataclass

from . import cache
from .codegen.dispatch import Chain
from .codegen.entry import Entry
from .codegen.variant import Variant
from .conversion import room_to_recurse
from .errors import Source, StagingError
from .graph import Argument, Graph, Value
from .modes import Mode
from .rewrite import Aliases, specialise
from .rewrite.specialise import SHORT_AXIS
from .staging import Staged
from .staging.outside import realigned

MOST_SPECIALISED = 3  # variants; after that, only the axes that have never changed are constant
MOST_GUESSED = 6  # variants; the one after that takes every size

# Compiling is Python, so threads would gain nothing by doing it side by side. A fork waits for it.
compiling = threading.RLock()
os.register_at_fork(
    before=compiling.acquire, after_in_parent=compiling.release, after_in_child=compiling.release
)


@dataclass
class Stats:
    stagings: int = 0
    compilations: int = 0
    disk_hits: int = 0


def optimise(
    graph: Graph,
    after: Callable[[str, Graph], object] = lambda name, graph: None,
    mode: Mode | None = None,
) -> None:
    """Take a specialised graph down to scheduled loops. `after` sees it following each step."""
    from . import loops  # here, because code from disk needs no passes

    (mode or Mode()).rewrite(graph)
    after("rewritten", graph)
    for step in loops.AFTER_PLACEMENT if graph.is_placed else loops.PASSES:
        step(graph)
        after(step.__name__, graph)


def check_copies(staged: Staged, at: Source | None) -> None:
    """An unaligned array is passed as a copy, which will not do if the caller could tell."""
    if copies := {x.param for x in staged.interface.inputs if x.path.key is realigned}:
        aliases = Aliases(staged.graph)
        # Any argument may lie in the same memory as an original.
        writes = any(isinstance(x, Argument) for x in aliases.written(staged.graph.body.nodes))
        if writes or copies & aliases.escaping(staged.graph):
            reason = "an array is not aligned in memory, and this writes to or returns an argument"
            raise StagingError(reason, "pass x.copy()", at)


class Variants:
    """The machine code of one staging."""

    def __init__(self, staged: Staged, stats: Stats, mode: Mode) -> None:
        self.staged, self.graph, self.stats, self.mode = staged, staged.graph, stats, mode
        self.variants = Chain()
        example = self.graph.facts.example
        self.axes = [size for x in staged.interface.inputs for size in x.sizes]
        self.first_example, self.steady = dict(example), set(self.axes)
        first = self.next_variant(self.first_example, overlaps=False)
        # This is written while LLVM works on the variant.
        self.entry = Entry(self.graph, staged.interface, self.variants, self.extend)
        self.address = self.entry.address
        self._add(first)

    def extend(self, tried: int, example: Mapping[Value, int], overlaps: bool) -> None:
        with compiling, room_to_recurse():
            if len(self.variants.items) == tried:
                self._add(self.next_variant(example, overlaps))

    def _add(self, variant: Variant) -> None:
        self.variants.append(variant)
        self.stats.disk_hits += variant.image.is_from_disk
        self.stats.compilations += not variant.image.is_from_disk

    def next_variant(self, example: Mapping[Value, int], overlaps: bool) -> Variant:
        return self.variant_for(self.specialised(example, overlaps))

    def variant_for(self, graph: Graph) -> Variant:
        return cache.variant_for(graph, self.mode.cache_key, self._compile, self.variants.items)

    def _compile(self, graph: Graph) -> Variant:
        optimise(graph, mode=self.mode)
        return Variant.of(graph)

    def specialised(self, example: Mapping[Value, int], overlaps: bool) -> Graph:
        count = len(self.variants.items)
        self.steady = {x for x in self.steady if example[x] == self.first_example[x]}
        may_guess = count < MOST_GUESSED and not overlaps
        candidates = [x for x in self.axes if count < MOST_SPECIALISED or x in self.steady]
        # An axis of one would change which loops exist, and with that the order of a sum.
        fixed = [x for x in candidates if may_guess and 1 < example[x] <= SHORT_AXIS]
        graph = self.graph.copy()
        graph.may_overlap = overlaps
        specialise(graph, example, fixed, may_guess)
        return graph
