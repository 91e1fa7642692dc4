"""A `lax.while_loop` that JAX can differentiate in reverse, given a bound on its trips."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import jax
from jax import lax
from jax.custom_derivatives import SymbolicZero

Step = Callable[[Any], Any]


def bounded_while_loop(goes_on: Step, trip: Step, carry: Any, most: int) -> Any:
    """Only a derivative pays for all `most` trips, as a scan that idles once the loop has ended."""
    # A custom rule may close over no tracer, so all that the two steps read is passed to it.
    (test, test_reads), (body, body_reads) = _opened(goes_on, carry), _opened(trip, carry)
    operands, structure = jax.tree.flatten((test_reads, body_reads, carry))

    def steps(operands: Any) -> tuple[Step, Step, Any]:
        test_reads, body_reads, carry = structure.unflatten(operands)
        return (lambda x: test(test_reads, x)), (lambda x: body(body_reads, x)), carry

    def as_scan(operands: Any) -> Any:
        goes_on, trip, carry = steps(operands)

        def step(carry: Any, _: None) -> tuple[Any, None]:
            return lax.cond(goes_on(carry), trip, lambda same: same, carry), None

        return lax.scan(step, carry, length=most)[0]

    @jax.custom_jvp
    def loop(*operands: Any) -> Any:
        with jax.enable_x64(True):
            return lax.while_loop(*steps(operands))

    def derivative(operands: Any, tangents: Any) -> Any:
        # A zero in place of a missing tangent would turn an infinite slope into NaN.
        varying = {k: x for k, x in enumerate(tangents) if not isinstance(x, SymbolicZero)}

        def of_varying(given: dict[int, Any]) -> Any:
            return as_scan([given.get(k, x) for k, x in enumerate(operands)])

        with jax.enable_x64(True):
            return jax.jvp(of_varying, [{k: operands[k] for k in varying}], [varying])

    loop.defjvp(derivative, symbolic_zeros=True)
    return loop(*operands)


def _opened(step: Step, carry: Any) -> tuple[Callable[[Any, Any], Any], list[Any]]:
    """A step as a function of what it closes over and of the carry, and what it closes over."""
    closed, shapes = jax.make_jaxpr(step, return_shape=True)(carry)
    jaxpr, structure = closed.jaxpr, jax.tree.structure(shapes)

    def opened(reads: Any, carry: Any) -> Any:
        return structure.unflatten(jax.core.eval_jaxpr(jaxpr, reads, *jax.tree.leaves(carry)))

    return opened, list(closed.consts)
