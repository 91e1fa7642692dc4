"""Time the first call of generated functions, to show how compiling grows with length and depth.

Each function is compiled in a fresh process with the cache off. A tiny function goes first, so that
what a process pays only once is listed apart and does not flatter the ratios.
"""

import argparse
import multiprocessing
import os
import runpy
import tempfile
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from time import perf_counter

import numpy as np

import numstage as ns

# Each statement depends on the one before and has its own constant, so none can be merged away.
STATEMENTS = [
    "x = x * 0.5 + y * {c}",
    "y = np.tanh(y - x * {c})",
    "x = np.where(x > y, x - {c}, y)",
    "y = y * 0.5 + np.abs(x) * {c}",
]


def long_function(statements):
    body = [
        STATEMENTS[i % len(STATEMENTS)].format(c=0.1 + i / (10 * statements))
        for i in range(statements)
    ]
    return ["def run(x, y, trips):", *(f"    {line}" for line in body), "    return x + y"]


def nested_loops(depth):
    """Every level widens its own total from int to float, which makes staging retry the loop."""
    lines = ["def run(x, y, trips):"]
    for level in range(depth):
        indent = "    " * (level + 1)
        lines += [f"{indent}total{level} = 0", f"{indent}for i{level} in range(trips):"]
    term = f"x[{' + '.join(f'i{level}' for level in range(depth))}] * y[i0]"
    for level in reversed(range(depth)):
        lines.append(f"{'    ' * (level + 2)}total{level} += {term}")
        term = f"total{level}"
    return [*lines, "    return total0"]


def first_call(lines):
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "generated.py")  # jit reads a function's source from its file.
        path.write_text("\n".join(["import numpy as np", *lines, ""]))
        namespace = runpy.run_path(str(path))
        args = np.linspace(0, 1, 100), np.linspace(1, 2, 100), 2
        start = perf_counter()
        result = ns.jit(namespace["run"])(*args)
        elapsed = perf_counter() - start
    np.testing.assert_allclose(result, namespace["run"](*args), rtol=1e-8)
    return elapsed


def measure(lines):
    return first_call(long_function(1)), first_call(lines)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--statements", type=int, nargs="*", default=[200, 2000])
    parser.add_argument("--depths", type=int, nargs="*", default=[2, 8])
    options = parser.parse_args()
    os.environ["NUMSTAGE_CACHE"] = "off"

    print("| function             | first call |  growth | tiny function before it |")
    print("| ---                  |        --- |     --- |                     --- |")
    for label, generate, sizes in [
        ("{:,} statements", long_function, options.statements),
        ("loops {} deep", nested_loops, options.depths),
    ]:
        times = []
        for size in sizes:
            with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
                start_up, seconds = process.submit(measure, generate(size)).result()
            times.append(seconds)
            growth = seconds / times[0]
            print(
                f"| {label.format(size):20} | {seconds:8.3f} s | {growth:6.1f}x "
                f"| {start_up:21.3f} s |",
                flush=True,
            )


if __name__ == "__main__":
    main()
