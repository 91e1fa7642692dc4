"""The benchmark programs, unmodified, give NumPy's results and leave NumPy's arguments behind."""

import runpy
from pathlib import Path
from types import SimpleNamespace

import pytest

import numstage as ns

BENCHMARKS = Path(__file__).parents[1] / "benchmarks"
PROGRAMS = sorted(BENCHMARKS.glob("*/*.py"))
runner = SimpleNamespace(**runpy.run_path(str(BENCHMARKS / "run.py")))


@pytest.mark.parametrize("path", PROGRAMS, ids=lambda path: path.stem)
def test_program_matches_numpy(path):
    program = runner.load(path)
    expected_args = program.inputs("small")
    expected = program.run(*expected_args)

    fast = ns.jit(program.run)
    for _ in range(2):  # The first call compiles; the second enters the native code directly.
        args = program.inputs("small")
        runner.check_values("result", fast(*args), expected, getattr(program, "OUTLIERS", 0.0))
        runner.check_values("argument", args, expected_args)
    assert fast.stats.stagings == 1
