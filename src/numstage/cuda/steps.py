"""What compiled code calls in order to use the device. Each is the function of a `Callback`."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from .. import ops
from ..codegen.grid import BLOCK, GridKernel
from ..errors import Source, StagingError
from ..graph import Node, Value, emit
from ..graph.printer import Line
from ..structs import Struct
from .mirrors import Mirrors, running


class Step(Struct):
    def __call__(self, *operands: Any) -> tuple[()]:
        if (mirrors := running.get(None)) is None:
            raise StagingError("this mode places work on a GPU", 'pass device="cuda" to jit')
        self.run(mirrors, *operands)
        return ()

    def run(self, mirrors: Mirrors, /, *operands: Any) -> None:
        raise NotImplementedError

    def __repr__(self) -> str:
        return type(self).__name__.lower()

    def emit(self, operands: Sequence[Value], written: Sequence[Value] = ()) -> None:
        changes = frozenset(k for k, x in enumerate(operands) if x in written)
        shares = frozenset(range(len(operands)) if isinstance(self, Keep) else ())
        emit(ops.Callback(self, tuple(operands), shares, changes, given=[]))


def step_of(node: Node) -> Step | None:
    is_step = isinstance(node, ops.Callback) and isinstance(node.function, Step)
    return node.fields()[0] if is_step else None


class OnDevice(Step):
    """Work for the device. It sends any operand that is newer on the host."""

    is_written: Sequence[bool]


class Launch(OnDevice):
    """Its operands are the count of threads, and then the kernel's."""

    kernel: GridKernel
    sources: list[Source]
    listing: list[Line]

    def run(self, mirrors: Mirrors, /, *operands: Any) -> None:
        count, kernel = int(operands[0]), self.kernel
        if count <= 0:
            return
        words = [mirrors.status_of(kernel), count]
        for x, is_strided, is_written in zip(operands[1:], kernel.is_strided, self.is_written[1:]):
            if isinstance(x, np.ndarray):
                words.append(mirrors.on_device(x, is_written).address)
                words += [stride // x.itemsize for stride in x.strides if is_strided]
            else:
                words += memoryview(x.tobytes().ljust(8, b"\0")).cast("q")
        if kernel.has_words_in_memory:
            table = mirrors.driver.copy_of(np.array(words, np.int64))
            words = [table.address]
        mirrors.driver.launch(kernel, -(-count // BLOCK), words)
        if kernel.has_checks:  # Later kernels rely on them.
            mirrors.check()


class Multiply(OnDevice):
    def run(self, mirrors: Mirrors, /, *operands: Any) -> None:
        if operands[0].size:
            mirrors.driver.multiply(*map(mirrors.on_device, operands, self.is_written))


class Fetch(Step):
    """The host is about to use an array."""

    is_written: bool = False
    is_result: bool = False

    def run(self, mirrors: Mirrors, /, *operands: Any) -> None:
        if self.is_result:
            mirrors.hand_over(operands[0])
        else:
            mirrors.to_host(operands[0], self.is_written)


class FetchKept(Step):
    """Python is about to run code that may read any array that it holds."""

    def run(self, mirrors: Mirrors, /, *operands: Any) -> None:
        mirrors.check()
        mirrors.fetch_kept()


class Declare(Step):
    """A buffer has been made."""

    has_contents: bool

    def run(self, mirrors: Mirrors, /, *operands: Any) -> None:
        mirrors.declare(operands[0], self.has_contents)


class DeclareInputs(Step):
    def run(self, mirrors: Mirrors, /, *operands: Any) -> None:
        mirrors.declare_inputs(operands)


class Keep(Step):
    """Python holds these arrays, and may look at them even if the call raises."""

    def run(self, mirrors: Mirrors, /, *operands: Any) -> None:
        for x in operands:
            if x is not None:  # as one is that has no value on this path
                mirrors.keep(x)
