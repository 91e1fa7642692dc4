"""The hooks for `with`, and for the constructs that staging cannot see into."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from typing import Any

import numpy as np

from ..library import Traced
from .constants import staged
from .forms import is_number
from .markers import Block, compile_time, name_scope
from .state import Scope, StandIn, refuse, stager


class AtCompileTime(BaseException):
    """Carries an error of a `compile_time` block past the handlers that would stage it."""


def context(manager: Any) -> Any:
    if isinstance(manager, compile_time):
        return _plain_python()
    if isinstance(manager, name_scope):
        return _named(manager.name)
    if isinstance(manager, Block):
        return manager
    if not isinstance(manager, np.errstate):
        refuse("this `with` block")
    with manager:
        if {"raise", "call", "log", "print"} & set(np.geterr().values()):
            refuse("asking `np.errstate` to act", "test the result with np.isfinite")
    return nullcontext()


@contextmanager
def _named(name: str) -> Iterator[None]:
    active = stager()
    outer, active.name_scope = active.name_scope, f"{active.name_scope}{name}."
    try:
        yield
    finally:
        active.name_scope = outer


@contextmanager
def _plain_python() -> Iterator[None]:
    active, block = stager(), Scope()
    active.is_plain = True
    try:
        with block:
            yield
    except Exception as error:
        raise AtCompileTime(error) from None
    finally:
        active.is_plain = False
    for slot, value in block.changes.items():
        slot.set(_constant(value))


def _constant(x: Any) -> Any:
    if type(x) is dict:
        return staged({key: _constant(item) for key, item in x.items()})
    if type(x) in (tuple, list):
        return staged(type(x)(map(_constant, x)))
    if isinstance(x, (Traced, StandIn, np.ndarray)) or is_number(x):
        return staged(x)
    return stager().outside.constant(x)


_NAMES = {"frame": "looking at a function's own variables", "yield": "a generator function"}
_HINTS = {
    "try": "test for the problem with `if`",
    "match": "use `if` and `elif`",
    "yield": "return a list, or use a generator expression",
    "class": "define the class outside the compiled function",
}


def opaque(construct: str) -> None:
    if construct != "import":
        what = _NAMES.get(construct, f"`{construct}`")
        refuse(what, _HINTS[construct]) if construct in _HINTS else refuse(what)
