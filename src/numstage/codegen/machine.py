"""Turn a module's text into machine code in this process."""

from __future__ import annotations

import itertools
import os
import threading
from functools import cache
from typing import Any

import llvmlite.binding as llvm

from .llvm import Module

# LLVM's context and options belong to the process. A fork waits, so no child inherits the lock.
_lock = threading.RLock()
os.register_at_fork(
    before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_lock.release
)
_library_numbers = itertools.count()

# Loop strength reduction is 40% of emission, and our addresses are already in the form it seeks.
_SKIPPED_PASSES = ("-disable-lsr",)


@cache
def features() -> frozenset[str]:
    """The instruction sets of this processor, by LLVM's names."""
    return frozenset(name for name, present in llvm.get_host_cpu_features().items() if present)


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
    manager.add_simplify_cfg_pass()
    return manager, builder


@cache
def _linker() -> Any:
    return llvm.create_lljit_compiler(_target_machine(0), suppress_errors=True)


def _object_code(text: str, optimise: bool) -> bytes:
    machine = _target_machine(2 if optimise else 0)
    with llvm.parse_assembly(text) as parsed:
        parsed.triple, parsed.data_layout = machine.triple, str(machine.target_data)
        parsed.verify()
        if optimise:
            manager, builder = _passes()
            manager.run(parsed, builder)
        # Numba shares these options, so they are set only while we emit.
        for option in _SKIPPED_PASSES:
            llvm.set_option("numstage", f"{option}=true")
        try:
            return bytes(machine.emit_object(parsed))
        finally:
            for option in _SKIPPED_PASSES:
                llvm.set_option("numstage", f"{option}=false")


class Library:
    """A module as machine code, which stays mapped for as long as this object lives.

    Without `optimise` it compiles five times faster, which suits glue that runs once per call.
    """

    def __init__(self, module: Module, *needs: Library, optimise: bool = True) -> None:
        self._needs = needs
        imports = {
            name: address
            for library in needs
            for name, address in library.addresses.items()
            if name in module.declarations
        }
        with _lock:
            builder = llvm.JITLibraryBuilder().add_object_img(_object_code(str(module), optimise))
            builder.add_current_process()
            for name, address in (imports | module.addresses).items():
                builder.import_symbol(name, address)
            for name in module.exports:
                builder.export_symbol(name)
            self._tracker = builder.link(_linker(), f"numstage{next(_library_numbers)}")
        self.addresses: dict[str, int] = {name: self._tracker[name] for name in module.exports}
