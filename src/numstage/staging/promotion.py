"""Whether a scalar whose type depends on the path takes the promoted type.

It does, unless that may make an error of what Python accepts: `x[s]`, where `s` is an integer on
the paths that come here and a float on others. Then staging starts again and keeps the types apart
under a tag. If that is refused, it promotes after all, and the error becomes a refusal at run time.
"""

from __future__ import annotations

import enum
import re
from collections.abc import Callable
from typing import TypeVar

from ..errors import StagingError

T = TypeVar("T")
_ABOUT_NUMBERS = r"float|complex|integer|ufunc|numpy\.(u?int|bool)"


class _Policy(enum.Enum):
    PROMOTE = enum.auto()
    KEEP_APART = enum.auto()
    PROMOTE_AND_REFUSE = enum.auto()


class _Suspected(BaseException):
    pass


class Promotion:
    def __init__(self, policy: _Policy) -> None:
        self._policy, self._has_happened = policy, False

    def allowed(self) -> bool:
        """Ask to promote."""
        self._has_happened = self._policy is not _Policy.KEEP_APART
        return self._has_happened

    def may_have_caused(self, error: Exception) -> bool:
        message = str(error)
        is_suspect = (
            self._has_happened
            and isinstance(error, (TypeError, IndexError, AttributeError))
            and re.search(_ABOUT_NUMBERS, message) is not None
            and "NoneType" not in message
        )
        if is_suspect and self._policy is _Policy.PROMOTE:
            raise _Suspected
        return is_suspect


def with_promotion(stage: Callable[[Promotion], T]) -> T:
    try:
        return stage(Promotion(_Policy.PROMOTE))
    except _Suspected:
        pass
    try:
        return stage(Promotion(_Policy.KEEP_APART))
    except StagingError:
        return stage(Promotion(_Policy.PROMOTE_AND_REFUSE))
