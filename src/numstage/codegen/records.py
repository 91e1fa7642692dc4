"""How a value is laid out when it leaves registers: in a call's frame, a list or a callback.

a scalar    its bytes, in two words
an array    owner, data, then its shape and its strides in elements
a list      as an array of no axes
"""

from __future__ import annotations

import itertools
from collections.abc import Sequence

from ..graph import Value
from .runtime import CONTEXT_BYTES

WORD = 8
OWNER, DATA, SHAPE = 0, WORD, 2 * WORD

# After the runtime's part of a call's context: the Python lists of what must outlive a callback.
KEPT_OBJECTS, KEPT_ARRAYS = CONTEXT_BYTES, CONTEXT_BYTES + WORD
CALL_BYTES = CONTEXT_BYTES + 2 * WORD

# Errors by which a variant declines a call, before it has done anything.
OTHER_SIZES, OVERLAPPING = -10, -11


def record_bytes(ndim: int) -> int:
    return 2 * WORD * (1 + ndim)


def offsets(values: Sequence[Value]) -> list[int]:
    """Where each of these records starts, and then where they end."""
    return [0, *itertools.accumulate(record_bytes(x.ndim) for x in values)]
