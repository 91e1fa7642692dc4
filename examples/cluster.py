"""Fit a logistic regression on a Dask cluster, by summing the gradients of an array's blocks.

Needs `pip install '.[cluster]'`. Dask schedules the work, and repeats what a dead worker loses.
"""

import dask
import dask.array as da
import numpy as np
from distributed import Client, progress

import numstage as ns

TRUTH = np.array([1.5, -2.0, 0.5, 1.0])


def loss(weights, block):
    labels, scores = block[:, 0], block[:, 1:] @ weights
    return (np.logaddexp(0, scores) - labels * scores).sum()


gradient = ns.grad(loss)


def observations(rows=40_000, blocks=4):
    """Each row is a label and then its features."""
    rng, chunk = da.random.default_rng(0), rows // blocks
    features = rng.normal(size=(rows, len(TRUTH)), chunks=(chunk, -1))
    labels = rng.logistic(size=rows, chunks=chunk) < (features * TRUTH).sum(axis=1)
    return da.hstack([labels[:, None], features]).rechunk((chunk, -1))


def descend(weights, slopes, rate):
    return weights - rate * sum(slopes)  # in the blocks' order, whichever worker had each


def start_fit(client, data, steps=20):
    """A future for the weights after each step."""
    blocks, path = data.to_delayed().ravel(), [np.zeros(data.shape[1] - 1)]
    block_gradient = dask.delayed(gradient)
    for _ in range(steps):
        slopes = [block_gradient(path[-1], block) for block in blocks]
        path.append(dask.delayed(descend)(path[-1], slopes, 10 / len(data)))
    return client.compute(path[1:])


def local_cluster():
    return Client(n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None)


def finish(path):
    progress(path)
    return path[-1].result()


if __name__ == "__main__":
    with local_cluster() as client:
        print("\nfitted", finish(start_fit(client, observations())).round(2), "for", TRUTH)
