"""Turn a module's text into machine code in this process."""

from __future__ import annotations

import itertools
import json
import os
import threading
from collections.abc import Callable
from functools import cache, lru_cache
from typing import Any, NamedTuple

import llvmlite.binding as llvm

from .. import disk
from .llvm import Module

# LLVM's context and options belong to the process. A fork waits, so no child inherits the lock.
_lock = threading.RLock()
os.register_at_fork(
    before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_lock.release
)
_library_numbers = itertools.count()
_LIBRARIES_PER_LINKER = 16

# Loop strength reduction is 40% of emission, and our addresses are already in the form it seeks.
_SKIPPED_PASSES = ("-disable-lsr",)


@cache
def features() -> frozenset[str]:
    """The instruction sets of this processor, by LLVM's names."""
    return frozenset(name for name, present in llvm.get_host_cpu_features().items() if present)


@cache
def target() -> tuple[object, ...]:
    """What decides the machine code for a text."""
    processor = (llvm.get_process_triple(), llvm.get_host_cpu_name(), sorted(features()))
    return (llvm.llvm_version_info, *processor)


@cache
def _target_machine(level: int) -> Any:
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    return llvm.Target.from_triple(llvm.get_process_triple()).create_target_machine(
        cpu=llvm.get_host_cpu_name(),
        features=llvm.get_host_cpu_features().flatten(),
        opt=level,
        reloc="pic",
        codemodel="small",
    )


@cache
def _passes() -> tuple[Any, Any]:
    builder = llvm.create_pass_builder(_target_machine(2), llvm.create_pipeline_tuning_options())
    manager = llvm.create_new_module_pass_manager()
    manager.add_sroa_pass()
    manager.add_instruction_combine_pass()
    manager.add_jump_threading_pass()  # `and`, `while` and `break` all pass a flag through a join
    manager.add_simplify_cfg_pass()
    return manager, builder


@lru_cache(maxsize=1)
def _linker(generation: int) -> Any:
    """A linker keeps 10 kB for each library that it has ever had, so each serves only a few."""
    # JITLink maps a library in one piece. The default maps code and constants separately, and
    # aborts if they land over 2 GB apart, as they can beside a large framework.
    return llvm.create_lljit_compiler(_target_machine(0), use_jit_link=True, suppress_errors=True)


def _emit(text: str, optimise: bool, form: str) -> Any:
    with _lock, llvm.parse_assembly(text) as parsed:
        machine = _target_machine(2 if optimise else 0)
        parsed.triple, parsed.data_layout = machine.triple, str(machine.target_data)
        parsed.verify()
        if optimise:
            manager, builder = _passes()
            manager.run(parsed, builder)
        # Numba shares these options, so they are set only while we emit.
        skipped = _SKIPPED_PASSES if optimise else ()
        for option in skipped:
            llvm.set_option("numstage", f"{option}=true")
        try:
            return getattr(machine, f"emit_{form}")(parsed)
        finally:
            for option in skipped:
                llvm.set_option("numstage", f"{option}=false")


def assembly(module: Module) -> str:
    return str(_emit(str(module), True, "assembly"))


class Image(NamedTuple):
    """A module as object code, with what it takes to link it."""

    key: str  # of the code, on disk
    code: bytes
    declarations: list[str]
    exports: list[str]
    addresses: dict[str, int]
    is_from_disk: bool


def assemble(module: Module, optimise: bool = True) -> Image:
    """Without `optimise` it compiles five times faster, which suits glue run once per call."""
    text = str(module)
    key = disk.key(target(), optimise, text)
    kept = disk.load(key)
    code = kept or _emit(text, optimise, "object")
    if not kept:
        disk.save(key, code)
    return Image(key, code, list(module.declarations), module.exports, module.addresses, bool(kept))


def assemble_named(name: object, *writers: Callable[[Module], None], optimise: bool) -> Image:
    """As `assemble`, for a module that its name decides, so that a hit need not write its text."""
    key = disk.key(target(), optimise, "named", name)
    if kept := disk.load(key):
        symbols, _, code = kept.partition(b"\n")
        declarations, exports = json.loads(symbols)
        return Image(key, code, declarations, exports, {}, True)
    module = Module()
    for write in writers:
        write(module)
    assert not module.addresses, "another process could not find them"
    code = _emit(str(module), optimise, "object")
    declarations, exports = list(module.declarations), module.exports
    disk.save(key, json.dumps([declarations, exports]).encode() + b"\n" + code)
    return Image(key, code, declarations, exports, {}, False)


class Library:
    """A module as machine code, which stays mapped for as long as this object lives."""

    def __init__(self, module: Module | Image, *needs: Library, optimise: bool = True) -> None:
        image = module if isinstance(module, Image) else assemble(module, optimise)
        self._needs = needs
        imports = {
            name: address
            for library in needs
            for name, address in library.addresses.items()
            if name in image.declarations
        }
        with _lock:
            builder = llvm.JITLibraryBuilder().add_object_img(image.code)
            builder.add_current_process()
            for name, address in (imports | image.addresses).items():
                builder.import_symbol(name, address)
            for name in image.exports:
                builder.export_symbol(name)
            number = next(_library_numbers)
            linker = _linker(number // _LIBRARIES_PER_LINKER)
            self._tracker = builder.link(linker, f"numstage{number}")
        self.addresses: dict[str, int] = {name: self._tracker[name] for name in image.exports}
