"""Calls of converted functions, which are staged in place."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from ..errors import StagingError
from .state import stager

MOST_NESTED_CALLS = 50


def enter(function: Callable[..., Any], args: Sequence[Any], keywords: Mapping[str, Any]) -> Any:
    active = stager()
    if len(active.frames) > MOST_NESTED_CALLS:
        raise StagingError(
            f"calls are nested more than {MOST_NESTED_CALLS} deep",
            hint="recursion whose depth is known only at run time is not supported: use a loop",
        )
    active.frames.append({})
    try:
        return function(*args, **keywords)
    finally:
        active.frames.pop()
