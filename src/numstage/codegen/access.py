"""Loads and stores of a vector of elements, whether or not they lie side by side."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from ..graph import DType
from .llvm import BOOL, I32, U8, Code, Reg, intrinsic, make_complex, part_dtype, type_suffix, where

LONGEST_RECORD = 256  # bytes


class Consecutive(NamedTuple):
    """The lanes' elements lie side by side. The first lane's is at `first`."""

    first: Reg
    lanes: int
    is_backwards: bool


class Stretched(NamedTuple):
    """The lanes' elements lie side by side, unless their axis turns out to be broadcast."""

    along: Consecutive
    moves: Reg


class Ring(NamedTuple):
    """The lanes' elements lie side by side, but after the last of a row comes its first."""

    row: Reg
    length: Reg
    position: Reg  # of the first lane's element
    lanes: int


class Interleaved(NamedTuple):
    """The lanes' elements lie side by side, and those of idle lanes may be touched as well."""

    first: Reg
    lanes: int


Places = Consecutive | Stretched | Ring | Interleaved | list[Reg]


def is_maskable(dtype: DType) -> bool:
    """Narrower elements have no masked instructions, and LLVM would branch for each lane."""
    return dtype.itemsize >= 4


def guarded(pointers: Reg, mask: Reg | None) -> list[Reg]:
    """A pointer for each lane. Those of idle lanes lead to a scrap of stack."""
    if mask is not None:
        pointers = where(mask, pointers, pointers.code.scrap(LONGEST_RECORD + 16))
    return [pointers.lane(k) for k in range(pointers.lanes)]


def _flat(places: Consecutive, dtype: DType, mask: Reg | None) -> tuple[Reg, DType, Reg | None]:
    """The lowest address, and the dtype and mask of the reals that lie from there."""
    start = places.first.offset(1 - places.lanes, dtype) if places.is_backwards else places.first
    order = list(range(places.lanes))[:: -1 if places.is_backwards else 1]
    order = [k for k in order for _ in range(1 + (dtype.kind == "c"))]
    if mask is not None and order != list(range(places.lanes)):
        mask = mask.shuffle(order)
    return start, part_dtype(dtype) if dtype.kind == "c" else dtype, mask


def _load_stretched(places: Stretched, dtype: DType, mask: Reg | None) -> Reg:
    first, lanes, _ = places.along
    code = first.code
    found = code.variable(code.constant(0, dtype, lanes))
    with code.when(places.moves):
        found.set(load(places.along, dtype, mask))
    with code.when(~places.moves if mask is None else ~places.moves & mask.any()):
        found.set(first.load(dtype).spread(lanes))
    return found.get()


def _load_ring(places: Ring, dtype: DType, mask: Reg | None) -> Reg:
    row, length, position, lanes = places
    code = row.code
    found = code.variable(code.constant(0, dtype, lanes))
    for is_straight in usual_and_rare(code, length - position < lanes):
        if is_straight:
            found.set(load(Consecutive(row.offset(position, dtype), lanes, False), dtype, mask))
        elif is_maskable(dtype):
            found.set(_load_runs(places, dtype, mask))
        else:
            found.set(_load_via_stack(places, dtype))
    return found.get()


def _load_runs(places: Ring, dtype: DType, mask: Reg | None) -> Reg:
    """Each turn loads the lanes that lie in one copy of the row. A short row takes several."""
    row, length, position, lanes = places
    code, numbers = row.code, row.code.lane_numbers(lanes, I32)
    found, start = code.variable(code.constant(0, dtype, lanes)), code.variable(-position)
    with code.loop() as done:
        low = start.get()
        high = intrinsic("smin", low + intrinsic("smax", length, 1), lanes)
        inside = (numbers >= intrinsic("smax", low, 0).to(I32)) & (numbers < high.to(I32))
        run = Consecutive(row.offset(-low, dtype), lanes, False)
        part = load(run, dtype, inside if mask is None else inside & mask)
        found.set(where(inside, part, found.get()))
        code.leave(done, high == lanes)
        start.set(high)
    return found.get()


def _load_via_stack(places: Ring, dtype: DType) -> Reg:
    """Lay the end of the row before its start, or for a short row each element in its place."""
    row, length, position, lanes = places
    code, whole = row.code, np.dtype(f"u{dtype.itemsize}")
    scrap = code.stack(2 * lanes * dtype.itemsize)
    first = scrap.offset(intrinsic("smax", position + lanes - length, 0), dtype)
    with code.when(length >= lanes):
        scrap.store(row.offset(length - lanes, dtype).load(whole, lanes=lanes))
        scrap.offset(lanes, dtype).store(row.load(whole, lanes=lanes))
    with code.when(length < lanes), code.count(0, lanes) as k:
        first.offset(k, dtype).store(row.offset((position + k) % length, dtype).load(whole))
    return first.load(dtype, lanes=lanes)


def load(places: Places, dtype: DType, mask: Reg | None) -> Reg:
    if isinstance(places, Interleaved):
        places, mask = Consecutive(*places, False), None
    if isinstance(places, Ring):
        return _load_ring(places, dtype, mask)
    if isinstance(places, Stretched):
        return _load_stretched(places, dtype, mask)
    if isinstance(places, list):
        if dtype.kind == "c":
            part = part_dtype(dtype)
            return make_complex(
                *(load([p.offset(k, part) for p in places], part, None) for k in (0, 1))
            )
        stored = U8 if dtype == BOOL else dtype
        vector = Reg(places[0].code, "poison", stored, len(places))
        for k, pointer in enumerate(places):
            vector = vector.with_lane(k, pointer.load(stored))
        return vector.to(dtype)
    start, real, mask = _flat(places, dtype, mask)
    code, count = start.code, places.lanes * (1 + (dtype.kind == "c"))
    if mask is None:
        vector = start.load(real, lanes=count)
    else:
        name = f"llvm.masked.load.{type_suffix(real, count)}.p0"
        vector = code.call(
            name,
            real,
            start,
            code.constant(1, I32),
            mask,
            code.constant(0, real, count),
            lanes=count,
        )
    if dtype.kind == "c":
        vector = make_complex(*(vector.shuffle(list(range(k, count, 2))) for k in (0, 1)))
    return vector.shuffle(list(range(places.lanes))[::-1]) if places.is_backwards else vector


def prefetch(place: Reg) -> None:
    to_read, outer_caches, data = (place.code.constant(flag, I32) for flag in (0, 2, 1))
    place.code.call("llvm.prefetch.p0", None, place, to_read, outer_caches, data)


def store(places: Places, value: Reg, mask: Reg | None, is_choice: bool) -> None:
    if isinstance(places, list):
        for k, pointer in enumerate(places):
            pointer.store(value.lane(k))
        return
    if isinstance(places, Stretched):  # Lanes that store have an element each.
        places = places.along
    if isinstance(places, Interleaved):
        value = value if mask is None else where(mask, value, load(places, value.dtype, None))
        places, mask, is_choice = Consecutive(*places, False), None, True
    assert not isinstance(places, Ring), "its trips would not be independent"
    lanes, code = places.lanes, value.code
    start, real, flat_mask = _flat(places, value.dtype, mask)
    value = value.spread(lanes)
    value = value.shuffle(list(range(lanes))[::-1]) if places.is_backwards else value
    if value.dtype.kind == "c":
        value = value.real.shuffle(
            [k + part for k in range(lanes) for part in (0, lanes)], value.imag
        )
    # A masked store is slow on some processors.
    for is_whole in whole_or_masked(code, mask):
        if is_whole or flat_mask is None:
            # Volatile, or LLVM turns `x[i] = where(c, y, x[i])` into a masked store.
            start.store(value, volatile=is_choice)
        else:
            name = f"llvm.masked.store.{type_suffix(real, value.lanes)}.p0"
            code.call(name, None, value, start, code.constant(1, I32), flat_mask)


def whole_or_masked(code: Code, mask: Reg | None) -> Iterable[bool]:
    """Nearly always every lane is in use."""
    return [True] if mask is None else usual_and_rare(code, (~mask).any())


def usual_and_rare(code: Code, is_rare: Reg) -> Iterator[bool]:
    """Go through a block for each case, and tell whether it is the usual one."""
    rare, usual, after = code.new_block(), code.new_block(), code.new_block()
    code.branch(is_rare, rare, usual, rare=True)
    for block in (usual, rare):
        with code.at(block):
            yield block is usual
            code.jump(after)
    code.block = after
