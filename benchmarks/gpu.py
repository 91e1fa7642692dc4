"""Time scaled-up workloads on a GPU, beside CuPy running the same program and JAX's port.

Every engine gets its arrays on the device beforehand, and is waited for.
"""

import argparse
import os
import runpy
from pathlib import Path
from statistics import geometric_mean, median
from time import perf_counter

import cupy
import numpy as np

import numstage as ns

os.environ |= {"JAX_ENABLE_X64": "1", "XLA_PYTHON_CLIENT_PREALLOCATE": "false"}
import jax

# How many times each argument is repeated along its first axis.
SCALES = {
    "black_scholes": lambda x: 32,
    "heat2d": lambda x: 64,
    "softmax_layernorm": lambda x: 16 if x.ndim == 2 else 1,
    "nbody": lambda x: 4,
}


def seconds(function, args, wait):
    def once():
        start = perf_counter()
        wait(function(*args))
        return perf_counter() - start

    once()
    return median(once() for _ in range(7))


def row(name):
    program = runpy.run_path(str(Path(__file__).parent / "programs" / f"{name}.py"))
    args = [
        np.concatenate([x] * SCALES[name](x)) if isinstance(x, np.ndarray) else x
        for x in program["inputs"]("large")
    ]

    def placed(put):
        return [put(x) if isinstance(x, np.ndarray) else x for x in args]

    def wait(_):
        cupy.cuda.get_current_stream().synchronize()

    plain, ours = program["run"], ns.jit(program["run"], device="cuda")
    results = (jax.tree.leaves(f(*placed(cupy.array))) for f in (ours, plain))
    for found, expected in zip(*results, strict=True):
        cupy.testing.assert_allclose(found, expected, rtol=1e-4, atol=1e-6)
    ports = program["jax_version"]()
    ports = [ports] if callable(ports) else ports.values()
    return (
        seconds(plain, placed(cupy.array), wait),
        min(seconds(port, placed(jax.device_put), jax.block_until_ready) for port in ports),
        seconds(ours, placed(cupy.array), wait),
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=list(SCALES))
    rows = {name: row(name) for name in parser.parse_args().names}
    print(jax.devices()[0].device_kind)
    print("| program | CuPy | JAX | numstage |\n|---|---|---|---|")
    for name, times in rows.items():
        print(f"| {name} |", " | ".join(f"{1000 * t:.3g} ms" for t in times), "|")
    for k, rival in enumerate(("CuPy", "JAX")):
        print(f"{geometric_mean(x[k] / x[2] for x in rows.values()):.2f}x {rival}")


if __name__ == "__main__":
    main()
