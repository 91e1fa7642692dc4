"""Time and check the workloads under NumPy, Numba, JAX and numstage. See README.md."""

import argparse
import contextlib
import copy
import fcntl
import importlib.util
import json
import os
import pickle
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from statistics import geometric_mean, median
from time import perf_counter
from types import ModuleType
from typing import Any, NamedTuple

import numpy as np

ENGINES = ("numpy", "numba", "jax", "numstage")
SIZES = ("small", "large")
# Imported before the clock starts, so that first-call times leave imports out.
PRELOAD = {"numba": ("scipy.linalg",), "jax": ("jax.scipy.linalg", "jax.scipy.special")}
WORKER_ENV = {
    "NUMSTAGE_CACHE": "off",
    "JAX_ENABLE_COMPILATION_CACHE": "0",
    "JAX_ENABLE_X64": "1",
    "JAX_PLATFORMS": "cpu",
}
VALUE_TOLERANCE = {"float32": 1e-4, "float64": 1e-8, "complex128": 1e-8}
GRADIENT_TOLERANCE = {"float32": 1e-3, "float64": 1e-5}
DIFFERENCE_STEP = 1e-6
WARM_UP_S, SAMPLE_S, MEASURE_S, TIMEOUT_S = 0.15, 0.002, 0.4, 300

Function = Callable[..., Any]
Cell = dict[str, Any]  # "status", and when that is "ok": "steady", "first", "variant", "variants"
Cells = dict[str, Cell]  # by size or by engine


class Reference(NamedTuple):
    """What plain NumPy says about one workload at one size."""

    result: Any
    args_after: tuple[Any, ...]
    slopes: list[tuple[np.ndarray, float]]  # (direction, derivative) per differentiated array
    slope_noise: float  # rounding error of those derivatives


class Row(NamedTuple):
    name: str
    size: str
    gradient: bool
    cells: Cells


def load(path: Path) -> ModuleType:
    spec = importlib.util.spec_from_file_location(path.stem, path)
    assert spec and spec.loader
    module = sys.modules[path.stem] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def tree_map(fn: Function, tree: Any) -> Any:
    if isinstance(tree, dict):
        return {key: tree_map(fn, tree[key]) for key in sorted(tree)}
    if isinstance(tree, (list, tuple)):
        return tuple(tree_map(fn, item) for item in tree)
    return fn(tree)


def leaves(tree: Any) -> list[Any]:
    found: list[Any] = []
    tree_map(found.append, tree)
    return found


# Checking


def reference(workload: ModuleType, size: str) -> Reference:
    args = workload.inputs(size)
    result = workload.run(*args)
    slopes, noise = [], 0.0
    h = getattr(workload, "DIFFERENCE_STEP", DIFFERENCE_STEP)
    rng = np.random.default_rng(0)
    for argnum in getattr(workload, "GRAD", ()):
        for index, leaf in enumerate(leaves(workload.inputs(size)[argnum])):
            shape, scale = np.shape(leaf), np.mean(np.abs(leaf)) or 1.0
            direction = scale * rng.choice([-1, 1], shape) * rng.uniform(0.5, 1.5, shape)
            up, down = (shifted_run(workload, size, argnum, index, s * direction) for s in (h, -h))
            slopes.append((direction, (up - down) / (2 * h)))
            noise = 1e-13 * abs(up) / h
    return Reference(result, args, slopes, noise)


def shifted_run(workload: ModuleType, size: str, argnum: int, index: int, step: Any) -> float:
    """Plain `run` in float64, with `step` added to one array of one argument."""

    def widen(x: Any) -> Any:
        return x.astype(np.float64) if getattr(x, "dtype", None) == np.float32 else x

    args = list(tree_map(widen, workload.inputs(size)))
    values = leaves(args[argnum])
    values[index] = values[index] + step
    args[argnum] = tree_map(lambda _: values.pop(0), args[argnum])
    return float(workload.run(*args))


def paired(what: str, got: Any, want: Any) -> Iterator[tuple[str, np.ndarray, np.ndarray]]:
    """The arrays of two trees side by side, once structure, shapes and dtypes agree."""
    got, want = tree_map(np.asarray, got), tree_map(np.asarray, want)
    types = [tree_map(lambda x: f"{x.dtype}{list(x.shape)}", tree) for tree in (got, want)]
    if types[0] != types[1]:
        raise AssertionError(f"{what} is {types[0]}, expected {types[1]}")
    for index, (g, w) in enumerate(zip(leaves(got), leaves(want), strict=True)):
        yield f"{what} {index}", g, w


def check_values(what: str, got: Any, want: Any, outliers: float = 0.0) -> None:
    for label, g, w in paired(what, got, want):
        tolerance = VALUE_TOLERANCE.get(w.dtype.name, 0.0)
        typical = float(np.mean(np.abs(np.nan_to_num(w, posinf=0, neginf=0))))
        close = np.isclose(g, w, rtol=tolerance, atol=tolerance * typical, equal_nan=True)
        if np.mean(~close) > outliers:
            raise AssertionError(f"{label} differs in {np.sum(~close)} of {w.size} elements")


def check_gradient(got: Any, primals: tuple[Any, ...], want: Reference) -> None:
    pairs = paired("gradient", got, primals)
    for (label, g, _), (direction, slope) in zip(pairs, want.slopes, strict=True):
        terms = g * direction
        allowed = GRADIENT_TOLERANCE[g.dtype.name] * np.linalg.norm(terms) + want.slope_noise
        if not abs(terms.sum() - slope) <= allowed < np.inf:
            raise AssertionError(f"{label} has slope {terms.sum():.8g}, expected {slope:.8g}")


# Timing, in a worker process


def build(workload: ModuleType, engine: str) -> dict[str, Function]:
    """The engine's variants of the workload by name; none if it cannot run it."""
    if engine == "numpy":
        port = workload.run
    elif engine == "numstage":
        ns = sys.modules["numstage"]
        argnums = getattr(workload, "GRAD", None)
        port = ns.jit(ns.grad(workload.run, argnums=argnums) if argnums else workload.run)
    else:
        port = getattr(workload, f"{engine}_version")()
    return {"": port} if callable(port) else port or {}


def blocking(fn: Function) -> Function:
    """Wait for a JAX call. Its outputs become ready together, so one of them is enough."""

    def call(*args: Any) -> Any:
        result = leaf = fn(*args)
        while isinstance(leaf, (tuple, dict)):
            leaf = leaf[0] if isinstance(leaf, tuple) else next(iter(leaf.values()))
        leaf.block_until_ready()
        return result

    return call


def measure(workload: ModuleType, engine: str, fn: Function, size: str, want: Reference) -> Cell:
    pristine = workload.inputs(size)
    args = copy.deepcopy(pristine)
    argnums = getattr(workload, "GRAD", None) if engine != "numpy" else None
    if engine == "jax":  # Python ints stay on the host: the ports treat them as static
        jax = sys.modules["jax"]
        args = tree_map(lambda x: x if isinstance(x, int) else jax.device_put(x), args)
        fn, args, mutated = blocking(fn), jax.block_until_ready(args), []
    else:
        triples = zip(leaves(args), leaves(pristine), leaves(want.args_after), strict=True)
        mutated = [(x, a) for x, a, b in triples if not np.array_equal(a, b, equal_nan=True)]

    def checked_call() -> float:
        for x, old in mutated:
            np.copyto(x, old)
        start = perf_counter()
        result = fn(*args)
        elapsed = perf_counter() - start
        if argnums:
            check_gradient(result, tuple(pristine[i] for i in argnums), want)
        else:
            check_values("result", result, want.result, getattr(workload, "OUTLIERS", 0.0))
        if engine != "jax":
            check_values("argument", args, want.args_after)
        return elapsed

    def sample(calls: int) -> float:
        rounds, batch = (calls, 1) if mutated else (1, calls)
        total = 0.0
        for _ in range(rounds):
            for x, old in mutated:
                np.copyto(x, old)
            start = perf_counter()
            for _ in range(batch):
                fn(*args)
            total += perf_counter() - start
        return total / calls

    def samples(calls: int, at_least: int, seconds: float) -> list[float]:
        times: list[float] = []
        deadline = perf_counter() + seconds
        while len(times) < at_least or perf_counter() < deadline:
            times.append(sample(calls))
        return times

    first = checked_call()
    if engine == "numpy" and first > MEASURE_S:  # interpreter-bound: nothing to warm up
        return {"first": first, "steady": median([first, sample(1), checked_call()])}
    calls = max(1, round(SAMPLE_S / min(samples(1, 1, WARM_UP_S))))
    steady = median(samples(calls, 5, MEASURE_S))
    checked_call()
    return {"first": first, "steady": steady}


def worker(path: Path, engine: str, wants: dict[str, Reference]) -> Cells:
    for module in (engine, *PRELOAD.get(engine, ())):
        importlib.import_module(module)
    if engine == "jax":  # handing a short call to another thread can double its time
        sys.modules["jax"].config.update("jax_cpu_enable_async_dispatch", False)
    workload = load(path)
    start = perf_counter()
    variants = build(workload, engine)
    setup = perf_counter() - start
    if not variants:
        return {size: {"status": "n/a"} for size in wants}
    cells: Cells = {}
    for size, want in wants.items():
        try:
            found = {key: measure(workload, engine, fn, size, want) for key, fn in variants.items()}
        except Exception as error:
            wrong = isinstance(error, AssertionError)
            cells[size] = {"status": "WRONG" if wrong else "FAILED", "detail": repr(error)[:500]}
            continue
        best = min(found, key=lambda key: found[key]["steady"])
        first = next(iter(found.values()))["first"] + (0.0 if cells else setup)
        times = {"steady": found[best]["steady"], "first": first}
        cells[size] = {"status": "ok", **times, "variant": best, "variants": found}
    return cells


# Driving and reporting


@contextlib.contextmanager
def locked(path: Path | None) -> Iterator[None]:
    with open(path or os.devnull, "a") as file:
        if path:
            time.sleep(0.1)  # let other waiters in
            fcntl.flock(file, fcntl.LOCK_EX)
        yield


def spawn(path: Path, engine: str, wants: dict[str, Reference], lock: Path | None) -> Cells:
    if importlib.util.find_spec(engine) is None:
        return {size: {"status": "missing"} for size in wants}
    try:
        with locked(lock):
            done = subprocess.run(
                [sys.executable, __file__, "--worker"],
                input=pickle.dumps((path, engine, wants)),
                env=os.environ | WORKER_ENV,
                capture_output=True,
                timeout=TIMEOUT_S,
            )
        if done.returncode == 0:
            return dict(json.loads(done.stdout.splitlines()[-1]))
        detail = f"exit {done.returncode}: {done.stderr.decode(errors='replace')[-500:]}"
    except subprocess.TimeoutExpired:
        detail = f"no result after {TIMEOUT_S} s"
    return {size: {"status": "FAILED", "detail": detail} for size in wants}


def show_time(seconds: float) -> str:
    unit, scale = ("us", 1e6) if seconds < 1e-3 else ("ms", 1e3) if seconds < 1 else ("s", 1)
    return f"{float(f'{seconds * scale:.3g}'):g} {unit}"


def rival_times(row: Row) -> dict[str, float]:
    excluded = ("numstage", "numpy") if row.gradient else ("numstage",)
    return {e: c["steady"] for e, c in row.cells.items() if e not in excluded and "steady" in c}


def speed_ups(rows: list[Row], rival: str) -> dict[str, float]:
    """numstage's speed-up over `rival` (an engine, or "best") in each row where both ran."""
    found = {}
    for row in rows:
        times, ours = rival_times(row), row.cells.get("numstage", {}).get("steady")
        theirs = min(times.values(), default=None) if rival == "best" else times.get(rival)
        if ours and theirs:
            found[f"{row.name}/{row.size}"] = theirs / ours
    return found


def print_line(columns: list[str]) -> None:
    name, size, *times, best = columns
    print("|", " | ".join([f"{name:18}", f"{size:5}", *(f"{t:>14}" for t in times), best]), "|")


def print_row(row: Row) -> None:
    steady, first = [], []
    for engine, cell in row.cells.items():
        note = " (fwd)" if row.gradient and engine == "numpy" else ""
        steady.append(show_time(cell["steady"]) + note if "steady" in cell else cell["status"])
        if engine != "numpy":
            first.append(show_time(cell["first"]) if "first" in cell else "-")
    times = rival_times(row)
    best = min(times, key=times.__getitem__, default=None)
    rival = f"{best} {row.cells[best]['variant']}".strip() if best else "-"
    gain = "".join(f"{x:.2f}x" for x in speed_ups([row], "best").values()) or "-"
    print_line([row.name, row.size, *steady, *first, gain, rival])
    sys.stdout.flush()


def print_summary(rows: list[Row], engines: list[str]) -> None:
    print("\n(fwd): plain NumPy runs the function only, not its gradient, and is no rival there.")
    for row in rows:
        for engine, cell in row.cells.items():
            if "detail" in cell:
                print(f"{cell['status']}: {row.name}/{row.size} on {engine}: {cell['detail']}")
    for rival in [*(e for e in engines if e != "numstage"), "best"]:
        gains = speed_ups(rows, rival)
        mean = f"{geometric_mean(gains.values()):.2f}x" if gains else "-"
        print(f"geomean speed-up of numstage over {rival}: {mean} ({len(gains)}/{len(rows)} rows)")
    gains = speed_ups(rows, "best")
    worst = min(gains, key=gains.__getitem__, default=None)
    print("worst row against the best rival:", f"{worst} {gains[worst]:.2f}x" if worst else "-")
    cold = [row.cells for row in rows if row.size == rows[0].size]
    for engine in (e for e in engines if e != "numpy"):
        firsts = [cells[engine]["first"] for cells in cold if "first" in cells[engine]]
        print(f"median first call of {engine}:", show_time(median(firsts)) if firsts else "-")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help="workloads (default: all)")
    parser.add_argument("--dir", type=Path, default=Path(__file__).parent / "programs")
    parser.add_argument("--engines", default=",".join(ENGINES))
    parser.add_argument("--sizes", default=",".join(SIZES))
    parser.add_argument("--kind", choices=("forward", "gradient"))
    parser.add_argument("--lock", type=Path, help="hold flock(2) on this file while measuring")
    parser.add_argument("--json", type=Path, help="write every measurement to this file")
    options = parser.parse_args()
    engines, sizes = options.engines.split(","), options.sizes.split(",")
    paths = {p.stem: p for p in sorted(options.dir.glob("*.py"))}
    for given, known in ((engines, ENGINES), (sizes, SIZES), (options.names, paths)):
        if unknown := sorted(set(given) - set(known)):
            parser.error(f"unknown: {', '.join(unknown)} (choose from {', '.join(known)})")
    workloads = [load(paths[name]) for name in options.names or paths]
    if options.kind:
        workloads = [w for w in workloads if hasattr(w, "GRAD") == (options.kind == "gradient")]
    if not workloads:
        parser.error("no workloads selected")

    firsts = [f"first {engine}" for engine in engines if engine != "numpy"]
    header = ["workload", "size", *engines, *firsts, "speed-up", "best rival"]
    print_line(header)
    print_line(["---"] * len(header))
    rows = []
    for workload in sorted(workloads, key=lambda w: hasattr(w, "GRAD")):
        name = workload.__name__
        with locked(options.lock):
            wants = {size: reference(workload, size) for size in sizes}
        found = {engine: spawn(paths[name], engine, wants, options.lock) for engine in engines}
        for size in sizes:
            cells = {engine: found[engine][size] for engine in engines}
            rows.append(Row(name, size, hasattr(workload, "GRAD"), cells))
            print_row(rows[-1])
    print_summary(rows, engines)
    if options.json:
        options.json.write_text(json.dumps([row._asdict() for row in rows], indent=1) + "\n")
    return int(any("detail" in cell for row in rows for cell in row.cells.values()))


if __name__ == "__main__":
    if sys.argv[1:] == ["--worker"]:
        print("\n" + json.dumps(worker(*pickle.load(sys.stdin.buffer))))
    else:
        sys.exit(main())
