"""LLVM's jobs, which run beside Python and beside one another."""

import ctypes
import threading

import numpy as np
import pytest

import numstage as ns
from numstage.codegen import backend, machine
from numstage.codegen.llvm import I64, Module


def chain_of_functions(count):
    """Each counts its call in one global, adds 100 to its argument, and passes it to the next."""
    module = Module()
    module.reserve("calls", 8)
    for k in range(count):
        code = module.function(f"step{k}", I64, I64, public=k == 0)
        calls, total = code.symbol("calls"), code.parameters[0]
        calls.store(calls.load(I64) + 1)
        for _ in range(100):
            total += 1
        code.ret(code.call(f"step{k + 1}", I64, total) if k + 1 < count else total)
    return module


@pytest.mark.parametrize("threads", [1, 2, 5])
def test_parts_are_linked_as_one_and_come_back_from_disk(threads, monkeypatch, tmp_path):
    monkeypatch.setenv("NUMSTAGE_CACHE", str(tmp_path))
    monkeypatch.setattr(machine, "thread_count", lambda: threads)
    for is_from_disk in (False, True):
        image = machine.assemble(chain_of_functions(7))
        assert (image.is_from_disk, len(image.objects())) == (is_from_disk, threads)
        library = machine.Library(image)
        assert (
            ctypes.CFUNCTYPE(ctypes.c_int64, ctypes.c_int64)(library.addresses["step0"])(1) == 701
        )
        assert ctypes.c_int64.from_address(library.addresses["calls"]).value == 7


def test_a_job_runs_in_its_caller_if_the_system_has_no_thread(monkeypatch):
    def refuse(job):
        raise RuntimeError("can't start new thread")

    monkeypatch.setattr(backend.Job, "start", refuse)
    assert ns.jit(lambda x: x * 3)(2.0) == 6


def test_an_interrupted_wait_leaves_no_thread_and_can_be_repeated(monkeypatch):
    def interrupt(job):
        raise KeyboardInterrupt

    monkeypatch.setenv("NUMSTAGE_CACHE", "off")
    fast, x = ns.jit(lambda x: np.exp(x).sum()), np.ones(100)
    with monkeypatch.context() as patches, pytest.raises(KeyboardInterrupt):
        patches.setattr(backend.Job, "result", interrupt)
        fast(x)
    assert fast(x) == pytest.approx(100 * np.e)
    for thread in threading.enumerate():
        if isinstance(thread, backend.Job):
            thread.join(60)
            assert not thread.is_alive()


def test_a_job_that_has_lost_its_owner_is_tidied_up_by_the_next():
    text = str(chain_of_functions(1))
    abandoned = backend.Job(text, optimise=True)
    if abandoned.is_alive():
        abandoned.join(60)
    # Its own thread must not do it: a fork could then find llvmlite's lock held.
    assert abandoned in backend._resources
    backend.Job(text, optimise=False).result()
    assert abandoned not in backend._resources
