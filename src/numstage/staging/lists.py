"""The stand-in for a list."""

from __future__ import annotations

import enum
import functools
import os
from collections.abc import Callable, Collection, Hashable, Iterable, Iterator, Sequence
from typing import Any, NoReturn

import numpy as np

from .. import library, ops
from ..graph import Size, current, emit, sizes
from ..graph.interface import Path
from ..library import Series, Traced
from ..library.creation import new_shape
from ..library.indexing import clamp, position
from ..library.operands import concrete, require
from .containers import MOST_UNROLLED, Container, write_through
from .forms import (
    Array,
    Form,
    Fresh,
    Growing,
    OneOf,
    Parts,
    Same,
    describe,
    fresh_in,
    frozen,
    is_number,
    join_all,
)
from .state import (
    Compound,
    Either,
    Lazy,
    Mutable,
    Scope,
    StartOver,
    forced,
    held_by,
    refuse,
    stager,
    type_of,
)
from .storage import Items, Shared, Storage

_MEMORY_BYTES = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
_MOST_REPEATED = 64  # `[x] * n` keeps its items apart up to this length


class List(Container, Series):
    python_type = list

    @staticmethod
    def of(items: Iterable[Any], site: Hashable = None) -> List:
        """A list that is made at this site, or else by the user's instruction that is running."""
        site, shared = site or stager().site(), stager().lessons.shared
        made = List(Shared.of(shared[site]) if site in shared else Items(items))
        stager().identify(made, site)
        if site in shared:
            made._change(Items(items))
        return made

    @property
    def _now(self) -> Items | Storage:
        state = forced(self.state.value)
        return state.read() if isinstance(state, Shared) else state

    @property
    def known(self) -> tuple[Any, ...] | None:  # type: ignore[override]
        state = forced(self.state.value)
        return tuple(map(forced, state)) if isinstance(state, Items) else None

    @property
    def length(self) -> Size:
        state = self._now
        return len(state) if isinstance(state, Items) else state.length

    def item(self, position: Size) -> Any:
        state = self._now
        if isinstance(state, Items):
            return pick(state, position)
        require(int(state.form is not None), IndexError, "list index out of range")
        return state.get(position)

    def _stored(self, *new: Any) -> Storage:
        """The contents as storage that these items fit too."""
        state = self._now
        form = item_form(state, Items(new))
        if isinstance(self.state.value, Shared) and form != self.state.value.form:
            share(self.origins, form)
        return Storage.of(form, state)

    def _change(self, state: Any, method: str = "", *args: Any) -> None:
        held = self.state.value
        if isinstance(held, Shared):
            if method:
                self._refuse_if_handed_over()
            if item_form(held.read(), state) != held.form:
                share(self.origins, item_form(state))
            held.assign(state)
        elif self.is_copy and self.origins:
            share(self.origins, item_form(state))
        else:
            self.refuse_if_copy()
            self.state.set(state)
        if method:
            write_through(self, getattr(list, method), *args)

    def _refuse_if_handed_over(self) -> None:
        if self.real.value is None and not self.origins.isdisjoint(stager().handed_over):
            refuse("changing an item of a list that was stored outside", "store it when it is done")

    def __len__(self) -> int:
        return concrete(self.length, "the length of this list")

    def __bool__(self) -> bool:
        return bool(concrete(sizes.less(0, self.length), "whether this list is empty"))

    def __iter__(self) -> Iterator[Any]:
        return iter(self.unrolled())

    def __getitem__(self, index: Any) -> Any:
        if not isinstance(index, slice):
            if isinstance(state := self._now, Items):
                return index_into(state, index, "list index out of range")
            return self.item(position(library.size(index), state.length, "list index out of range"))
        state, bounds = self._now, (index.start, index.stop, index.step)
        if isinstance(state, Items) and not any(isinstance(x, Traced) for x in bounds):
            return List.of(state[index])
        start, count, step = clamp(index, self.length)
        return collect(count, lambda i: self.item(start + i * step))

    def __setitem__(self, index: Any, item: Any) -> None:
        if isinstance(index, slice):
            self._splice(index, item)
            return
        at = position(library.size(index), self.length, "list assignment index out of range")
        state = self._now
        if isinstance(state, Items) and isinstance(at, int):
            self._change(Items((*state[:at], item, *state[at + 1 :])), "__setitem__", index, item)
            return
        stored = self._stored(item)
        stored.put(at, item)
        if isinstance(self.state.value, Shared):  # whose length need not be written again
            self._refuse_if_handed_over()
            write_through(self, list.__setitem__, index, item)
        else:
            self._change(stored, "__setitem__", index, item)

    def _splice(self, part: slice, new: Any) -> None:
        if part.step is not None:
            items = list(self)
            items[part] = new = tuple(new)
            self._change(Items(items), "__setitem__", part, new)
            return
        start, count, _ = clamp(part, self.length)
        spliced = self[: library.number(start)]
        spliced.extend(new)
        spliced.extend(self[library.number(start + count) :])
        self._change(spliced._now, "__setitem__", slice(None), spliced)

    def __delitem__(self, index: Any) -> None:
        if not isinstance(index, slice):
            self.pop(index)
        elif index.step is None:
            self[index] = ()
        else:
            items = list(self)
            del items[index]
            self[:] = tuple(items)

    def __add__(self, other: Any) -> Any:
        if not isinstance(other, List):
            return NotImplemented
        result = self.copy()
        result.extend(other)
        return result

    def __iadd__(self, other: Any) -> Any:
        self.extend(other)
        return self

    def repeated(self, count: Any) -> List:
        n, state = library.size(count), self._now
        if isinstance(n, int) and isinstance(state, Items) and n * len(state) <= _MOST_REPEATED:
            return List.of(state * n)
        (total,) = new_shape(sizes.maximum(n, 0) * self.length)
        require_room(total)
        return collect(total, lambda i: self.item(sizes.remainder(i, self.length)))

    def __mul__(self, count: Any) -> Any:
        return NotImplemented if isinstance(count, Traced) else self.repeated(count)

    __rmul__ = __mul__

    def __imul__(self, count: Any) -> Any:
        self[:] = self.repeated(count)
        return self

    def append(self, item: Any) -> None:
        if isinstance(self.state.value, Unopened) and self.state.value.may_stay_shut():
            write_through(self, list.append, item)
            return
        state = self._now
        if isinstance(state, Items):
            if len(state) >= MOST_UNROLLED:
                refuse(f"a list of over {MOST_UNROLLED} separately staged items", "use an array")
            state = Items((*state, item))
        else:
            stored = self._stored(item)
            stored.put(state.length, item)
            state = stored.replace(length=state.length + 1)
        self._change(state, "append", item)

    def extend(self, items: Any) -> None:
        stager().for_stmt(self.copy() if items is self else items, self.append, None, ())

    def pop(self, index: Any = -1) -> Any:
        require(sizes.less(0, self.length), IndexError, "pop from empty list")
        at = position(library.size(index), self.length, "pop index out of range")
        item, state = self.item(at), self._now
        if isinstance(state, Items) and isinstance(at, int):
            state = Items((*state[:at], *state[at + 1 :]))
        else:
            stored = self._stored()
            last = stored.length - 1
            ops.loop(at, last, lambda i: stored.put(i, stored.get(i + 1)))
            state = stored.replace(length=sizes.maximum(last, 0))
        self._change(state, "pop", index)
        return item

    def insert(self, index: Any, item: Any) -> None:
        at = library.number(library.size(index))
        self[at:at] = (item,)

    def reverse(self) -> None:
        self._change(self[::-1]._now, "reverse")

    def clear(self) -> None:
        self._change(Items(), "clear")

    def copy(self) -> List:
        return self[:]


class Unopened(Lazy):
    """The contents of an outside list, until they are read.

    A log that is only appended to is never read, so its growth does not stage the function again.
    """

    def __init__(self, path: Path, read: Callable[[], Items | Storage]) -> None:
        self.path, self.read, self.is_stale = path, functools.cache(read), False

    def force(self) -> Any:
        stager().lessons.opened.add(self.path)
        if self.is_stale:
            raise StartOver
        return self.read()

    def may_stay_shut(self) -> bool:
        self.is_stale = self.path not in stager().lessons.opened
        return self.is_stale


def share(origins: Collection[Hashable], form: Form | None) -> NoReturn:
    """Start over, with the lists from these sites in memory, and with room for such items."""
    shared = stager().lessons.shared
    for site, held in shared.items():
        # A list that holds these lists has to learn their new form, and forget the old.
        if site not in origins and any(x.origins.intersection(origins) for x in fresh_in(held)):
            shared[site] = None
    for site in origins:
        shared[site] = join_all(_anywhere(x) for x in (shared.get(site), form) if x)
    raise StartOver


def item_form(*contents: Items | Storage) -> Form | None:
    """The form in which storage would hold all these items."""
    forms: list[Form] = []
    for each in contents:
        if isinstance(each, Items):
            _freeze(each)
            forms += (frozen(describe(forced(item)).leaving(_Containers())) for item in each)
        elif each.form:
            forms.append(each.form)
    return join_all(forms)


def _anywhere(form: Form) -> Form:
    """A form that admits the same items but names no graph value, so it outlives the graph."""
    match form.general() if isinstance(form, Same) else form:
        case Array(shape=shape) as array:
            return array.replace(shape=(None,) * len(shape))
        case Parts(forms=forms) | OneOf(forms=forms) as whole:
            return whole.replace(forms=tuple(map(_anywhere, forms)))
        case Fresh(contents=contents) as fresh:
            return fresh.replace(contents=_anywhere(contents))
        case Growing(item) if item:
            return Growing(_anywhere(item))
        case Same(obj) if not (obj is None or isinstance(obj, (str, enum.Enum))):
            refuse(f"changing a list of {type_of(obj).__name__} that is in another list")
        case general:
            return general


def _freeze(x: Any) -> None:
    """Storage keeps the contents of a container made here, and would miss a later change."""
    if isinstance(x, Mutable) and x.real.value is None and not x.is_copy:
        x.is_copy = True
        _freeze(x.contents())
    elif isinstance(x, (tuple, dict, Either, Compound)):
        for part in held_by(x):
            _freeze(part)


class _Containers(Scope):
    """As if every container that this call made, and no graph value, were about to go away."""

    def __init__(self) -> None:
        super().__init__()
        self.start = 0

    def made(self, values: Iterable[Any]) -> bool:
        return False


def require_room(count: Size) -> None:
    """Python asks for a list's memory at once, where ours would grow until the machine ran out."""
    require(1 - sizes.less(_MEMORY_BYTES // 8, count), MemoryError, "no room for {} items", count)


def collect(count: Size, item: Callable[[Size], Any]) -> List:
    """`[item(i) for i in range(count)]`"""
    result = List.of(())
    stager().each(0, count, lambda i: result.append(item(i)), item.__code__)
    return result


def index_into(items: Sequence[Any], index: Any, message: str) -> Any:
    """`items[index]` for a fixed sequence."""
    at = library.size(index)
    is_given = not isinstance(at, int) and current().facts.in_example(at) is not None
    if is_given and len(items) > 1 and not _are_alike(items):
        at = concrete(at, "this index")
    return pick(items, position(at, len(items), message))


def _are_alike(items: Sequence[Any]) -> bool:
    """Whether these are numbers that one table can hold as they are."""
    return (
        all(is_number(forced(x)) for x in items)
        and len({library.trace(forced(x)).dtype for x in items}) < 2
    )


def pick(items: Sequence[Any], at: Size) -> Any:
    """An item of a fixed sequence, at a position that is in range."""
    at = current().facts.resolve(at)
    if isinstance(at, int) or len(items) == 1:
        return forced(items[at if isinstance(at, int) else 0])
    if from_table := stager().rolled.get(sizes.symbols(at)):
        return from_table(items, at)
    items = tuple(map(forced, items))
    require(int(bool(items)), IndexError, "index out of range")
    if stager().can_unroll(at) and not _are_alike(items):
        return items[concrete(at, "this index")]
    form = join_all(map(describe, items)) if all(map(is_number, items)) else None
    if form is None or isinstance(form, OneOf):
        return Either(at, items).split(lambda item: item)
    if not form.types():
        return items[0]
    table = library.FUNCTIONS[np.array](items, form.types()[0].dtype)
    return form.make(lambda *_: emit(ops.Load(table.value, (at,))))
