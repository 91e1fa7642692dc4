"""The addresses that a module takes from this process, each with the way that it was found.

Another process can then find its own, and link the same machine code against them.
"""

from __future__ import annotations

import ctypes
import sys
import traceback
from collections.abc import Callable, Sequence
from functools import cache, partial
from types import FrameType
from typing import Any, NamedTuple

import numpy as np

from ..graph import OBJECT, DType
from . import runtime
from .llvm import PTR, Code, Reg

_API_SLOTS = {"PyArray_Scalar": 60, "PyArray_NewFromDescr": 94, "PyArray_SetBaseObject": 282}


class Import(NamedTuple):
    finder: str
    arguments: Sequence[Any]

    def find(self) -> tuple[int, object]:
        """The address, and what must stay alive for as long as that is used."""
        return _FINDERS[self.finder](*self.arguments)


class Objects:
    """The Python objects and other addresses that a module names. It keeps them alive."""

    def __init__(self) -> None:
        self.imports: dict[str, Import] = {}
        self._alive: list[object] = []
        self._names: dict[tuple[str, int], str] = {}

    def find(self, code: Code, finder: str, *arguments: Any) -> Reg:
        wanted = Import(finder, arguments)
        address, owner = wanted.find()
        self._alive.append(owner)
        name = self._names.setdefault((finder, address), f"outside{len(self._names)}")
        self.imports[name] = wanted
        return code.symbol(name, address)

    def address(self, code: Code, address: int) -> Reg:
        return self.find(code, "address", address) if address else code.constant(0, PTR)

    def of(self, code: Code, obj: Any) -> Reg:
        return self.find(code, "object", obj)

    def data(self, code: Code, array: np.ndarray) -> Reg:
        return self.find(code, "data", array)


def _object(obj: object) -> tuple[int, object]:
    return id(obj), obj


def _data(array: np.ndarray) -> tuple[int, object]:
    return array.ctypes.data, array


def _loop(ufunc: np.ufunc, *dtypes: DType) -> tuple[int, object]:
    """Two words: an inner loop and its data. The second may be null, which no symbol can be."""
    address, words = _data(np.array(runtime.ufunc_loop(ufunc, dtypes), np.uintp))
    return address, (words, ufunc)


def _callback(function: Callable[..., Any], *dtypes: DType) -> tuple[int, object]:
    return _object(partial(_run, function, dtypes))


def _run(function: Callable[..., Any], dtypes: Sequence[DType], *values: Any) -> tuple[Any, ...]:
    """Give every number and array in the one form that native code reads."""
    try:
        results = zip(function(*values), dtypes, strict=True)
    except BaseException as error:
        if any(type(x) is np.ndarray and x.base is None and not x.flags.owndata for x in values):
            _forget_variables(error)
        del values
        raise
    return tuple(
        x if dtype == OBJECT else np.require(x, dtype, ["C", "A", "E"]) for x, dtype in results
    )


def _forget_variables(error: BaseException | None) -> None:
    """A traceback outlives the memory of lent arrays, and debuggers print its frames' variables."""
    while error and error.__traceback__:
        frame: FrameType | None = error.__traceback__.tb_frame
        while frame and frame is not sys._getframe(1):
            frame = frame.f_back
        if not frame:
            return  # The caller was already handling this one.
        traceback.clear_frames(error.__traceback__)
        error = error.__context__


@cache
def _array_api() -> Any:
    get = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)
    capsule = np._core._multiarray_umath._ARRAY_API  # type: ignore[attr-defined]
    table = get(("PyCapsule_GetPointer", ctypes.pythonapi))(capsule, None)
    return ctypes.cast(table, ctypes.POINTER(ctypes.c_void_p))


def numpy_function(name: str) -> int:
    return int(_array_api()[_API_SLOTS[name]])


_FINDERS: dict[str, Callable[..., tuple[int, object]]] = {
    "address": lambda address: (address, None),
    "object": _object,
    "data": _data,
    "loop": _loop,
    "callback": _callback,
    "numpy": lambda name: (numpy_function(name), None),
}
