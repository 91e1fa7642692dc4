"""The three ways to hold the contents of a list."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from .. import ops
from ..graph import INT, Size, Type, Value, as_size, emit, from_size
from ..library.operands import LONGEST
from ..structs import Frozen

if TYPE_CHECKING:
    from .forms import Form


class Items(tuple[Any, ...]):
    """The contents of a list whose length is known."""


class Storage(Frozen):
    """The contents of a list that grows at run time: one graph list for each value of an item."""

    form: Form | None  # None until there is an item
    length: Size
    columns: tuple[Value, ...]

    @staticmethod
    def of(form: Form | None, contents: Items | Storage) -> Storage:
        """These contents, with each item in this form."""
        if isinstance(contents, Storage) and contents.form == form:
            return contents
        kinds = form.types() if form else ()
        columns = tuple(emit(ops.NewList(x._replace(shape=(0,) * len(x.shape)))) for x in kinds)
        return Storage(form, 0, columns).overwritten(contents)

    def overwritten(self, contents: Items | Storage) -> Storage:
        """Put these contents, whose items must fit, in the same columns."""
        if isinstance(contents, Items):
            for position, item in enumerate(contents):
                self.put(position, item)
            return Storage(self.form, len(contents), self.columns)
        if contents.form and contents.columns is not self.columns:
            ops.loop(0, contents.length, lambda i: self.put(i, contents.get(i)))
        return Storage(self.form, contents.length, self.columns)

    def put(self, position: Size, item: Any) -> None:
        assert self.form
        for column, value in zip(self.columns, self.form.values_of(item), strict=True):
            emit(ops.Put(column, position, value))

    def get(self, position: Size) -> Any:
        assert self.form
        columns = iter(self.columns)

        def supply(type: Type, high: int | None) -> Value:
            return emit(ops.Get(next(columns), position, type, high))

        return self.form.make(supply)


class Shared(Frozen):
    """Storage whose length is in memory too, so that every copy of it sees every change.

    The rows of a table need this: which row `table[i]` is, and who else has it, is not known
    until the run. The price is that the form of the items is fixed when the list is made.
    """

    form: Form | None
    counter: Value  # a graph list whose one item is the length
    columns: tuple[Value, ...]

    @staticmethod
    def of(form: Form | None) -> Shared:
        shared = Shared(form, emit(ops.NewList(Type(INT))), Storage.of(form, Items()).columns)
        shared.assign(Items())
        return shared

    def read(self) -> Storage:
        length = as_size(emit(ops.Get(self.counter, 0, Type(INT), LONGEST)))
        return Storage(self.form, length, self.columns)

    def assign(self, contents: Items | Storage) -> None:
        stored = Storage(self.form, 0, self.columns).overwritten(contents)
        emit(ops.Put(self.counter, 0, from_size(stored.length)))
