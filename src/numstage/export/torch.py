"""PyTorch runs eagerly: its control flow is Python's, and autograd follows the path taken."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch

from ..graph import DType
from .target import Array, Integer, Lengths, Placeholder, Target

_SAME_NAMES = """
    absolute add arccos arccosh arcsin arcsinh arctan arctan2 arctanh bitwise_and bitwise_or
    bitwise_xor ceil complex copysign cos cosh divide exp exp2 expm1 floor floor_divide
    fmod gcd hypot imag isfinite isinf isnan log log10 log1p log2 logaddexp logaddexp2
    logical_and logical_not logical_or logical_xor multiply negative nextafter
    not_equal real reciprocal remainder signbit sin sinh sqrt subtract tan tanh trunc where
"""
_SPECIAL = """
    erf erfc erfcx erfinv expit gammainc gammaincc gammaln i0 i0e i1 i1e log_ndtr ndtri psi
"""
_COMPARISONS = ("less", "less_equal", "greater", "greater_equal")


def _dtype(dtype: DType) -> Any:
    return getattr(torch, dtype.name)


def _ordered(x: Array) -> Array:
    """PyTorch cannot compare wide unsigned integers, which every check of indices does."""
    if x.dtype == torch.uint64:
        return x.to(torch.int64) ^ -(2**63)
    return x.to(torch.int64) if x.dtype in (torch.uint16, torch.uint32) else x


def _comparison(name: str) -> Callable[..., Array]:
    return lambda a, b: getattr(torch, name)(_ordered(a), _ordered(b))


def _extreme(pick: Callable[..., Array]) -> Callable[..., Array]:
    def call(x: Array, other: Any) -> Array:
        """`other` is another array, or the axes to fold."""
        if x.dtype != torch.uint64:
            return pick(x, other)
        best = pick(_ordered(x), other if isinstance(other, tuple) else _ordered(other))
        return (best ^ -(2**63)).to(x.dtype)

    return call


def _product(x: Array, axes: Lengths) -> Array:
    for axis in sorted(axes, reverse=True):
        x = x.prod(axis)
    return x


def _unless_failed(routine: Callable[..., Any]) -> Callable[..., Array]:
    def call(*operands: Array) -> Array:
        result, info = routine(*operands)
        return result * torch.nan if info.any() else result

    return call


def _right_shift(x: Array, count: Array) -> Array:
    if x.dtype != torch.uint64:
        return x >> count
    x, count = x.to(torch.int64), count.to(torch.int64)
    return ((x >> count) & ~(-2 << (63 - count))).to(torch.uint64)


class _Derivative(torch.autograd.Function):
    @staticmethod
    def forward(x: Array, derivative: Callable[..., Any]) -> Array:
        return x.clone()

    @staticmethod
    def setup_context(ctx: Any, inputs: Any, output: Array) -> None:
        ctx.derivative = inputs[1]

    @staticmethod
    def backward(ctx: Any, *cotangents: Array) -> Any:
        return ctx.derivative(*cotangents)


class Torch(Target):
    name = "PyTorch"
    has_unsigned_arithmetic = False
    functions = {
        **{name: getattr(torch, name) for name in _SAME_NAMES.split()},
        **{name: getattr(torch.special, name) for name in _SPECIAL.split()},
        **{name: _comparison(name) for name in _COMPARISONS},
        "gate": lambda is_open, x: torch.where(is_open, x, x.detach()) if x.requires_grad else x,
        "maximum": _extreme(torch.maximum),
        "minimum": _extreme(torch.minimum),
        "equal": torch.eq,
        "power": torch.pow,
        "rint": torch.round,
        "sign": lambda x: torch.where(x.isnan(), x, x.sgn()),
        "conjugate": torch.conj_physical,
        "invert": torch.bitwise_not,
        "left_shift": torch.bitwise_left_shift,
        "right_shift": _right_shift,
        "frexp_mantissa": lambda x: torch.frexp(x)[0],
        "frexp_exponent": lambda x: torch.frexp(x)[1],
    }
    reductions = {
        "add": torch.sum,
        "multiply": _product,
        "maximum": _extreme(torch.amax),
        "minimum": _extreme(torch.amin),
        "logical_and": torch.all,
        "logical_or": torch.any,
    }
    routines = {
        **{name: getattr(torch.fft, name) for name in ("fft", "ifft", "rfft", "irfft")},
        **{name: getattr(torch.linalg, name) for name in ("det", "slogdet", "eigvalsh", "svdvals")},
        "solve": _unless_failed(torch.linalg.solve_ex),
        "inv": _unless_failed(torch.linalg.inv_ex),
        "cholesky": _unless_failed(torch.linalg.cholesky_ex),
        "qr": lambda a, is_complete: torch.linalg.qr(a, "complete" if is_complete else "reduced"),
        "any_svd": torch.linalg.svd,
    }

    @staticmethod
    def describe(obj: Any) -> Placeholder | None:
        if not isinstance(obj, torch.Tensor):
            return None
        return Placeholder(tuple(obj.shape), np.dtype(str(obj.dtype).removeprefix("torch.")))

    def array(self, obj: Any, dtype: DType) -> Array:
        return obj if isinstance(obj, torch.Tensor) else torch.from_numpy(np.array(obj, dtype))

    def concrete(self, x: Array) -> np.ndarray:
        return np.asarray(x.numpy(force=True))

    def is_mutable(self, obj: Any) -> bool:
        return True

    def memory(self, obj: Any) -> np.ndarray | None:
        return self.concrete(obj) if isinstance(obj, torch.Tensor) else obj

    def assign(self, obj: Any, contents: Array) -> None:
        obj[...] = contents if isinstance(obj, torch.Tensor) else self.concrete(contents)

    def deliver(self, results: list[Array]) -> list[Array]:
        """Here equal values may share memory, which the caller could tell by a write."""
        return list(map(self.copy, results))

    stop_gradient = staticmethod(torch.detach)
    with_derivative = staticmethod(_Derivative.apply)

    def cast(self, x: Array, dtype: DType) -> Array:
        return x.to(_dtype(dtype))

    arange = staticmethod(torch.arange)
    reshape = staticmethod(torch.reshape)
    transpose = staticmethod(torch.permute)
    broadcast = staticmethod(torch.broadcast_to)
    concatenate = staticmethod(torch.cat)
    matmul = staticmethod(torch.matmul)

    def block(self, x: Array, corner: Sequence[Integer], shape: Lengths) -> Array:
        return x[tuple(slice(start, start + n) for start, n in zip(corner, shape))]

    def copy(self, x: Array) -> Array:
        return x.clone(memory_format=torch.contiguous_format)

    def with_block(self, x: Array, corner: Sequence[Integer], block: Array) -> Array:
        self.block(x, corner, block.shape).copy_(block)
        return x

    def stride(self, x: Array, steps: Sequence[int]) -> Array:
        if backwards := [axis for axis, step in enumerate(steps) if step < 0]:
            x = (x if x.dtype.is_signed else x.to(torch.int64)).flip(backwards).to(x.dtype)
        return super().stride(x, list(map(abs, steps)))

    def scatter(self, line: Array, positions: Array, elements: Array) -> Array:
        return line.index_put_((positions,), elements.clone())  # which may be a view of the line

    def argmax(self, x: Array, axis: int, is_least: bool) -> Array:
        x = x.to(torch.uint8) if x.dtype == torch.bool else _ordered(x)
        return x.argmin(axis) if is_least else x.argmax(axis)

    def argsort(self, line: Array) -> Array:
        return _ordered(line).argsort(stable=True)


TARGET = Torch
