"""The parts of `scipy.special` that are better composed than called.

Its other ufuncs run as SciPy's own loops. Those here fuse and run in vectors, by the formulas that
SciPy uses, for real floats.
"""

from __future__ import annotations

import math
import sys
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from .. import ops
from ..graph import DType, Value, sizes
from .creation import asarray
from .folds import reduced_axes, with_kept_axes
from .operands import FLOAT, Unsupported, computed
from .registry import implements_optional, native_only_if
from .traced import Traced
from .ufuncs import call_ufunc, foreign_loop

_MODULE = "scipy.special"


def _composed(formula: Callable[..., Any]) -> Callable[..., Any]:
    """Register a formula for the ufunc of its name."""

    def loop(ufunc: np.ufunc, values: Sequence[Value], results: Sequence[DType]) -> list[Value]:
        if results[0].kind != "f":
            return foreign_loop(ufunc, values, results)
        return [formula(*map(computed, values)).value]

    @implements_optional(_MODULE, formula.__name__)
    def call(*args: Any, **keywords: Any) -> Any:
        return call_ufunc(loop, getattr(sys.modules[_MODULE], formula.__name__), *args, **keywords)

    return formula


@_composed
def erf(x: Traced) -> Traced:
    return computed(ops.apply("erf", x.value))


@_composed
def erfc(x: Traced) -> Traced:
    return computed(ops.apply("erfc", x.value))


@_composed
def ndtr(x: Traced) -> Any:
    return (0.5 * erfc(x.astype(FLOAT) * -math.sqrt(0.5))).astype(x.dtype)


@_composed
def expit(x: Traced) -> Any:
    return 1 / (1 + np.exp(-x))


@_composed
def log_expit(x: Traced) -> Any:
    return np.where(x < 0, x, -0.0) - np.log1p(np.exp(np.where(x < 0, x, -x)))


@_composed
def logit(p: Traced) -> Any:
    # Near one half the odds are near one, and their logarithm would lose its digits.
    return np.where((p < 0.3) | (p > 0.65), np.log(p / (1 - p)), 2 * np.arctanh(2 * p - 1))


@_composed
def xlogy(x: Traced, y: Traced) -> Any:
    return np.where((x == 0) & ~np.isnan(y), 0, x * np.log(y))


@_composed
def xlog1py(x: Traced, y: Traced) -> Any:
    return np.where((x == 0) & ~np.isnan(y), 0, x * np.log1p(y))


@_composed
def entr(x: Traced) -> Any:
    return np.where(x < 0, -np.inf, np.where(x == 0, 0, -x * np.log(x)))


@implements_optional(_MODULE, "softmax")
def softmax(x: Any, axis: Any = None) -> Any:
    x = asarray(x)
    powers = np.exp(x - x.max(axis, keepdims=True))
    return powers / powers.sum(axis, keepdims=True)


@implements_optional(_MODULE, "log_softmax")
def log_softmax(x: Any, axis: Any = None) -> Any:
    x = asarray(x)
    peak = x.max(axis, keepdims=True)
    shifted = x - np.where(np.isfinite(peak), peak, 0)
    return shifted - np.log(np.exp(shifted).sum(axis, keepdims=True))


@implements_optional(_MODULE, "logsumexp")
def logsumexp(a: Any, axis: Any = None, *, keepdims: Any = False) -> Any:
    a = asarray(a)
    if a.dtype.kind == "c" or not a.ndim:
        raise Unsupported("such a `logsumexp` is not supported", hint="pass a real array")
    a, axes = a if a.dtype.kind == "f" else a.astype(FLOAT), reduced_axes(axis, a)
    if len(axes) > 1:
        has_elements = sizes.less(0, sizes.product(a.sizes))
        native_only_if(
            has_elements, "SciPy fails on several axes of an empty array", "test for that first"
        )
    peak = a.max(axes, initial=-np.inf)
    shifted = a - with_kept_axes(peak, a, axes, True)
    # The peaks add exactly one each. Summing them apart keeps the digits of a small remainder.
    peaks = (shifted == 0).sum(axes, FLOAT).astype(a.dtype)
    rest = np.where(shifted == 0, 0, np.exp(shifted)).sum(axes)
    result = np.where(np.isfinite(peak), peak + np.log1p(rest + (peaks - 1)), peak)
    return with_kept_axes(result[()], a, axes, keepdims)
