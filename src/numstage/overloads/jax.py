"""Python's control flow as `lax.cond` and `lax.while_loop`."""

from __future__ import annotations

import functools
import re
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.extend.core import jaxpr_as_fun
from jax.extend.core.primitives import convert_element_type_p

from ..errors import StagingError
from .framework import Flat, Framework, Path, Type
from .hooks import Overloads


class Jax(Framework):
    wants_value = re.compile(r"Concretization|Tracer\w*Conversion|NonConcrete|TypeError.*Tracer")

    def is_tensor(self, x: Any) -> bool:
        return isinstance(x, jax.Array)

    def is_traced(self, x: Any) -> bool:
        return isinstance(x, jax.core.Tracer)

    def truth(self, x: Any) -> Any:
        return x if (x.dtype, x.shape) == (bool, ()) else x.reshape(()) != 0

    def type_of(self, x: Any) -> Type:
        abstract = jax.typeof(0 if isinstance(x, int) and not isinstance(x, bool) else x)
        return Type(abstract.dtype, abstract.shape, abstract.weak_type)

    def promote(self, a: Type, b: Type) -> Type:
        if a.dtype == b.dtype:  # which may be that of random keys
            return a._replace(is_weak=a.is_weak and b.is_weak)
        both = jax.eval_shape(jnp.add, _abstract(a), _abstract(b))
        return Type(both.dtype, a.shape, both.weak_type)

    def cast(self, x: Any, type: Type) -> Any:
        if type.is_weak:  # which no public function can make a value
            weak = {"new_dtype": type.dtype, "weak_type": True, "sharding": None}
            x = x if self.is_tensor(x) else np.asarray(x, type.dtype)
            return convert_element_type_p.bind(x, **weak)
        return x if self.is_tensor(x) and self.type_of(x) == type else jnp.asarray(x, type.dtype)

    def zeros(self, type: Type) -> Any:
        if type.is_weak:
            return jnp.full(type.shape, type.dtype.type(0).item())
        return jnp.zeros(type.shape, type.dtype)

    def length(self, x: Any) -> Any:
        n = x.shape[0]
        return n if isinstance(n, int) else jnp.asarray(n)  # a symbolic size

    def copy(self, x: Any) -> Any:
        return jnp.copy(x)

    def check(self, x: Any, holds: Any, path: Path, error: StagingError) -> Any:
        def throw() -> None:
            raise error

        # Under `vmap` both sides of a branch run, and a loop goes on after its end.
        taken = (self.truth(test) == is_true for test, is_true in path)
        fails = _in_any_lane(functools.reduce(jnp.logical_and, taken, jnp.logical_not(holds)))
        verdict = jax.ShapeDtypeStruct((), bool)
        failed = lax.cond(fails, lambda: jax.pure_callback(throw, verdict), lambda: False)
        return lax.select(failed, lax.full_like(x, 0), x)  # so that `x` cannot be had without it

    def calculate(self, function: Callable[..., Any], *scalars: Any) -> Any:
        result = function(*scalars)
        if result.dtype == bool:
            return result
        return self.cast(result, Type(result.dtype, is_weak=True))

    def record(self, block: Flat, types: Sequence[Type]) -> Flat:
        return jaxpr_as_fun(jax.make_jaxpr(block)(*map(_abstract, types)))

    def cond(self, test: Any, then: Flat, otherwise: Flat) -> list[Any]:
        return lax.cond(test, then, otherwise)

    def while_loop(self, step: Flat, state: list[Any], most_trips: int | None) -> list[Any]:
        if most_trips is None:
            return lax.while_loop(lambda s: s[0], lambda s: step(*s), state)

        def trip(_: Any, state: list[Any]) -> list[Any]:
            return lax.cond(state[0], step, lambda *same: list(same), *state)

        return lax.fori_loop(0, most_trips, trip, state)  # which, unlike the other, has a gradient


@jax.custom_batching.custom_vmap
def _in_any_lane(holds: Any) -> Any:
    """One truth for a whole batch, so that a `cond` on it stays a branch."""
    return holds


_in_any_lane.def_vmap(lambda size, batched, holds: (_in_any_lane(holds.any()), False))


def _abstract(type: Type) -> jax.ShapeDtypeStruct:
    return jax.ShapeDtypeStruct(type.shape, type.dtype, weak_type=type.is_weak)


__getattr__ = functools.partial(getattr, Overloads(Jax()))
