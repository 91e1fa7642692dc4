"""Errors, and the places in the user's code that they point at."""

from __future__ import annotations

import linecache
from collections.abc import Callable
from types import FunctionType, TracebackType
from typing import Any, NamedTuple

from .structs import Frozen


class Source(NamedTuple):
    """A line of the user's code."""

    filename: str
    line: int
    function: str
    scope: str = ""  # the `name_scope` blocks around it, each with a dot after it

    def __str__(self) -> str:
        text = linecache.getline(self.filename, self.line).strip()
        return f"  {self.filename}:{self.line}, in {self.function}\n    {text}".rstrip()

    def traceback(self) -> TracebackType | None:
        """A frame at this line, which native code has no other way to leave in a traceback."""
        code = _stumble.__code__.replace(
            co_filename=self.filename,
            co_name=self.function,
            co_firstlineno=self.line,
            # Each entry says "one instruction on the first line, in no particular column".
            co_linetable=b"\xe8\x00" * (len(_stumble.__code__.co_code) // 2),
        )
        try:
            FunctionType(code, {})()
        except RuntimeError as error:
            return error.__traceback__ and error.__traceback__.tb_next
        return None


def _stumble() -> None:
    raise RuntimeError


class StagingError(Exception):
    """numstage cannot promise Python's answer for this code, so it gives none."""

    __module__ = "numstage"

    def __init__(self, reason: str, hint: str = "", at: Source | None = None) -> None:
        super().__init__(reason, hint, at)
        self.reason, self.hint, self.at = reason, hint, at

    def __str__(self) -> str:
        lines = [self.reason, str(self.at or ""), self.hint and f"  hint: {self.hint}"]
        return "\n".join(line for line in lines if line)


class NotDifferentiable(StagingError, TypeError):
    """A derivative does not exist, or numstage cannot vouch for it."""


class Failure(Frozen):
    """What a failed check raises. The message has a `{}` for each of the check's details."""

    kind: Callable[..., BaseException]
    message: str
    hint: str = ""  # which only a `StagingError` has

    def exception(self, at: Source | None, *details: Any) -> BaseException:
        message = self.message.format(*details)
        error = self.kind(message, self.hint, at) if self.hint else self.kind(message)
        return error.with_traceback(at.traceback() if at else None)
