"""Clusters of an occupied lattice by union-find with path halving: the labels and the sizes."""

import numpy as np


def find(parent: np.ndarray, site: int) -> int:
    while parent[site] != site:
        parent[site] = parent[parent[site]]
        site = parent[site]
    return site


def union(parent: np.ndarray, a: int, b: int) -> None:
    a, b = find(parent, a), find(parent, b)
    parent[max(a, b)] = min(a, b)


def run(occupied: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    height, width = occupied.shape
    parent = np.arange(height * width)
    for i in range(height):
        for j in range(width):
            if not occupied[i, j]:
                continue
            site = i * width + j
            if i > 0 and occupied[i - 1, j]:
                union(parent, site, site - width)
            if j > 0 and occupied[i, j - 1]:
                union(parent, site, site - 1)
    labels = np.zeros(height * width, dtype=np.int32)
    count = 0
    for site in np.flatnonzero(occupied):
        root = find(parent, site)
        if root == site:
            count += 1
            labels[site] = count
        else:
            labels[site] = labels[root]
    return labels.reshape(height, width), np.bincount(labels)[1:]


def inputs(size: str) -> tuple:
    n = {"small": 48, "large": 650}[size]
    return (np.random.default_rng(0).random((n, n)) < 0.58,)


def numba_version():
    from numba import njit

    @njit(inline="always")
    def root_of(parent, site):
        while parent[site] != site:
            parent[site] = parent[parent[site]]
            site = parent[site]
        return site

    @njit
    def label(occupied):
        height, width = occupied.shape
        parent = np.empty(height * width, np.uint32)  # unsigned: no wraparound checks
        for i in range(height):
            current, joined = np.uint32(0), False  # the root of the run to the left
            for j in range(width):
                if occupied[i, j]:
                    site = np.uint32(i * width + j)
                    current = current if joined else site
                    parent[site] = current
                    if i > 0 and occupied[i - 1, j]:
                        above = root_of(parent, np.uint32(site - width))
                        parent[max(above, current)] = min(above, current)
                        current = min(above, current)
                joined = occupied[i, j]
        labels, sizes = np.zeros(len(parent), np.int32), np.empty(len(parent), np.int64)
        flat, count = occupied.ravel(), 0
        for k in range(len(parent)):
            if flat[k]:
                if parent[k] == k:
                    sizes[count] = 0
                    count += 1
                    labels[k] = count
                else:
                    labels[k] = labels[parent[k]]  # a parent always comes earlier
                sizes[labels[k] - 1] += 1
        return labels.reshape(height, width), sizes[:count]

    return label


def jax_version():
    return None
