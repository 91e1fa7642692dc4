"""How a value is laid out when it leaves registers: in a call's frame, a list or a callback.

a scalar    its bytes, in two words
an array    owner, data, then its shape and its strides in elements
a list      as an array of no axes
"""

from __future__ import annotations

import itertools
from collections.abc import Sequence

from ..graph import Size, Value
from ..ops import View
from .runtime import CONTEXT_BYTES

WORD = 8
OWNER, DATA, SHAPE = 0, WORD, 2 * WORD

# After the runtime's part of a call's context: Python's lists of what must outlive a callback,
# and its table of the views that it has received. Each is made on first need.
CALL_OBJECTS = 3
KEPT_OBJECTS, KEPT_ARRAYS, KNOWN_VIEWS, CALL_BYTES = (
    CONTEXT_BYTES + k * WORD for k in range(CALL_OBJECTS + 1)
)

# Errors by which a variant declines a call, before it has done anything.
OTHER_SIZES, OVERLAPPING = -10, -11


def tag(x: Value) -> Size:
    """Which object Python receives for an array, and in the lowest bit whether it is read-only."""
    return 2 * x.identity + x.is_read_only if isinstance(x, View) else 0


def record_bytes(ndim: int) -> int:
    return 2 * WORD * (1 + ndim)


def offsets(values: Sequence[Value]) -> list[int]:
    """Where each of these records starts, and then where they end."""
    return [0, *itertools.accumulate(record_bytes(x.ndim) for x in values)]
