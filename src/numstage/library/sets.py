"""Arrays taken as sets of values."""

from __future__ import annotations

from typing import Any

import numpy as np

from .. import ops
from ..graph import sizes
from .creation import asarray, count_to, zeros
from .operands import Unsupported, number
from .registry import implements
from .shapes import flatten
from .sorting import argsort, picked, searchsorted, sort
from .traced import Traced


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
    if return_index or return_inverse:
        order = argsort(flat, stable=bool(return_index))
        values = Traced(picked(flat.value, order.value))
    else:
        values = sort(flat)
    place = count_to(flat.sizes[0])
    before = Traced(picked(values.value, np.maximum(place - 1, 0).value))
    is_new: Any = (values != before) & ~np.isnan(before) if equal_nan else values != before
    is_new = is_new | (place == 0)
    starts: Any = np.flatnonzero(is_new)
    results = [Traced(picked(values.value, starts.value))]
    if return_index:
        results.append(Traced(picked(order.value, starts.value)))
    if return_inverse:
        groups: Any = np.empty_like(place)
        groups[order] = is_new.cumsum() - 1
        results.append(groups.reshape(ar.shape))
    if return_counts:
        ends: Any = np.full_like(starts, flat.size)
        ends[:-1] = starts[1:]
        results.append(ends - starts)
    return tuple(results) if len(results) > 1 else results[0]


@implements(np.isin)
def isin(
    element: Any, test_elements: Any, assume_unique: Any = False, invert: Any = False
) -> Traced:
    x, members = asarray(element), flatten(asarray(test_elements))
    kinds = {x.dtype.kind, members.dtype.kind}
    if kinds == {"i", "u"} and np.result_type(x.dtype, members.dtype).kind == "f":
        raise Unsupported("no integer holds both of these dtypes", hint="convert one of them")
    members, (count,) = sort(members), members.sizes

    def search() -> list[Any]:
        nearest = np.minimum(searchsorted(members, x), number(count - 1))
        return [(members[nearest] == x).value]

    (found,) = ops.cond(sizes.less(0, count), search, lambda: [zeros(x.sizes, bool).value])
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
