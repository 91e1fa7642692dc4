"""The state of one call: its error, its hold on the GIL, and the memory that it has taken.

A call starts with the GIL and keeps it unless it reports enough work to poll. From then on other
Python threads run beside it, and it takes the GIL back now and then to see whether Ctrl-C came.
"""

from __future__ import annotations

import time

from ..llvm import BOOL, I32, I64, PTR, Code, Module, Reg, intrinsic
from .records import LINE_BYTES, Cell, Field, Record

ERROR_WORDS = 4
PYTHON_ERROR = -1
OUT_OF_MEMORY = -2
CANCELLED = -3  # never leaves the pool, which reports the failure that caused it

# Releasing and retaking the GIL takes about 60 ns, which is 2% of this much vector work.
POLL_WORK = 50_000
# The time that a unit of work takes varies 25-fold, so signals are checked by the clock.
CLOCK_WORK = 1_000_000
# Retaking the GIL from a busy Python thread waits 5 ms, so do it much less often than that.
SIGNAL_NS = 15_000_000

# The arena's size classes up to 64 KB. Larger blocks hold enough work to pay for a shared lock.
SPARE_CLASSES = 41


class Context(Record):
    error = Field(words=1 + ERROR_WORDS)
    thread_state = Field(PTR)  # null unless the GIL has been released
    work_since_clock = Field()
    signals_due = Field()
    is_worker = Field()
    first_failure = Field(PTR)  # while running a job's chunks: where its lowest failed rank is
    rank = Field()  # of the chunk that is running
    blocks = Field(PTR)  # every block taken from the arena, live or spare
    spares = Field(PTR, words=SPARE_CLASSES)


def define(module: Module) -> None:
    _enter(module)
    _hold_gil(module)
    _poll(module)
    _clock(module)
    _rest_workers(module)


def now(code: Code) -> Reg:
    """Nanoseconds on the monotonic clock."""
    return code.call("ns_clock", I64)


def _enter(module: Module) -> None:
    code = module.function("ns_enter", None, PTR)
    code.call("memset", PTR, *code.parameters, code.constant(0, I32), Context.end)
    code.ret()


def _hold_gil(module: Module) -> None:
    code = module.function("ns_hold_gil", None, PTR)
    context = Context(*code.parameters)
    thread_state = context.thread_state.get()
    with code.when(thread_state != 0):
        code.call("PyEval_RestoreThread", None, thread_state)
        context.thread_state.set(0)
    code.ret()


def _poll(module: Module) -> None:
    code = module.function("ns_poll", BOOL, PTR, I64)
    context, work = Context(code.parameters[0]), code.parameters[1]

    first_failure = context.first_failure.get()
    with code.when(first_failure != 0):
        failed_rank = Cell(first_failure, I64, shared=True).get()
        with code.when(failed_rank < context.rank.get()):
            context.error.set(CANCELLED)
            code.ret(True)
    with code.when(context.is_worker.get() != 0):
        code.ret(False)

    interrupted = code.variable(False, BOOL)
    # Unsigned, so that an estimate that overflowed counts as large.
    total = context.work_since_clock.get() + intrinsic("umin", work, CLOCK_WORK)
    context.work_since_clock.set(total)
    with code.when(total >= CLOCK_WORK):
        context.work_since_clock.set(0)
        time_now, due = now(code), context.signals_due.get()
        with code.when(time_now >= due):
            context.signals_due.set(time_now + SIGNAL_NS)
            with code.when(due != 0):
                code.call("ns_hold_gil", None, context.address)
                with code.when(code.call("PyErr_CheckSignals", I32) != 0):
                    context.error.set(PYTHON_ERROR)
                    interrupted.set(True)
    with code.when(context.thread_state.get() == 0):
        context.thread_state.set(code.call("PyEval_SaveThread", PTR))
    code.ret(interrupted.get())


def _clock(module: Module) -> None:
    code = module.function("ns_clock", I64)
    timespec = code.stack(16)
    code.call("clock_gettime", I32, code.constant(time.CLOCK_MONOTONIC, I32), timespec)
    code.ret(timespec.load(I64) * 10**9 + timespec.load(I64, 8))


def resting(code: Code) -> Cell:
    """Set while another pool needs the cores. It lives here so that setting it builds no pool."""
    return Cell(code.symbol("ns_resting"), I64, shared=True)


def _rest_workers(module: Module) -> None:
    module.reserve("ns_resting", LINE_BYTES)
    code = module.function("ns_rest_workers", None)
    resting(code).set(1)
    code.ret()
