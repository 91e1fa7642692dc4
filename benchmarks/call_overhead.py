"""Time a warm call of `x * y + 1` on 8 elements, where nearly all the cost is the call itself."""

import argparse
import importlib.util
from statistics import median
from timeit import Timer

import numpy as np

import numstage as ns

SAMPLE_S = 0.01


def multiply_add(x, y):
    return x * y + 1


def checked_timer(function, x, y, expected, statement="function(x, y)"):
    np.testing.assert_allclose(function(x, y), expected, rtol=1e-14)
    return Timer(statement, globals={"function": function, "x": x, "y": y})


def timers():
    """A timer for each engine that is installed."""
    x, y = np.linspace(0, 1, 8), np.linspace(1, 2, 8)
    expected = multiply_add(x, y)
    found = {"numstage": checked_timer(ns.jit(multiply_add), x, y, expected)}
    if importlib.util.find_spec("numba"):
        import numba

        found["numba"] = checked_timer(numba.njit(multiply_add), x, y, expected)
    found["numpy"] = checked_timer(multiply_add, x, y, expected)
    if importlib.util.find_spec("jax"):
        import jax

        # As in run.py: device arrays up front, synchronous dispatch, and a wait for the result.
        jax.config.update("jax_platforms", "cpu")
        jax.config.update("jax_enable_x64", True)
        jax.config.update("jax_cpu_enable_async_dispatch", False)
        x, y = jax.device_put((x, y))
        waited = "function(x, y).block_until_ready()"
        found["jax"] = checked_timer(jax.jit(multiply_add), x, y, expected, waited)
    return found


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=31, help="samples for each engine")
    rounds = parser.parse_args().rounds

    engines = timers()
    calls = {name: max(1, int(SAMPLE_S * 1000 / t.timeit(1000))) for name, t in engines.items()}
    samples = {name: [] for name in engines}
    for _ in range(rounds):  # Taking turns spreads any drift of the machine over all engines.
        for name, timer in engines.items():
            samples[name].append(timer.timeit(calls[name]) / calls[name])

    print("| engine   |  per call | numstage's time / this |")
    print("| ---      |       --- |                    --- |")
    ours = median(samples["numstage"])
    for name in ("numstage", "numba", "numpy", "jax"):
        if name in samples:
            seconds = median(samples[name])
            print(f"| {name:8} | {seconds * 1e9:6.0f} ns | {ours / seconds:22.2f} |")
        else:
            print(f"| {name:8} | {'missing':>9} | {'':22} |")


if __name__ == "__main__":
    main()
