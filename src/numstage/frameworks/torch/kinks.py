"""Functions with a point where no derivative exists, and the gradient that PyTorch gives there."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from ... import ops
from ...library import Kind, Traced, condition
from ...library.operands import is_python, refuse_unless
from ...staging.tensors import without_gradient
from .. import formulas
from ..formulas import cast, flat_where, holds, root
from .dtypes import floating, promoted, stored_as
from .notes import hollow

Function = Callable[..., Any]


def absolute(x: Any) -> Any:
    return flat_where(x != x, abs(x))


def acosh(x: Any) -> Any:
    """Its slope is even, also where its value is NaN."""
    x = floating(x)
    y = np.arccosh(np.where(x < 0, -x, x))
    return np.where(x < 0, np.nan - y, y)


def atan2(x: Any, other: Any) -> Any:
    y, x = map(floating, promoted(x, other))
    return flat_where((x == 0) & (y == 0), np.arctan2(y, x))


def power(x: Any, exponent: Any) -> Any:
    base, n = promoted(x, exponent)
    if base.dtype.kind != "f":
        reason = "a negative power of integers is not supported"
        refuse_unless(condition(np.all(n >= 0)), reason, "use floats")
        return base**n
    if not (is_python(exponent) and base.ndim):
        return flat_where(n == 0, base) ** n
    if not isinstance(exponent, Traced) and exponent not in (0, -0.5):
        return base**exponent
    # It takes a power of -1/2 for `rsqrt`, which differs at -0 and -inf.
    factor: Any = np.where(base == -np.inf, np.nan, np.copysign(1, np.where(base == 0, base, 1)))
    is_flat = (n == 0) | ((n == -0.5) & (base == -np.inf))
    return flat_where(is_flat, base) ** n * np.where(n == -0.5, without_gradient(factor), 1)


def prod(x: Any, axes: Any, keepdims: Any) -> Any:
    """Two zeros leave no slope, even beside an infinity."""
    zeros = np.count_nonzero(x == 0, axes, keepdims=keepdims)
    return flat_where(zeros > 1, np.prod(x, axes, keepdims=keepdims))


def cumprod(x: Any, axis: Any) -> Any:
    """From the first zero up to the second, only the first has a slope."""
    zeros = np.cumsum(x == 0, axis)
    after = np.cumprod(flat_where((x != 0) | (zeros > 1), x), axis)
    return np.where(zeros == 0, np.cumprod(x, axis), flat_where(zeros > 1, after))


def of_two(extreme: Function) -> Function:
    """Beside a NaN, each operand gets all of the gradient."""

    def apply(x: Any, other: Any) -> Any:
        x, other = promoted(x, other)
        y = extreme(x, other)
        return np.where(y != y, x + other, y) if y.dtype.kind == "f" else y

    return apply


def of_all(extreme: Function, x: Any) -> Any:
    """NaNs share the gradient, as ties do."""
    y = extreme(x)
    if y.dtype.kind != "f":
        return y

    def among_nans() -> list[Any]:
        return [(np.where(x != x, x, 0).sum() / cast((x != x).sum(), x.dtype)).value]

    (found,) = ops.cond(condition(y == y), lambda: [y.value], among_nans)
    return Traced(found, Kind.SCALAR)


def clamp(x: Any, min: Any = None, max: Any = None) -> Any:
    """At a bound the gradient goes to `x`. Between equal bounds, or at a NaN, it may go nowhere."""
    for bound in (min, max):
        x = x if bound is None else promoted(x, bound)[0]
    bounds: list[Any] = [
        bound if bound is None else stored_as(bound, x.dtype) for bound in (min, max)
    ]
    low, high = bounds
    y = formulas.clamp(x, low, high)
    if y.dtype.kind != "f":
        return y
    y = without_gradient(y)
    routed: Any = y
    if max is not None and not is_python(max):
        routed = np.where(x > high if low is None else (x > high) | (high < low), high, routed)
    if min is not None and not is_python(min):
        routed = np.where(x < low if high is None else (x < low) & (low < high), low, routed)
    routed = routed if routed is y else np.where(y != y, routed + np.nan, routed)
    return np.where((low is None or x >= low) & (high is None or x <= high), x, routed)


def norm(x: Any, ord: Any, axes: Any, keepdims: Any) -> Any:
    if holds(ord == 2):
        return root(np.sum(x * x, axes, keepdims=keepdims))
    if holds(abs(ord) == np.inf):
        return (np.max if holds(ord > 0) else np.min)(abs(x), axes, keepdims=keepdims)
    if holds(ord == 0):
        return hollow(np.sum(cast(x != 0, x.dtype), axes, keepdims=keepdims), x)
    if holds(ord == 1):
        return np.sum(absolute(x), axes, keepdims=keepdims)
    total = np.sum(flat_where(x == 0, abs(x) ** ord), axes, keepdims=keepdims)
    return root(total, ord) if holds(ord > 0) else total ** (1 / ord)
