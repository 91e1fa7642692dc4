"""Stand-ins for instances and formatted strings, and the operators on a value of several types."""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import Any, NoReturn

from ..conversion import defaults
from ..graph.interface import MISSING, Path
from ..library.traced import ARITHMETIC, COMPARISONS, UNARY
from .containers import write_through
from .forms import Either
from .state import Compound, Mutable, Slot, refuse, stager


class Instance(Mutable):
    """An instance of one of the user's classes."""

    def __init__(
        self, cls: type, outside: tuple[Any, Path] | None = None, handle: Any = None
    ) -> None:
        super().__init__(handle)
        self.python_type = cls
        self.outside = outside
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
        return defaults.format_string(parts)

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
