"""Sorting a few scalars by a fixed network of comparisons, which vectors can run side by side."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from .. import ops
from ..graph import Value

MOST_INPUTS = 32


def _comparators(count: int) -> Iterator[tuple[int, int]]:
    """Batcher's odd-even merge sort, less the pairs that would reach past the end."""
    for run in (2**k for k in range((count - 1).bit_length())):
        for gap in (run >> k for k in range(run.bit_length())):
            for first in range(gap % run, count - gap, 2 * gap):
                for i in range(first, min(first + gap, count - gap)):
                    if i // (2 * run) == (i + gap) // (2 * run):
                        yield i, i + gap


def by_network(scalars: Sequence[Value]) -> list[Value]:
    """In order, if none is NaN. Zeros of either sign may come first."""
    items = list(scalars)
    for i, j in _comparators(len(items)):
        pair = items[i], items[j]
        is_swapped = ops.apply("less", *pair[::-1])
        items[i], items[j] = (ops.apply("where", is_swapped, *x) for x in (pair[::-1], pair))
    return items
