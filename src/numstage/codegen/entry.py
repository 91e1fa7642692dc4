"""The native way into one staging of a function: guards, unboxing, a variant, and boxing.

    result = entry(function, arguments, count, keywords)

It gives `DECLINED` if a guard fails. If all pass but no variant takes the call, it asks Python for
another variant and tries that.
"""

from __future__ import annotations

import ctypes
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from ..graph import INT, OBJECT, Argument, Graph, Param, Value, sizes
from ..graph.interface import (
    MISSING,
    Applied,
    Boxed,
    Guard,
    Input,
    Interface,
    Literally,
    Path,
    Recipe,
    make_tuple,
)
from ..rewrite import Aliases
from ..rewrite.aliasing import root
from . import cpython, runtime
from .cpython import (
    ALIGNED,
    C_CONTIGUOUS,
    F_CONTIGUOUS,
    OBJECT_TYPE,
    PY_EQUAL,
    SCALAR_VALUE,
    WRITEABLE,
)
from .dispatch import DECLINED, Chain
from .imports import Objects
from .llvm import BOOL, I32, I64, PTR, Module, Reg, where
from .machine import Library
from .records import (
    CALL_BYTES,
    CALL_OBJECTS,
    KEPT_OBJECTS,
    OTHER_SIZES,
    OVERLAPPING,
    OWNER,
    SHAPE,
    WORD,
    offsets,
)
from .registers import Registers

_ARGUMENT_COUNT = 1 << 40  # so that no release frees an argument


class Entry:
    """`extend(tried, example, overlaps)` must add to `variants`, unless they exceed `tried`."""

    def __init__(
        self,
        graph: Graph,
        interface: Interface,
        variants: Chain,
        extend: Callable[[int, dict[Value, int], bool], None],
    ) -> None:
        places = dict(zip(graph.body.params, offsets(graph.body.params)))
        symbols = {x: places[x] for x in graph.facts.example}

        def on_decline(tried: int, frame: int, overlaps: int) -> None:
            example = {
                x: ctypes.c_int64.from_address(frame + at).value for x, at in symbols.items()
            }
            extend(tried, example, bool(overlaps))

        writer = _Writer(graph, interface, variants)
        writer.write(on_decline, partial(_raise, variants))
        self._objects = writer.objects
        module = writer.code.module
        self._library = Library(
            module, cpython.library(), *runtime.libraries(module), optimise=False
        )

    @property
    def address(self) -> int:
        return self._library.addresses["entry"]


def _raise(variants: Chain, position: int, number: int, *details: int) -> None:
    if number == runtime.OUT_OF_MEMORY:
        raise MemoryError(f"unable to allocate {details[0]} bytes")
    failure, at = variants.items[position].failures[number - 1]
    raise failure.exception(at, *details)


class _Writer:
    def __init__(self, graph: Graph, interface: Interface, variants: Chain) -> None:
        self.graph, self.interface, self.variants = graph, interface, variants
        self.code = code = Module().function("entry", PTR, PTR, PTR, I64, PTR)
        self.objects, self.registers = Objects(), Registers(code, sizes.Prover())
        self.written = Aliases(graph).written(graph.body.nodes)
        params = graph.body.params
        places = offsets([*params, *graph.body.results])
        self.places, self.result_places = dict(zip(params, places)), places[len(params) :]
        self.frame, self.context = (
            code.stack(places[-1] + WORD * len(graph.body.results)),
            code.stack(CALL_BYTES),
        )
        self.found: dict[Path, Reg] = {}
        self.boxed: dict[int, Reg] = {}
        # The references that the call holds. Their number is known once all of it is written.
        self.start, self.held_count = code.block, 0
        self.held = Reg(code, "%held", PTR)
        self.result = code.variable(self.of(DECLINED))
        self.exit = code.new_block()
        code.block = self.first = code.new_block()

    def of(self, obj: Any) -> Reg:
        return self.objects.of(self.code, obj)

    def need(self, condition: Reg) -> None:
        self.code.leave(self.exit, ~condition)

    def hold(self, new_reference: Reg) -> Reg:
        self.held_count += 1
        return self.code.call(
            "ns_fetched", PTR, self.held.offset(self.held_count - 1, I64), new_reference
        )

    def write(self, on_decline: Callable[..., None], on_failure: Callable[..., None]) -> None:
        code, interface = self.code, self.interface
        count, keywords = code.parameters[2:]
        self.need(count == interface.count - len(interface.keywords))
        self.need(keywords != 0 if interface.keywords else keywords == 0)
        if interface.keywords:
            self.need(self._equals(keywords, interface.keywords))
        for step in interface.steps:
            self._guard(step) if isinstance(step, Guard) else self._unbox(step)
        for guard in self.graph.facts.guards:
            self.need(self.registers.condition(guard))
        self._run(on_decline, on_failure)
        with code.at(self.start):
            code.do(f"%held = alloca [{self.held_count} x ptr]")
            code.call("memset", PTR, self.held, code.constant(0, I32), WORD * self.held_count)
            code.jump(self.first)
        code.block = self.exit
        code.call("ns_drop", None, self.held, self.held_count)
        code.ret(self.result.get())

    # Guards and inputs

    def fetch(self, path: Path, borrow: bool = False) -> Reg:
        if path not in self.found:
            self.found[path] = self._fetch(path, borrow)
        return self.found[path]

    def _fetch(self, path: Path, borrow: bool) -> Reg:
        code = self.code
        if path.parent is None:
            return (
                self.of(path.key.obj)
                if path.step == "fixed"
                else code.parameters[1].load(PTR, WORD * path.key)
            )
        parent = self.fetch(path.parent)
        if path.step == "entry":
            item = code.call("PyDict_GetItem", PTR, parent, self.of(path.key))
            if borrow:
                return where(item == 0, self.of(MISSING), item)
            code.call("Py_IncRef", None, item)
            return self.hold(item)
        if path.step == "attribute":
            return self.hold(code.call("PyObject_GetAttr", PTR, parent, self.of(path.key)))
        if path.step == "item":
            return self.hold(code.call("PySequence_GetItem", PTR, parent, path.key))
        return self.hold(code.call("PyObject_CallOneArg", PTR, self.of(path.key), parent))

    def _equals(self, obj: Reg, expected: Any) -> Reg:
        operands = (obj, self.of(expected), self.code.constant(PY_EQUAL, I32))
        return self.code.call("PyObject_RichCompareBool", I32, *operands) == 1

    def _guard(self, guard: Guard) -> None:
        obj, expected = self.fetch(guard.path, borrow=guard.test == "is"), guard.expected
        match guard.test:
            case "is":
                self.need(obj == self.of(expected))
            case "type" | "equals":
                self.need(
                    obj.load(PTR, OBJECT_TYPE)
                    == self.of(expected if guard.test == "type" else type(expected))
                )
                if guard.test == "equals":
                    self.need(self._equals(obj, expected))
            case "length":
                self.need(self.code.call("PyObject_Size", I64, obj) == expected)
            case "same" | "other":
                self.need(
                    obj == self.fetch(expected)
                    if guard.test == "same"
                    else obj != self.fetch(expected)
                )

    def _unbox(self, step: Input) -> None:
        code, obj, param = self.code, self.fetch(step.path), step.param
        record = self.frame.offset(self.places[param])
        if isinstance(param, Argument):
            mask = ALIGNED | C_CONTIGUOUS | WRITEABLE * (param in self.written)
            flags = ALIGNED | C_CONTIGUOUS * param.is_contiguous | WRITEABLE * param.is_writeable
            if not param.is_contiguous:
                mask, flags = mask | F_CONTIGUOUS, flags | F_CONTIGUOUS * param.is_by_columns
            described = (self.of(param.dtype), param.dtype.itemsize, param.ndim)
            self.need(code.call("ns_unbox", BOOL, obj, record, *described, mask, flags & mask))
            owner = code.stack(runtime.HEADER_BYTES).offset(runtime.HEADER_BYTES)
            owner.store(_ARGUMENT_COUNT, runtime.COUNT_OFFSET)
            owner.store(obj, runtime.OBJECT_OFFSET)
            record.store(owner, OWNER)
            for axis, size in enumerate(step.sizes):
                self._pass(size, record.load(I64, SHAPE + WORD * axis))
        elif step.is_python and param.dtype == INT:
            overflow = code.stack(WORD)
            self._pass(param, code.call("PyLong_AsLongLongAndOverflow", I64, obj, overflow))
            self.need(overflow.load(I32) == 0)
        else:
            self._pass(param, obj if param.dtype == OBJECT else obj.load(param.dtype, SCALAR_VALUE))

    def _pass(self, param: Param, value: Reg) -> None:
        self.frame.store(value, self.places[param])
        self.registers.define(param, value)
        if isinstance(param.low, int) and isinstance(param.high, int):
            self.need((value >= param.low) & (value <= param.high))

    # The call

    def _call_python(self, function: Any, numbers: Sequence[Reg]) -> Reg:
        """Returns whether it raised."""
        result = self._apply(
            function, [self.code.call("PyLong_FromLongLong", PTR, n) for n in numbers]
        )
        self.code.call("Py_DecRef", None, result)
        return result == 0

    def _tuple(self, new_references: Sequence[Reg]) -> Reg:
        items = self.code.call("PyTuple_New", PTR, len(new_references))
        for k, item in enumerate(new_references):
            self.code.call("PyTuple_SetItem", I32, items, k, item)
        return items

    def _apply(self, function: Any, new_references: Sequence[Reg]) -> Reg:
        return self.code.call("ns_call", PTR, self.of(function), self._tuple(new_references))

    def _run(self, on_decline: Callable[..., None], on_failure: Callable[..., None]) -> None:
        code, context = self.code, self.context
        code.call("ns_enter", None, context)
        context.store(code.constant(0, I64, CALL_OBJECTS), KEPT_OBJECTS)
        self.result.set(0)
        link = code.variable(self.objects.address(code, self.variants.address))
        tried, overlaps, leave = code.variable(0), code.variable(0), code.new_block()
        with code.loop() as succeeded:
            with code.when(link.get().load(PTR) == 0):
                numbers = [tried.get(), self.frame.to(I64), overlaps.get()]
                code.leave(leave, self._call_python(on_decline, numbers))
            link.set(link.get().load(PTR))
            failed = code.call(link.get().load(PTR, WORD), BOOL, context, self.frame)
            code.call("ns_hold_gil", None, context)
            code.leave(succeeded, ~failed)
            error = [context.load(I64, runtime.ERROR_OFFSET + WORD * k) for k in range(3)]
            with code.when((error[0] != OTHER_SIZES) & (error[0] != OVERLAPPING)):
                with code.when(error[0] != runtime.PYTHON_ERROR):
                    self._call_python(on_failure, [tried.get(), *error])
                code.jump(leave)
            context.store(0, runtime.ERROR_OFFSET)
            tried.set(tried.get() + 1)
            overlaps.set(overlaps.get() | (error[0] == OVERLAPPING).to(I64))
        self.failed = leave
        if isinstance(self.interface.result, Applied):
            self._box_owners()
        result = self._box(self.interface.result)
        is_borrowed = isinstance(self.interface.result, Literally)
        self.result.set(self._new_reference(result) if is_borrowed else result)
        code.jump(leave)
        code.block = leave
        code.call("ns_drop", None, context.offset(KEPT_OBJECTS), CALL_OBJECTS)
        code.call("ns_leave", None, context)
        code.jump(self.exit)

    def _box_owners(self) -> None:
        """An array that is returned with a view of it must exist first, to be that view's base."""
        for k, x in enumerate(self.graph.body.results):
            if k in self.graph.array_results and x is root(x):
                self._box(Boxed(k, "array"))

    def _box(self, recipe: Recipe) -> Reg:
        """The object for a recipe. The call holds each part, so a failure leaks nothing."""
        key = (
            recipe.position if isinstance(recipe, Boxed) and recipe.kind == "array" else id(recipe)
        )
        if isinstance(recipe, Literally):
            self.boxed[key] = self.of(recipe.obj)
        elif key not in self.boxed:
            self.boxed[key] = self._make(recipe)
            self.code.leave(self.failed, self.boxed[key] == 0)
            if recipe is self.interface.result:
                return self.boxed[key]
            self.hold(self.boxed[key])
        return self.boxed[key]

    def _new_reference(self, obj: Reg) -> Reg:
        self.code.call("Py_IncRef", None, obj)
        return obj

    def _make(self, recipe: Recipe) -> Reg:
        if isinstance(recipe, Applied):
            parts = list(map(self._new_reference, [self._box(part) for part in recipe.parts]))
            return (
                self._tuple(parts)
                if recipe.function is make_tuple
                else self._apply(recipe.function, parts)
            )
        assert isinstance(recipe, Boxed)
        value = self.graph.body.results[recipe.position]
        record = self.frame.offset(self.result_places[recipe.position])
        if recipe.kind == "array":
            tag = self.frame.load(I64, self.result_places[-1] + WORD * recipe.position)
            return cpython.box_array(
                self.code, self.objects, self.context, record, value, tag, is_result=True
            )
        return cpython.box_scalar(
            self.code, self.objects, record, value.dtype, recipe.kind == "python"
        )
