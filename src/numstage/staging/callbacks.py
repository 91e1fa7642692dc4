"""Handing staged values to Python at run time: results, output, exceptions and outside writes."""

from __future__ import annotations

import functools
import types
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from .. import library, ops
from ..conversion import is_converted
from ..errors import Source, StagingError
from ..graph import OBJECT, Param, Type, Value, current, emit
from ..graph.interface import MISSING, Applied, Boxed, Literally, Recipe, make_tuple
from ..library import Kind, Traced
from .forms import Form, Fresh, Growing, InMemory, OneOf, Parts, Same, Scalar, fresh_in
from .leases import lease_suspended
from .markers import Intrinsic
from .state import Compound, Either, Mutable, StandIn, forced, held_by, refuse, stager, type_of
from .storage import Items, Shared, Storage
from .tensors import Tensor
from .watching import has_hooks, runs_users_code

_STORE_A_COPY = "store an array, or a copy"


class Packing:
    """Takes values apart into what the graph must give, and recipes to put them together.

    `made` is a dict, at run time, of the objects that this hand-over has made, by identity.
    """

    def __init__(self, is_kept: bool = True, made: Traced | None = None) -> None:
        self.is_kept, self._made = is_kept, made
        self.values: list[Value] = []
        self.arrays: set[int] = set()
        self.copied: set[type] = set()  # classes whose methods might hold on to an array
        self.has_objects = False  # of which Python might call the user's methods
        self._recipes: dict[int, tuple[Any, Recipe]] = {}

    def pack(self, x: Any) -> Recipe:
        if id(x) not in self._recipes:
            self._recipes[id(x)] = (x, self._pack(forced(x)))
        return self._recipes[id(x)][1]

    def apply(self, function: Callable[..., Any], *parts: Any) -> Recipe:
        return Applied(function, [self.pack(part) for part in parts])

    def _pack(self, x: Any) -> Recipe:
        if isinstance(x, Traced):
            if isinstance(x.value, ops.Detached) and x.value.how and self.is_kept:
                return self._view(x.value)
            if x.value not in self.values or x.kind is not Kind.ARRAY:
                self.values.append(x.value)
            position = self.values.index(x.value)
            if x.kind is Kind.ARRAY:
                self.arrays.add(position)
            return Boxed(position, "object" if x.dtype == OBJECT else x.kind.name.lower())  # type: ignore[arg-type]
        if isinstance(x, Either):
            return self._either(x)
        if isinstance(x, Mutable):
            if x.real.value is not None:
                self.has_objects |= not x.python_type.__module__.startswith("numpy.random")
                return self.pack(x.real.value)
            return self._once(x, self._contents(x.python_type, x.contents()))
        if isinstance(x, Tensor) and stager().outside.source:  # The target makes its own.
            return self.pack(x.read())
        if isinstance(x, Tensor) and x.original:
            return self.pack(stager().outside.handle(x.original[1]))
        if isinstance(x, Tensor):
            return self.apply(x.realise, *x.real_parts())
        if isinstance(x, Compound):
            return self.apply(x.realise, *x.parts())
        self.has_objects |= has_hooks(x)
        if isinstance(x, tuple):
            named = getattr(x, "_realise", functools.partial(_named_tuple, type(x)))
            return self.apply(make_tuple if type(x) is tuple else named, *x)
        if isinstance(x, slice):
            return self.apply(slice, x.start, x.stop, x.step)
        if type(x) in (list, dict):
            return self._contents(type(x), Items(x) if type(x) is list else x)
        is_closure = isinstance(x, types.FunctionType) and is_converted(x)
        if isinstance(x, frozenset) and type(x) is not frozenset:
            return self.apply(set, tuple(x))
        if is_closure or isinstance(x, (StandIn, Intrinsic, functools.partial)):
            name = type_of(x).__name__
            raise StagingError(
                f"a {name} made in compiled code cannot be handed to Python",
                hint="hand over arrays, numbers and containers of them",
            )
        return Literally(x)

    def _view(self, copy: ops.Detached) -> Recipe:
        """NumPy's own view, where only a copy of it could be staged."""
        if current().is_abstract or current().exporting:
            return self.pack(Traced(copy.contents))
        return self.apply(copy.remake, Traced(copy.base), *map(library.number, copy.shape))

    def _once(self, x: Mutable, recipe: Recipe) -> Recipe:
        """Make one object of all the copies that have this identity."""
        if self.is_kept and x.is_copy:
            stager().lessons.identified |= x.origins
        if not (self.is_kept and x.identity):
            return recipe
        identity = Traced(x.identity, Kind.PYTHON)
        return Applied(_first_made, [self.pack(self._made_so_far()), self.pack(identity), recipe])

    def _made_so_far(self) -> Traced:
        if self._made is None:
            self._made = handle_of(dict, ())
        return self._made

    def _either(self, x: Either) -> Recipe:
        tags = list(x.by_tag)
        pick = lambda tag, *choices: choices[tags.index(tag)]  # noqa: E731
        return self.apply(pick, library.number(x.tag), *x.choices)

    def _contents(self, cls: type, contents: Any) -> Recipe:
        if isinstance(contents, Either):
            raise unlike_keys(cls)
        if isinstance(contents, (Storage, Shared)):
            return self._growing(contents.read() if isinstance(contents, Shared) else contents)
        if cls is list:
            return self.apply(lambda *items: list(items), *contents)
        keys = tuple(contents)
        if cls is not dict:
            self.copied.add(cls)
            self.has_objects = True
        return self.apply(functools.partial(_from_entries, cls, keys), *contents.values())

    def _growing(self, stored: Storage) -> Recipe:
        if stored.form is None:
            return self.apply(list)
        if isinstance(stored.form, Scalar):
            array = emit(ops.New(stored.form.dtype, (stored.length,)))
            ops.nest(array.shape, lambda i: emit(ops.Store(array, i, stored.get(i[0]).value)))
            convert = np.ndarray.tolist if stored.form.kind is Kind.PYTHON else list
            return self.apply(convert, Traced(array))
        items, self.has_objects = handle_of(list, ()), True
        self.copied |= {x.python_type for x in fresh_in(stored.form)} - {list, dict}
        made = self._made_so_far() if stager().lessons.identified else None
        ops.nest(
            (stored.length,), lambda i: perform(list.append, (items, stored.get(i[0])), made=made)
        )
        return self.pack(items)


def unlike_keys(cls: type) -> StagingError:
    return StagingError(
        f"this {cls.__name__} has different keys on different paths",
        hint="set every key before the branch or loop",
    )


def _first_made(made: dict[int, Any], identity: int, obj: Any) -> Any:
    return made.setdefault(identity, obj) if identity else obj


def _named_tuple(cls: type, *items: Any) -> Any:
    return tuple.__new__(cls, items)


def _from_entries(cls: type, keys: tuple[Any, ...], *values: Any) -> Any:
    entries = {key: value for key, value in zip(keys, values) if value is not MISSING}
    if cls is dict:
        return entries
    instance: Any = cls.__new__(cls)  # type: ignore[call-overload]
    for name, value in entries.items():
        object.__setattr__(instance, name, value)
    return instance


def callback(
    function: Callable[..., Sequence[Any]],
    args: Sequence[Any],
    keywords: Mapping[str, Any],
    given: Sequence[Param] = (),
    *,
    is_kept: bool = False,
    changes: Sequence[Traced] = (),
    made: Traced | None = None,
) -> None:
    """Call `function` at this point of the run. It returns the contents of `given`."""
    packing = Packing(is_kept, made)
    recipe = packing.apply(make_tuple, tuple(args), dict(keywords))
    # What Python is to keep it only stores or raises. Anything else it may look into.
    is_watched, watch, copied = packing.has_objects and not is_kept, stager().watch, packing.copied
    arguments = packing.pack(tuple(stager().arguments) if is_watched else None)
    at = current().locate()

    def run(*values: Any) -> Sequence[Any]:
        operands = recipe.build(values, {})
        if not (is_watched and runs_users_code(*operands)):
            return lease_suspended(function, *operands)
        with watch.unchanged((operands, arguments.build(values, {})), copied, at):
            return lease_suspended(function, *operands)

    run.__name__ = getattr(function, "__name__", "callback")
    scalars = {k for k in packing.arrays if not packing.values[k].shape}
    written = frozenset(packing.values.index(x.value) for x in changes)
    shares = frozenset(packing.arrays if is_kept or packing.copied else scalars) | written
    inputs = tuple(packing.values)
    emit(ops.Callback(run, inputs, shares, written, is_open=is_watched, given=list(given)))


def perform(
    function: Callable[..., Any],
    args: Sequence[Any],
    keywords: Mapping[str, Any] | None = None,
    is_kept: bool = True,
    made: Traced | None = None,
) -> None:
    """Call `function` for its effect."""

    def effect(*args: Any, **keywords: Any) -> tuple[()]:
        function(*args, **keywords)
        return ()

    callback(effect, args, keywords or {}, is_kept=is_kept, made=made)


def handle_of(function: Callable[..., Any], args: Sequence[Any], is_kept: bool = True) -> Traced:
    """Call `function` for an object that compiled code will only pass along."""
    handle = Param(Type(OBJECT))
    callback(lambda *args: [function(*args)], args, {}, [handle], is_kept=is_kept)
    return Traced(handle, Kind.SCALAR)


def share(x: Any) -> None:
    """Make the containers in `x` real, because Python is about to hold them while we still do."""
    if isinstance(x, Mutable):
        if x.real.value is None:
            if x.is_copy:
                refuse(f"storing this {x.python_type.__name__} outside the function", _STORE_A_COPY)
            share(x.contents())
            x.real.set(handle_of(lambda real: real, (x,)))
    elif isinstance(x, (Storage, Shared)):
        _share_items(x.form)
    elif isinstance(x, (tuple, dict, Compound, Either)):
        for part in held_by(x):
            share(part)


def _share_items(form: Form | None) -> None:
    """Python gets a copy of each container in a growing list, which must not change from now on."""
    active = stager()
    match form:
        case Same(obj):
            share(forced(obj))
        case Parts(forms=forms) | OneOf(forms=forms):
            for part in forms:
                _share_items(part)
        case Growing(item) | InMemory(item):
            _share_items(item)
        case Fresh(contents=contents, origins=origins):
            if active.control.outermost_loop and not origins.isdisjoint(active.lessons.shared):
                refuse("storing a table outside the function from within a loop", _STORE_A_COPY)
            active.handed_over |= origins
            _share_items(contents)


def throw(
    make: Callable[..., BaseException],
    args: Sequence[Any],
    keywords: Mapping[str, Any],
    cause: Any,
    at: Source | None,
) -> None:
    """Raise `make(*args, **keywords)` at this point of the run."""

    def raise_error(args: Any, keywords: Any, cause: Any) -> tuple[()]:
        error = make(*args, **keywords).with_traceback(at.traceback() if at else None)
        if cause is not None:
            raise error from cause[0](*cause[1], **cause[2])
        raise error

    callback(
        raise_error, (tuple(args), dict(keywords), getattr(cause, "call", None)), {}, is_kept=True
    )
    current().region.nodes[-1].update(source=at, raises=True)
