"""SciPy's special functions, where a target lacks one or differs at the edge of its domain."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from ..graph import Value
from ..rewrite.rules import apply


def _incomplete_gamma(function: str, at_zero: int) -> Callable[..., Value]:
    def defined(f: Any, a: Value, x: Value) -> Value:
        is_low = f.logical_or(f.equal(x, 0), f.equal(a, np.inf))
        is_high = f.logical_or(f.equal(a, 0), f.equal(x, np.inf))
        inside = f.where(is_low, at_zero, f.where(is_high, 1 - at_zero, apply(function, a, x)))
        is_valid = f.logical_and(f.greater_equal(a, 0), f.greater_equal(x, 0))
        has_limit = f.logical_not(f.logical_and(is_low, is_high))
        return f.where(f.logical_and(is_valid, has_limit), inside, np.nan)

    return defined


def _of_positives(function: str, at_zero: float) -> Callable[..., Value]:
    def defined(f: Any, x: Value) -> Value:
        return f.where(f.equal(x, 0), at_zero, f.where(f.less(x, 0), np.nan, apply(function, x)))

    return defined


def _gammasgn(f: Any, x: Value) -> Value:
    whole = f.floor(x)
    left = f.where(f.equal(x, whole), np.nan, f.subtract(1, f.multiply(2, f.remainder(whole, 2))))
    return f.where(f.less(x, 0), left, f.where(f.equal(x, 0), f.sign(f.divide(1, x)), f.sign(x)))


CORRECTED: dict[str, Callable[..., Value]] = {
    "gammaln": lambda f, x: f.where(f.isinf(x), x, apply("gammaln", x)),
    "psi": lambda f, x: f.where(f.equal(x, 0), f.divide(-1, x), apply("psi", x)),
    "gammainc": _incomplete_gamma("gammainc", 0),
    "gammaincc": _incomplete_gamma("gammaincc", 1),
    **{name: _of_positives(name, -np.inf) for name in ("y0", "y1")},
    **{name: _of_positives(name, np.inf) for name in ("k0", "k1", "k0e", "k1e")},
}
COMPOSED: dict[str, Callable[..., Value]] = {
    "erfcinv": lambda f, x: f.multiply(f.ndtri(f.multiply(x, 0.5)), -math.sqrt(0.5)),
    "gamma": lambda f, x: f.multiply(f.gammasgn(x), f.exp(f.gammaln(x))),
    "gammasgn": _gammasgn,
}
