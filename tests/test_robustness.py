"""Threads, forks, signals, memory and limits: compiled functions stay right and never hang."""

import gc
import os
import pickle
import subprocess
import sys
import textwrap
import threading
import tracemalloc
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import numstage as ns
from numstage import compiled

X = np.linspace(0.0, 1.0, 50)


def smooth(x, steps):
    for _ in range(steps):
        x = (x + x[::-1] * x) / 2
    return x


@ns.jit
def decorated(x):
    return x + 1


def run_script(tmp_path, text):
    """In a process of its own, which has no other test's threads, signals or memory."""
    script = tmp_path / "script.py"
    header = "import os, signal, sys, threading\nimport numpy as np, numstage as ns\n"
    script.write_text(header + textwrap.dedent(text))
    done = subprocess.run([sys.executable, script], capture_output=True, text=True, timeout=100)
    assert done.returncode == 0, done.stderr


# Threads and forks


def test_first_calls_from_many_threads():
    function, barrier = ns.jit(smooth), threading.Barrier(8)
    limit = sys.getrecursionlimit()

    def work(k):
        x = np.linspace(0, 1, 20_000 + k, dtype=[np.float32, np.float64][k % 2])
        barrier.wait()
        for steps in range(10):
            np.testing.assert_array_equal(function(x, steps), smooth(x, steps))

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(work, range(8)))
    assert function.stats.stagings == 2 and sys.getrecursionlimit() == limit


def test_errors_stay_in_their_own_thread():
    pick = ns.jit(lambda x, k: np.exp(x).sum() + x[k])
    x = np.zeros(100_000)

    def work(k):
        for _ in range(50):
            if k % 2:
                with pytest.raises(IndexError, match=str(len(x) + k)):
                    pick(x, len(x) + k)
            else:
                assert pick(x, k) == len(x)

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(work, range(4)))


def test_fork_while_other_threads_compile_and_run(tmp_path):
    run_script(
        tmp_path,
        """
        x, stop = np.zeros(300_000), threading.Event()
        total = ns.jit(lambda x: np.exp(x).sum())
        noise = ns.jit(lambda x: x.sum() + np.random.rand(len(x)).sum() * 0)

        def busy(work):
            while not stop.wait(0.001):
                work()

        works = [lambda: total(x), lambda: ns.jit(lambda x: x + 1)(x)]
        threads = [threading.Thread(target=busy, args=(work,)) for work in works]
        total(x), noise(x)
        for thread in threads:
            thread.start()
        statuses = []
        for _ in range(5):
            if (child := os.fork()) == 0:
                signal.alarm(60)
                fresh = ns.jit(lambda x: (x + 2).sum())
                os._exit((total(x), fresh(x), noise(x)) != (len(x), 2 * len(x), 0))
            statuses.append(os.waitpid(child, 0)[1])
        stop.set()
        assert statuses == [0] * 5
        """,
    )


# Signals


def test_ctrl_c_stops_a_long_loop(tmp_path):
    run_script(
        tmp_path,
        """
        @ns.jit
        def spin(rng, limit):
            total = 0.0
            while total < limit:
                total = total / 2 + rng.random()
            return total

        @ns.jit
        def sweep(x, steps):
            for _ in range(int(min(steps, 1e15))):
                x[1:] = np.sin(x[:-1])

        signal.signal(signal.SIGINT, signal.default_int_handler)
        rng = np.random.default_rng(0)
        for function, first in (spin, rng), (sweep, np.ones(100_000)):
            function(first, 1.0)
            threading.Timer(0.1, os.kill, (os.getpid(), signal.SIGINT)).start()
            try:
                function(first, np.inf)
                sys.exit("the loop ended")
            except KeyboardInterrupt:
                function(first, 1.0)
        other = threading.Thread(target=rng.random)  # which needs the generator's lock
        other.start()
        other.join()
        """,
    )


# Memory


def resident_bytes():
    gc.collect()
    with open("/proc/self/statm") as status:
        return int(status.read().split()[1]) * os.sysconf("SC_PAGE_SIZE")


needs_proc = pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")


@needs_proc
def test_a_million_calls_leak_nothing():
    function = ns.jit(lambda x, k: (x * k, x[1:], x.sum(), k + 1000))

    def call(count):
        for _ in range(count):
            function(X, 3)
        return resident_bytes()

    before = call(10_000)
    assert call(1_000_000) - before < 2**20


def test_failures_and_callbacks_leak_nothing():
    @ns.jit
    def function(x, k, log):
        items = [x * i for i in range(k)]
        log["last"] = [f"{x[:1]}", items[1]]
        if k == 2:
            raise ValueError(f"{k} is bad")
        return items[5]

    def call(count):
        for k in [1, 2, 3, 9] * count:
            try:
                function(X, k, {"last": None})
            except (ValueError, IndexError):
                continue
        gc.collect()
        return tracemalloc.get_traced_memory()[0]

    call(1)
    tracemalloc.start()
    try:
        before = call(2000)  # which fills the interpreter's own caches
        assert call(1000) - before < 16_000
    finally:
        tracemalloc.stop()


@needs_proc
def test_compilations_leak_nothing(tmp_path):
    script = """
        import gc

        def compile_some(count):
            for k in range(count):
                assert ns.jit(lambda x, k=k: x + k)(1.0) == k + 1
                if k % 20 == 19:
                    gc.collect()
            with open("/proc/self/statm") as file:
                pages = int(file.read().split()[1])
            return pages * os.sysconf("SC_PAGESIZE"), len(gc.get_objects())

        before = compile_some(100)
        after = compile_some(200)
        assert after[0] - before[0] < 2**20 and after[1] - before[1] < 200, (before, after)
    """
    run_script(tmp_path, script)


@pytest.mark.parametrize("n", [2**45, 2**62])
def test_impossible_allocation(n):
    ones = ns.jit(lambda n: np.ones(n))
    with pytest.raises(MemoryError if n < 2**60 else (MemoryError, ValueError)):
        ones(n)
    with pytest.raises(MemoryError):
        ns.jit(lambda n: [0.0] * n)(n)
    assert ones(3).sum() == 3


def test_reference_counts():
    @ns.jit
    def function(x, options, k):
        if k < 0:
            raise ValueError(x, options)
        return x, x[k:], x[k] + x, options, None

    x, options = X.copy(), {"scale": 2.5}

    def counts():
        for k in (1, -1, 99) * 20:
            try:
                function(x, options, k)
            except (ValueError, IndexError):
                continue
        gc.collect()
        return [sys.getrefcount(obj) for obj in (x, options, x.dtype, function)]

    assert counts() == counts()
    made = weakref.ref(function(x, options, 1)[2])
    assert made() is None


class Holder:
    def __init__(self, x):
        self.x = x


def test_compiled_code_keeps_no_argument_alive():
    @ns.jit
    def function(holder, items, rng, scale):
        if holder.x[0] > 5:
            return holder.missing
        items.append(np.polyfit(holder.x, holder.x, 1))
        return scale(holder.x) + items[0] + rng.random()

    x = X.copy()
    args = [Holder(x), [x], np.random.default_rng(), lambda y, x=x: y * x]
    function(*args)
    references = [weakref.ref(obj) for obj in (x, args[0], args[3])]
    del x, args
    gc.collect()
    assert [reference() for reference in references] == [None] * 3


# Limits


def test_limit_on_unrolling():
    @ns.jit
    def function(n):
        table = {}
        for i in range(n):
            table[i % 2] = 1.0
        return table

    with pytest.raises(ns.StagingError, match="unrolled more than 10000 times"):
        function(10**9)
    with pytest.raises(ns.StagingError, match="more than 10000 items"):
        ns.jit(lambda items: items[0])((1.0,) * 10_001)


def test_limit_on_stagings(monkeypatch):
    monkeypatch.setattr(compiled, "MOST_STAGINGS", 4)
    function = ns.jit(lambda k: k, static_argnums=0)
    with pytest.raises(ns.StagingError, match="staged 4 times"):
        for k in range(5):
            function(k)
    assert function(0) == 0


def test_code_that_is_nested_too_deeply(tmp_path):
    arms = "".join(f"    elif x < {k}:\n        y = {k}\n" for k in range(1, 2000))
    (tmp_path / "deep.py").write_text(
        f"def f(x):\n    if x < 0:\n        y = 0\n{arms}    return y"
    )
    run_script(
        tmp_path,
        """
        from concurrent.futures import ThreadPoolExecutor
        from deep import f

        error = ThreadPoolExecutor().submit(ns.jit(f), 5.5).exception()
        assert isinstance(error, ns.StagingError) and "nested too deeply" in str(error), error
        """,
    )


# Pickling


def test_pickling():
    assert pickle.loads(pickle.dumps(decorated)) is decorated
    function = ns.jit(smooth, static_argnames="steps")
    function(X, 1)
    twin = pickle.loads(pickle.dumps(function))
    for steps in (1, 2):
        np.testing.assert_array_equal(twin(X, steps), smooth(X, steps))
    assert twin.stats.stagings == 2
