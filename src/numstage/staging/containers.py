"""Stand-ins for lists, dicts and sets."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, KeysView, Sequence
from typing import Any, NoReturn

from .. import library, ops
from ..graph import Size, current, emit, sizes
from ..library import NeedsConcrete, Series, Traced
from ..library.creation import new_shape
from ..library.indexing import clamp, position
from ..library.operands import concrete, require
from . import callbacks
from .forms import Either, Items, Storage, describe, frozen, is_number, join_all
from .state import Mutable, Scope, Slot, StandIn, forced, refuse, stager

MOST_UNROLLED = 10_000


class Container(Mutable):
    """A list or dict. A method that is public here is the one that the user calls."""

    def __init__(self, state: Any, handle: Any = None) -> None:
        super().__init__(handle)
        self.state = Slot(f"a {self.python_type.__name__}", state, self.born)

    def contents(self) -> Any:
        return self.state.value

    @classmethod
    def from_contents(cls, python_type: type, contents: Any) -> Mutable:
        return cls(contents)

    def _change(self, state: Any, method: str, *args: Any) -> None:
        self.refuse_if_copy()
        self.state.set(state)
        write_through(self, getattr(self.python_type, method), *args)

    def _unsupported(self, *args: Any) -> NoReturn:
        refuse(f"this operation on a {self.python_type.__name__}")

    __lt__ = __le__ = __gt__ = __ge__ = __or__ = __ior__ = __imul__ = _unsupported
    __str__ = __repr__ = __format__ = __delitem__ = _unsupported
    __hash__ = None  # type: ignore[assignment]


def write_through(x: Mutable, change: Callable[..., Any], *args: Any) -> None:
    real = forced(x.real.value)
    if real is not None:
        if not isinstance(real, Traced):
            refuse("changing a container that only some paths have handed to Python")
        callbacks.share(args)
        stager().outside.keep_apart(x)
        callbacks.perform(change, (real, *args))


class List(Container, Series):
    python_type = list

    @staticmethod
    def of(items: Iterable[Any]) -> List:
        return List(Items(items))

    @property
    def known(self) -> tuple[Any, ...] | None:  # type: ignore[override]
        state = self.state.value
        return tuple(map(forced, state)) if isinstance(state, Items) else None

    @property
    def length(self) -> Size:
        state = self.state.value
        return len(state) if isinstance(state, Items) else state.length

    def item(self, position: Size) -> Any:
        state = self.state.value
        if isinstance(state, Items):
            return pick(state, position)
        require(int(state.form is not None), IndexError, "list index out of range")
        return state.get(position)

    def _stored(self, *new: Any) -> Storage:
        """The contents as storage that these items fit too."""
        state = self.state.value
        items = [*state, *new] if isinstance(state, Items) else new
        _freeze(tuple(items))
        forms = [frozen(describe(item).leaving(_Containers())) for item in items]
        old = [state.form] if isinstance(state, Storage) and state.form else []
        return Storage.of(join_all([*old, *forms]), state)

    def __len__(self) -> int:
        return concrete(self.length, "the length of this list")

    def __bool__(self) -> bool:
        return bool(concrete(sizes.less(0, self.length), "whether this list is empty"))

    def __iter__(self) -> Iterator[Any]:
        return iter(self.unrolled())

    def __getitem__(self, index: Any) -> Any:
        if not isinstance(index, slice):
            return self.item(position(library.size(index), self.length, "list index out of range"))
        bounds = (index.start, index.stop, index.step)
        if self.known is not None and not any(isinstance(x, Traced) for x in bounds):
            return List.of(self.state.value[index])
        start, count, step = clamp(index, self.length)
        return collect(count, lambda i: self.item(start + i * step))

    def __setitem__(self, index: Any, item: Any) -> None:
        state = self.state.value
        if isinstance(index, slice):
            items = list(self)
            items[index] = item = list(item)
            self._change(Items(items), "__setitem__", index, tuple(item))
            return
        at = position(library.size(index), self.length, "list assignment index out of range")
        if isinstance(state, Items) and isinstance(at, int):
            state = Items((*state[:at], item, *state[at + 1 :]))
        else:
            state = self._stored(item)
            state.put(at, item)
        self._change(state, "__setitem__", index, item)

    def __add__(self, other: Any) -> Any:
        if not isinstance(other, List):
            return NotImplemented
        result = self.copy()
        result.extend(other)
        return result

    def __iadd__(self, other: Any) -> List:
        self.extend(other)
        return self

    def repeated(self, count: Any) -> List:
        n = library.size(count)
        if isinstance(n, int) and self.known is not None and n * len(self) <= 64:
            return List.of(self.state.value * n)
        (total,) = new_shape(sizes.maximum(n, 0) * self.length)
        return collect(total, lambda i: self.item(sizes.remainder(i, self.length)))

    def __mul__(self, count: Any) -> Any:
        return NotImplemented if isinstance(count, (Traced, Either)) else self.repeated(count)

    __rmul__ = __mul__

    def __eq__(self, other: object) -> Any:
        return tuple(self) == tuple(other) if isinstance(other, List) else NotImplemented

    def append(self, item: Any) -> None:
        state = self.state.value
        if isinstance(state, Items):
            if len(state) >= MOST_UNROLLED:
                refuse(f"a list of over {MOST_UNROLLED} separately staged items", "use an array")
            state = Items((*state, item))
        else:
            stored = self._stored(item)
            stored.put(stored.length, item)
            state = Storage(stored.form, stored.length + 1, stored.columns)
        self._change(state, "append", item)

    def extend(self, items: Any) -> None:
        stager().for_stmt(self.copy() if items is self else items, self.append, None, ())

    def pop(self, index: Any = -1) -> Any:
        state = self.state.value
        if isinstance(state, Items):
            items = list(state)
            item, state = forced(items.pop(index)), Items(items)
        else:
            require(sizes.less(0, state.length), IndexError, "pop from empty list")
            at = position(library.size(index), state.length, "pop index out of range")
            item, last = self.item(at), state.length - 1
            ops.loop(at, last, lambda i: state.put(i, state.get(i + 1)))
            state = Storage(state.form, sizes.maximum(last, 0), state.columns)
        self._change(state, "pop", index)
        return item

    def insert(self, index: Any, item: Any) -> None:
        items = list(self)
        items.insert(index, item)
        self._change(Items(items), "insert", index, item)

    def reverse(self) -> None:
        self._change(self[::-1].state.value, "reverse")

    def clear(self) -> None:
        self._change(Items(), "clear")

    def copy(self) -> List:
        return self[:]


def _freeze(x: Any) -> None:
    """Storage keeps the contents of a container made here, and would miss a later change."""
    if isinstance(x, Mutable) and x.real.value is None and not x.is_copy:
        x.is_copy = True
        _freeze(x.contents())
    elif isinstance(x, (tuple, dict, Either)):
        for part in (
            x.choices if isinstance(x, Either) else x.values() if isinstance(x, dict) else x
        ):
            _freeze(part)


class _Containers(Scope):
    """As if every container that this call made, and no graph value, were about to go away."""

    def __init__(self) -> None:
        super().__init__()
        self.start = 0

    def made(self, values: Iterable[Any]) -> bool:
        return False


def collect(count: Size, item: Callable[[Size], Any]) -> List:
    """`[item(i) for i in range(count)]`"""
    result = List.of(())
    stager().each(0, count, lambda i: result.append(item(i)), item.__code__)
    return result


def pick(items: Sequence[Any], at: Size) -> Any:
    """An item of a fixed sequence, at a position that is in range."""
    at = current().facts.resolve(at)
    if isinstance(at, int):
        return forced(items[at])
    if len(items) == 1:
        return forced(items[0])
    if not all(is_number(forced(x)) for x in items):
        if current().facts.in_example(at) is not None or stager().can_unroll(at):
            return forced(items[concrete(at, "this index")])
        return Either(at, list(map(forced, items))).split(lambda item: item)
    form = join_all(describe(forced(item)) for item in items)
    if stager().can_unroll(at) and len({library.trace(forced(x)).dtype for x in items}) > 1:
        raise NeedsConcrete(at, "this index")
    assert form
    types = form.types()
    if not types:
        return forced(items[0])
    table = library.creation.array(tuple(map(forced, items)), types[0].dtype)
    return form.make(lambda *_: emit(ops.Load(table.value, (at,))))


class Dict(Container):
    python_type = dict

    @property
    def _entries(self) -> dict[Any, Any]:
        if isinstance(self.state.value, Either):
            raise callbacks.unlike_keys(dict)
        return self.state.value

    def __len__(self) -> int:
        return len(self._entries)

    def __iter__(self) -> Iterator[Any]:
        return iter(self.keys())

    def __contains__(self, key: Any) -> bool:
        return plain_key(key) in self._entries

    def __getitem__(self, key: Any) -> Any:
        return forced(self._entries[plain_key(key)])

    def __setitem__(self, key: Any, value: Any) -> None:
        self._change(self._entries | {plain_key(key): value}, "__setitem__", key, value)

    def __delitem__(self, key: Any) -> None:  # type: ignore[override]
        self.pop(key)

    def __eq__(self, other: object) -> Any:
        return (
            dict(self.items()) == dict(other.items()) if isinstance(other, Dict) else NotImplemented
        )

    def __or__(self, other: Dict) -> Dict:  # type: ignore[override]
        return Dict(self._entries | other._entries)

    def keys(self) -> Any:
        return DictView(self, lambda key: key)

    def values(self) -> Any:
        return DictView(self, self.__getitem__)

    def items(self) -> Any:
        return DictView(self, lambda key: (key, self[key]))

    def get(self, key: Any, default: Any = None) -> Any:
        return forced(self._entries.get(plain_key(key), default))

    def setdefault(self, key: Any, default: Any = None) -> Any:
        if key not in self:
            self[key] = default
        return self[key]

    def pop(self, key: Any, *default: Any) -> Any:
        entries = self._entries.copy()
        value = forced(entries.pop(plain_key(key), *default))
        self._change(entries, "pop", key, None)
        return value

    def update(self, other: Any = (), /, **more: Any) -> None:
        for key, value in (*(other.items() if isinstance(other, Dict) else other), *more.items()):
            self[key] = value

    def copy(self) -> Dict:
        return Dict(self._entries)


def plain_key(key: Any) -> Any:
    if isinstance(key, Traced):
        return key.python_type(library.FUNCTIONS["concrete"](key, hash))
    if isinstance(key, StandIn):
        hash(key)
        refuse("a key that is known only at run time")
    return tuple(map(plain_key, key)) if type(key) is tuple else key


class DictView(StandIn):
    python_type = KeysView

    def __init__(self, source: Dict, entry: Callable[[Any], Any]) -> None:
        self.source, self.entry = source, entry

    def __len__(self) -> int:
        return len(self.source)

    def __iter__(self) -> Iterator[Any]:
        keys = tuple(self.source._entries)
        for key in keys:
            yield self.entry(key)
            if len(self.source) != len(keys):
                raise RuntimeError("dictionary changed size during iteration")

    def _unsupported(self, other: Any) -> NoReturn:
        refuse("this operation on the keys or values of a dict")

    __eq__ = __and__ = __or__ = __sub__ = __xor__ = __le__ = __ge__ = _unsupported


class Set(frozenset[Any]):
    """A set of constants, which compiled code may read but not change."""

    python_type = set

    def _unsupported(self, other: Any) -> NoReturn:
        refuse("changing a set")

    __ior__ = __iand__ = __isub__ = __ixor__ = __or__ = __and__ = __sub__ = __xor__ = _unsupported
