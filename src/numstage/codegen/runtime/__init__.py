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

from ..llvm import F32, F64, DType, Module
from ..machine import Image, Library, assemble_named
from . import arena, context, handler, matmul, parallel, pool
from .arena import HEADER_BYTES, IDLE_BYTES, Block
from .context import ERROR_WORDS, OUT_OF_MEMORY, POLL_WORK, PYTHON_ERROR, Context
from .parallel import SERIAL_WORK
from .pool import thread_count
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
    "stack_bytes",
    "thread_count",
    "ufunc_loop",
]

CONTEXT_BYTES = Context.end
ERROR_OFFSET = Context.offset("error")
COUNT_OFFSET = Block.offset("count")
OBJECT_OFFSET = Block.offset("object")
BYTES_OFFSET = Block.offset("bytes")
_USUAL_STACK = 8 << 20

_lock = threading.RLock()
os.register_at_fork(
    before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_lock.release
)


def stack_bytes() -> int:
    """How much stack a thread of Python's has."""
    size = threading.stack_size()
    threading.stack_size(size)  # Asking has reset it.
    return size or _USUAL_STACK


def libraries(module: Module | Image) -> list[Library]:
    """The libraries that define the runtime's symbols which `module` mentions."""
    builders = dict.fromkeys(_BUILDERS[name] for name in module.declarations if name in _BUILDERS)
    with _lock:
        return [build() for build in builders]


def _load(module: Module | Image, *needs: Library) -> Library:
    library = Library(module, *needs, optimise=False)
    # Workers and arrays run this code while the interpreter shuts down, so it must outlive that.
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(library))
    return library


@cache
def _base() -> Library:
    writers = context.define, arena.define, handler.define
    library = _load(assemble_named("base", *writers, optimise=False))
    handler.install(library)
    shelf = library.addresses["ns_shelf"]
    os.register_at_fork(after_in_child=partial(arena.recover_from_fork, shelf))
    return library


@cache
def _threads() -> Library:
    image = assemble_named(("threads", thread_count()), parallel.define, optimise=False)
    library = _load(image, _base())
    if state := library.addresses.get("ns_pool"):
        os.register_at_fork(after_in_child=partial(pool.recover_from_fork, state))
    return library


@cache
def _products(dtype: DType) -> Library:
    write_tiles = partial(matmul.define_tiles, dtype=dtype)
    tiles, module = assemble_named(("tiles", dtype.name), write_tiles, optimise=True), Module()
    matmul.define(module, dtype)
    return _load(module, _base(), _threads(), Library(tiles))


_BUILDERS: dict[str, Callable[[], Library]] = {
    **dict.fromkeys(("ns_enter", "ns_poll", "ns_hold_gil", "ns_rest_workers"), _base),
    **dict.fromkeys(("ns_allocate", "ns_retain", "ns_release", "ns_leave", "ns_give"), _base),
    "ns_clock": _base,
    "ns_parallel": _threads,
    **{f"ns_matmul_{dtype.name}": partial(_products, dtype) for dtype in (F32, F64)},
}
