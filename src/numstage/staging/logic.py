"""The hooks for truth, `and`, `or`, `not` and `is`."""

from __future__ import annotations

import functools
import types
from collections.abc import Callable
from typing import Any

from .. import library
from ..graph import BOOL, Size
from ..library import Traced, number
from .draws import RandomSource
from .iterators import OneShot
from .objects import Bound, Instance, Partial, is_users_object, special
from .outside import Opaque
from .state import Either, Mutable, StandIn, refuse, stager, type_of
from .tensors import Tensor


def condition(x: Any) -> Size:
    if isinstance(x, Either):
        return condition(x.split(truth))
    if isinstance(x, Tensor):
        return condition(x.dialect.call(bool, (x,), {}))
    if is_users_object(x):
        for name in ("__bool__", "__len__"):
            if (found := special(x, name)) is not NotImplemented:
                return condition(found)
    is_function = isinstance(x, Opaque) and x.python_type is types.FunctionType
    if is_function or isinstance(x, (Instance, Bound, Partial, OneShot, RandomSource)):
        return 1
    return library.condition(x)


def truth(value: Any) -> Any:
    return number(condition(value), BOOL)


def not_(value: Any) -> Any:
    return number(1 - condition(value), BOOL)


def and_(first: Any, rest: Callable[[], Any]) -> Any:
    if isinstance(first, Either):
        return first.split(lambda choice: and_(choice, rest))
    return stager().control.branch(condition(first), rest, lambda: _known_to_be(first, False))


def or_(first: Any, rest: Callable[[], Any]) -> Any:
    if isinstance(first, Either):
        return first.split(lambda choice: or_(choice, rest))
    return stager().control.branch(condition(first), lambda: _known_to_be(first, True), rest)


def _known_to_be(x: Any, holds: bool) -> Any:
    return holds if type_of(x) is bool else x


def is_(a: Any, b: Any) -> Any:
    for x, other in ((a, b), (b, a)):
        if isinstance(x, Either):
            return x.split(functools.partial(is_, other))
    if type_of(a) is type_of(b) is bool:
        return a == b
    is_staged = any(isinstance(x, (Traced, StandIn, tuple)) for x in (a, b))
    if a is b or type_of(a) is not type_of(b) or not is_staged:
        return a is b
    if all(isinstance(x, Mutable) and not x.is_copy for x in (a, b)):
        stager().outside.keep_apart(a)
        return False
    refuse("`is` between these values", "compare with `==`, or test `is None`")
