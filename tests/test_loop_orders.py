"""Nests whose trips run in another order: interleaved rows, and stencils tiled in time."""

import copy

import numpy as np
import pytest

import numstage as ns
from numstage.loops import wavefront


def same(f, *args):
    ours, theirs = copy.deepcopy(args), copy.deepcopy(args)
    np.testing.assert_equal(ns.jit(f)(*ours), f(*theirs))
    np.testing.assert_equal(ours, theirs)


@pytest.fixture
def interleaved(monkeypatch):
    nests, original = [], wavefront._Interleaver._interleave
    monkeypatch.setattr(
        wavefront._Interleaver, "_interleave", lambda *args: nests.append(original(*args))
    )
    return nests


def relax(u):
    for i in range(1, u.shape[0] - 1):
        for j in range(1, u.shape[1] - 1):
            u[i, j] = 0.3 * (u[i - 1, j] + u[i + 1, j] + u[i, j - 1] + u[i, j + 1])


def backwards(u):
    for i in range(u.shape[0] - 2, -1, -1):
        for j in range(u.shape[1] - 2, -1, -1):
            u[i, j] += min(u[i + 1, j], u[i, j + 1], u[i + 1, j + 1])


def summed_area(u):
    ends = np.zeros(len(u))
    for i in range(1, u.shape[0]):
        u[i, 0], total = i, 0.0
        for j in range(1, u.shape[1]):
            total += u[i, j]
            u[i, j] = total + u[i - 1, j] - u[i - 1, j - 1]
        ends[i] = total + ends[i - 1]
    return ends


def from_the_right(u):
    for i in range(1, u.shape[0]):
        for j in range(1, u.shape[1] - 1):
            u[i, j] = 0.5 * u[i - 1, j + 1] + 0.4 * u[i, j - 1]


def from_the_last_end(u):
    m = u.shape[1]
    for i in range(1, u.shape[0]):
        u[i, 0] = u[i - 1, m - 1]
        for j in range(1, m):
            u[i, j] += 0.5 * u[i, j - 1]


def one_row(u):
    row = u[0].copy()
    for i in range(u.shape[0]):
        for j in range(1, u.shape[1] - 1):
            row[j] = 0.5 * (row[j - 1] + row[j + 1]) + u[i, j]
    return row


@pytest.mark.parametrize("shape", [(23, 19), (24, 2), (3, 40)])
@pytest.mark.parametrize(
    "f", [relax, backwards, summed_area, from_the_right, from_the_last_end, one_row]
)
def test_rows_are_interleaved_only_where_the_order_allows(f, shape, interleaved):
    same(f, np.random.default_rng(0).random(shape))
    if shape == (23, 19):
        assert bool(interleaved) == (f in (relax, backwards, summed_area))
