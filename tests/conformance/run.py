"""Compare a JIT engine with plain CPython + NumPy on a directory of case modules.

A case module defines some of:

    CASES       [(function, make_calls)]; make_calls() returns fresh argument tuples
    SCENARIOS   [scenario]; scenario(jit) defines and calls functions, returns a list
    MAY_REFUSE  the functions and scenarios for which a clear refusal is acceptable

The undecorated function is the oracle. A case is `same` if every call agrees,
`DIFFERENT` if any call disagrees, `refused` if the engine declined some call and
agreed on the rest, and `CRASH` if the process died or hung. Warnings and exception
messages are not compared, and numstage's stated differences from Python are allowed: a
scalar's promoted type in code that branches, and an implicit error raised early. The
exit status is 0 only if every case is `same` or an allowed refusal.
"""

from __future__ import annotations

import argparse
import ast
import contextlib
import importlib.util
import inspect
import io
import multiprocessing
import sys
import textwrap
import traceback
import warnings
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from multiprocessing.connection import Connection
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np

Function = Callable[..., Any]
MakeCalls = Callable[[], list[tuple[Any, ...]]]
Verdict = tuple[str, str]  # (same | refused | DIFFERENT | CRASH, detail)

PYTHON_NUMBERS = (bool, int, float, complex)
RTOL = {16: 2e-3, 32: 1e-4, 64: 1e-10}  # by bits of the (real part of the) float type


@dataclass(frozen=True)
class Engine:
    jit: Callable[[Function], Function]
    is_refusal: Callable[[BaseException], bool]
    strict: bool  # whether Python types (float, np.float64, 0-d array, ...) must match
    promotes: bool = False  # whether a Python number may come back in a promoted type
    was_compiled: Callable[[Any], bool] = lambda f: True


@dataclass(frozen=True)
class Outcome:
    result: Any
    error: BaseException | None
    printed: str


def load_engine(name: str) -> Engine:
    if name == "python":
        return Engine(lambda f: f, lambda e: False, strict=True)
    lib = importlib.import_module(name)
    if name == "numstage":
        return Engine(
            lib.jit,
            lambda e: isinstance(e, lib.StagingError),
            strict=True,
            was_compiled=lambda f: f.stats.compilations + f.stats.disk_hits > 0,
        )
    if name == "jax":  # Anything but a run-time error is raised while tracing.
        lib.config.update("jax_enable_x64", True)
        return Engine(lib.jit, lambda e: not isinstance(e, lib.errors.JaxRuntimeError), False)

    def while_compiling(error: BaseException) -> bool:
        frames = traceback.extract_tb(error.__traceback__)
        untypable = "cannot compute fingerprint" in str(error)  # An empty list argument.
        return untypable or any(frame.name == "_compile_for_args" for frame in frames)

    return Engine(lib.njit, while_compiling, strict=False)


def load_module(path: Path) -> ModuleType:
    spec = importlib.util.spec_from_file_location(f"conformance_{path.stem}", path)
    assert spec is not None and spec.loader is not None
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def list_cases(module: ModuleType) -> dict[str, tuple[Function, MakeCalls | None]]:
    scenarios = [(scenario, None) for scenario in getattr(module, "SCENARIOS", [])]
    cases = [*getattr(module, "CASES", []), *scenarios]
    by_name = {function.__name__: (function, make_calls) for function, make_calls in cases}
    assert len(by_name) == len(cases), f"repeated case name in {module.__file__}"
    return by_name


def number_differences(want: Any, got: Any, where: str) -> Iterator[str]:
    a, b = np.asarray(want), np.asarray(got)
    has_dtypes = type(want) not in PYTHON_NUMBERS and type(got) not in PYTHON_NUMBERS
    if a.shape != b.shape:
        yield f"{where}: shape {b.shape}, expected {a.shape}"
    elif has_dtypes and a.dtype != b.dtype:
        yield f"{where}: dtype {b.dtype}, expected {a.dtype}"
    else:
        if a.dtype.kind in "fc" and b.dtype.kind in "biufc":
            rtol = RTOL[np.finfo(a.dtype).bits]
            atol = rtol * float(np.abs(a[np.isfinite(a)]).max(initial=0))
            agree = np.isclose(b, a, rtol=rtol, atol=atol, equal_nan=True)
        else:
            agree = np.asarray(a.astype(object) == b.astype(object))
        if not agree.all():
            at = tuple(np.argwhere(~agree)[0].tolist())
            yield f"{where}{list(at) or ''}: {b[at]}, expected {a[at]}"


def has_several_paths(function: Function) -> bool:
    tree = ast.parse(textwrap.dedent(inspect.getsource(function)))
    forks = (ast.If, ast.IfExp, ast.For, ast.While, ast.BoolOp, ast.comprehension)
    return any(
        isinstance(node, forks) or getattr(node, "id", "") in ("min", "max", "sum")
        for node in ast.walk(tree)
    )


def is_promotion(want: Any, got: Any) -> bool:
    if type(want) not in PYTHON_NUMBERS or not isinstance(
        got, (np.number, np.bool_, *PYTHON_NUMBERS)
    ):
        return False
    return np.result_type(want, got) == np.result_type(got)


def differences(want: Any, got: Any, where: str, engine: Engine) -> Iterator[str]:
    """Describe each way in which `got` is not `want`."""
    strict = engine.strict
    if want is got:
        return
    if engine.promotes and is_promotion(want, got):
        want = type(got)(want)
    wrong_type = f"{where}: type {type(got).__name__}, expected {type(want).__name__}"
    if isinstance(want, (np.ndarray, np.generic, *PYTHON_NUMBERS)):
        both_scalars = isinstance(want, np.generic) and isinstance(got, np.generic)
        is_number = isinstance(got, PYTHON_NUMBERS) or hasattr(got, "dtype")
        if not is_number or (strict and type(want) is not type(got) and not both_scalars):
            yield wrong_type
        else:
            yield from number_differences(want, got, where)
    elif strict and type(want) is not type(got):
        yield wrong_type
    elif isinstance(want, (tuple, list)) and isinstance(got, Sequence):
        if len(want) != len(got):
            yield f"{where}: length {len(got)}, expected {len(want)}"
        for i, (a, b) in enumerate(zip(want, got)):
            yield from differences(a, b, f"{where}[{i}]", engine)
    elif isinstance(want, dict) and isinstance(got, Mapping):
        if set(want) != set(got) or (strict and list(want) != list(got)):
            yield f"{where}: keys {list(got)}, expected {list(want)}"
        else:
            for key in want:
                yield from differences(want[key], got[key], f"{where}[{key!r}]", engine)
    elif type(want) is not type(got):
        yield wrong_type
    elif isinstance(want, np.random.Generator):
        if want.bit_generator.state != got.bit_generator.state:
            yield f"{where}: the generator is left in another state"
    elif hasattr(want, "__dict__"):
        yield from differences(vars(want), vars(got), f"vars({where})", engine)
    elif want != got:
        yield f"{where}: {got!r}, expected {want!r}"


def public_type(error: BaseException | None) -> type:
    """The exception's class, or its first public base (NumPy raises private subclasses)."""
    return next(cls for cls in type(error).__mro__ if "._" not in cls.__module__)


def describe(error: BaseException | None) -> str:
    if error is None:
        return "no exception"
    return f"{type(error).__name__}({' '.join(str(error).split())[:160]!r})"


def observe(function: Function, *args: Any) -> Outcome:
    result, error = None, None
    with contextlib.redirect_stdout(io.StringIO()) as stdout:
        try:
            result = function(*args)
        except Exception as raised:
            error = raised
    return Outcome(result, error, stdout.getvalue())


def is_implicit(error: BaseException | None) -> bool:
    """Whether an operation raised this, and not a `raise` or `assert` in the case itself."""
    if error is None:
        return False
    frame = traceback.extract_tb(error.__traceback__)[-1]
    in_library = Path(np.__file__).parent in Path(frame.filename).parents
    return in_library or not (frame.line or "").startswith(("raise", "assert"))


def judge(want: Outcome, got: Outcome, want_args: Any, got_args: Any, engine: Engine) -> Verdict:
    if public_type(want.error) is not public_type(got.error):
        if got.error is not None and engine.is_refusal(got.error):
            return "refused", describe(got.error)
        return "DIFFERENT", f"{describe(got.error)}, expected {describe(want.error)}"
    pairs = [("result", want.result, got.result), ("printed", want.printed, got.printed)]
    for i, (a, b) in enumerate(zip(want_args, got_args)):
        if is_implicit(want.error) and isinstance(a, np.ndarray) and a.flags.writeable:
            a[...] = b  # Earlier writes may be missing; nothing outside the argument may change.
        pairs.append((f"argument {i} afterwards", a, b))
        if isinstance(a, np.ndarray):  # Catches writes that stray outside a view.
            pairs.append((f"buffer behind argument {i}", a.base, b.base))
    for where, a, b in pairs:
        for difference in differences(a, b, where, engine):
            if got.error is not None and not engine.strict and engine.is_refusal(got.error):
                return "refused", describe(got.error)  # Same type only by coincidence.
            return "DIFFERENT", difference
    return "same", ""


def check(function: Function, make_calls: MakeCalls | None, engine: Engine) -> Verdict:
    engine = replace(engine, promotes=has_several_paths(function))
    if make_calls is None:
        want = observe(function, lambda f: f)
        if want.error is not None:
            return "CRASH", f"the scenario fails without a JIT: {describe(want.error)}"
        return judge(want, observe(function, engine.jit), (), (), engine)
    decorated = observe(engine.jit, function)
    verdict: Verdict = ("same", "")
    for i, (want_args, got_args) in enumerate(zip(make_calls(), make_calls())):
        want = observe(function, *want_args)
        got = decorated if decorated.error else observe(decorated.result, *got_args)
        status, detail = judge(want, got, want_args, got_args, engine)
        if status == "DIFFERENT":
            return status, f"call {i}: {detail}"
        if status == "refused" and verdict[0] == "same":
            verdict = status, f"call {i}: {detail}"
    if verdict[0] == "same" and not engine.was_compiled(decorated.result):
        return "refused", "the answers are right, but nothing was compiled"
    return verdict


def worker(path: Path, names: list[str], engine_name: str, pipe: Connection) -> None:
    engine, cases = load_engine(engine_name), list_cases(load_module(path))
    warnings.simplefilter("ignore")
    for name in names:
        pipe.send(check(*cases[name], engine))


def run_module(
    path: Path, names: list[str], engine_name: str, timeout: float
) -> Iterator[tuple[str, Verdict]]:
    """Check the named cases in a child process, starting a new child after a crash."""
    context = multiprocessing.get_context("spawn")
    pending = list(names)
    while pending:
        receiver, sender = context.Pipe(duplex=False)
        child = context.Process(target=worker, args=(path, pending, engine_name, sender))
        child.start()
        sender.close()
        try:
            while pending:
                name = pending.pop(0)
                if not receiver.poll(timeout):
                    yield name, ("CRASH", f"no answer in {timeout:g} s")
                    break
                try:
                    yield name, receiver.recv()
                except EOFError:
                    child.join(timeout)
                    yield name, ("CRASH", f"the process ended with status {child.exitcode}")
                    break
            else:
                child.join(5)  # Let the engine's exit handlers run.
        finally:
            child.kill()
            child.join()


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add = parser.add_argument
    add("modules", nargs="*", metavar="MODULE", help="default: every module in DIR")
    add("--engine", choices=["numstage", "python", "numba", "jax"], default="numstage")
    add("--dir", type=Path, default=Path(__file__).parent)
    add("-k", action="append", metavar="SUBSTRING", help="select by module.case; repeatable")
    add("--timeout", type=float, default=60, help="seconds allowed for one case")
    add("-v", "--verbose", action="store_true", help="also list the cases that are the same")
    options = parser.parse_args()
    if options.engine != "python" and importlib.util.find_spec(options.engine) is None:
        parser.error(f"cannot import {options.engine}")
    paths = {p.stem: p for p in sorted(options.dir.glob("[!_]*.py")) if p.name != "run.py"}

    counts: Counter[str] = Counter()
    for stem in [Path(module).stem for module in options.modules] or paths:
        if stem not in paths:
            parser.error(f"no module {stem} in {options.dir}")
        module = load_module(paths[stem])
        may_refuse = {function.__name__ for function in getattr(module, "MAY_REFUSE", ())}
        names = [
            n for n in list_cases(module) if any(k in f"{stem}.{n}" for k in options.k or [""])
        ]
        for name, (status, detail) in run_module(
            paths[stem], names, options.engine, options.timeout
        ):
            allowed = status == "refused" and name in may_refuse
            counts.update([status, "allowed"] if allowed else [status])
            if status != "same" or options.verbose:
                note = " (allowed)" if allowed else ""
                print(f"{status:9} {stem}.{name}{note}  {detail}".rstrip(), flush=True)

    total = counts.total() - counts["allowed"]
    print(
        f"{options.engine}: {total} cases, {counts['same']} same, {counts['refused']} refused "
        f"({counts['allowed']} allowed), {counts['DIFFERENT']} DIFFERENT, {counts['CRASH']} CRASH"
    )
    return 0 if total and counts["same"] + counts["allowed"] == total else 1


if __name__ == "__main__":
    sys.exit(main())
