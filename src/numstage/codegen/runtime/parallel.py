"""Decide how many threads a job deserves, from how long it will take.

A unit of work takes 0.03 ns in a vector loop and 1 ns in a scalar one, and a loop whose trips
depend on data can only guess its work. So we time each task, and remember its pace.

Waking a worker costs more than a medium job gains. Jobs that come back to back therefore add up
their time as demand, and threads are used for as long as the demand would have paid for waking.
"""

from __future__ import annotations

import ctypes

from ...threads import allowed_threads, thread_count
from ..llvm import BOOL, F64, I64, PTR, Code, Module, Reg, intrinsic, where
from . import audit, pool
from .context import Context, now, resting
from .records import Field, Record

# Less work than this is not worth even an estimate.
SERIAL_WORK = 2048
# Each thread must get this much, since dealing and collecting a job take about 0.4 us.
_SHARE_NS = 1_250
# Waking costs the caller about 6 us, and the worker arrives some 20 us later.
_WAKE_NS = 40_000
# Finer chunks even out uneven trips, but those that change hands leave their cache behind.
_CHUNK_NS = 8_000
_MOST_CHUNKS_EACH = 32

# Nanoseconds per unit of work. Nothing is faster than the least, so much work is always shared.
_LEAST_PACE, _UNKNOWN_PACE = 0.02, 0.5
# Reading the clock twice takes 50 ns, so short jobs are timed only once in this many runs.
_TIMING_PERIOD = 16
_REMEMBERED_TASKS = 1024


class Timing(Record):
    """What we know of a task. Threads may race here and tasks may collide: it is only a hint."""

    pace = Field(F64, shared=True)
    best_pace = Field(F64, shared=True)
    runs = Field(shared=True)

    def note(self, nanoseconds: Reg, work: Reg) -> None:
        pace, best = nanoseconds.to(F64) / work.to(F64), self.best_pace.get()
        self.pace.set(pace)
        self.best_pace.set(where((best == 0) | (pace < best), pace, best))


class History(Record):
    demand = Field(shared=True)
    last_job_ended = Field(shared=True)
    timings = Field(words=3 * _REMEMBERED_TASKS)


class Allowance(Record):
    """How many threads a job may have. A worker sets its limits after the fork, so we ask late."""

    threads = Field(shared=True)  # zero until a job has asked
    ask = Field(PTR)


_ask = ctypes.CFUNCTYPE(ctypes.c_int64)(lambda: min(allowed_threads(), thread_count()))


def reset_allowance(address: int) -> None:
    ask = ctypes.cast(_ask, ctypes.c_void_p).value
    ctypes.c_void_p.from_address(address + Allowance.offset("ask")).value = ask
    ctypes.c_int64.from_address(address + Allowance.offset("threads")).value = 0


def define(module: Module) -> None:
    code = module.function("ns_parallel", BOOL, PTR, PTR, PTR, I64, I64)
    address, task, env, count, work = code.parameters
    if thread_count() > 1:
        pool.define(module)
        _schedule(module)
        with code.when((work >= SERIAL_WORK) & (count > 1)):
            is_nested = Context(address).first_failure.get() != 0
            with code.when(~is_nested):
                code.ret(code.call("schedule", BOOL, *code.parameters))
    code.ret(code.call(task, BOOL, address, env, 0, count))


def _schedule(module: Module) -> None:
    module.reserve("ns_history", History.end)
    module.reserve("ns_audit", audit.Audit.end)
    module.reserve("ns_allowance", Allowance.end)
    code = module.function("schedule", BOOL, PTR, PTR, PTR, I64, I64, public=False)
    address, task, env, count, work = code.parameters
    context, history = Context(address), History.named(code, "ns_history")
    slot = (task.to(I64) >> 4) & (_REMEMBERED_TASKS - 1)
    timing = Timing(history.timings.address.offset(slot * Timing.end))

    expected = _expected_ns(timing, work)
    threads = intrinsic("smin", intrinsic("smin", expected / _SHARE_NS, _allowed(code)), count)
    with code.when(threads < 2):
        runs = timing.runs.get()
        timing.runs.set(runs + 1)
        with code.when(runs & (_TIMING_PERIOD - 1) != 0):
            code.ret(code.call(task, BOOL, address, env, 0, count))

    began, may_share = now(code), code.variable(threads >= 2)
    with code.when(timing.pace.get() == 0):
        audit.forget(code)  # A new task means another program.
    with code.when(may_share.get() & (expected < audit.LONGEST_JOB_NS)):
        at_best = (timing.best_pace.get() * work.to(F64)).to(I64)
        may_share.set(audit.allows_threads(code, at_best, began))
    with code.when(may_share.get()):
        demand = _add_demand(code, history, expected, began)
        with code.when(demand >= _WAKE_NS), code.when(pool.reserve(code)):
            most = intrinsic("smin", count / threads, _MOST_CHUNKS_EACH)
            chunks_each = intrinsic("smin", expected / (threads * _CHUNK_NS) + 1, most)
            pool.deal(code, task, env, count, threads, chunks_each)
            dealt = now(code)
            chunks_run = pool.take_part(code, context)
            ended = now(code)
            with code.when(chunks_run > 0):
                whole_job = (ended - dealt) * (threads * chunks_each) / chunks_run
                timing.note(whole_job, work)
            failed = pool.finish(code, context, ended)
            history.last_job_ended.set(now(code))
            code.ret(failed)

    failed = code.call(task, BOOL, address, env, 0, count)
    ended = now(code)
    timing.note(ended - began, work)
    with code.when(threads >= 2):
        history.last_job_ended.set(ended)
    code.ret(failed)


def _allowed(code: Code) -> Reg:
    allowance = Allowance.named(code, "ns_allowance")
    threads = code.variable(allowance.threads.get())
    with code.when(threads.get() == 0):
        threads.set(code.call(allowance.ask.get(), I64))
        allowance.threads.set(threads.get())
    return threads.get()


def _expected_ns(timing: Timing, work: Reg) -> Reg:
    pace = timing.pace.get()
    pace = where(pace == 0, _UNKNOWN_PACE, where(pace < _LEAST_PACE, _LEAST_PACE, pace))
    expected, longest = pace * work.to(F64), 1e15
    return where(expected < longest, expected, longest).to(I64)


def _add_demand(code: Code, history: History, expected: Reg, time_now: Reg) -> Reg:
    """Demand lapses whenever the workers would have gone to sleep."""
    back_to_back = time_now - history.last_job_ended.get() < pool.AWAKE_NS
    earlier = code.variable(where(back_to_back, history.demand.get(), 0))
    with code.when(resting(code).get() != 0):
        resting(code).set(0)
        earlier.set(0)
    demand = intrinsic("smin", earlier.get() + expected, _WAKE_NS)
    history.demand.set(demand)
    return demand
