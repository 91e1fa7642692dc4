"""Elementwise functions with NumPy's promotion and broadcasting, and the operators on arrays."""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from .. import ops
from ..graph import BOOL, INT, Constant, DType, Param, Type, Value, as_size, constant, emit, sizes
from . import numbers
from .operands import (
    Series,
    Unsupported,
    as_dtype,
    broadcast,
    broadcast_shapes,
    checked_dtype,
    computed,
    is_python,
    layout_after,
    operand,
    promoted,
    require,
    stretch,
    trace,
    weak_dtype,
    write,
)
from .registry import implements, provides
from .traced import ARITHMETIC, FUNCTIONS, Kind, Traced

_COMPARISONS = (np.less, np.less_equal, np.greater, np.greater_equal, np.equal, np.not_equal)
_PAIRS = {
    "divmod": lambda x, y: [ops.apply("floor_divide", x, y), ops.apply("remainder", x, y)],
    "frexp": lambda x: [
        ops.apply("frexp_mantissa", x),
        ops.apply("frexp_exponent", x, result=np.dtype(np.intc)),
    ],
}


@implements(np.ufunc)
def call_ufunc(
    ufunc: np.ufunc,
    *args: Any,
    out: Any = None,
    where: Any = True,
    dtype: Any = None,
    casting: Any = "same_kind",
) -> Any:
    if ufunc.signature:
        raise Unsupported(f"`{ufunc.__name__}` is not supported", hint="call it outside")
    inputs = [operand(x) for x in args[: ufunc.nin]]
    targets = args[ufunc.nin :] or (out if isinstance(out, tuple) else (out,) * ufunc.nout)
    if any(x is not None and not (isinstance(x, Traced) and x.kind is Kind.ARRAY) for x in targets):
        raise TypeError("return arrays must be of ArrayType")
    offered = (*map(weak_dtype, inputs), *(None if x is None else x.dtype for x in targets))
    signature = (None,) * ufunc.nin + (None if dtype is None else np.dtype(dtype),) * ufunc.nout
    if ufunc in _COMPARISONS and dtype is None:
        offered = _exact_comparison(inputs, offered)
    loop = list(
        map(checked_dtype, ufunc.resolve_dtypes(offered, signature=signature, casting=casting))
    )
    values = [as_dtype(x, wanted) for x, wanted in zip(inputs, loop)]
    results = _elementwise(ufunc, values, loop[ufunc.nin :])
    arrays = [x for x in inputs if isinstance(x, Traced)]
    given = [
        computed(result, *arrays) if target is None else _into(target, result, where)
        for result, target in zip(results, targets, strict=True)
    ]
    if where is not True and None in [None if x is None else 0 for x in targets]:
        raise Unsupported("`where=` without `out=` leaves elements unset", hint="pass `out=`")
    return given[0] if ufunc.nout == 1 else tuple(given)


def _exact_comparison(inputs: list[Any], offered: tuple[Any, ...]) -> tuple[Any, ...]:
    """A Python int need not fit the dtype that it is compared with."""
    for position, other in ((0, 1), (1, 0)):
        x, dtype = inputs[position], offered[other]
        if offered[position] is int and not isinstance(dtype, type) and dtype.kind in "iu":
            low, high = sizes.interval(as_size(x.value) if isinstance(x, Traced) else x)
            if low < np.iinfo(dtype).min or high > np.iinfo(dtype).max:
                return (*offered[:position], INT, *offered[position + 1 :])
    return tuple(INT if x is int and offered[:2] == (int, int) else x for x in offered)


def _elementwise(ufunc: np.ufunc, values: list[Value], results: list[DType]) -> list[Value]:
    name = ufunc.__name__
    is_numpys = getattr(np, name, None) is ufunc
    is_ours = is_numpys or (name in ("erf", "erfc") and results[0].kind == "f")
    if ufunc is np.power:
        return [power(*values)]
    if is_numpys and name in _PAIRS:
        return _PAIRS[name](*broadcast(*values))  # type: ignore[operator]
    if is_ours and ufunc.nout == 1:
        return [ops.apply(name, *broadcast(*values), result=results[0])]
    shape = broadcast_shapes(x.shape for x in values)
    given = [Param(Type(dtype, shape)) for dtype in results]
    return list(
        emit(ops.Foreign(ufunc, tuple(stretch(x, shape) for x in values), given=given)).given
    )


def _into(target: Traced, result: Value, where: Any) -> Traced:
    result = ops.cast(result, target.dtype)
    if where is not True:
        mask = trace(where)
        if mask.dtype != BOOL:
            raise TypeError("`where` must be boolean")
        result = ops.apply("where", *broadcast(mask.value, result, target.value))
    write(target.value, result)
    return target


def power(base: Value, exponent: Value) -> Value:
    is_single = not exponent.shape
    base, exponent = broadcast(base, exponent)
    if base.dtype.kind == "i" and not (isinstance(exponent, Constant) and exponent.data >= 0):
        negative = ops.apply("less", exponent, constant(0, exponent.dtype))
        found = emit(ops.Reduce("logical_or", negative, tuple(range(negative.ndim))))
        is_empty = sizes.equal(sizes.product(base.shape), 0)
        message = "Integers to negative integer powers are not allowed."
        require(sizes.either(1 - as_size(found), is_empty), ValueError, message)
    if base.dtype.kind != "f" or not is_single:
        return ops.apply("power", base, exponent)
    # NumPy takes a lone exponent of one half for a square root, which differs at -0 and -inf.
    half, zero = constant(0.5, base.dtype), constant(0, base.dtype)
    if exponent == half:
        return ops.apply("sqrt", base)
    result = ops.apply("power", base, exponent)
    if isinstance(exponent, Constant):
        return result
    edge = ops.apply("less_equal", base, zero)
    root = ops.apply("where", ops.apply("equal", base, zero), base, constant(np.nan, base.dtype))
    return ops.apply(
        "where", ops.apply("logical_and", ops.apply("equal", exponent, half), edge), root, result
    )


# Operators

_UFUNCS: dict[str, Any] = {
    "add": np.add, "sub": np.subtract, "mul": np.multiply, "truediv": np.divide,
    "floordiv": np.floor_divide, "mod": np.remainder, "pow": np.power, "matmul": np.matmul,
    "and": np.bitwise_and, "or": np.bitwise_or, "xor": np.bitwise_xor,
    "lshift": np.left_shift, "rshift": np.right_shift,
    "lt": np.less, "le": np.less_equal, "gt": np.greater, "ge": np.greater_equal,
    "eq": np.equal, "ne": np.not_equal,
    "neg": np.negative, "pos": np.positive, "abs": np.absolute, "invert": np.invert,
}  # fmt: skip


def _operator(name: str, in_place: bool) -> Callable[..., Any]:
    def implementation(*operands: Any) -> Any:
        first, ufunc = operands[0], _UFUNCS[name]
        has_array = any(isinstance(x, Traced) and x.kind is Kind.ARRAY for x in operands)
        if all(map(is_python, operands)):
            return numbers.operate(name, *operands)
        if not has_array and any(isinstance(x, (tuple, list, str, Series)) for x in operands):
            return _on_sequence(name, *operands)
        if name in ("eq", "ne") and not has_array and any(x is None for x in operands):
            return name == "ne"
        if name == "pow" and not has_array and promoted(*operands).kind == "f":
            dtype = promoted(*operands)
            return computed(ops.apply("power", *(as_dtype(x, dtype) for x in operands)))
        writes = in_place and isinstance(first, Traced) and first.kind is Kind.ARRAY
        if name == "pow" and has_array and type(operands[1]) is int and operands[1] == 2:
            ufunc, operands = np.square, operands[:1]
        return ufunc(*operands, out=first) if writes else ufunc(*operands)

    return implementation


def _on_sequence(name: str, a: Any, b: Any) -> Any:
    """With a number beside it, a sequence is repeated or compared, and not taken for an array."""
    count, sequence = (a, b) if isinstance(a, Traced) else (b, a)
    if name == "mul" and count.dtype.kind in "iu":
        return (
            sequence.repeated(count)
            if isinstance(sequence, Series)
            else sequence * operator.index(count)
        )
    if name in ("eq", "ne") and (count.kind is Kind.PYTHON or isinstance(sequence, str)):
        return name == "ne"
    if name == "mod" and isinstance(a, str):
        count._escape()
    if count.kind is Kind.PYTHON or name == "mul":
        raise TypeError("unsupported operand types")
    return _UFUNCS[name](a, b)


for _name in _UFUNCS:
    FUNCTIONS[getattr(operator, f"__{_name}__")] = _operator(_name, in_place=False)
for _name in ARITHMETIC:
    FUNCTIONS[getattr(operator, f"__i{_name}__")] = _operator(_name, in_place=True)


# Elementwise functions that are not ufuncs


@implements(np.where)
def where(test: Any, *choices: Any) -> Any:
    if not choices:
        return FUNCTIONS[np.nonzero](test)
    test, (a, b) = trace(test), map(operand, choices)
    dtype = promoted(a, b)
    traced = [trace(x) for x in (a, b)]
    sides = broadcast(ops.cast(test.value, BOOL), *(ops.cast(x.value, dtype) for x in traced))
    return Traced(ops.apply("where", *sides), Kind.ARRAY, layout_after(test, *traced))


@implements(np.real)
@provides("real")
def real(x: Any) -> Traced:
    return _part(trace(x), "real")


@implements(np.imag)
@provides("imag")
def imag(x: Any) -> Traced:
    return _part(trace(x), "imag")


def _part(x: Traced, name: str) -> Traced:
    if x.dtype.kind == "c":
        part = ops.apply(name, x.value, result=x.dtype.type(0).real.dtype)
        return Traced(
            emit(ops.Detached(part, x.value)) if x.kind is Kind.ARRAY else part,
            x.kind,
            layout_after(x),
        )
    if x.kind is Kind.PYTHON:
        x = +x
    if name == "real":
        return x
    zero = constant(0, x.dtype)
    return Traced(stretch(zero, x.sizes, True) if x.kind is Kind.ARRAY else zero, x.kind)


@implements(np.ndarray.conj, np.ndarray.conjugate)
def conjugate(x: Traced) -> Traced:
    if x.dtype.kind != "c":
        return +x if x.kind is Kind.PYTHON else x
    result: Any = np.conjugate(x)
    return Traced(result.value, Kind.PYTHON) if x.kind is Kind.PYTHON else result


@implements(np.angle)
def angle(z: Any) -> Any:
    z = trace(z)
    z = z if z.kind else Traced(z.value, Kind.SCALAR)
    return np.arctan2(imag(z) if z.dtype.kind == "c" else 0, real(z))


@implements(np.clip, np.ndarray.clip)
def clip(
    x: Any,
    a_min: Any = None,
    a_max: Any = None,
    out: Any = None,
    *,
    min: Any = None,
    max: Any = None,
) -> Any:
    x = FUNCTIONS[np.asarray](x)
    low, high = (min if a_min is None else a_min), (max if a_max is None else a_max)
    if x.dtype.kind in "iu" and x.dtype != INT:
        # A Python int beyond the dtype's range is no limit at all.
        info = np.iinfo(x.dtype)
        if is_python(low) and weak_dtype(low) is int:
            low = numbers.larger(low, int(info.min))
        if is_python(high) and weak_dtype(high) is int and x.dtype != np.uint64:
            high = numbers.smaller(high, int(info.max))
    limits = [operand(limit) for limit in (low, high) if limit is not None]
    result: Any = computed(as_dtype(x, promoted(x, *limits)), x)
    if low is not None:
        result = np.maximum(result, low)
    result = np.positive(result) if high is None and low is None else result
    result = result if high is None else np.minimum(result, high)
    return result if out is None else np.positive(result, out=out)


@implements(np.round, np.around, np.ndarray.round)
def around(x: Any, decimals: int = 0) -> Any:
    x, decimals = FUNCTIONS[np.asarray](x), operator.index(decimals)
    if x.dtype.kind in "iu" and decimals >= 0:
        return np.positive(x)
    if x.dtype.kind != "f" or abs(decimals) > 22:
        raise Unsupported("`round` is not supported for this dtype", hint="convert to float first")
    scale = 10.0 ** abs(decimals)
    if decimals == 0:
        return np.rint(x)
    return np.rint(x * scale) / scale if decimals > 0 else np.rint(x / scale) * scale
