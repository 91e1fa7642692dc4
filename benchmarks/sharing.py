"""Time the first call of the gradient of a stack of equal recurrent layers, with the cache off."""

import os
from dataclasses import dataclass
from time import perf_counter

import numpy as np

import numstage as ns

DEPTHS = (2, 12, 48)
ROUNDS = 3


def layer(weights, sequence):
    h, outputs = np.zeros(sequence.shape[1:]), []
    for x in sequence:
        gate = 1 / (1 + np.exp(-(x @ weights[0] + h @ weights[1])))
        h = gate * h + (1 - gate) * np.tanh(x @ weights[2])
        outputs.append(h)
    return np.stack(outputs)


def loss(layers, sequence):
    for weights in layers:
        sequence = layer(weights, sequence)
    return (sequence**2).mean()


def indexed_loss(layers, sequence):
    for i in range(len(layers)):
        sequence = layer(layers[i], sequence)
    return (sequence**2).mean()


@dataclass
class Layer:
    weights: np.ndarray

    def __call__(self, sequence):
        return layer(self.weights, sequence)


def loss_of_instances(layers, sequence):
    for each in layers:
        sequence = each(sequence)
    return (sequence**2).mean()


SPELLINGS = {
    "arrays": (loss, np.asarray),
    "by index": (indexed_loss, np.asarray),
    "instances": (loss_of_instances, Layer),
}


def compile_seconds(depth, loss, make_layer):
    """The first call less the second."""
    rng, gradient = np.random.default_rng(0), ns.grad(loss)
    layers = [make_layer(rng.normal(0, 0.3, (3, 20, 20))) for _ in range(depth)]
    args = layers, rng.normal(size=(25, 30, 20))
    start = perf_counter()
    gradient(*args)
    middle = perf_counter()
    gradient(*args)
    return (middle - start) - (perf_counter() - middle)


if __name__ == "__main__":
    os.environ["NUMSTAGE_CACHE"] = "off"
    compile_seconds(1, loss, np.asarray)  # What a process pays only once would flatter the ratio.
    print("| spelling | layers | compile time | ratio |\n|---|---|---|---|")
    for name, spelling in SPELLINGS.items():
        best = [min(compile_seconds(depth, *spelling) for _ in range(ROUNDS)) for depth in DEPTHS]
        for depth, seconds in zip(DEPTHS, best):
            print(f"| {name} | {depth} | {seconds:.2f} s | {seconds / best[0]:.1f}x |")
