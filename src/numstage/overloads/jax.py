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
from .framework import Flat, Framework, Type
from .hooks import Overloads
from .jax_checks import NO_FAULT, Faults, unless
from .run import run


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

    def check(self, x: Any, holds: Any, error: StagingError) -> Any:
        (failures := run().failures).append(error)
        return self.copy(*unless(lax.select(holds, NO_FAULT, np.int32(len(failures))), [x]))

    def calculate(self, function: Callable[..., Any], *scalars: Any) -> Any:
        result = function(*scalars)
        if result.dtype == bool:
            return result
        return self.cast(result, Type(result.dtype, is_weak=True))

    def record(self, block: Flat, types: Sequence[Type]) -> Flat:
        faults = Faults()
        jaxpr = jax.make_jaxpr(faults.gathered(block))(*map(_abstract, types))
        run().has_effects |= bool(jaxpr.effects)
        return lambda *args: faults.passed_on(jaxpr_as_fun(jaxpr)(*args))

    def cond(self, test: Any, then: Flat, otherwise: Flat) -> list[Any]:
        faults = Faults()
        return faults.passed_on(lax.cond(test, faults.gathered(then), faults.gathered(otherwise)))

    def while_loop(self, step: Flat, state: list[Any], most_trips: int | None) -> list[Any]:
        faults, start = Faults(), [*state, NO_FAULT]

        def trip(state: list[Any]) -> list[Any]:
            going, *rest, fault = faults.gathered(step)(*state[:-1])
            return [going & (fault == 0) if faults.are_possible else going, *rest, fault]

        if most_trips is None:
            return faults.passed_on(lax.while_loop(lambda s: s[0], trip, start))
        # Unlike the other loop, this has a gradient.
        final = lax.fori_loop(0, most_trips, lambda _, s: lax.cond(s[0], trip, list, s), start)
        return faults.passed_on(final)

    def settings(self) -> dict[str, Any]:
        return jax.config.values


def _abstract(type: Type) -> jax.ShapeDtypeStruct:
    return jax.ShapeDtypeStruct(type.shape, type.dtype, weak_type=type.is_weak)


__getattr__ = functools.partial(getattr, Overloads(Jax()))
