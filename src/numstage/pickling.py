"""How a compiled function reaches another process.

cloudpickle packs it, whichever pickler asks, and the source of all code that goes by value is sent
along. No machine code travels. Dask unpickles a function for every task, so equal pickles give one
function, unless it holds state: each task must then have a copy, as it would of a plain function.
"""

from __future__ import annotations

import copy
import dis
import io
import operator
import pickle
import sys
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import lru_cache, partial
from types import BuiltinFunctionType, CellType, CodeType, FunctionType, ModuleType
from typing import Any

import cloudpickle
import numpy as np

from .codegen import runtime
from .conversion import source

MOST_SHARED = 64  # functions that a process keeps for later tasks
# A function that meets new classes in every task must be replaced before it runs out of stagings.
_MOST_SHARED_STAGINGS = 32

_STATELESS = (
    *(CellType, complex, range, slice, type(...)),
    *(np.number, np.bool_, np.dtype, np.ufunc, type(np.sum)),
)


def reduced(compiled: Any, remake: Callable[..., Any], parts: tuple[Any, ...]) -> Any:
    """What `compiled.__reduce__` returns, given that `remake(*parts)` builds its like."""
    if _is_importable(compiled):
        return compiled.__qualname__
    return operator.call, (_Recipe(remake, parts),)


def _is_importable(compiled: Any) -> bool:
    """A decorated function has lost its name to `compiled`, so only that can be looked up."""
    module = getattr(compiled, "__module__", None) or "__main__"
    if _is_local(module):
        return False
    found: Any = sys.modules[module]
    for name in getattr(compiled, "__qualname__", "").split("."):
        found = getattr(found, name, None)
    return found is compiled


def _is_local(module: str) -> bool:
    local = ("__main__", "__mp_main__", *cloudpickle.list_registry_pickle_by_value())
    return module not in sys.modules or any(f"{module}.".startswith(f"{x}.") for x in local)


class _Recipe:
    """Builds a function. It is packed only for pickle: what `copy` makes must keep its globals."""

    def __init__(self, remake: Callable[..., Any], parts: tuple[Any, ...]) -> None:
        self.remake, self.parts = remake, parts

    def __call__(self) -> Any:
        return self.remake(*self.parts)

    def __deepcopy__(self, memo: dict[int, Any]) -> _Recipe:
        return _Recipe(self.remake, copy.deepcopy(self.parts, memo))

    def __reduce__(self) -> Any:
        packer = _Packer(file := io.BytesIO())
        packer.dump(self)
        is_held_by_its_state = packer.functions.count(id(self.parts[0])) > 1
        if packer.has_state and (is_held_by_its_state or not packer.has_code):
            # Left to the pickler that asks, its other objects keep their ties to that state.
            return _Recipe, (self.remake, self.parts)
        return partial, (_unpack, file.getvalue(), tuple(packer.sources), packer.has_state)


class _Packer(cloudpickle.Pickler):
    """Notes the source of what goes by value, and whether a call could change any of it."""

    def __init__(self, file: io.BytesIO) -> None:
        super().__init__(file)
        self.sources: dict[tuple[str, str], None] = {}
        self.has_code = self.has_state = False
        self.functions: list[int] = []  # the identity of each that is compiled, as often as met

    def reducer_override(self, obj: Any) -> Any:
        if isinstance(obj, _Recipe):  # One pickle holds them all, since functions form cycles.
            self.functions.append(id(obj.parts[0]))
            return _Recipe, (obj.remake, obj.parts)
        if isinstance(obj, CodeType):  # cloudpickle drops the file's name, which errors need.
            return _code_in, (obj.co_filename, *self.dispatch_table[CodeType](obj))
        reduction = super().reducer_override(obj)
        if not isinstance(obj, FunctionType | type):
            self.has_state |= not _is_stateless(obj)
        elif reduction is not NotImplemented and obj.__module__ != "builtins":
            self.has_code = True
            self.has_state |= isinstance(obj, type) or _has_state(obj)
            if isinstance(obj, FunctionType):
                self.sources |= dict.fromkeys(source.origins(obj.__code__, obj.__globals__))
        return reduction


def _code_in(filename: str, make: Callable[..., CodeType], fields: tuple[Any, ...]) -> CodeType:
    return make(*fields).replace(co_filename=filename)


def _is_stateless(obj: Any) -> bool:
    """Of itself: the pickler goes on to its parts."""
    if isinstance(obj, ModuleType):
        return not _is_local(obj.__name__)
    if isinstance(obj, BuiltinFunctionType):
        return not _has_container(obj.__self__)
    return isinstance(obj, _STATELESS) or type(obj).__module__.partition(".")[0] == "numstage"


def _has_state(function: FunctionType) -> bool:
    """Whether it rebinds an outer variable or holds a container, which no pickler is told of."""
    held = [function.__defaults__, *(function.__kwdefaults__ or {}).values()]
    held += vars(function).values()
    for cell in function.__closure__ or ():
        with suppress(ValueError):  # It is empty.
            held.append(cell.cell_contents)
    for operation, name in _outer_accesses(function.__code__):
        if not operation.startswith("LOAD"):
            return True
        held.append(function.__globals__.get(name) if operation == "LOAD_GLOBAL" else None)
    return _has_container(tuple(held))


def _outer_accesses(outermost: CodeType) -> Iterator[tuple[str, str]]:
    for code in source.nested_code(outermost):
        for step in dis.get_instructions(code):
            is_free = step.opname.endswith("_DEREF") and step.argval in outermost.co_freevars
            if is_free or step.opname.endswith("_GLOBAL"):
                yield step.opname, step.argval


def _has_container(x: Any) -> bool:
    if isinstance(x, tuple):
        return any(map(_has_container, x))
    return isinstance(x, list | dict | set | bytearray)


def _unpack(packed: bytes, sources: tuple[tuple[str, str], ...], has_state: bool) -> Any:
    runtime.recount_threads()  # A worker may have been given its share of the cores by now.
    for filename, text in sources:
        source.receive(filename, text)
    if has_state:
        return pickle.loads(packed)()
    slot = _slot_for(packed)
    if not slot or slot[0].stats.stagings > _MOST_SHARED_STAGINGS:
        slot[:] = [pickle.loads(packed)()]
    return slot[0]


@lru_cache(MOST_SHARED)
def _slot_for(packed: bytes) -> list[Any]:
    """The pickle holds the code, the closure and the globals, so it is the whole key."""
    return []
