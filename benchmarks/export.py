"""Time a dynamic RNN, exported to TensorFlow and JAX, beside graphs that are written by hand."""

import argparse
import itertools
import time
from statistics import median

import jax
import jax.numpy as jnp
import numpy as np
import tensorflow as tf
import torch

import numstage as ns

FEATURES, HIDDEN = 50, 256


def numpy_rnn(inputs, lengths, weights):
    state = np.zeros((inputs.shape[1], weights.shape[1]), inputs.dtype)
    for t in range(lengths.max()):
        updated = np.tanh(np.concatenate([inputs[t], state], axis=1) @ weights)
        state[:] = np.where((t < lengths)[:, None], updated, state)
    return state


def torch_rnn(inputs, lengths, weights):
    state = torch.zeros(inputs.size(1), weights.size(1))
    for t in range(torch.max(lengths)):
        updated = torch.tanh(torch.mm(torch.cat((inputs[t], state), 1), weights))
        state = torch.where((t < lengths).unsqueeze(1), updated, state)
    return state


def tensorflow_rnn(inputs, lengths, weights):
    def step(t, state):
        updated = tf.tanh(tf.concat([inputs[t], state], 1) @ weights)
        return t + 1, tf.where((t < lengths)[:, None], updated, state)

    steps, state = tf.reduce_max(lengths), tf.zeros((inputs.shape[1], weights.shape[1]))
    return tf.while_loop(lambda t, _: t < steps, step, (0, state))[1]


def jax_rnn(inputs, lengths, weights):
    def step(t, state):
        updated = jnp.tanh(jnp.concatenate([inputs[t], state], 1) @ weights)
        return jnp.where((t < lengths)[:, None], updated, state)

    state = jnp.zeros((inputs.shape[1], weights.shape[1]), inputs.dtype)
    return jax.lax.fori_loop(0, lengths.max(), step, state)


def engines():
    """For each name: the function, how it takes an array, and the engine that it should match."""

    def graph(function):
        return tf.function(function, autograph=False)

    return {
        "TensorFlow": (graph(tensorflow_rnn), tf.constant, None),
        "NumPy to TF": (graph(ns.export(numpy_rnn, to="tensorflow")), tf.constant, "TensorFlow"),
        "PyTorch to TF": (graph(ns.export(torch_rnn, to="tensorflow")), tf.constant, "TensorFlow"),
        "JAX": (jax.jit(jax_rnn), jnp.asarray, None),
        "NumPy to JAX": (jax.jit(ns.export(numpy_rnn, to="jax")), jnp.asarray, "JAX"),
        "PyTorch, eager": (torch_rnn, torch.tensor, None),
        "ns.jit": (ns.jit(numpy_rnn), np.asarray, None),
    }


def arguments(batch, steps):
    rng = np.random.default_rng(0)
    lengths = rng.integers(steps // 4, steps + 1, batch, np.int32)
    lengths[0] = steps
    weights = rng.normal(0, (FEATURES + HIDDEN) ** -0.5, (FEATURES + HIDDEN, HIDDEN))
    return rng.standard_normal((steps, batch, FEATURES), np.float32), lengths, weights.astype("f4")


def timed(function, args):
    """After a call that wakes this engine's threads, while those of the last one go to sleep."""
    np.asarray(function(*args))
    start = time.perf_counter()
    np.asarray(function(*args))
    return time.perf_counter() - start


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=40)
    rounds, table = parser.parse_args().rounds, engines()
    jax.config.update("jax_cpu_enable_async_dispatch", False)
    for batch, steps in itertools.product((32, 128), (64, 128)):
        args, calls = arguments(batch, steps), {}
        for name, (function, convert, _) in table.items():
            calls[name] = function, [convert(x) for x in args]
            np.testing.assert_allclose(function(*calls[name][1]), numpy_rnn(*args), atol=1e-4)
        times, order = {name: [] for name in table}, np.random.default_rng(0)
        for _ in range(rounds):
            for name in order.permutation(list(table)):
                times[name].append(timed(*calls[name]))
        print(f"batch {batch}, {steps} steps")
        for name, (*_, rival) in table.items():
            taken = median(times[name])
            ratio = f"  {taken / median(times[rival]):.2f} of {rival} by hand" if rival else ""
            print(f"  {name:15}{1e3 * taken:8.2f} ms{ratio}")


if __name__ == "__main__":
    main()
