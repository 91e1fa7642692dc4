"""A kernel for a grid of GPU threads, as PTX, and as host code that stands in for the grid.

    kernel(status, count, words...)

Each of `count` threads runs the same scalar nodes, through the emitter and the math functions that
serve the CPU. An operand is passed as 64-bit words: an array as its address and any strides of its
own, and a number as its bytes. A kernel with too many words for parameters takes their address.
"""

from __future__ import annotations

import functools
import itertools
import math as constants
from collections.abc import Sequence
from typing import Any

import numpy as np

from .. import ops
from ..errors import Failure, Source, StagingError
from ..graph import DType, Graph, Node, Region, Size, Value, walk
from ..rewrite import Aliases
from . import backend, math
from .emitter import Program
from .flow import FlowEmitter, Passage
from .llvm import (
    BOOL,
    F32,
    I32,
    I64,
    PTR,
    U64,
    Module,
    Reg,
    intrinsic,
    make_complex,
    part_dtype,
    where,
)
from .machine import Library
from .records import WORD
from .registers import Memory

BLOCK = 256  # threads
MOST_THREADS = BLOCK * (2**31 - 1)
_MOST_PARAMETERS = 4096 // WORD
_LEAST_SAFE_TERM = 2.0**-100  # no subnormal changes a float32 sum with it, or comes out of one
# A failing thread puts its number above each piece of its report, and the least of them all stays.
_PIECE_BITS, _PIECES, _REPORTED = 22, 3, 3
STATUS_WORDS = _PIECES * _REPORTED
NO_FAILURE = 2**64 - 1

# Any other would end the process inside LLVM, with no exception to catch.
_INTRINSICS = """arithmetic ceil copysign ctpop fabs floor fma fmuladd rint sqrt trunc
smax smin umax umin sadd ssub smul""".split()  # noqa: SIM905
_TOO_LARGE = Failure(
    StagingError,
    "this angle is too large for a circular function on the GPU",
    "reduce it first, or use float64",
)


class _NotOnDevice(Exception):
    pass


@functools.cache
def has_function(name: str, dtypes: tuple[DType, ...]) -> bool:
    """Whether a kernel can compute this. There is no C library on a GPU."""
    if name == "cast":
        return True
    emitter = _Thread(Program(Graph(Region(), None)), [])  # type: ignore[arg-type]
    try:
        math.apply(name, *(emitter.code.constant(1, dtype) for dtype in dtypes))
    except _NotOnDevice:
        return False
    return all(x.split(".")[1] in _INTRINSICS for x in emitter.code.module.declarations)


class GridKernel:
    """`graph` takes the thread's number, the count of threads, and then the operands."""

    def __init__(self, graph: Graph, aliases: Aliases) -> None:
        program = Program(graph)
        program.aliases = aliases  # the host's, which knows where the operands come from
        emitter = _Thread(program, graph.body.params[2:])
        emitter.emit()
        self.failures = program.failures
        self.has_words_in_memory = emitter.has_words_in_memory
        self.has_checks = any(failure is not _TOO_LARGE for failure, _ in self.failures)
        self.is_strided = [bool(x.ndim) and emitter.has_own_strides(x) for x in emitter.operands]
        self._for_host = _simulated(program.module, is_backwards=not emitter.endless)
        self.text = _on_device(program.module)

    def ptx(self, capability: int = 75) -> str:
        """The driver compiles PTX for any card at least this new."""
        return backend.ptx(self.text, capability)

    @functools.cached_property
    def simulation(self) -> Library:
        """`grid(threads, words)` runs each thread in turn."""
        return Library(self._for_host, optimise=False)

    def exception(self, status: np.ndarray) -> BaseException | None:
        if status[0] == NO_FAILURE:
            return None
        pieces = (status & np.uint64(2**_PIECE_BITS - 1)).reshape(_REPORTED, _PIECES)
        shifts = np.arange(_PIECES, dtype=np.uint64) * np.uint64(_PIECE_BITS)
        number, *details = (pieces << shifts).sum(axis=1).view(np.int64).tolist()
        failure, at = self.failures[number]
        return failure.exception(at, *details)


class _Thread(FlowEmitter):
    def __init__(self, program: Program, operands: Sequence[Value]) -> None:
        self.program, self.operands = program, operands
        module = program.module
        module.alignment, module.libm = "", self._instead_of_libm
        count = 2 + sum(map(self._word_count, operands))
        self.has_words_in_memory = count > _MOST_PARAMETERS
        passed = [I64] * (1 if self.has_words_in_memory else count)
        super().__init__(program, module.function("kernel", None, I64, *passed))
        self.thread, *words = self.code.parameters
        if self.has_words_in_memory:
            start = self._pointer(words[0])
            words = [start.load(I64, WORD * k) for k in range(count)]
        status, self.count, *self.words = words
        self.status = self._pointer(status)
        self.source: Source | None = None
        # The bodies of the loops that may never end, on a trip that an earlier error would prevent.
        nodes = list(walk(program.graph.body.nodes))
        loops = (x for x in nodes if isinstance(x, ops.Loop) and x.trips is None)
        self.endless = {x.body for x in loops} if any(x.is_ordered for x in nodes) else set()

    def _word_count(self, x: Value) -> int:
        if x.type.is_scalar:
            return -(-x.dtype.itemsize // WORD)
        return 1 + x.ndim * self.has_own_strides(x)

    def _pointer(self, word: Reg) -> Reg:
        """Telling LLVM that it leads to global memory gets the quicker instructions for that."""
        place = self.code.emit(f"inttoptr {word} to ptr addrspace(1)", PTR)
        return self.code.emit(f"addrspacecast ptr addrspace(1) {place.text} to ptr", PTR)

    def emit(self) -> None:
        body, code, words = self.program.graph.body, self.code, iter(self.words)
        with code.when(self.thread >= self.count):
            code.ret()
        self.registers.define(body.params[0], self.thread)
        self.registers.define(body.params[1], self.count)
        for x in self.operands:
            first, *rest = itertools.islice(words, self._word_count(x))
            if x.type.is_scalar:
                self.registers.define(x, _number(x.dtype, first, *rest))
            else:
                self.define_memory(x, self.null, self._pointer(first), rest)
        self.nodes(body)
        code.ret()

    def nodes(self, region: Region) -> None:
        if region in self.endless:
            first_failed = self.code.emit(f"load volatile i64, {self.status}", U64) >> _PIECE_BITS
            with self.rarely(first_failed < self.thread.to(U64)):
                self.code.ret()
        super().nodes(region)

    def memory(self, x: Value) -> Memory:
        return self.memories[x]  # Constants are operands too.

    def simple(self, node: Node) -> None:
        self.source = node.source
        if not isinstance(node, ops.Accumulate):
            super().simple(node)
            return
        place = self.registers.address(*self.locate(node.target, node.index), node.target.dtype)
        term = self.registers.value(node.element)
        if node.function == "maximum":
            _atomically("max", place, term)
        elif term.dtype == F32:
            _add_float32(place, term)
        else:
            _atomically("fadd" if term.dtype.kind == "f" else "add", place, term)

    def charge(self, work: Size) -> None:
        """A kernel cannot be interrupted, so it need not count its work."""

    def poll(self, passages: Sequence[Passage] = ()) -> None:
        pass

    def raise_if(
        self, failed: Reg, failure: Failure, at: Source | None, details: Sequence[Size] = ()
    ) -> None:
        number = len(self.program.failures)
        self.program.failures.append((failure, at))
        with self.rarely(failed):
            for k, size in enumerate([number, *details]):
                word = self.registers.size(size).to(U64)
                for j in range(_PIECES):
                    piece = (word >> j * _PIECE_BITS) & (2**_PIECE_BITS - 1)
                    place = self.status.offset(k * _PIECES + j, I64)
                    _atomically("umin", place, self.thread.to(U64) << _PIECE_BITS | piece)
            self.code.ret()

    def _instead_of_libm(self, name: str, x: Reg, *rest: Reg) -> Reg:
        """The rare cases that the math functions leave to the C library."""
        if name == "fmod":
            return _long_remainder(x, *rest)
        if name not in ("sin", "cos", "tan"):
            raise _NotOnDevice
        self.raise_if(intrinsic("fabs", x) < constants.inf, _TOO_LARGE, self.source)
        return x - x


def _atomically(how: str, place: Reg, value: Reg) -> None:
    place.code.emit(f"atomicrmw {how} {place}, {value} monotonic", value.dtype)


def _add_float32(place: Reg, term: Reg) -> None:
    """The hardware's atomic addition takes subnormals for zero, so small terms go the slow way."""
    code, is_small = place.code, intrinsic("fabs", term) < _LEAST_SAFE_TERM
    with code.when(~is_small):
        _atomically("fadd", place, term)
    with code.when(is_small):
        latest = code.variable(place.load(I32))
        with code.loop() as added:
            old = latest.get()
            new = (old.bits(F32) + term).bits(I32)
            code.leave(added, new == old)
            outcome = code.emit(f"cmpxchg {place}, {old}, {new} monotonic monotonic", I32)
            latest.set(code.emit(f"extractvalue {{i32, i1}} {outcome.text}, 0", I32))
            code.leave(added, latest.get() == old)


def _number(dtype: DType, word: Reg, *more: Reg) -> Reg:
    if dtype.kind == "c":
        part = part_dtype(dtype)
        return make_complex(_number(part, word), _number(part, more[0] if more else word >> 32))
    bits = word.to(np.dtype(f"i{dtype.itemsize}"))
    return bits != 0 if dtype == BOOL else bits.bits(dtype)


def _long_remainder(a: Reg, b: Reg) -> Reg:
    """Long division in base two, in which each subtraction is exact."""
    code, x, y = a.code, intrinsic("fabs", a), intrinsic("fabs", b)
    is_defined = (x < constants.inf) & (y > 0)
    rest, step = code.variable(where(is_defined, x, constants.nan)), code.variable(y)
    with code.loop() as large_enough:
        code.leave(large_enough, ~(step.get() * 2 <= rest.get()))
        step.set(step.get() * 2)
    with code.loop() as finished:
        code.leave(finished, ~(rest.get() >= y))
        rest.set(where(rest.get() >= step.get(), rest.get() - step.get(), rest.get()))
        step.set(step.get() / 2)
    return intrinsic("copysign", rest.get(), a)


def _simulated(kernel: Module, is_backwards: bool) -> Module:
    """Backwards shows up a reliance on order, but an endless thread needs earlier ones to fail."""
    module = Module()
    module.declarations |= kernel.declarations
    module.data["kernel"] = kernel.functions["kernel"].text(is_alone=True)
    code = module.function("grid", None, I64, PTR)
    threads, words = code.parameters
    passed = [
        words.load(I64, WORD * k) for k in range(len(kernel.functions["kernel"].parameters) - 1)
    ]
    with code.count(0, threads) as k:
        code.call("kernel", None, threads - 1 - k if is_backwards else k, *passed)
    code.ret()
    return module


def _on_device(module: Module) -> str:
    """The kernel gets its thread's number from the hardware instead of from a parameter."""
    code: Any = module.functions["kernel"]
    thread, entry = code.parameters.pop(0), code.new_block()
    with code.at(entry):
        block, within = (
            code.call(f"llvm.nvvm.read.ptx.sreg.{name}.x", I32).to(I64) for name in ("ctaid", "tid")
        )
        code.do(f"{thread.text} = add {block * BLOCK}, {within.text}")
    code.blocks[0].lines[:0] = code.blocks.pop().lines
    return str(module).replace("define void @kernel", "define ptx_kernel void @kernel")
