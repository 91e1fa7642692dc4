"""The loop whose trips are in lanes: where each lane's element of an array lies."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from .. import ops
from ..graph import INT, Constant, DType, Size, Value, as_size, sizes
from ..loops.lanes import STRIDES, Lanes, is_side_by_side
from ..structs import Frozen
from . import access
from .llvm import Block, Reg, Variable
from .registers import Memory, Registers
from .strides import Strided

Way = tuple[access.Places, Reg | None]  # with the mask, unless that is built into the places


class Retry(NamedTuple):
    """How a trip starts again when a lane fails, with only the lanes before that one."""

    start: Block
    lanes: Variable  # how many


class Vector(Frozen):
    lanes: Lanes
    width: int
    registers: Registers
    first: Size  # the first lane's index
    running: Reg | None = None  # the lanes that are in the innermost loop, or None for all
    mask: Reg | None = None  # those of them that have taken the branches on the way here
    retry: Retry | None = None

    def load(self, array: Value, memory: Memory, offset: Size) -> Reg:
        dtype, code = array.dtype, self.registers.code
        if strided := self.strided(array, memory, offset):
            return strided.load(dtype, self.mask)
        found = code.variable(code.constant(0, dtype, self.width))
        for places, mask in self._ways(array, memory, offset):
            found.set(access.load(places, dtype, mask))
        return found.get()

    def store(self, array: Value, memory: Memory, offset: Size, x: Reg, is_choice: bool) -> None:
        for places, mask in self._ways(array, memory, offset):
            access.store(places, x, mask, is_choice)

    def _ways(self, array: Value, memory: Memory, offset: Size) -> Iterator[Way]:
        """Narrow elements take no mask, so they are reached in one of two ways, each in a block."""
        code, dtype, mask = self.registers.code, array.dtype, self.mask
        if self._can_mask(dtype) or array in self.lanes.varying or not self._is_in_a_row(offset):
            yield self.places(array, memory, offset)
            return
        before, whole = code.block, self.replace(mask=None).places(array, memory, offset)
        for is_whole in access.whole_or_masked(code, mask):
            with self.registers.scope(before, is_rare=not is_whole):
                yield whole if is_whole else (self._scattered(memory, offset, dtype), None)

    def _is_in_a_row(self, offset: Size) -> bool:
        step = self.lanes.step(offset)
        return self.lanes.period(offset) is not None if step is None else is_side_by_side(step)

    def strided(self, array: Value, memory: Memory, offset: Size) -> Strided | None:
        dtype, step = array.dtype, self.lanes.step(offset)
        if step not in STRIDES or array in self.lanes.varying or dtype.kind == "c":
            return None
        # Around an inner loop it would gain little, and take twice as long to compile.
        if self.width.bit_count() > 1 or self.lanes.has_loop:
            return None
        assert isinstance(step, int)
        return Strided(self._address(memory, offset, dtype), self.width, step)

    def places(self, array: Value, memory: Memory, offset: Size) -> Way:
        dtype, registers, width, mask = array.dtype, self.registers, self.width, self.mask
        if array in self.lanes.varying:  # which holds each element once for each lane
            if self.lanes.vary([offset]):
                lane = self.lanes.index.as_polynomial - self.first
                return self._scattered(memory, offset * width + lane, dtype), None
            return access.Interleaved(registers.address(memory, offset * width, dtype), width), mask
        step = self.lanes.step(offset)
        if step is not None and is_side_by_side(step) and self._can_mask(dtype):
            along = access.Consecutive(self._address(memory, offset, dtype), width, step == -1)
            is_known = isinstance(step, int)
            return along if is_known else access.Stretched(along, registers.condition(step)), mask
        if step is not None and mask is None:
            start = self._address(memory, offset, dtype)
            return [start.offset(registers.size(k * step), dtype) for k in range(width)], None
        if (period := self.lanes.period(offset)) and self._can_mask(dtype):
            moving, length = period.args
            row = registers.address(memory, offset - period.as_polynomial, dtype)
            position = registers.remainder(period, self._in_first_lane(moving))
            return access.Ring(row, registers.size(length), position, width), mask
        return self._scattered(memory, offset, dtype), None

    def _can_mask(self, dtype: DType) -> bool:
        return self.mask is None or access.is_maskable(dtype)

    def _scattered(self, memory: Memory, offset: Size, dtype: DType) -> list[Reg]:
        """Taking a vector apart is slow, so neighbours and parallel arrays share the work."""
        registers, mask = self.registers, self.mask
        offset = sizes.transform(offset, self._without_step)
        steady = sizes.without(offset, self.lanes.varying)
        if mask is None:
            start, moving = registers.address(memory, steady, dtype), offset - steady

            def positions() -> list[Reg]:
                return list(map(registers.size(moving).spread(self.width).lane, range(self.width)))

            return [start.offset(x, dtype) for x in registers.here((moving, self.width), positions)]
        field = sizes.constant_term(offset)
        field *= 0 <= field * dtype.itemsize <= access.LONGEST_RECORD

        def records() -> list[Reg]:
            start = registers.address(memory, steady - field, dtype)
            moves = registers.size(offset - steady).spread(self.width)
            return access.guarded(start.offset(moves, dtype), mask)

        key = memory.data.text, offset - field, dtype, mask.text
        return [x.offset(field, dtype) if field else x for x in registers.here(key, records)]

    def _without_step(self, atom: sizes.Atom) -> Size:
        """An address wraps as an integer does, so `k + 1` can stand for the element after `k`."""
        match atom:
            case ops.Map("add", (x, Constant() as step), result) if result == INT:
                return as_size(x) + as_size(step) if atom in self.lanes.varying else as_size(atom)
        return atom.as_polynomial

    def _address(self, memory: Memory, offset: Size, dtype: DType) -> Reg:
        return self.registers.address(memory, self._in_first_lane(offset), dtype)

    def _in_first_lane(self, size: Size) -> Size:
        """For a size that grows evenly from lane to lane."""
        step, rest = sizes.split(size, self.lanes.index)
        return rest + step * self.first
