"""What this process allows in the way of threads."""

from __future__ import annotations

import os
import threading
from functools import cache

THREAD_BITS = 16  # enough for a thread's number
_USUAL_STACK = 8 << 20


@cache
def thread_count() -> int:
    """The most threads that will ever work on one job. The pool is built for this many."""
    return allowed_threads()


def allowed_threads() -> int:
    """How many threads may work on one job now, counting the caller."""
    for name in ("NUMSTAGE_NUM_THREADS", "OMP_NUM_THREADS"):
        # OpenMP allows a list, with a count for each level of nesting.
        setting = os.environ.get(name, "").partition(",")[0].strip()
        if setting.isdecimal() and int(setting) > 0:
            return min(int(setting), 1 << THREAD_BITS)
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


def stack_bytes() -> int:
    """How much stack a thread of Python's has."""
    size = threading.stack_size()
    threading.stack_size(size)  # Asking has reset it.
    return size or _USUAL_STACK
