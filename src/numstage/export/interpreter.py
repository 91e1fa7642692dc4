"""Run a graph with a target's operations.

Where the target runs eagerly, branches and loops are Python's and every size is known. Where it
traces, they are its own: they carry the buffers that they write, and arrays have their capacity.
"""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable, Sequence
from typing import Any

from .. import ops
from ..errors import Failure, StagingError
from ..graph import BOOL, OBJECT, Constant, Graph, Node, Region, Size, Value, sizes, walk
from ..ops.control import TRUE
from ..rewrite.aliasing import root
from . import operations
from .capacities import Capacities
from .frame import Frame
from .heaps import Family, is_made
from .memory import Buffer
from .routines import Call
from .target import MOVE_IT, Array, Failed, Inexpressible, Report, Target, Tracer

_RAISED = Failure(RuntimeError, "the function raised an exception here")


class Interpreter:
    def __init__(self, target: Target, capacities: Capacities, families: Sequence[Family]) -> None:
        self.frame = frame = Frame(target, capacities, families)
        self.target, self.tracer = target, frame.tracer
        self.values, self.scalars = frame.values, frame.scalars

    def run(self, graph: Graph, inputs: Sequence[Any], outputs: Sequence[Value]) -> list[Array]:
        for param, obj in zip(graph.body.params, inputs, strict=True):
            if param.dtype != OBJECT:
                obj = self.target.array(obj, param.dtype)
                obj = self.frame.new(param, obj)
            self.values[param] = obj
        try:
            self._nodes(graph.body)
        except Failed as failed:
            raise self._certain(failed) from None
        # Before the padding goes, since a run that has failed may have any sizes.
        arrays = [x for x in outputs if x.dtype != OBJECT]
        found = dict(zip(arrays, self.target.deliver(list(map(self.frame.array, arrays)))))
        return [self._cropped(x, found[x]) if x in found else self.values[x] for x in outputs]

    def _certain(self, failed: Failed) -> BaseException:
        details = [x if isinstance(x, int) else self.target.concrete(x) for x in failed.details]
        return failed.report(*("?" if x is None else x for x in details))

    def _cropped(self, x: Value, contents: Array) -> Array:
        if not (extents := self.frame.extents(x)).is_padded:
            return contents
        known: list[Any] = [
            n if isinstance(n, int) else self.target.concrete(n) for n in extents.used
        ]
        if any(n is None for n in known):
            assert self.tracer
            try:
                return self.tracer.crop(contents, extents.used)
            except Inexpressible as error:
                raise self._refusal(x, error) from None
        return self.target.block(contents, (0,) * x.ndim, tuple(map(int, known)))

    def _refusal(self, x: Value, error: Exception) -> StagingError:
        """The user's own errors travel as `Failed`, so any other is a limit of the target."""
        if isinstance(error, StagingError):
            return error
        if isinstance(error, Inexpressible):
            reason, hint = f"cannot express {error.args[0]}", error.args[1]
        else:
            detail = str(error).strip().partition("\n")[0][:200]
            reason = f"cannot run this operation ({type(error).__name__}: {detail})"
            hint = f"use another dtype, or {MOVE_IT}"
        return StagingError(f"{self.target.name} {reason}", hint, getattr(x, "source", None))

    # Nodes

    def _nodes(self, region: Region) -> None:
        for node in region.nodes:
            try:
                result = self._node(node)
            except Exception as error:
                raise self._refusal(node, error) from None
            if isinstance(node, ops.Control):
                self.values.update(zip(node.given, result, strict=True))
            else:
                self.values[node] = result

    def _node(self, node: Node) -> Any:
        target, frame = self.target, self.frame
        match node:
            case ops.Map():
                return operations.elementwise(frame, node)
            case ops.View() | ops.Reshape():
                return operations.through(frame, node.base, operations.view_of(frame, node))
            case ops.Stop(x):
                return target.stop_gradient(frame.thin(x))
            case ops.Read(reference):
                return frame.thin(reference)
            case ops.Load(array, index):
                return operations.element(frame, array, index, node)
            case ops.Arange():
                return target.arange(*frame.room(node))
            case ops.Gather():
                return operations.gather(frame, node)
            case ops.Reduce():
                return operations.reduce(frame, node)
            case ops.ArgReduce():
                return operations.arg_reduce(frame, node)
            case ops.MatMul():
                return operations.matmul(frame, node)
            case Call():
                return operations.call(frame, node)
            case ops.Routine(purpose="sort" | "argsort" | "stable argsort"):
                return operations.sort(frame, node)
            case ops.New() | ops.NewList() if node.dtype != OBJECT:
                return frame.new(node)
            case ops.Undefined() if node.dtype != OBJECT:
                return frame.held(node)
            case ops.Write(reference, contents):
                return self.values[reference].write(frame.thin(contents))
            case ops.Store(reference, index, element):
                return operations.part(frame, reference, index, element).write(frame.thin(element))
            case ops.Put() if self.tracer:
                return operations.put(frame, node)
            case ops.Get(items, position) if self.tracer:
                return frame.held(node, operations.element(frame, items, (position,), node))
            case ops.Put(items, position, item):
                k = self.scalars.size(position)
                self.values[items][k : k + 1] = [frame.passed(item)]
                return None
            case ops.Get(items, position):
                return self.values[items][self.scalars.size(position)]
            case ops.Check(condition, failure, details):
                return frame.check(self.scalars.test(condition), node, failure, details)
            case ops.Wrap(index, length, failure):
                wrapped, is_inside = _wrapped(index, length)
                frame.check(self.scalars.test(is_inside), node, failure, node.details)
                return self.scalars.size(wrapped)
            case ops.Callback(raises=True):
                raise Failed(self._raiser(node), ())
            case ops.Callback(asks_layout=True):
                what = "a write whose effect depends on how overlapping arrays lie in memory"
                raise Inexpressible(what, "copy the array that is assigned or reshaped")
            case ops.Callback(function) if _is_named(function):
                raise Inexpressible(
                    f"`{function.__name__}`, which runs in the interpreter", MOVE_IT
                )
            case ops.Cond():
                return self._cond(node)
            case ops.Loop():
                return self._traced_loop(node, self.tracer) if self.tracer else self._loop(node)
            case ops.Foreign(ufunc):
                raise Inexpressible(f"`{ufunc.__name__}`", MOVE_IT)
            case ops.Recursive():
                raise Inexpressible("recursion", "use a loop")
        raise Inexpressible("a call of Python or NumPy, as for output or a random draw", MOVE_IT)

    def _raiser(self, node: ops.Callback) -> Report:
        """A message that shows values which are being traced cannot be made."""
        inputs = []
        for x in node.inputs:
            if x.dtype == OBJECT or isinstance(x, Constant):
                inputs.append(x.data[()] if isinstance(x, Constant) else self.values[x])
            elif (known := self.target.concrete(self.frame.array(x))) is not None:
                inputs.append(known[()] if x.type.is_scalar else known)
            else:
                return functools.partial(_RAISED.exception, node.source)

        def report() -> BaseException:
            try:
                node.function(*inputs)
            except BaseException as error:
                return error
            raise AssertionError("a callback that always raises has returned")

        return report

    # Control flow

    def _region(self, region: Region, *args: Any) -> list[Any]:
        self.values.update(zip(region.params, args, strict=True))
        self._nodes(region)
        return list(map(self.frame.passed, region.results))

    def _loop(self, node: ops.Loop) -> list[Any]:
        state, start = list(map(self.frame.passed, node.initial)), self.scalars.size(node.start)
        stop = None if node.stop is None else self.scalars.size(node.stop)
        for i in itertools.count(start) if stop is None else range(start, stop):
            again, *state = self._region(node.body, i, *state)
            if not again:
                break
        return state

    def _cond(self, node: ops.Cond) -> list[Any]:
        test = self.scalars.test(node.test)
        if isinstance(test, bool):
            return self._region(node.then if test else node.otherwise)
        assert self.tracer
        buffers = self._written(node)
        before = {buffer: buffer.read() for buffer in buffers}

        def side(region: Region) -> Callable[[], list[Array]]:
            return lambda: self._trace(region, [], node.given, before)

        carried = self.tracer.cond(test, side(node.then), side(node.otherwise))
        return self._receive(node.given, buffers, carried)

    def _traced_loop(self, node: ops.Loop, tracer: Tracer) -> list[Any]:
        start = self.scalars.size(node.start)
        stop = None if node.stop is None else self.scalars.size(node.stop)
        if isinstance(start, int) and isinstance(stop, int) and stop <= start:
            return list(map(self.frame.passed, node.initial))
        buffers, again = self._written(node), node.body.results[0]

        def body(index: Array, carried: list[Array]) -> tuple[Array, list[Array]]:
            args = [index, *map(self.frame.held, node.state, carried)]
            contents = dict(zip(buffers, carried[len(node.state) :]))
            goes_on, *following = self._trace(node.body, args, [again, *node.state], contents)
            return goes_on, following

        initial = [*self._carried(node.initial, node.state), *(x.read() for x in buffers)]
        most = self.frame.capacities.most_trips(node)
        carried = tracer.loop(start, stop, body, initial, again != TRUE, most)
        return self._receive(node.given, buffers, carried)

    def _carried(self, values: Sequence[Value], takers: Sequence[Value]) -> list[Array]:
        return [self.frame.carried(x, self.frame.room(to)) for x, to in zip(values, takers)]

    def _written(self, node: Node) -> list[Buffer]:
        """The buffers from outside a branch or loop that it writes."""
        inside = list(walk([node]))
        own = {x for y in inside for x in (*y.outputs, *(p for r in y.regions for p in r.params))}
        buffers: list[Buffer] = []
        for x in (*filter(is_made, inside), *(root(x) for y in inside for x in y.writes())):
            if heap := self.frame.heaps.get(x):
                buffers += heap.contents, heap.top
            elif x not in own:
                buffers.append(self.values[x].buffer)
        return list(dict.fromkeys(buffers))

    def _trace(
        self, region: Region, args: list[Any], takers: Sequence[Value], buffers: dict[Buffer, Array]
    ) -> list[Array]:
        """A region's results as arrays, and then what it leaves in the buffers."""
        assert self.tracer
        before, count = {buffer: buffer.read() for buffer in buffers}, len(self.values)
        self.values.update(zip(region.params, args, strict=True))
        _fill(buffers)
        try:
            self._nodes(region)
            results = self._carried(region.results, takers)
        except Failed as failed:
            self.tracer.check(self.target.array(False, BOOL), failed.report, failed.details)
            frame = self.frame
            results = [self.target.zeros(frame.room(x), frame.carried_dtype(x)) for x in takers]
        results += (buffer.read() for buffer in buffers)
        # Nothing traced in the region may outlive it.
        _fill(before)
        while len(self.values) > count:
            self.values.popitem()
        return results

    def _receive(
        self, given: Sequence[Value], buffers: list[Buffer], carried: list[Array]
    ) -> list[Any]:
        _fill(dict(zip(buffers, carried[len(given) :], strict=True)))
        return list(map(self.frame.held, given, carried))


def _is_named(function: Callable[..., Any]) -> bool:
    """Whether a callback has the name of what the user called, and not that of a step of ours."""
    name = getattr(function, "__name__", "effect")
    return name[0].isalpha() and name not in ("effect", "callback", "lease")


def _fill(buffers: dict[Buffer, Array]) -> None:
    for buffer, contents in buffers.items():
        buffer.write(contents)


@functools.lru_cache(256)  # An eager loop asks on every trip.
def _wrapped(index: Size, length: Size) -> tuple[Size, Size]:
    wrapped = index + length * sizes.less(index, 0)
    return wrapped, sizes.within(wrapped, length)
