"""The native runtime, driven through small kernels and ctypes."""

import ctypes
import itertools
import mmap
import os
import resource
import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

from numstage.codegen import runtime
from numstage.codegen.llvm import BOOL, I32, I64, PTR, Module, where
from numstage.codegen.machine import Library, features
from numstage.codegen.runtime.arena import Shelf

MUCH_WORK = 10**9
SIGNATURES = {
    "enter": (None, PTR),
    "leave": (None, PTR),
    "allocate": (PTR, PTR, I64),
    "retain": (None, PTR),
    "release": (None, PTR, PTR),
    "give": (None, PTR, PTR, PTR),
    "rest_workers": (None,),
    "poll": (BOOL, PTR, I64),
    "parallel": (BOOL, PTR, PTR, PTR, I64, I64),
    "matmul_float32": (BOOL, PTR, I64, I64, I64, PTR, I64, I64, PTR, I64, I64, PTR, I64),
    "matmul_float64": (BOOL, PTR, I64, I64, I64, PTR, I64, I64, PTR, I64, I64, PTR, I64),
}


def load(module):
    return Library(module, *runtime.libraries(module), optimise=False)


@cache
def native(name):
    """`ns_<name>` for Python, which gets the GIL back before the call returns."""
    result, *parameters = SIGNATURES[name]
    module = Module()
    code = module.function("call", I64, *parameters)
    value = code.call(f"ns_{name}", result, *code.parameters)
    if result is BOOL:
        code.call("ns_hold_gil", None, code.parameters[0])
    code.ret(value.to(I64))
    library = load(module)
    signature = ctypes.PYFUNCTYPE(*[ctypes.c_int64] * (1 + len(parameters)))
    function = signature(library.addresses["call"])
    function.library = library
    return function


def word(address):
    return ctypes.c_int64.from_address(address)


@contextmanager
def context():
    memory = np.full(runtime.CONTEXT_BYTES // 8, -1)
    native("enter")(memory.ctypes.data)
    try:
        yield memory.ctypes.data
    finally:
        native("leave")(memory.ctypes.data)


def error(ctx):
    return [word(ctx + runtime.ERROR_OFFSET + 8 * i).value for i in range(1 + runtime.ERROR_WORDS)]


def run_script(script, **environment):
    """Run in a new process that has this file's names."""
    script = f"from {Path(__file__).stem} import *\n{script}"
    path = os.pathsep.join([str(Path(__file__).parent), *sys.path])
    subprocess.run(
        [sys.executable, "-W", "ignore::DeprecationWarning", "-c", script],
        env=os.environ | {"PYTHONPATH": path} | environment,
        check=True,
        timeout=120,
    )


def test_only_the_libraries_that_are_mentioned_are_linked():
    module = Module()
    code = module.function("f", None, PTR)
    assert runtime.libraries(module) == []
    code.call("ns_enter", None, *code.parameters)
    code.call("ns_rest_workers", None)
    (core,) = runtime.libraries(module)
    assert "ns_matmul_float64" not in core.addresses


# The arena


def shelf(field):
    (base,) = native("enter").library._needs
    return word(base.addresses["ns_shelf"] + Shelf.offset(field))


def test_blocks_are_aligned_described_and_disjoint():
    sizes = [0, *(2**power + step for power in range(22) for step in (-1, 0, 1)), 5 << 20]
    with context() as ctx:
        blocks = [native("allocate")(ctx, size) for size in sizes]
        for i, (block, size) in enumerate(zip(blocks, sizes)):
            ctypes.memset(block, i, size)
        for i, (block, size) in enumerate(zip(blocks, sizes)):
            assert block % 64 == 0
            assert word(block + runtime.COUNT_OFFSET).value == 1
            assert word(block + runtime.OBJECT_OFFSET).value == 0
            assert word(block + runtime.BYTES_OFFSET).value == size
            assert ctypes.string_at(block, size) == bytes([i]) * size
        assert error(ctx)[0] == 0


@pytest.mark.parametrize("size", [-1, -(2**63), 2**47, 2**47 + 1, 2**63 - 1])
def test_absurd_sizes_are_out_of_memory(size):
    with context() as ctx:
        native("release")(ctx, native("allocate")(ctx, 0))
        assert native("allocate")(ctx, size) == 0
        assert error(ctx)[:2] == [runtime.OUT_OF_MEMORY, size]


@pytest.mark.parametrize("size", [100, 65536, 65537, 1 << 20])
def test_a_block_is_reused_once_its_count_is_zero(size):
    with context() as ctx:
        block = native("allocate")(ctx, size)
        word(block + runtime.OBJECT_OFFSET).value = 7
        native("retain")(block)
        native("release")(ctx, block)
        assert native("allocate")(ctx, size) != block
        native("release")(ctx, block)
        assert native("allocate")(ctx, size) == block
        assert word(block + runtime.OBJECT_OFFSET).value == 0
        native("retain")(0)
        native("release")(ctx, 0)


def test_leaving_frees_live_blocks_and_warm_calls_do_not_fault():
    def call():
        with context() as ctx:
            for size in (1000, 1 << 20, 1 << 20, 40 << 20):
                block = native("allocate")(ctx, size)
                native("retain")(block)
                ctypes.memset(block, 1, size)

    call()
    call()
    before = resource.getrusage(resource.RUSAGE_SELF).ru_minflt
    call()
    assert resource.getrusage(resource.RUSAGE_SELF).ru_minflt - before < 50


def test_idle_memory_is_bounded_and_stale_sizes_make_room():
    def call(size, count):
        with context() as ctx:
            for _ in range(count):
                block = native("allocate")(ctx, size)
                yield word(block + 8).value
                word(block + 8).value = size

    for size, count in [(30 << 20, 20), (runtime.IDLE_BYTES + 1, 1), (runtime.IDLE_BYTES, 1)]:
        list(call(size, count))
        assert 0 <= shelf("idle_bytes").value <= runtime.IDLE_BYTES
    for _ in range(4):
        marks = list(call(60 << 20, 3))
    assert marks == [60 << 20] * 3


def given_array(ctx, size):
    block = native("allocate")(ctx, 8 * size)
    capsule = np._core._multiarray_umath._ARRAY_API
    pointer, obj = ctypes.c_void_p, ctypes.py_object
    table = ctypes.PYFUNCTYPE(pointer, obj, pointer)(("PyCapsule_GetPointer", ctypes.pythonapi))
    new_from_descr = ctypes.PYFUNCTYPE(
        obj, obj, obj, ctypes.c_int, pointer, pointer, pointer, ctypes.c_int, pointer
    )(word(table(capsule, None) + 94 * 8).value)
    ctypes.pythonapi.Py_IncRef(obj(I64))
    shape, writeable = ctypes.byref(ctypes.c_int64(size)), 0x400
    array = new_from_descr(np.ndarray, I64, 1, shape, None, block, writeable, None)
    native("give")(ctx, block, id(array))
    return array, block


@pytest.mark.parametrize("size", [0, 5, 100_000])
def test_a_given_block_belongs_to_its_array(size):
    with context() as ctx:
        native("allocate")(ctx, 8 * size)
        array, block = given_array(ctx, size)
        array[:] = np.arange(size)
        native("release")(ctx, block)
        assert native("allocate")(ctx, 8 * size) != block
    assert array.flags.owndata and array.base is None
    assert np._core.multiarray.get_handler_name(array) == "numstage"
    np.testing.assert_array_equal(array, np.arange(size))
    del array
    with context() as ctx:
        assert native("allocate")(ctx, 8 * size) == block


def test_a_given_array_can_be_resized():
    with context() as ctx:
        array, _ = given_array(ctx, 10)
    array[:] = np.arange(10)
    array.resize(50_000, refcheck=False)
    np.testing.assert_array_equal(array, np.pad(np.arange(10), (0, 49_990)))
    array.resize(3, refcheck=False)
    np.testing.assert_array_equal(array, [0, 1, 2])
    with pytest.raises(MemoryError):
        array.resize(2**50, refcheck=False)
    np.testing.assert_array_equal(array, [0, 1, 2])


# Polling and the pool


@cache
def tasks():
    """Tasks whose environment is an int64 array."""
    module = Module()

    def task(name):
        code = module.function(name, BOOL, PTR, PTR, I64, I64)
        return code, *code.parameters

    code, ctx, env, start, stop = task("increment")
    with code.count(start, stop) as i:
        env.offset(i, I64).store(env.offset(i, I64).load(I64) + 1)
    code.ret(False)

    code, ctx, env, start, stop = task("nested")  # over rows of 100
    with code.count(start, stop) as i:
        row = env.offset(100 * i, I64)
        code.call("ns_parallel", BOOL, ctx, code.symbol("increment"), row, 100, MUCH_WORK)
    code.ret(False)

    code, ctx, env, start, stop = task("meet")  # every item waits until all env[1] have begun
    with code.count(start, stop):
        code.emit(f"atomicrmw add {env}, i64 1 seq_cst", I64)
        with code.loop() as met:
            arrived = code.emit(f"load atomic i64, {env} acquire, align 8", I64)
            code.leave(met, arrived >= env.load(I64, 8))
            code.call("sched_yield", I32)
    code.ret(False)

    # An item of 0 becomes 1, a positive one is an error, and a negative one runs until stopped.
    code, ctx, env, start, stop = task("obey")
    with code.count(start, stop) as i:
        item = env.offset(i, I64).load(I64)
        with code.when(item > 0):
            for position, value in enumerate([item, i, i + 1, i + 2, i + 3]):
                ctx.store(value, runtime.ERROR_OFFSET + 8 * position)
            code.ret(True)
        with code.when(item < 0), code.loop():
            stopped = code.call("ns_poll", BOOL, ctx, runtime.POLL_WORK)
            with code.when(stopped):
                code.ret(True)
        env.offset(i, I64).store(1)
    code.ret(False)

    code, ctx, env, start, stop = task("churn")  # env[0] is an outer block
    with code.count(start, stop) as i:
        code.call("ns_retain", None, env.load(PTR))
        blocks = [code.call("ns_allocate", PTR, ctx, size) for size in (8, 100_000, 8 + i % 999)]
        for block in blocks:
            block.store(i)
        for block in blocks:
            with code.when(block.load(I64) != i):
                ctx.store(1, runtime.ERROR_OFFSET)
                code.ret(True)
            code.call("ns_release", None, ctx, where(i % 1000 == 0, 0, block))
        code.call("ns_release", None, ctx, env.load(PTR))
    code.ret(False)

    code, ctx, env, start, stop = task("holds_gil")
    env.store(code.call("PyGILState_Check", I32).to(I64))
    code.call("ns_poll", BOOL, ctx, runtime.POLL_WORK)
    env.store(code.call("PyGILState_Check", I32).to(I64), 8)
    code.call("ns_hold_gil", None, ctx)
    env.store(code.call("PyGILState_Check", I32).to(I64), 16)
    code.ret(False)

    library = load(module)
    return SimpleNamespace(library=library, **library.addresses)


def parallel(task, env, count, work=MUCH_WORK):
    """The error words if the job failed."""
    with context() as ctx:
        return error(ctx) if native("parallel")(ctx, task, env.ctypes.data, count, work) else None


def test_polling_releases_the_gil():
    held = np.full(3, -1)
    parallel(tasks().holds_gil, held, 1)
    assert held.tolist() == [1, 0, 1]


def check_every_item_runs_once():
    for count, work in itertools.product([0, 1, 2, 3, 7, 64, 1001], [0, 5000, 10**5, 2**63 - 1]):
        items = np.zeros(count + 1, int)
        for _ in range(20):
            assert parallel(tasks().increment, items, count, work) is None
        assert items.tolist() == [20] * count + [0]
        native("rest_workers")()
    items = np.zeros(3000, int)
    assert parallel(tasks().nested, items, 30) is None
    assert (items == 1).all()


def check_all_threads_take_part():
    threads = runtime.thread_count()
    for pause in (0, 0, 0.01):
        time.sleep(pause)
        assert parallel(tasks().meet, np.array([0, threads]), threads) is None


def check_the_lowest_failure_wins():
    for first in (0, 1, 499, 500, 998):
        for later in (9, -1):
            items = np.zeros(1000, int)
            items[first], items[first + 1 :] = 5, later
            assert parallel(tasks().obey, items, 1000) == [5, *range(first, first + 4)]
            assert (items[:first] == 1).all()


def check_signals_interrupt():
    def interrupt(*_):
        raise InterruptedError

    previous = signal.signal(signal.SIGUSR1, interrupt)
    try:
        for endless in (slice(None), slice(-1, None)):
            items = np.zeros(100_000, int)
            items[endless] = -1
            timer = threading.Timer(0.05, os.kill, (os.getpid(), signal.SIGUSR1))
            with pytest.raises(InterruptedError):
                timer.start()
                parallel(tasks().obey, items, len(items))
            timer.join()
    finally:
        signal.signal(signal.SIGUSR1, previous)


def check_threads_share_the_arena():
    def call(_):
        with context() as ctx:
            outer = native("allocate")(ctx, 8)
            native("poll")(ctx, 0)
            assert parallel(tasks().churn, np.array([outer]), 20_000) is None
            assert word(outer + runtime.COUNT_OFFSET).value == 1

    with ThreadPoolExecutor(3) as callers:
        list(callers.map(call, range(9)))


def check_pool():
    check_every_item_runs_once()
    check_all_threads_take_part()
    check_the_lowest_failure_wins()
    check_signals_interrupt()
    check_threads_share_the_arena()


def check_forked_child():
    shelf_lock = shelf("lock")
    time.sleep(0.01)
    shelf_lock.value = 1  # as if another thread were allocating
    if (child := os.fork()) == 0:
        signal.alarm(60)
        try:
            check_all_threads_take_part()
            check_threads_share_the_arena()
            assert shelf("idle_bytes").value > 0
            os._exit(0)
        finally:
            os._exit(1)
    shelf_lock.value = 0
    assert os.waitpid(child, 0)[1] == 0


@pytest.mark.parametrize("threads", [1, 2, 5])
def test_pool_through_a_fork_and_an_exit(threads):
    script = f"""
assert runtime.thread_count() == {threads}
check_pool()
check_forked_child()
check_medium_products(np.float32)
with context() as ctx:
    sys.freed_at_shutdown = given_array(ctx, 10)
check_all_threads_take_part()
threading.Thread(target=parallel, args=(tasks().obey, np.full(9, -1), 9), daemon=True).start()
time.sleep(0.02)
"""
    run_script(script, NUMSTAGE_NUM_THREADS=str(threads))


@pytest.mark.parametrize(
    ("ours", "openmp", "expected"), [("3", "7", 3), ("", "7,2", 7), ("0", "4", 4), ("x", "4", 4)]
)
def test_thread_count_follows_the_environment(monkeypatch, ours, openmp, expected):
    monkeypatch.setenv("NUMSTAGE_NUM_THREADS", ours)
    monkeypatch.setenv("OMP_NUM_THREADS", openmp)
    assert runtime.thread_count.__wrapped__() == expected


# NumPy's loops and matrix products


def test_numpys_own_loop_can_be_called():
    function, data = runtime.ufunc_loop(np.arctan2, [np.float32] * 3)
    assert runtime.ufunc_loop(np.arctan2, [np.float32] * 2) == (function, data)
    y, x, out = operands = np.random.default_rng(0).normal(size=(3, 9)).astype(np.float32)
    arguments = [np.array(x) for x in ([x.ctypes.data for x in operands], [9], [4, 4, 4])]
    loop = ctypes.CFUNCTYPE(None, *[ctypes.c_void_p] * 4)(function)
    loop(*(argument.ctypes.data for argument in arguments), data)
    np.testing.assert_allclose(out, np.arctan2(y, x), rtol=1e-6)
    with pytest.raises(LookupError, match="arctan2 has no loop for"):
        runtime.ufunc_loop(np.arctan2, [np.int64] * 2)


def matmul(a, b):
    (m, k), n = a.shape, b.shape[1]
    padded = np.full((m + 2, n + 2), 77, a.dtype)
    c = padded[1:-1, 1:-1]
    strided = [[x.ctypes.data, *(step // x.itemsize for step in x.strides)] for x in (a, b)]
    with context() as ctx:
        product = native(f"matmul_{a.dtype.name}")
        assert not product(ctx, m, n, k, *strided[0], *strided[1], c.ctypes.data, n + 2)
    result, c[:] = c.copy(), 77
    assert (padded == 77).all()
    return result


LAYOUTS = [
    lambda x: x,
    np.asfortranarray,
    lambda x: x[::-1, ::-1].copy()[::-1, ::-1],
    lambda x: np.repeat(x, 2, axis=1)[:, ::2],
]


def check_product(m, k, n, dtype):
    """Small integers make every order of addition exact."""
    rng = np.random.default_rng(0)
    a, b = (rng.integers(-9, 9, shape).astype(dtype) for shape in ((m, k), (k, n)))
    expected = a @ b
    for i, layout in enumerate(LAYOUTS):
        assert np.array_equal(matmul(LAYOUTS[(i + k) % 4](a), layout(b)), expected), (m, k, n, i)


def check_medium_products(dtype):
    for sizes in [(32, 256, 256), (32, 50, 256), (203, 133, 99), (1, 512, 1000), (999, 17, 9)]:
        check_product(*sizes, dtype)


both_dtypes = pytest.mark.parametrize("dtype", [np.float32, np.float64])


@both_dtypes
def test_small_products_at_every_edge(dtype):
    for m, k, n in itertools.product(
        [0, 1, 2, 4, 5, 6, 7, 9, 13], [0, 1, 6, 19], [0, 1, 3, 4, 5, 7, 8, 9, 16, 17, 31, 70]
    ):
        check_product(m, k, n, dtype)


@both_dtypes
def test_medium_and_large_products(dtype):
    check_medium_products(dtype)
    for sizes in [(330, 340, 350), (5, 513, 9), (300, 300, 1), (0, 600, 3), (1, 5000, 1)]:
        check_product(*sizes, dtype)


@both_dtypes
def test_broadcast_operands_and_special_values(dtype):
    a = np.broadcast_to(np.arange(20, dtype=dtype), (9, 20))
    b = np.broadcast_to(np.arange(20, dtype=dtype)[:, None], (20, 33))
    np.testing.assert_array_equal(matmul(a, b), a @ b)
    a, b = np.zeros((7, 3), dtype), -np.ones((3, 19), dtype)
    assert not np.signbit(matmul(a, b)).any()
    b[1, 17] = np.inf
    np.testing.assert_array_equal(np.isnan(matmul(a, b)), np.tile(np.arange(19) == 17, (7, 1)))


@both_dtypes
def test_bits_do_not_depend_on_the_tile(dtype):
    rng = np.random.default_rng(0)
    a, b = (rng.normal(size=shape).astype(dtype) for shape in ((50, 100), (100, 90)))
    whole = matmul(a, b)
    for (m, n), layout in itertools.product([(2, 17), (3, 3), (4, 40), (50, 11)], LAYOUTS):
        np.testing.assert_array_equal(matmul(a[:m], layout(b[:, :n])), whole[:m, :n])
    np.testing.assert_array_equal(matmul(a[:1], b), whole[:1])


@pytest.mark.skipif("fma" not in features(), reason="needs fused multiply-add")
def test_multiply_adds_are_fused():
    x = 1 + 2.0**-30
    assert matmul(np.array([[1, x]]), np.array([[-(x * x)], [x]])) == 2.0**-60


@both_dtypes
def test_products_read_nothing_outside_their_operands(dtype):
    def fenced_page():
        pages = np.frombuffer(mmap.mmap(-1, 3 * mmap.PAGESIZE), dtype).reshape(3, -1)
        for fence in pages[::2]:
            address, size = ctypes.c_void_p(fence.ctypes.data), ctypes.c_size_t(fence.nbytes)
            assert ctypes.CDLL(None).mprotect(address, size, 0) == 0
        pages[1] = 1
        return pages[1]

    page = fenced_page()
    for m, k, n, order in itertools.product([1, 3, 7], [1, 5, 23], [1, 3, 6, 9, 21], "CF"):
        for end in (lambda size: page[:size], lambda size: page[-size:]):
            a, b = (end(x * y).reshape((x, y), order=order) for x, y in ((m, k), (k, n)))
            assert (matmul(a, b) == k).all()


@pytest.mark.skipif("sse2" not in features(), reason="needs an x86 processor")
def test_products_without_avx_or_fma():
    run_script("""
import llvmlite.binding as llvm
llvm.get_host_cpu_name, llvm.get_host_cpu_features = lambda: "x86-64", llvm.FeatureMap
for dtype in (np.float32, np.float64):
    check_medium_products(dtype)
    check_product(3, 6, 3, dtype)
    test_bits_do_not_depend_on_the_tile(dtype)
""")
