"""What compiled code leaves to the interpreter: objects, warnings and the user's methods."""

import tracemalloc

import numpy as np
import pytest

import numstage as ns

X = np.array([3.0, -1.0, 4.0, 1.5, -5.0, 9.0])

# Memory


class Holder:
    latest = None


def _formats(holder, x, n):
    for _ in range(n):
        holder.latest = f"{x.shape} {[x[0]]!s:1000}"


def _stores_in_a_branch(holder, x, n):
    for i in range(n):
        if i % 3:
            holder.latest = [x[0], i, {"x": x * i}]


def _seeds(holder, x, n):
    for i in range(n):
        x[0] = np.random.default_rng(i).normal()


def _recurses(holder, x, n):
    if n > 1:
        rng = np.random.default_rng(n)
        _recurses(holder, x, n // 2)
        _recurses(holder, x, n - n // 2)
        x[0] += rng.normal()


def _keeps_a_window(holder, x, n):
    window = [x * 0]
    for i in range(n):
        holder.latest = x * i
        window.append(holder.latest)
        if len(window) > 50:
            window.pop(0)


@pytest.mark.parametrize(
    "function", [_formats, _stores_in_a_branch, _seeds, _recurses, _keeps_a_window]
)
def test_memory_stays_flat(function):
    compiled, holder, x, expected = ns.jit(function), Holder(), X.copy(), X.copy()
    compiled(Holder(), X.copy(), 4000)
    tracemalloc.start()
    try:
        compiled(holder, x, 4000)
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    function(plain := Holder(), expected, 4000)
    assert compiled.stats.stagings == 1 and peak < 100_000
    assert repr(holder.latest) == repr(plain.latest) and (x == expected).all()
