"""Time a first call in a new process with the disk cache empty and then full, and the import.

A first call includes all that a process pays once, and one run of the program at its small size.
Each figure is the best of several processes.
"""

import argparse
import math
import os
import subprocess
import sys
import tempfile
from pathlib import Path

PROGRAMS = Path(__file__).parent / "programs"
IMPORT = """
from time import perf_counter
import numpy
start = perf_counter()
import numstage
print(perf_counter() - start)
"""
FIRST_CALL = """
import runpy, sys
from time import perf_counter
import numstage as ns
program = runpy.run_path(sys.argv[1])
args = program["inputs"]("small")
start = perf_counter()
run = program["run"]
fast = ns.value_and_grad(run, program["GRAD"]) if "GRAD" in program else ns.jit(run)
fast(*args)
print(perf_counter() - start)
assert (fast.stats.compilations == 0) == (sys.argv[2] == "cached"), fast.stats
"""


def seconds(script, *args, **settings):
    # An installed package has its bytecode, whatever this shell says about writing it.
    environment = os.environ | {"PYTHONDONTWRITEBYTECODE": ""} | settings
    return float(subprocess.check_output([sys.executable, "-c", script, *args], env=environment))


def cold_and_cached(program, **settings):
    with tempfile.TemporaryDirectory() as folder:
        return [
            seconds(FIRST_CALL, program, state, NUMSTAGE_CACHE=folder, **settings)
            for state in ("cold", "cached")
        ]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=sorted(x.stem for x in PROGRAMS.glob("*.py")))
    parser.add_argument("--repeats", type=int, default=3)
    options = parser.parse_args()

    with tempfile.TemporaryDirectory() as bytecode:
        settings = {"PYTHONPYCACHEPREFIX": bytecode}
        added = min(seconds(IMPORT, **settings) for _ in range(1 + 3 * options.repeats))
        print(f"`import numstage` after NumPy: {1000 * added:.0f} ms\n")
        print("| program           | cache off |     cold |   cached |  ratio |")
        print("| ---               |       --- |      --- |      --- |    --- |")
        ratios = []
        for name in options.names:
            program = PROGRAMS / f"{name}.py"
            runs = [
                [
                    seconds(FIRST_CALL, program, "cold", NUMSTAGE_CACHE="off", **settings),
                    *cold_and_cached(program, **settings),
                ]
                for _ in range(options.repeats)
            ]
            off, cold, cached = (1000 * min(times) for times in zip(*runs))
            ratios.append(cold / cached)
            times = f"{off:6.0f} ms | {cold:5.0f} ms | {cached:5.0f} ms"
            print(f"| {name:17} | {times} | {ratios[-1]:5.1f}x |", flush=True)
    mean = math.prod(ratios) ** (1 / len(ratios))
    print(f"\nGeometric mean {mean:.1f}x, least {min(ratios):.1f}x")


if __name__ == "__main__":
    main()
