"""Between staged values that are wholly known and the Python objects that they stand for."""

from __future__ import annotations

import types
from typing import Any

import numpy as np

from .. import library
from ..library import Traced
from ..library.registry import Method
from .containers import Dict, Set
from .lists import List
from .markers import Intrinsic, Wrapper
from .state import StandIn


def is_constant(x: Any) -> bool:
    if isinstance(x, (tuple, list)):
        return all(map(is_constant, x))
    if isinstance(x, slice):
        return is_constant((x.start, x.stop, x.step))
    if isinstance(x, List):
        return x.known is not None and is_constant(x.known)
    is_staged_code = isinstance(x, (types.FunctionType, Method, Wrapper, Intrinsic))
    return not (isinstance(x, (Traced, StandIn, dict)) or is_staged_code)


def real(x: Any) -> Any:
    """A constant as Python has it."""
    if isinstance(x, List):
        return list(map(real, x))
    if type(x) is tuple or (isinstance(x, tuple) and hasattr(x, "_fields")):
        return tuple.__new__(type(x), map(real, x))
    return set(x.order) if isinstance(x, Set) else x


def staged(x: Any) -> Any:
    """What a function has just made, as staged code holds it."""
    if isinstance(x, np.ndarray):
        return library.trace(x)
    if type(x) in (tuple, list):
        return tuple(map(staged, x)) if type(x) is tuple else List.of(map(staged, x))
    if type(x) is dict:
        return Dict.of({key: staged(item) for key, item in x.items()})
    return Set(x) if type(x) is set else x
