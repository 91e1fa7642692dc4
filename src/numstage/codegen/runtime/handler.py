"""Give a block to an ndarray, with no copy.

The array owns its data in the ordinary way, but its memory handler (NEP 49) is the arena. So a
result that the caller drops goes back on the shelf, in time to be the next call's result.
"""

from __future__ import annotations

import ctypes
from collections.abc import Mapping

import numpy as np

from ..llvm import I32, I64, PTR, Module, intrinsic
from .arena import Block, unlist
from .records import Field, Record

_FLAGS_OFFSET = 64
_HANDLER_OFFSET = 88
_OWNDATA = 0x4
_CAPSULE_NAME = b"mem_handler"
_ALLOCATOR = ("ns_array_malloc", "ns_array_calloc", "ns_array_realloc", "ns_array_free")
GIVEN_COUNT = 1 << 62  # added to the count of a block that an array owns, so no release frees it


class Handler(Record):
    """NumPy's `PyDataMem_Handler`, then what must live as long: until after Python has gone."""

    name_and_version = Field(words=16)
    state = Field(PTR)
    allocator = Field(PTR, words=len(_ALLOCATOR))
    capsule = Field(PTR)
    capsule_name = Field(words=2)


def define(module: Module) -> None:
    module.reserve("ns_handler", Handler.end)
    _give(module)
    _allocator(module)


def install(addresses: Mapping[str, int]) -> None:
    """Fill in the handler of a loaded library, and wrap it in the capsule that arrays point to."""
    _check_array_layout()
    handler = addresses["ns_handler"]

    def write(field: str, content: bytes) -> int:
        return ctypes.memmove(handler + Handler.offset(field), content, len(content))

    write("name_and_version", b"numstage".ljust(127, b"\0") + b"\1")
    write("allocator", np.array([addresses[name] for name in _ALLOCATOR]).tobytes())
    new_capsule = ctypes.PYFUNCTYPE(*[ctypes.c_void_p] * 4)(("PyCapsule_New", ctypes.pythonapi))
    capsule = new_capsule(handler, write("capsule_name", _CAPSULE_NAME), None)
    write("capsule", bytes(ctypes.c_void_p(capsule)))


def _check_array_layout() -> None:
    owner = np.empty(2)
    view = owner[1:]
    if np.ndarray.__basicsize__ < _HANDLER_OFFSET + 8 or any(
        ctypes.c_int.from_address(id(array) + _FLAGS_OFFSET).value != array.flags.num
        or bool(ctypes.c_void_p.from_address(id(array) + _HANDLER_OFFSET)) != array.flags.owndata
        for array in (owner, view)
    ):
        raise RuntimeError(f"numstage does not know this build of NumPy {np.__version__}'s arrays")


def _give(module: Module) -> None:
    """Only for a block from `ns_allocate`, only once, and to an array whose data starts there."""
    code = module.function("ns_give", None, PTR, PTR, PTR)
    _, owner, array = code.parameters
    block = Block(owner)
    unlist(code, block)
    block.count.update("add", GIVEN_COUNT)
    capsule = Handler.named(code, "ns_handler").capsule.get()
    code.call("Py_IncRef", None, capsule)
    array.store(capsule, _HANDLER_OFFSET)
    array.store(array.load(I32, _FLAGS_OFFSET) | _OWNDATA, _FLAGS_OFFSET)
    code.ret()


def _allocator(module: Module) -> None:
    """C's four functions, each with the handler's state as an extra first argument."""
    malloc, calloc, realloc, free = _ALLOCATOR

    code = module.function(malloc, PTR, PTR, I64)
    _, size = code.parameters
    data = code.call("take", PTR, size)
    with code.when(data != 0):
        Block(data).bytes.set(size)
    code.ret(data)

    code = module.function(calloc, PTR, PTR, I64, I64)
    state, count, itemsize = code.parameters
    size = count * itemsize  # NumPy has checked this product
    data = code.call(malloc, PTR, state, size)
    with code.when(data != 0):
        code.call("memset", PTR, data, code.constant(0, I32), size)
    code.ret(data)

    code = module.function(realloc, PTR, PTR, PTR, I64)
    state, old, size = code.parameters
    data = code.call(malloc, PTR, state, size)
    with code.when((data != 0) & (old != 0)):
        code.call("memcpy", PTR, data, old, intrinsic("umin", size, Block(old).bytes.get()))
        code.call("shelve", None, old)
    code.ret(data)

    code = module.function(free, None, PTR, PTR, I64)
    _, data, _ = code.parameters
    with code.when(data != 0):
        code.call("shelve", None, data)
    code.ret()
