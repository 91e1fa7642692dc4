"""Have LLVM turn text into object code, on a thread of its own while Python goes on.

A thread waits 5 ms for the GIL after each call into LLVM, so it begins with the one long call,
which is code generation. The short ones before and after are left to the job's owner.

The thread never takes llvmlite's one lock. That would put jobs in a queue, and a Ctrl-C can leave
it held. LLVM needs no lock between threads that share neither a context nor a target machine.
"""

from __future__ import annotations

import ctypes
import os
import sys
import threading
from contextlib import ExitStack, suppress
from functools import cache
from typing import Any

import llvmlite.binding as llvm

from ..threads import allowed_threads, stack_bytes

_SKIPPED_PASSES = (
    "-disable-lsr",  # 40% of code generation, and our addresses are already in the form it seeks
    "-disable-post-ra",  # a second scheduling, which a processor that runs out of order undoes
)
_LEAST_STACK = 1 << 20

_changes = threading.Condition()  # guards the jobs, the options and the cached passes
# Each job's objects in LLVM. Left to the garbage collector, they would be freed in any thread and
# in any order, but a module must go before its context.
_resources: dict[Job, ExitStack] = {}


def _running() -> list[Job]:
    return [job for job in threading.enumerate() if isinstance(job, Job) and not job.outcome]


def _wait_for_jobs() -> None:
    """A child of a fork would lack their threads, and inherit the locks that they hold."""
    _changes.acquire()
    _changes.wait_for(lambda: not _running())


os.register_at_fork(
    before=_wait_for_jobs, after_in_parent=_changes.release, after_in_child=_changes.release
)


@cache
def _processor() -> tuple[Any, str, str]:
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    target = llvm.Target.from_triple(llvm.get_process_triple())
    return target, llvm.get_host_cpu_name(), llvm.get_host_cpu_features().flatten()


def target_machine(level: int) -> Any:
    target, cpu, features = _processor()
    return target.create_target_machine(cpu, features, level, reloc="pic", codemodel="small")


@cache
def _heading() -> str:
    with target_machine(0) as machine:
        return _heading_for(machine)


def _heading_for(machine: Any) -> str:
    return f'target datalayout = "{machine.target_data}"\ntarget triple = "{machine.triple}"\n'


@cache
def _passes() -> tuple[Any, Any]:
    builder = llvm.create_pass_builder(target_machine(2), llvm.create_pipeline_tuning_options())
    manager = llvm.create_new_module_pass_manager()
    manager.add_sroa_pass()
    manager.add_instruction_combine_pass()
    manager.add_jump_threading_pass()  # `and`, `while` and `break` all pass a flag through a join
    manager.add_simplify_cfg_pass()
    return manager, builder


def _skip_passes(skip: bool) -> None:
    """Numba shares these options, so they are put back once the last job has been collected."""
    for option in _SKIPPED_PASSES:
        llvm.set_option("numstage", f"{option}={skip}")


def _tidy_up() -> None:
    """After every job that has ended, those that an error has left with no owner included."""
    for job in _resources.keys() - _running():
        _resources.pop(job).close()
    if not _resources:
        _skip_passes(False)


def _unlocked(name: str, *arguments: Any) -> Any:
    function = getattr(llvm.ffi.lib, f"LLVMPY_{name}")
    return getattr(function, "_cfn", function)(*arguments)


def _generate(machine: Any, module: Any, as_object: bool) -> bytes:
    """As `machine.emit_object` or `machine.emit_assembly`."""
    error = ctypes.c_char_p()
    buffer = _unlocked("TargetMachineEmitToMemory", machine, module, as_object, ctypes.byref(error))
    if not buffer:
        raise RuntimeError(error.value)
    code = ctypes.string_at(_unlocked("GetBufferStart", buffer), _unlocked("GetBufferSize", buffer))
    _unlocked("DisposeMemoryBuffer", buffer)
    return code


@cache
def _gpu(capability: int) -> Any:
    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    target = llvm.Target.from_triple("nvptx64-nvidia-cuda")
    return target.create_target_machine(f"sm_{capability}", "+ptx70", opt=2)


def ptx(text: str, capability: int) -> str:
    with _changes, llvm.create_context() as context:
        machine = _gpu(capability)
        with llvm.parse_assembly(_heading_for(machine) + text, context) as module:
            module.verify()
            builder = llvm.create_pass_builder(machine, llvm.create_pipeline_tuning_options())
            _passes()[0].run(module, builder)
            return str(machine.emit_assembly(module))


def _may_start_thread() -> bool:
    return allowed_threads() > 1 and stack_bytes() >= _LEAST_STACK and not sys.is_finalizing()


class Job(threading.Thread):
    """The making of one object file, or of its assembly. It starts at once."""

    def __init__(self, text: str, optimise: bool, as_object: bool = True) -> None:
        super().__init__(name="numstage-llvm", daemon=False)  # Exit must not tear LLVM down first.
        self.outcome: bytes | Exception | None = None
        with _changes:
            resources = _resources[self] = ExitStack()
            machine = resources.enter_context(target_machine(2 if optimise else 0))
            context = resources.enter_context(llvm.create_context())
            module = resources.enter_context(llvm.parse_assembly(_heading() + text, context))
            module.verify()
            if optimise:
                manager, builder = _passes()
                manager.run(module, builder)
            self._task = machine, module, as_object
            _skip_passes(True)
            if _may_start_thread():
                with suppress(RuntimeError):  # The system has no thread to give.
                    self.start()
                    return
            self.run()

    def run(self) -> None:
        try:
            outcome: bytes | Exception = _generate(*self._task)
        except Exception as error:
            outcome = error
        with _changes:
            self.outcome = outcome
            _changes.notify_all()

    def result(self) -> bytes:
        # Not `join`, which takes a thread for ended if Ctrl-C comes while it waits.
        with _changes:
            outcome = _changes.wait_for(lambda: self.outcome)
            _tidy_up()
        if isinstance(outcome, Exception):
            raise outcome
        assert outcome
        return outcome
