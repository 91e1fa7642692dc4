"""Branches and loops: plain, or in vector lanes under masks."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, nullcontext

import numpy as np

from .. import ops
from ..graph import Node, Region, Size, Value, as_size, free_values, sizes, values_in
from ..loops import sums
from ..loops.brevity import is_brief
from ..loops.lanes import Lanes, must_retry
from . import math, routines, runtime
from .emitter import Emitter, Program
from .llvm import BOOL, I32, Code, Reg, Variable, intrinsic, where
from .tails import Tail, tail_of
from .vectors import Retry, Vector

_LIGHT = 32  # operations


class Passage:
    """The variables through which a value enters a trip, or leaves a loop or a branch."""

    def __init__(self, emitter: Emitter, like: Value, lanes: int = 1) -> None:
        self.emitter, code = emitter, emitter.code
        self.is_scalar = like.type.is_scalar
        if self.is_scalar:
            blanks = [code.constant(0, like.dtype, lanes)]
        else:
            blanks = [emitter.null] * 2 + [code.constant(0)] * (
                like.ndim * emitter.has_own_strides(like)
            )
        self.variables = [Variable(blank) for blank in blanks]

    def contents_of(self, x: Value) -> list[Reg]:
        if self.is_scalar:
            return [self.emitter.registers.value(x)]
        memory = self.emitter.memory(x)
        strides = memory.strides[: len(self.variables) - 2]
        return [memory.owner, memory.data, *map(self.emitter.registers.size, strides)]

    def put(self, x: Value, mask: Reg | None = None) -> None:
        for variable, reg in zip(self.variables, self.contents_of(x)):
            variable.set(reg if mask is None else where(mask, reg, variable.get()))

    def define(self, x: Value) -> None:
        first, *rest = (variable.get() for variable in self.variables)
        if self.is_scalar:
            self.emitter.registers.define(x, first)
        else:
            self.emitter.define_memory(x, first, rest[0], rest[1:])


class FlowEmitter(Emitter):
    def __init__(self, program: Program, code: Code) -> None:
        super().__init__(program, code)
        self.ticks = code.variable(runtime.POLL_WORK)  # the work left before the next poll
        self.loop_depth = 0

    def compound(self, node: Node, dying: list[Value]) -> list[Value]:
        if isinstance(node, ops.Cond):
            self._cond(node)
        elif isinstance(node, ops.Loop):
            return self._any_loop(node, dying)
        else:
            if isinstance(node, ops.Gemm | ops.CallLoop):
                self.charge(sum(sizes.product(x.shape) for x in node.reads()))
            routines.call(self, node)
        return dying

    def _passages(self, values: Sequence[Value]) -> list[Passage]:
        vector = self.vector
        return [
            Passage(self, x, vector.width if vector and x in vector.lanes.varying else 1)
            for x in values
        ]

    def _yield(
        self,
        region: Region,
        values: Sequence[Value],
        receivers: Sequence[Value],
        passages: Sequence[Passage],
    ) -> None:
        for passage, x in zip(passages, values):
            passage.put(x)
        self.release(
            self.hand_over(values, receivers, self.program.ownership.dying.get(region, []))
        )

    @contextmanager
    def _masked(self, **masks: Reg) -> Iterator[None]:
        outer = self.vector
        assert outer
        self.vector = outer.replace(**masks)
        yield
        self.vector = outer

    def _among_active(self, test: Reg) -> Reg:
        assert self.vector
        test = test.spread(self.vector.width)
        return test if self.vector.mask is None else test & self.vector.mask

    # Polling

    def charge(self, work: Size) -> None:
        """Count work that is about to be done. Inside a loop the poll waits for the next trip."""
        self.ticks.set(self.ticks.get() - self.registers.size(work))
        if not self.loop_depth:
            self.poll()

    def poll(self, passages: Sequence[Passage] = ()) -> None:
        left = self.ticks.get()
        with self.rarely(left < 0), ExitStack() as stack:
            for variable in (x for passage in passages for x in passage.variables):
                if variable.lanes > 1 or variable.dtype.kind in "fc":
                    stack.enter_context(variable.parked())
            self.fail_if(self.code.call("ns_poll", BOOL, self.context, runtime.POLL_WORK - left))
            self.ticks.set(runtime.POLL_WORK)

    # Branches

    def _cond(self, node: ops.Cond) -> None:
        code, test = self.code, self.registers.condition(node.test)
        passages = self._passages(node.given)
        if self.vector and self.vector.lanes.diverges(node):
            for side, holds in zip(node.regions, (test, ~test)):
                mask, before = self._among_active(holds), code.block
                with ExitStack() as stack:
                    if not _is_light(side) or side not in node.usual_regions:
                        stack.enter_context(code.when(mask.any()))
                        stack.enter_context(self.registers.scope(before))
                    with self._masked(mask=mask):
                        self.nodes(side)
                    for passage, x in zip(passages, side.results):
                        passage.put(x, None if side is node.then else holds)
        else:
            before, blocks = code.block, (code.new_block(), code.new_block())
            after = code.new_block()
            code.branch(~test, *blocks[::-1], rare=node.is_likely)
            for side, code.block in zip(node.regions, blocks):
                with self.registers.scope(before):
                    self.nodes(side)
                    self._yield(side, side.results, node.given, passages)
                code.jump(after)
            code.block = after
        for passage, given in zip(passages, node.given):
            passage.define(given)

    # Loops

    def _any_loop(self, loop: ops.Loop, dying: list[Value]) -> list[Value]:
        start = self.registers.size(loop.start)
        stop = None if loop.stop is None else self.registers.size(loop.stop)
        if stop is not None and not (self.vector or sizes.fits(loop.trips or 0)):
            stop = intrinsic("smax", start, stop)  # Otherwise an empty range may seem long.
        if stop is not None and not loop.is_library and (loop.lanes > 1 or loop.work is not None):
            # Or a vast one empty. Only an error ends that, long before this many trips.
            stop = start + intrinsic("umin", intrinsic("smax", start, stop) - start, 2**62)
        if loop.work is not None:
            assert stop is not None
            self.charge(loop.work)
            self.threaded(loop, start, stop)
            return dying
        diverges = self.vector and self.vector.lanes.diverges(loop)
        if (
            loop.stop is not None
            and is_brief(loop)
            and not (diverges or isinstance(loop.trips, int))
        ):
            trips = sizes.maximum(loop.stop - loop.start, 0)
            if loop.trips is None and not sizes.fits(trips * len(loop.body.nodes)):
                trips = sizes.minimum(trips, runtime.POLL_WORK)  # It counts on its `break`.
            self.charge(trips * len(loop.body.nodes))
        passages = self._passages(loop.state)
        for passage, x in zip(passages, loop.initial):
            passage.put(x)
        movable = [x for x in dying if self._only_starts(loop, x)]
        left = self.hand_over(loop.initial, loop.state, movable)
        self.run(loop, start, stop, passages)
        for passage, given in zip(passages, loop.given):
            passage.define(given)
        return [x for x in dying if x not in movable] + left

    def _only_starts(self, loop: ops.Loop, x: Value) -> bool:
        """Whether a loop needs `x` only as the first value of counted state, even through views."""
        owned, origins = self.program.ownership.owned, self.program.aliases.origins
        starts = list(zip(loop.initial, loop.state))
        lent = {first for first, state in starts if state not in owned}
        lent |= values_in(loop.following).union(*map(free_values, loop.body.nodes))
        outside = (y for y in lent & free_values(loop) if not y.type.is_scalar)
        borrowers = (y for y in outside if y is x or y not in owned)
        return x in loop.initial and all(origins(x).isdisjoint(origins(y)) for y in borrowers)

    def run(
        self, loop: ops.Loop, start: Reg, stop: Reg | None, passages: Sequence[Passage]
    ) -> None:
        self.loop_depth += 1
        if loop.lanes > 1:
            assert stop is not None
            self._in_lanes(loop, start, stop, passages)
        elif self.vector and self.vector.lanes.diverges(loop):
            self._diverging(loop, start, stop, passages)
        else:
            self._plain(loop, start, stop, passages)
        self.loop_depth -= 1

    def _trip(
        self, loop: ops.Loop, index: Reg, passages: Sequence[Passage], mask: Reg | None = None
    ) -> Reg:
        if not is_brief(loop):  # At the end it would stand between a `break` and its exit.
            self.charge(len(loop.body.nodes) + 8)
            self.poll(passages)
        self.registers.define(loop.index, index)
        for passage, state in zip(passages, loop.state):
            passage.define(state)
        self.nodes(loop.body)
        again = self.registers.value(loop.body.results[0])
        if mask is None:
            self._yield(loop.body, loop.following, loop.state, passages)
        else:
            # An idle lane may go on with nonsense in the state that nothing reads afterwards.
            for passage, x, given in zip(passages, loop.following, loop.given):
                passage.put(x, mask if given in self.program.used else None)
        return again

    def _plain(
        self, loop: ops.Loop, start: Reg, stop: Reg | None, passages: Sequence[Passage]
    ) -> None:
        code, before = self.code, self.code.block
        counter, body, after = code.variable(start), code.new_block(), code.new_block()
        if stop is None:
            code.jump(body)
        else:
            code.branch(start < stop, body, after)
        code.block = body
        with self.registers.scope(before):
            index = counter.get()
            again = self._trip(loop, index, passages)
            if stop is not None and loop.trips is None:
                code.leave(after, ~again)
            counter.set(following := index + 1)
            if stop is not None:
                again = following < stop
            code.branch(again, body, after)
        code.block = after

    def _diverging(
        self, loop: ops.Loop, start: Reg, stop: Reg | None, passages: Sequence[Passage]
    ) -> None:
        """Each lane stops in its own time, and keeps its state from then on."""
        assert self.vector
        code, before = self.code, self.code.block
        entering = self._among_active(code.constant(True, BOOL) if stop is None else start < stop)
        # Between blocks, LLVM would pack and unpack a vector of booleans on every trip.
        wide = np.dtype(np.int64 if self.vector.width <= 8 else np.int32)
        active, counter = code.variable(-entering.to(wide)), code.variable(start)
        body, after = code.new_block(), code.new_block()
        code.branch(entering.any(), body, after)
        code.block = body
        mask, index = active.get() < 0, counter.get()
        with self.registers.scope(before), self._masked(running=mask, mask=mask):
            going = self._trip(loop, index, passages, None if _stays_stopped(loop) else mask)
            counter.set(following := index + 1)
            going = going if stop is None else going & (following < stop)
            active.set(left := active.get() & -going.to(wide))
            code.branch((left < 0).any(), body, after)
        code.block = after

    def _in_lanes(self, loop: ops.Loop, start: Reg, stop: Reg, totals: Sequence[Passage]) -> None:
        code, lanes, width = self.code, Lanes(loop), loop.lanes
        retries = must_retry(loop, self.program.graph.facts)
        tail = Tail.FOLDED_IN if retries else tail_of(loop, lanes, self.program.aliases)
        if tail is Tail.SCALAR and not loop.reads_ahead:
            width = max(width // 2, 2)  # It halves the scalar tail.
        functions = list(map(sums.function_of, loop.folds))
        partial = [Passage(self, x, width) for x in loop.state]
        for passage, function, x in zip(partial, functions, loop.state):
            passage.put(ops.identity(function, x.dtype))

        def sweep(
            low: Reg,
            high: Reg,
            place: Callable[[Reg], Reg] | None = None,
            masked: bool = False,
            width: int = width,
        ) -> None:
            before, is_far = code.block, sums.may_start_far_out(loop)
            begin, end = (code.constant(0), high - low) if is_far else (low, high)
            with code.count(begin, end, width) as counter, self.registers.scope(before):
                first = low + counter if is_far else counter
                first = place(first) if place else first
                index = first + code.lane_numbers(width)
                mask = _first_lanes(stop - first, width, lanes) if masked else None
                vector = Vector(
                    lanes, width, self.registers, self.registers.name(first), mask, mask
                )
                with self._retrying(vector) if retries else nullcontext(vector) as self.vector:
                    self._trip(loop, index, partial, self.vector.mask)
                self.vector = None

        if tail is Tail.NONE:
            sweep(start, stop)
        elif tail is Tail.FOLDED_IN:
            sweep(start, stop, masked=True)
        elif tail is Tail.STEPS_BACK:
            is_long = stop - start >= width
            sweep(start, where(is_long, stop, start), lambda i: intrinsic("smin", i, stop - width))
            if sizes.interval(loop.trips or 0)[0] < width or loop.work is not None:
                self._plain(loop, start, where(is_long, start, stop), totals)
        else:
            middle = stop - intrinsic("smax", stop - start, 0) % width
            sweep(start, middle)
            if tail is Tail.MASKED:
                # Half a vector is half the code, but would double the trips of an inner loop.
                narrow = width if partial or lanes.has_loop else max(width // 2, 2)
                sweep(middle, stop, masked=True, width=narrow)
            else:
                self._plain(loop, middle, stop, totals)
        for total, passage, function in zip(totals, partial, functions):
            (variable,) = total.variables
            variable.set(
                math.apply(function, variable.get(), _folded(function, passage.variables[0].get()))
            )

    @contextmanager
    def _retrying(self, vector: Vector) -> Iterator[Vector]:
        """The error of the last attempt that fails is that of the first lane to fail."""
        code, width = self.code, vector.width
        retry = Retry(code.new_block(), code.variable(width))
        code.jump(retry.start)
        code.block = retry.start
        assert vector.mask is not None
        mask = vector.mask & (code.lane_numbers(width) < retry.lanes.get())
        yield vector.replace(running=mask, mask=mask, retry=retry)
        self.fail_if(retry.lanes.get() < width)

    def threaded(self, loop: ops.Loop, start: Reg, stop: Reg) -> None:
        raise NotImplementedError


def _first_lanes(count: Reg, width: int, lanes: Lanes) -> Reg:
    """A mask is cheapest if it comes from integers as wide as the elements that it picks."""
    if lanes.width() <= sums.VECTOR_BYTES // 8:
        return count.code.lane_numbers(width) < count
    return count.code.lane_numbers(width, I32) < intrinsic("smin", count, width).to(I32)


def _stays_stopped(loop: ops.Loop) -> bool:
    """Whether a `while` leaves its state alone once its test fails, and so fails it ever after."""
    *tests, branch = loop.body.nodes or [loop]
    return (
        isinstance(branch, ops.Cond)
        and loop.stop is None
        and branch.test == as_size(loop.body.results[0])
        and (branch.given, branch.otherwise.results) == (loop.following, loop.state)
        and not branch.otherwise.nodes  # A side with work in it is skipped if no active lane asks.
        and all(isinstance(x, ops.Map) for x in tests)
        and not any(loop.index in x.uses for x in loop.body.nodes)
    )


def _is_light(region: Region) -> bool:
    """Whether running it with no lane active costs less than a test and a branch would."""
    costs = (
        x.cost if isinstance(x, ops.Map) else _LIGHT + 1
        for x in region.nodes
        if not isinstance(x, ops.Check)
    )
    return sum(costs) <= _LIGHT


def _folded(function: str, vector: Reg) -> Reg:
    while vector.lanes > 1:
        half = vector.lanes // 2
        vector = math.apply(
            function, *(vector.shuffle(list(range(k, k + half))) for k in (0, half))
        )
    return vector
