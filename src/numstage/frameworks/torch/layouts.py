"""A new tensor's axes lie in memory in the order that PyTorch would give them.

`x.T * 2` is transposed as `x.T` is. So `view` fails, and `reshape` copies, just where PyTorch's do.
A trial shows the order, since its examples are laid out like the operands that they stand for.
"""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch

from ... import ops
from ...graph import Argument, Node, current, sizes
from ...library import Layout, Traced
from ...library.operands import copy_of
from ...rewrite.aliasing import root
from ...staging.tensors import Tensor
from ..trials import Trial
from .memory import to_tensor
from .strides import merges_axes

# For each axis, its place from the outermost in memory. One of length one stays in its own.
Ranks = tuple[int, ...]
BROADCAST = -1  # the rank of an axis whose stride is zero


class TorchTensor(Tensor):
    """If its array's layout is `UNKNOWN`, it may lie as its ranks say only once it is returned."""

    framework, plain_type = "torch", torch.Tensor
    realise = staticmethod(to_tensor)

    def __init__(self, array: Any, is_detached: Any = False, ranks: Any = None) -> None:
        super().__init__(array, is_detached)
        self.ranks = tuple(range(self.array.ndim)) if ranks is None else ranks

    def parts(self) -> tuple[Any, ...]:
        return *super().parts(), self.ranks

    def real_parts(self) -> tuple[Any, ...]:
        return *super().real_parts(), *(self.ranks if self.array.layout is Layout.UNKNOWN else ())

    @property
    def known_ranks(self) -> Ranks | None:
        """None if they depend on the path taken, or the array is not from PyTorch."""
        is_fixed = all(type(rank) is int for rank in self.ranks)
        return self.ranks if is_fixed and _layout(self.ranks) is self.array.layout else None


def description(x: torch.Tensor) -> tuple[Ranks, bool]:
    """All that staging learns from strides: the ranks, and that no two elements share a place."""
    return _description(x.shape, x.stride())


def ranks_of(x: torch.Tensor) -> Ranks:
    return description(x)[0]


@functools.lru_cache(maxsize=256)  # A guard asks at every call.
def _description(shape: Sequence[int], strides: Sequence[int]) -> tuple[Ranks, bool]:
    ranks = [BROADCAST if n > 1 and not strides[k] else k for k, n in enumerate(shape)]
    moving = [k for k, n in enumerate(shape) if n > 1 and strides[k]]
    for rank, axis in zip(moving, sorted(moving, key=lambda k: -strides[k])):
        ranks[axis] = rank
    axes = sorted((stride, n) for stride, n in zip(strides, shape) if n > 1)
    reaches = itertools.accumulate((stride * (n - 1) for stride, n in axes), initial=0)
    return tuple(ranks), all(stride > reach for (stride, _), reach in zip(axes, reaches))


def _layout(ranks: Ranks) -> Layout:
    in_order = all(rank in (axis, BROADCAST) for axis, rank in enumerate(ranks))
    return Layout.C_ORDER if in_order else Layout.PERMUTED


def _order(ranks: Ranks) -> list[int]:
    """The axes, from the outermost."""
    return sorted(range(len(ranks)), key=lambda k: k if ranks[k] == BROADCAST else ranks[k])


def _inverse(order: Sequence[int]) -> list[int]:
    return [order.index(k) for k in range(len(order))]


def with_ranks(x: Tensor, ranks: Ranks, is_sure: bool = True) -> TorchTensor:
    layout = _layout(ranks) if is_sure else Layout.UNKNOWN
    return TorchTensor(Traced(x.array.value, layout=layout), x.is_detached, ranks)


# Examples


def _in_order(x: TorchTensor) -> Ranks:
    return tuple(range(x.array.ndim))


def _backwards(x: TorchTensor) -> Ranks:
    return _in_order(x)[:: 1 if x.array.layout is Layout.C_ORDER else -1]


def _broadcast(x: TorchTensor) -> Ranks:
    return (BROADCAST,) * x.array.ndim


def example(
    x: Any, array: np.ndarray, guess: Callable[[TorchTensor], Ranks] = _in_order
) -> torch.Tensor:
    ranks = x.known_ranks or guess(x)
    order = _order(ranks)
    stored = array[(*(slice(1 if rank == BROADCAST else None) for rank in ranks), ...)]
    dense = np.asarray(stored.transpose(order), order="C").transpose(_inverse(order))
    return torch.from_numpy(dense).expand(array.shape)


# Results


def laid_out(trial: Trial, results: Sequence[Tensor]) -> list[Tensor]:
    """Where an operand's order is in doubt, a result's is not if unlike guesses agree on it."""
    operands, trials = trial.call.tensors, [trial]
    are_known = all(x.known_ranks is not None for x in operands)
    is_plain = are_known and all(x.array.layout is Layout.C_ORDER for x in operands)
    if not are_known and any(x.array.ndim > 1 for x in results):
        guesses = (functools.partial(example, guess=guess) for guess in (_backwards, _broadcast))
        trials += map(trial.call.run, guesses)

    def settle(x: Tensor, real: torch.Tensor, *others: torch.Tensor) -> Tensor:
        ranks = ranks_of(real)
        is_sure = _shows_order(x.array, real) or is_plain
        is_sure &= all(_order(ranks_of(other)) == _order(ranks) for other in others)
        viewed = next((y for y in operands if root(y.array.value) is root(x.array.value)), None)
        leader = None if is_sure else _leader(operands, [real, *others])
        if viewed is None and leader is not None:
            stored = _arranged(x, _in_order(leader)).array.value
            return TorchTensor(Traced(stored, layout=Layout.UNKNOWN), x.is_detached, leader.ranks)
        if viewed is None:
            return with_ranks(_arranged(x, ranks), ranks, is_sure)
        is_inherited = viewed.array.layout is x.array.layout is Layout.UNKNOWN
        if is_sure and not (is_inherited or _hangs_on_gaps(x.array, viewed.array, ranks)):
            return with_ranks(x, ranks)
        return x

    return [settle(*each) for each in zip(results, *(each.results for each in trials))]


def _leader(operands: Sequence[TorchTensor], results: Sequence[torch.Tensor]) -> TorchTensor | None:
    """The operand in doubt whose order a result has under each guess, and so on each path."""
    first = next((x for x in operands if x.known_ranks is None and x.array.ndim > 1), None)
    guesses = None if first is None else [_in_order(first), _backwards(first)]
    return first if [*map(ranks_of, results[:2])] == guesses else None


def _shows_order(x: Traced, real: torch.Tensor) -> bool:
    """An axis that happens to be short in this call does not. A longer one then stages again."""
    axes = [(n, length) for n, length in zip(x.sizes, real.shape) if n != 1]
    short = [n for n, length in axes if length < 2 and len(axes) > 1]
    return all(current().facts.specialise(sizes.less(n, 2)) for n in short)


def _is_whole(x: Traced) -> bool:
    buffer = root(x.value)
    is_dense = buffer.is_contiguous if isinstance(buffer, Argument) else isinstance(buffer, Node)
    return is_dense and sizes.product(Traced(buffer).sizes) == sizes.product(x.sizes)


def is_like_example(x: TorchTensor) -> bool:
    return x.known_ranks is not None and _is_whole(x.array)


def _hangs_on_gaps(x: Traced, viewed: Traced, ranks: Ranks) -> bool:
    """An example has no gaps. So it may keep its order in a reshape where they force a copy."""
    if _is_whole(viewed):
        return False
    is_reshaped = isinstance(x.value, ops.Reshape) and x.value is not viewed.value
    return is_reshaped and _layout(ranks) is Layout.PERMUTED and merges_axes(viewed.sizes, x.sizes)


def _arranged(x: Tensor, ranks: Ranks) -> Tensor:
    value, order = x.array.value, _order(ranks)
    if order != sorted(order):
        value = ops.transpose(copy_of(ops.transpose(value, order)), _inverse(order))
    elif x.array.layout is not Layout.C_ORDER:
        value = copy_of(value)
    return TorchTensor(Traced(value), x.is_detached)
