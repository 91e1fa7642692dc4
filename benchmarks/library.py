"""Time every native function against NumPy, on the cases that the tests use.

    python benchmarks/library.py [PATTERN] [--all]

It prints the speed-up at each size, for the cases that fall below 0.8x or with `--all` for each.
PATTERN is a regular expression for the names of cases, such as `sorting` or `:cumsum`.
"""

import argparse
import re
import statistics
import sys
import time
import warnings
from pathlib import Path

import numstage as ns

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from library.cases import collect

SIZES = (10, 1_000, 1_000_000)
SLOW = 0.8
ROUNDS, SECONDS_PER_ROUND = 5, 0.0005


def seconds(function, arguments, calls):
    start = time.perf_counter()
    for _ in range(calls):
        function(*arguments)
    return (time.perf_counter() - start) / calls


def speed_up(case, fast, n):
    """NumPy's best time over ours. They take turns, so that a busy spell slows both."""
    sides = [(case.function, case.arguments(n)), (fast, case.arguments(n))]
    seconds(*sides[1], 1)  # This call may compile.
    calls = [max(1, round(SECONDS_PER_ROUND / seconds(*side, 1))) for side in sides]
    rounds = [[seconds(*side, count) for side, count in zip(sides, calls)] for _ in range(ROUNDS)]
    theirs, ours = map(min, zip(*rounds))
    return theirs / ours


def measure(case):
    """The speed-up at each size, or None where the case does not apply."""
    fast = ns.jit(case.function)
    for n in SIZES:
        try:
            case.function(*case.arguments(min(n, case.largest)))
        except Exception:
            yield None
        else:
            yield speed_up(case, fast, n) if n <= case.largest else None


def show(label, ratios):
    cells = ("-" if x is None else f"{x:.2f}" for x in ratios)
    print(f"{label:44}", *(f"{cell:>10}" for cell in cells), flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("pattern", nargs="?", default="")
    parser.add_argument("--all", action="store_true", help="list the fast cases too")
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    print(f"{'speed-up over NumPy':44}", *(f"{n:>10,}" for n in SIZES))
    table = []
    for case in collect():
        if case.largest and not case.raises and re.search(options.pattern, case.name):
            table.append(list(measure(case)))
            if options.all or any(x < SLOW for x in filter(None, table[-1])):
                show(case.name, table[-1])
    columns = [list(filter(None, column)) for column in zip(*table)]
    show(f"median of {len(table)} cases", [statistics.median(x) if x else None for x in columns])


if __name__ == "__main__":
    main()
