"""TensorFlow's functions. It promotes nothing, so a trial has shown that the dtypes agree."""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import Any

import numpy as np
import tensorflow as tf

from ... import library
from ...graph import BOOL, Constant
from ...library import Kind, Series, Traced, Unsupported, condition, creation, trace
from ...library.operands import as_dtype, refuse_unless, same_length
from .. import formulas
from ..formulas import as_number, axes, cast, checked_indices, holds, integers, require_all, unary
from ..table import Effect, Table

Function = Callable[..., Any]
CREATES = Effect.CREATES
_DEFAULTS = {"i": np.dtype("int32"), "f": np.dtype("float32"), "b": np.dtype(bool)}

table = Table(tf, tf.math, tf.nn, tf.linalg)
table.add_conversions()


def alike(*operands: Any) -> list[Any]:
    """Python's numbers and lists take the dtype of the tensors beside them."""
    tensors = [x for x in operands if isinstance(x, Traced) and x.kind is Kind.ARRAY]
    dtype = tensors[0].dtype if tensors else _DEFAULTS[trace(operands[0]).dtype.kind]
    return [_in_dtype(x, dtype) for x in operands]


def converted(x: Any) -> Any:
    return alike(x)[0]


def _in_dtype(x: Any, dtype: Any) -> Any:
    is_ready = isinstance(x, Traced) and x.kind is Kind.ARRAY and x.dtype == dtype
    if isinstance(x, Traced) and x.dtype.kind == "i" and dtype.kind in "iu":
        return cast(x, dtype)  # A Python integer wraps.
    return x if is_ready else library.operands.computed(as_dtype(x, dtype))


# Creation


@table("constant convert_to_tensor", Effect.CONVERTS)
def constant(value: Any, dtype: Any = None) -> Any:
    return value if isinstance(value, Traced) else creation.array(value)


def _fill(dims: Any, value: Any) -> Any:
    return creation.full(integers(dims), value)


table.add("fill", _fill)
table.add("zeros", lambda shape, dtype=None: _fill(shape, 0), CREATES)
table.add("ones", lambda shape, dtype=None: _fill(shape, 1), CREATES)
table.add("zeros_like", lambda x, dtype=None: _fill(x.shape, 0), CREATES)
table.add("ones_like", lambda x, dtype=None: _fill(x.shape, 1), CREATES)
table.add("eye", lambda n, num_columns=None, *, dtype=None: formulas.eye(n, num_columns), CREATES)
table.add("stop_gradient", lambda x: x, CREATES)
table.add("identity", lambda x: x)
table.add("cast", lambda x, dtype: converted(x))
table.add("shape", lambda x, out_type=None: creation.array(x.shape, np.int64), CREATES)
table.add("size", lambda x, out_type=None: x.size, CREATES)
table.add("rank", lambda x: x.ndim, CREATES)


@table("range", CREATES)
def range_(start: Any, limit: Any = None, delta: Any = 1, dtype: Any = None) -> Any:
    bounds = (0, start, delta) if limit is None else (start, limit, delta)
    if any(trace(x).dtype.kind == "f" for x in bounds):
        raise Unsupported(
            "the bounds must be integers"
        )  # It counts the floats in single precision.
    return formulas.arange(*bounds)


@table("one_hot", CREATES)
def one_hot(indices: Any, depth: Any, *, dtype: Any = None) -> Any:
    return trace(indices)[..., None] == library.call(np.arange, integers(depth), {})


# Elementwise


def binary(names: str, function: Function, symbol: str = "") -> None:
    def apply(x: Any, y: Any) -> Any:
        return function(*alike(x, y))

    table.add(names, apply)
    # A tensor is immutable, so `x += y` makes a new one.
    for name in (f"__{symbol}__", f"__i{symbol}__"):
        if hasattr(operator, name):
            table.add(getattr(operator, name), apply)


def _on_converted(function: Function) -> Function:
    return lambda x: function(converted(x))


def _pow(x: Any, y: Any) -> Any:
    if x.dtype.kind != "f":
        require_all(y >= 0, ValueError, "Integers to negative integer powers are not allowed")
        return x**y
    exponent = y if isinstance(y.value, Constant) else formulas.flat_where(x < 0, y)
    # NumPy takes a power of one half for a square root, which differs at -0 and -inf.
    return np.where(y == 0.5, np.where(x == -np.inf, np.inf, x + 0.0), x) ** exponent


def _dividing(function: Function) -> Function:
    def divide(x: Any, y: Any) -> Any:
        if x.dtype.kind != "f":
            require_all(y != 0, ValueError, "Integer division by zero")
        return function(x, y)

    return divide


def _floor_divide(x: Any, y: Any) -> Any:
    return np.floor(x / y) if x.dtype.kind == "f" else x // y


_UNARY: dict[str, Function] = {
    **{
        name: getattr(np, name)
        for name in (
            *("exp", "expm1", "log", "log1p", "sqrt", "square", "sin", "cos", "tan", "sinh"),
            *("cosh", "tanh", "asin", "acos", "atan", "asinh", "acosh", "atanh", "floor", "ceil"),
            *("round", "abs", "sign", "negative", "reciprocal", "logical_not"),
        )
    },
    "is_nan": np.isnan,
    "is_inf": np.isinf,
    "is_finite": np.isfinite,
    "rsqrt": lambda x: 1 / np.sqrt(x),
    "erf": formulas.erf,
    "erfc": formulas.erfc,
    "sigmoid": formulas.expit,
    "log_sigmoid": formulas.log_expit,
    "softplus": formulas.softplus,
    "relu": formulas.relu,
    "relu6": formulas.relu6,
    "elu": formulas.elu,
    "silu": formulas.silu,
    "l2_loss": lambda x: np.sum(x * x) / 2,
}
for _name, _function in _UNARY.items():
    table.add(_name, _on_converted(_function))
for _function in (abs, operator.neg, operator.invert):
    table.add(_function, unary(_function))
for _name, _symbol in (
    *(("add", "add"), ("subtract", "sub"), ("multiply", "mul"), ("equal", "eq")),
    *(("not_equal", "ne"), ("less", "lt"), ("less_equal", "le"), ("greater", "gt")),
    *(("greater_equal", "ge"), ("divide truediv", "truediv"), ("logical_and", "and")),
    *(("logical_or", "or"), ("logical_xor", "xor")),
):
    binary(_name, getattr(operator, f"__{_symbol}__"), _symbol)
binary("pow", _pow, "pow")
binary("floordiv", _dividing(_floor_divide), "floordiv")
binary("floormod", _dividing(np.remainder), "mod")
binary("atan2", np.arctan2)
binary("maximum", lambda x, y: formulas.clamp(x, y, None))  # At a tie the gradient goes to `x`.
binary("minimum", lambda x, y: formulas.clamp(x, None, y))
binary("squared_difference", lambda x, y: (x - y) * (x - y))
binary("divide_no_nan", lambda x, y: np.where(y == 0, 0, x / y))
table.add("leaky_relu", lambda x, alpha=0.2: formulas.leaky_relu(x, alpha))
table.add("gelu", lambda x, approximate=False: formulas.gelu(x, approximate))
table.add("bias_add", lambda value, bias: value + _matching(bias, value, 0, -1))


def _matching(x: Any, other: Any, axis: int, other_axis: int) -> Any:
    same_length(x.sizes[axis], other.sizes[other_axis], ValueError, "got axes of {} and {}")
    return x


@table("clip_by_value")
def clip_by_value(t: Any, clip_value_min: Any, clip_value_max: Any) -> Any:
    t, low, high = alike(t, clip_value_min, clip_value_max)
    return formulas.clamp(formulas.clamp(t, None, high), low, None)


@table("where")
def where(condition: Any, x: Any = None, y: Any = None) -> Any:
    return np.argwhere(condition) if x is None else np.where(trace(condition), *alike(x, y))


# Reductions, products and losses


def _reduction(function: Function) -> Function:
    def reduce(x: Any, axis: Any = None, keepdims: Any = False) -> Any:
        return function(converted(x), axes(axis), keepdims=keepdims)

    return reduce


def _mean(x: Any, axis: Any, keepdims: Any) -> Any:
    if x.dtype.kind != "f":
        raise Unsupported("the mean of integers is not supported")
    return np.mean(x, axis, keepdims=keepdims)


def _extreme(function: Function, end: int) -> Function:
    def reduce(x: Any, axis: Any, keepdims: Any) -> Any:
        is_float = x.dtype.kind == "f"
        limits = (-np.inf, np.inf) if is_float else (np.iinfo(x.dtype).min, np.iinfo(x.dtype).max)
        return function(x, axis, keepdims=keepdims, initial=limits[end])

    return reduce


def _position(function: Function) -> Function:
    def find(x: Any, axis: Any = None, output_type: Any = None) -> Any:
        reason = "the position of an extreme among NaNs is not supported"
        refuse_unless(condition(np.all(x == x)), reason, "replace them with tf.where")
        return function(x, axis or 0)

    return find


_REDUCTIONS: dict[str, Any] = {
    **{"sum": np.sum, "prod": np.prod, "any": np.any, "all": np.all, "mean": _mean},
    **{"max": _extreme(np.max, 0), "min": _extreme(np.min, 1), "variance": np.var, "std": np.std},
    "logsumexp": formulas.logsumexp,
}
for _name, _function in _REDUCTIONS.items():
    table.add(f"reduce_{_name}", _reduction(_function))
table.add("argmax", _position(np.argmax))
table.add("argmin", _position(np.argmin))
table.add("cumsum", lambda x, axis=0: np.cumsum(x, axis))
table.add("cumprod", lambda x, axis=0: np.cumprod(x, axis))
table.add("softmax", lambda x, axis=None: formulas.softmax(x, -1 if axis is None else axis))
table.add("log_softmax", lambda x, axis=None: formulas.log_softmax(x, -1 if axis is None else axis))
table.add("einsum", lambda equation, *operands: np.einsum(equation, *operands))
table.add("tensordot", lambda a, b, axes: np.tensordot(a, b, axes))
table.add("matvec", lambda a, b: (a @ b[..., None])[..., 0])
table.add("trace", lambda x: np.trace(x, axis1=-2, axis2=-1))
binary("", operator.matmul, "matmul")


@table("matmul")
def matmul(a: Any, b: Any, transpose_a: Any = False, transpose_b: Any = False) -> Any:
    a, b = alike(a, b)
    return (a.mT if transpose_a else a) @ (b.mT if transpose_b else b)


@table("norm")
def norm(x: Any, *, axis: Any = None, keepdims: Any = None) -> Any:
    return formulas.root(np.sum(x * x, axes(axis), keepdims=bool(keepdims)))


@table("moments")
def moments(x: Any, axes: Any, *, keepdims: Any = False) -> Any:
    return [function(x, formulas.axes(axes), keepdims=keepdims) for function in (np.mean, np.var)]


@table("sigmoid_cross_entropy_with_logits")
def sigmoid_cross_entropy(labels: Any, logits: Any) -> Any:
    x, labels = formulas.same_shapes(logits, labels)
    return np.where(x >= 0, x, 0) - x * labels + np.log1p(np.exp(np.where(x >= 0, -x, x)))


@table("softmax_cross_entropy_with_logits")
def softmax_cross_entropy(labels: Any, logits: Any) -> Any:
    return -np.sum(cast(labels, logits.dtype) * formulas.log_softmax(logits, -1), -1)


@table("sparse_softmax_cross_entropy_with_logits")
def sparse_cross_entropy(labels: Any, logits: Any) -> Any:
    return -formulas.pick(formulas.log_softmax(logits, -1), trace(labels), -1)


# Shapes and indexing


def _joining(join: Function) -> Function:
    def joined(values: Any, axis: Any = 0) -> Any:
        parts = values if isinstance(values, Series) else alike(*values)
        return library.call(join, (parts, axis), {})

    return joined


table.add("concat", _joining(np.concatenate))
table.add("stack", _joining(np.stack))
table.add("unstack", lambda x, *, axis=0: formulas.unstack(x, axis))
table.add("reshape", lambda x, shape: np.reshape(converted(x), integers(shape)))
table.add("transpose", lambda x, perm=None: np.transpose(x, axes(perm)))
table.add("matrix_transpose", lambda x: x.mT)
table.add("expand_dims", lambda x, axis: np.expand_dims(converted(x), axis))
table.add("broadcast_to", lambda x, shape: np.broadcast_to(converted(x), integers(shape)))
table.add("tile", lambda x, multiples: np.tile(x, integers(multiples)))
table.add("reverse", lambda x, axis: np.flip(x, axes(axis)))
table.add("roll", lambda x, shift, axis: np.roll(x, shift, axis))
table.add("gather", lambda x, indices, *, axis=0: np.take(x, checked_indices(trace(indices)), axis))
table.add("boolean_mask", lambda x, mask: x[cast(mask, BOOL)])


@table("squeeze")
def squeeze(x: Any, axis: Any = None) -> Any:
    return np.squeeze(x, axes(axis) or tuple(k for k in range(x.ndim) if holds(x.shape[k] == 1)))


@table("split")
def split(x: Any, num_or_size_splits: Any, axis: Any = 0) -> Any:
    lengths = integers(num_or_size_splits)
    if not trace(num_or_size_splits).ndim:
        lengths = (x.shape[axis] // lengths[0],) * operator.index(lengths[0])
    return formulas.in_pieces(x, axis, lengths)


def _is_scalar(x: Any) -> bool:
    return isinstance(x, Traced) and not x.ndim


@table(operator.getitem)
def getitem(x: Any, index: Any) -> Any:
    parts = index if isinstance(index, tuple | list) else (index,)
    # An integer tensor of no axes is a plain index, where NumPy would take it as an array.
    return x[tuple(as_number(part) if _is_scalar(part) else part for part in parts)]
