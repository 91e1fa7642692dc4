"""Lists that grow at run time. A list is only storage: its length is a size of the program's."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from ..graph import Evaluator, Node, Size, Type, Value


class NewList(Node):
    item: Type

    def result_type(self) -> Type:
        shape = (0,) * len(self.item.shape)
        return self.item._replace(shape=shape, nesting=self.item.nesting + 1)

    def evaluate(self, run: Evaluator) -> Any:
        return []

    @property
    def is_fresh(self) -> bool:
        return True


class Put(Node):
    """`items[position] = item`, where the position may be the first one never yet used."""

    items: Value
    position: Size
    item: Value

    def evaluate(self, run: Evaluator) -> None:
        position = run(self.position)
        run(self.items)[position : position + 1] = [run(self.item)]

    def writes(self) -> Sequence[Value]:
        return (self.items,)


class Get(Node):
    """`items[position]`, which is known to have been put there and to have type `item`."""

    items: Value
    position: Size
    item: Type
    greatest: int | None = None  # for an item that is a size

    def bounds(self) -> tuple[Sequence[Size], Sequence[Size]]:
        return super().bounds() if self.greatest is None else ([0], [self.greatest])

    def result_type(self) -> Type:
        return self.item

    def evaluate(self, run: Evaluator) -> Any:
        return run(self.items)[run(self.position)]

    def reads(self) -> Sequence[Value]:
        return (self.items,)
