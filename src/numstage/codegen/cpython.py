"""Native helpers that turn Python's and NumPy's objects into records, and back.

They run once per call or less, so they are compiled once, without optimisation, and shared.
"""

from __future__ import annotations

from functools import cache
from typing import Any
from weakref import WeakValueDictionary

import numpy as np

from ..graph import OBJECT, DType, Value
from ..graph.interface import MISSING
from ..ops import views
from . import runtime
from .imports import Objects, numpy_function
from .llvm import BOOL, F64, I32, I64, PTR, Code, Module, Reg, where
from .machine import Library, assemble_named
from .records import DATA, KNOWN_VIEWS, OWNER, SHAPE, WORD
from .runtime.handler import GIVEN_COUNT

OBJECT_TYPE = 8
SCALAR_VALUE = 16  # in a float, a complex and every NumPy scalar
ARRAY_DATA, _NDIM, _SHAPE, _STRIDES, _DESCRIPTOR, _FLAGS = 16, 24, 32, 40, 56, 64
C_CONTIGUOUS, F_CONTIGUOUS, ALIGNED, WRITEABLE = 0x1, 0x2, 0x100, 0x400
PY_EQUAL = 2
_MOST_AXES = 64
_OBJECTS = {
    "ns_ndarray": np.ndarray,
    "ns_none": None,
    "ns_missing": MISSING,
    "ns_setdefault": "setdefault",
}
_NUMPY_FUNCTIONS = ("PyArray_NewFromDescr", "PyArray_SetBaseObject")


def box_scalar(code: Code, objects: Objects, record: Reg, dtype: DType, is_python: bool) -> Reg:
    """A new reference to the scalar in a record."""
    if dtype == OBJECT:
        code.call("Py_IncRef", None, obj := record.load(PTR))
        return obj
    if not is_python:
        descriptor, base = objects.of(code, dtype), code.constant(0, PTR)
        return code.call(
            objects.find(code, "numpy", "PyArray_Scalar"), PTR, record, descriptor, base
        )
    if dtype.kind == "c":
        return code.call("PyComplex_FromDoubles", PTR, record.load(F64), record.load(F64, WORD))
    maker = {"b": "PyBool_FromLong", "i": "PyLong_FromLongLong", "f": "PyFloat_FromDouble"}
    return code.call(
        maker[dtype.kind], PTR, record.load(dtype).to(F64 if dtype.kind == "f" else I64)
    )


def box_array(
    code: Code, objects: Objects, context: Reg, record: Reg, x: Value, tag: Reg, is_result: bool
) -> Reg:
    """A new reference to the array in a record, which Python may keep."""
    described = (x.ndim, objects.of(code, x.dtype), x.dtype.itemsize)
    # A loop may hand over views without end, so its table must not keep them. A dict is faster.
    table_type = objects.of(code, dict if is_result else WeakValueDictionary)
    return code.call("ns_box", PTR, context, record, *described, tag, table_type)


@cache
def library() -> Library:
    arrays = (_unbox, _array, _lend, _first_made, _box)
    others = (_keep, _forget, _keep_array, _call, _fetch, _drop)
    image = assemble_named("cpython", *arrays, *others, optimise=False)
    outside = {name: id(obj) for name, obj in _OBJECTS.items()}
    outside |= {name: numpy_function(name) for name in _NUMPY_FUNCTIONS}
    return Library(image, *runtime.libraries(image), outside=outside)


def _unbox(module: Module) -> None:
    """Fill a record, if the array has this dtype and rank and, under a mask, these flags."""
    code = module.function("ns_unbox", BOOL, PTR, PTR, PTR, I64, I64, I64, I64)
    array, record, descriptor, itemsize, ndim, mask, flags = code.parameters
    differs = (array.load(I32, _NDIM).to(I64) != ndim) | (
        array.load(I32, _FLAGS).to(I64) & mask != flags
    )
    with code.when(differs):
        code.ret(False)
    # Equal dtypes need not be one object: an unpickled array has its own.
    own = array.load(PTR, _DESCRIPTOR)
    with (
        code.when(own != descriptor),
        code.when(
            code.call(
                "PyObject_RichCompareBool", I32, own, descriptor, code.constant(PY_EQUAL, I32)
            )
            != 1
        ),
    ):
        code.ret(False)
    record.store(array.load(PTR, ARRAY_DATA), DATA)
    with code.count(0, ndim) as axis:
        record.offset(axis, I64).store(array.load(PTR, _SHAPE).offset(axis, I64).load(I64), SHAPE)
        with code.when(flags & C_CONTIGUOUS == 0):
            stride = array.load(PTR, _STRIDES).offset(axis, I64).load(I64)
            with code.when(stride % itemsize != 0):
                code.ret(False)
            record.offset(ndim + axis, I64).store(stride / itemsize, SHAPE)
    code.ret(True)


def _array(module: Module) -> None:
    code = module.function("new_array", PTR, PTR, I64, PTR, PTR, PTR, I64, public=False)
    descriptor, ndim, shape, strides, data, flags = code.parameters
    code.call("Py_IncRef", None, descriptor)
    described = (code.symbol("ns_ndarray"), descriptor, ndim.to(I32), shape, strides)
    placed = (data, flags.to(I32), code.constant(0, PTR))
    code.ret(code.call("PyArray_NewFromDescr", PTR, *described, *placed))


def _byte_strides(code: Code, record: Reg, ndim: Reg, itemsize: Reg) -> Reg:
    strides = code.stack(WORD * _MOST_AXES)
    with code.count(0, ndim) as axis:
        strides.offset(axis, I64).store(record.offset(ndim + axis, I64).load(I64, SHAPE) * itemsize)
    return strides


def _lend(module: Module) -> None:
    """A read-only array over memory that it does not keep alive."""
    code = module.function("ns_lend", PTR, PTR, I64, PTR, I64)
    record, ndim, descriptor, itemsize = code.parameters
    strides = _byte_strides(code, record, ndim, itemsize)
    code.ret(
        code.call(
            "new_array",
            PTR,
            descriptor,
            ndim,
            record.offset(SHAPE),
            strides,
            record.load(PTR, DATA),
            0,
        )
    )


def _box(module: Module) -> None:
    """The array that owns a record's block, or a view of it. The block gets one if it has none."""
    code = module.function("ns_box", PTR, PTR, PTR, I64, PTR, I64, I64, PTR)
    context, record, ndim, descriptor, itemsize, tag, table_type = code.parameters
    identity, flags = tag >> 1, (1 - (tag & 1)) * WRITEABLE
    is_owner = identity == views.OWNER
    owner, data, shape = record.load(PTR, OWNER), record.load(PTR, DATA), record.offset(SHAPE)
    null, strides = code.constant(0, PTR), _byte_strides(code, record, ndim, itemsize)

    def new_array(ndim: Any, shape: Reg, strides: Reg, data: Reg, flags: Any) -> Reg:
        array = code.call("new_array", PTR, descriptor, ndim, shape, strides, data, flags)
        with code.when(array == 0):
            code.ret(0)
        return array

    def give(array: Reg) -> None:
        code.call("ns_give", None, context, owner, array)
        owner.store(array, runtime.OBJECT_OFFSET)

    with code.when(owner == 0):  # It stands for a value on a path that was not taken.
        code.call("Py_IncRef", None, none := code.symbol("ns_none"))
        code.ret(none)
    base = code.variable(owner.load(PTR, runtime.OBJECT_OFFSET))
    is_first = base.get() == 0
    with code.when(~is_first):
        code.call("Py_IncRef", None, base.get())
        is_as_writeable = base.get().load(I32, _FLAGS).to(I64) & WRITEABLE <= flags
        with code.when(
            is_owner & is_as_writeable & _is_described(code, base.get(), ndim, shape, strides, data)
        ):
            code.ret(base.get())
    with code.when(is_first):
        size = code.variable(itemsize)
        is_dense = code.variable((data == owner) & (tag == 0))
        with code.count(0, ndim) as k:
            extent, stride = (x.offset(ndim - 1 - k, I64).load(I64) for x in (shape, strides))
            is_dense.set(is_dense.get() & (stride == size.get()))
            size.set(size.get() * extent)
        held = owner.load(I64, runtime.BYTES_OFFSET)
        with code.when(is_dense.get() & (size.get() == held)):
            give(whole := new_array(ndim, shape, null, data, flags))
            code.ret(whole)
        (count := code.stack(WORD)).store(held / itemsize)
        give(flat := new_array(1, count, null, owner, WRITEABLE))
        base.set(flat)
    view = new_array(ndim, shape, strides, data, flags & base.get().load(I32, _FLAGS).to(I64))
    code.call("PyArray_SetBaseObject", I32, view, base.get())
    with code.when((identity == views.UNNUMBERED) | is_owner & is_first):
        code.ret(view)
    # An owner that comes after a view of it is a view too, and goes by its block.
    key = where(is_owner, -owner.to(I64), identity)
    code.ret(code.call("first_made", PTR, context.offset(KNOWN_VIEWS), table_type, key, view))


def _first_made(module: Module) -> None:
    """The view with this key that Python still holds, or else the new one, which it takes over."""
    code = module.function("first_made", PTR, PTR, PTR, I64, PTR, public=False)
    place, table_type, key, view = code.parameters
    with code.when(place.load(PTR) == 0):
        place.store(code.call("PyObject_CallNoArgs", PTR, table_type))
    arguments = code.call("PyTuple_New", PTR, 2)
    for k, item in enumerate((code.call("PyLong_FromLongLong", PTR, key), view)):
        code.call("PyTuple_SetItem", I32, arguments, k, item)
    method = code.call("PyObject_GetAttr", PTR, place.load(PTR), code.symbol("ns_setdefault"))
    first = code.call("ns_call", PTR, method, arguments)
    code.call("Py_DecRef", None, method)
    code.ret(first)


def _is_described(code: Code, array: Reg, ndim: Reg, shape: Reg, strides: Reg, data: Reg) -> Reg:
    same = code.variable(
        (array.load(I32, _NDIM).to(I64) == ndim) & (array.load(PTR, ARRAY_DATA) == data)
    )
    with code.count(0, where(same.get(), ndim, 0)) as axis:
        own_extent, own_stride, extent, stride = (
            x.offset(axis, I64).load(I64)
            for x in (array.load(PTR, _SHAPE), array.load(PTR, _STRIDES), shape, strides)
        )
        same.set(
            same.get()
            & (own_extent == extent)
            & (
                (own_stride == stride)
                | (extent <= 1)
                | (own_stride * stride == 0) & (array.load(I32, _FLAGS) & C_CONTIGUOUS != 0)
            )
        )
    return same.get()


def _keep(module: Module) -> None:
    """Hold an object, at most until the call ends, in a list that is made on first need."""
    code = module.function("ns_keep", None, PTR, PTR)
    place, obj = code.parameters
    with code.when(place.load(PTR) == 0):
        place.store(code.call("PyList_New", PTR, 0))
    code.call("PyList_Append", I32, place.load(PTR), obj)
    code.ret()


def _forget(module: Module) -> None:
    """Let go of the objects that were kept last."""
    code = module.function("ns_forget", None, PTR, I64)
    kept, count = code.parameters
    end = code.call("PyList_Size", I64, kept)
    code.call("PyList_SetSlice", I32, kept, end - count, end, code.constant(0, PTR))
    code.ret()


def _keep_array(module: Module) -> None:
    """Hold the array that owns a block for as long as native code may use the block."""
    code = module.function("ns_keep_array", None, PTR, PTR, PTR)
    place, record, boxed = code.parameters
    owner = record.load(PTR, OWNER)
    with code.when((owner == 0) | (boxed == 0)):
        code.ret()
    with code.when(owner.load(I64, runtime.COUNT_OFFSET) < GIVEN_COUNT):  # an argument
        code.ret()
    array, kept = owner.load(PTR, runtime.OBJECT_OFFSET), place.load(PTR)
    with code.when(kept != 0):
        # Most arrays that a loop has dropped are recent. The rest are found when the list doubles.
        end = code.call("PyList_Size", I64, kept)
        with code.count(0, where((end < 32) | (end & (end - 1) == 0), end, 32)) as back:
            earlier = code.call("PyList_GetItem", PTR, kept, at := end - 1 - back)
            with code.when(earlier == array):
                code.ret()
            with code.when(
                earlier.load(PTR, ARRAY_DATA).load(I64, runtime.COUNT_OFFSET) == GIVEN_COUNT
            ):
                code.call("PySequence_DelItem", I32, kept, at)
    code.call("ns_keep", None, place, array)
    code.ret()


def _call(module: Module) -> None:
    """`function(*arguments)`, unless making the arguments failed. It takes over the tuple."""
    code = module.function("ns_call", PTR, PTR, PTR)
    function, arguments = code.parameters
    result = code.variable(0, PTR)
    with code.when(code.call("PyErr_Occurred", PTR) == 0):
        result.set(code.call("PyObject_CallObject", PTR, function, arguments))
    code.call("Py_DecRef", None, arguments)
    code.ret(result.get())


def _fetch(module: Module) -> None:
    """Note a new reference, to be dropped at the end. A failed lookup gives `MISSING`."""
    code = module.function("ns_fetched", PTR, PTR, PTR)
    place, obj = code.parameters
    place.store(obj)
    with code.when(obj == 0):
        code.call("PyErr_Clear", None)
        code.ret(code.symbol("ns_missing"))
    code.ret(obj)


def _drop(module: Module) -> None:
    code = module.function("ns_drop", None, PTR, I64)
    places, count = code.parameters
    with code.count(0, count) as k:
        code.call("Py_DecRef", None, places.offset(k, I64).load(PTR))
    code.ret()
