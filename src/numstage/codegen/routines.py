"""Calls out of a kernel: to the matrix product, to NumPy's inner loops, and to Python."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import Any

from .. import ops
from ..graph import OBJECT, Node, Shape, Size, Value, sizes
from . import cpython, factorisations, runtime
from .emitter import Emitter
from .llvm import BOOL, F64, I32, PTR, Operand, Reg
from .records import KEPT_ARRAYS, KEPT_OBJECTS, WORD, record_bytes, tag

_FE_INVALID = 1  # on x86-64 and on AArch64


def call(emitter: Emitter, node: Node) -> None:
    match node:
        case ops.Gemm():
            _multiply(emitter, node)
        case ops.CallLoop():
            _call_loop(emitter, node)
        case ops.Callback():
            _call_python(emitter, node)
        case _:
            raise AssertionError(f"{type(node).__name__} was not lowered")


def _multiply(emitter: Emitter, node: ops.Gemm) -> None:
    size = emitter.registers.size
    arguments = list(map(size, (*node.target.shape, node.a.shape[1])))
    for x in (node.a, node.b, node.target):
        memory = emitter.memory(x)
        arguments += [memory.data, *map(size, memory.strides)]
    name = f"ns_matmul_{node.target.dtype.name}"
    emitter.fail_if(emitter.code.call(name, BOOL, emitter.context, *arguments[:-1]))


def _call_loop(emitter: Emitter, node: ops.CallLoop) -> None:
    code, registers, count = emitter.code, emitter.registers, node.operands[0].shape[0]
    memories = list(map(emitter.memory, node.operands))
    routine = factorisations.routine_for(node)
    if routine is None:
        _call_numpy(emitter, node, [memory.data for memory in memories], count)
        return

    def operands(values: Shape) -> list[int | Reg]:
        return [n if isinstance(n, int) else registers.size(n) for n in values]

    layouts = [
        (operands(x.shape[1:]), operands(m.strides)) for x, m in zip(node.operands, memories)
    ]
    stop, before = registers.size(count), code.block
    with code.count(0, stop) as item, registers.scope(before):
        matrices = [
            factorisations.Matrix.of(memory.data.offset(item * strides[0], F64), shape, strides[1:])
            for memory, (shape, strides) in zip(memories, layouts)
        ]
        with emitter.rarely(~factorisations.attempt(routine, matrices)):
            _call_numpy(emitter, node, [matrix.data for matrix in matrices], 1)


def _call_numpy(emitter: Emitter, node: ops.CallLoop, starts: Sequence[Reg], count: Size) -> None:
    code, size, ufunc = emitter.code, emitter.registers.size, node.ufunc
    memories = list(map(emitter.memory, node.operands))
    names = re.findall(r"\w+", ufunc.signature or "")
    core = dict(zip(names, (n for x in node.operands for n in x.shape[1:]), strict=True))
    strides = [[n * x.dtype.itemsize for n in m.strides] for x, m in zip(node.operands, memories)]
    steps = [*(each[0] for each in strides), *(n for each in strides for n in each[1:])]

    def words(values: Sequence[Operand]) -> Reg:
        block = code.stack(WORD * len(values))
        for k, value in enumerate(values):
            block.store(value, WORD * k)
        return block

    loop = emitter.program.objects.find(code, "loop", ufunc, *(x.dtype for x in node.operands))
    function, data = loop.load(PTR), loop.load(PTR, WORD)
    lengths = [count, *core.values()]
    arrays = words(starts), words(list(map(size, lengths))), words(list(map(size, steps)))
    invalid = code.constant(_FE_INVALID, I32)
    if core:
        with emitter.rarely(size(sizes.product(core.values())) > 32**2):
            code.call("ns_rest_workers", None)
    if node.failure:
        code.call("feclearexcept", I32, invalid)
    code.call(function, None, *arrays, data)
    if node.failure:
        emitter.raise_if(code.call("fetestexcept", I32, invalid) != 0, node.failure, node.source)


def _call_python(emitter: Emitter, node: ops.Callback) -> None:
    code, context, objects = emitter.code, emitter.context, emitter.program.objects
    code.call("ns_hold_gil", None, context)
    record = code.stack(record_bytes(max((x.ndim for x in node.inputs), default=0)))
    arguments = code.call("PyTuple_New", PTR, len(node.inputs))
    for k, x in enumerate(node.inputs):
        emitter.write_record(record, x)
        if x.type.is_scalar:
            boxed = cpython.box_scalar(code, objects, record, x.dtype, is_python=False)
        elif k in node.shares:
            boxed = cpython.box_array(
                code, objects, context, record, x, emitter.registers.size(tag(x)), is_result=False
            )
            code.call("ns_keep_array", None, context.offset(KEPT_ARRAYS), record, boxed)
        else:
            boxed = code.call(
                "ns_lend", PTR, record, x.ndim, objects.of(code, x.dtype), x.dtype.itemsize
            )
        code.call("PyTuple_SetItem", I32, arguments, k, boxed)
    function = objects.find(code, "callback", node.function, *(x.dtype for x in node.given))
    results = code.call("ns_call", PTR, function, arguments)
    with emitter.rarely(results == 0):
        context.store(runtime.PYTHON_ERROR, runtime.ERROR_OFFSET)
        code.ret(True)
    out_of_memory = code.variable(False, BOOL)
    for k, given in enumerate(node.given):
        _receive(emitter, code.call("PyTuple_GetItem", PTR, results, k), given, out_of_memory)
    code.call("Py_DecRef", None, results)
    emitter.fail_if(out_of_memory.get())


def _receive(emitter: Emitter, obj: Reg, given: Value, out_of_memory: Any) -> None:
    code = emitter.code
    if given.dtype == OBJECT:
        code.call("ns_keep", None, emitter.context.offset(KEPT_OBJECTS), obj)
        emitter.registers.define(given, obj)
        return
    data = obj.load(PTR, cpython.ARRAY_DATA)
    if given.type.is_scalar:
        emitter.registers.define(given, data.load(given.dtype))
        return
    size = emitter.registers.size(sizes.product(given.shape) * given.dtype.itemsize)
    block = code.call("ns_allocate", PTR, emitter.context, size)
    out_of_memory.set(out_of_memory.get() | (block == 0))
    with code.when(block != 0):
        code.call("memcpy", PTR, block, data, size)
    emitter.define_memory(given, block, block)
