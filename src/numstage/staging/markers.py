"""What users write in order to speak to staging. Outside staging these do nothing."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import nullcontext
from typing import Any

from ..library import Kind


class compile_time(nullcontext[None]):
    """Run a block as plain Python while the function is staged, perhaps more than once.

    Nothing that the block reads is guarded, and what it assigns is constant.
    """

    def __init__(self) -> None:
        super().__init__()


class name_scope(nullcontext[None]):
    """Name the values that a block assigns, in printed graphs."""

    def __init__(self, name: str) -> None:
        super().__init__()
        self.name = name


class Wrapper:
    """A callable that means the same as `_function`, so that staging looks through it."""

    __slots__ = ()
    _function: Callable[..., Any]


class Abstract:
    """An array that does not exist, or not as NumPy's. None is an unknown size."""

    shape: tuple[int | None, ...] | None
    dtype: Any
    kind = Kind.ARRAY


class Intrinsic:
    """A callable of ours that says itself what a call of it stages."""

    def stage(self, *args: Any, **keywords: Any) -> Any:
        raise NotImplementedError


class Block:
    """A context manager of ours, which is entered while its block is staged."""
