"""Run a graph with a target's operations.

Where the target runs eagerly, branches and loops are Python's and every size is known. Where it
traces, they are its own: they carry the buffers that they write, and arrays have their capacity.
"""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from .. import ops
from ..errors import Failure, StagingError
from ..graph import (
    BOOL,
    INT,
    OBJECT,
    Computed,
    Constant,
    Graph,
    Node,
    Region,
    Size,
    Value,
    sizes,
    walk,
)
from ..ops.control import TRUE
from ..rewrite.aliasing import root
from .capacities import Capacities
from .memory import Buffer, Reference, Viewed
from .scalars import Scalars
from .target import Array, Failed, Inexpressible, Lengths, Report, Target, Tracer
from .views import Extents, Regrouping, Window, clamped, fit, masked

_MOVE_IT = "move it out of the exported function"
_RAISED = Failure(RuntimeError, "the function raised an exception here")
_TIED = Failure(StagingError, "the order of equal elements is NumPy's own", 'pass kind="stable"')


class Interpreter:
    def __init__(self, target: Target, capacities: Capacities) -> None:
        self.target, self.capacities = target, capacities
        self.tracer = target if isinstance(target, Tracer) else None
        self.values: dict[Value, Any] = {}  # thin arrays, references, lists and known indices
        self.scalars = Scalars(target, self.thin if self.tracer else self._number)

    def run(self, graph: Graph, inputs: Sequence[Any], outputs: Sequence[Value]) -> list[Array]:
        for param, obj in zip(graph.body.params, inputs, strict=True):
            if param.dtype != OBJECT:
                obj = self.target.array(obj, param.dtype)
                obj = self._held(param, obj)
            self.values[param] = obj
        try:
            self._nodes(graph.body)
        except Failed as failed:
            raise self._certain(failed) from None
        # Before the padding goes, since a run that has failed may have any sizes.
        arrays = [x for x in outputs if x.dtype != OBJECT]
        found = dict(zip(arrays, self.target.deliver(list(map(self.array, arrays)))))
        return [self._cropped(x, found[x]) if x in found else self.values[x] for x in outputs]

    def is_same(self, x: Value, argument: Value) -> bool:
        return self.values.get(x) is self.values[argument]

    def _certain(self, failed: Failed) -> BaseException:
        details = [x if isinstance(x, int) else self.target.concrete(x) for x in failed.details]
        return failed.report(*("?" if x is None else x for x in details))

    def _cropped(self, x: Value, contents: Array) -> Array:
        if not (extents := self._extents(x)).is_padded:
            return contents
        known = [n if isinstance(n, int) else self.target.concrete(n) for n in extents.used]
        if any(n is None for n in known):
            assert self.tracer
            try:
                return self.tracer.crop(contents, extents.used)
            except Inexpressible as error:
                raise self._refusal(x, error) from None
        return self.target.block(contents, (0,) * x.ndim, tuple(map(int, known)))  # type: ignore[arg-type]

    def _refusal(self, x: Value, error: Exception) -> StagingError:
        """The user's own errors travel as `Failed`, so any other is a limit of the target."""
        if isinstance(error, StagingError):
            return error
        if isinstance(error, Inexpressible):
            reason, hint = f"cannot express {error.args[0]}", error.args[1]
        else:
            detail = str(error).strip().partition("\n")[0][:200]
            reason = f"cannot run this operation ({type(error).__name__}: {detail})"
            hint = f"use another dtype, or {_MOVE_IT}"
        return StagingError(f"{self.target.name} {reason}", hint, getattr(x, "source", None))

    # Operands

    def _room(self, x: Value) -> Lengths:
        return self.capacities.shape(x) if self.tracer else self.scalars.sizes(x.shape)

    def _extents(self, x: Value) -> Extents:
        return Extents(self._room(x), self.scalars.sizes(x.shape))

    def thin(self, x: Value) -> Array:
        if isinstance(x, Constant):
            return self.target.array(x.data, x.dtype)
        if isinstance(x, Computed):
            evaluate = self.scalars.test if x.dtype == BOOL else self.scalars.size
            return self.target.array(evaluate(x.size), x.dtype)
        found = self.values[x]
        if type(found) is int:
            return self.target.array(found, x.dtype)
        return found.read() if x.type.is_reference or x.type.nesting else found

    def _number(self, x: Value) -> Any:
        return self.thin(x) if x.type.is_reference else self.values[x]

    def array(self, x: Value, like: Value | None = None) -> Array:
        return fit(self.target, self.thin(x), self._room(like or x), x.dtype)

    def _filled(self, x: Value, filler: Any, axes: Sequence[int] | None = None) -> Array:
        """With its padding set to a value that does no harm."""
        if not (extents := self._extents(x)).is_padded:
            return self.array(x)
        return masked(self.target, self.array(x), extents, self.target.array(filler, x.dtype), axes)

    def _held(self, x: Value, contents: Array | None = None) -> Any:
        """These contents as `x` has them, which for a reference or a list is in a new buffer."""
        if x.type.nesting and not self.tracer:
            return []
        if not (x.type.is_reference or x.type.nesting):
            return self.target.zeros(self._room(x), x.dtype) if contents is None else contents
        buffer = Buffer(self.target, self._room(x), x.dtype)
        if contents is not None:
            buffer.write(contents)
        return buffer

    def _passed(self, x: Value) -> Any:
        """As Python's control flow passes it on."""
        return self.values[x] if x in self.values else self.thin(x)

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
        target = self.target
        match node:
            case ops.Map():
                return self._map(node)
            case ops.View() | ops.Reshape():
                return self._through(node.base, self._view(node))
            case ops.Read(reference):
                return self.thin(reference)
            case ops.Load(array, index):
                return self._element(array, index, node)
            case ops.Arange():
                return target.arange(*self._room(node))
            case ops.Gather():
                return self._gather(node)
            case ops.Reduce():
                return self._reduce(node)
            case ops.ArgReduce(comparison, x, axis):
                worst = ops.identity("minimum" if comparison == "less" else "maximum", x.dtype)
                return target.argmax(
                    self._filled(x, worst.data, [axis]), axis, comparison == "less"
                )
            case ops.MatMul():
                return self._matmul(node)
            case ops.Foreign():
                return self._foreign(node)
            case ops.Routine(purpose="sort" | "argsort" | "stable argsort"):
                return self._sort(node)
            case ops.New() | ops.NewList() | ops.Undefined() if node.dtype != OBJECT:
                return self._held(node)
            case ops.Write(reference, contents):
                return self.values[reference].write(self.thin(contents))
            case ops.Store(reference, index, element):
                return self._part(reference, index, element).write(self.thin(element))
            case ops.Put(items, position, item) if self.tracer:
                return self._part(items, (position,), item).write(self.thin(item))
            case ops.Get(items, position) if self.tracer:
                return self._held(node, self._element(items, (position,), node))
            case ops.Put(items, position, item):
                k = self.scalars.size(position)
                self.values[items][k : k + 1] = [self._passed(item)]
                return None
            case ops.Get(items, position):
                return self.values[items][self.scalars.size(position)]
            case ops.Check(condition, failure, details):
                return self._check(self.scalars.test(condition), node, failure, details)
            case ops.Wrap(index, length, failure):
                wrapped, is_inside = _wrapped(index, length)
                self._check(self.scalars.test(is_inside), node, failure, node.details)
                return self.scalars.size(wrapped)
            case ops.Callback(raises=True):
                raise Failed(self._raiser(node), ())
            case ops.Cond():
                return self._cond(node)
            case ops.Loop():
                return self._traced_loop(node, self.tracer) if self.tracer else self._loop(node)
            case ops.Recursive():
                raise Inexpressible("recursion", "use a loop")
        raise Inexpressible("a call of Python or NumPy, as for output or a random draw", _MOVE_IT)

    def _view(self, node: ops.View | ops.Reshape) -> Window | Regrouping:
        if isinstance(node, ops.Reshape):
            return Regrouping(self._extents(node.base), self._extents(node), node.dtype)
        start, *steps = map(self.scalars.sizes, (node.start, *node.steps))
        return Window(self._shape(node.base), self._extents(node), start, tuple(steps), node.dtype)

    def _shape(self, x: Value) -> Lengths:
        return self.values[x].shape if isinstance(self.values.get(x), Reference) else self._room(x)

    def _through(self, base: Value, view: Window | Regrouping) -> Any:
        if base.type.is_reference:
            return Viewed(self.values[base], view)
        return view.read(self.target, self.array(base))

    def _window(self, x: Value, index: Sequence[Size], item: Value) -> Window:
        """`x[index]`. An item of a list brings its padding along."""
        shape, room = self._shape(x), self._room(item)
        start = (*self.scalars.sizes(index), *(0 for _ in room))
        room = tuple(map(min, room, shape[len(index) :]))
        steps = np.eye(len(shape), dtype=int)[len(index) :].tolist()
        return Window(shape, Extents(room, room), start, tuple(map(tuple, steps)), x.dtype)

    def _part(self, x: Value, index: Sequence[Size], item: Value) -> Reference:
        return Viewed(self.values[x], self._window(x, index, item))

    def _element(self, x: Value, index: Sequence[Size], item: Value) -> Array:
        whole = fit(self.target, self.thin(x), self._shape(x), x.dtype)
        if not self.tracer:
            return whole[self.scalars.sizes(index)]
        return self._window(x, index, item).read(self.target, whole)

    def _map(self, node: ops.Map) -> Array:
        target, extents = self.target, self._extents(node)
        operands = [fit(target, self.thin(x), extents.room, x.dtype, True) for x in node.inputs]
        if node.function == "cast":
            return target.cast(operands[0], node.dtype)
        if extents.is_padded and node.dtype.kind in "fc":
            # A NaN made in the padding would reach the target's own derivatives.
            ones = (target.array(1, x.dtype) for x in node.inputs)
            operands = [masked(target, x, extents, one) for x, one in zip(operands, ones)]
        return target.cast(_entry(target.functions, node.function)(*operands), node.dtype)

    def _gather(self, node: ops.Gather) -> Array:
        base, first = self.array(node.base), node.indices[0]
        if 0 in self._room(node.base):
            return self._held(node)
        indices = [self.array(x, first) for x in node.indices]
        if self._extents(first).is_padded:
            indices = [clamped(self.target, x, n) for x, n in zip(indices, base.shape)]
        return self.target.gather(base, indices)

    def _reduce(self, node: ops.Reduce) -> Array:
        start = ops.identity(node.function, node.dtype).data
        if 0 in self._room(node.x):
            return self.target.array(start, node.dtype)
        if not node.axes:
            return self.thin(node.x)
        fold = _entry(self.target.reductions, node.function, ".reduce")
        return self.target.cast(fold(self._filled(node.x, start, node.axes), node.axes), node.dtype)

    def _matmul(self, node: ops.MatMul) -> Array:
        a, b = self._filled(node.a, 0), self._filled(node.b, 0)
        b = fit(self.target, b, (*a.shape[:-2], a.shape[-1], b.shape[-1]), node.dtype)
        if node.dtype.kind in "fc":
            return self.target.matmul(a, b)
        product = self.target.matmul(self.target.cast(a, INT), self.target.cast(b, INT))
        return self.target.cast(product, node.dtype)

    def _foreign(self, node: ops.Foreign) -> Sequence[Array]:
        target, routine = self.target, _entry(self.target.routines, node.ufunc.__name__)
        if any(self._extents(x).is_padded for x in node.inputs):
            raise Inexpressible("this for a shape that depends on data", "use a fixed shape")
        operands = list(map(self.array, node.inputs))
        results = routine(*operands)
        results = list(results) if isinstance(results, tuple) else [results]
        if node.failure:  # which shows as numbers that are not finite, made from ones that are
            excused = target.apply("logical_not", self._are_finite(operands))
            holds = target.apply("logical_or", self._are_finite(results), excused)
            self._check(holds, node, node.failure, ())
        return results

    def _are_finite(self, arrays: Sequence[Array]) -> Array:
        apply, every = self.target.apply, self.target.reductions["logical_and"]
        tests = (apply("isfinite", apply("absolute", x)) for x in arrays)
        each = (every(x, tuple(range(len(x.shape)))) for x in tests)
        return functools.reduce(self.target.functions["logical_and"], each)

    def _sort(self, node: ops.Routine) -> Array:
        target, line = self.target, node.inputs[0]
        if line.dtype.kind == "c":
            raise Inexpressible("a sort of complex numbers", "sort by a real key")
        keys = contents = self.array(line)
        extents, rank = self._extents(line), target.zeros(self._room(line), INT)
        if line.dtype.kind == "f":
            is_nan = target.apply("isnan", keys)
            keys = target.apply("where", is_nan, target.array(0, line.dtype), keys)
            rank = target.cast(is_nan, INT)
        order = target.argsort(target.cast(keys, INT) if line.dtype == BOOL else keys)
        if line.dtype.kind == "f" or extents.is_padded:  # NaNs go last, and padding after them.
            rank = masked(target, rank, extents, target.array(2, INT))
            order = target.gather(order, [target.argsort(target.gather(rank, [order]))])
        in_order = target.gather(contents, [order])
        if node.purpose == "argsort":
            self._refuse_ties(node, in_order, extents)
        self.values[node.writes()[0]].write(in_order if node.purpose == "sort" else order)
        return target.array(0, node.dtype)

    def _refuse_ties(self, node: ops.Routine, line: Array, extents: Extents) -> None:
        """NumPy's default sort puts equal elements in an order that no other has."""
        target, ((room,), (used,)) = self.target, extents
        if room > 1:
            first, second = (target.block(line, (start,), (room - 1,)) for start in (0, 1))
            is_number = target.apply("equal", first, first)
            apart = target.apply("logical_and", target.apply("not_equal", first, second), is_number)
            apart = masked(target, apart, Extents((room - 1,), (used - 1,)), target.array(1, BOOL))
            self._check(target.reductions["logical_and"](apart, (0,)), node, _TIED, ())

    # Errors

    def _check(self, holds: Any, node: Node, failure: Failure, details: Sequence[Size]) -> None:
        report = functools.partial(failure.exception, node.source)
        holds = holds if self.tracer else bool(holds)
        if holds is False:
            raise Failed(report, self.scalars.sizes(details))
        if self.tracer and holds is not True:
            self.tracer.check(holds, report, self.scalars.sizes(details))

    def _raiser(self, node: ops.Callback) -> Report:
        """A message that shows values which are being traced cannot be made."""
        inputs = []
        for x in node.inputs:
            if x.dtype == OBJECT or isinstance(x, Constant):
                inputs.append(x.data[()] if isinstance(x, Constant) else self.values[x])
            elif (known := self.target.concrete(self.array(x))) is not None:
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
        return list(map(self._passed, region.results))

    def _loop(self, node: ops.Loop) -> list[Any]:
        state, start = list(map(self._passed, node.initial)), self.scalars.size(node.start)
        is_open = node.stop is None
        for i in itertools.count(start) if is_open else range(start, self.scalars.size(node.stop)):  # type: ignore[arg-type]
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
        before = [buffer.read() for buffer in buffers]

        def side(region: Region) -> Callable[[], list[Array]]:
            return lambda: self._trace(region, node.given, buffers, before)

        carried = self.tracer.cond(test, side(node.then), side(node.otherwise))
        return self._receive(node.given, buffers, carried)

    def _traced_loop(self, node: ops.Loop, tracer: Tracer) -> list[Any]:
        start = self.scalars.size(node.start)
        stop = None if node.stop is None else self.scalars.size(node.stop)
        if isinstance(start, int) and isinstance(stop, int) and stop <= start:
            return list(map(self._passed, node.initial))
        buffers, again = self._written(node), node.body.results[0]

        def body(index: Array, carried: list[Array]) -> tuple[Array, list[Array]]:
            state = map(self._held, node.state, carried)
            self.values.update(zip(node.body.params, (index, *state)))
            contents = carried[len(node.state) :]
            goes_on, *following = self._trace(node.body, [again, *node.state], buffers, contents)
            return goes_on, following

        initial = [*map(self.array, node.initial, node.state), *(x.read() for x in buffers)]
        carried = tracer.loop(start, stop, body, initial, may_break=again != TRUE)
        carried[: len(node.given)] = (
            fit(tracer, x, self._room(given), given.dtype) for x, given in zip(carried, node.given)
        )
        return self._receive(node.given, buffers, carried)

    def _written(self, node: Node) -> list[Buffer]:
        """The buffers from outside a branch or loop that it writes."""
        inside = list(walk([node]))
        own = {x for y in inside for x in (*y.outputs, *(p for r in y.regions for p in r.params))}
        roots = (root(x) for y in inside for x in y.writes())
        return list(dict.fromkeys(self.values[x].buffer for x in roots if x not in own))

    def _trace(
        self, region: Region, takers: Sequence[Value], buffers: list[Buffer], contents: list[Array]
    ) -> list[Array]:
        """A region's results as arrays, and then what it leaves in the buffers."""
        assert self.tracer
        self._receive((), buffers, contents)
        try:
            self._nodes(region)
            results = list(map(self.array, region.results, takers))
        except Failed as failed:
            self.tracer.check(self.target.array(False, BOOL), failed.report, failed.details)
            results = [self.target.zeros(self._room(x), x.dtype) for x in takers]
        return [*results, *(buffer.read() for buffer in buffers)]

    def _receive(
        self, given: Sequence[Value], buffers: list[Buffer], carried: list[Array]
    ) -> list[Any]:
        for buffer, contents in zip(buffers, carried[len(given) :], strict=True):
            buffer.write(contents)
        return list(map(self._held, given, carried))


@functools.lru_cache(256)  # An eager loop asks on every trip.
def _wrapped(index: Size, length: Size) -> tuple[Size, Size]:
    wrapped = index + length * sizes.less(index, 0)
    return wrapped, sizes.within(wrapped, length)


def _entry(table: Any, name: str, suffix: str = "") -> Callable[..., Any]:
    if name not in table:
        raise Inexpressible(f"`{name}{suffix}`", _MOVE_IT)
    return table[name]  # type: ignore[no-any-return]
