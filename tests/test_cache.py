"""The disk cache gives the answer that compiling would, whatever has happened to its folder."""

import os
import resource
import runpy
import signal
import subprocess
import sys
import threading
import traceback

import numpy as np
import pytest
import scipy.special

import numstage as ns
from numstage import disk, pipeline
from numstage.codegen import machine

X = np.linspace(1, 2, 30)
SCRIPT = """
import numpy as np, numstage as ns
def f(x, order):
    total = 0.0
    for i in order:
        total += x[i]
    return total + np.sort(x)[0]
fast = ns.jit(f)
print(fast(np.arange(30.0), np.arange(20)), fast.stats.compilations)
"""


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("NUMSTAGE_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.fixture
def passes(monkeypatch):
    """Has an item for each time that the graph passes have run."""
    runs, optimise = [], pipeline.optimise
    monkeypatch.setattr(pipeline, "optimise", lambda *a, **k: runs.append(optimise(*a, **k)))
    return runs


def files(folder):
    return [path for path in folder.rglob("*") if path.is_file()]


def start(tmp_path, before=""):
    script = tmp_path / f"script{len(list(tmp_path.iterdir()))}.py"
    script.write_text(before + SCRIPT)
    return subprocess.Popen([sys.executable, script], stdout=subprocess.PIPE, text=True)


def output(process):
    return process.communicate()[0].split()


def compilations(function, *args):
    fast = ns.jit(function)
    np.testing.assert_allclose(fast(*args), function(*args), rtol=1e-12)
    assert fast.stats.compilations + fast.stats.disk_hits == 1
    return fast.stats.compilations


def double(x):
    return x * 2


def foreign(x):
    print("sum", x.sum())
    solved = np.linalg.solve(np.diag(x) + 1, np.sort(x)) * np.array([0.5, 2.0] * 15)
    return solved + scipy.special.j0(x) + np.i0(x)


def test_a_hit_runs_no_pass_and_finds_its_routines_constants_and_callbacks(passes, capsys):
    assert [compilations(foreign, X), compilations(foreign, X[::-1].copy())] == [1, 0]
    assert len(passes) == 1
    assert capsys.readouterr().out.count("sum") == 4


def test_a_gradient_finds_what_its_passes_brought_in(passes):
    def loss(x):
        return np.linalg.solve(np.diag(x) + 1, x).sum()

    first, second = ns.grad(loss), ns.grad(loss)
    np.testing.assert_array_equal(first(X), second(X))
    assert (second.stats.disk_hits, len(passes)) == (1, 1)


def test_a_hit_serves_other_long_sizes_but_not_other_short_ones():
    assert [compilations(double, np.ones(n)) for n in (30, 40, 3, 4, 3)] == [1, 0, 1, 1, 0]


def test_code_that_rests_on_a_guess_of_its_passes_serves_every_call_that_fits(passes):
    def ends(x, at):
        return x[(at * 3 + 3) // 3 - 1] * 2

    x, at, nothing = np.arange(50.0), np.arange(40), np.arange(0)
    for first in (50, 45):
        fast = ns.jit(ends)
        assert (fast(x[:first], at) == 2 * at).all()
        assert fast(x[:0], nothing).shape == (0,)
    assert len(passes) == 2


def test_what_cannot_be_found_again_is_found_by_its_text(passes):
    def flat(x):
        x[0, 0] = 1
        return x.reshape(-1)  # A pass adds a callback, to ask NumPy whether this is a view.

    assert [compilations(flat, np.ones((40, 40))[:, :20]) for _ in range(2)] == [1, 0]


@pytest.mark.parametrize(
    "pair",
    [
        (lambda x: x * 0.0, lambda x: x * -0.0),
        (lambda x: x[1:], lambda x: x[:-1]),
        (lambda x: x[1:] - x[:-1], lambda x: x[:-1] - x[1:]),
        (lambda x: x.astype(np.float32), lambda x: x.astype(np.int32)),
        (lambda x: x[[0, 1, 2]], lambda x: x[[0, 1, 3]]),
        (lambda x: scipy.special.j0(x), lambda x: scipy.special.j1(x)),
        (lambda x: np.kaiser(len(x), 2.0), lambda x: np.kaiser(len(x), 3.0)),
    ],
)
def test_functions_that_differ_a_little_get_their_own_answers(pair):
    for function in pair * 2:
        assert ns.jit(function)(X).tobytes() == function(X).tobytes()


def test_an_error_points_at_the_line_as_it_is_now(tmp_path, passes):
    for blank_lines in (0, 3):
        script = tmp_path / f"moved{blank_lines}.py"
        script.write_text("\n" * blank_lines + "def pick(x, at):\n    return x[at[0]]\n")
        with pytest.raises(IndexError, match="99") as caught:
            ns.jit(runpy.run_path(script)["pick"])(X, np.array([99]))
        frame = traceback.extract_tb(caught.tb)[-1]
        assert (frame.filename, frame.lineno) == (str(script), blank_lines + 2)
    assert len(passes) == 1


@pytest.mark.parametrize(
    ("owner", "name", "value"),
    [(disk, "_SOURCE", b"edited"), (machine.llvm, "llvm_version_info", (99, 0, 0))],
)
def test_another_compiler_has_its_own_entries(monkeypatch, owner, name, value):
    compilations(double, X)
    with monkeypatch.context() as patch:
        patch.setattr(owner, name, value)
        machine.target.cache_clear()
        assert compilations(double, X) == 1
    machine.target.cache_clear()


@pytest.mark.parametrize(
    "damage",
    [
        lambda old, other: b"",
        lambda old, other: old[:-1],
        lambda old, other: old[:40] + bytes([old[40] ^ 1]) + old[41:],
        lambda old, other: other,
    ],
    ids=["emptied", "cut short", "one bit", "swapped"],
)
def test_damage_is_noticed_and_repaired(folder, damage):
    compilations(double, X)
    entries = {path: path.read_bytes() for path in files(folder)}
    contents = list(entries.values())
    for (path, old), other in zip(entries.items(), contents[1:] + contents[:1]):
        path.write_bytes(damage(old, other))
    assert [compilations(double, X), compilations(double, X)] == [1, 0]


def test_entries_are_private(folder):
    compilations(double, X)
    assert not any(path.stat().st_mode & 0o077 for path in (folder, *folder.rglob("*")))


@pytest.mark.parametrize("mode", [0o770, 0o707])
def test_a_folder_that_others_can_write_is_neither_read_nor_written(folder, mode):
    compilations(double, X)
    folder.chmod(mode)
    before = files(folder)
    assert [compilations(double, X), compilations(np.negative, X)] == [1, 1]
    assert files(folder) == before


def test_what_another_user_owns_or_can_write_is_not_loaded(folder, monkeypatch):
    disk.save(key := disk.key("entry"), b"contents")
    with monkeypatch.context() as patch:
        patch.setattr(os, "geteuid", lambda: folder.stat().st_uid + 1)
        assert disk.load(key) is None
    assert disk.load(key) == b"contents"
    files(folder)[0].chmod(0o666)
    assert disk.load(key) is None


def test_a_folder_that_cannot_be_made_costs_only_time(folder):
    folder.write_text("a file")
    assert [compilations(double, X), compilations(double, X)] == [1, 1]


def test_a_full_disk_costs_only_time_and_leaves_no_draft(folder):
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (10, limits[1]))
    try:
        counts = [compilations(double, X), compilations(double, X)]
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert (counts, files(folder)) == ([1, 1], [])


def test_off_writes_nothing_and_the_default_is_the_users_cache(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("HOME", "XDG_CACHE_HOME"):
        monkeypatch.setenv(name, str(tmp_path))
    monkeypatch.setenv("NUMSTAGE_CACHE", "off")
    compilations(double, X)
    assert not list(tmp_path.iterdir())
    monkeypatch.delenv("NUMSTAGE_CACHE")
    assert [compilations(double, X), compilations(double, X)] == [1, 0]
    assert disk.folder().is_relative_to(tmp_path)


def test_the_size_is_bounded_and_only_our_own_files_go(folder, monkeypatch):
    monkeypatch.setattr(disk, "MOST_BYTES", 256_000)
    disk.save(favourite := disk.key("favourite"), bytes(100))
    (theirs := files(folder)[0].with_name("notes.txt")).write_text("keep")
    for number in range(600):
        disk.save(disk.key(number), bytes(900))
        assert disk.load(favourite)
    assert 128_000 < sum(path.stat().st_size for path in files(folder)) <= 256_004
    assert theirs.exists()


def test_compiling_leaves_the_stack_size_of_threads_alone():
    before = threading.stack_size(4 << 20)
    compilations(double, X)
    assert threading.stack_size(before) == 4 << 20


def test_eight_processes_fill_one_cache(tmp_path, folder):
    crowd = [start(tmp_path) for _ in range(8)]
    assert [output(process)[0] for process in crowd] == ["190.0"] * 8
    before = sorted(files(folder))
    assert output(start(tmp_path)) == ["190.0", "0"]
    assert sorted(files(folder)) == before
    assert not list(folder.rglob("*.part"))


DIE_WHILE_WRITING = """
import os, signal, sys
def watch(event, args):
    if event == "os.rename" and str(args[0]).endswith(".part"):
        if b'"imports"' in open(args[0], "rb").read():
            os.truncate(args[0], 50)
            os.kill(os.getpid(), signal.SIGKILL)
sys.addaudithook(watch)
"""


def test_a_process_killed_while_writing_leaves_a_cache_that_works(tmp_path, folder):
    victim = start(tmp_path, DIE_WHILE_WRITING)
    assert (output(victim), victim.returncode) == ([], -signal.SIGKILL)
    assert len(list(folder.rglob("*.part"))) == 1
    assert output(start(tmp_path))[0] == "190.0"
    assert output(start(tmp_path)) == ["190.0", "0"]


@pytest.mark.parametrize("setting", ["", "gc.disable()", "gc.freeze()"])
def test_importing_leaves_the_collector_as_it_was(setting):
    state = "gc.isenabled(), gc.get_freeze_count() > 1000"
    script = f"import gc\n{setting}\nbefore = {state}\nimport numstage\nassert before == ({state})"
    subprocess.run([sys.executable, "-c", script], check=True)


def test_importing_loads_only_what_every_call_needs():
    script = "import sys, numstage; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    ours = ("codegen.emitter", "report", "transforms", "autodiff.sweep", "library.fft")
    assert not {*(f"numstage.{name}" for name in ours), "numpy.random", "numpy.fft"} & set(loaded)


@pytest.mark.parametrize(
    "expression",
    [
        "np.fft.fft(x)",
        "np.square(x * 1j)",
        "np.mgrid[0:3] + x.argsort()",
        "np.random.default_rng(0).normal(size=3) + x",
    ],
)
def test_what_is_not_imported_is_loaded_by_the_first_call(expression, tmp_path):
    script = tmp_path / "first.py"
    script.write_text(
        "import numpy as np, numstage as ns\n"
        f"def f(x): return {expression}\n"
        "x = np.arange(3.0)\n"
        "assert np.allclose(ns.jit(f)(x), f(x))\n"
    )
    subprocess.run([sys.executable, script], check=True)
