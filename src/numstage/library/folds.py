"""The methods of a ufunc: `reduce`, `accumulate`, `outer` and `at`."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple

from .. import ops
from ..errors import Failure, StagingError
from ..graph import Constant, DType, Shape, Size, Value, as_size, constant, emit, sizes
from .creation import asarray
from .operands import (
    as_dtype,
    checked_dtype,
    computed,
    copy_of,
    delivered,
    layout_after,
    require,
    require_writeable,
    stretch_into,
    trace,
)
from .shapes import rearranged
from .traced import FUNCTIONS, Kind, Traced
from .ufuncs import UFUNCS, as_mask, inline_loop

# Those that give the same in any order. The others fold one axis, from its first element on.
_REORDERABLE = (
    *(np.add, np.multiply, np.maximum, np.minimum, np.fmax, np.fmin, np.gcd, np.hypot),
    *(np.logical_and, np.logical_or, np.logical_xor, np.bitwise_and, np.bitwise_or, np.bitwise_xor),
    *(np.logaddexp, np.logaddexp2),
)
_NOT_GIVEN: Any = object()


def reduced_axes(axis: Any, x: Traced) -> tuple[int, ...]:
    if axis is None:
        return tuple(range(x.ndim))
    axes = list(map(operator.index, axis if isinstance(axis, tuple) else [axis]))
    if not x.ndim and not isinstance(axis, tuple) and axes[0] in (0, -1):
        return ()
    return tuple(sorted(normalize_axis_tuple(axes, x.ndim)))


def with_kept_axes(result: Traced, x: Traced, axes: Sequence[int], keepdims: Any) -> Traced:
    """A reduction of `x`, with axes of length one in place of `axes` if `keepdims` asks for it.
    Any axes of the result that `x` did not have come first."""
    if not (keepdims and x.ndim):
        return result
    new, kept = result.ndim - (x.ndim - len(axes)), iter(range(result.ndim))
    order = [None if k in axes else next(kept) for k in range(-new, x.ndim)]
    return rearranged(asarray(result), order)


def tabulate(dtype: DType, shape: Shape, element: Callable[[ops.Index], Value]) -> Value:
    """A new array that holds `element(index)`, for what no operation on whole arrays can say."""
    if not shape:
        return element(())
    result = emit(ops.New(dtype, shape))
    ops.nest(shape, lambda index: emit(ops.Store(result, index, element(index))))
    return result


def load(x: Value, *index: Size) -> Value:
    return emit(ops.Load(x, index))


def coordinates(shape: Shape) -> list[Value]:
    """`np.indices(shape)`, which costs nothing once it is fused."""

    def grid(axis: int) -> Value:
        steps = [(n, 0 if k == axis else None, 1) for k, n in enumerate(shape)]
        return ops.view(emit(ops.Arange(shape[axis])), steps)

    return list(map(grid, range(len(shape))))


def _terms(ufunc: np.ufunc, x: Traced, dtype: Any, out: Any) -> Value:
    """`x` in the dtype that NumPy folds it in."""
    offered = (None if out is None else out.dtype, x.dtype, None)
    signature = (None if dtype is None else np.dtype(dtype), None, None)
    loop = ufunc.resolve_dtypes(offered, signature=signature, casting="unsafe", reduction=True)
    if len(set(loop)) > 1:
        raise TypeError("the loop's dtypes do not allow a fold")
    return ops.cast(x.value, checked_dtype(loop[0]))


def _combine(ufunc: np.ufunc, total: Value, term: Value) -> Value:
    return inline_loop(ufunc, [total, term], [total.dtype])[0]


def reduce(
    ufunc: np.ufunc,
    array: Any,
    axis: Any = 0,
    dtype: Any = None,
    out: Any = None,
    keepdims: Any = False,
    initial: Any = _NOT_GIVEN,
    where: Any = True,
) -> Traced:
    x, name = trace(array), ufunc.__name__
    axes, terms = reduced_axes(axis, x), _terms(ufunc, x, dtype, out)
    mask = None if where is True else stretch_into(as_mask(where), x.sizes)
    start = None
    if initial is not _NOT_GIVEN:
        start = as_dtype(initial, terms.dtype, checked=True)
        if start.shape:
            raise ValueError("setting an array element with a sequence.")
    elif ufunc.identity is None:
        if mask is not None:
            raise ValueError(f"reduction operation '{name}' does not have an identity")
        message = f"zero-size array to reduction operation {name} which has no identity"
        require(sizes.product(sizes.less(0, x.sizes[k]) for k in axes), ValueError, message)
    if ufunc in _REORDERABLE:
        keeps_sign = ufunc is np.add and start is not None and _may_be_negative_zero(start)
        if mask is not None:
            nothing = ops.identity(name, terms.dtype)
            if keeps_sign:
                nothing = constant(-np.zeros((), terms.dtype), terms.dtype)
            terms = ops.apply("where", mask, terms, nothing)
        total: Value = emit(ops.Reduce(name, terms, axes))
        if start is not None:
            total = (
                _added(start, total, terms, axes) if keeps_sign else ops.apply(name, start, total)
            )
    elif len(axes) == 1 and mask is None:
        total = _fold_in_order(ufunc, terms, axes[0], start)
    else:
        raise ValueError(f"reduction operation '{name}' is not reorderable")
    return delivered(with_kept_axes(computed(total, x), x, axes, keepdims), out)


def _may_be_negative_zero(x: Value) -> bool:
    return x.dtype.kind in "fc" and (
        not isinstance(x, Constant)
        or any(part == 0 and np.signbit(part) for part in (x.data.real, x.data.imag))
    )


def _added(start: Value, total: Value, terms: Value, axes: tuple[int, ...]) -> Value:
    """Our sums begin at +0, which must not show where the start and all the terms are -0."""
    if total.dtype.kind == "c":
        real = np.finfo(total.dtype).dtype

        def added(part: str) -> Value:
            first, whole, each = (ops.apply(part, x, result=real) for x in (start, total, terms))
            return _added(first, whole, each, axes)

        return ops.apply("complex", added("real"), added("imag"), result=total.dtype)
    are_negative = emit(ops.Reduce("logical_and", ops.apply("signbit", terms), axes))
    magnitude = ops.apply("subtract", constant(0, total.dtype), total)
    sides = ops.apply("subtract", start, magnitude), ops.apply("add", start, total)
    return ops.apply("where", are_negative, *sides)


def _fold_in_order(ufunc: np.ufunc, terms: Value, axis: int, start: Value | None) -> Value:
    def line(rest: ops.Index) -> Value:
        def term(i: Size) -> Value:
            return load(terms, *rest[:axis], i, *rest[axis:])

        first, total = (1, term(0)) if start is None else (0, load(start))
        trip = lambda i, total: [_combine(ufunc, total, term(i))]  # noqa: E731
        return ops.loop(first, terms.shape[axis], trip, [total])[0]

    return tabulate(terms.dtype, terms.shape[:axis] + terms.shape[axis + 1 :], line)


def accumulate(
    ufunc: np.ufunc, array: Any, axis: Any = 0, dtype: Any = None, out: Any = None
) -> Traced:
    x = trace(array)
    if not x.ndim:
        raise TypeError("cannot accumulate on a scalar")
    axis, shape = normalize_axis_index(axis, x.ndim), x.sizes
    terms = _terms(ufunc, x, dtype, out)
    totals, inner = emit(ops.New(terms.dtype, shape)), shape[axis + 1 :]

    def set_total(index: ops.Index, before: Value | None) -> Value:
        term = load(terms, *index)
        total = term if before is None else _combine(ufunc, before, term)
        emit(ops.Store(totals, index, total))
        return total

    def last_axis(outer: ops.Index) -> None:
        first = set_total((*outer, 0), None)
        ops.loop(1, shape[axis], lambda i, total: [set_total((*outer, i), total)], [first])

    def earlier_axis(outer: ops.Index) -> None:
        # Whole rows are combined at a time, which walks memory in order and in vectors.
        def row(i: Size) -> None:
            ops.nest(inner, lambda j: set_total((*outer, i, *j), load(totals, *outer, i - 1, *j)))

        ops.nest(inner, lambda j: set_total((*outer, 0, *j), None))
        ops.loop(1, shape[axis], row)

    scan = earlier_axis if inner else last_axis
    has_terms = sizes.less(0, shape[axis])  # Tested for each row, so that the rows can be fused.
    ops.nest(shape[:axis], lambda outer: ops.cond(has_terms, lambda: scan(outer)))
    return delivered(Traced(totals, layout=layout_after(x)), out)


def outer(ufunc: np.ufunc, a: Any, b: Any, /, **keywords: Any) -> Any:
    a, b = asarray(a), asarray(b)
    return ufunc(a[(..., *[None] * b.ndim)], b, **keywords)


def at(ufunc: np.ufunc, x: Traced, index: Any, /, *others: Any) -> None:
    """Update each selected element in turn, and again if it is selected again."""
    if x.kind is not Kind.ARRAY or not x.ndim or len(others) != ufunc.nin - 1:
        raise TypeError("`at` needs an array, an index and the ufunc's other operands")
    # NumPy raises for some kinds of index, and for others writes regardless.
    require_writeable(x.value, Failure(StagingError, "this array is read-only", "update a copy"))
    operands = list(map(asarray, others))
    offered = (x.dtype, *(y.dtype for y in operands), None)
    own, *theirs, result = map(checked_dtype, ufunc.resolve_dtypes(offered, casting="unsafe"))
    # Indexing each axis's coordinates says where every selected element is, for any kind of index.
    places = [Traced(grid)[index].value for grid in coordinates(x.sizes)]
    shape = places[0].shape
    terms = [stretch_into(copy_of(ops.cast(y.value, to)), shape) for y, to in zip(operands, theirs)]

    def update(i: ops.Index) -> None:
        place = tuple(as_size(load(axis, *i)) for axis in places)
        values = [ops.cast(load(x.value, *place), own), *(load(y, *i) for y in terms)]
        (new,) = inline_loop(ufunc, values, [result])
        emit(ops.Store(x.value, place, ops.cast(new, x.dtype)))

    ops.nest(shape, update)


for _ufunc in UFUNCS:
    _methods: list[Any] = [outer] if _ufunc.nin == 2 else []
    if _ufunc.nout == 1:
        _methods += [at, reduce, accumulate] if _ufunc.nin == 2 else [at]
    for _method in _methods:
        FUNCTIONS[getattr(_ufunc, _method.__name__)] = functools.partial(_method, _ufunc)
