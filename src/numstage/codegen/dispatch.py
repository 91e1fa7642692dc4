"""A Python type whose instances CPython calls straight into generated code.

A call goes down the instance's chain of entries until one takes it. If none does, it calls the
instance's `_extend(tried, misses, arguments, keywords)`, which adds an entry, and goes on.
If that gives anything but None, it is the call's result instead.
First, if NumPy's error state is not the one last seen, it calls the instance's `_check_errstate()`.
"""

from __future__ import annotations

import ctypes
import types
from functools import cache, partial
from typing import Any

import numpy as np

from .llvm import I32, I64, PTR, Code, Module, Reg, where
from .machine import Library, assemble_named
from .records import WORD

DECLINED: Any = object()

_TP_CALL, _TP_DESCR_GET, _TP_MEMBERS = 50, 54, 72
_HAVE_VECTORCALL, _METHOD_DESCRIPTOR = 1 << 11, 1 << 17
_READ_ONLY_SSIZE_T = (19, 1)
_OBJECTS = {
    "ns_none": None,
    "ns_no_keywords": (),
    "ns_declined": DECLINED,
    "ns_extend": "_extend",
    "ns_check_errstate": "_check_errstate",
    "ns_errstate": np._core.umath._extobj_contextvar,  # type: ignore[attr-defined]
}


class Chain:
    """Addresses in a linked list, which native code may be walking while Python appends."""

    def __init__(self) -> None:
        self._links = [(ctypes.c_void_p * 2)()]
        self.items: list[Any] = []
        self.address = ctypes.addressof(self._links[0])

    def append(self, item: Any) -> None:
        link = (ctypes.c_void_p * 2)(None, item.address)  # first, because Ctrl-C may come in it
        self.items.append(item)
        self._links.append(link)
        self._links[-2][0] = ctypes.addressof(self._links[-1])


class _Member(ctypes.Structure):
    _fields_ = (
        ("name", ctypes.c_char_p),
        ("type", ctypes.c_int),
        ("offset", ctypes.c_ssize_t),
        ("flags", ctypes.c_int),
        ("doc", ctypes.c_char_p),
    )


class _Slot(ctypes.Structure):
    _fields_ = (("number", ctypes.c_int), ("function", ctypes.c_void_p))


class _Spec(ctypes.Structure):
    _fields_ = (
        ("name", ctypes.c_char_p),
        ("basicsize", ctypes.c_int),
        ("itemsize", ctypes.c_int),
        ("flags", ctypes.c_uint),
        ("slots", ctypes.POINTER(_Slot)),
    )


def _api(name: str, result: Any, *parameters: Any) -> Any:
    return ctypes.PYFUNCTYPE(result, *parameters)((name, ctypes.pythonapi))


@cache
def _native_type(base: type) -> tuple[type, int, object]:
    """A subclass with two more words: the vectorcall pointer, and the chain of entries."""
    kind, flags = _READ_ONLY_SSIZE_T
    members = (_Member * 2)(_Member(b"__vectorcalloffset__", kind, base.__basicsize__, flags))
    bind = _api("PyType_GetSlot", ctypes.c_void_p, ctypes.py_object, ctypes.c_int)
    slots = (_Slot * 4)(
        _Slot(_TP_CALL, ctypes.cast(ctypes.pythonapi.PyVectorcall_Call, ctypes.c_void_p)),
        _Slot(_TP_DESCR_GET, bind(types.FunctionType, _TP_DESCR_GET)),
        _Slot(_TP_MEMBERS, ctypes.addressof(members)),
    )
    name = f"numstage.{base.__name__}".encode()
    spec = _Spec(
        name, base.__basicsize__ + 2 * WORD, 0, _HAVE_VECTORCALL | _METHOD_DESCRIPTOR, slots
    )
    make = _api("PyType_FromSpecWithBases", ctypes.py_object, ctypes.c_void_p, ctypes.py_object)
    dispatch = _library(base.__basicsize__ + WORD).addresses["dispatch"]
    return make(ctypes.addressof(spec), (base,)), dispatch, (members, spec)


@cache
def _library(chain_offset: int) -> Library:
    write = partial(_dispatch, chain_offset=chain_offset)
    image = assemble_named(("dispatch", chain_offset), write, optimise=False)
    return Library(image, outside={name: id(obj) for name, obj in _OBJECTS.items()})


def new_callable(base: type, entries: Chain) -> Any:
    """An instance of `base`, not yet initialised, that calls these entries. It must keep them."""
    native, dispatch, _ = _native_type(base)
    instance: Any = object.__new__(native)
    words = (ctypes.c_void_p * 2).from_address(id(instance) + base.__basicsize__)
    words[:] = [dispatch, entries.address]
    return instance


def _dispatch(module: Module, chain_offset: int) -> None:
    code = module.function("dispatch", PTR, PTR, PTR, I64, PTR)
    instance, arguments, flagged_count, keywords = code.parameters
    count = flagged_count & (2**63 - 1)
    link, tried, misses = (
        code.variable(instance.load(PTR, chain_offset)),
        code.variable(0),
        code.variable(0),
    )
    _check_error_state(code, instance)
    with code.loop():
        with code.when(link.get().load(PTR) == 0):
            total = code.variable(count)
            with code.when(keywords != 0):
                total.set(count + code.call("PyTuple_Size", I64, keywords))
            values = code.call("PyTuple_New", PTR, total.get())
            with code.count(0, total.get()) as k:
                code.call("Py_IncRef", None, value := arguments.offset(k, I64).load(PTR))
                code.call("PyTuple_SetItem", I32, values, k, value)
            numbers = [code.call("PyLong_FromLongLong", PTR, n.get()) for n in (tried, misses)]
            passed = [
                instance,
                *numbers,
                values,
                where(keywords == 0, code.symbol("ns_no_keywords"), keywords),
            ]
            vector = code.stack(WORD * len(passed))
            for position, obj in enumerate(passed):
                vector.store(obj, WORD * position)
            name, null = code.symbol("ns_extend"), code.constant(0, PTR)
            done = code.call("PyObject_VectorcallMethod", PTR, name, vector, len(passed), null)
            for obj in (*numbers, values):
                code.call("Py_DecRef", None, obj)
            with code.when(done != code.symbol("ns_none")):  # or null, for an exception
                code.ret(done)
            code.call("Py_DecRef", None, done)
            misses.set(misses.get() + 1)
        link.set(link.get().load(PTR))
        result = code.call(link.get().load(PTR, WORD), PTR, instance, arguments, count, keywords)
        with code.when(result != code.symbol("ns_declined")):
            code.ret(result)
        tried.set(tried.get() + 1)


def _check_error_state(code: Code, instance: Reg) -> None:
    """`np.errstate` and `np.seterr` put a new object in a context variable."""
    code.module.reserve("harmless_state", WORD)
    harmless, found, null = code.symbol("harmless_state"), code.stack(WORD), code.constant(0, PTR)
    code.call("PyContextVar_Get", I32, code.symbol("ns_errstate"), null, found)
    state = code.variable(found.load(PTR))
    with code.when(state.get() != harmless.load(PTR)):
        found.store(instance)
        name = code.symbol("ns_check_errstate")
        done = code.call("PyObject_VectorcallMethod", PTR, name, found, 1, null)
        with code.when(done == 0):
            code.call("Py_DecRef", None, state.get())
            code.ret(0)
        code.call("Py_DecRef", None, done)
        previous = harmless.load(PTR)
        harmless.store(state.get())
        state.set(previous)
    code.call("Py_DecRef", None, state.get())
