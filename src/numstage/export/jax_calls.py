"""A call whose derivative stays in 64 bits, and may come from another form of the function.

JAX runs a backward pass after the function has returned, so outside any `enable_x64` of its own.
There its rules narrow some arrays and not others, and fail. This primitive's rules each turn the
setting on, and put what they make in another such call.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import jax
import jax.numpy as jnp
from jax import lax
from jax.extend.core import Primitive
from jax.interpreters import ad, batching, mlir

Function = Callable[..., Any]

_call = Primitive("numstage_call")
_call.multiple_results = True


def call(function: Function, *operands: Any, stand_in: Function | None = None) -> Any:
    """`function(*operands)`. A stand-in, which closes over no tracer, is what is differentiated."""
    with jax.enable_x64(True):
        closed, shapes = jax.make_jaxpr(function, return_shape=True)(*operands)
        results = _call.bind(*closed.consts, *operands, jaxpr=closed.jaxpr, stand_in=stand_in)
    return jax.tree.structure(shapes).unflatten(results)


def bounded_while_loop(goes_on: Function, trip: Function, carry: Any, most: int) -> Any:
    """Reverse mode needs a scan of all `most` trips, which idles once the loop has ended."""
    (test, test_reads), (body, body_reads) = _opened(goes_on, carry), _opened(trip, carry)
    operands, structure = jax.tree.flatten((test_reads, body_reads, carry))

    def steps(operands: Any) -> tuple[Function, Function, Any]:
        test_reads, body_reads, carry = structure.unflatten(operands)
        return functools.partial(test, test_reads), functools.partial(body, body_reads), carry

    def as_scan(*operands: Any) -> Any:
        goes_on, trip, carry = steps(operands)

        def step(carry: Any, _: None) -> tuple[Any, None]:
            return lax.cond(goes_on(carry), trip, lambda same: same, carry), None

        return jax.tree.leaves(lax.scan(step, carry, length=most)[0])

    return call(lambda *operands: lax.while_loop(*steps(operands)), *operands, stand_in=as_scan)


def _opened(step: Function, carry: Any) -> tuple[Function, list[Any]]:
    """A step as a function of what it closes over and of the carry, and what it closes over."""
    closed, shapes = jax.make_jaxpr(step, return_shape=True)(carry)
    jaxpr, structure = closed.jaxpr, jax.tree.structure(shapes)

    def opened(reads: Any, carry: Any) -> Any:
        return structure.unflatten(jax.core.eval_jaxpr(jaxpr, reads, *jax.tree.leaves(carry)))

    return opened, list(closed.consts)


# The primitive's rules


def _evaluate(*operands: Any, jaxpr: Any, stand_in: Function | None = None) -> list[Any]:
    count = len(jaxpr.constvars)
    with jax.enable_x64(True):
        return jax.core.eval_jaxpr(jaxpr, operands[:count], *operands[count:])


def _differentiable(jaxpr: Any, stand_in: Function | None) -> Function:
    if stand_in is None:
        return functools.partial(_evaluate, jaxpr=jaxpr)
    return lambda *operands: stand_in(*operands[len(jaxpr.constvars) :])


def _with(given: Mapping[int, Any], operands: Sequence[Any], params: Any) -> dict[int, Any]:
    """The results by position, where some operands are replaced."""
    results = _differentiable(**params)(*(given.get(k, x) for k, x in enumerate(operands)))
    return dict(enumerate(results))


def _nonzero(tangents: Sequence[Any]) -> dict[int, Any]:
    """A zero in place of a missing tangent would turn an infinite slope into NaN."""
    return {k: x for k, x in enumerate(tangents) if not isinstance(x, ad.Zero)}


def _jvp(operands: Sequence[Any], tangents: Sequence[Any], **params: Any) -> Any:
    def floats(given: dict[int, Any]) -> Any:
        results = _with(given, operands, params)
        inexact = {k: x for k, x in results.items() if jnp.issubdtype(x.dtype, jnp.inexact)}
        return inexact, list(results.values())

    # The linear part is a call of its own, which reverse mode can then transpose.
    varying = _nonzero(tangents)
    start = {k: operands[k] for k in varying}
    _, linear, results = call(lambda: jax.linearize(floats, start, has_aux=True))
    found = call(lambda: linear(varying))
    zeros = (ad.Zero(jax.typeof(x).to_tangent_aval()) for x in results)
    return results, [found.get(k, zero) for k, zero in enumerate(zeros)]


def _transpose(cotangents: Sequence[Any], *operands: Any, **params: Any) -> list[Any]:
    arriving = _nonzero(cotangents)
    unknown = {k: x.aval for k, x in enumerate(operands) if ad.is_undefined_primal(x)}

    def linear(given: dict[int, Any]) -> dict[int, Any]:
        return {k: x for k, x in _with(given, operands, params).items() if k in arriving}

    (found,) = call(lambda: jax.linear_transpose(linear, unknown)(arriving))
    return list(map(found.get, range(len(operands))))


def _batch(operands: Sequence[Any], axes: Sequence[Any], jaxpr: Any, stand_in: Any) -> Any:
    mapped = jax.vmap(functools.partial(_evaluate, jaxpr=jaxpr), tuple(axes))
    stand_in = stand_in and jax.vmap(_differentiable(jaxpr, stand_in), tuple(axes))
    results = call(mapped, *operands, stand_in=stand_in)
    return results, [0] * len(results)


def _lower(context: Any, *operands: Any, **params: Any) -> Any:
    with jax.enable_x64(True):
        return mlir.lower_fun(_evaluate)(context, *operands, **params)


_call.def_impl(_evaluate)
_call.def_abstract_eval(lambda *_, jaxpr, stand_in: [x.aval for x in jaxpr.outvars])
ad.primitive_jvps[_call] = _jvp
ad.primitive_transposes[_call] = _transpose
batching.primitive_batchers[_call] = _batch
mlir.register_lowering(_call, _lower)
