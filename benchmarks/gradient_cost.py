"""What a gradient costs beside our own compiled forward run, and how that cost grows."""

import importlib.util
import re
import subprocess
import sys
import timeit
from pathlib import Path

import numpy as np

import numstage as ns


def best_time(function, *args):
    function(*args)
    timer = timeit.Timer(lambda: function(*args))
    calls, _ = timer.autorange()
    return min(timer.repeat(5, calls // 2 + 1)) / (calls // 2 + 1)


def programs():
    for path in sorted((Path(__file__).parent / "programs").glob("*.py")):
        spec = importlib.util.spec_from_file_location(path.stem, path)
        module = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(module)
        if hasattr(module, "GRAD"):
            yield module


def recurrence(x):
    a = x.copy()
    for i in range(1, len(a)):
        a[i] = np.sin(a[i - 1]) * a[i]
    return a.sum()


def steps(u, rate):
    for _ in range(50):
        u[1:-1] += rate * np.tanh(u[2:] - 2 * u[1:-1] + u[:-2])


def simulation(start, stretch):
    u = start.copy()
    for _ in range(50):
        stretch(u, 0.1)
    return np.sum(u**2)


GROWTH = {
    "recurrence, n = 10^5": (recurrence, 10**5),
    "recurrence, n = 10^6": (recurrence, 10**6),
    "2,500 steps of 20,000 cells": (lambda u: simulation(u, steps), 20_000),
    "the same, checkpointed every 50": (lambda u: simulation(u, ns.checkpoint(steps)), 20_000),
}


def kilobytes(field):
    """Linux's count of this process's memory. `getrusage` would report its parent's peak."""
    return int(re.search(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[1])


def measure_growth(name):
    """In a process of its own, since the peak of its memory never falls."""
    function, n = GROWTH[name]
    gradient, x = ns.grad(function), np.full(n, 1.5)
    gradient(x[:100])
    before = kilobytes("VmRSS")
    seconds = best_time(gradient, x)
    grown = kilobytes("VmHWM") - before
    print(f"| {name} | {seconds * 1e3:.1f} ms | {grown / 1024:.1f} MB |")


def main():
    print("| program | size | forward | gradient | ratio |\n|---|---|---|---|---|")
    for module in programs():
        functions = ns.jit(module.run), ns.grad(module.run, argnums=module.GRAD)
        for size in ("small", "large"):
            forward, gradient = (best_time(f, *module.inputs(size)) for f in functions)
            times = " | ".join(f"{t * 1e6:,.1f} us" for t in (forward, gradient))
            print(
                f"| {module.__name__} | {size} | {times} | {gradient / forward:.1f}x |", flush=True
            )
    print("\n| gradient of | time | added peak memory |\n|---|---|---|", flush=True)
    for name in GROWTH:
        subprocess.run([sys.executable, __file__, name], check=True)


if __name__ == "__main__":
    measure_growth(sys.argv[1]) if sys.argv[1:] else main()
