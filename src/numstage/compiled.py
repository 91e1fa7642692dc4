"""`jit`, and the functions that it returns."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, Any, NamedTuple, overload

import numpy as np

from .codegen.dispatch import Chain, new_callable
from .conversion import room_to_recurse
from .errors import StagingError
from .modes import Mode
from .pipeline import Stats, Variants, check_copies, compiling
from .staging import History, Intrinsic, Staged, Wrapper, definition, stage
from .staging.state import stager

if TYPE_CHECKING:
    from .report import Report
    from .signatures import Signature

MOST_STAGINGS = 256
_MOST_MISSES = 8  # by one call, which means that its own guards fail as soon as they are made


class Options(NamedTuple):
    static: frozenset[int | str]  # positions and names
    mode: Mode | None
    signature: Signature | None


class Compiled(Wrapper):
    """A function that runs as native code. It is staged and compiled when a call needs it."""

    # `functools.wraps` replaces `__wrapped__` and the whole `__dict__`, so nothing relies on them.
    __slots__ = (
        "__dict__",
        "__weakref__",
        "_function",
        "_history",
        "_options",
        "_stagings",
        "stats",
    )
    __wrapped__: Callable[..., Any]
    stats: Stats

    def report(self, /, *args: Any, **keywords: Any) -> Report:
        """What a call with these arguments compiles to. The function is not run."""
        from .report import record

        return record(self, args, keywords, is_profile=False)

    def profile(self, /, *args: Any, **keywords: Any) -> Report:
        """A report with measured times. It makes the call once, with all of its effects."""
        from .report import record

        return record(self, args, keywords, is_profile=True)

    def _set_up(self, function: Callable[..., Any], options: Options, stagings: Chain) -> None:
        functools.update_wrapper(self, function, updated=())
        self.stats, self._history = Stats(), History()
        self._function, self._options, self._stagings = function, options, stagings

    def _extend(
        self, tried: int, misses: int, values: tuple[Any, ...], names: tuple[str, ...]
    ) -> Any:
        """Stage for a call that no earlier staging takes, unless another thread just has."""
        count = len(values) - len(names)
        args, keywords = values[:count], dict(zip(names, values[count:]))
        for x in values:
            if defer := getattr(type(x), "__compiled_call__", None):  # a symbolic variable
                return defer(self, args, keywords)
        with compiling, room_to_recurse():
            if len(self._stagings.items) > tried:
                return None
            if tried >= MOST_STAGINGS or misses >= _MOST_MISSES:
                raise StagingError(
                    f"this function has been staged {tried} times, and would need staging again",
                    hint="pass what keeps changing as an array or a number, and not as static",
                    at=definition(self._function),
                )
            staged = self._stage(args, keywords, self._history)
            check_copies(staged, definition(self._function))
            self._stagings.append(Variants(staged, self.stats, self._options.mode or Mode()))
            self.stats.stagings += 1
        return None

    def _stage(self, args: Sequence[Any], keywords: Mapping[str, Any], history: History) -> Staged:
        static, _, signature = self._options
        if signature:
            signature.check(args, keywords)
        function = self if signature else self._function
        return stage(function, args, keywords, static.__contains__, history)

    def _check_errstate(self) -> None:
        if {"raise", "call"} & set(np.geterr().values()):
            raise StagingError(
                "NumPy is set to act on floating-point errors, which compiled code does not report",
                hint="call it under np.errstate(all='ignore'), and test with np.isfinite",
                at=definition(self._function),
            )

    def __repr__(self) -> str:
        return f"<compiled {self._function!r}>"

    def __reduce__(self) -> Any:
        from .pickling import reduced

        return reduced(self, compile_with, (self._function, self._options))

    if TYPE_CHECKING:

        def __call__(self, *args: Any, **keywords: Any) -> Any: ...


class Declared(Compiled, Intrinsic):
    """One with a signature, which holds also where other compiled code calls it."""

    def stage(self, *args: Any, **keywords: Any) -> Any:
        assert self._options.signature
        self._options.signature.check(args, keywords)
        return stager().call(stager().outside.constant(self._function), args, keywords)


def compile_with(
    function: Callable[..., Any], options: Options, kind: type[Compiled] = Compiled
) -> Compiled:
    stagings = Chain()
    with compiling:
        compiled: Compiled = new_callable(Declared if options.signature else kind, stagings)
    compiled._set_up(function, options, stagings)
    return compiled


@overload
def jit(
    fn: Callable[..., Any],
    *,
    static_argnums: int | Iterable[int] = (),
    static_argnames: str | Iterable[str] = (),
    input_signature: Sequence[Any] | None = None,
    mode: Mode | None = None,
    device: str = "cpu",
) -> Compiled: ...
@overload
def jit(
    *,
    static_argnums: int | Iterable[int] = (),
    static_argnames: str | Iterable[str] = (),
    input_signature: Sequence[Any] | None = None,
    mode: Mode | None = None,
    device: str = "cpu",
) -> Callable[[Callable[..., Any]], Compiled]: ...
def jit(
    fn: Callable[..., Any] | None = None,
    *,
    static_argnums: int | Iterable[int] = (),
    static_argnames: str | Iterable[str] = (),
    input_signature: Sequence[Any] | None = None,
    mode: Mode | None = None,
    device: str = "cpu",
) -> Any:
    """Compile `fn`. The result does what `fn` does, or raises `StagingError` at the user's line.

    A static argument is a constant of the compiled code, and each new value compiles again.
    `input_signature` has a nest of `TensorSpec`s for each of the others, and refuses a mismatch.
    With `device="cuda"`, its loop nests and matrix products run on the GPU.
    """
    if fn is None:
        return functools.partial(
            jit,
            static_argnums=static_argnums,
            static_argnames=static_argnames,
            input_signature=input_signature,
            mode=mode,
            device=device,
        )
    if not callable(fn):
        raise TypeError(f"jit needs a function, not a {type(fn).__name__}")
    static = static_keys(fn, static_argnums, static_argnames)
    signature = None
    if input_signature is not None:
        from .signatures import Signature  # here, because most functions have none

        signature = Signature(fn, input_signature, static)
    options = Options(static, mode, signature)
    if device != "cpu":
        from .cuda.function import OnGpu

        return OnGpu(fn, options, device)
    return compile_with(fn, options)


def devices() -> list[str]:
    """The devices that `jit` can use here."""
    from .cuda.drivers import driver

    with suppress(RuntimeError):
        driver("cuda")
        return ["cpu", "cuda"]
    return ["cpu"]


def static_keys(
    fn: Callable[..., Any], argnums: int | Iterable[int], argnames: str | Iterable[str]
) -> frozenset[int | str]:
    """The positions and the names of the static arguments, since a call may use either."""
    numbers = [argnums] if isinstance(argnums, int) else list(argnums)
    names = [argnames] if isinstance(argnames, str) else list(argnames)
    if not (numbers or names):
        return frozenset()
    parameters = inspect.signature(fn).parameters.values()
    kinds = {parameter.kind for parameter in parameters}
    positional = [p.name for p in parameters if p.kind <= p.POSITIONAL_OR_KEYWORD]
    for name in names:
        if inspect.Parameter.VAR_KEYWORD not in kinds and name not in (p.name for p in parameters):
            raise ValueError(f"static_argnames has {name!r}, which is not a parameter")
    for number in numbers:
        is_open_ended = inspect.Parameter.VAR_POSITIONAL in kinds and number >= 0
        if not (is_open_ended or -len(positional) <= number < len(positional)):
            raise ValueError(
                f"static_argnums has {number}, but there are {len(positional)} parameters"
            )
    numbers = [number + len(positional) * (number < 0) for number in numbers]
    both = [
        key
        for k, name in enumerate(positional)
        if k in numbers or name in names
        for key in (k, name)
    ]
    return frozenset([*numbers, *names, *both])
