"""Our forms of the builtins that cannot take a traced value as it is.

They would ask it for its truth or its contents, or give the framework's answer for a tensor that
stands for a Python number.
"""

from __future__ import annotations

import functools
import itertools
import math
import operator
from collections.abc import Callable
from operator import add, floordiv, gt, lt, mod, mul, neg, sub
from typing import Any

import numpy as np

from ..conversion.calls import CallHook
from ..conversion.defaults import PLAIN_OPERATORS
from . import operators
from .arithmetic import converted, operate, rounded
from .bounds import COMPARISONS
from .control import branch
from .logic import all_, any_, bool_, not_
from .numbers import number_of, traced_number
from .objects import is_instance
from .ranges import Range
from .run import run
from .specials import users_method

# Ranges


def _range(*args: Any) -> range | Range:
    is_traced = run().framework.is_traced
    if not any(map(is_traced, args)):
        return range(*args)
    start, stop, step = (0, *args, 1) if len(args) == 1 else (*args, 1)[:3]
    if is_traced(step):
        run().refuse("the step of a range cannot be traced", "write a `while` loop")
    return Range(index_of(start), index_of(stop), range(0, 0, step).step)


def index_of(x: Any) -> Any:
    if not run().framework.is_traced(x):
        return operator.index(x)
    if _kind(x) not in (bool, int):
        run().refuse("this needs an int, but may have another number", "convert it with `int`")
    return _int(x)


# Numbers: each of these is given some traced operand


def _kind(x: Any) -> type | None:
    framework = run().framework
    number = number_of(x) or framework.room_in(framework.type_of(x))
    return number.kind if number else None


def _scalar(x: Any) -> Any:
    """The Python number that is equal to a tensor of one element."""
    if traced_number(x):
        return x
    if (kind := _kind(x)) is None:
        run().refuse("this needs a concrete value, but has a traced one")
    return converted(run().framework.scalar(x), int if kind is bool else kind)


def _int(x: Any) -> Any:
    x = _scalar(x)
    if _kind(x) is not float:
        return converted(x, int)
    sign = operate(sub, operate(gt, x, 0), operate(lt, x, 0))
    return operate(mul, _floor(operate(operator.abs, x)), sign)


def _float(x: Any) -> Any:
    if _kind(x) is float and not traced_number(x):
        run().refuse("`float` would cut this tensor off from its gradient", "use the tensor itself")
    return converted(_scalar(x), float)


def _floor(x: Any) -> Any:
    return converted(operate(floordiv, _scalar(x), 1), int)


def _round(x: Any, ndigits: int | None = None) -> Any:
    if _kind(x) is not float:
        return converted(x, int) if (ndigits or 0) >= 0 else rounded(x, 10 ** -(ndigits or 0))
    if ndigits:
        run().refuse("a traced float cannot be rounded to decimal places as Python does it")
    return converted(rounded(x, 1), int) if ndigits is None else rounded(x, 1)


def _power(base: Any, exp: Any, mod: Any = None) -> Any:
    if mod is not None:
        run().refuse("`pow` with a modulus needs concrete values", "write it as a loop")
    return operate(operator.pow, base, exp)


def _of_type(x: Any, question: Callable[[type], Any]) -> Any:
    number = traced_number(x)
    assert number
    answer, *others = set(map(question, number.kinds))
    if others:
        kinds = " or ".join(sorted(kind.__name__ for kind in number.kinds))
        run().refuse(f"this is {kinds}, depending on a traced condition", "give it one type")
    return answer


# Iterables


def _extreme(builtin: Any, beats: Any, call: CallHook, *args: Any, **options: Any) -> Any:
    items = list(args[0]) if len(args) == 1 else args
    if key := options.get("key"):
        key = options["key"] = _calling(call, key)
    if len(items) < 2 or options.keys() - {"key", "default"}:
        return builtin(items, **options) if len(args) == 1 else builtin(*args, **options)

    def better(best: tuple[Any, ...], x: tuple[Any, ...]) -> tuple[Any, ...]:
        return branch(operators.operate(call, beats, x[0], best[0]), lambda: x, lambda: best)

    return functools.reduce(better, ((key(x), x) if key else (x,) for x in items))[-1]


def _fold(
    builtin: Any, step: Any, call: CallHook, iterable: Any, /, *args: Any, **start: Any
) -> Any:
    items, first = list(iterable), builtin((), *args, **start)
    if not any(run().framework.is_tensor(x) or is_instance(x) for x in (first, *items)):
        return builtin(items, *args, **start)  # which may round less than a loop
    return functools.reduce(functools.partial(operators.operate, call, step), items, first)


def _accumulate(call: CallHook, iterable: Any, func: Any = None, **options: Any) -> Any:
    return itertools.accumulate(iterable, _calling(call, func or add), **options)


def _calling(call: CallHook, function: Any) -> Any:
    return None if function is None else lambda *args: call(function, args, {})


def _higher_order(
    builtin: Any, call: CallHook, function: Any, /, *args: Any, **options: Any
) -> Any:
    return builtin(_calling(call, function), *args, **options)


def _len(call: CallHook, x: Any, /) -> Any:
    method = users_method(x, "__len__")
    return call(method, (x,), {}) if method else run().framework.call(len, (x,), {})


def _by_id(table: dict[Any, Callable[..., Any]]) -> dict[int, Callable[..., Any]]:
    return {id(builtin): own for builtin, own in table.items()}


_HIGHER_ORDER = (map, filter, functools.reduce, itertools.starmap)
_OPERATORS = {
    *map(id, (*PLAIN_OPERATORS, *PLAIN_OPERATORS.values(), *COMPARISONS)),
    *map(id, (neg, operator.pos, operator.invert, operator.abs)),
}
_ALWAYS = _by_id(
    {range: _range, bool: bool_, operator.truth: bool_, operator.not_: not_, any: any_, all: all_}
)
_CALLING = _by_id(
    {
        abs: lambda call, x, /: operators.operate(call, operator.abs, x),
        len: _len,
        min: functools.partial(_extreme, min, lt),
        max: functools.partial(_extreme, max, gt),
        sum: functools.partial(_fold, sum, add),
        math.prod: functools.partial(_fold, math.prod, mul),
        itertools.accumulate: _accumulate,
        **{x: functools.partial(_higher_order, x) for x in _HIGHER_ORDER},
    }
)
_ON_TENSORS = _by_id(
    {
        int: _int,
        float: _float,
        math.trunc: _int,
        math.floor: _floor,
        math.ceil: lambda x: operate(neg, _floor(operate(neg, _scalar(x)))),
    }
)
_ON_NUMBERS = _by_id(
    {
        round: _round,
        pow: _power,
        np.isscalar: lambda x: True,
        divmod: lambda a, b: (operate(floordiv, a, b), operate(mod, a, b)),
        type: lambda x: _of_type(x, lambda kind: kind),
        isinstance: lambda x, classes: _of_type(x, lambda kind: issubclass(kind, classes)),
    }
)


def replacement(function: Any, args: tuple[Any, ...], call: CallHook) -> Callable[..., Any] | None:
    """Our form of a builtin, if it needs one for these arguments."""
    key = id(function)
    if key in _OPERATORS:
        return functools.partial(operators.operate, call, function)
    if key in _CALLING:
        return functools.partial(_CALLING[key], call)
    if key in _ON_TENSORS and len(args) == 1:
        is_traced = traced_number(args[0]) or run().framework.is_traced(args[0])
        return _ON_TENSORS[key] if is_traced else None
    if key in _ON_NUMBERS and any(map(traced_number, args)):
        return _ON_NUMBERS[key]
    return _ALWAYS.get(key)
