"""Compiled functions in other processes: what travels, how often it compiles, and threads."""

import copy
import os
import pickle
import runpy
import subprocess
import sys
import textwrap
import threading
import weakref
from pathlib import Path

import cloudpickle
import numpy as np
import pytest

import numstage as ns
from numstage import pickling

X = np.arange(4.0)
SCALE = 2.0


def sent(function):
    return pickle.loads(pickle.dumps(function))


def run(folder, script, **variables):
    (folder / "script.py").write_text(textwrap.dedent(script))
    command, env = [sys.executable, "script.py"], os.environ | variables
    done = subprocess.run(command, cwd=folder, env=env, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


def scaling(factor):
    return ns.jit(lambda x: x * factor * SCALE)


class Model:
    def __init__(self):
        self.weight, self.predict = 1.0, ns.jit(self.plain)

    def plain(self, x):
        return self.weight * x


# One process


def test_only_equal_functions_are_shared(monkeypatch):
    first = sent(scaling(3))
    assert sent(scaling(3)) is first
    assert sent(scaling(4))(1.0) == 8
    monkeypatch.setitem(globals(), "SCALE", 5.0)
    assert (first(1.0), sent(scaling(3))(1.0)) == (6, 15)


def test_few_functions_are_kept():
    oldest = weakref.ref(sent(scaling(-1)))
    assert oldest() is not None
    for factor in range(pickling.MOST_SHARED):
        sent(scaling(factor))
    assert oldest() is None


def test_each_copy_has_its_own_state():
    count, array, items = 0, np.zeros(1), ([0],)

    def rebinds():
        nonlocal count
        count += 1
        return count

    def writes():
        array[0] += 1
        return array[0]

    def stores():
        items[0][0] += 1
        return items[0][0]

    for function in (rebinds, writes, stores):
        first, second = sent(ns.jit(function)), sent(ns.jit(function))
        assert (first(), first(), second()) == (1, 2, 1)


def test_copies_with_state_find_the_disk_cache(monkeypatch, tmp_path):
    monkeypatch.setenv("NUMSTAGE_CACHE", str(tmp_path / "cache"))
    copies = [sent(scaling(X)) for _ in range(3)]
    assert [function(1.0)[1] for function in copies] == [2, 2, 2]
    assert [function.stats.compilations for function in copies] == [1, 0, 0]


@pytest.mark.parametrize("duplicate", [sent, copy.deepcopy])
def test_a_method_stays_with_its_instance(duplicate):
    model = duplicate(Model())
    model.weight = 3.0
    assert model.predict(2.0) == 6


@pytest.mark.parametrize("duplicate", [copy.copy, copy.deepcopy])
def test_a_copy_follows_the_globals(duplicate, monkeypatch):
    function = duplicate(scaling(3))
    monkeypatch.setitem(globals(), "SCALE", 5.0)
    assert function(1.0) == 15


def test_a_method_stays_with_an_instance_that_goes_by_value():
    class Counter:
        def __init__(self):
            self.total, self.fast = np.zeros(1), ns.jit(self.step)

        def step(self):
            self.total += 1

    received = pickle.loads(cloudpickle.dumps(Counter()))
    received.fast()
    assert received.total == 1


def test_source_that_travels_must_match_the_code(tmp_path):
    path, namespace = tmp_path / "edited.py", {}
    path.write_text("def f(x):\n    return x + 2\n")
    exec(compile("def f(x):\n    return x + 1\n", str(path), "exec"), namespace)
    with pytest.raises(ns.StagingError, match="is not that of the loaded"):
        sent(ns.jit(namespace["f"]))(1)


def unaligned(x):
    return np.frombuffer(bytearray(b"?" + x.tobytes()), x.dtype, offset=1)


def test_unaligned_arrays_are_read_as_dask_delivers_them():
    function = ns.grad(lambda w, data: (w * data["x"]).sum())
    for w, x in [(unaligned(X), unaligned(X)), (unaligned(X), unaligned(-X)), (X, X), (X + 1, X)]:
        np.testing.assert_array_equal(function(w, {"x": x}), x)


@pytest.mark.parametrize("use", [lambda x: x, lambda x: x[1:], lambda x: x.fill(0)])
def test_an_unaligned_array_is_refused_where_a_copy_would_show(use):
    with pytest.raises(ns.StagingError, match="not aligned"):
        ns.jit(use)(unaligned(X))


# Other processes

HELPERS = """
import dataclasses
import numpy as np
import numstage as ns
from numstage import grad, stop_gradient

@dataclasses.dataclass
class Spring:
    stiffness: float

    def energy(self, x):
        return self.stiffness * square(x).sum()

def square(x):
    return x * x
"""
FUNCTIONS = """
@ns.jit
def energy(x):
    return Spring(3.0).energy(x)

@ns.jit
def factorial(n):
    return 1 if n < 2 else n * factorial(n - 1)

@ns.jit
def stored(spring):
    return Spring.energy(spring, x)

@ns.jit
def refused(x):
    try:
        return x
    finally:
        pass

def shifted(by):
    return ns.vmap(lambda x: grad(square)(x) + stop_gradient(by))

x = np.arange(3.0)
cases = [(ns.grad(energy), x, 6 * x), (factorial, 5, 120), (shifted(1.0), x, 2 * x + 1)]
"""


def test_notebook_functions_run_in_workers_that_lack_their_source(tmp_path):
    run(
        tmp_path,
        f"""
        import multiprocessing

        if __name__ == "__main__":
            import joblib, numpy as np, numstage as ns
            from dask.tokenize import tokenize
            from IPython.core.interactiveshell import InteractiveShell

            # These start before there is any cell that a fork could inherit.
            pools = [multiprocessing.get_context(how).Pool(1) for how in ("fork", "spawn")]
            shell = InteractiveShell.instance(user_ns={{}})
            for cell in {(HELPERS, FUNCTIONS)!r}:
                shell.run_cell(cell, store_history=True).raise_error()
            cases, spring = shell.user_ns["cases"], shell.user_ns["Spring"](2.0)
            tokenize(spring)  # This replaces the methods of its class with copies.
            assert shell.user_ns["stored"](spring) == 10
            for pool in pools:
                for f, x, expected in cases:
                    np.testing.assert_equal(pool.apply_async(f, (x,)).get(60), expected)
            # Only cloudpickle can send an argument whose class is in a notebook.
            cases.append((shell.user_ns["stored"], spring, 10.0))
            results = joblib.Parallel(2)(joblib.delayed(f)(x) for f, x, _ in cases)
            np.testing.assert_equal(results, [expected for _, _, expected in cases])
            try:
                pools[1].apply(shell.user_ns["refused"], (1,))
            except ns.StagingError as error:
                assert "try:" in str(error), error
            else:
                raise AssertionError("`try` was compiled")
            for pool in pools:
                pool.terminate()
        """,
        IPYTHONDIR=str(tmp_path),
    )


@pytest.mark.skipif(sys.platform != "linux", reason="counts threads in /proc")
def test_limits_set_in_a_worker_are_honoured(tmp_path):
    run(
        tmp_path,
        """
        import os, pickle
        import numpy as np, numstage as ns

        work, x = ns.jit(lambda x: np.sin(x).sum()), np.ones(10**6)
        expected = work(x)

        def threads_started_after(limit):
            if (child := os.fork()) == 0:
                limit()
                before = len(os.listdir("/proc/self/task"))
                is_right = work(x) == expected
                os._exit(len(os.listdir("/proc/self/task")) - before if is_right else 99)
            return os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])

        def pin():
            del os.environ["OMP_NUM_THREADS"]
            os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])

        def raise_between_tasks():
            os.environ["OMP_NUM_THREADS"] = "1"
            work(x)
            os.environ["OMP_NUM_THREADS"] = "2"
            pickle.loads(pickle.dumps(work))

        assert threads_started_after(lambda: None) == 2
        assert threads_started_after(lambda: os.environ.update(OMP_NUM_THREADS="2")) == 1
        assert threads_started_after(lambda: os.environ.update(NUMSTAGE_NUM_THREADS="1")) == 0
        assert threads_started_after(pin) == 0
        assert threads_started_after(raise_between_tasks) == 1
        """,
        NUMSTAGE_NUM_THREADS="",
        OMP_NUM_THREADS="3",
    )


def test_python_runs_while_a_compiled_function_does():
    @ns.jit
    def spin(flags, trips):
        flags[0], x = 1, 0.5
        for _ in range(trips):
            x = 3.9 * x * (1 - x)
            flags[1 + (x > 2)] = 1
        flags[0] = 2
        return x

    flags, seen = np.zeros(3, int), set()
    spin(flags.copy(), 1)
    thread = threading.Thread(target=spin, args=(flags, 5 * 10**7))
    thread.start()
    while thread.is_alive():
        seen.add(tuple(flags[:2].tolist()))
    assert (1, 1) in seen


def test_dask_tokens_follow_the_function():
    from dask.tokenize import tokenize

    function = scaling(3)
    token = tokenize(function, ensure_deterministic=True)
    function(X)
    assert token == tokenize(function) == tokenize(scaling(3)) != tokenize(scaling(4))


def test_the_cluster_example_survives_the_death_of_a_worker(capsys, tmp_path):
    from distributed import WorkerPlugin

    example = runpy.run_path(str(Path(__file__).parents[1] / "examples" / "cluster.py"))
    start_fit, finish, gradient = (example[x] for x in ("start_fit", "finish", "gradient"))
    data, grave, triple = example["observations"](), tmp_path / "grave", scaling(3)

    class DieMidway(WorkerPlugin):
        steps = 0

        def transition(self, key, start, finish, **details):
            self.steps += finish == "executing" and str(key).startswith("descend")
            if self.steps == 5 and not grave.exists():
                grave.touch()
                os.kill(os.getpid(), 9)

    with example["local_cluster"]() as client:
        assert client.gather(client.map(triple, range(20))) == list(range(0, 120, 6))
        assert set(client.run(lambda: triple.stats.compilations).values()) == {1}

        undisturbed = finish(start_fit(client, data))
        assert "100% Completed" in capsys.readouterr().out
        # Each of the two arguments may come to be unaligned, which takes another staging.
        assert set(client.run(lambda: gradient.stats.stagings).values()) <= {1, 2, 3, 4}

        client.register_plugin(DieMidway())
        np.testing.assert_array_equal(finish(start_fit(client, data)), undisturbed)
    assert grave.exists()
    np.testing.assert_allclose(undisturbed, example["TRUTH"], atol=0.1)
