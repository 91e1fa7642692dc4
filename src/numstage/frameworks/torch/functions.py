"""Creation, elementwise work, reductions and products. A trial settles each result's dtype."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable
from typing import Any

import numpy as np
import torch

from ... import library
from ...graph import sizes
from ...library import Kind, Traced, Unsupported, creation
from ...library.operands import require
from .. import formulas
from ..formulas import as_number, axes, cast, integers, require_all, unary
from ..table import Effect, Table
from . import kinks
from .dtypes import FROM_NUMPY, as_dtype, floating, promoted, stored_as, to_numpy
from .overlaps import require_apart

Function = Callable[..., Any]
table = Table(torch, torch.Tensor, torch.nn.functional, torch.special)
table.add_conversions()
table.add("item", lambda x: x.item(), Effect.CREATES)


def shape_from(lengths: tuple[Any, ...]) -> tuple[Any, ...]:
    """Both `f(2, 3)` and `f((2, 3))` give a shape."""
    return integers(lengths[0] if len(lengths) == 1 else lengths)


# Creation


def _filled(value: int) -> Function:
    return lambda *lengths, size=None, dtype=None: _full(shape_from(lengths or (size,)), value)


def _full(size: Any, fill_value: Any, *, dtype: Any = None) -> Any:
    fitted = fill_value if dtype is None else stored_as(fill_value, to_numpy(dtype))
    return creation.full(integers(size), fitted)


def _new_full(x: Any, size: Any, fill_value: Any, dtype: Any = None) -> Any:
    return _full(size, fill_value, dtype=dtype or FROM_NUMPY[x.dtype])


for _name, _value in (("zeros", 0), ("empty", 0), ("ones", 1)):
    _fill = _filled(_value)
    table.add(_name, _fill, Effect.CREATES)
    table.add(f"{_name}_like", lambda x, *, dtype=None, fill=_fill: fill(x.shape), Effect.CREATES)
    table.add(f"new_{_name}", lambda x, *size, dtype=None, fill=_fill: fill(*size), Effect.CREATES)
table.add("full", _full, Effect.CREATES)
table.add("new_full", _new_full, Effect.CREATES)
table.add(
    "full_like",
    lambda x, fill_value, dtype=None: _new_full(x, x.shape, fill_value, dtype),
    Effect.CREATES,
)
table.add("tensor", lambda data, *, dtype=None: creation.array(data), Effect.CREATES)
table.add("new_tensor", lambda x, data, dtype=None: creation.array(data), Effect.CREATES)
table.add("clone", lambda x: x)


table.add("eye", lambda n, m=None, *, dtype=None: formulas.eye(n, m), Effect.CREATES)


@table("arange", Effect.CREATES)
def arange(start: Any, end: Any = None, step: Any = 1, *, dtype: Any = None) -> Any:
    counted = formulas.arange(*((0, start, step) if end is None else (start, end, step)))
    if counted.dtype.kind == "f" and not (dtype is None or dtype.is_floating_point):
        raise Unsupported("the bounds must be integers if the dtype is")
    return counted


@table("linspace", Effect.CREATES)
def linspace(start: Any, end: Any, steps: Any, *, dtype: Any = None) -> Any:
    if not (dtype is None or dtype.is_floating_point):
        raise Unsupported("the dtype must be a float")
    return library.call(np.linspace, (as_number(start), as_number(end), steps), {})


# Elementwise


def in_place(function: Function) -> Function:
    @functools.wraps(function)
    def update(x: Any, *args: Any, **keywords: Any) -> None:
        result = cast(function(x, *args, **keywords), x.dtype)
        require_apart(x, [*args, *keywords.values()], "update")
        x[...] = result

    return update


def elementwise(names: str, function: Function, symbol: str = "") -> None:
    """Register a function, its form that works in place, and its operators."""
    table.add(names, function)
    table.add(" ".join(f"{name}_" for name in names.split()), in_place(function), Effect.WRITES)
    if symbol:
        table.add(getattr(operator, f"__{symbol}__"), function)
        if augmented := getattr(operator, f"__i{symbol}__", None):
            table.add(augmented, in_place(function), Effect.WRITES)


def _on_floats(function: Function) -> Function:
    return lambda x: function(floating(x))


def _on_promoted(function: Function) -> Function:
    return lambda x, other: function(*promoted(x, other))


def _rounding(function: Function) -> Function:
    return lambda x: function(x) if x.dtype.kind == "f" else x


def _dividing(function: Function) -> Function:
    def divide(x: Any, other: Any) -> Any:
        x, other = promoted(x, other)
        if x.dtype.kind != "f":
            require_all(other != 0, RuntimeError, "ZeroDivisionError")
        return function(x, other)

    return divide


def _scaled(function: Function) -> Function:
    def apply(x: Any, other: Any, *, alpha: Any = None) -> Any:
        x, other = promoted(x, other)
        return function(x, other if alpha is None else cast(alpha, x.dtype) * other)

    return apply


def _div(x: Any, other: Any, *, rounding_mode: str | None = None) -> Any:
    if rounding_mode == "floor":
        return _dividing(np.floor_divide)(x, other)
    x, other = promoted(x, other)
    if rounding_mode and x.dtype.kind != "f":
        return (x - _dividing(np.fmod)(x, other)) // other
    quotient = floating(x) / floating(other)
    return np.trunc(quotient) if rounding_mode else quotient


def _lerp(x: Any, end: Any, weight: Any) -> Any:
    """From the nearer end, so that both ends are exact."""
    weight, gap = cast(weight, x.dtype), end - x
    return np.where(abs(weight) < 0.5, x + weight * gap, end - gap * (1 - weight))


for _name in (
    *("exp", "exp2", "expm1", "log", "log2", "log10", "log1p", "sqrt", "sin", "cos", "tan"),
    *("sinh", "cosh", "tanh", "asin", "acos", "atan", "asinh", "atanh", "reciprocal"),
    *("arcsin", "arccos", "arctan", "arcsinh", "arctanh", "deg2rad", "rad2deg"),
):
    elementwise(_name, _on_floats(getattr(np, _name)))
for _name in ("isnan", "isinf", "isfinite", "logical_not", "square"):
    elementwise(_name, unary(getattr(np, _name)))
for _name in ("floor", "ceil", "trunc", "round"):
    elementwise(_name, _rounding(getattr(np, _name)))
for _name in ("logaddexp", "hypot", "logical_and", "logical_or", "logical_xor"):
    elementwise(_name, _on_promoted(getattr(np, _name)))
for _name in ("lt", "le", "gt", "ge", "eq", "ne"):
    elementwise(_name, _on_promoted(getattr(operator, _name)), _name)
for _name in ("and", "or", "xor"):
    elementwise(f"bitwise_{_name}", _on_promoted(getattr(np, f"bitwise_{_name}")), _name)
elementwise("add", _scaled(np.add), "add")
elementwise("sub subtract", _scaled(np.subtract), "sub")
elementwise("mul multiply", _on_promoted(np.multiply), "mul")
elementwise("div divide true_divide", _div, "truediv")
elementwise("floor_divide", _dividing(np.floor_divide), "floordiv")
elementwise("remainder", _dividing(np.remainder), "mod")
elementwise("fmod", _dividing(np.fmod))
elementwise("pow", kinks.power, "pow")
elementwise("maximum", kinks.of_two(np.maximum))
elementwise("minimum", kinks.of_two(np.minimum))
elementwise("acosh arccosh", kinks.acosh)
elementwise("neg negative", lambda x: -x, "neg")
elementwise("abs absolute", kinks.absolute, "abs")
elementwise("bitwise_not", lambda x: ~x, "invert")
elementwise("sign", lambda x: np.where(x != x, 0, np.sign(x)))
elementwise("rsqrt", _on_floats(lambda x: 1 / np.sqrt(x)))
elementwise("sigmoid expit", _on_floats(formulas.expit))
elementwise("erf", _on_floats(formulas.erf))
elementwise("erfc", _on_floats(formulas.erfc))
elementwise("relu", formulas.relu)
elementwise("atan2 arctan2", kinks.atan2)
elementwise("clamp clip", kinks.clamp)
elementwise("clamp_min", lambda x, min: kinks.clamp(x, min))
elementwise("clamp_max", lambda x, max: kinks.clamp(x, None, max))
elementwise("lerp", _lerp)
elementwise("addcmul", lambda x, a, b, *, value=1: x + value * a * b)
elementwise("addcdiv", lambda x, a, b, *, value=1: x + value * a / b)
elementwise("masked_fill", lambda x, mask, value: np.where(mask, stored_as(value, x.dtype), x))
elementwise("tril", lambda x, diagonal=0: np.tril(x, diagonal))
elementwise("triu", lambda x, diagonal=0: np.triu(x, diagonal))
table.add(abs, kinks.absolute)


@table(torch.where)
def where(condition: Any, input: Any = None, other: Any = None) -> Any:
    if input is None:
        return np.nonzero(condition)
    return np.where(condition, *promoted(input, other))


table.add(torch.Tensor.where, lambda x, condition, other: where(condition, x, other))
table.add("nonzero", lambda x, *, as_tuple=False: np.nonzero(x) if as_tuple else np.argwhere(x))

# Reductions


def over(dim: Any) -> tuple[int, ...] | None:
    return axes(dim) or None  # An empty list means every axis.


def _reduction(function: Function) -> Function:
    def reduce(x: Any, dim: Any = None, keepdim: Any = False, *, dtype: Any = None) -> Any:
        return function(as_dtype(x, dtype), over(dim), keepdims=keepdim)

    return reduce


def _position(function: Function) -> Function:
    return lambda x, dim=None, keepdim=False: function(x, dim, keepdims=keepdim)


def _spread(function: Function) -> Function:
    def reduce(
        x: Any,
        dim: Any = None,
        unbiased: Any = True,
        keepdim: Any = False,
        *,
        correction: Any = None,
    ) -> Any:
        dim, unbiased = (None, dim) if isinstance(dim, bool) else (dim, unbiased)
        ddof = int(unbiased) if correction is None else correction
        return function(x, over(dim), ddof, keepdim)

    return reduce


def _variance(x: Any, dim: Any, ddof: Any, keepdim: Any) -> Any:
    return np.var(x, dim, ddof=ddof, keepdims=keepdim)


def _extreme(of_all: Function, position: Function, of_two: Function) -> Function:
    def extreme(x: Any, dim: Any = None, keepdim: Any = False) -> Any:
        if dim is None:
            return kinks.of_all(of_all, x)
        if isinstance(dim, Traced) and dim.kind is Kind.ARRAY:
            return kinks.of_two(of_two)(x, dim)
        indices = position(x, dim, keepdims=True)
        pair = np.take_along_axis(x, indices, dim), indices
        return pair if keepdim else [np.squeeze(part, dim) for part in pair]

    return extreme


for _name in ("sum", "mean", "amax", "amin", "any", "all", "count_nonzero"):
    table.add(_name, _reduction(getattr(np, _name)))
for _name in ("argmax", "argmin"):
    table.add(_name, _position(getattr(np, _name)))
table.add("prod", _reduction(kinks.prod))
table.add("var", _spread(_variance))
table.add("std", _spread(lambda *args: formulas.root(_variance(*args))))
table.add("max", _extreme(np.max, np.argmax, np.maximum))
table.add("min", _extreme(np.min, np.argmin, np.minimum))
table.add(
    "logsumexp", lambda x, dim, keepdim=False: formulas.logsumexp(floating(x), over(dim), keepdim)
)


def _running(function: Function) -> Function:
    def accumulate(x: Any, dim: Any, *, dtype: Any = None) -> Any:
        x = as_dtype(x, dtype)
        return function(cast(x, np.dtype(float)) if x.dtype.kind == "f" else x, dim)  # as it does

    return accumulate


table.add("cumsum", _running(np.cumsum))
table.add("cumprod", _running(kinks.cumprod))


@table(torch.linalg.vector_norm)
def vector_norm(x: Any, ord: Any = 2, dim: Any = None, keepdim: Any = False) -> Any:
    return kinks.norm(x, ord, over(dim), keepdim)


@table("norm")
def norm(x: Any, p: Any = "fro", dim: Any = None, keepdim: Any = False) -> Any:
    return vector_norm(
        x, 2 if p is None or (isinstance(p, str) and p == "fro") else p, dim, keepdim
    )


table.add(torch.linalg.norm, lambda x, *, dim=None, keepdim=False: vector_norm(x, 2, dim, keepdim))


@table("sort")
def sort(x: Any, dim: Any = -1, descending: Any = False, *, stable: Any = False) -> Any:
    if descending:  # Equal elements keep their order, and NaN counts as the greatest.
        order = x.shape[dim] - 1 - np.flip(np.argsort(np.flip(x, dim), dim, stable=True), dim)
    else:
        order = np.argsort(x, dim, stable=True)
    return np.take_along_axis(x, order, dim), order


table.add(
    "argsort", lambda x, dim=-1, descending=False, *, stable=False: sort(x, dim, descending)[1]
)

# Products


def _batched(x: Any, mat2: Any) -> Any:
    require(sizes.equal(x.sizes[0], mat2.sizes[0]), ValueError, "the batches differ in size")
    return x @ mat2


@table("einsum")
def einsum(equation: str, *operands: Any) -> Any:
    return np.einsum(equation, *operands)


table.add("matmul mm mv dot", lambda x, other: x @ other)
table.add(operator.matmul, lambda x, other: x @ other)
table.add("bmm", _batched)
table.add("addmm", lambda x, mat1, mat2: x + mat1 @ mat2)
table.add("outer", lambda x, vec2: np.outer(*promoted(x, vec2)))
table.add("trace", lambda x: np.trace(x))
table.add("diag", lambda x, diagonal=0: np.diag(x, diagonal))
