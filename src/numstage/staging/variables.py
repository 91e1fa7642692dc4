"""The hooks for variables: locals, globals, and those of enclosing functions."""

from __future__ import annotations

import builtins
import sys
import types
from collections.abc import Callable, Hashable
from typing import Any

from ..conversion import defaults
from ..graph.interface import MISSING, Path
from ..library import Traced
from . import callbacks
from .attributes import bound_value, get_attribute
from .constants import is_constant, real
from .containers import Dict
from .draws import RandomSource
from .objects import Instance
from .outside import Opaque, Unread
from .state import ALWAYS, Slot, refuse, stager


class OutsideVariable(Slot):
    """A global, or a variable of an enclosing function. An assignment reaches the real one too."""

    __slots__ = ("is_assignable", "real")

    def __init__(
        self, real: defaults.Variable, read: Callable[[], Any], is_assignable: bool
    ) -> None:
        super().__init__(real.name, Unread(read), ALWAYS)
        self.real, self.is_assignable = real, is_assignable


def init(name: str) -> Slot:
    slot = Slot(name, MISSING)
    stager().frames[-1][name] = slot
    return slot


def _outside(
    key: Hashable, real: defaults.Variable, read: Callable[[], Any], is_assignable: bool = True
) -> Slot:
    known = stager().outside_variables
    if key not in known:
        known[key] = OutsideVariable(real, read, is_assignable)
        if is_assignable:  # Otherwise it is an argument's, and another at each call.
            stager().watch.variables.append(real)
    return known[key]


def global_variable(name: str, namespace: dict[str, Any]) -> Slot:
    def read() -> Any:
        for names in (namespace, vars(builtins)):
            value = stager().outside.read(names.get(name, MISSING), Path.to(names).entry(name))
            if value is not MISSING:
                break
        return value

    return _outside((id(namespace), name), defaults.global_variable(name, namespace), read)


def capture(name: str, cell: types.CellType) -> Slot:
    outside = stager().outside
    path = outside.locate_cell(cell)

    def read() -> Any:
        try:
            contents = cell.cell_contents
        except ValueError:
            contents = MISSING
        return outside.read(contents, path.attribute("cell_contents"))

    return _outside(id(cell), defaults.capture(name, cell), read, path.step == "fixed")


def read(slot: Slot) -> Any:
    is_plain = stager().is_plain
    if isinstance(slot, OutsideVariable):
        return slot.real.read() if is_plain else bound_value(slot, defaults.undefined)
    value = bound_value(slot, defaults.unbound_local)
    return _as_plain(value) if is_plain else value


def _as_plain(x: Any) -> Any:
    if isinstance(x, Instance) and x.outside:
        return x.outside[0]
    if isinstance(x, (Opaque, RandomSource)) and x.obj is not None:
        return x.obj
    return real(x) if is_constant(x) else x


def assign(slot: Slot, value: Any) -> None:
    if type(value) is dict and not stager().is_plain:
        value = Dict.of(value)  # Python itself makes the dict of a `**keywords` parameter.
    if not isinstance(slot, OutsideVariable):
        if isinstance(value, Traced) and not value.value.name:
            value.value.name = stager().name_scope + slot.name
    elif stager().is_plain:
        slot.real.assign(value)
        return
    elif slot.is_assignable:
        callbacks.share(value)
        callbacks.perform(slot.real.assign, (value,))
    else:
        refuse("`nonlocal` in a function that is passed as an argument")
    slot.set(value)


def imported(value: Any, module: str, name: str) -> Any:
    return get_attribute(sys.modules[module], name)


def delete(slot: Slot) -> None:
    if isinstance(slot, OutsideVariable):
        refuse("deleting a global or nonlocal name")
    read(slot)
    slot.set(MISSING)
