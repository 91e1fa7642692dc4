"""Arrays taken as sets of values."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from .. import ops
from ..graph import INT, Size, Value, as_size, constant, current, emit, from_size, sizes
from .creation import asarray, count_to, empty, zeros
from .folds import load
from .operands import Unsupported, condition, copy_of, integer, length, number, with_shape, write
from .registry import implements
from .shapes import flatten
from .sorting import argsort, picked, searchsorted, sort
from .traced import Traced


def _by_table(
    values: Traced,
    longest: Size,
    use: Callable[[Traced, Traced], Sequence[Value]],
    otherwise: Callable[[], Sequence[Value]],
) -> Sequence[Value]:
    """Integers that span less than `longest` need no sorting. `use` gets the least of them and a
    table of which occur, counted from there, with a spare false entry at its end."""
    if values.dtype.kind == "b" or not np.can_cast(values.dtype, INT):
        return otherwise()
    values = values.astype(INT)
    low, high = values.min(initial=sizes.INT_MAX), values.max(initial=sizes.INT_MIN)

    def with_table() -> Sequence[Value]:
        span = sizes.minimum(integer(high - low), longest)  # in a form that shows its bound
        occurs = zeros(number(length(span) + 2), bool)
        offsets = (values - low).value

        def mark(i: Size) -> None:
            emit(ops.Store(occurs.value, (as_size(load(offsets, i)),), constant(True)))

        ops.loop(0, values.sizes[0], mark)
        return use(low, occurs)

    is_narrow = (high - low).astype(np.uint64) < number(longest)
    return ops.cond(condition(is_narrow), with_table, otherwise)


def _run_starts(ordered: Traced, equal_nan: Any) -> Any:
    """Which elements of a sorted vector differ from the one before."""
    place = count_to(ordered.sizes[0])
    before = Traced(picked(ordered.value, np.maximum(place - 1, 0).value))
    differs: Any = ordered != before
    return (differs & ~np.isnan(before) if equal_nan else differs) | (place == 0)


def _distinct(flat: Traced, equal_nan: Any) -> Traced:
    # Both ways fill one buffer, since the sides of a branch must agree on their shapes.
    room = empty(flat.sizes, flat.dtype)

    def keep(found: Traced) -> list[Value]:
        write(with_shape(room.value, found.sizes), ops.cast(found.value, flat.dtype))
        return [from_size(found.sizes[0])]

    def by_sorting() -> list[Value]:
        ordered = sort(flat)
        return keep(ordered[_run_starts(ordered, equal_nan)])

    from_table = lambda low, occurs: keep(low + np.flatnonzero(occurs))  # noqa: E731
    (count,) = _by_table(flat, flat.sizes[0], from_table, by_sorting)
    return Traced(copy_of(with_shape(room.value, (length(as_size(count)),))))


@implements(np.unique)
def unique(
    ar: Any,
    return_index: Any = False,
    return_inverse: Any = False,
    return_counts: Any = False,
    *,
    equal_nan: Any = True,
) -> Any:
    ar = asarray(ar)
    if ar.dtype.kind == "c":
        raise Unsupported("`unique` of complex numbers is not supported", hint="use real numbers")
    flat = flatten(ar)
    if not (return_index or return_inverse or return_counts):
        return _distinct(flat, equal_nan)
    if return_index or return_inverse:
        # The order of ties does not show, and only a stable one is the same in every framework.
        order = argsort(flat, stable=bool(return_index or (current().exporting and equal_nan)))
        values = Traced(picked(flat.value, order.value))
    else:
        values = sort(flat)
    is_new = _run_starts(values, equal_nan)
    starts: Any = np.flatnonzero(is_new)
    results = [Traced(picked(values.value, starts.value))]
    if return_index:
        results.append(Traced(picked(order.value, starts.value)))
    if return_inverse:
        groups: Any = empty(flat.sizes, INT)
        groups[order] = is_new.cumsum() - 1
        results.append(groups.reshape(ar.shape))
    if return_counts:
        ends: Any = np.full_like(starts, flat.size)
        ends[:-1] = starts[1:]
        results.append(ends - starts)
    return tuple(results)


@implements(np.isin)
def isin(
    element: Any, test_elements: Any, assume_unique: Any = False, invert: Any = False
) -> Traced:
    x, members = asarray(element), flatten(asarray(test_elements))
    kinds = {x.dtype.kind, members.dtype.kind}
    if kinds == {"i", "u"} and np.result_type(x.dtype, members.dtype).kind == "f":
        raise Unsupported("no integer holds both of these dtypes", hint="convert one of them")
    (count,) = members.sizes

    def search() -> list[Value]:
        ordered = sort(members)
        nearest = np.minimum(searchsorted(ordered, x), number(count - 1))
        return [(ordered[nearest] == x).value]

    def look_up(low: Traced, is_member: Traced) -> list[Value]:
        # Whatever is out of range wraps around to a large offset, and lands on the spare entry.
        offset = np.minimum((x.astype(INT) - low).astype(np.uint64), is_member.size - 1)
        return [is_member[offset.astype(INT)].value]

    (found,) = ops.cond(
        sizes.less(0, count),
        lambda: (
            _by_table(members, count + sizes.product(x.sizes), look_up, search)
            if np.can_cast(x.dtype, INT)
            else search()
        ),
        lambda: [zeros(x.sizes, bool).value],
    )
    return asarray(~Traced(found)) if invert else Traced(found).copy()


@implements(np.union1d)
def union1d(ar1: Any, ar2: Any) -> Traced:
    return unique(np.concatenate([flatten(asarray(ar1)), flatten(asarray(ar2))]))


@implements(np.intersect1d)
def intersect1d(ar1: Any, ar2: Any) -> Traced:
    both = sort(np.concatenate([unique(ar1), unique(ar2)]))
    return both[:-1][both[1:] == both[:-1]]


@implements(np.setdiff1d)
def setdiff1d(ar1: Any, ar2: Any) -> Traced:
    values = unique(ar1)
    return values[isin(values, ar2, invert=True)]
