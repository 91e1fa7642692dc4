"""Checks of compiled array code, and a record of which passes changed it."""

import copy

import numpy as np

import numstage as ns
from numstage import ops
from numstage.graph import walk
from numstage.graph.printer import show

rng = np.random.default_rng(0)


def floats(*shape):
    return rng.integers(1, 9, shape).astype(float)  # so that sums are exact in any order


def check(function, *calls, tolerance=0.0):
    fast = ns.jit(function)
    for call in calls:
        ours, theirs = copy.deepcopy(call), copy.deepcopy(call)
        for got, want in zip((fast(*ours), *ours), (function(*theirs), *theirs)):
            np.testing.assert_allclose(got, want, rtol=tolerance, atol=tolerance, strict=True)


class Trace:
    """The passes that changed a graph, and the nodes that the last one left."""

    def __init__(self):
        self.changed, self.nodes = set(), []

    def watching(self, step):
        def watched(graph):
            before = show(graph)
            step(graph)
            self.changed |= {step.__name__} if show(graph) != before else set()
            self.nodes = list(walk(graph.body.nodes))

        watched.__name__ = step.__name__
        return watched

    def buffers(self, dtype):
        return [x for x in self.nodes if isinstance(x, ops.New) and x.dtype == dtype]

    def loops(self):
        return [x for x in self.nodes if isinstance(x, ops.Loop)]
