"""Worker threads, and how a job's range is dealt out to them.

A job is cut into chunks, and each thread is dealt a run of them as its share. The caller is thread
0. A thread works through its own share, so it meets the same data job after job, and then takes
the lowest chunks left in the others. So the caller never waits for a worker that has not begun.

A job ends when its chunks have been counted off, and a worker counts off its own only as its last
act. So it may read the job for as long as it holds a chunk, and needs no other synchronisation.

Workers start when first needed, never touch Python, and sleep when no job has come for a while.
"""

from __future__ import annotations

import ctypes

from ...threads import THREAD_BITS, thread_count
from ..llvm import BOOL, I32, I64, PTR, Code, Module, Operand, Reg, where
from ..machine import features
from .context import CLOCK_WORK, ERROR_WORDS, PYTHON_ERROR, Context, now, resting
from .records import LINE_BYTES, WORD_BYTES, Field, Record

# How long an idle worker stays awake. Any longer and it takes cores from BLAS calls made in Python.
AWAKE_NS = 50_000
# After this long, a waiting thread offers its core, which the thread that it waits for may need.
_SPIN_NS = 8_000
# After this long the caller naps between looks, which delays it by a few percent at most.
_YIELD_NS = 3_000_000
_NAP_US = 50
_STACK_BYTES = 8 << 20  # what the main thread has, on which the same tasks run

# A chunk's rank is its number and then its thread's, so the lowest failure says where its error is.
_NO_FAILURE = (1 << 63) - 1
_BEFORE_ALL_CHUNKS = -1 << THREAD_BITS

_ABSENT, _AWAKE, _ASLEEP = range(3)


class Job(Record):
    task = Field(PTR)
    env = Field(PTR)
    count = Field()
    chunks = Field()
    threads = Field()
    first_failure = Field(shared=True)
    unfinished = Field(shared=True, new_line=True)
    busy = Field(shared=True, new_line=True)
    threads_follow = Field(words=0, new_line=True)


class Thread(Record):
    share = Field(shared=True)  # the next chunk in the low half, and the end in the high half
    state = Field(shared=True, new_line=True)
    alarm = Field(PTR)  # a lock that a sleeping worker waits for
    error = Field(words=1 + ERROR_WORDS)
    next_follows = Field(words=0, new_line=True)


def define(module: Module) -> None:
    module.reserve("ns_pool", _pool_bytes())
    _run_chunks(module)
    _back_off(module)
    _wake(module)
    _worker(module)


def recover_from_fork(pool: int) -> None:
    """The child has no workers, which is how a pool begins."""
    ctypes.memset(pool, 0, _pool_bytes())


def _pool_bytes() -> int:
    return Job.end + thread_count() * Thread.end


def _thread(job: Job, number: Operand) -> Thread:
    return Thread(job.threads_follow.address.offset(number * Thread.end))


def _next_chunk(share: Reg) -> Reg:
    return share & 0xFFFF_FFFF


def _has_chunk(share: Reg) -> Reg:
    return _next_chunk(share) < share >> 32


def _copy_error(code: Code, target: Reg, source: Reg) -> None:
    code.call("memcpy", PTR, target, source, WORD_BYTES * (1 + ERROR_WORDS))


# The caller's side


def reserve(code: Code) -> Reg:
    """Whether the pool was free. If so, it is this caller's until `finish`."""
    return Job.named(code, "ns_pool").busy.update("xchg", 1) == 0


def deal(code: Code, task: Reg, env: Reg, count: Reg, threads: Reg, chunks_each: Reg) -> None:
    """Start a job. There must be no more chunks than `count`."""
    job, chunks = Job.named(code, "ns_pool"), threads * chunks_each
    job.task.set(task)
    job.env.set(env)
    job.count.set(count)
    job.chunks.set(chunks)
    job.threads.set(threads)
    job.first_failure.set(_NO_FAILURE)
    job.unfinished.set(chunks)
    with code.count(0, threads) as number:
        first = number * chunks_each
        _thread(job, number).share.set((first + chunks_each) << 32 | first)
    # Either a worker that is falling asleep sees its share, or we see that it sleeps.
    code.do("fence seq_cst")
    with code.count(1, threads) as number:
        worker = _thread(job, number)
        with code.when(worker.state.get() != _AWAKE):
            code.call("wake", None, worker.address)


def take_part(code: Code, context: Context) -> Reg:
    """Run chunks until none is unclaimed, and give their number."""
    return code.call("run_chunks", I64, context.address, 0)


def finish(code: Code, context: Context, since: Reg) -> Reg:
    """Wait for the workers and free the pool. True if the job failed, with its error in place."""
    job = Job.named(code, "ns_pool")
    caller = _thread(job, 0)
    with code.loop() as finished:
        code.leave(finished, job.unfinished.get() == 0)
        waited = now(code) - since
        code.call("back_off", None, waited)
        with code.when(waited > _YIELD_NS):
            code.call("usleep", I32, code.constant(_NAP_US, I32))
            with (
                code.when(job.first_failure.get() != _BEFORE_ALL_CHUNKS),
                code.when(code.call("ns_poll", BOOL, context.address, CLOCK_WORK)),
            ):
                job.first_failure.update("min", _BEFORE_ALL_CHUNKS)
                caller.error.set(PYTHON_ERROR)

    rank = job.first_failure.get()
    with code.when(rank != _NO_FAILURE):
        failed = _thread(job, rank & ((1 << THREAD_BITS) - 1))
        _copy_error(code, context.error.address, failed.error.address)
    job.busy.set(0)
    return rank != _NO_FAILURE


# Both sides


def _run_chunks(module: Module) -> None:
    code = module.function("run_chunks", I64, PTR, I64, public=False)
    context, number = Context(code.parameters[0]), code.parameters[1]
    job = Job.named(code, "ns_pool")
    held, owner, next_owner = code.variable(0), code.variable(number), code.variable(0)

    context.first_failure.set(job.first_failure.address)
    with code.loop() as exhausted:
        share = _thread(job, owner.get()).share
        with code.loop() as empty:
            code.leave(empty, ~_has_chunk(share.get()))
            claimed = share.update("add", 1)
            code.leave(empty, ~_has_chunk(claimed))
            held.set(held.get() + 1)
            _run_chunk(code, context, job, number, _next_chunk(claimed))
        # A worker that came too late holds nothing, so its job may be over already.
        code.leave(exhausted, (held.get() == 0) & (number != 0))
        code.leave(exhausted, next_owner.get() == job.threads.get())
        owner.set(next_owner.get())
        next_owner.set(owner.get() + 1)
    context.first_failure.set(0)
    with code.when(held.get() != 0):
        job.unfinished.update("sub", held.get())
    code.ret(held.get())


def _run_chunk(code: Code, context: Context, job: Job, number: Reg, chunk: Reg) -> None:
    rank = chunk << THREAD_BITS | number
    with code.when(rank < job.first_failure.get()):
        count, chunks = job.count.get(), job.chunks.get()
        # count * i // chunks, in parts that cannot overflow.
        whole, extra = count / chunks, count % chunks
        start, stop = (whole * i + extra * i / chunks for i in (chunk, chunk + 1))
        context.rank.set(rank)
        failed = code.call(job.task.get(), BOOL, context.address, job.env.get(), start, stop)
        with code.when(failed):
            # An exception is already set in Python, so no other error may take its place.
            rank = where(context.error.get() == PYTHON_ERROR, _BEFORE_ALL_CHUNKS | number, rank)
            with code.when(rank < job.first_failure.update("min", rank)):
                _copy_error(code, _thread(job, number).error.address, context.error.address)


def _back_off(module: Module) -> None:
    code = module.function("back_off", None, I64, public=False)
    (waited,) = code.parameters
    with code.when(waited > _SPIN_NS):
        code.call("sched_yield", I32)
    if "sse2" in features():
        code.call("llvm.x86.sse2.pause", None)
    code.ret()


def _wake(module: Module) -> None:
    code = module.function("wake", None, PTR, public=False)
    worker = Thread(*code.parameters)
    state = worker.state.update("xchg", _AWAKE)
    with code.when(state == _ASLEEP):
        code.call("PyThread_release_lock", None, worker.alarm.get())
    with code.when(state == _ABSENT):
        # If this fails the worker seems forever late, and the others take its share.
        attributes, handle = code.stack(2 * LINE_BYTES), code.stack(WORD_BYTES)
        code.call("pthread_attr_init", I32, attributes)
        code.call("pthread_attr_setstacksize", I32, attributes, _STACK_BYTES)
        code.call("pthread_create", I32, handle, attributes, code.symbol("worker"), worker.address)
        code.call("pthread_attr_destroy", I32, attributes)
    code.ret()


# The workers' side


def _worker(module: Module) -> None:
    code = module.function("worker", PTR, PTR, public=False)
    worker, context = Thread(*code.parameters), Context.on_stack(code)
    first = _thread(Job.named(code, "ns_pool"), 0)
    number = (worker.address.to(I64) - first.address.to(I64)) / Thread.end

    alarm = code.call("PyThread_allocate_lock", PTR)
    with code.when(alarm == 0):
        code.ret(0)
    worker.alarm.set(alarm)
    _acquire(code, alarm)
    with code.loop():
        code.call("ns_enter", None, context.address)
        context.is_worker.set(1)
        _wait_for_share(code, worker)
        code.call("run_chunks", I64, context.address, number)
        code.call("ns_leave", None, context.address)


def _acquire(code: Code, lock: Reg) -> None:
    code.call("PyThread_acquire_lock", I32, lock, code.constant(1, I32))


def _wait_for_share(code: Code, worker: Thread) -> None:
    since = code.variable(now(code))
    with code.loop() as dealt:
        code.leave(dealt, _has_chunk(worker.share.get()))
        waited = now(code) - since.get()
        code.call("back_off", None, waited)
        with code.when((waited > AWAKE_NS) | (resting(code).get() != 0)):
            worker.state.set(_ASLEEP)
            code.do("fence seq_cst")
            with code.when(_has_chunk(worker.share.get())):
                code.call("wake", None, worker.address)
            _acquire(code, worker.alarm.get())
            since.set(now(code))
