"""Each array's twin on the device, for the length of one call.

Compiled code knows only host addresses. So views, swaps and lists work as they do on the CPU, and
an array of any history finds its twin by where it lies. Host memory that the host never uses is
never paged in. Bytes move only to a side that is out of date.
"""

from __future__ import annotations

import bisect
from collections.abc import Iterable
from contextvars import ContextVar
from typing import Any

import numpy as np
from numpy.lib.array_utils import byte_bounds

from ..codegen.grid import NO_FAILURE, STATUS_WORDS, GridKernel
from .drivers import Driver, Region

_ALIGNMENT = 16  # bytes, of the widest element


class Mirror:
    """A range of host memory, and the same bytes on the device."""

    def __init__(self, low: int, high: int, has_contents: bool) -> None:
        self.low, self.high = low, high
        self.owner: Any = None
        self.offset = 0  # from a host address to the device's
        self.is_host_stale, self.is_device_stale = False, has_contents
        self.is_borrowed = False  # the device's side is the caller's own array
        self.outlives_call = False
        # Arrays that Python holds, and so must find up to date when the call ends in any way.
        self.kept: list[np.ndarray] = []
        self.has_gaps = False  # between their elements, which are not ours to write


class Mirrors:
    def __init__(self, driver: Driver) -> None:
        self.driver = driver
        self.keeps_results = False  # on the device
        self._lows: list[int] = []
        self._mirrors: list[Mirror] = []
        self._statuses: dict[GridKernel, Region] = {}
        self._unread: dict[GridKernel, None] = {}

    # Ranges

    def _overlapping(self, low: int, high: int) -> slice:
        first = bisect.bisect_right(self._lows, low)
        first -= first > 0 and self._mirrors[first - 1].high > low
        return slice(first, bisect.bisect_left(self._lows, high))

    def _put(self, mirror: Mirror) -> None:
        place = self._overlapping(mirror.low, mirror.high)
        self._lows[place], self._mirrors[place] = [mirror.low], [mirror]

    def find(self, array: np.ndarray) -> Mirror | None:
        address = _address(array)
        found = self._mirrors[self._overlapping(address, address + 1)] if array.size else []
        return found[0] if found else None

    def declare(self, array: np.ndarray, has_contents: bool) -> None:
        """A new buffer, in the place of any that its memory has held."""
        if array.size:
            low = _address(array)
            self._put(Mirror(low, low + array.nbytes, has_contents))

    def declare_inputs(self, arrays: Iterable[np.ndarray]) -> None:
        """Those that overlap share one mirror."""
        for array in (x for x in arrays if x.size):
            low, high = byte_bounds(array)
            others = self._mirrors[self._overlapping(low, high)]
            if any(x.is_borrowed for x in others):
                continue
            lows, highs = zip((low, high), *((x.low, x.high) for x in others))
            mirror = Mirror(min(lows), max(highs), has_contents=True)
            mirror.has_gaps = bool(others) or high - low != array.nbytes
            mirror.outlives_call = True
            self._put(mirror)

    def borrow(self, region: Region) -> np.ndarray:
        """A host array to stand for one on the device. It holds nothing until it is fetched."""
        low, high = byte_bounds(region.on_host())
        for mirror in self._mirrors:
            if mirror.low + mirror.offset < high and low < mirror.high + mirror.offset:
                raise ValueError("device arrays that are passed together must not overlap")
        memory = np.zeros(high - low, np.uint8)
        start = _address(memory)
        array = region._replace(owner=memory, address=start + region.address - low).on_host()
        if array.size:
            mirror = Mirror(start, start + memory.size, has_contents=False)
            mirror.owner, mirror.offset, mirror.kept = region.owner, low - start, [array]
            mirror.is_borrowed = mirror.is_host_stale = mirror.outlives_call = True
            self._put(mirror)
        return array

    # Transfers

    def on_device(self, array: np.ndarray, is_written: bool) -> Region:
        if not _has_memory(array):
            return Region(None, 0, array.shape, array.strides, array.dtype)
        mirror = self.find(array)
        assert mirror, "a buffer was not declared"
        self._send(mirror)
        mirror.is_host_stale |= is_written
        address = _address(array) + mirror.offset
        return Region(mirror.owner, address, array.shape, array.strides, array.dtype)

    def result(self, array: np.ndarray) -> Region:
        """A result as the device has it, even if the host computed it."""
        if self.find(array) is None:
            self.declare_inputs([array])
        return self.on_device(array.view(), is_written=False)

    def _send(self, mirror: Mirror) -> None:
        size = mirror.high - mirror.low
        if mirror.owner is None:
            mirror.owner, address = self.driver.allocate(size + _ALIGNMENT)
            mirror.offset = address + (mirror.low - address) % _ALIGNMENT - mirror.low
        if mirror.is_device_stale:
            self.driver.upload(mirror.low + mirror.offset, mirror.low, size)
            mirror.is_device_stale = False

    def to_host(self, array: np.ndarray, is_written: bool) -> None:
        if _has_memory(array) and (mirror := self.find(array)):
            self.check()
            self._bring(mirror)
            mirror.is_device_stale |= is_written

    def keep(self, array: np.ndarray) -> None:
        if mirror := self.find(array):
            mirror.outlives_call = True
            if mirror.has_gaps or not mirror.kept:
                mirror.kept.append(array)

    def hand_over(self, result: np.ndarray) -> None:
        if _has_memory(result) and (mirror := self.find(result)):
            mirror.outlives_call = True
        if not self.keeps_results:
            self.to_host(result, is_written=False)

    def fetch_kept(self) -> None:
        for mirror in self._mirrors:
            if mirror.kept:
                self._bring(mirror)

    def _bring(self, mirror: Mirror) -> None:
        if not mirror.is_host_stale:
            return
        size = mirror.high - mirror.low
        if mirror.has_gaps:
            copy = np.empty(size, np.uint8)
            self.driver.download(_address(copy), mirror.low + mirror.offset, size)
            for x in mirror.kept:
                at = _address(x) - mirror.low
                if x.flags.writeable:
                    x[...] = np.ndarray(x.shape, x.dtype, copy, at, x.strides)
        else:
            self.driver.download(mirror.low, mirror.low + mirror.offset, size)
        mirror.is_host_stale = False

    def finish(self) -> None:
        """Leave what Python holds as the call has left it."""
        # The other buffers have been freed, and their addresses may be any array's by now.
        self._mirrors = [x for x in self._mirrors if x.outlives_call]
        self._lows = [x.low for x in self._mirrors]
        for mirror in self._mirrors:
            if mirror.kept:
                (self._send if mirror.is_borrowed else self._bring)(mirror)

    # Errors

    def status_of(self, kernel: GridKernel) -> int:
        """Where a kernel that is about to run may report a failure."""
        if not kernel.failures:
            return 0
        if kernel not in self._statuses:
            blank = np.full(STATUS_WORDS, NO_FAILURE, np.uint64)
            self._statuses[kernel] = self.driver.copy_of(blank)
        self._unread[kernel] = None
        return self._statuses[kernel].address

    def check(self) -> None:
        """Raise what a kernel has reported."""
        unread, self._unread = self._unread, {}
        for kernel in unread:
            status = np.empty(STATUS_WORDS, np.uint64)
            self.driver.download(_address(status), self._statuses[kernel].address, status.nbytes)
            if error := kernel.exception(status):
                raise error


def _has_memory(lent: np.ndarray) -> bool:
    """A variable with no value on this path is lent as a null pointer, and NumPy then allocates."""
    return lent.size > 0 and not lent.flags.owndata


def _address(array: np.ndarray) -> int:
    return array.__array_interface__["data"][0]


running: ContextVar[Mirrors] = ContextVar("mirrors")
