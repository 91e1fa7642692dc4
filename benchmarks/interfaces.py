"""A few programs through `jit`, `grad`, `vmap` and `symbolic.function`, beside JAX.

    python benchmarks/interfaces.py [NAME...]

Each program is a scalar function of some parameters and one item, written once for both
namespaces. `jit`, `grad` and `symbolic` get one long item. `vmap`, and `vmap` of `grad`, get a
batch of short ones. JAX has no symbolic interface, so that row's rival is its `jit`.
"""

import argparse
import functools
import timeit
from statistics import geometric_mean, median

import jax
import jax.numpy as jnp
import numpy as np

import numstage as ns
from numstage import symbolic

jax.config.update("jax_enable_x64", True)
jax.config.update("jax_cpu_enable_async_dispatch", False)

WIDTH = 32
ROWS_OF_A_SHORT_ITEM = 20
BATCHES = {"small": 8, "large": 2_000}


def network(xp, w, x):
    hidden = xp.tanh(x @ w)
    return xp.mean((hidden @ w.T - x) ** 2)


def softmax_loss(xp, w, x):
    scores = x * w[0] + w[1]
    peak = xp.max(scores, axis=1, keepdims=True)
    return xp.sum(xp.log(xp.sum(xp.exp(scores - peak), axis=1)) + peak[:, 0] - scores[:, 0])


def roughness(xp, w, x):
    u = x * w[0]
    curvature = u[2:, 1:-1] + u[:-2, 1:-1] + u[1:-1, 2:] + u[1:-1, :-2] - 4 * u[1:-1, 1:-1]
    return xp.sum(xp.sqrt(1 + curvature**2))


def kernel_density(xp, w, x):
    distances = xp.sum((x[:, None, :] - w[None, :, :]) ** 2, axis=2)
    return xp.sum(xp.log(xp.mean(xp.exp(-0.1 * distances), axis=1)))


PROGRAMS = {f.__name__: f for f in (network, softmax_loss, roughness, kernel_density)}


def through_symbols(function):
    inputs = [symbolic.dmatrix("w"), symbolic.dmatrix("x")]
    return symbolic.function(inputs, function(*inputs))


def interfaces(library, function):
    """Each compiled form of a function by name, and whether it takes a batch."""
    jit, grad, vmap = library.jit, library.grad, library.vmap
    return {
        "jit": (jit(function), False),
        "grad": (jit(grad(function)), False),
        "vmap": (jit(vmap(function, (None, 0))), True),
        "vmap(grad)": (jit(vmap(grad(function), (None, 0))), True),
        "symbolic": (through_symbols(function) if library is ns else jit(function), False),
    }


def seconds(call):
    number = max(1, int(0.002 / timeit.timeit(call, number=1)))
    return median(timeit.repeat(call, number=number, repeat=9)) / number


def compare(ours, theirs, args):
    """The time that each takes, once their results agree."""
    held = jax.device_put(args)
    np.testing.assert_allclose(ours(*args), theirs(*held), rtol=1e-8, atol=1e-8)
    return seconds(lambda: ours(*args)), seconds(lambda: theirs(*held).block_until_ready())


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=", ".join(PROGRAMS))
    rng, gains = np.random.default_rng(0), []
    print("| program | interface | size | numstage, us | JAX, us | speed-up |")
    print("|---|---|---|---|---|---|")
    for name in parser.parse_args().names or PROGRAMS:
        rivals = interfaces(jax, functools.partial(PROGRAMS[name], jnp))
        forms = interfaces(ns, functools.partial(PROGRAMS[name], np))
        for interface, (function, takes_batch) in forms.items():
            for size, count in BATCHES.items():
                w = rng.standard_normal((WIDTH, WIDTH)) / 4
                x = rng.standard_normal((count, ROWS_OF_A_SHORT_ITEM, WIDTH))
                args = w, x if takes_batch else x.reshape(-1, WIDTH)
                ours, theirs = compare(function, rivals[interface][0], args)
                gains.append(theirs / ours)
                times = f"{ours * 1e6:.1f} | {theirs * 1e6:.1f} | {gains[-1]:.2f}x"
                print(f"| {name} | {interface} | {size} | {times} |", flush=True)
    print(f"\ngeometric mean {geometric_mean(gains):.2f}x, worst {min(gains):.2f}x")


if __name__ == "__main__":
    main()
