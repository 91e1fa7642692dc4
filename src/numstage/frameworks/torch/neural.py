"""Activations, layers and losses."""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import Any

import numpy as np
import torch

from ... import library
from ...library import condition
from ...library.operands import refuse_unless, same_length
from .. import formulas
from ..formulas import checked_indices, expit, holds, require_all
from ..table import Effect
from . import kinks
from .dtypes import as_dtype, promoted
from .functions import table, vector_norm

Function = Callable[..., Any]
F = torch.nn.functional

table.add("relu6", formulas.relu6)
table.add("leaky_relu", lambda x, negative_slope=0.01: formulas.leaky_relu(x, negative_slope))
table.add("elu", formulas.elu)
table.add("silu", formulas.silu)
table.add("logsigmoid", formulas.log_expit)
table.add("gelu", lambda x, approximate="none": formulas.gelu(x, approximate == "tanh"))
table.add("embedding", lambda indices, weight: weight[checked_indices(indices, IndexError)])


def _along_classes(function: Function) -> Function:
    def apply(x: Any, dim: Any, *, dtype: Any = None) -> Any:
        return function(as_dtype(x, dtype), operator.index(dim))

    return apply


table.add("softmax", _along_classes(formulas.softmax))
table.add("log_softmax", _along_classes(formulas.log_softmax))


@table("hardtanh")
def hardtanh(x: Any, min_val: Any = -1.0, max_val: Any = 1.0) -> Any:
    return np.where(x <= min_val, min_val, np.where(x >= max_val, max_val, x))


@table("softplus")
def softplus(x: Any, beta: Any = 1.0, threshold: Any = 20.0) -> Any:
    return np.where(x * beta > threshold, x, formulas.softplus(x * beta) / beta)


@table(F.dropout, Effect.VIEWS)
def dropout(x: Any, p: Any = 0.5, training: Any = True) -> Any:
    if training:
        reason = "dropout in training is not supported, as it draws from PyTorch's generator"
        refuse_unless(condition(p == 0), reason, "call `.eval()`, or pass a mask as an argument")
    return x


@table("linear")
def linear(x: Any, weight: Any, bias: Any = None) -> Any:
    return x @ weight.T if bias is None else x @ weight.T + bias


@table(F.layer_norm)
def layer_norm(
    x: Any, normalized_shape: Any, weight: Any = None, bias: Any = None, eps: Any = 1e-5
) -> Any:
    shape = formulas.integers(normalized_shape)
    last = tuple(range(-len(shape), 0))
    for axis, length in zip(last, shape):
        same_length(x.sizes[axis], library.size(length), ValueError, "got an axis of {}, not {}")
    y = (x - x.mean(last, keepdims=True)) / np.sqrt(x.var(last, keepdims=True) + eps)
    return _affine(y, weight, bias)


def _affine(x: Any, weight: Any, bias: Any) -> Any:
    x = x if weight is None else x * weight
    return x if bias is None else x + bias


@table(F.batch_norm)
def batch_norm(
    x: Any,
    mean: Any,
    variance: Any,
    *,
    weight: Any = None,
    bias: Any = None,
    momentum: Any = None,
    eps: Any = 1e-5,
) -> Any:
    """With running statistics, as in a module's `eval` mode."""
    channels = np.moveaxis(x, 1, -1)
    same_length(channels.sizes[-1], mean.sizes[0], ValueError, "got {} channels, not {}")
    return np.moveaxis(_affine((channels - mean) / np.sqrt(variance + eps), weight, bias), -1, 1)


@table(F.normalize)
def normalize(x: Any, p: Any = 2.0, dim: Any = 1, eps: Any = 1e-12) -> Any:
    return x / formulas.clamp(vector_norm(x, p, dim, True), eps, None)


@table(F.one_hot)
def one_hot(x: Any, num_classes: Any = -1) -> Any:
    count = x.max() + 1 if holds(num_classes == -1) else num_classes
    require_all((x >= 0) & (x < count), ValueError, "class values must be in range")
    return x[..., None] == library.call(np.arange, (count,), {})


# Recurrent cells


def _projections(
    x: Any, h: Any, w_ih: Any, w_hh: Any, b_ih: Any = None, b_hh: Any = None
) -> tuple[Any, Any]:
    same_length(x.sizes[0], h.sizes[0], ValueError, "the input has a batch of {}, the state of {}")
    return linear(x, w_ih, b_ih), linear(h, w_hh, b_hh)


def _gates(x: Any, h: Any, count: int) -> list[Any]:
    return formulas.in_pieces(x, 1, [h.shape[1]] * count)


table.add("rnn_tanh_cell", lambda *args: np.tanh(operator.add(*_projections(*args))))
table.add("rnn_relu_cell", lambda *args: formulas.relu(operator.add(*_projections(*args))))


@table("gru_cell")
def gru_cell(x: Any, h: Any, *weights: Any) -> Any:
    ours, theirs = (_gates(part, h, 3) for part in _projections(x, h, *weights))
    reset, keep = expit(ours[0] + theirs[0]), expit(ours[1] + theirs[1])
    new = np.tanh(ours[2] + reset * theirs[2])
    return (h - new) * keep + new


@table("lstm_cell")
def lstm_cell(x: Any, state: Any, *weights: Any) -> Any:
    h, c = state
    admit, keep, new, show = _gates(operator.add(*_projections(x, h, *weights)), h, 4)
    c = expit(keep) * c + expit(admit) * np.tanh(new)
    return expit(show) * np.tanh(c), c


# Losses


def _reduced(losses: Any, reduction: str) -> Any:
    return losses if reduction == "none" else losses.sum() if reduction == "sum" else losses.mean()


def _loss(function: Function) -> Function:
    def loss(x: Any, target: Any, *, reduction: str = "mean", **options: Any) -> Any:
        return _reduced(function(*promoted(x, target), **options), reduction)

    return loss


def _huber(x: Any, target: Any, delta: Any = 1.0) -> Any:
    gap = abs(x - target)
    return np.where(gap < delta, 0.5 * gap * gap, delta * (gap - 0.5 * delta))


def _smooth_l1(x: Any, target: Any, beta: Any = 1.0) -> Any:
    return np.where(
        beta == 0, kinks.absolute(x - target), _huber(x, target, beta) / (beta + (beta == 0))
    )


def _logistic(x: Any, target: Any) -> Any:
    x, target = formulas.same_shapes(x, target)
    return (1 - target) * x - formulas.log_expit(x)


table.add(F.mse_loss, _loss(lambda x, target: (x - target) ** 2))
table.add(F.l1_loss, _loss(lambda x, target: kinks.absolute(x - target)))
table.add(F.huber_loss, _loss(_huber))
table.add(F.smooth_l1_loss, _loss(_smooth_l1))
table.add(F.binary_cross_entropy_with_logits, _loss(_logistic))


@table(F.nll_loss)
def nll_loss(x: Any, target: Any, *, ignore_index: Any = -100, reduction: str = "mean") -> Any:
    counts = target != ignore_index
    picked = formulas.pick(x, np.where(counts, target, 0), min(1, x.ndim - 1), IndexError)
    losses = np.where(counts, -picked, 0)
    if reduction == "mean":
        return losses.sum() / counts.sum().astype(x.dtype)
    return _reduced(losses, reduction)


@table(F.cross_entropy)
def cross_entropy(x: Any, target: Any, *, ignore_index: Any = -100, reduction: str = "mean") -> Any:
    classes = min(1, x.ndim - 1)
    logs = formulas.log_softmax(x, classes)
    if target.dtype.kind == "f":
        return _reduced(-operator.mul(*formulas.same_shapes(logs, target)).sum(classes), reduction)
    return nll_loss(logs, target, ignore_index=ignore_index, reduction=reduction)
