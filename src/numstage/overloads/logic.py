"""Truth, and the Python bools that come of it."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any

from .control import branch, known_truth
from .framework import Number
from .iteration import Items
from .numbers import remember, traced_number
from .run import run


def truth(x: Any) -> Any:
    """For a test. Unlike `bool_`, it may give `x` itself, which later tests can then recognise."""
    holds = known_truth(x)
    return run().framework.truth(x) if holds is None else holds


def bool_(x: Any = False) -> Any:
    if isinstance(holds := truth(x), bool) or traced_number(holds):
        return holds
    return remember(run().framework.copy(holds), Number(frozenset([bool]), 0, 1))


def not_(x: Any) -> Any:
    return branch(x, lambda: False, lambda: True)


def any_(iterable: Iterable[Any], test: Callable[[Any], Any] = lambda x: x) -> Any:
    found: Any = False
    for item in (items := Items(iterable)):
        found = branch(found, lambda: True, lambda: bool_(test(item)))  # noqa: B023
        if found is True:
            break
        if found is not False:
            items.wanted = found, False
    return found


def all_(iterable: Iterable[Any], test: Callable[[Any], Any] = lambda x: x) -> Any:
    return not_(any_(iterable, lambda x: not_(test(x))))
