"""Regions that become functions of their own: loops on threads, twins, and recursion.

Such a function finds the values that it needs from outside in an environment on its maker's stack.
"""

from __future__ import annotations

import functools
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from .. import ops
from ..errors import Failure
from ..graph import Node, Value, walk
from ..loops.kernels import Structure
from . import runtime
from .emitter import Program
from .flow import FlowEmitter
from .llvm import BOOL, I64, PTR, Code, DType, Reg, intrinsic
from .records import WORD, offsets
from .registers import Memory

_CELL = 2 * WORD
_TICKS, _STACK_FLOOR = 0, WORD  # in the first cell of an environment


class FunctionEmitter(FlowEmitter):
    def __init__(self, program: Program, code: Code) -> None:
        super().__init__(program, code)
        # Stack that is in use only during a call serves every call of its size.
        self._scratch = functools.cache(lambda size, purpose="frame": code.stack(size))

    def compound(self, node: Node, dying: list[Value]) -> list[Value]:
        if isinstance(node, ops.Recursive):
            self._start_recursion(node)
        elif isinstance(node, ops.Recurse):
            self._recurse(node, node.target, self.registers.value(node.target))
        elif node in self.program.shared and not self.vector:
            self._call_shared(self.program.shared[node])
        else:
            return super().compound(node, dying)
        return dying

    def threaded(self, loop: ops.Loop, start: Reg, stop: Reg) -> None:
        task = _Outlined(self, "task", I64, I64)
        first, last = task.capture(start), task.capture(stop)
        # Chunks are whole vectors, so that only the last has a tail.
        low, high = (chunk * loop.lanes for chunk in task.code.parameters[2:])
        task.run(loop, first + low, first + intrinsic("smin", high, last - first), ())
        task.code.ret(False)
        count = (intrinsic("smax", stop - start, 0) + (loop.lanes - 1)) / loop.lanes
        arguments = (task.environment(), count, self.registers.size(loop.work or 0))
        self.fail_if(
            self.code.call(
                "ns_parallel", BOOL, self.context, self.code.symbol(task.code.name), *arguments
            )
        )

    def _start_recursion(self, node: ops.Recursive) -> None:
        callee = _Outlined(self, "recursive", PTR)
        self.program.recursive_names[node.itself] = callee.code.name
        callee.run_recursive(node)
        environment = callee.environment()
        # Python's limit on depth may have been raised beyond what the machine's stack holds.
        environment.store(environment.offset(-runtime.stack_bytes() // 2), _STACK_FLOOR)
        self._recurse(node, node.itself, environment)

    def _recurse(self, node: ops.Recursive | ops.Recurse, target: Value, environment: Reg) -> None:
        self._call(self.program.recursive_names[target], environment, node.inputs, node.given)

    def _call_shared(self, twin: Structure) -> None:
        names, owned = self.program.shared_names, self.program.ownership.owned
        key = twin.key, tuple(x in owned for node in walk([twin.node]) for x in node.outputs)
        if key not in names:
            callee = _Outlined(self, "shared", PTR)
            callee.run_shared(twin)
            names[key] = callee.code.name
        self._call(names[key], self._scratch(_CELL, "ticks"), twin.operands, twin.node.outputs)

    def _call(
        self, name: str, environment: Reg, inputs: Sequence[Value], outputs: Sequence[Value]
    ) -> None:
        places = offsets([*inputs, *outputs])
        frame = self._scratch(places[-1])
        for x, place in zip(inputs, places):
            self.write_record(frame.offset(place), x)
        environment.store(self.ticks.get(), _TICKS)
        self.fail_if(self.code.call(name, BOOL, self.context, environment, frame))
        self.ticks.set(environment.load(I64, _TICKS))
        for x, place in zip(outputs, places[len(inputs) :]):
            self.read_record(frame.offset(place), x)


class _Outlined(FunctionEmitter):
    """`failed = function(context, environment, *parameters)`"""

    def __init__(self, maker: FunctionEmitter, name: str, *parameters: DType) -> None:
        module = maker.program.module
        name += str(len(module.functions))
        super().__init__(
            maker.program, module.function(name, BOOL, PTR, PTR, *parameters, public=False)
        )
        self.maker = maker
        self.captured: list[Reg] = []
        self.registers.capture = lambda x: self.capture(maker.registers.value(x))

    def capture(self, reg: Reg) -> Reg:
        if reg.text[0] != "%":
            return Reg(self.code, reg.text, reg.dtype)
        self.captured.append(reg)
        with self.code.at(self.code.blocks[0]):
            return self.code.parameters[1].load(reg.dtype, _CELL * len(self.captured))

    def memory(self, x: Value) -> Memory:
        if x not in self.memories:
            theirs = self.maker.memory(x)
            self.memories[x] = Memory(
                self.capture(theirs.owner), self.capture(theirs.data), theirs.strides
            )
        return self.memories[x]

    def environment(self) -> Reg:
        """Have the maker lay out what this function, now complete, has asked for."""
        cells = self.maker.code.stack(_CELL * (1 + len(self.captured)))
        for k, reg in enumerate(self.captured, 1):
            cells.store(reg, _CELL * k)
        return cells

    @contextmanager
    def _called(self, inputs: Sequence[Value], results: Sequence[Value]) -> Iterator[None]:
        _, environment, frame = self.code.parameters
        self.ticks.set(environment.load(I64, _TICKS))
        places = offsets([*inputs, *results])
        for x, place in zip(inputs, places):
            self.read_record(frame.offset(place), x)
        yield
        for result, place in zip(results, places[len(inputs) :]):
            self.write_record(frame.offset(place), result)
        environment.store(self.ticks.get(), _TICKS)

    def run_shared(self, twin: Structure) -> None:
        with self._called(twin.operands, twin.node.outputs):
            FlowEmitter.compound(self, twin.node, [])
        self.code.ret(False)

    def run_recursive(self, node: ops.Recursive) -> None:
        _, environment, frame = self.code.parameters
        body, too_deep = node.body, Failure(RecursionError, "maximum recursion depth exceeded")
        self.raise_if(frame < environment.load(PTR, _STACK_FLOOR), too_deep, node.source)
        self.registers.define(node.itself, environment)
        with self._called(body.params[1:], body.results):
            self.charge(len(body.nodes) + 20)
            self.nodes(body)
        dying = self.program.ownership.dying.get(body, [])
        self.release(self.hand_over(body.results, node.given, dying))
        self.code.ret(False)
