"""`grad`, `vmap` and their kin as users call them, with JAX's signatures.

Outside compiled code each gives a compiled function. Inside, it gives something to call there.
"""

from __future__ import annotations

import copy
import functools
import inspect
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from . import transforms
from .compiled import Compiled, jit
from .errors import StagingError
from .graph import current
from .graph.interface import Path
from .staging import Intrinsic
from .staging.state import stager

Function = Callable[..., Any]
Argnums = int | Sequence[int]


def _staged(function: Any) -> Function:
    """A function of the user's, as something that we can call during staging."""
    return lambda *args, **keywords: stager().call(function, args, keywords)


def _read(function: Any) -> Function:
    return _staged(stager().outside.read(function, Path.to(function)))


class _Applied(Intrinsic):
    """`transform(function, *options, *args)`, for a function that is staged already or is not."""

    def __init__(
        self, transform: Function, function: Any, options: tuple[Any, ...], is_staged: bool
    ) -> None:
        self.transform, self.function, self.options, self.is_staged = (
            transform,
            function,
            options,
            is_staged,
        )
        if not is_staged:
            functools.update_wrapper(self, function, updated=())

    def stage(self, *args: Any, **keywords: Any) -> Any:
        function = (_staged if self.is_staged else _read)(self.function)
        return self.transform(function, *self.options, *args, **keywords)

    def __call__(self, *args: Any, **keywords: Any) -> Any:
        return jit(self)(*args, **keywords)


class _Maker(Intrinsic):
    """Makes a function from a function, as `describe(...)` says: a transform, and its options."""

    def __init__(self, describe: Callable[..., tuple[Function, tuple[Any, ...]]]) -> None:
        self.describe = describe
        functools.update_wrapper(self, describe)

    def __call__(self, fun: Function, *args: Any, **keywords: Any) -> Compiled:
        if not callable(fun):
            raise TypeError(f"expected a function, not a {type(fun).__name__}")
        transform, options = self.describe(fun, *args, **keywords)
        return jit(_Applied(transform, fun, copy.deepcopy(options), is_staged=False))

    def stage(self, fun: Any, *args: Any, **keywords: Any) -> Any:
        transform, options = self.describe(fun, *args, **keywords)
        return _Applied(transform, fun, options, is_staged=True)


@_Maker
def grad(fun: Function, argnums: Argnums = 0, has_aux: bool = False) -> Any:
    """The gradient of a function with a real scalar result, by the arguments at `argnums`.

    With `has_aux`, `fun` returns `(value, aux)` and this returns `(gradient, aux)`.
    """
    return transforms.gradient, (argnums, has_aux, False)


@_Maker
def value_and_grad(fun: Function, argnums: Argnums = 0, has_aux: bool = False) -> Any:
    """As `grad`, returning `(value, gradient)`, or with `has_aux` `((value, aux), gradient)`."""
    return transforms.gradient, (argnums, has_aux, True)


@_Maker
def jacobian(fun: Function, argnums: Argnums = 0, has_aux: bool = False) -> Any:
    """The derivative of each element of the result, with the result's axes first."""
    return transforms.jacobian, (argnums, has_aux)


def _hessian(
    function: Function, argnums: Argnums, has_aux: bool, /, *args: Any, **keywords: Any
) -> Any:
    slopes = functools.partial(transforms.jacobian, function, argnums, has_aux)
    return transforms.jacobian(slopes, argnums, has_aux, *args, **keywords)


@_Maker
def hessian(fun: Function, argnums: Argnums = 0, has_aux: bool = False) -> Any:
    """The Jacobian of the Jacobian."""
    return _hessian, (argnums, has_aux)


@_Maker
def vmap(fun: Function, in_axes: Any = 0, out_axes: Any = 0) -> Any:
    """Apply `fun` to each slice along `in_axes`, and stack the results along `out_axes`."""
    return transforms.vmap, (in_axes, out_axes)


@_Maker
def checkpoint(fun: Function) -> Any:
    """`fun`, which a derivative runs a second time instead of taping its intermediate values."""
    return transforms.checkpoint, ()


class _Both(Intrinsic):
    """A function with one meaning in plain Python, and another way to the same when staged."""

    def __init__(self, plain: Function, staged: Function) -> None:
        self.plain, self.staged = plain, staged
        functools.update_wrapper(self, plain)

    def __call__(self, *args: Any, **keywords: Any) -> Any:
        return self.plain(*args, **keywords)

    def stage(self, *args: Any, **keywords: Any) -> Any:
        return self.staged(*args, **keywords)


def _when_staged(staged: Function) -> Callable[[Function], Function]:
    return lambda plain: _Both(plain, staged)


class _NoMemo(dict[int, Any]):
    """Makes `deepcopy` copy an array anew wherever it occurs, as compiled code does."""

    def __setitem__(self, key: int, copied: Any) -> None:
        if not isinstance(copied, np.ndarray):
            super().__setitem__(key, copied)


@_when_staged(transforms.stop_gradient)
def stop_gradient(x: Any) -> Any:
    """A copy of `x`, which is a constant to every derivative."""
    return copy.deepcopy(x, _NoMemo())


@functools.lru_cache(maxsize=256)
def _compiled_for(key: object, staged: Function) -> Compiled:
    """One compiled function for each piece of the user's code, which it takes as an argument."""
    return jit(_Both(staged, staged))


def _call_compiled(staged: Function, fun: Function, *args: Any) -> Any:
    return _compiled_for(getattr(fun, "__code__", None) or id(fun), staged)(fun, *args)


def _jvp(fun: Any, primals: Any, tangents: Any, has_aux: bool = False) -> Any:
    return transforms.jvp(_staged(fun), primals, tangents, has_aux)


@_when_staged(_jvp)
def jvp(
    fun: Function, primals: Sequence[Any], tangents: Sequence[Any], has_aux: bool = False
) -> Any:
    """`fun(*primals)` and its slope in the direction of `tangents`, then `aux` if there is one."""
    return _call_compiled(_jvp, fun, tuple(primals), tuple(tangents), bool(has_aux))


def _vjp(fun: Any, *primals: Any, has_aux: bool = False) -> Any:
    result, pullback, aux = transforms.vjp(_staged(fun), *primals, has_aux=has_aux)
    return (result, _Both(pullback, pullback), aux)[: 2 + has_aux]


def _evaluate(fun: Any, primals: tuple[Any, ...], has_aux: bool) -> Any:
    result, _, aux = transforms.vjp(_staged(fun), *primals, has_aux=has_aux)
    return result, aux


def _pull_back_later(
    fun: Any, primals: tuple[Any, ...], has_aux: bool, expected: Any, cotangent: Any
) -> Any:
    return transforms.repeated_vjp(_staged(fun), primals, has_aux, expected, cotangent)


@_when_staged(_vjp)
def vjp(fun: Function, *primals: Any, has_aux: bool = False) -> Any:
    """`fun(*primals)`, and a function from its cotangent to a tuple of the primals' cotangents.

    Outside compiled code no tape outlives a call, so the pullback runs `fun` again on copies.
    """
    saved = copy.deepcopy(primals)
    result, aux = _call_compiled(_evaluate, fun, primals, bool(has_aux))
    kept = (fun, saved, bool(has_aux), copy.deepcopy(result))
    pullback = _Both(
        functools.partial(_call_compiled, _pull_back_later, *kept),
        lambda cotangent: _pull_back_later(
            *(*stager().outside.read(kept, Path.to(kept)), cotangent)
        ),
    )
    return (result, pullback, aux)[: 2 + has_aux]


class custom_vjp(Intrinsic):
    """`fun`, with the derivative that `defvjp` gives it."""

    def __init__(self, fun: Function, nondiff_argnums: Sequence[int] = ()) -> None:
        self.fun, self.nondiff_argnums = fun, tuple(nondiff_argnums)
        self.rules: tuple[Function, Function] | None = None
        functools.update_wrapper(self, fun, updated=())

    def defvjp(self, fwd: Function, bwd: Function) -> None:
        """`fwd(*args)` gives `(result, residuals)`. `bwd(*nondiff_args, residuals, cotangent)`
        gives a tuple with a cotangent for each other argument."""
        self.rules = (fwd, bwd)

    def __call__(self, *args: Any, **keywords: Any) -> Any:
        return self.fun(*args, **keywords)

    def stage(self, *args: Any, **keywords: Any) -> Any:
        if not current().derivative_depth:
            if exporting := current().exporting:
                exporting.dropped_rule = current().locate()
            return _read(self.fun)(*args, **keywords)
        rules = stager().outside.attribute(self, Path.to(self), "rules")
        if rules is None:
            raise StagingError("this function has no derivative yet", hint="call its `defvjp`")
        bound = inspect.signature(self.fun).bind(*args, **keywords)
        bound.apply_defaults()
        forward, backward = map(_staged, rules)
        return transforms.custom_vjp(forward, backward, self.nondiff_argnums, bound.args)
