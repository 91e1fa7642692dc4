"""`symbolic.function` beside PyTensor's `function`, on graphs of the benchmark programs.

    python -m venv /some/folder && /some/folder/bin/pip install pytensor
    python benchmarks/symbolic.py --pytensor /some/folder/bin/python [NAME...]

Each engine builds its graph by running the program on its own symbolic variables, in a new
process with an empty cache. Compiling counts `grad`, `function` and the first call, since both
leave work until then. The ratios are against whichever PyTensor back end is better in that column.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
import timeit
from pathlib import Path

import numpy as np

PROGRAMS = Path(__file__).parent / "programs"
NAMES = ["black_scholes", "softmax_layernorm", "gmm", "hier_logreg"]
BACK_ENDS = {"pytensor-numba": "numba", "pytensor-c": "cvm"}
COLUMNS = ["compile", "small", "large"]


def load(name):
    # PyTensor's `reshape` takes a shape only as a tuple.
    source = (PROGRAMS / f"{name}.py").read_text().replace("reshape(-1, 2)", "reshape((-1, 2))")
    namespace = {}
    exec(source, namespace)
    return namespace


def measure(name, engine):
    program, graph_program = load(name), load(name)
    if engine == "numstage":
        from numstage import symbolic

        tensor, grad, function, options = symbolic.tensor, symbolic.grad, symbolic.function, {}
    else:
        import pytensor.tensor

        graph_program["np"] = pytensor.tensor
        tensor, grad, function = pytensor.tensor.tensor, pytensor.grad, pytensor.function
        options = {"trust_input": True}
    small, large = (list(map(np.asarray, program["inputs"](size))) for size in COLUMNS[1:])
    variables = [tensor(dtype=x.dtype.name, shape=(None,) * x.ndim) for x in small]
    outputs = graph_program["run"](*variables)

    start = time.perf_counter()
    if "GRAD" in program:
        outputs = grad(outputs, [variables[k] for k in program["GRAD"]])
    compiled = function(
        variables, list(outputs) if type(outputs) in (tuple, list) else [outputs], **options
    )
    results = compiled(*small)
    seconds = {"compile": time.perf_counter() - start}

    for size, args in zip(COLUMNS[1:], (small, large)):
        compiled(*args)
        timer = timeit.Timer(lambda args=args: compiled(*args))
        count, _ = timer.autorange()
        seconds[size] = min(timer.repeat(5, count)) / count
    return seconds | {"results": np.concatenate([np.ravel(x) for x in results]).tolist()}


def measure_apart(name, engine, python):
    with tempfile.TemporaryDirectory() as cache:
        flags = f"base_compiledir={cache},linker={BACK_ENDS.get(engine)}"
        settings = {"NUMSTAGE_CACHE": "off", "NUMBA_CACHE_DIR": cache, "PYTENSOR_FLAGS": flags}
        command = [python, "-P", __file__, "--engine", engine, name]
        output = subprocess.check_output(command, env=os.environ | settings, text=True)
    return json.loads(output.splitlines()[-1])


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("names", nargs="*", default=NAMES)
    parser.add_argument("--pytensor", metavar="PYTHON", help="an interpreter that has PyTensor")
    parser.add_argument("--engine", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.engine:
        print(json.dumps(measure(options.names[0], options.engine)))
        return
    print(f"{'':36}" + "".join(f"{column + ' ms':>12}" for column in COLUMNS))
    for name in options.names:
        ours = measure_apart(name, "numstage", sys.executable)
        engines = BACK_ENDS if options.pytensor else ()
        rivals = {engine: measure_apart(name, engine, options.pytensor) for engine in engines}
        for engine, row in {"numstage": ours, **rivals}.items():
            np.testing.assert_allclose(row["results"], ours["results"], rtol=1e-4, atol=1e-8)
            print(f"{name:20}{engine:16}" + "".join(f"{1000 * row[x]:12.3f}" for x in COLUMNS))
        if rivals:
            ratios = (min(row[x] for row in rivals.values()) / ours[x] for x in COLUMNS)
            print(
                f"{name:20}{'times faster':16}" + "".join(f"{x:12.1f}" for x in ratios), flush=True
            )


if __name__ == "__main__":
    main()
