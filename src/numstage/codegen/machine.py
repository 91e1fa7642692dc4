"""Turn a module into machine code in this process. Nothing waits for LLVM until it needs to."""

from __future__ import annotations

import itertools
import json
import os
import threading
from collections.abc import Callable, Mapping, Sequence
from functools import cache, lru_cache
from typing import Any

import llvmlite.binding as llvm

from .. import disk
from ..threads import thread_count
from .backend import Job, target_machine
from .llvm import Module

# The linker belongs to the process. A fork waits, so no child inherits the lock.
_lock = threading.RLock()
os.register_at_fork(
    before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_lock.release
)
_library_numbers = itertools.count()
_LIBRARIES_PER_LINKER = 16


@cache
def features() -> frozenset[str]:
    """The instruction sets of this processor, by LLVM's names."""
    return frozenset(name for name, present in llvm.get_host_cpu_features().items() if present)


@cache
def target() -> tuple[object, ...]:
    """What decides the machine code for a text."""
    processor = (llvm.get_process_triple(), llvm.get_host_cpu_name(), sorted(features()))
    return (llvm.llvm_version_info, *processor)


@lru_cache(maxsize=1)
def _linker(generation: int) -> Any:
    """A linker keeps 10 kB for each library that it has ever had, so each serves only a few."""
    # JITLink maps a library in one piece. The default maps code and constants separately, and
    # aborts if they land over 2 GB apart, as they can beside a large framework.
    return llvm.create_lljit_compiler(target_machine(0), use_jit_link=True, suppress_errors=True)


def assembly(module: Module) -> str:
    return Job(str(module), optimise=True, as_object=False).result().decode()


class Image:
    """A module as object code, with what it takes to link it. LLVM may still be at work on it."""

    def __init__(
        self, key: str, declarations: list[str], exports: list[str], parts: Sequence[bytes | Job]
    ) -> None:
        self.key, self.declarations, self.exports, self._parts = key, declarations, exports, parts
        self.is_from_disk = not isinstance(parts[0], Job)

    @staticmethod
    def start(key: str, module: Module, optimise: bool) -> Image:
        texts = module.texts(thread_count() if optimise else 1)
        jobs = [Job(text, optimise) for text in texts]
        return Image(key, list(module.declarations), module.exports, jobs)

    @staticmethod
    def load(key: str) -> Image | None:
        if not (kept := disk.load(key)):
            return None
        heading, _, code = kept.partition(b"\n")
        declarations, exports, lengths = json.loads(heading)
        spans = itertools.pairwise(itertools.accumulate(lengths, initial=0))
        return Image(key, declarations, exports, [code[start:end] for start, end in spans])

    def objects(self) -> list[bytes]:
        """Wait for the object files, and keep them on disk if they are new."""
        objects = [part.result() if isinstance(part, Job) else part for part in self._parts]
        if objects != self._parts:
            heading = json.dumps([self.declarations, self.exports, list(map(len, objects))])
            disk.save(self.key, b"".join([heading.encode(), b"\n", *objects]))
            self._parts = objects
        return objects


def assemble(module: Module, optimise: bool = True) -> Image:
    """Without `optimise` it compiles five times faster, which suits glue run once per call."""
    key = disk.key(target(), optimise, str(module))
    return Image.load(key) or Image.start(key, module, optimise)


def assemble_named(name: object, *writers: Callable[[Module], None], optimise: bool) -> Image:
    """As `assemble`, for a module that its name decides, so that a hit need not write its text."""
    key = disk.key(target(), optimise, "named", name)
    if kept := Image.load(key):
        return kept
    module = Module()
    for write in writers:
        write(module)
    assert not module.addresses, "another process could not find them"
    return Image.start(key, module, optimise)


class Library:
    """A module as machine code, which is linked on first use and mapped while this object lives.

    An image gets the addresses that its module would have had from `outside`.
    """

    def __init__(
        self,
        module: Module | Image,
        *needs: Library,
        optimise: bool = True,
        outside: Mapping[str, int] | None = None,
    ) -> None:
        self._image = module if isinstance(module, Image) else assemble(module, optimise)
        self._outside = (outside or {}) if isinstance(module, Image) else module.addresses
        self._needs = needs
        self._addresses: dict[str, int] | None = None

    @property
    def addresses(self) -> dict[str, int]:
        with _lock:
            if self._addresses is None:
                self._addresses = self._link()
            return self._addresses

    def _link(self) -> dict[str, int]:
        image, builder = self._image, llvm.JITLibraryBuilder().add_current_process()
        for addresses in (*(library.addresses for library in self._needs), self._outside):
            for name in addresses.keys() & image.declarations:
                builder.import_symbol(name, addresses[name])
        for name in image.exports:
            builder.export_symbol(name)
        for code in image.objects():
            builder.add_object_img(code)
        number = next(_library_numbers)
        self._tracker = builder.link(_linker(number // _LIBRARIES_PER_LINKER), f"numstage{number}")
        return {name: self._tracker[name] for name in image.exports}
