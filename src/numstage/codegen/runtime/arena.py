"""Reference-counted blocks of memory, recycled so that a warm call meets no malloc or page fault.

    malloc <-> the process's shelf <-> a context's blocks, live or spare -> an ndarray
                        ^------------------------------------------------------'

Sizes are rounded up to classes, four to each doubling, and the shelf has a stack of idle blocks
for each. A context lists every block that it takes, so leaving returns them all. It keeps the
small ones that it releases as spares, which it reuses with no lock and no sharing.
"""

from __future__ import annotations

import ctypes
import mmap

from ..llvm import BOOL, F64, I32, I64, PTR, U64, Code, Module, Reg, intrinsic, where
from .context import OUT_OF_MEMORY, SPARE_CLASSES, Context
from .records import LINE_BYTES, Cell, Field, Record

HEADER_BYTES = LINE_BYTES
IDLE_BYTES = 256 << 20  # the most that the shelf holds

_LARGEST_BYTES = 1 << 47  # the whole address space
_CLASSES = 165  # enough for that
_HUGE_PAGES_FROM = 4 << 20  # as in NumPy
# malloc starts all large blocks at one place in their page, so that streams through them would
# compete for the same cache sets, which slows ten streams by 15%. So each starts further round.
_STAGGER_BYTES = 9 * LINE_BYTES
_STAGGER_PERIOD = 4096
# A holder keeps the lock for nanoseconds. If it is not free by now, the holder has been
# descheduled or lost in a fork, and going to malloc is better than waiting.
_LOCK_TRIES = 2000

# The exponent and first two mantissa bits of a size, as a float, are its class.
_CLASS_SHIFT = 50
_FIRST_CLASS = (1023 + 5) * 4 + 3  # that of 63.0


class Block(Record):
    """The header before a block's data. While it is idle or spare, its data link it to the next."""

    end = -HEADER_BYTES
    next = Field(PTR)  # in its context's list
    link = Field(PTR)  # the word of that list which points to this block
    allocation = Field(PTR)
    footprint = Field()
    size_class = Field()
    count = Field()
    object = Field(PTR)
    bytes = Field()
    below = Field(PTR)


class Shelf(Record):
    lock = Field(shared=True)
    idle_bytes = Field()
    next_evicted = Field()
    stagger = Field(shared=True)
    stacks = Field(PTR, words=_CLASSES)


def define(module: Module) -> None:
    module.reserve("ns_shelf", Shelf.end)
    _lock_shelf(module)
    _new_block(module)
    _take(module)
    _shelve(module)
    _allocate(module)
    _retain(module)
    _release(module)
    _leave(module)


def recover_from_fork(shelf: int) -> None:
    """Abandon the idle blocks if a thread that the child lacks was rearranging them."""
    if ctypes.c_int64.from_address(shelf + Shelf.offset("lock")).value:
        ctypes.memset(shelf, 0, Shelf.end)


def unlist(code: Code, block: Block) -> None:
    """Take a block out of its context."""
    following, link = block.next.get(), block.link.get()
    link.store(following)
    with code.when(following != 0):
        Block(following).link.set(link)


def _size_class(size: Reg) -> Reg:
    """A valid class for any size, so that only the slow path need refuse absurd ones."""
    last_byte = intrinsic("umin", size - (size != 0).to(I64), _LARGEST_BYTES - 1) | (LINE_BYTES - 1)
    return (last_byte.to(F64).bits(I64) >> _CLASS_SHIFT) - _FIRST_CLASS


def _capacity(size_class: Reg) -> Reg:
    return ((size_class + (_FIRST_CLASS + 1)) << _CLASS_SHIFT).bits(F64).to(I64)


def _push(stack: Cell, block: Block) -> None:
    block.below.set(stack.get())
    stack.set(block.address)


def _lock_shelf(module: Module) -> None:
    code = module.function("lock_shelf", BOOL, public=False)
    lock = Shelf.named(code, "ns_shelf").lock
    with (
        code.count(0, _LOCK_TRIES),
        code.when(lock.get() == 0),
        code.when(lock.update("xchg", 1) == 0),
    ):
        code.ret(True)
    code.ret(False)


def _new_block(module: Module) -> None:
    code = module.function("new_block", PTR, I64, I64, public=False)
    size, size_class = code.parameters
    with code.when(size.to(U64) > _LARGEST_BYTES):
        code.ret(0)

    padding = code.variable(HEADER_BYTES + LINE_BYTES)
    with code.when(size_class >= SPARE_CLASSES):
        stagger = Shelf.named(code, "ns_shelf").stagger.update("add", _STAGGER_BYTES)
        padding.set(padding.get() + (stagger & (_STAGGER_PERIOD - 1)))
    # A block too large for the shelf never serves another size.
    footprint = where(size > IDLE_BYTES, size, _capacity(size_class)) + padding.get()
    allocation = code.call("malloc", PTR, footprint)
    with code.when(allocation == 0):
        code.ret(0)

    start = allocation.to(I64)
    if hasattr(mmap, "MADV_HUGEPAGE"):
        with code.when(size >= _HUGE_PAGES_FROM):
            page = start & -mmap.PAGESIZE
            advice = code.constant(mmap.MADV_HUGEPAGE, I32)
            code.call("madvise", I32, page.to(PTR), start + footprint - page, advice)
    block = Block(((start + padding.get()) & -LINE_BYTES).to(PTR))
    block.allocation.set(allocation)
    block.footprint.set(footprint)
    block.size_class.set(size_class)
    code.ret(block.address)


def _take(module: Module) -> None:
    """A block of at least this many bytes that belongs to no context, or null."""
    code = module.function("take", PTR, I64, public=False)
    (size,) = code.parameters
    shelf, size_class = Shelf.named(code, "ns_shelf"), _size_class(size)
    with code.when(code.call("lock_shelf", BOOL)):
        stack = shelf.stacks[size_class]
        block = Block(stack.get())
        with code.when(block.address != 0):
            stack.set(block.below.get())
            shelf.idle_bytes.set(shelf.idle_bytes.get() - block.footprint.get())
            shelf.lock.set(0)
            code.ret(block.address)
        shelf.lock.set(0)
    code.ret(code.call("new_block", PTR, size, size_class))


def _shelve(module: Module) -> None:
    code = module.function("shelve", None, PTR, public=False)
    block, shelf = Block(*code.parameters), Shelf.named(code, "ns_shelf")
    footprint = block.footprint.get()
    with code.when(footprint <= IDLE_BYTES), code.when(code.call("lock_shelf", BOOL)):
        shelf.idle_bytes.set(shelf.idle_bytes.get() + footprint)
        with code.loop() as fits:
            code.leave(fits, shelf.idle_bytes.get() <= IDLE_BYTES)
            _evict_class(code, shelf)
        _push(shelf.stacks[block.size_class.get()], block)
        shelf.lock.set(0)
        code.ret()
    code.call("free", None, block.allocation.get())
    code.ret()


def _evict_class(code: Code, shelf: Shelf) -> None:
    """Classes take turns to be emptied, so sizes that are no longer used soon make room."""
    size_class = shelf.next_evicted.get()
    shelf.next_evicted.set((size_class + 1) % _CLASSES)
    stack = shelf.stacks[size_class]
    with code.loop() as empty:
        block = Block(stack.get())
        code.leave(empty, block.address == 0)
        stack.set(block.below.get())
        shelf.idle_bytes.set(shelf.idle_bytes.get() - block.footprint.get())
        code.call("free", None, block.allocation.get())


def _allocate(module: Module) -> None:
    code = module.function("ns_allocate", PTR, PTR, I64)
    context, size = Context(code.parameters[0]), code.parameters[1]

    def hand_out(block: Block) -> None:
        block.count.set(1)
        block.object.set(0)
        block.bytes.set(size)
        code.ret(block.address)

    size_class = _size_class(size)
    with code.when(size_class < SPARE_CLASSES):
        spares = context.spares[size_class]
        spare = Block(spares.get())
        with code.when(spare.address != 0):
            spares.set(spare.below.get())
            hand_out(spare)

    block = Block(code.call("take", PTR, size))
    with code.when(block.address == 0):
        context.error.set(OUT_OF_MEMORY)
        context.error[1].set(size)
        code.ret(0)
    first = context.blocks.get()
    block.next.set(first)
    block.link.set(context.blocks.address)
    context.blocks.set(block.address)
    with code.when(first != 0):
        Block(first).link.set(block.next.address)
    hand_out(block)


def _retain(module: Module) -> None:
    code = module.function("ns_retain", None, PTR)
    block = Block(*code.parameters)
    with code.when(block.address != 0):
        block.count.update("add", 1)
    code.ret()


def _release(module: Module) -> None:
    code = module.function("ns_release", None, PTR, PTR)
    context, block = Context(code.parameters[0]), Block(code.parameters[1])
    with code.when(block.address != 0), code.when(block.count.update("sub", 1) == 1):
        size_class = block.size_class.get()
        with code.when(size_class < SPARE_CLASSES):
            _push(context.spares[size_class], block)
            code.ret()
        unlist(code, block)
        code.call("shelve", None, block.address)
    code.ret()


def _leave(module: Module) -> None:
    code = module.function("ns_leave", None, PTR)
    blocks = Context(*code.parameters).blocks
    with code.loop() as done:
        block = Block(blocks.get())
        code.leave(done, block.address == 0)
        blocks.set(block.next.get())
        code.call("shelve", None, block.address)
    code.ret()
