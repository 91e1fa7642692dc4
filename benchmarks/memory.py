"""Peak memory of each forward workload at its large size, under plain NumPy and under numstage.

A figure is what calling adds to the peak resident size of a fresh process, which has run the
small size first so that loading the compiler does not count. It needs Linux's /proc.
The exit code is 1 if numstage exceeds NumPy by more than the arena may keep idle.
"""

import argparse
import multiprocessing
import os
import re
import runpy
import sys
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numstage as ns
from numstage.codegen.runtime import IDLE_BYTES

MB = 1 << 20


def peak_bytes():
    return 1024 * int(re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[1])


def added_bytes(path, is_compiled):
    program = runpy.run_path(str(path))
    run = ns.jit(program["run"]) if is_compiled else program["run"]
    run(*program["inputs"]("small"))
    args = program["inputs"]("large")
    Path("/proc/self/clear_refs").write_text("5")  # The peak becomes the present size.
    before = peak_bytes()
    for _ in range(3 if is_compiled else 1):  # Only the arena remembers earlier calls.
        run(*args)
    return peak_bytes() - before


def in_fresh_process(*args):
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
        return process.submit(added_bytes, *args).result()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help="workloads (default: all)")
    parser.add_argument("--dir", type=Path, default=Path(__file__).parent / "programs")
    options = parser.parse_args()
    os.environ["NUMSTAGE_CACHE"] = "off"

    paths = [options.dir / f"{name}.py" for name in options.names] or options.dir.glob("*.py")
    print("| workload          |     NumPy |  numstage |")
    print("| ---               |       --- |       --- |")
    excess = {}
    for path in sorted(paths):
        if "GRAD" not in runpy.run_path(str(path)):
            plain, ours = (in_fresh_process(path, is_compiled) for is_compiled in (False, True))
            excess[path.stem] = ours - plain
            print(f"| {path.stem:17} | {plain / MB:6.1f} MB | {ours / MB:6.1f} MB |", flush=True)
    if not excess:
        parser.error("no forward workloads selected")
    worst = max(excess, key=excess.get)
    print(f"\nMost above NumPy: {worst}, {excess[worst] / MB:.1f} MB of {IDLE_BYTES // MB} allowed")
    return int(excess[worst] > IDLE_BYTES)


if __name__ == "__main__":
    sys.exit(main())
