"""What the values of one variable have in common, over all the paths that lead to a point.

A form fixes what is known while staging, and lists the graph values that hold the rest:

    0 and np.float64        Scalar      one float64
    a[:k] and a[:k + 1]     Array       a size and an array
    [] and [x]              Growing     a length and a list
    None and 3              OneOf       a tag

Branches, loops and the items of lists all pass values by `join`, `flatten` and `make`.
"""

from __future__ import annotations

import enum
import types
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from .. import ops
from ..conversion import is_converted
from ..graph import (
    INT,
    OBJECT,
    DType,
    Param,
    Region,
    Size,
    Type,
    Value,
    as_size,
    constant,
    current,
    emit,
    from_size,
    sizes,
)
from ..graph.interface import MISSING
from ..library import PYTHON_NUMBERS, Kind, Layout, Traced, trace
from ..library.operands import DTYPES, LONGEST, as_dtype, promoted, refuse_unless
from ..structs import Frozen
from .markers import Intrinsic, Wrapper
from .state import Compound, Either, Lazy, Lost, Mutable, Scope, Slot, forced, held_by, stager
from .storage import Items, Shared, Storage

# Gives the next graph value that a form is made of, from its type and its greatest value.
Supply = Callable[[Type, int | None], Value]


class Form(Frozen):
    def join(self, other: Any, in_loop: bool) -> Form | None:
        """The form of both, for another of this class, or None if they are too unlike."""
        return self if self == other else None

    def leaving(self, scope: Scope) -> Form:
        """This form without mention of what is defined inside a region."""
        return self

    def flatten(self, x: Any) -> list[Value]:
        return []

    def values_of(self, x: Any) -> list[Value]:
        return flatten(self, x)

    def make(self, supply: Supply) -> Any:
        raise NotImplementedError

    def types(self) -> list[Type]:
        return [value.type for value in self.made_of(lambda type, _: Param(type))[1]]

    def made_of(self, supply: Supply) -> tuple[Any, list[Value]]:
        values: list[Value] = []
        made = self.make(lambda *request: values.append(supply(*request)) or values[-1])  # type: ignore[func-returns-value]
        return made, values

    def params(self, name: str) -> tuple[Any, list[Any]]:
        return self.made_of(lambda type, high: Param(type, name, None if high is None else 0, high))

    def blank(self) -> list[Value]:
        def supply(type: Type, high: int | None) -> Value:
            if type.nesting and high is not None:  # the length of a shared list, which may be read
                return Shared.of(None).counter
            return constant(0, type.dtype) if type.is_scalar else emit(ops.Undefined(type))

        return self.made_of(supply)[1]


def is_number(x: Any) -> bool:
    if isinstance(x, Traced):
        return x.kind is not Kind.ARRAY and x.dtype != OBJECT
    return type(x) in PYTHON_NUMBERS or (isinstance(x, np.generic) and x.dtype in DTYPES)


class Same(Form):
    """One object, or one constant, on every path."""

    obj: Any

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Same):
            return False
        a, b = self.obj, other.obj
        if a is b or type(a) is not type(b):
            return a is b
        if isinstance(a, Traced):
            return a.value == b.value and a.kind is b.kind
        return (is_number(a) or isinstance(a, (str, bytes, np.dtype))) and repr(a) == repr(b)

    def general(self) -> Form:
        x = self.obj
        if isinstance(x, Lazy):
            return describe(x.force())
        if is_number(x):
            return Scalar(trace(x).kind, trace(x).dtype)
        if isinstance(x, Traced) and x.kind is Kind.ARRAY:
            return Array(x.dtype, x.sizes, x.layout)
        return self

    def leaving(self, scope: Scope) -> Form:
        x = self.obj
        if isinstance(x, Traced):
            if not scope.made(x.value.symbols):
                return self
            return Unusable() if x.dtype == OBJECT else self.general().leaving(scope)
        if isinstance(x, Mutable):
            return self if x.born < scope.start else _fresh(x, scope)
        is_closure = isinstance(x, types.FunctionType) and is_converted(x)
        may_hold_values = is_closure or not _is_timeless(x)
        return Unusable() if may_hold_values and scope.is_loop else self

    def make(self, supply: Supply) -> Any:
        return self.obj


_FUNCTIONS = (
    *(types.FunctionType, types.BuiltinFunctionType, types.MethodDescriptorType, type(np.sum)),
    *(Wrapper, Intrinsic, types.NotImplementedType),
)


def _is_timeless(x: Any) -> bool:
    kinds = (str, bytes, type, np.dtype, np.ufunc, frozenset, enum.Enum, types.ModuleType, Lazy)
    is_function = isinstance(x, _FUNCTIONS)
    return (
        x is None or x is ... or x is MISSING or is_number(x) or is_function or isinstance(x, kinds)
    )


class Unusable(Form):
    """Something that cannot leave the region that made it. It is an error only to use it."""

    def make(self, supply: Supply) -> Any:
        return LOST


LOST = Lost()


class Scalar(Form):
    kind: Kind
    dtype: DType

    def join(self, other: Scalar, in_loop: bool) -> Form | None:
        if self != other and not stager().lessons.promotion.allowed():
            return None
        sides = (Traced(constant(0, x.dtype), x.kind) for x in (self, other))
        return Scalar(max(self.kind, other.kind), promoted(*sides))

    def flatten(self, x: Any) -> list[Value]:
        x = trace(x)
        if x.kind is Kind.PYTHON and x.dtype == INT != self.dtype and self.dtype.kind in "iu":
            n, limits = as_size(x.value), np.iinfo(self.dtype)
            high = min(int(limits.max), sizes.INT_MAX)
            fits = (1 - sizes.less(n, int(limits.min))) * (1 - sizes.less(high, n))
            if fits != 1:
                reason = f"a variable is {self.dtype} on one path, and too big for that on another"
                refuse_unless(fits, reason, "convert it with int() on both", ends_path=False)
            return [ops.cast(x.value, self.dtype)]
        return [as_dtype(x, self.dtype)]

    def make(self, supply: Supply) -> Any:
        return Traced(supply(Type(self.dtype), None), self.kind)


class Array(Form):
    dtype: DType
    shape: tuple[Size | None, ...]  # None where the paths differ
    layout: Layout

    def join(self, other: Array, in_loop: bool) -> Form | None:
        if self.dtype != other.dtype or len(self.shape) != len(other.shape):
            return None
        facts = current().facts

        def common(a: Size | None, b: Size | None) -> Size | None:
            if a is None or b is None:
                return None
            is_equal = facts.guess_equal(a, b) if in_loop else facts.resolve(a) == facts.resolve(b)
            return a if is_equal else None

        shape = tuple(map(common, self.shape, other.shape))
        return Array(self.dtype, shape, max(self.layout, other.layout))

    def leaving(self, scope: Scope) -> Form:
        kept = (None if n is None or scope.made(sizes.symbols(n)) else n for n in self.shape)
        return self.replace(shape=tuple(kept))

    def flatten(self, x: Traced) -> list[Value]:
        return [*(from_size(n) for n, known in zip(x.sizes, self.shape) if known is None), x.value]

    def make(self, supply: Supply) -> Any:
        shape = tuple(as_size(supply(Type(INT), LONGEST)) if n is None else n for n in self.shape)
        return Traced(supply(Type(self.dtype, shape), None), Kind.ARRAY, self.layout)


class Parts(Form):
    """A tuple, a slice, a `Compound`, or a dict with these keys."""

    cls: type
    forms: tuple[Form, ...]
    keys: tuple[Any, ...] = ()

    def join(self, other: Parts, in_loop: bool) -> Form | None:
        if (self.cls, len(self.forms), self.keys) == (other.cls, len(other.forms), other.keys):
            forms = tuple(join(a, b, in_loop) for a, b in zip(self.forms, other.forms))
            return self.replace(forms=forms)
        return (
            self.general().join(other.general(), in_loop)
            if self.cls is other.cls is Items
            else None
        )

    def general(self) -> Form:
        return Growing(join_all(self.forms)) if self.cls is Items else self

    def leaving(self, scope: Scope) -> Form:
        return self.replace(forms=tuple(form.leaving(scope) for form in self.forms))

    def flatten(self, x: Any) -> list[Value]:
        return [v for form, part in zip(self.forms, _parts(x)) for v in flatten(form, part)]

    def make(self, supply: Supply) -> Any:
        parts = [form.make(supply) for form in self.forms]
        if issubclass(self.cls, tuple):
            return tuple.__new__(self.cls, parts)
        if issubclass(self.cls, Compound):
            return self.cls.from_parts(parts)
        return slice(*parts) if self.cls is slice else dict(zip(self.keys, parts))


def _parts(x: Any) -> Sequence[Any]:
    if isinstance(x, Compound):
        return x.parts()
    return (
        (x.start, x.stop, x.step)
        if isinstance(x, slice)
        else [*x.values()]
        if type(x) is dict
        else x
    )


class Fresh(Form):
    """A list, dict or instance that each path makes for itself."""

    cls: type[Mutable]
    python_type: type
    contents: Form
    is_copy: bool = False
    origins: frozenset[Hashable] = frozenset()
    has_identity: bool = False
    is_held: bool = False  # by Python too, under a handle that stays behind in the region

    def join(self, other: Fresh, in_loop: bool) -> Form | None:
        contents = _join_alike(self.contents, other.contents, in_loop)
        if self.python_type is not other.python_type or contents is None:
            return None
        is_copy, origins = self.is_copy or other.is_copy, self.origins | other.origins
        has_identity = self.has_identity or other.has_identity
        is_held = self.is_held or other.is_held
        return Fresh(self.cls, self.python_type, contents, is_copy, origins, has_identity, is_held)

    def leaving(self, scope: Scope) -> Form:
        return self.replace(contents=self.contents.leaving(scope))

    def flatten(self, x: Mutable) -> list[Value]:
        identity = [x.identity or constant(0)] if self.has_identity else []
        return flatten(self.contents, x.contents()) + identity

    def make(self, supply: Supply) -> Any:
        made = self.cls.from_contents(self.python_type, self.contents.make(supply))
        made.is_copy, made.origins = self.is_copy, self.origins
        made.identity = supply(Type(INT), None) if self.has_identity else None
        made.real.value = LOST if self.is_held else None
        return made


def _fresh(x: Mutable, scope: Scope) -> Form:
    handle = x.real.value
    is_held = handle is LOST or (isinstance(handle, Traced) and scope.made([handle.value]))
    if (handle is not None and not (is_held and x.contents() is not None)) or id(
        x
    ) in scope.visiting:
        return Unusable()
    scope.visiting.add(id(x))
    contents = describe(x.contents()).leaving(scope)
    scope.visiting.remove(id(x))
    has_identity = x.identity is not None
    return Fresh(type(x), x.python_type, contents, x.is_copy, x.origins, has_identity, is_held)


def fresh_in(form: Form | None) -> Iterator[Fresh]:
    match form:
        case Parts(forms=forms) | OneOf(forms=forms):
            for part in forms:
                yield from fresh_in(part)
        case Growing(item) | InMemory(item):
            yield from fresh_in(item)
        case Fresh(contents=contents):
            yield form
            yield from fresh_in(contents)


def made_within(scope: Scope, roots: Iterable[Any]) -> Iterator[Mutable]:
    """The objects that a region made, once for each way that they are reached."""
    seen: dict[int, Any] = {}
    pending = list(roots)
    for x in pending:
        if isinstance(x, (Mutable, Slot)) and x.born < scope.start:
            continue
        if isinstance(x, Mutable):
            yield x
        if id(x) not in seen or isinstance(x, (tuple, dict, Compound, Either)):
            seen[id(x)] = x
            pending += held_by(x)


def mark_shared(roots: Iterable[Any], scope: Scope) -> None:
    """A fresh object that is reached twice comes out of a region as two, which must not change."""
    seen: set[int] = set()
    for x in made_within(scope, roots):
        x.is_copy = x.is_copy or id(x) in seen
        seen.add(id(x))


class Growing(Form):
    item: Form | None

    def join(self, other: Growing, in_loop: bool) -> Form:
        return Growing(join_all(form for form in (self.item, other.item) if form))

    def leaving(self, scope: Scope) -> Form:
        return Growing(self.item and frozen(self.item.leaving(scope)))

    def flatten(self, x: Items | Storage) -> list[Value]:
        stored = Storage.of(self.item, x)
        return [from_size(stored.length), *stored.columns]

    def make(self, supply: Supply) -> Any:
        length = as_size(supply(Type(INT), LONGEST))
        return Storage(self.item, length, _columns(self.item, supply))


class InMemory(Form):
    """The contents of a list that several names may change."""

    item: Form | None

    def flatten(self, x: Shared) -> list[Value]:
        return [x.counter, *x.columns]

    def make(self, supply: Supply) -> Any:
        return Shared(
            self.item, supply(ops.NewList(Type(INT)).type, LONGEST), _columns(self.item, supply)
        )


def _columns(item: Form | None, supply: Supply) -> tuple[Value, ...]:
    return tuple(supply(ops.NewList(type).type, None) for type in (item.types() if item else ()))


def frozen(form: Form) -> Form:
    """The form for an item of a growing list, where a change to the item would be lost."""
    match form:
        case Fresh():
            return form.replace(contents=frozen(form.contents), is_copy=True)
        case Parts() | OneOf():
            return form.replace(forms=tuple(map(frozen, form.forms)))
    return form


class OneOf(Form):
    forms: tuple[Form, ...]

    def leaving(self, scope: Scope) -> Form:
        return join_all(form.leaving(scope) for form in self.forms) or self

    def flatten(self, x: Any) -> list[Value]:
        choices = x.by_tag if isinstance(x, Either) else {0: x}
        old_tag, tag = x.tag if isinstance(x, Either) else 0, 0
        found: dict[int, list[Value]] = {}
        for old, choice in choices.items():
            new = self._place_of(choice)
            is_chosen = sizes.equal(old_tag, old) if len(choices) > 1 else 1
            tag = tag + is_chosen * new  # type: ignore[assignment]
            found[new] = _flatten_if(is_chosen, self.forms[new], choice, found.get(new))
        parts = (found.get(k) or form.blank() for k, form in enumerate(self.forms))
        return [from_size(tag), *(value for part in parts for value in part)]

    def _place_of(self, x: Any) -> int:
        # A container from before the region stays itself, though it may look like a fresh one.
        if isinstance(x, Mutable) and Same(x) in self.forms:
            return self.forms.index(Same(x))
        return next(k for k, form in enumerate(self.forms) if _admits(form, x))

    def make(self, supply: Supply) -> Any:
        tag = as_size(supply(Type(INT), len(self.forms) - 1))
        return Either(tag, [form.make(supply) for form in self.forms])


def _admits(form: Form, x: Any) -> bool:
    if isinstance(form, Fresh):
        is_like = isinstance(x, Mutable) and x.python_type is form.python_type
        return is_like and _join_alike(form.contents, describe(x.contents()), False) is not None
    return isinstance(form, Unusable) or _join_alike(form, describe(x), False) is not None


def _flatten_if(holds: Size, form: Form, x: Any, otherwise: list[Value] | None) -> list[Value]:
    """The values of `x` where it is the choice. Elsewhere converting it might fail."""
    with current().inside(Region()) as region:
        region.results = flatten(form, x)
    if holds == 1 or not (region.nodes or otherwise):
        current().region.nodes += region.nodes
        return region.results
    with current().inside(Region()) as other:
        other.results = otherwise or form.blank()
    return list(emit(ops.Cond(holds, region, other, given=form.params("")[1])).given)


def describe(x: Any) -> Form:
    if isinstance(x, Either):
        return join_all(map(describe, x.choices)) or Unusable()
    if isinstance(x, Storage):
        return Growing(x.form)
    if isinstance(x, Shared):
        return InMemory(x.form)
    if isinstance(x, (tuple, slice, Compound)) or type(x) is dict:
        return Parts(type(x), tuple(map(describe, _parts(x))), tuple(x) if type(x) is dict else ())
    return Unusable() if x is LOST else Same(x)


def flatten(form: Form, x: Any) -> list[Value]:
    if isinstance(form, (Same, Unusable)):
        return []
    x = forced(x)
    if isinstance(x, Either) and not isinstance(form, OneOf):
        return OneOf((form,)).flatten(x)[1:]
    return form.flatten(x)


def _join_alike(a: Form, b: Form, in_loop: bool) -> Form | None:
    if a == b:
        return a
    if Growing in (type(a), type(b)):
        a, b = (form.general() if isinstance(form, Parts) else form for form in (a, b))
    a, b = (form.general() if isinstance(form, Same) else form for form in (a, b))
    return a.join(b, in_loop) if type(a) is type(b) else None


def join(a: Form, b: Form, in_loop: bool = False) -> Form:
    if a == b:
        return a
    a, b = (
        describe(x.obj.force()) if isinstance(x, Same) and isinstance(x.obj, Lazy) else x
        for x in (a, b)
    )
    if Unusable in (type(a), type(b)):
        return Unusable()
    forms = list(a.forms if isinstance(a, OneOf) else [a])
    for new in b.forms if isinstance(b, OneOf) else [b]:
        for k, old in enumerate(forms):
            if (both := _join_alike(old, new, in_loop)) is not None:
                forms[k] = both
                break
        else:
            forms.append(new)
    return forms[0] if len(forms) == 1 else OneOf(tuple(forms))


def join_all(forms: Iterable[Form], in_loop: bool = False) -> Form | None:
    joined = None
    for form in forms:
        joined = form if joined is None else join(joined, form, in_loop)
    return joined
