"""Parts of Python that are easiest to say in Python. Staging inlines these as it does the user's.

The two functions with no body are supplied by `builtins`.
"""

from __future__ import annotations

import copy
import functools
import itertools
import math
import operator
import sys
from collections.abc import Callable
from typing import Any

import numpy as np

PRELUDE: dict[Any, Callable[..., Any]] = {}
_NOTHING = NotImplemented  # a constant that no program keeps in a list


def _defines(original: Any) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    return lambda function: PRELUDE.setdefault(original, function)


def unsupported(what: str, hint: str) -> None:
    """Refuse, if the run comes here."""


def compare_sequences(test: Any, a: Any, b: Any) -> Any:
    if test in (operator.eq, operator.ne) and len(a) != len(b):
        return test is operator.ne
    for x, y in zip(a, b):
        if x not in (y,):
            return test is operator.ne if test in (operator.eq, operator.ne) else test(x, y)
    return test(len(a), len(b))


def equal_dicts(a: Any, b: Any) -> Any:
    return len(a) == len(b) and all(key in b and a[key] in (b[key],) for key in a)


# Sequences


@_defines(list.index)
def _index(items: Any, wanted: Any) -> Any:
    for position, item in enumerate(items):
        if wanted in (item,):
            return position
    raise ValueError(f"{wanted!r} is not in the sequence")


@_defines(list.count)
def _count(items: Any, wanted: Any) -> Any:
    return sum(1 for item in items if wanted in (item,))


PRELUDE.update({tuple.index: _index, tuple.count: _count})


@_defines(list.remove)
def _remove(items: Any, wanted: Any) -> None:
    del items[items.index(wanted)]


@_defines(list.sort)
def _sort(items: Any, *, key: Any = None, reverse: Any = False) -> None:
    items[:] = sorted(items, key=key, reverse=reverse)


@_defines(sorted)
def _sorted(iterable: Any, /, *, key: Any = None, reverse: Any = False) -> Any:
    items = list(iterable)
    keys = items if key is None else [key(item) for item in items]
    if len(items) < 2:
        return items
    return [items[position] for position in constant_order(keys, reverse) or _order(keys, reverse)]


def constant_order(keys: Any, reverse: Any) -> Any:
    """The positions that sort constant keys, such as strings, or None for other keys."""


def _order(keys: Any, reverse: Any) -> Any:
    """Keys that are tuples take a stable sort for each of their parts, from the last."""
    order = np.arange(len(keys))[:: -1 if reverse else 1]
    for part in _columns(keys)[::-1]:
        if part.ndim != 1 or part.dtype.kind == "c" or np.any(part != part):
            unsupported("sorting by a NaN, or by anything but real numbers", "use np.sort")
        order = order[np.argsort(part[order], kind="stable")]
    return [int(order[-1 - k if reverse else k]) for k in range(len(keys))]


def _columns(keys: Any) -> Any:
    if isinstance(keys[0], tuple):
        return tuple(np.array([key[k] for key in keys]) for k in range(len(keys[0])))
    return (np.array(keys),)


# Folds


@_defines(functools.reduce)
def _reduce(function: Any, items: Any, initial: Any = _NOTHING) -> Any:
    result = initial
    for item in items:
        result = item if result is _NOTHING else function(result, item)
    if result is _NOTHING:
        raise TypeError("reduce() of empty iterable with no initial value")
    return result


def first(items: Any, default: Any = _NOTHING) -> Any:
    for item in items:
        return item
    if default is _NOTHING:
        raise StopIteration
    return default


def _compensated_sum(items: Any, /, start: Any = 0) -> Any:
    """`sum` from Python 3.12 on, which adds Python's own floats by Neumaier's method."""
    total, lost = start, 0.0
    for item in items:
        if type(item) is float and type(total) in (int, float):
            following = total + item
            if abs(total) >= abs(item):
                lost += (total - following) + item
            else:
                lost += (item - following) + total
            total = following
        else:
            total = total + item
    if lost != 0 and math.isfinite(lost):
        return total + lost
    return total


if sys.version_info >= (3, 12):
    PRELUDE[sum] = _compensated_sum


# Iterators


@_defines(filter)
def _filter(test: Any, items: Any) -> Any:
    return (item for item in items if (item if test is None else test(item)))


@_defines(itertools.chain)
def _chain(*iterables: Any) -> Any:
    return (item for items in iterables for item in items)


@_defines(itertools.product)
def _product(*iterables: Any, repeat: int = 1) -> Any:
    pools = tuple(_snapshot(items) for items in iterables) * int(repeat)
    if not pools:
        return (() for _ in (0,))
    last = pools[-1]
    return ((*head, item) for head in _product(*pools[:-1]) for item in last)


@_defines(itertools.combinations)
def _combinations(iterable: Any, r: int) -> Any:
    pool = _snapshot(iterable)
    return (tuple(pool[k] for k in picks) for picks in _rising(len(pool), r))


def _rising(n: int, r: int) -> Any:
    if len((0,) * r) == 0:
        return (() for _ in (0,))
    return ((*head, k) for head in _rising(n, r - 1) for k in range(head[-1] + 1 if head else 0, n))


@_defines(itertools.pairwise)
def _pairwise(iterable: Any) -> Any:
    items = iterable if isinstance(iterable, (list, np.ndarray)) else _snapshot(iterable)
    return ((items[k - 1], items[k]) for k in range(1, len(items)))


def _snapshot(items: Any) -> Any:
    return items if isinstance(items, (range, tuple)) else list(items)


@_defines(np.ndenumerate)
def _ndenumerate(array: Any) -> Any:
    array = np.asarray(array)
    return ((index, array[index]) for index in np.ndindex(array.shape))


@_defines(operator.itemgetter)
def _itemgetter(index: Any) -> Any:
    return lambda items: items[index]


@_defines(np.ndarray.tolist)
def _tolist(array: Any) -> Any:
    if array.ndim == 0:
        return array.item()
    return [array[k, ...].tolist() for k in range(len(array))]


@_defines(copy.copy)
def _copy(x: Any) -> Any:
    if isinstance(x, np.ndarray):
        return x.copy("K")
    if isinstance(x, (list, dict)):
        return x.copy()
    if not (x is None or isinstance(x, tuple) or np.isscalar(x)):
        unsupported("copying this object", "make a new one from its attributes")
    return x


@_defines(copy.deepcopy)
def _deepcopy(x: Any) -> Any:
    if not (isinstance(x, np.ndarray) or np.isscalar(x)):
        unsupported("`deepcopy` of anything but an array", "copy each part")
    return copy.copy(x)
