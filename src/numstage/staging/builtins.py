"""Python's built-in functions that take containers, iterables or objects of any kind."""

from __future__ import annotations

import functools
import math
import operator
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np

from .. import library
from ..graph.interface import MISSING
from ..library import Series, Traced, number, numbers
from ..library.operands import refuse_unless
from . import callers, formatting, iterators, prelude
from .attributes import Super, get_attribute, get_attribute_or, set_attribute, set_own_attribute
from .constants import is_constant, real
from .containers import Dict, Set, plain_key
from .forms import is_number
from .lists import List, require_room
from .objects import Instance, Partial, may_run_hooks, special
from .state import Either, Slot, on_each, refuse, stager, type_of
from .tensors import Lengths, Tensor, as_index
from .watching import COMPARING

BUILTINS: dict[Any, Callable[..., Any]] = {
    range: iterators.Range.of,
    zip: iterators.zipped,
    enumerate: iterators.enumerated,
    reversed: iterators.backwards,
    map: iterators.mapped,
    iter: iterators.iterate,
    np.ndindex: iterators.ndindex,
    print: formatting.print_later,
    warnings.warn: callers.warn,
    slice: slice,
    type: type_of,
    super: Super,
    setattr: set_attribute,
    object.__setattr__: set_own_attribute,
    object.__init__: lambda instance: None,
    operator.index: lambda x: number(library.size(as_index(x))),
    functools.partial: lambda function, *args, **keywords: Partial(function, args, Dict(keywords)),
}


def builtin(original: Any) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    return lambda function: BUILTINS.setdefault(original, function)


@builtin(isinstance)
def is_instance(x: Any, classes: Any) -> bool:
    if not is_constant(classes):
        refuse("`isinstance` with these classes", "name a class, or a tuple of them")
    return issubclass(x.real_type if isinstance(x, Lengths) else type_of(x), classes)


@builtin(callable)
def is_callable(x: Any) -> bool:
    return any("__call__" in vars(base) for base in type_of(x).__mro__)


@builtin(np.isscalar)
def is_scalar(x: Any) -> bool:
    return issubclass(type_of(x), (np.generic, *np.ScalarType))


@builtin(getattr)
def get(x: Any, name: str, default: Any = MISSING, /) -> Any:
    return get_attribute(x, name) if default is MISSING else get_attribute_or(x, name, default)


@builtin(hasattr)
def has(x: Any, name: str) -> Any:
    if isinstance(x, Traced):
        return hasattr(x.python_type, name)
    return stager().not_(stager().is_(get(x, name, _ABSENT), _ABSENT))


_ABSENT = type("Absent", (), {})


@builtin(len)
def length(x: Any) -> Any:
    if isinstance(x, Instance):
        return x.required("__len__")
    if (own := special(x, "__len__")) is not NotImplemented:
        return own
    if isinstance(x, Tensor):
        return x.dialect.call(len, (x,), {})
    if isinstance(x, Traced):
        return library.call(len, (x,), {})
    return number(x.length) if isinstance(x, Series) else len(x)


@builtin(bool)
def to_bool(x: Any = False) -> Any:
    return stager().truth(x)


@builtin(list)
def to_list(items: Any = ()) -> List:
    if isinstance(items, iterators.Generator):
        items.consume()
        return stager().comprehension(list, items.first, items.clauses, items.element)
    if isinstance(items, iterators.Range):
        require_room(items.length)
    result = List.of(())
    result.extend(iterators.short_range_as_tuple(items))
    return result


@builtin(tuple)
def to_tuple(items: Any = ()) -> tuple[Any, ...]:
    return tuple(iterators.iterable_of(items))


@builtin(dict)
def to_dict(entries: Any = (), /, **more: Any) -> Dict:
    result = Dict.of({})
    result.update(entries, **more)
    return result


@builtin(set)
def to_set(items: Any = ()) -> Set:
    return Set(set(map(plain_key, items)))


@builtin(str)
def to_text(x: Any = "") -> Any:
    return stager().format_string(((x, "s", ""),))


@builtin(repr)
def to_repr(x: Any) -> Any:
    return stager().format_string(((x, "r", ""),))


@builtin(format)
def to_format(x: Any, spec: Any = "") -> Any:
    return stager().format_string(((x, None, spec),))


@builtin(next)
def first(items: Any, *default: Any) -> Any:
    if not isinstance(items, iterators.OneShot):
        refuse("`next` of an object that was not made here")
    return stager().call(prelude.first, (items, *default), {})


@builtin(prelude.unsupported)
def unsupported(what: str, hint: str) -> None:
    refuse_unless(0, f"{what} is not supported", hint)


@builtin(prelude.constant_order)
def constant_order(keys: List, reverse: Any) -> tuple[int, ...] | None:
    if not is_constant((keys, reverse)):
        return None
    if may_run_hooks(keys, COMPARING):
        refuse("sorting by your own comparison methods", "sort with a key that gives a number")
    return tuple(sorted(range(len(keys)), key=real(keys).__getitem__, reverse=reverse))


def _fold(items: Any, step: Callable[[Any, Any], Any], start: Any, going: Any = None) -> Any:
    total = Slot("the running result", start)
    proceed = going and (lambda: going(total.value))
    stager().for_stmt(items, lambda item: total.set(step(total.value, item)), proceed, ())
    return total.value


@builtin(sum)
def total(items: Any, /, start: Any = 0) -> Any:
    return _fold(items, functools.partial(stager().operate, operator.add), start)


@builtin(math.prod)
def product(items: Any, /, *, start: Any = 1) -> Any:
    return _fold(items, functools.partial(stager().operate, operator.mul), start)


@builtin(any)
def any_true(items: Any) -> Any:
    return _fold(items, lambda _, item: stager().truth(item), False, stager().not_)


@builtin(all)
def all_true(items: Any) -> Any:
    return _fold(items, lambda _, item: stager().truth(item), True, stager().truth)


def contains(container: Any, item: Any) -> Any:
    active = stager()
    if isinstance(container, Either):
        return container.split(lambda choice: contains(choice, item))
    if isinstance(item, Either):
        return item.split(functools.partial(contains, container))
    if (own := special(container, "__contains__", item)) is not NotImplemented:
        return active.truth(own)
    if isinstance(container, Traced) and container.ndim:
        return active.truth(np.any(active.operate(operator.eq, container, item)))
    if isinstance(container, (str, bytes)):
        return item in container
    if isinstance(container, (Dict, frozenset)) and not (
        isinstance(item, Traced) and is_number(item)
    ):
        return plain_key(item) in container

    def is_equal(_: Any, x: Any) -> Any:
        return x is item or active.truth(active.operate(operator.eq, x, item))

    return _fold(container, is_equal, False, active.not_)


def _extreme(
    choose: Callable[[Any, Any], Any],
    beats: Callable[[Any, Any], Any],
    *args: Any,
    key: Any = None,
    default: Any = MISSING,
) -> Any:
    active = stager()

    def better(best: Any, item: Any) -> Any:
        if isinstance(best, Either):
            return best.split(lambda choice: better(choice, item))
        are_numbers = key is None and is_number(best) and is_number(item)
        if are_numbers and (type_of(best) is type_of(item) or active.lessons.promotion.allowed()):
            return choose(best, item)
        new = item if key is None else (active.call(key, (item,), {}), item)
        if best is MISSING:
            return new
        wins = active.operate(beats, *((new, best) if key is None else (new[0], best[0])))
        return active.if_exp(wins, lambda: new, lambda: best)

    def finish(best: Any) -> Any:
        if best is MISSING and default is MISSING:
            raise ValueError("arg is an empty sequence")
        return default if best is MISSING else best if key is None else best[1]

    if not args:
        raise TypeError("expected at least 1 argument, got 0")
    items = args[0] if len(args) == 1 else args
    best = _fold(items, better, MISSING)
    return on_each(best, finish)


BUILTINS[min] = functools.partial(_extreme, numbers.smaller, operator.lt)
BUILTINS[max] = functools.partial(_extreme, numbers.larger, operator.gt)
