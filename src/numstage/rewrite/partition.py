"""Disjoint sets, which only ever merge."""

from __future__ import annotations

from collections.abc import Hashable
from typing import Generic, TypeVar

T = TypeVar("T", bound=Hashable)


class Partition(Generic[T]):
    """Anything that has not been joined is a set of its own."""

    def __init__(self) -> None:
        self._parents: dict[T, T] = {}

    def join(self, a: T, b: T) -> None:
        self._parents[self.find(a)] = self.find(b)

    def find(self, x: T) -> T:
        """The member that stands for the whole set."""
        while (parent := self._parents.get(x, x)) != x:
            self._parents[x] = x = self._parents.get(parent, parent)
        return x
