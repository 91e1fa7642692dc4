"""Stand-ins for lists, dicts, instances and formatted strings."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, NoReturn

from .. import library, ops
from ..conversion import defaults
from ..errors import StagingError
from ..graph import Size, current, emit, sizes
from ..graph.interface import MISSING, Path
from ..library import NeedsConcrete, Series, Traced
from ..library.creation import new_shape
from ..library.indexing import clamp, position
from ..library.operands import concrete, require
from ..library.traced import ARITHMETIC, COMPARISONS, UNARY
from . import callbacks
from .forms import Either, Items, Storage, describe, frozen, is_number, join_all
from .state import Compound, Mutable, Scope, Slot, StandIn, forced, stager

MOST_UNROLLED = 10_000


def refuse(what: str, hint: str = "move it out of the compiled function") -> NoReturn:
    raise StagingError(f"{what} is not supported", hint=hint)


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
        stager().outside.will_change(x)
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
    stager().each(0, count, lambda i: result.append(item(i)), None, (collect, item.__code__), ())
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
        return self.state.value  # type: ignore[no-any-return]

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
        return self[key] if key in self else default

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
    python_type = type({}.keys())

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

    def _unsupported(self, other: Any) -> NoReturn:
        refuse("changing a set")

    __ior__ = __iand__ = __isub__ = __ixor__ = __or__ = __and__ = __sub__ = __xor__ = _unsupported  # type: ignore[assignment]


class Instance(Mutable):
    """An instance of one of the user's classes."""

    def __init__(
        self, cls: type, outside: tuple[Any, Path] | None = None, handle: Any = None
    ) -> None:
        super().__init__(handle)
        self.python_type, self.outside = cls, outside
        self.slots: dict[str, Slot] = {}

    def slot(self, name: str) -> Slot:
        if name not in self.slots:
            start = (
                MISSING
                if self.outside is None
                else stager().outside.own_attribute(*self.outside, name)
            )
            self.slots[name] = Slot(name, start, self.born)
        return self.slots[name]

    def contents(self) -> Any:
        return {name: slot.value for name, slot in self.slots.items() if slot.value is not MISSING}

    @classmethod
    def from_contents(cls, python_type: type, contents: Any) -> Mutable:
        made = cls(python_type)
        made.slots = {name: Slot(name, value, made.born) for name, value in contents.items()}
        return made

    def store(self, name: str, value: Any) -> None:
        self.refuse_if_copy()
        self.slot(name).set(value)
        write_through(self, object.__setattr__, name, value)

    def special(self, name: str, *args: Any) -> Any:
        """Call a special method, or give NotImplemented if the class has none."""
        method = stager().outside.class_attribute(self.python_type, name)
        if method is MISSING or method is getattr(object, name, MISSING):
            return NotImplemented
        return stager().call(method, (self, *args), {})

    def required(self, name: str, *args: Any) -> Any:
        result = self.special(name, *args)
        if result is NotImplemented:
            raise TypeError(f"'{self.python_type.__name__}' object has no {name}")
        return result

    def __hash__(self) -> int:
        refuse("hashing an instance")

    def _unsupported(self, *args: Any) -> NoReturn:
        refuse("this use of an instance")

    __iter__ = __bool__ = __str__ = __repr__ = __format__ = __index__ = __float__ = _unsupported


BINARY = (*(prefix + name for name in ARITHMETIC for prefix in ("", "r", "i")), *COMPARISONS)


def _forwarded(name: str, how: str) -> Callable[..., Any]:
    return lambda self, *args: getattr(self, how)(name, *args)


for _name in BINARY:
    setattr(Instance, f"__{_name}__", _forwarded(f"__{_name}__", "special"))
for _name in (*UNARY, "getitem", "setitem", "delitem"):
    setattr(Instance, f"__{_name}__", _forwarded(f"__{_name}__", "required"))


def _on_each_choice(function: Callable[..., Any], reflected: bool = False) -> Callable[..., Any]:
    def method(self: Either, *args: Any) -> Any:
        return self.split(lambda x: function(*args, x) if reflected else function(x, *args))

    return method


def _needs_one_type(self: Either, *args: Any) -> NoReturn:
    refuse("this use of a value whose type depends on the path taken", "give it one type")


for _name in (*ARITHMETIC, *(f"i{name}" for name in ARITHMETIC), *COMPARISONS, *UNARY):
    setattr(Either, f"__{_name}__", _on_each_choice(getattr(operator, f"__{_name}__")))
for _name in ARITHMETIC:
    setattr(Either, f"__r{_name}__", _on_each_choice(getattr(operator, f"__{_name}__"), True))
for _name in ("bool", "index", "hash", "str", "repr", "format", "float", "len"):
    setattr(Either, f"__{_name}__", _needs_one_type)
Either.__iter__ = lambda self: iter(_one_type(self.split(tuple)))  # type: ignore[attr-defined]


def _one_type(x: Any) -> Any:
    return _needs_one_type(x) if isinstance(x, Either) else x


class Text(Compound):
    """A string with run-time values in it. It can be joined, printed, raised and returned."""

    python_type = str

    def __init__(self, *pieces: Any) -> None:
        self.pieces = pieces

    def parts(self) -> tuple[Any, ...]:
        return self.pieces

    @staticmethod
    def realise(*parts: Any) -> str:
        return defaults.format_string(parts)  # type: ignore[no-any-return]

    def __add__(self, other: Any) -> Any:
        return (
            Text(*self.pieces, (other, None, ""))
            if isinstance(other, (str, Text))
            else NotImplemented
        )

    def __radd__(self, other: Any) -> Any:
        return Text(other, *self.pieces) if isinstance(other, str) else NotImplemented

    def _unsupported(self, *args: Any) -> NoReturn:
        refuse("this use of a string that holds run-time values")

    __eq__ = __lt__ = __gt__ = __le__ = __ge__ = __mul__ = __rmul__ = __mod__ = _unsupported
    __hash__ = __bool__ = __len__ = __iter__ = __getitem__ = __str__ = __repr__ = _unsupported
