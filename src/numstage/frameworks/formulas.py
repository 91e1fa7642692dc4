"""What the frameworks have in common, and NumPy lacks. Each takes and gives our arrays."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from .. import library
from ..graph import DType, sizes
from ..library import Series, Traced, condition, number, size, trace
from ..library.creation import asarray, count_to
from ..library.operands import concrete, is_python, known_items, require, same_length
from ..library.special import erf, erfc, expit, log_expit
from ..staging.tensors import without_gradient

__all__ = ["erf", "erfc", "expit", "log_expit"]


def cast(x: Any, dtype: DType) -> Traced:
    """As C casts: unlike NumPy, the frameworks let a Python integer wrap."""
    x = trace(x)
    return x if x.dtype == dtype else asarray(x).astype(dtype)


def unary(function: Callable[[Any], Any]) -> Callable[[Any], Any]:
    """A function without its options, which may mean something else in a framework."""
    return lambda x: function(x)


def holds(test: Any) -> bool:
    """A condition that decides the result's type, and so must be known now."""
    return bool(concrete(condition(test), "this option"))


def require_all(test: Any, kind: type[Exception], message: str) -> None:
    require(condition(np.all(trace(test))), kind, message)


def integers(x: Any) -> tuple[Any, ...]:
    """A shape or some axes, from an integer, a sequence or a vector."""
    if isinstance(x, Series):
        x = x.unrolled()
    is_many = known_items(x) is not None or (isinstance(x, Traced) and x.ndim)
    return tuple(number(size(n)) for n in (x if is_many else [x]))


def axes(x: Any) -> Any:
    """A tuple of constant axes, or None for all."""
    return None if x is None else tuple(map(operator.index, integers(x)))


def same_shapes(x: Any, target: Any) -> tuple[Any, Any]:
    for have, want in zip(target.sizes, x.sizes):
        same_length(have, want, ValueError, "the target has an axis of {}, the input of {}")
    return x, target


def as_number(x: Any) -> Traced:
    """A number, or a tensor of one element, as Python has it."""
    return trace(x if is_python(x) else trace(x).item())


def eye(rows: Any, columns: Any) -> Any:
    return library.call(np.eye, integers((rows, rows if columns is None else columns)), {})


def arange(*bounds: Any) -> Any:
    start, stop, step = map(as_number, bounds)
    require_all((stop - start) * np.sign(step) >= 0, ValueError, "the bounds are against the step")
    (count,) = library.call(np.arange, (start, stop, step), {}).sizes
    return start + step * count_to(count)


def along(x: Any, axis: Any, index: Any) -> Any:
    """`x[:, :, index]`, which is a view even if it has one element."""
    return x[(slice(None),) * (operator.index(axis) % x.ndim) + (index, ...)]


def in_pieces(x: Any, axis: Any, lengths: Any) -> list[Any]:
    total = size(sum(lengths))
    require(sizes.equal(total, x.sizes[axis]), ValueError, "the pieces do not add up to the axis")
    starts = [sum(lengths[:k]) for k in range(len(lengths))]
    return [along(x, axis, slice(start, start + n)) for start, n in zip(starts, lengths)]


def unstack(x: Any, axis: Any) -> list[Any]:
    return [along(x, axis, k) for k in range(operator.index(x.shape[axis]))]


def checked_indices(indices: Any, kind: type[Exception] = ValueError) -> Any:
    """NumPy would count a negative one from the end."""
    require_all(indices >= 0, kind, "index out of range")
    return indices


def flat_where(test: Any, y: Any) -> Any:
    """`y`, with no gradient where the test holds."""
    return np.where(test, without_gradient(y), y) if y.dtype.kind == "f" else y


def root(x: Any, degree: Any = 2) -> Any:
    """Its gradient at zero is zero, as in the norms."""
    safe = np.where(x == 0, 1, x)
    return np.where(x == 0, 0, np.sqrt(safe) if holds(degree == 2) else safe ** (1 / degree))


def relu(x: Any) -> Any:
    return np.where(x <= 0, 0, x)


def leaky_relu(x: Any, slope: Any) -> Any:
    return np.where(x > 0, x, x * slope)


def elu(x: Any, alpha: Any = 1.0) -> Any:
    return np.where(x <= 0, alpha * np.expm1(np.where(x <= 0, x, 0)), x)


def silu(x: Any) -> Any:
    return x * expit(x)


def relu6(x: Any) -> Any:
    return np.where(x >= 6, 6, relu(x))


def clamp(x: Any, low: Any, high: Any) -> Any:
    """At a bound, the gradient goes to `x`."""
    x = x if low is None else np.where((x < low) | (low != low), low, x)
    return x if high is None else np.where((x > high) | (high != high), high, x)


def softplus(x: Any) -> Any:
    return -log_expit(-x)


def gelu(x: Any, is_approximate: bool) -> Any:
    if is_approximate:
        return 0.5 * x * (1 + np.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x * x * x)))
    return 0.5 * x * erfc(x * -math.sqrt(0.5))


def _peak(x: Any, axis: Any) -> Any:
    return x.max(axis, keepdims=True, initial=-np.inf)


def softmax(x: Any, axis: Any) -> Any:
    powers = np.exp(x - _peak(x, axis))
    return powers / powers.sum(axis, keepdims=True)


def log_softmax(x: Any, axis: Any) -> Any:
    shifted = x - _peak(x, axis)
    return shifted - np.log(np.exp(shifted).sum(axis, keepdims=True))


def logsumexp(x: Any, axis: Any, keepdims: Any) -> Any:
    peak = _peak(x, axis)
    peak = np.where(np.isfinite(peak), peak, 0)
    total = np.log(np.exp(x - peak).sum(axis, keepdims=True)) + peak
    return total if keepdims else np.squeeze(total, axis)


def pick(x: Any, labels: Any, axis: int, kind: type[Exception] = ValueError) -> Any:
    """For each label, the entry that it names along an axis of classes."""
    for have, want in zip(labels.sizes, np.moveaxis(x, axis, -1).sizes):
        require(sizes.equal(have, want), ValueError, "got {} labels for {} rows", have, want)
    chosen = np.take_along_axis(x, np.expand_dims(checked_indices(labels, kind), axis), axis)
    return np.squeeze(chosen, axis)
