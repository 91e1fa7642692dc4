"""Checks in a JAX graph, which can raise only through a host callback.

XLA runs a loop that holds a callback many times slower, even if it is never called. So a block
gives a *fault* beside its results: the number of its first failed check, or zero. A fault ends a
loop, and is tested once, outside all the blocks.
"""

from __future__ import annotations

import functools
from collections.abc import Sequence
from contextvars import ContextVar
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.extend.core import get_opaque_trace_state

from .framework import Flat
from .run import run

NO_FAULT = np.int32(0)
_innermost: ContextVar[Faults | None] = ContextVar("faults", default=None)


class Faults:
    """Those of one branch, loop or recording."""

    def __init__(self) -> None:
        self.are_possible = False

    def gathered(self, block: Flat) -> Flat:
        """`block`, with its fault as one more result."""

        def gathering(*args: Any) -> list[Any]:
            self.first, self.trace = NO_FAULT, get_opaque_trace_state()
            token = _innermost.set(self)
            try:
                return [*block(*args), self.first]
            finally:
                _innermost.reset(token)

        return gathering

    def passed_on(self, results: Sequence[Any]) -> list[Any]:
        """The block's own results."""
        *own, fault = results
        return unless(fault, own) if self.are_possible else own


def unless(fault: Any, values: list[Any]) -> list[Any]:
    """These values, in a graph that raises if there is a fault."""
    faults = _innermost.get()
    # A fault cannot leave a transformation of the user's, such as `lax.scan`.
    if faults is None or faults.trace != get_opaque_trace_state():
        failed = _raise(fault)
        return [lax.select(failed, lax.full_like(x, 0), x) for x in values]
    faults.first = lax.select(faults.first == 0, fault, faults.first)
    faults.are_possible = True
    return values


def _raise(fault: Any) -> Any:
    """False, unless it raises. JAX drops it if nothing uses that."""
    active = run()
    errors, verdict = active.failures, jax.ShapeDtypeStruct((), bool)

    def throw(fault: Any) -> None:
        raise errors[int(fault) - 1]

    # Under `vmap` both sides of a branch run, and a loop goes on after its end.
    taken = (active.framework.truth(test) == is_true for test, is_true in active.path)
    fault = _in_any_lane(functools.reduce(jnp.multiply, taken, fault))
    failed = lax.cond(fault != 0, lambda: jax.pure_callback(throw, verdict, fault), lambda: False)
    if active.has_effects:  # They may be all that shows of a loop.
        jax.debug.callback(lambda _: None, failed)
    return failed


@jax.custom_batching.custom_vmap
def _in_any_lane(fault: Any) -> Any:
    """One fault for a whole batch, so that a `cond` on it stays a branch."""
    return fault


_in_any_lane.def_vmap(lambda size, batched, fault: (_in_any_lane(fault.max(initial=0)), False))
