"""The CUDA back end. Programs run over the simulated grid, and on a GPU where there is one."""

import copy
import pickle
import re
import runpy
import shutil
import subprocess
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

import numstage as ns
from numstage import ops
from numstage.codegen import grid, llvm, math
from numstage.codegen.math import table
from numstage.cuda import drivers, steps
from numstage.graph import INT, Builder, Facts, Graph, Param, Region, Type, building, emit
from numstage.rewrite import Aliases

BENCHMARKS = Path(__file__).parents[1] / "benchmarks"
runner = SimpleNamespace(**runpy.run_path(str(BENCHMARKS / "run.py")))
SIMULATED = "simulated-cuda"
needs_gpu = pytest.mark.skipif("cuda" not in ns.devices(), reason="no GPU")
on_each_device = pytest.mark.parametrize(
    "device", [SIMULATED, pytest.param("cuda", marks=needs_gpu)]
)
rng = np.random.default_rng(0)


@pytest.fixture(autouse=True)
def launched(monkeypatch, tmp_path):
    """The kernels that a test launches. Afterwards `ptxas`, if it is here, must accept each."""
    kernels, run = {}, steps.Launch.run

    def recorded(launch, *operands):
        kernels[launch.kernel.text] = launch.kernel
        run(launch, *operands)

    monkeypatch.setattr(steps.Launch, "run", recorded)
    yield kernels
    for kernel in kernels.values():
        ptx = kernel.ptx()
        # Without a rounding mode, ptxas would be free to contract the user's arithmetic.
        assert not re.search(
            r"\b(mul|add|sub)\.f(32|64)|\.approx|\.ftz|\.extern", ptx.replace("atom.global.add", "")
        )
        if shutil.which("ptxas"):
            (tmp_path / "k.ptx").write_text(ptx)
            subprocess.run(["ptxas", "-arch=sm_90", "-O1", "k.ptx"], cwd=tmp_path, check=True)


def same(f, *args, device, plain=None):
    ours, theirs = copy.deepcopy(args), copy.deepcopy(args)
    with np.errstate(all="ignore"):
        runner.check_values("result", ns.jit(f, device=device)(*ours), (plain or f)(*theirs))
    runner.check_values("argument", ours, theirs)


def diffuse(u, steps):
    for _ in range(steps):
        u[1:-1] += 0.25 * (u[2:] - 2 * u[1:-1] + u[:-2])
    return np.tanh(u).sum()


def bounded(u, steps):
    new = np.empty_like(u)
    for t in range(steps):
        new[1:-1] = 0.5 * (u[2:] + u[:-2])
        new[0], new[-1] = 2 * u[1] - u[2], t
        new /= np.abs(new).max() + 1
        u, new = new, u
    return u


def reductions(x, _):
    y = x.reshape(30, -1)
    return x.sum(), y.max(axis=0), y.mean(axis=1), y[:, 1:].sum(), (x > 0).sum(), y.argmin(axis=1)


def gathers(x, n):
    at = (np.arange(len(x)) * n) % 37 - 5
    totals, last = np.zeros(50), np.zeros(50)
    np.add.at(totals, at, x)
    last[at] = x
    return x[at], totals, last, np.bincount(at + 5)


def own_loops(x, n):
    counts, out = np.zeros(8, np.int64), np.empty((len(x), 2))
    for i in range(len(x)):
        z, k = x[i], 0
        while k < n and abs(z) < 4:
            z, k = z * z + x[i], k + 1
        out[i, 0], out[i, 1] = z, k
    for i in range(len(x)):
        counts[int(abs(x[i]) * 100) % 8] += 1
    return out, counts


def temporaries(x, _):
    y, out = x.reshape(30, -1), np.empty(30)
    for i in range(30):
        row = y[i].copy()
        row[1:] += row[:-1]
        out[i] = (row * row[::-1]).sum()
    return out


def to_and_fro(x, n):
    y = x * 2
    for _ in range(n):
        y = np.cumsum(y) / len(y) + np.sort(y)
        if y.sum() > 0:
            y[::2] = -y[::2]
    return y, y[::-3], np.linalg.solve(np.eye(30) + y[:900].reshape(30, 30) / 99, y[:30])


def products(x, n):
    a = x.reshape(30, -1)
    return np.tanh(a @ a.T) @ a[:, :n], a.T @ a[:, 0], a.astype("f4") @ a.T.astype("f4")


def listed(x, n):
    history = []
    for k in range(n):
        history.append(np.sin(x * k))
    return np.stack(history), history[n // 2][3], history


def kinds(x, n):
    z, small = x * (1 + 2j), (x * 20).astype(np.int8)
    table = np.array([1.5, 2.5, 4.0])
    return z * z / np.complex64(n + 1j), small // np.int8(3), table[small % 3], (x > 0) ^ (n > 2)


def remainders(x, _):
    large = np.concatenate([x * 1e200, [np.inf, 1.0, 5.0, np.nan]])
    return np.fmod(large, 3.7), x % np.inf, x % 0.0, np.cos(x / 0), np.nextafter(x, 0)


def halves(x, n):
    if n == 0:
        x *= 2
        return 0.0
    total = 0.0
    for i in range(n // 2):
        total += halves(x, n // 4) + x[i]
    return total


def recursive(x, n):
    mean = x.mean()

    def shifted(k):
        if k == 0:
            return (x - mean).max()
        return shifted(k - 1) + (x * mean).sum()

    return halves(x, n + 1), shifted(n)


def unbound(x, n):
    if n > 9:
        y = x * 2
    out = np.zeros(len(x))
    for i in range(len(x)):
        out[i] = y[i] + y[::-1][i] + y[1:].sum() if n > 9 else x[i]
    return out


def never_made(x, n):
    out = np.zeros(len(x))
    for i in range(len(x)):
        if x[i] > 50:
            w = np.full((-n, -n), x[i])
            w[1:] += w[:-1]
            out[i] = w.sum()
    return out


def equal_tables(x, n):
    at = (x > 0) * 1
    y = np.sort(np.array([1.0, 2.0])[at])
    for _ in range(n):
        y = np.sort(y + np.array([1.0, 2.0])[at[::-1]])
    return y * np.array([1.0, 2.0])[1 - at]


PROGRAMS = [diffuse, bounded, reductions, gathers, own_loops, temporaries, to_and_fro, products]
PROGRAMS += [listed, kinds, remainders, recursive, unbound, never_made, equal_tables]


@on_each_device
@pytest.mark.parametrize("f", PROGRAMS)
def test_numpys_answer(f, device, launched):
    same(f, rng.normal(size=3000), 7, device=device)
    assert launched


@on_each_device
@pytest.mark.parametrize("path", sorted(BENCHMARKS.glob("programs/*.py")), ids=lambda x: x.stem)
def test_workloads(path, device):
    program = runner.load(path)
    f = ns.grad(program.run, program.GRAD) if hasattr(program, "GRAD") else None
    same(f or program.run, *program.inputs("small"), device=device, plain=f)


@on_each_device
def test_a_long_sum_is_as_accurate_as_numpys(device):
    x = np.full(3_000_001, 0.1, np.float32)
    assert ns.jit(lambda x: x.sum(), device=device)(x) == pytest.approx(x.astype(float).sum(), 1e-6)


@on_each_device
def test_one_staging_serves_any_size_and_layout(device):
    fast = ns.jit(diffuse, device=device)
    for u in (rng.normal(size=n) for n in (0, 2, 257, 1000)):
        assert fast(u.copy(), 3) == pytest.approx(diffuse(u, 3))
    whole = rng.normal(size=(100, 3))
    expected = whole.copy()
    fast(whole[::-1, 1], 3), diffuse(expected[::-1, 1], 3)
    np.testing.assert_array_equal(whole, expected)


@on_each_device
def test_arguments_that_overlap(device):
    def shift(a, b):
        a[:] = a + 2 * b

    x = rng.normal(size=101)
    expected = x.copy()
    ns.jit(shift, device=device)(x[1:], x[:-1]), shift(expected[1:], expected[:-1])
    np.testing.assert_array_equal(x, expected)


@on_each_device
def test_the_first_bad_index_is_reported_and_earlier_writes_are_kept(device):
    def pick(x, at):
        x *= 2
        out = np.empty(len(at))
        for i in range(len(at)):
            out[i] = x[at[i]]
        return out

    x, at = np.ones(100), np.zeros(1000, int)
    at[[400, 900]] = -(2**50), 100
    with pytest.raises(IndexError, match=f"index {-(2**50)} .* size 100") as caught:
        ns.jit(pick, device=device)(x, at)
    assert (x == 2).all()
    assert "x[at[i]]" in str(caught.traceback[-1].statement)


@on_each_device
def test_an_error_stops_a_later_trip_that_would_never_end(device, launched):
    def follow(links, starts):
        ends = np.zeros(len(starts), int)
        for i in range(len(starts)):
            at = starts[i]
            while links[at] != 0:
                at = links[at]
            ends[i] = at
        return ends

    with pytest.raises(IndexError, match="index 9 "):
        ns.jit(follow, device=device)(np.array([0, 1]), np.array([0, 9] + [1] * 98))
    assert any("ld.volatile" in kernel.ptx() for kernel in launched.values())


@on_each_device
def test_a_huge_angle_is_refused(device):
    with pytest.raises(ns.StagingError, match="angle"):
        ns.jit(lambda x: np.sin(x), device=device)(np.full(100, 1e300))


@on_each_device
def test_python_sees_what_the_device_wrote(device, capsys):
    def f(x, box):
        box.y = y = x + 1
        y *= 3
        print(y[:2])
        y += 1

    box = SimpleNamespace()
    ns.jit(f, device=device)(np.zeros(50), box)
    assert (box.y == 4).all() and capsys.readouterr().out == "[3. 3.]\n"


class Field:
    def __init__(self):
        self.u = np.ones(50)

    def __repr__(self):
        return str(self.u[-1])


@on_each_device
def test_a_method_that_python_calls_sees_what_the_device_wrote(device, capsys):
    def f(field, n):
        u = field.u
        for _ in range(n):
            u += 1
            print(field)

    fast = ns.jit(f, device=device)
    fast(Field(), 2)
    assert capsys.readouterr().out == "2.0\n3.0\n"
    assert any(x.in_loop for x in fast.report(Field(), 2).transfers)


@on_each_device
def test_atomic_sums_keep_subnormals(device, launched):
    def tally(at, x):
        totals = np.zeros(3, np.float32)
        np.add.at(totals, at, x)
        return totals

    at = np.arange(300) % 3
    x = np.array([1e-42, 0, 0.5], np.float32)[at]
    np.testing.assert_array_equal(ns.jit(tally, device=device)(at, x), tally(at, x))
    assert any(".cas." in kernel.ptx() for kernel in launched.values())


@on_each_device
def test_more_operands_than_a_kernel_may_have_parameters(device, launched, monkeypatch):
    monkeypatch.setattr(grid, "_MOST_PARAMETERS", 4)
    same(lambda x, y: x[::2] * y[1::2] - 17, np.arange(90.0), np.arange(90.0), device=device)
    assert any(kernel.has_words_in_memory for kernel in launched.values())


@on_each_device
def test_more_trips_than_a_grid_has_threads(device):
    def tally(start, stop):
        counts = np.zeros(7, np.int64)
        for i in range(start, stop):
            counts[i % 7] += 1
        return counts

    fast = ns.jit(tally, device=device)
    assert not fast(2**63 - 1, -5).any()
    for bounds in ((0, 2**40 + 5), (-(2**62) - 9, 2**62)):
        with pytest.raises(ns.StagingError, match="too many"):
            fast(*bounds)


@pytest.mark.parametrize("f", [diffuse, bounded])
def test_arrays_stay_put_during_a_loop(f, monkeypatch):
    report = ns.jit(f, device="cuda").report(np.ones(10**6), 50)
    assert {kernel.device for kernel in report.kernels} == {"cuda"}
    assert {x.to for x in report.transfers} == {"cpu", "cuda"}
    assert not any(x.in_loop for x in report.transfers) and not report.interpreted
    assert "Transfers" in repr(report) and ".entry kernel" in report.to_html()

    copies = []
    for name in ("upload", "download"):
        original = getattr(drivers.Simulator, name)
        monkeypatch.setattr(
            drivers.Simulator, name, lambda *args, f=original: copies.append(f(*args))
        )
    ns.jit(f, device=SIMULATED)(np.ones(100), 50)
    assert len(copies) <= 4


def test_a_transfer_that_a_loop_needs_is_reported():
    report = ns.jit(to_and_fro, device="cuda").report(np.ones(3000), 5)
    assert any(x.in_loop and x.bytes == 24_000 for x in report.transfers)


def test_device_arrays_pass_without_a_copy(monkeypatch):
    def step(state, rate):
        u = state["u"]
        u *= rate
        return u, u[::2] + 1

    u = drivers.SimulatedArray(np.arange(100.0))
    with monkeypatch.context() as patch:
        patch.setattr(drivers.Simulator, "upload", None)
        patch.setattr(drivers.Simulator, "download", None)
        first, second = ns.jit(step, device=SIMULATED)({"u": u}, 2.0)
    assert first is u and (u.contents == 2 * np.arange(100)).all()
    np.testing.assert_array_equal(second.contents, 4 * np.arange(50) + 1)

    def replace(state):
        state["v"] = state["u"] + 1

    state = {"u": u}
    ns.jit(replace, device=SIMULATED)(state)
    assert state["u"] is u and (state["v"].contents == u.contents + 1).all()

    def on_the_host(u):
        for i in range(1, len(u)):
            u[i] += u[i - 1]
        return np.sort(-u)

    expected = u.contents.copy()
    found = ns.jit(on_the_host, device=SIMULATED)(u)
    np.testing.assert_array_equal(found.contents, on_the_host(expected))
    np.testing.assert_array_equal(u.contents, expected)


def test_a_result_is_not_mistaken_for_a_buffer_that_has_been_freed():
    def f(state, n):
        total = (state["u"] * 2)[::-1].cumsum()[n]
        rows = []
        for k in range(n):
            rows.append(np.random.default_rng(k).random(1000))
        state["v"] = np.sort(np.full(1000, 1.0).cumsum())
        return total, rows

    u = np.arange(1000.0)
    ours, theirs = {"u": drivers.SimulatedArray(u)}, {"u": u}
    _, rows = ns.jit(f, device=SIMULATED)(ours, 3)
    np.testing.assert_array_equal([x.contents for x in rows], f(theirs, 3)[1])
    np.testing.assert_array_equal(ours["v"].contents, theirs["v"])


def test_each_argument_keeps_its_side_and_its_protection():
    def add(pair):
        pair[1][:] += pair[0]
        return pair[1]

    fixed, y = np.ones(50), np.ones(50)
    fixed.flags.writeable = False
    fast, pair = ns.jit(add, device=SIMULATED), [drivers.SimulatedArray(fixed), y]
    assert fast(pair) is pair[1] is y and (y == 2).all()
    with pytest.raises(ValueError, match="read-only"):
        fast(pair[::-1])


@needs_gpu
@pytest.mark.parametrize("library", ["cupy", "torch"])
def test_real_device_arrays_come_back_as_their_kind(library):
    module = pytest.importorskip(library)
    if library == "torch" and not module.cuda.is_available():
        pytest.skip("this build of PyTorch has no CUDA")
    u = module.ones(
        1000, dtype=module.float64, **({"device": "cuda"} if library == "torch" else {})
    )
    result = ns.jit(bounded, device="cuda")(u, 3)
    assert type(result) is type(u)
    np.testing.assert_allclose(result.tolist(), bounded(np.ones(1000), 3))


@pytest.mark.skipif("cuda" in ns.devices(), reason="there is a GPU")
def test_a_missing_gpu_is_an_error():
    assert ns.devices() == ["cpu"]
    with pytest.raises(RuntimeError, match='device="cuda" needs'):
        ns.jit(diffuse, device="cuda")(np.ones(5), 1)


def test_a_function_for_the_gpu_never_runs_on_the_cpu_unasked():
    inner = ns.jit(diffuse, device=SIMULATED)
    with pytest.raises(ns.StagingError, match="compiled for the CPU"):
        ns.grad(inner)(np.ones(50), 2)
    found = ns.jit(ns.grad(inner), device=SIMULATED)(np.arange(50.0) / 50, 2)
    np.testing.assert_allclose(found, ns.grad(diffuse)(np.arange(50.0) / 50, 2))
    with pytest.raises(ValueError, match="'cuda' meant"):
        ns.jit(diffuse, device="cude")
    assert pickle.loads(pickle.dumps(inner)).device == SIMULATED


def test_every_math_function_that_a_kernel_may_use_becomes_ptx(launched):
    math.supports("", ())  # which loads the whole table
    loops = [loop for loop in table.LOOPS if grid.has_function(*loop)]
    assert {"exp", "log", "tanh", "sin", "power", "erf", "remainder"} <= {name for name, _ in loops}
    arrays = {dtype: Param(Type(dtype, (len(loops) + 3,), True)) for dtype in table.EVERY}
    graph = Graph(Region([Param(Type(INT)), Param(Type(INT)), *arrays.values()]), Facts())
    scratch = llvm.Module().function("scratch", None)
    with building(Builder(graph.facts)) as builder, builder.inside(graph.body):
        for k, (name, dtypes) in enumerate(loops):
            result = math.apply(name, *(scratch.constant(1, dtype) for dtype in dtypes)).dtype
            inputs = (emit(ops.Load(arrays[x], (k + j,))) for j, x in enumerate(dtypes))
            emit(ops.Store(arrays[result], (k,), ops.apply(name, *inputs, result=result)))
    launched["all"] = grid.GridKernel(graph, Aliases(graph))
