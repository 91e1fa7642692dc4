"""Check now and then that threads still pay for a stream of short jobs.

No one job can tell. Two jobs that cut an array differently pass it between the cores' caches each
time, and a busy machine keeps a worker from its core. Either can make threads slower than none.

So time is cut into epochs, and once in a while an epoch tries the other way. The faster one stays.
Results never depend on threads, so this changes nothing but speed.
"""

from __future__ import annotations

from ..llvm import F64, I32, PTR, Code, Reg, intrinsic, where
from .records import Field, Record

LONGEST_JOB_NS = 400_000  # A longer one is always shared.
_EPOCH_NS = 1_000_000
# Epochs between trials. The wait doubles after each trial that changes nothing.
_LEAST_WAIT, _MOST_DOUBLINGS = 6, 5
# Epochs differ by chance, and giving up threads is the costlier mistake.
_SERIAL_HANDICAP = 1.12


class Audit(Record):
    """Threads may race here: it is only a hint."""

    is_serial = Field(shared=True)
    epochs = Field(shared=True)  # since the last trial, or -1 during one
    doublings = Field(shared=True)
    usual_rate = Field(F64, shared=True)
    done = Field(shared=True)  # in this epoch, as nanoseconds at each task's best pace
    elapsed = Field(shared=True)
    last_job_began = Field(shared=True)


def forget(code: Code) -> None:
    code.call(
        "memset", PTR, Audit.named(code, "ns_audit").address, code.constant(0, I32), Audit.end
    )


def allows_threads(code: Code, job_ns: Reg, time_now: Reg) -> Reg:
    audit = Audit.named(code, "ns_audit")
    # A long pause is Python's doing.
    pause = intrinsic("umin", time_now - audit.last_job_began.get(), _EPOCH_NS // 2)
    audit.last_job_began.set(time_now)
    audit.elapsed.set(elapsed := audit.elapsed.get() + pause)
    with code.when(elapsed >= _EPOCH_NS):
        _end_epoch(code, audit, audit.done.get().to(F64) / elapsed.to(F64))
        audit.done.set(0)
        audit.elapsed.set(0)
    audit.done.set(audit.done.get() + job_ns)
    return audit.is_serial.get() == 0


def _end_epoch(code: Code, audit: Audit, rate: Reg) -> None:
    is_serial, epochs, doublings = audit.is_serial.get(), audit.epochs.get(), audit.doublings.get()
    rate, usual = where(is_serial != 0, rate / _SERIAL_HANDICAP, rate), audit.usual_rate.get()
    is_trial = epochs < 0
    has_lost = is_trial & (rate < usual)
    is_due = ~is_trial & (epochs >> doublings >= _LEAST_WAIT)
    audit.is_serial.set(where(has_lost | is_due, 1 - is_serial, is_serial))
    audit.epochs.set(where(is_due, -1, epochs + 1))
    with code.when(is_trial):
        audit.doublings.set(where(has_lost, intrinsic("smin", doublings + 1, _MOST_DOUBLINGS), 0))
    with code.when(~has_lost):
        audit.usual_rate.set(where(is_trial, rate, (usual + rate) * 0.5))
