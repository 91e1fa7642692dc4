"""`np.fft`, through NumPy's own loops, which also cut or pad the input to the length asked for."""

from __future__ import annotations

import functools
from typing import Any

import numpy as np
from numpy.fft import _pocketfft_umath as loops  # type: ignore[attr-defined]

from .. import ops
from ..graph import Param, Size, Type, Value, emit, sizes
from .creation import asarray, count_to, extents, new_shape
from .operands import (
    Unsupported,
    as_dtype,
    copy_of,
    layout_after,
    number,
    promoted,
    refuse_unless,
    require,
    size,
    stretch,
)
from .rearranging import roll
from .registry import implements
from .shapes import axis_tuple, moveaxis
from .traced import Kind, Traced


def _scale(name: str, n: Size, norm: Any, precision: Any) -> Any:
    if norm not in (None, "backward", "ortho", "forward"):
        raise ValueError(f"Invalid norm value {norm}")
    if norm != "ortho" and (norm == "forward") == name.startswith("i"):
        return 1
    count = Traced(as_dtype(number(n), precision), Kind.SCALAR)
    return 1 / (np.sqrt(count) if norm == "ortho" else count)


def _transform(name: str, a: Any, n: Any = None, axis: Any = -1, norm: Any = None) -> Traced:
    a = asarray(a)
    x = moveaxis(a, axis, -1)
    *batch, have = x.sizes
    wanted = size(n) if n is not None else 2 * (have - 1) if name == "irfft" else have
    require(sizes.less(0, wanted), ValueError, "Invalid number of FFT data points ({})", wanted)
    refuse_unless(sizes.less(0, have), "there is nothing to transform", "pad the array first")
    (points,) = new_shape(wanted)
    precision = np.finfo(promoted(a, 1.0)).dtype
    dtype = precision if name == "irfft" else promoted(a, 1j)
    shape = (*batch, sizes.quotient(points, 2) + 1 if name == "rfft" else points)
    scale = _scale(name, points, norm, precision)

    def run(loop: np.ufunc) -> list[Value]:
        offered = (a.dtype, precision if isinstance(scale, Traced) else int, dtype)
        takes, scales, gives = loop.resolve_dtypes(offered)
        inputs = ops.cast(x.value, takes), stretch(as_dtype(scale, scales), tuple(batch))
        call = emit(ops.Foreign(loop, inputs, given=[Param(Type(gives, shape))]))
        return [ops.cast(call.given[0], dtype)]

    if name == "rfft":
        is_odd = sizes.remainder(points, 2)
        (result,) = ops.cond(is_odd, lambda: run(loops.rfft_n_odd), lambda: run(loops.rfft_n_even))
    else:
        (result,) = run(getattr(loops, name))
    return Traced(copy_of(moveaxis(Traced(result), -1, axis).value), layout=layout_after(a))


def _transform_axes(name: str, a: Any, s: Any = None, axes: Any = None, norm: Any = None) -> Traced:
    x = asarray(a)
    if axes is None and s is not None:
        raise Unsupported("`s` without `axes` is deprecated", hint="pass `axes` too")
    chosen = range(x.ndim) if axes is None else axis_tuple(axes, x.ndim)
    lengths = [None] * len(chosen) if s is None else list(map(number, extents(s)))
    *others, last = [
        (number(x.sizes[k]) if n is not None and n == -1 else n, k)
        for n, k in zip(lengths, chosen, strict=True)
    ]
    # Only the last axis is real, so it goes first from real numbers and last back to them.
    rest = name.replace("r", "")
    steps = [*((rest, step) for step in others), (name, last)]
    for each, (n, axis) in steps if name == "irfft" else reversed(steps):
        x = _transform(each, x, n, axis, norm)
    return x


def _transform_planes(
    name: str, a: Any, s: Any = None, axes: Any = (-2, -1), norm: Any = None
) -> Traced:
    return _transform_axes(name, a, s, axes, norm)


for _name in ("fft", "ifft", "rfft", "irfft"):
    for _suffix, _function in (("", _transform), ("2", _transform_planes), ("n", _transform_axes)):
        implements(getattr(np.fft, _name + _suffix))(functools.partial(_function, _name))


@implements(np.fft.fftfreq)
def fftfreq(n: Any, d: Any = 1.0) -> Any:
    (count,) = new_shape([n])
    steps = count_to(count)
    return np.where(2 * steps < number(count), steps, steps - number(count)) * (1.0 / (n * d))


@implements(np.fft.rfftfreq)
def rfftfreq(n: Any, d: Any = 1.0) -> Any:
    (count,) = new_shape([n])
    return count_to(sizes.quotient(count, 2) + 1) * (1.0 / (n * d))


def _shift(sign: int, x: Any, axes: Any = None) -> Traced:
    x = asarray(x)
    chosen = range(x.ndim) if axes is None else axis_tuple(axes, x.ndim)
    return roll(x, [sign * sizes.quotient(x.sizes[k], 2) for k in chosen], tuple(chosen))


implements(np.fft.fftshift)(functools.partial(_shift, 1))
implements(np.fft.ifftshift)(functools.partial(_shift, -1))
