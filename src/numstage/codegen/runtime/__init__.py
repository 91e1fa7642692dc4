"""The native runtime that compiled functions share.

It is written as LLVM text like everything else, compiled on first need, and never unloaded. Those
of its functions that return a boolean mean "failed", and leave the reason in the context.

    context.py   ns_enter(ctx), ns_poll(ctx, work), ns_hold_gil(ctx), ns_rest_workers(), ns_clock()
    arena.py     ns_allocate(ctx, bytes), ns_retain(owner), ns_release(ctx, owner), ns_leave(ctx)
    handler.py   ns_give(ctx, owner, array)
    parallel.py  ns_parallel(ctx, task, env, count, work), on the threads of pool.py
    matmul.py    ns_matmul_<dtype>(ctx, m, n, k, a, a_row, a_col, b, b_row, b_col, c, c_row)
"""

from __future__ import annotations

import ctypes
import os
import threading
from collections.abc import Callable
from functools import cache, partial

from ...threads import stack_bytes, thread_count
from ..llvm import F32, F64, DType, Module
from ..machine import Image, Library, assemble_named
from . import arena, context, handler, parallel, pool
from .arena import HEADER_BYTES, IDLE_BYTES, Block
from .context import ERROR_WORDS, OUT_OF_MEMORY, POLL_WORK, PYTHON_ERROR, Context
from .parallel import SERIAL_WORK
from .ufuncs import ufunc_loop

__all__ = [
    "BYTES_OFFSET",
    "CONTEXT_BYTES",
    "COUNT_OFFSET",
    "ERROR_OFFSET",
    "ERROR_WORDS",
    "HEADER_BYTES",
    "IDLE_BYTES",
    "OBJECT_OFFSET",
    "OUT_OF_MEMORY",
    "POLL_WORK",
    "PYTHON_ERROR",
    "SERIAL_WORK",
    "libraries",
    "recount_threads",
    "stack_bytes",
    "thread_count",
    "ufunc_loop",
]

CONTEXT_BYTES = Context.end
ERROR_OFFSET = Context.offset("error")
COUNT_OFFSET = Block.offset("count")
OBJECT_OFFSET = Block.offset("object")
BYTES_OFFSET = Block.offset("bytes")

_lock = threading.RLock()
os.register_at_fork(
    before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_lock.release
)


def libraries(module: Module | Image) -> list[Library]:
    """The libraries that define the runtime's symbols which `module` mentions."""
    builders = dict.fromkeys(_BUILDERS[name] for name in module.declarations if name in _BUILDERS)
    with _lock:
        return [build() for build in builders]


_allowances: list[int] = []  # the pool's, once there is a pool


def recount_threads() -> None:
    """Have the next job read the thread variables and the CPU affinity again."""
    for address in _allowances:
        parallel.reset_allowance(address)


os.register_at_fork(after_in_child=recount_threads)


def _for_ever(library: Library) -> Library:
    """Workers and arrays run this code while the interpreter shuts down, so it is never freed."""
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(library))
    return library


class _Core(Library):
    def _link(self) -> dict[str, int]:
        addresses = super()._link()
        handler.install(addresses)
        os.register_at_fork(after_in_child=partial(arena.recover_from_fork, addresses["ns_shelf"]))
        if state := addresses.get("ns_pool"):
            os.register_at_fork(after_in_child=partial(pool.recover_from_fork, state))
            _allowances.append(addresses["ns_allowance"])
            recount_threads()
        return addresses


@cache
def _core() -> Library:
    writers = context.define, arena.define, handler.define, parallel.define
    return _for_ever(_Core(assemble_named(("core", thread_count()), *writers, optimise=False)))


@cache
def _products(dtype: DType) -> Library:
    from . import matmul  # here, because many programs have no product

    write_tiles = partial(matmul.define_tiles, dtype=dtype)
    tiles, module = assemble_named(("tiles", dtype.name), write_tiles, optimise=True), Module()
    matmul.define(module, dtype)
    return _for_ever(Library(module, _core(), Library(tiles), optimise=False))


_BUILDERS: dict[str, Callable[[], Library]] = {
    **dict.fromkeys(("ns_enter", "ns_poll", "ns_hold_gil", "ns_rest_workers"), _core),
    **dict.fromkeys(("ns_allocate", "ns_retain", "ns_release", "ns_leave", "ns_give"), _core),
    **dict.fromkeys(("ns_clock", "ns_parallel"), _core),
    **{f"ns_matmul_{dtype.name}": partial(_products, dtype) for dtype in (F32, F64)},
}
