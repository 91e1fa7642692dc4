"""What the values of one variable have in common, over all the paths that lead to a point.

A form fixes what is known while tracing, and lists the tensors that hold the rest:

    0 and a float32         Tensor      one float32
    (1, x) and (1, y)       Parts       the second item
    unbound and x           Optional    x, or zeros that nothing may read
    "a" and "b"             Unusable    nothing, and it is an error to read it
"""

from __future__ import annotations

from collections.abc import Iterator
from types import FunctionType, SimpleNamespace
from typing import Any

import numpy as np

from ..conversion.journal import UNBOUND, Outcome, Slot
from ..structs import Frozen, Struct
from .framework import Number, Path, Type
from .numbers import Hull, hull, number_of, remember, type_of
from .objects import Contents, attributes, fill, is_instance
from .run import decided, run

_NUMERIC = (int, float, complex, np.number, np.bool_, np.ndarray)


class Unreadable(Struct):
    """The value of a variable that has no one value. Reading it is refused."""

    reason: str


class Partial(Struct):
    """The value of a variable that is `absent` on some paths, but on none where a guard holds."""

    value: Any
    absent: Any
    guards: list[tuple[Any, bool]]


def settled(x: Any, path: Path) -> Any:
    """A partial value is whole under a branch on one of its guards."""
    if isinstance(x, Partial) and any(decided(test, path) is holds for test, holds in x.guards):
        return x.value
    return x


class Side(Outcome):
    """One of the paths that meet, as it was at its end."""

    older: dict[int, Any] | None = None  # the objects that it did not make; None if it made none
    path: Path = ()

    def value_of(self, slot: Slot) -> Any:
        return settled(super().value_of(slot), self.path)

    def parts_of(self, x: Any) -> Any:
        return x if isinstance(x, tuple) else self.value_of(Contents(x, ""))

    def guards_of(self, x: Any) -> frozenset[tuple[Slot, bool]]:
        """The variables, and the truth of each, under which `x` cannot be absent on this path."""
        known = x.guards if isinstance(x, Partial) else []
        return frozenset(
            (slot, holds)
            for slot in run().variables
            for holds in (True, False)
            if decided(self.value_of(slot), self.path) is (not holds)
            or any(test is self.value_of(slot) and holds is b for test, b in known)
        )


class Form(Frozen):
    def types(self) -> list[Type]:
        return []

    def flatten(self, x: Any, side: Side) -> list[Any]:
        """The tensors and numbers in `x`, as yet uncast. None stands for any value."""
        return []

    def make(self, tensors: Iterator[Any]) -> Any:
        raise NotImplementedError


class Same(Form):
    """One object, or one constant, on every path."""

    obj: Any
    side: Side

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Same):
            return False
        a, b = self.obj, other.obj
        is_constant = type(a) is type(b) and isinstance(a, int | float | str | bytes | np.generic)
        return a is b or (is_constant and repr(a) == repr(b))

    def general(self) -> Form:
        if isinstance(self.obj, _NUMERIC):
            return Tensor(type_of(self.obj), number_of(self.obj))
        return opened(self.obj, self.side) or self

    def make(self, tensors: Iterator[Any]) -> Any:
        return self.obj


class Tensor(Form):
    type: Type
    number: Number | None  # if it stands for a Python number on every path

    def types(self) -> list[Type]:
        return [self.type]

    def flatten(self, x: Any, side: Side) -> list[Any]:
        return [x]

    def make(self, tensors: Iterator[Any]) -> Any:
        return remember(next(tensors), self.number)


class Parts(Form):
    """A tuple, or a list, dict or instance that is made anew where the paths meet."""

    cls: Any
    keys: tuple[Any, ...] | None
    forms: tuple[Form, ...]

    def types(self) -> list[Type]:
        return [type for form in self.forms for type in form.types()]

    def flatten(self, x: Any, side: Side) -> list[Any]:
        held = side.parts_of(x)
        parts = held.values() if isinstance(held, dict) else held
        return [leaf for form, part in zip(self.forms, parts) for leaf in form.flatten(part, side)]

    def make(self, tensors: Iterator[Any]) -> Any:
        parts = [form.make(tensors) for form in self.forms]
        if issubclass(self.cls, tuple):
            return tuple.__new__(self.cls, parts)
        made = self.cls.__new__(self.cls)
        fill(made, parts if self.keys is None else dict(zip(self.keys, parts)))
        return made


class Optional(Form):
    """Unbound, or None, on some paths."""

    form: Form | None  # None until a path gives it a value
    absent: Any
    guards: frozenset[tuple[Slot, bool]]

    def types(self) -> list[Type]:
        return self.form.types() if self.form else []

    def flatten(self, x: Any, side: Side) -> list[Any]:
        if x is None or x is UNBOUND or self.form is None:
            return [None] * len(self.types())
        return self.form.flatten(x.value if isinstance(x, Partial) else x, side)

    def make(self, tensors: Iterator[Any]) -> Any:
        return Partial(self.form.make(tensors), self.absent, []) if self.form else self.absent


class Unusable(Form):
    reason: str

    def make(self, tensors: Iterator[Any]) -> Any:
        return Unreadable(self.reason)


def describe_variable(x: Any, side: Side) -> Form:
    if isinstance(x, Partial):
        return Optional(describe(x.value, side), x.absent, side.guards_of(x))
    return Optional(None, x, side.guards_of(x)) if x is None or x is UNBOUND else describe(x, side)


def describe(x: Any, side: Side) -> Form:
    if isinstance(x, Unreadable):
        return Unusable(x.reason)
    if run().framework.is_tensor(x):
        return Tensor(type_of(x), number_of(x))
    is_new = isinstance(x, tuple) or (side.older is not None and id(x) not in side.older)
    return (is_new and opened(x, side)) or Same(x, side)


def opened(x: Any, side: Side) -> Parts | None:
    is_record = is_instance(x) and type(x).__new__ is object.__new__
    is_tuple = isinstance(x, tuple) and not attributes(x)
    if not (is_tuple or type(x) in (list, dict, SimpleNamespace) or is_record):
        return None
    held = side.parts_of(x)
    keys, parts = (tuple(held), held.values()) if isinstance(held, dict) else (None, held)
    return Parts(type(x), keys, tuple(describe(part, side) for part in parts))


def join(a: Form, b: Form, hull: Hull = hull) -> Form:
    if a == b or isinstance(a, Unusable):
        return a
    if isinstance(b, Unusable):
        return b
    if isinstance(a, Optional) or isinstance(b, Optional):
        return _join_optional(a, b, hull)
    match [form.general() if isinstance(form, Same) else form for form in (a, b)]:
        case Tensor(first, m), Tensor(second, n):
            framework = run().framework
            if (shape := framework.common_shape(first.shape, second.shape)) is not None:
                type = framework.promote(first, second)._replace(shape=shape)
                return Tensor(type, m and n and hull(m, n))
        case Parts() as first, Parts() as second if _outline(first) == _outline(second):
            forms = tuple(join(x, y, hull) for x, y in zip(first.forms, second.forms))
            unusable = next((form for form in forms if isinstance(form, Unusable)), None)
            return unusable or first.replace(forms=forms)
    return _unlike(a, b)


def _join_optional(a: Form, b: Form, hull: Hull) -> Form:
    optional = a if isinstance(a, Optional) else b
    assert isinstance(optional, Optional)
    x, y = (each if isinstance(each, Optional) else optional.replace(form=each) for each in (a, b))
    if x.absent is not y.absent:  # Then None is one more value.
        unbound, none = (x, y) if x.absent is UNBOUND else (y, x)
        return _unlike(unbound, none) if none.form else join(unbound, Same(None, Side(None, {})))
    form = join(x.form, y.form, hull) if x.form and y.form else x.form or y.form
    if isinstance(form, Same) and isinstance(form.obj, FunctionType):  # which may hold tensors
        return _unlike(a, b)
    return form if isinstance(form, Unusable) else Optional(form, x.absent, x.guards & y.guards)


def _outline(form: Parts) -> tuple[Any, ...]:
    return form.cls, [(type(key), key) for key in form.keys or ()], len(form.forms)


def _unlike(a: Form, b: Form) -> Unusable:
    return Unusable(f"is {explain(a)} on one path, but {explain(b)} on another")


def explain(form: Form) -> str:
    """A form in the user's words."""
    match form.general() if isinstance(form, Same) else form:
        case Tensor(type):
            return str(type)
        case Parts(cls, keys, forms):
            name = f"a {cls.__name__}"
            return f"{name} of {len(forms)}" if keys is None else f"{name} with {list(keys)}"
        case Optional(absent=absent):
            return "unbound" if absent is UNBOUND else "None"
        case Same(obj):
            return (
                repr(obj) if obj is None or isinstance(obj, str) else f"a {obj.__class__.__name__}"
            )
    return "something else"
