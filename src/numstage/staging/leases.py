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

_thread = threading.local()


class Lease:
    """The call keeps this object until it ends, however it ends."""

    __slots__ = ("__weakref__", "held", "locks")

    def __init__(self, locks: Sequence[Any]) -> None:
        self.held: list[Any] = []
        self.locks = sorted(set(locks), key=id) if len(locks) > 1 else locks
        self.acquire()

    def acquire(self) -> None:
        for lock in self.locks:
            lock.acquire()
            self.held.append(lock)
        _thread.lease = weakref.ref(self)

    def release(self) -> None:
        while self.held:
            self.held.pop().release()

    __del__ = release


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
