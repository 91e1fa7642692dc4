"""Anti-kt jet clustering of collider events, with cached nearest neighbours."""

import math

import numpy as np


def neighbour(i: int, rap: np.ndarray, phi: np.ndarray, n: int, radius: float) -> tuple[int, float]:
    nearest, best = -1, radius**2
    for j in range(n):
        dphi = abs(phi[i] - phi[j])
        if dphi > math.pi:
            dphi = 2 * math.pi - dphi
        distance = (rap[i] - rap[j]) ** 2 + dphi**2
        if j != i and distance < best:
            nearest, best = j, distance
    return nearest, best


def run(
    particles: np.ndarray, offsets: np.ndarray, radius: float, pt_min: float
) -> tuple[np.ndarray, np.ndarray]:
    n_events = len(offsets) - 1
    n_jets, ht = np.zeros(n_events, dtype=np.int64), np.zeros(n_events)
    for event in range(n_events):
        pt = particles[offsets[event] : offsets[event + 1], 0].copy()
        rap = particles[offsets[event] : offsets[event + 1], 1].copy()
        phi = particles[offsets[event] : offsets[event + 1], 2].copy()
        n = len(pt)
        partner, gap = np.zeros(n, dtype=np.int64), np.zeros(n)
        for i in range(n):
            partner[i], gap[i] = neighbour(i, rap, phi, n, radius)
        while n > 0:
            a = np.argmin(gap[:n] / pt[:n] ** 2)
            b = partner[a]
            if b < 0:  # nothing within reach: a finished jet
                if pt[a] > pt_min:
                    n_jets[event] += 1
                    ht[event] += pt[a]
                kept, gone = -1, a
            else:
                kept, gone = min(a, b), max(a, b)
                share = pt[gone] / (pt[kept] + pt[gone])
                turn = (phi[gone] - phi[kept] + math.pi) % (2 * math.pi) - math.pi
                phi[kept] = (phi[kept] + share * turn) % (2 * math.pi)
                rap[kept] += share * (rap[gone] - rap[kept])
                pt[kept] += pt[gone]
            n -= 1
            pt[gone], rap[gone], phi[gone] = pt[n], rap[n], phi[n]
            partner[gone], gap[gone] = partner[n], gap[n]
            for i in range(n):
                if i == kept or partner[i] == gone or (kept >= 0 and partner[i] == kept):
                    partner[i], gap[i] = neighbour(i, rap, phi, n, radius)
                    continue
                if partner[i] == n:
                    partner[i] = gone
                if kept >= 0:
                    dphi = math.pi - abs(math.pi - abs(phi[i] - phi[kept]))
                    distance = (rap[i] - rap[kept]) ** 2 + dphi**2
                    if distance < gap[i]:
                        partner[i], gap[i] = kept, distance
    return n_jets, ht


def inputs(size: str) -> tuple:
    events, mean = {"small": (3, 30), "large": (850, 36)}[size]
    rng = np.random.default_rng(0)
    counts = rng.poisson(mean, events)
    n = counts.sum()
    axes = rng.uniform([-2, 0], [2, 2 * np.pi], (events, 4, 2))
    hard = rng.random(n) < 0.5
    where = axes[np.repeat(np.arange(events), counts), rng.integers(4, size=n)]
    where += rng.standard_normal((n, 2)) * np.where(hard, 0.15, 1.5)[:, None]
    pt = 0.3 + rng.exponential(np.where(hard, 10.0, 1.0))
    particles = np.column_stack([pt, where[:, 0], where[:, 1] % (2 * np.pi)])
    return particles, np.concatenate([[0], np.cumsum(counts)]), 0.4, 20.0


def numba_version():
    from numba import njit, prange

    @njit(inline="always")
    def separation(rap, phi, i, j):
        dphi = abs(phi[i] - phi[j])
        return (rap[i] - rap[j]) ** 2 + min(dphi, 2 * math.pi - dphi) ** 2

    @njit(inline="always")
    def search(i, rap, phi, n, radius):
        nearest, best = -1, radius**2
        for j in range(n):
            distance = separation(rap, phi, i, j)
            if distance < best and j != i:
                nearest, best = j, distance
        return nearest, best

    @njit(error_model="numpy")
    def cluster(particles, radius, pt_min):
        pt, rap, phi = particles[:, 0].copy(), particles[:, 1].copy(), particles[:, 2].copy()
        n, jets, ht = len(pt), 0, 0.0
        partner, gap, weight = np.full(n, -1), np.full(n, radius**2), 1 / pt**2
        for i in range(n):
            for j in range(i):
                distance = separation(rap, phi, i, j)
                if distance < gap[i]:
                    partner[i], gap[i] = j, distance
                if distance < gap[j]:
                    partner[j], gap[j] = i, distance
        while n > 0:
            a, least = 0, np.inf
            for i in range(n):
                if gap[i] * weight[i] < least:
                    a, least = i, gap[i] * weight[i]
            b = partner[a]
            if b < 0:
                if pt[a] > pt_min:
                    jets, ht = jets + 1, ht + pt[a]
                kept, gone = -2, a
            else:
                kept, gone = min(a, b), max(a, b)
                share = pt[gone] / (pt[kept] + pt[gone])
                turn = (phi[gone] - phi[kept] + math.pi) % (2 * math.pi) - math.pi
                phi[kept] = (phi[kept] + share * turn) % (2 * math.pi)
                rap[kept] += share * (rap[gone] - rap[kept])
                pt[kept] += pt[gone]
                weight[kept] = 1 / pt[kept] ** 2
            n -= 1
            pt[gone], rap[gone], phi[gone] = pt[n], rap[n], phi[n]
            partner[gone], gap[gone], weight[gone] = partner[n], gap[n], weight[n]
            for i in range(n):
                if i == kept or partner[i] == gone or partner[i] == kept:
                    partner[i], gap[i] = search(i, rap, phi, n, radius)
                    continue
                if partner[i] == n:
                    partner[i] = gone
                if kept >= 0:
                    distance = separation(rap, phi, i, kept)
                    if distance < gap[i]:
                        partner[i], gap[i] = kept, distance
        return jets, ht

    def analyse(particles, offsets, radius, pt_min):
        n_jets, ht = np.empty(len(offsets) - 1, np.int64), np.empty(len(offsets) - 1)
        for e in prange(len(ht)):
            n_jets[e], ht[e] = cluster(particles[offsets[e] : offsets[e + 1]], radius, pt_min)
        return n_jets, ht

    return {"serial": njit(analyse), "parallel": njit(analyse, parallel=True)}


def jax_version():
    return None
