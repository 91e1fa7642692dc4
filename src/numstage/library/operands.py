"""From what users pass to what the graph needs: values, sizes, conditions, dtypes and shapes."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np

from .. import ops
from ..errors import Failure, StagingError
from ..graph import (
    BOOL,
    INT,
    Constant,
    DType,
    Param,
    Shape,
    Size,
    Value,
    as_size,
    constant,
    current,
    emit,
    from_size,
    sizes,
)
from ..ops.memory import READ_ONLY
from .traced import FUNCTIONS, PYTHON_NUMBERS, Kind, Layout, Traced

LONGEST = 2**48  # No axis is longer, so sums of a few lengths cannot overflow.
FLOAT: DType = np.dtype(float)
DTYPES = frozenset(map(np.dtype, "?bhilBHILfdFD"))


class Unsupported(StagingError):
    """The library has no native form for this use of a function."""


class NeedsConcrete(StagingError):
    """Staging cannot go on without the value of an integer, which unrolling a loop may give."""

    def __init__(self, size: Size, purpose: str) -> None:
        super().__init__(
            f"{purpose} must be known when the function is compiled, but depends on the data",
            hint="pass it as an argument, or compute it from shapes and arguments alone",
        )
        self.symbols = sizes.symbols(size)


class Series:
    """A sequence whose length may be known only at run time."""

    is_series = True
    known: tuple[Any, ...] | None = None  # its items, if they are all at hand

    @property
    def length(self) -> Size:
        raise NotImplementedError

    def item(self, position: Size) -> Any:
        """The item at a position that is in range and not negative."""
        raise NotImplementedError

    def repeated(self, count: Any) -> Any:
        raise TypeError("this sequence cannot be repeated")

    def unrolled(self) -> Sequence[Any]:
        if self.known is not None:
            return self.known
        return [self.item(i) for i in range(concrete(self.length, "the length of this sequence"))]


def known_items(x: Any) -> Sequence[Any] | None:
    return x if isinstance(x, (tuple, list, range)) else x.known if isinstance(x, Series) else None


def is_python(x: Any) -> bool:
    return x.kind is Kind.PYTHON if isinstance(x, Traced) else type(x) in PYTHON_NUMBERS


def checked_dtype(dtype: Any) -> DType:
    found = np.dtype(dtype)
    if found not in DTYPES:
        raise StagingError(
            f"dtype {found} is not supported",
            hint="use bool, an integer type, float32, float64, complex64 or complex128",
        )
    return np.dtype(found.str)


def trace(x: Any) -> Traced:
    """A number, an array or a sequence of them as a traced value, without needless copying."""
    if isinstance(x, Traced):
        return x
    if type(x) is int and not sizes.fits(x):
        raise StagingError(f"the integer {x} does not fit in 64 bits", hint="use a float instead")
    if type(x) in PYTHON_NUMBERS:
        return Traced(constant(x), Kind.PYTHON)
    if isinstance(x, np.generic):
        return Traced(constant(x, checked_dtype(x.dtype)), Kind.SCALAR)
    if type(x) is np.ndarray:
        data = constant(x, checked_dtype(x.dtype))
        return Traced(
            copy_of(data), layout=Layout.C_ORDER if x.flags.c_contiguous else Layout.UNKNOWN
        )
    if isinstance(x, (tuple, list, range, Series)):
        return FUNCTIONS[np.array](x)
    raise Unsupported(f"cannot use a {type(x).__name__} as an array", hint="pass an array instead")


def copy_of(value: Value) -> Value:
    return emit(ops.Map("cast", (value,), value.dtype))


def computed(value: Value, *operands: Traced) -> Traced:
    """A result as a ufunc gives it: a new array, or a scalar if it has no axes."""
    if not value.shape:
        return Traced(value, Kind.SCALAR)
    return Traced(value, Kind.ARRAY, layout_after(*operands) if value.ndim > 1 else Layout.C_ORDER)


def layout_after(*operands: Traced) -> Layout:
    in_order = all(x.layout is Layout.C_ORDER or x.ndim < 2 for x in operands)
    return Layout.C_ORDER if in_order else Layout.UNKNOWN


def scalar_value(x: Traced) -> Value:
    """What a scalar or an array of no axes holds at this moment."""
    return emit(ops.Load(x.value, ())) if x.kind is Kind.ARRAY else x.value


# Integers and conditions


def number(size: Size, dtype: DType = INT) -> Any:
    """A size as a Python int, or a condition as a Python bool."""
    if isinstance(size, int):
        return bool(size) if dtype == BOOL else size
    return Traced(from_size(size, dtype), Kind.PYTHON)


def size(x: Any) -> Size:
    """`operator.index(x)`, as a size."""
    if isinstance(x, sizes.Polynomial):
        return x
    if not isinstance(x, Traced):
        return operator.index(x)
    if x.ndim or x.dtype.kind not in ("ib" if x.kind is Kind.PYTHON else "iu"):
        raise TypeError(f"'{x.python_type.__name__}' object cannot be interpreted as an integer")
    value = scalar_value(x)
    if value.dtype == np.uint64:
        limit = constant(sizes.INT_MAX, value.dtype)
        value = ops.cast(ops.apply("minimum", value, limit), INT)
    return current().facts.resolve(as_size(value))


def integer(x: Any) -> Size:
    """As `size`, but moved into a range beyond any length, where arithmetic cannot overflow."""
    found = size(x)
    if isinstance(found, int):
        return max(-LONGEST, min(found, LONGEST))
    low, high = sizes.interval(found)
    is_product = any(len(term) > 1 for term in found.terms)  # such as `nx * ny`
    if is_product and current().facts.guess(sizes.within(found, LONGEST)):
        return found
    for function, limit, needed in (("maximum", -LONGEST, -low), ("minimum", LONGEST, high)):
        if needed > 64 * LONGEST:
            found = as_size(ops.apply(function, from_size(found), from_size(limit)))
    return found


def length(n: Size) -> Size:
    """A size that has been checked not to be negative, in a form that shows it."""
    return sizes.maximum(integer(n), 0)


def concrete(n: Size, purpose: str) -> int:
    found = current().facts.specialise(n)
    if found is None:
        raise NeedsConcrete(n, purpose)
    return found


def condition(x: Any) -> Size:
    """`bool(x)`, as a condition."""
    if isinstance(x, Series):
        return sizes.less(0, x.length)
    if not isinstance(x, Traced):
        return int(bool(x))
    if x.ndim:
        message = "The truth value of an array with {} elements is ambiguous"
        total = sizes.product(x.sizes)
        require(sizes.equal(total, 1), ValueError, message, total)
    value = emit(ops.Load(x.value, (0,) * x.ndim)) if x.kind is Kind.ARRAY else x.value
    if isinstance(value, Constant):
        return int(bool(value.data))
    if x.kind is Kind.PYTHON and x.dtype == INT:
        return 1 - sizes.equal(size(x), 0)
    return current().facts.resolve(as_size(ops.cast(value, BOOL)))


def _concrete(x: Traced, use: Callable[[Any], Any]) -> Any:
    if use is bool:
        return concrete(condition(x), "the truth of this value")
    if use is len:
        return concrete(x.sizes[0], "the length of this array")
    if use is hash and x.kind is Kind.ARRAY:
        raise TypeError("unhashable type: 'numpy.ndarray'")
    if use is hash and x.dtype.kind not in "iub":
        raise NeedsConcrete(0, "a key")
    return concrete(condition(x) if use is hash and x.dtype == BOOL else size(x), "this integer")


FUNCTIONS["concrete"] = _concrete


# Checks


class Unreachable(BaseException):
    """The graph raises here for certain, so there is nothing more to stage on this path."""


def require(holds: Size, kind: type[BaseException], message: str, *details: Size) -> None:
    """Raise the error that Python or NumPy would, unless the condition holds."""
    ops.check(holds, kind, message, *details)
    if holds == 0:
        raise Unreachable


def refuse_unless(holds: Size, reason: str, hint: str, ends_path: bool = True) -> None:
    """Stop at run time where compiled code could not give Python's answer."""
    if holds != 1:
        emit(ops.Check(holds, Failure(StagingError, reason, hint)))
    if holds == 0 and ends_path:
        raise Unreachable


def test(function: str, x: Value, *others: Any) -> Size:
    """A predicate of a scalar and some constants of its dtype, as a condition."""
    operands = (y if isinstance(y, Value) else constant(y, x.dtype) for y in others)
    return as_size(ops.apply(function, x, *operands))


def checked_product(lengths: Iterable[Size]) -> Size:
    """A product of lengths that no array has yet shown to fit in 64 bits."""
    total: Size = 1
    for n in lengths:
        if not sizes.fits(total * n):
            overflows = test("multiply_overflows", from_size(total), from_size(n))
            require(1 - overflows, ValueError, "array is too big")
        total = total * n
    return total


def same_length(a: Size, b: Size, kind: type[BaseException], message: str) -> Size:
    """One of two lengths that must agree. The message may show both."""
    facts = current().facts
    if not facts.guess_equal(a, b):
        require(sizes.equal(a, b), kind, message, a, b)
    return b if isinstance(b, int) else facts.resolve(a)


def with_shape(x: Value, shape: Shape) -> Value:
    """`x` under a shape that a check has shown to be its own. The view keeps it after the check."""
    if tuple(map(current().facts.resolve, x.shape)) == tuple(map(current().facts.resolve, shape)):
        return x
    return ops.view(x, [(n, axis, 1) for axis, n in enumerate(shape)])


# Conversion


def as_dtype(x: Any, dtype: DType, checked: bool = False) -> Value:
    """`np.asarray(x, dtype)`. A Python number must fit, and if `checked` so must a NumPy scalar."""
    if not isinstance(x, Traced):
        if type(x) in PYTHON_NUMBERS or (checked and isinstance(x, np.generic)):
            return Constant(np.array([x], dtype).reshape(()))
        x = FUNCTIONS[np.array](x, dtype) if isinstance(x, (tuple, list, Series)) else trace(x)
    if x.dtype == dtype:
        return x.value
    is_checked = x.kind is Kind.PYTHON or (checked and x.kind is Kind.SCALAR and dtype.kind == "i")
    if x.kind is Kind.PYTHON and x.dtype.kind == "c" and dtype.kind in "iuf":
        raise TypeError("can't convert complex to a real number")
    if is_checked and dtype.kind in "iu" and x.dtype.kind in "iuf":
        _require_fit(x.value, dtype)
    if x.kind is Kind.PYTHON and x.dtype == INT and dtype.kind in "fc":
        return ops.cast(ops.cast(x.value, FLOAT), dtype)
    return ops.cast(x.value, dtype)


def _require_fit(x: Value, dtype: DType) -> None:
    low, high = int(np.iinfo(dtype).min), int(np.iinfo(dtype).max)
    if x.dtype.kind == "f":
        require(1 - test("isnan", x), ValueError, "cannot convert float NaN to integer")
        whole = ops.apply("trunc", ops.cast(x, FLOAT))
        fits = test("greater_equal", whole, low) * test("less", whole, high + 1)
    elif x.dtype == np.uint64:
        fits = test("less_equal", x, high)
    else:
        n = as_size(x)
        fits = (1 - sizes.less(n, low)) * (1 - sizes.less(min(high, sizes.INT_MAX), n))
    require(fits, OverflowError, f"Python integer out of bounds for {dtype}")


def weak_dtype(x: Any) -> Any:
    """What NumPy promotes `x` as: a dtype, or for a Python number its type."""
    if not is_python(x):
        return x.dtype
    kind = x.python_type if isinstance(x, Traced) else type(x)
    return BOOL if kind is bool else kind


def promoted(*operands: Any) -> DType:
    weak = map(weak_dtype, operands)
    return checked_dtype(np.result_type(*(x() if isinstance(x, type) else x for x in weak)))


def operand(x: Any) -> Any:
    """`x` with a dtype, though a Python number stays as it is: it may be too big to have one."""
    return x if type(x) in PYTHON_NUMBERS else trace(x)


# Broadcasting

_MISMATCH = "operands could not be broadcast together: an axis of {} against one of {}"


def _broadcast_length(a: Size, b: Size, kind: type[BaseException]) -> Size:
    facts = current().facts
    a, b = facts.resolve(a), facts.resolve(b)
    if 1 in (a, b):
        return b if a == 1 else a
    if facts.guess_equal(a, b) or facts.guess_equal(b, 1):
        return facts.resolve(a)
    if facts.guess_equal(a, 1):
        return b
    either_is_one = sizes.either(sizes.equal(a, 1), sizes.equal(b, 1))
    require(sizes.either(sizes.equal(a, b), either_is_one), kind, _MISMATCH, a, b)
    return sizes.Broadcast.build(a, b)


def broadcast_shapes(shapes: Iterable[Shape], kind: type[BaseException] = ValueError) -> Shape:
    result: Shape = ()
    for shape in shapes:
        short, long = sorted((shape, result), key=len)
        lead = len(long) - len(short)
        pairs = zip(result[len(result) - len(short) :], shape[len(shape) - len(short) :])
        result = long[:lead] + tuple(_broadcast_length(a, b, kind) for a, b in pairs)
    return result


def stretch(x: Value, shape: Shape, is_read_only: bool = False) -> Value:
    """`x` broadcast to a shape that it is known to fit."""
    resolve = current().facts.resolve
    own, shape = tuple(map(resolve, x.shape)), tuple(map(resolve, shape))
    if own == shape and not is_read_only:
        return x
    new = len(shape) - len(own)
    axes: list[tuple[Size, int | None, Size]] = [(n, None, 0) for n in shape[:new]]
    for axis, (have, want) in enumerate(zip(own, shape[new:])):
        step = 1 if have == want else 0 if have == 1 else 1 if isinstance(have, int) else None
        axes.append((want, axis, sizes.equal(have, want) if step is None else step))
    return ops.view(x, axes, is_read_only=is_read_only)


def broadcast(*values: Value, kind: type[BaseException] = ValueError) -> list[Value]:
    """Values of one shape, except that scalars stay scalars."""
    shape = broadcast_shapes((x.shape for x in values), kind)
    return [stretch(x, shape) if x.shape else x for x in values]


def stretch_into(x: Value, shape: Shape, is_read_only: bool = False) -> Value:
    """`x` broadcast to a shape that may not itself grow."""
    facts = current().facts
    if x.ndim > len(shape):
        raise ValueError(f"cannot broadcast {x.ndim} axes into {len(shape)}")
    for have, want in zip(x.shape[::-1], shape[::-1]):
        if not (have == 1 or facts.guess_equal(have, want) or facts.guess_equal(have, 1)):
            fits = sizes.either(sizes.equal(have, want), sizes.equal(have, 1))
            require(
                fits, ValueError, "could not broadcast an axis of {} into one of {}", have, want
            )
    return stretch(x, shape, is_read_only)


def write(target: Value, contents: Value) -> None:
    emit(ops.Write(target, stretch_into(contents, target.shape) if contents.shape else contents))


def require_writeable(target: Value, failure: Failure = READ_ONLY) -> None:
    """NumPy objects to a read-only array first, and even if no element would be stored."""
    base = target
    while isinstance(base, ops.Reshape | ops.Watch) or (
        isinstance(base, ops.View) and not base.is_read_only
    ):
        base = base.base
    if isinstance(base, ops.View | ops.Get | Param):  # Any other array is new.
        emit(ops.WillWrite(target, failure))


def delivered(result: Traced, out: Any) -> Traced:
    """`result`, or if there is an `out` of its dtype and shape, that with `result` written in."""
    if out is None:
        return result
    if (out.kind, out.dtype, out.ndim) != (Kind.ARRAY, result.dtype, result.ndim):
        raise Unsupported("`out` must have the result's dtype and rank", hint="assign it instead")
    for have, want in zip(result.sizes, out.sizes):
        same_length(have, want, ValueError, "the output has size {1} where the result has {0}")
    write(out.value, with_shape(result.value, out.sizes))
    return out
