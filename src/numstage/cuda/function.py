"""What `jit(f, device="cuda")` returns."""

from __future__ import annotations

import functools
import types
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TYPE_CHECKING, Any

from ..compiled import Options, compile_with
from ..errors import StagingError
from ..modes import Mode
from ..settings import suggestion
from ..staging import Intrinsic, definition
from ..staging.state import stager
from .drivers import DRIVERS, driver
from .loans import Loans, look_alikes
from .mirrors import Mirrors, running

if TYPE_CHECKING:
    from ..report import Report

_is_placing = ContextVar("is_placing", default=False)


class OnGpu(Intrinsic):
    """A compiled function, each call of which has its own mirrors on the device."""

    def __init__(self, function: Callable[..., Any], options: Options, device: str) -> None:
        if device not in DRIVERS:
            raise ValueError(f"unknown device {device!r}{suggestion(device, ['cpu', *DRIVERS])}")
        functools.update_wrapper(self, function, updated=())
        self._made_from = function, options, device
        self._function, self.device = function, device
        mode = (options.mode or Mode()).including("gpu")
        self._compiled = compile_with(function, options._replace(mode=mode))
        self.stats = self._compiled.stats

    def __call__(self, /, *args: Any, **keywords: Any) -> Any:
        mirrors = Mirrors(driver(self.device))
        loans = Loans(mirrors)
        args, keywords = loans.lent(args), {name: loans.lent(x) for name, x in keywords.items()}
        try:
            with _setting(running, mirrors), _setting(_is_placing, True):
                result = self._compiled(*args, **keywords)
            mirrors.check()
        finally:
            mirrors.finish()
            loans.update_containers()
        return loans.returned(result, definition(self._function)) if loans.arrays else result

    def report(self, /, *args: Any, **keywords: Any) -> Report:
        """What a call with these arguments compiles to. It needs no GPU."""
        args, keywords = look_alikes((args, keywords))
        with _setting(_is_placing, True):
            return self._compiled.report(*args, **keywords)

    def profile(self, /, *args: Any, **keywords: Any) -> Report:
        raise NotImplementedError(
            "time kernels on a GPU with its own tools, such as Nsight Systems"
        )

    def stage(self, *args: Any, **keywords: Any) -> Any:
        if not _is_placing.get():
            raise StagingError(
                "a function for the GPU is called from one that is compiled for the CPU",
                hint='give the outermost its device, as in jit(grad(f), device="cuda")',
            )
        return stager().call(stager().outside.constant(self._compiled), args, keywords)

    def __get__(self, instance: object, owner: type | None = None) -> Any:
        return self if instance is None else types.MethodType(self, instance)

    def __repr__(self) -> str:
        return f"<compiled {self._function!r} for {self.device}>"

    def __reduce__(self) -> Any:
        from ..pickling import reduced

        return reduced(self, OnGpu, self._made_from)


@contextmanager
def _setting(variable: ContextVar[Any], value: Any) -> Iterator[None]:
    token = variable.set(value)
    try:
        yield
    finally:
        variable.reset(token)
