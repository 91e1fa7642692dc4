"""Stopwatches that compiled code starts and stops by calling `tick(watch, sign)`."""

from __future__ import annotations

import ctypes

from . import runtime
from .llvm import I64, Module
from .machine import Library
from .records import WORD

START, STOP = -1, 1


class Timers:
    """Each watch has two words, its nanoseconds and its ticks. Only one thread may use them."""

    def __init__(self, count: int) -> None:
        module = Module()
        module.reserve("watches", 2 * WORD * max(count, 1))
        code = module.function("tick", I64, I64, I64)
        number, sign = code.parameters
        watch = code.symbol("watches").offset(2 * number, I64)
        watch.store(watch.load(I64, WORD) + 1, WORD)
        watch.store(watch.load(I64) + sign * code.call("ns_clock", I64))
        code.ret(0)
        self._library = Library(module, *runtime.libraries(module))
        self.tick = self._library.addresses["tick"]

    def read(self, number: int) -> tuple[float, int]:
        """The seconds on a watch, and how often it has run."""
        address = self._library.addresses["watches"] + 2 * WORD * number
        nanoseconds, ticks = (ctypes.c_int64 * 2).from_address(address)
        return nanoseconds / 1e9, ticks // 2
