"""Ranges whose bounds are traced, and the Python ints that count through them."""

from __future__ import annotations

from collections.abc import Iterator
from operator import add, gt, lt, mod, sub
from typing import Any

from ..structs import Struct
from .arithmetic import cast, operate
from .framework import Number
from .numbers import bounds_of, hull, remember, type_of
from .run import run


class Range(Struct):
    """A range with a traced bound. Only a `for` statement can use it."""

    start: Any
    stop: Any
    step: int

    def __iter__(self) -> Iterator[int]:
        run().refuse("a range with a traced bound can only be used by a `for` statement")

    def __reversed__(self) -> Range:
        sign = 1 if self.step > 0 else -1
        last = operate(sub, self.stop, sign)
        if self.step != sign:
            last = operate(sub, last, operate(mod, operate(sub, last, self.start), self.step))
        return Range(last, operate(sub, self.start, sign), -self.step)

    @property
    def most_trips(self) -> int | None:
        return self.stop if isinstance(self.start, int) and isinstance(self.stop, int) else None

    def has(self, index: Any) -> Any:
        return operate(lt if self.step > 0 else gt, index, self.stop)

    def item(self, index: Any) -> Any:
        """An index that it has. So this one is known to be short of the end."""
        framework, start, stop = run().framework, bounds_of(self.start), bounds_of(self.stop)
        if not framework.is_tensor(index):
            return index
        low, high = (start.low, stop.high - 1) if self.step > 0 else (stop.low + 1, start.high)
        return remember(framework.copy(index), Number(frozenset([int]), low, high))

    def after(self, index: Any) -> Any:
        """A tensor even if it is known, or else a known length would unroll the loop."""
        framework = run().framework
        common = framework.promote(type_of(self.start), type_of(self.stop))
        following = framework.calculate(add, cast(index, common), cast(self.step, common))
        return remember(following, hull(bounds_of(self.start), bounds_of(self.stop)))
