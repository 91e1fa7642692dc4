"""Ufuncs with NumPy's promotion and broadcasting, and the operators on arrays."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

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
    concrete,
    is_python,
    operand,
    promoted,
    require,
    require_writeable,
    size,
    stretch,
    trace,
    weak_dtype,
    write,
)
from .registry import call
from .traced import ARITHMETIC, FUNCTIONS, Kind, Traced

# What a ufunc does once its operands have its loop's dtypes, given the dtypes of its results.
Loop: TypeAlias = Callable[[np.ufunc, Sequence[Value], Sequence[DType]], Sequence[Value]]

UFUNCS = [
    x
    for name, x in vars(np).items()
    if isinstance(x, np.ufunc) and name == x.__name__ != "isnat" and not x.signature
]
_COMPARISONS = (np.less, np.less_equal, np.greater, np.greater_equal, np.equal, np.not_equal)


def call_ufunc(
    compute: Loop,
    ufunc: np.ufunc,
    /,
    *args: Any,
    out: Any = None,
    where: Any = True,
    dtype: Any = None,
    casting: Any = "same_kind",
) -> Any:
    inputs = [operand(x) for x in args[: ufunc.nin]]
    targets = _targets(ufunc, args, out)
    for target in targets:
        if target is not None and target.kind is Kind.ARRAY:
            require_writeable(target.value)
    offered = (*map(weak_dtype, inputs), *(None if x is None else x.dtype for x in targets))
    signature = (None,) * ufunc.nin + (None if dtype is None else np.dtype(dtype),) * ufunc.nout
    if ufunc in _COMPARISONS and dtype is None:
        offered = _exact_comparison(inputs, offered)
    loop = ufunc.resolve_dtypes(offered, signature=signature, casting=casting)
    dtypes = list(map(checked_dtype, loop))
    values = [as_dtype(x, wanted) for x, wanted in zip(inputs, dtypes)]
    arrays = [x for x in inputs if isinstance(x, Traced)]
    mask = None if where is True else as_mask(where)
    if mask is not None:
        # Elements that are left out must not raise, and no loop objects to ones.
        values = [_masked(mask, x, constant(1, x.dtype)) for x in values]
        arrays.append(trace(where))
    if len(targets) > 1:
        shape = broadcast_shapes(
            x.shape for x in (*values, *(y.value for y in targets if y is not None))
        )
        values = [stretch(x, shape) for x in values]
    results = compute(ufunc, values, dtypes[ufunc.nin :])
    given = [
        computed(result, *arrays) if target is None else store_into(target, result, mask)
        for result, target in zip(results, targets, strict=True)
    ]
    return given[0] if ufunc.nout == 1 else tuple(given)


def _targets(ufunc: np.ufunc, args: Sequence[Any], out: Any) -> Sequence[Any]:
    if not ufunc.nin <= len(args) <= (ufunc.nargs if out is None else ufunc.nin):
        raise TypeError(f"{ufunc.__name__}() was given the wrong number of arguments")
    if out is None:
        return [*args[ufunc.nin :], *[None] * (ufunc.nargs - len(args))]
    targets = out if isinstance(out, tuple) else (out,)
    if len(targets) != ufunc.nout:
        raise ValueError("'out' must have exactly one entry for each output")
    return targets


def as_mask(where: Any) -> Value:
    mask = trace(where)
    if mask.dtype != BOOL:
        raise TypeError("`where` must be boolean")
    return mask.value


def _masked(mask: Value, inside: Value, outside: Value) -> Value:
    return ops.apply("where", *broadcast(mask, inside, outside))


def store_into(target: Traced, result: Value, mask: Value | None = None) -> Traced:
    """Deliver an elementwise result to `out`."""
    if target.kind is not Kind.ARRAY:
        raise TypeError("return arrays must be of ArrayType")
    result = ops.cast(result, target.dtype)
    write(target.value, result if mask is None else _masked(mask, result, target.value))
    return target


def _exact_comparison(inputs: list[Any], offered: tuple[Any, ...]) -> tuple[Any, ...]:
    """A Python int need not fit the dtype that it is compared with."""
    for position, other in ((0, 1), (1, 0)):
        x, dtype = inputs[position], offered[other]
        if offered[position] is int and not isinstance(dtype, type) and dtype.kind in "iu":
            low, high = sizes.interval(as_size(x.value) if isinstance(x, Traced) else x)
            if low < np.iinfo(dtype).min or high > np.iinfo(dtype).max:
                if type(x) is int and not sizes.fits(x):
                    inputs[position] = np.inf if x > 0 else -np.inf
                    return (*offered[:position], float, *offered[position + 1 :])
                return (*offered[:position], INT, *offered[position + 1 :])
    return tuple(INT if x is int and offered[:2] == (int, int) else x for x in offered)


def inline_loop(ufunc: np.ufunc, values: Sequence[Value], results: Sequence[DType]) -> list[Value]:
    """One of NumPy's ufuncs as primitives, which fuse with their neighbours."""
    if ufunc is np.power:
        return [power(*values)]
    values = broadcast(*values)
    if ufunc is np.modf:
        return _fraction_and_whole(*values)
    names = {
        "divmod": ("floor_divide", "remainder"),
        "frexp": ("frexp_mantissa", "frexp_exponent"),
    }.get(ufunc.__name__, (ufunc.__name__,))
    return [ops.apply(name, *values, result=dtype) for name, dtype in zip(names, results)]


def foreign_loop(ufunc: np.ufunc, values: Sequence[Value], results: Sequence[DType]) -> list[Value]:
    """Another package's ufunc, by a call of its own inner loop."""
    wanted = [*(x.dtype for x in values), *results]
    listed = ([np.dtype(char) for char in loop.replace("->", "")] for loop in ufunc.types)
    if ufunc.signature or wanted not in listed:
        raise Unsupported(f"`{ufunc.__name__}` has no loop to call", hint="call it outside")
    shape = broadcast_shapes(x.shape for x in values)
    given = [Param(Type(dtype, shape)) for dtype in results]
    emit(ops.Foreign(ufunc, tuple(stretch(x, shape) for x in values), given=given))
    return list(given)


FUNCTIONS[np.ufunc] = functools.partial(call_ufunc, foreign_loop)
FUNCTIONS.update({ufunc: functools.partial(call_ufunc, inline_loop, ufunc) for ufunc in UFUNCS})


def _fraction_and_whole(x: Value) -> list[Value]:
    whole = ops.apply("trunc", x)
    fraction = _masked(ops.apply("isinf", x), constant(0, x.dtype), ops.apply("subtract", x, whole))
    return [ops.apply("copysign", fraction, x), whole]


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
        if name in ("eq", "ne") and any(x is None for x in operands):
            (other,) = (x for x in operands if x is not None)
            return np.full_like(other, name == "ne", bool)[()] if has_array else name == "ne"
        if name == "pow" and not has_array and promoted(*operands).kind == "f":
            dtype = promoted(*operands)
            return computed(ops.apply("power", *(as_dtype(x, dtype) for x in operands)))
        writes = in_place and isinstance(first, Traced) and first.kind is Kind.ARRAY
        if name == "pow" and has_array and (shortcut := _power_shortcut(*operands)):
            ufunc, operands = shortcut, operands[:1]
        return call(ufunc, operands, {"out": first} if writes else {})

    return implementation


def _power_shortcut(base: Any, exponent: Any) -> np.ufunc | None:
    """The ufunc that `array ** exponent` calls in place of `power`, where the two differ."""
    if not (isinstance(base, Traced) and is_python(exponent)):
        return None
    if base.dtype == BOOL and weak_dtype(exponent) is int:
        is_square = concrete(sizes.equal(size(exponent), 2), "a power of booleans")
        return np.square if is_square else None
    if type(exponent) is int and exponent == 2:
        return np.square
    shortcuts = {(int, -1): np.reciprocal, (float, 0.5): np.sqrt}
    is_known = base.dtype.kind in "fc" and not isinstance(exponent, Traced)
    return shortcuts.get((type(exponent), exponent)) if is_known else None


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
    return call(_UFUNCS[name], (a, b), {})


for _name in _UFUNCS:
    FUNCTIONS[getattr(operator, f"__{_name}__")] = _operator(_name, in_place=False)
for _name in ARITHMETIC:
    FUNCTIONS[getattr(operator, f"__i{_name}__")] = _operator(_name, in_place=True)
