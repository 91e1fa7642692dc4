"""The audit of threads, on a simulated clock."""

import ctypes

import pytest

from numstage.codegen.llvm import I64, Module
from numstage.codegen.machine import Library
from numstage.codegen.runtime import audit

JOB_NS = 20_000


@pytest.fixture
def share_of_threads():
    module = Module()
    module.reserve("ns_audit", audit.Audit.end)
    code = module.function("ask", I64, I64, I64)
    code.ret(audit.allows_threads(code, *code.parameters).to(I64))
    library, clock = Library(module), 10**12
    ask = ctypes.CFUNCTYPE(*[ctypes.c_int64] * 3)(library.addresses["ask"])

    def run(speedup, jobs=20_000):
        nonlocal clock
        shared = 0
        for _ in range(jobs):
            shared += (is_shared := ask(JOB_NS, clock))
            clock += int(JOB_NS / speedup) if is_shared else JOB_NS
        return shared / jobs

    yield run


@pytest.mark.parametrize("speedup", [1.0, 1.2, 2, 8])
def test_threads_that_pay_are_kept(share_of_threads, speedup):
    assert share_of_threads(speedup) > 0.97


def test_threads_that_cost_are_given_up_until_they_pay_again(share_of_threads):
    assert share_of_threads(0.4) < 0.03
    share_of_threads(2)
    assert share_of_threads(2) > 0.97
