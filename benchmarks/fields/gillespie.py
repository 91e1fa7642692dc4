"""Gillespie's direct method for replicas of a gene expression network, from given randoms."""

import math

import numpy as np


def run(rates: np.ndarray, change: np.ndarray, randoms: np.ndarray, t_end: float) -> np.ndarray:
    replicas, max_events, _ = randoms.shape
    final = np.zeros((replicas, 3), dtype=np.int64)
    for r in range(replicas):
        state = np.array([1, 0, 0])
        t = 0.0
        for event in range(max_events):
            gene, mrna, protein = state
            propensity = rates * np.array([1 - gene, gene, gene, mrna, mrna, protein])
            cumulative = np.cumsum(propensity)
            t -= math.log(randoms[r, event, 0]) / cumulative[-1]
            if t > t_end:
                break
            reaction = np.searchsorted(cumulative, randoms[r, event, 1] * cumulative[-1])
            state += change[reaction]
        final[r] = state
    return final


def inputs(size: str) -> tuple:
    replicas, max_events, t_end = {"small": (4, 400, 15.0), "large": (130, 1200, 35.0)}[size]
    rates = np.array([0.5, 0.5, 6.0, 1.0, 4.0, 0.2])
    change = np.array([[1, 0, 0], [-1, 0, 0], [0, 1, 0], [0, -1, 0], [0, 0, 1], [0, 0, -1]])
    return rates, change, 1 - np.random.default_rng(0).random((replicas, max_events, 2)), t_end


def numba_version():
    from numba import njit, prange

    @njit(error_model="numpy")
    def trajectory(rates, change, randoms, t_end):
        gene, mrna, protein, t = 1, 0, 0, 0.0
        for event in range(len(randoms)):
            a = rates[0] * (1 - gene)
            b = a + rates[1] * gene
            c = b + rates[2] * gene
            d = c + rates[3] * mrna
            e = d + rates[4] * mrna
            total = e + rates[5] * protein
            t -= math.log(randoms[event, 0]) / total
            if t > t_end:
                break
            pick = randoms[event, 1] * total
            k = int(a < pick) + int(b < pick) + int(c < pick) + int(d < pick) + int(e < pick)
            gene, mrna, protein = gene + change[k, 0], mrna + change[k, 1], protein + change[k, 2]
        return gene, mrna, protein

    def simulate(rates, change, randoms, t_end):
        final = np.empty((len(randoms), 3), np.int64)
        for r in prange(len(randoms)):
            final[r, 0], final[r, 1], final[r, 2] = trajectory(rates, change, randoms[r], t_end)
        return final

    return {"serial": njit(simulate), "parallel": njit(simulate, parallel=True)}


def jax_version():
    return None
