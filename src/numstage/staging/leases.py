"""A call's hold on the random generators that it draws from natively.

Compiled code may run without the GIL, and a lock for each draw would cost more than the draw. So
a call takes the generators' own locks once. It lets go of them whenever it calls Python, which may
want them too, and takes them all in one order: between them, those rules exclude a deadlock.
"""

from __future__ import annotations

import threading
import weakref
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

LEGACY: Any = np.random.mtrand._rand

# `np.random.randn` makes normals in pairs. While a lease lasts, this has whether one is left over,
# and its value.
SPARE_NORMAL = np.zeros(2)

_thread = threading.local()


class Lease:
    """The call keeps this object until it ends, however it ends."""

    def __init__(self, sources: Sequence[Any], has_spare: bool) -> None:
        locks = (bit_generator_of(source).lock for source in sources)
        self.locks = sorted(set(locks), key=id)
        self.has_spare = has_spare
        self.held: list[Any] = []
        self.spare: list[float] | None = None  # as the legacy generator has it

    def acquire(self) -> None:
        state = LEGACY.get_state(legacy=False) if self.has_spare else None
        for lock in self.locks:
            lock.acquire()
            self.held.append(lock)
        if state:
            SPARE_NORMAL[:] = self.spare = [state["has_gauss"], state["gauss"]]
        _thread.lease = weakref.ref(self)

    def release(self) -> None:
        before, self.spare, after = self.spare, None, SPARE_NORMAL.tolist()
        while self.held:
            self.held.pop().release()
        if before not in (None, after):
            spare = {"has_gauss": int(after[0]), "gauss": after[1]}
            LEGACY.set_state(LEGACY.get_state(legacy=False) | spare)

    __del__ = release


def bit_generator_of(source: Any) -> Any:
    return (
        source.bit_generator if isinstance(source, np.random.Generator) else source._bit_generator
    )


def lease_suspended(
    function: Callable[..., Any], args: Sequence[Any], keywords: Mapping[str, Any]
) -> Any:
    """Call `function` without the locks that this thread's call may hold."""
    reference = getattr(_thread, "lease", None)
    lease = reference and reference()
    if not (lease and lease.held):
        return function(*args, **keywords)
    lease.release()
    result = function(*args, **keywords)
    lease.acquire()
    return result
