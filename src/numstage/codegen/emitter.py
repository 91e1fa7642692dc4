"""A scheduled graph as LLVM: the state of one function, and the nodes that have no regions."""

from __future__ import annotations

import functools
import operator
from collections.abc import Hashable, Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property

import numpy as np

from .. import ops
from ..errors import Failure, Source
from ..graph import (
    INT,
    Constant,
    Graph,
    Node,
    Region,
    Size,
    Value,
    as_size,
    regions_in,
    sizes,
    values_in,
    walk,
)
from ..loops.kernels import shared_structures
from ..loops.lanes import may_pass_checks
from ..rewrite import Aliases
from ..rewrite.aliasing import c_strides, view_strides
from . import access, lists, math, runtime
from .alarms import alarm
from .imports import Objects
from .llvm import I64, PTR, U64, Block, Code, Module, Reg, where
from .math.casts import SMALL
from .ownership import Ownership
from .records import DATA, KEPT_OBJECTS, OWNER, SHAPE, WORD
from .registers import Memory, Registers
from .vectors import Vector


class Program:
    """What the functions of one variant share."""

    def __init__(self, graph: Graph) -> None:
        self.graph = graph
        self.failures: list[tuple[Failure, Source | None]] = []
        self.module, self.objects = Module(), Objects()
        self.aliases = Aliases(graph)
        self.ownership = Ownership(graph, self.aliases)
        self.recursive_names: dict[Value, str] = {}
        self.shared = shared_structures(graph, self.aliases)
        self.shared_names: dict[Hashable, str] = {}
        self.tables: dict[Constant, np.ndarray] = {}  # so that equal constants have one address

    @cached_property
    def used(self) -> frozenset[Value]:
        body = self.graph.body
        results = values_in(region.results for region in (body, *regions_in(body.nodes)))
        return results.union(*(x.uses for x in walk(body.nodes)))


class Emitter:
    def __init__(self, program: Program, code: Code) -> None:
        self.program, self.code, self.context = program, code, code.parameters[0]
        self.registers = Registers(code, program.graph.facts)
        self.memories: dict[Value, Memory] = {}
        self.vector: Vector | None = None
        self.null = code.constant(0, PTR)
        self._failed: Block | None = None

    # Operands

    def memory(self, x: Value) -> Memory:
        if isinstance(x, Constant):
            data = self.program.tables.setdefault(x, x.data)
            return Memory(self.null, self.program.objects.data(self.code, data), c_strides(x.shape))
        return self.memories[x]

    def define_memory(self, x: Value, owner: Reg, data: Reg, strides: Sequence[Reg] = ()) -> None:
        """Contiguous arrays need no strides."""
        named = tuple(map(self.registers.name, strides)) or c_strides(
            () if x.type.nesting else x.shape
        )
        self.memories[x] = Memory(owner, data, named, self.registers.depth)

    def has_own_strides(self, x: Value) -> bool:
        return not x.type.nesting and not self.program.aliases.is_contiguous(x)

    def write_record(self, at: Reg, x: Value) -> None:
        if x.type.is_scalar:
            at.store(self.registers.value(x))
            return
        memory = self.memory(x)
        at.store(memory.owner, OWNER)
        at.store(memory.data, DATA)
        for k, size in enumerate(() if x.type.nesting else (*x.shape, *memory.strides)):
            at.store(self.registers.size(size), SHAPE + k * WORD)

    def read_record(self, at: Reg, x: Value) -> None:
        if x.type.is_scalar:
            self.registers.define(x, at.load(x.dtype))
            return
        axes = range(x.ndim, 2 * x.ndim) if self.has_own_strides(x) else ()
        strides = [at.load(I64, SHAPE + k * WORD) for k in axes]
        self.define_memory(x, at.load(PTR, OWNER), at.load(PTR, DATA), strides)

    # Counts

    def retain(self, x: Value) -> None:
        self.code.call("ns_retain", None, self.memory(x).owner)

    def release(self, values: Sequence[Value]) -> None:
        for x in values:
            lists.release(self.code, self.context, self.memory(x).owner, x.type)

    def hand_over(
        self, values: Sequence[Value], receivers: Sequence[Value], dying: Sequence[Value]
    ) -> list[Value]:
        """Give a count to each receiver that needs one. Returns the dying that kept theirs."""
        left = list(dying)
        for x, receiver in zip(values, receivers):
            if receiver in self.program.ownership.owned:
                left.remove(x) if x in left else self.retain(x)
        return left

    # Failure

    def fail_if(self, failed: Reg) -> None:
        """Return, if a call has failed and left its reason in the context."""
        if self._failed is None:
            self._failed = self.code.new_block()
            with self.code.at(self._failed):
                self.code.ret(True)
        self.code.leave(self._failed, failed, rare=True)

    @contextmanager
    def rarely(self, condition: Reg) -> Iterator[None]:
        before = self.code.block
        with self.code.when(condition, rare=True), self.registers.scope(before, is_rare=True):
            yield

    def raise_if(
        self, failed: Reg, failure: Failure, at: Source | None, details: Sequence[Size] = ()
    ) -> None:
        if self.vector and self.vector.mask is not None:
            failed = failed & self.vector.mask
        self.program.failures.append((failure, at))
        with self.rarely(failed.any()):
            self.context.store(len(self.program.failures), runtime.ERROR_OFFSET)
            for k, detail in enumerate(map(self.registers.size, details), 1):
                if detail.lanes > 1:
                    detail = detail.lane(_first_set(failed.spread(detail.lanes)))
                self.context.store(detail, runtime.ERROR_OFFSET + k * WORD)
            if self.vector and (retry := self.vector.retry):
                retry.lanes.set(before := _first_set(failed.spread(self.vector.width)))
                self.code.leave(retry.start, before > 0)
            self.code.ret(True)

    # Nodes

    def nodes(self, region: Region) -> None:
        ownership = self.program.ownership
        self.release(ownership.unused.get(region, ()))
        waiting: list[ops.Check] = []
        for node in region.nodes:
            # In lanes, checks wait for as long as they can, and then share one branch.
            if self.vector and isinstance(node, ops.Check):
                waiting.append(node)
                continue
            if waiting and not may_pass_checks(node, self.program.graph.facts):
                self._check_lanes(waiting)
            dying = ownership.dying.get(node, [])
            if isinstance(node, ops.Control | ops.Gemm | ops.CallLoop):
                dying = self.compound(node, dying)
            else:
                self.simple(node)
            self.release(dying)
        if waiting:
            self._check_lanes(waiting)
        if count := ownership.objects[region]:
            self.code.call("ns_hold_gil", None, self.context)
            self.code.call("ns_forget", None, self.context.load(PTR, KEPT_OBJECTS), count)

    def _check_lanes(self, checks: list[ops.Check]) -> None:
        """Raise what the first lane to fail would."""
        assert self.vector
        width, mask = self.vector.width, self.vector.mask
        with self.rarely(alarm(self.registers, checks, mask)):
            failures = [~self.registers.condition(x.condition).spread(width) for x in checks]
            failed = functools.reduce(operator.or_, failures)
            first = _first_set(failed if mask is None else failed & mask)
            is_first = self.code.lane_numbers(width) == first
            for check, fails in zip(checks, failures):
                self.raise_if(fails & is_first, check.failure, check.source, check.details)
        checks.clear()

    def compound(self, node: Node, dying: list[Value]) -> list[Value]:
        """Emit a node that needs more than a few instructions. Returns what is left to release."""
        raise NotImplementedError

    def simple(self, node: Node) -> None:
        registers = self.registers
        match node:
            case ops.Map("cast", (x,)):
                # An index is small, and so much cheaper to convert than any int64.
                is_small = x.dtype == INT and sizes.fits(as_size(x), SMALL - 1)
                registers.define(node, math.cast(registers.value(x), node.dtype, is_small))
            case ops.Map(function, inputs):
                lanes = max(registers.value(x).lanes for x in inputs)
                operands = (registers.spread(x, lanes) for x in inputs)
                registers.define(node, math.apply(function, *operands))
            case ops.Load(array, index):
                memory, offset = self.locate(array, index)
                if vector := self._vector_for(array, offset):
                    registers.define(node, self._widest(vector, node).load(array, memory, offset))
                else:
                    place = registers.address(memory, offset, node.dtype)
                    registers.define(node, place.load(node.dtype))
            case ops.Store():
                self._store(node)
            case ops.Prefetch(array, index):
                memory, offset = self.locate(array, index)
                if vector := self._vector_for(array, offset):
                    places, _ = vector.places(array, memory, offset)
                    if isinstance(places, access.Consecutive):
                        access.prefetch(places.first)
            case ops.Check(condition, failure, details):
                self.raise_if(~registers.condition(condition), failure, node.source, details)
            case ops.Wrap():
                self._wrap(node)
            case ops.Routine(address, inputs):
                args = (
                    registers.value(x) if x.type.is_scalar else self.memory(x).data for x in inputs
                )
                routine = self.program.objects.address(self.code, address)
                registers.define(node, self.code.call(routine, node.dtype, *args))
            case ops.View():
                base = self.memory(node.base)
                data = registers.address(base, _offset(node.start, base), node.dtype)
                self.memories[node] = Memory(
                    base.owner, data, view_strides(node, base.strides), registers.depth
                )
            case ops.Reshape():
                self.memories[node] = self.memory(node.base)._replace(
                    strides=node.strides or c_strides(node.shape)
                )
            case ops.New():
                self._new(node)
            case ops.Undefined() if node.type.is_scalar:
                registers.define(node, self.code.constant(0, node.dtype))
            case ops.Undefined():
                self.define_memory(node, self.null, self.null)
            case ops.NewList():
                header = self.allocate(self.code.constant(lists.Header.end))
                for offset in range(0, lists.Header.end, WORD):
                    header.store(0, offset)
                self.define_memory(node, header, header)
            case ops.Put():
                self._put(node)
            case ops.Get():
                self.read_record(self._item(node.items, node.position), node)
                if not node.type.is_scalar:
                    self.retain(node)
            case _:
                raise AssertionError(f"{type(node).__name__} was not lowered")

    def locate(self, array: Value, index: ops.Index) -> tuple[Memory, Size]:
        memory = self.memory(array)
        return memory, _offset(index, memory)

    def _vector_for(self, array: Value, offset: Size) -> Vector | None:
        """The lanes, if they do not all have one element."""
        return self.vector if self.vector and self.vector.lanes.vary([array, offset]) else None

    def _store(self, node: ops.Store) -> None:
        target, elements = node.target, node.elements
        memory, offset = self.locate(target, node.index)
        vector, values = self._vector_for(target, offset), map(self.registers.value, elements)
        if vector and elements[1:] and (records := vector.strided(target, memory, offset)):
            records.store_all([x.spread(vector.width) for x in values], vector.mask)
            return
        for field, (x, value) in enumerate(zip(elements, values)):
            if not vector:
                self.registers.address(memory, offset + field, target.dtype).store(value)
            elif (wide := self._widest(vector, node)) is not vector and vector.mask is not None:
                value = where(vector.mask, value, wide.load(target, memory, offset + field))
                wide.store(target, memory, offset + field, value, is_choice=True)
            else:
                is_choice = isinstance(x, ops.Map) and x.function == "where"
                vector.store(target, memory, offset + field, value, is_choice)

    def _widest(self, vector: Vector, node: ops.Load | ops.Store) -> Vector:
        """With the lanes that a branch has left idle too, if their elements are there as well."""
        if vector.mask is vector.running or node.array in vector.lanes.varying:
            return vector
        is_there = not any(ops.unproved_axes(node, self.program.graph.facts))
        is_next = vector.lanes.step(self.locate(node.array, node.index)[1]) == 1
        return vector.replace(mask=vector.running) if is_there and is_next else vector

    def _wrap(self, node: ops.Wrap) -> None:
        index, length = map(self.registers.size, node.details)

        def wrapped() -> Reg:
            position = where(index < 0, index + length, index)
            self.raise_if(
                position.to(U64) >= length.to(U64), node.failure, node.source, node.details
            )
            return position

        if self.vector:
            self.registers.define(node, wrapped())
            return
        position = self.code.variable(index)
        with self.rarely(index.to(U64) >= length.to(U64)):
            position.set(wrapped())
        self.registers.define(node, position.get())

    def allocate(self, size: Reg) -> Reg:
        block = self.code.call("ns_allocate", PTR, self.context, size)
        self.fail_if(block == 0)
        return block

    def _new(self, node: ops.New) -> None:
        itemsize = node.dtype.itemsize * (self.vector.width if self.vector else 1)
        total = sizes.product(node.shape) * itemsize
        if node in self.program.ownership.on_stack:
            assert isinstance(total, int)
            self.define_memory(node, self.null, self.code.stack(total, align=32))
            return
        size = self.registers.size(total)
        if not sizes.fits(total):
            estimate = self.code.constant(itemsize, np.dtype(float))
            for extent in node.shape:
                estimate = estimate * self.registers.size(extent).to(estimate.dtype)
            size = where(estimate < 2.0**62, size, sizes.INT_MAX)
        block = self.allocate(size)
        self.define_memory(node, block, block)

    def _item(self, items: Value, position: Size) -> Reg:
        start = lists.Header(self.memory(items).data).items.get()
        return start.offset(
            self.registers.size(position) * lists.item_bytes(lists.item_type(items.type))
        )

    def _put(self, node: ops.Put) -> None:
        header, item = lists.Header(self.memory(node.items).data), lists.item_type(node.items.type)
        position = self.registers.size(node.position)
        if item.is_scalar:
            with self.rarely(position == header.capacity.get()):
                self.fail_if(lists.grow(self.code, self.context, header, item))
            place = self._item(node.items, node.position)
        else:
            self.retain(node.item)
            vacate = lists.vacater(self.code.module, item)
            place = self.code.call(vacate, PTR, self.context, header.address, position)
            self.fail_if(place == 0)
        self.write_record(place, node.item)


def _offset(index: ops.Index, memory: Memory) -> Size:
    return sum(i * stride for i, stride in zip(index, memory.strides))


def _first_set(mask: Reg) -> Reg:
    numbers = where(mask, mask.code.lane_numbers(mask.lanes), mask.lanes)
    return mask.code.call(f"llvm.vector.reduce.umin.v{mask.lanes}i64", I64, numbers)
