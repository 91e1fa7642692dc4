"""JAX. Its graphs cannot raise, so a run carries its first failure along and reports it last."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.scipy import special

from ..graph import BOOL, INT, DType, Graph, walk
from ..library import Kind
from . import jax_calls
from .target import MOVE_IT, Array, Inexpressible, Integer, Lengths, Placeholder, Report, Tracer

_MOST_DETAILS = 2  # of a failure that are carried, which is enough for an index and a length
_SAME_NAMES = """
    absolute add arccos arccosh arcsin arcsinh arctan arctan2 arctanh bitwise_and bitwise_count
    bitwise_or bitwise_xor cbrt ceil conjugate copysign cos cosh divide equal exp exp2 expm1 floor
    floor_divide fmod gcd greater greater_equal hypot imag invert isfinite isinf isnan ldexp
    left_shift less less_equal log log10 log1p log2 logaddexp logaddexp2 logical_and logical_not
    logical_or logical_xor maximum minimum multiply negative nextafter not_equal power real
    reciprocal remainder right_shift rint sign signbit sin sinh spacing sqrt subtract tan tanh trunc
    where
"""
_SPECIAL = (
    "erf erfc erfcx erfinv expit gamma gammainc gammaincc gammaln i0 i0e i1 i1e log_ndtr ndtri"
)
_SAME_ROUTINES = "cholesky det eigvalsh inv slogdet solve svdvals"


def _by_lapack(routine: Callable[..., Any]) -> Callable[..., Any]:
    """On the CPU, JAX calls the routines that NumPy does, and so makes the same choices."""

    def call(*operands: Any) -> Any:
        if jax.default_backend() != "cpu":
            raise Inexpressible("NumPy's choice of signs on this device", MOVE_IT)
        return routine(*operands)

    return call


def _may_need_wide_derivatives(graph: Graph) -> bool:
    has_doubles = any(x.dtype in (np.float64, np.complex128) for x in walk(graph.body.nodes))
    kinds = {x.dtype.kind for x in graph.body.results}
    return has_doubles and "O" not in kinds and not kinds.isdisjoint("fc")


class Jax(Tracer):
    name = "JAX"
    functions = {
        **{name: getattr(jnp, name) for name in _SAME_NAMES.split()},
        **{name: getattr(special, name) for name in _SPECIAL.split()},
        "psi": special.digamma,
        "complex": lax.complex,
        "gate": lambda is_open, x: jnp.where(is_open, x, lax.stop_gradient(x)),
        "frexp_mantissa": lambda x: jnp.frexp(x)[0],
        "frexp_exponent": lambda x: jnp.frexp(x)[1],
    }
    reductions = {
        "add": jnp.sum,
        "multiply": jnp.prod,
        "maximum": jnp.max,
        "minimum": jnp.min,
        "logical_and": jnp.all,
        "logical_or": jnp.any,
    }
    routines = {
        **{name: getattr(jnp.fft, name) for name in ("fft", "ifft", "rfft", "irfft")},
        **{name: getattr(jnp.linalg, name) for name in _SAME_ROUTINES.split()},
        "qr": lambda a, is_complete: jnp.linalg.qr(a, "complete" if is_complete else "reduced"),
        "any_svd": jnp.linalg.svd,
        "svd": _by_lapack(jnp.linalg.svd),
        "eigh": _by_lapack(lambda a, is_lower: jnp.linalg.eigh(a, "L" if is_lower else "U")),
        "eig": _by_lapack(jnp.linalg.eig),
        "eigvals": _by_lapack(jnp.linalg.eigvals),
    }

    def __init__(self) -> None:
        self.reports: list[tuple[Report, int]] = []  # each with its number of details
        # Which check has failed first, counted from one, and its details
        self.failure: Array = np.zeros(1 + _MOST_DETAILS, INT)
        # `vmap` also runs the branches and trips that Python would not. Their loops might not end.
        self.is_reached: Array = True

    @staticmethod
    def describe(obj: Any) -> Placeholder | None:
        if not isinstance(obj, jax.Array) or not isinstance(obj.dtype, np.dtype):  # as of a key
            return None
        if obj.shape:
            return Placeholder(obj.shape, obj.dtype)
        if jax.typeof(obj).weak_type:  # what `jax.jit` makes of a Python number
            return Placeholder((), np.asarray(obj.dtype.type(0).item()).dtype, Kind.PYTHON)
        return Placeholder((), obj.dtype, Kind.SCALAR)

    def enclose(self, run: Callable[[], list[Array]], graph: Graph, inputs: Any) -> list[Array]:
        """Whatever JAX's setting, what NumPy does in 64 bits is done in 64 bits."""
        is_traced = any(isinstance(x, jax.core.Tracer) for x in inputs)
        if is_traced and not jax.enable_x64.value and _may_need_wide_derivatives(graph):
            return jax_calls.call(run)
        with jax.enable_x64(True):
            return run()

    def array(self, obj: Any, dtype: DType) -> Array:
        return jnp.asarray(obj if isinstance(obj, jax.Array) else np.array(obj, dtype), dtype)

    def concrete(self, x: Array) -> np.ndarray | None:
        return None if isinstance(x, jax.core.Tracer) else np.asarray(x)

    stop_gradient = staticmethod(lax.stop_gradient)

    def cast(self, x: Array, dtype: DType) -> Array:
        return jnp.asarray(x, dtype)

    def with_derivative(self, x: Array, derivative: Callable[..., Any]) -> Array:
        same = jax.custom_jvp(lambda x: x)
        same.defjvp(derivative)
        return same(x)

    def arange(self, length: int) -> Array:
        return lax.iota(INT, length)

    reshape = staticmethod(jnp.reshape)
    transpose = staticmethod(jnp.transpose)
    broadcast = staticmethod(jnp.broadcast_to)
    concatenate = staticmethod(jnp.concatenate)

    def matmul(self, a: Array, b: Array) -> Array:
        return jnp.matmul(a, b, precision="highest")

    def block(self, x: Array, corner: Sequence[Integer], shape: Lengths) -> Array:
        if all(isinstance(n, int) for n in corner):
            return lax.slice(x, corner, [start + n for start, n in zip(corner, shape)])
        return lax.dynamic_slice(x, self._starts(corner), shape, allow_negative_indices=False)

    def with_block(self, x: Array, corner: Sequence[Integer], block: Array) -> Array:
        starts = self._starts(corner)
        return lax.dynamic_update_slice(x, block, starts, allow_negative_indices=False)

    def _starts(self, corner: Sequence[Integer]) -> list[Array]:
        """In 32 bits, because JAX batches and differentiates them under the caller's setting."""
        return [self.array(n, np.dtype(np.int32)) for n in corner]

    def gather(self, x: Array, indices: Sequence[Array]) -> Array:
        return x[tuple(self._starts(indices))]

    def scatter(self, line: Array, positions: Array, elements: Array) -> Array:
        return line.at[tuple(self._starts([positions]))].set(elements)

    def argmax(self, x: Array, axis: int, is_least: bool) -> Array:
        return self.cast((lax.argmin if is_least else lax.argmax)(x, axis, np.int32), INT)

    def argsort(self, line: Array) -> Array:
        return jnp.argsort(line, stable=True)

    def check(self, holds: Array, report: Report, details: Sequence[Integer]) -> None:
        self.reports.append((report, len(details)))
        numbers = [len(self.reports), *details, *[0] * _MOST_DETAILS][: 1 + _MOST_DETAILS]
        ours = jnp.stack([self.array(n, INT) for n in numbers])
        self.failure = jnp.where(holds | (self.failure[0] != 0), self.failure, ours)

    def _carrying(self, failure: Array, is_reached: Array, region: Any, *args: Any) -> Any:
        outer = self.failure, self.is_reached
        self.failure, self.is_reached = failure, is_reached
        with jax.enable_x64(True):  # JAX may trace a region again, later.
            results = region(*args)
        failure, (self.failure, self.is_reached) = self.failure, outer
        return failure, results

    def cond(self, test: Array, then: Any, otherwise: Any) -> list[Array]:
        is_reached = self.is_reached
        self.failure, results = lax.cond(
            test,
            lambda failure: self._carrying(failure, is_reached & test, then),
            lambda failure: self._carrying(failure, is_reached & ~test, otherwise),
            self.failure,
        )
        return list(results)

    def loop(
        self,
        start: Integer,
        stop: Integer | None,
        body: Any,
        state: list[Array],
        may_break: bool,
        most: int | None,
    ) -> list[Array]:
        is_reached = self.is_reached
        is_counted = isinstance(start, int) and isinstance(stop, int) and not may_break

        def goes_on(carry: Any) -> Array:
            index, again, failure, _ = carry
            # After a failure the bounds mean nothing, and the loop might never end.
            return is_reached & again & (failure[0] == 0) & (stop is None or index < stop)

        def trip(carry: Any) -> Any:
            index, again, failure, state = carry
            is_made = is_reached if is_counted else goes_on(carry)
            failure, (wanted, state) = self._carrying(failure, is_made, body, index, state)
            return index + 1, wanted if may_break else again, failure, state

        carry = self.array(start, INT), self.array(True, BOOL), self.failure, state
        if is_counted:
            carry, _ = lax.scan(lambda carry, _: (trip(carry), None), carry, length=stop - start)
        elif most is None:
            carry = lax.while_loop(goes_on, trip, carry)
        else:
            carry = jax_calls.bounded_while_loop(goes_on, trip, carry, most)
        *_, self.failure, state = carry
        return state

    def deliver(self, results: list[Array]) -> list[Array]:
        reports, failure, self.failure = self.reports, self.failure, None  # Leave no tracer behind.
        if not reports:
            return results

        def throw(failures: np.ndarray) -> np.ndarray:
            """Under `vmap` there are many, and perhaps none has failed."""
            rows = np.array(failures, order="C").view(INT).reshape(-1, 1 + _MOST_DETAILS)
            for number, *details in rows.tolist():
                if number:
                    make, count = reports[number - 1]
                    raise make(*[*details, *"?" * count][:count])
            return np.ones(failures.shape[:-1], bool)

        if (known := self.concrete(failure)) is not None:
            throw(known)
            return results

        narrow = failure.view(np.int32)  # A callback runs under the caller's setting.
        if not results:
            jax.debug.callback(throw, narrow)

        def report(failure: Array) -> Array:
            verdict = jax.ShapeDtypeStruct((), BOOL)
            return jax.pure_callback(throw, verdict, failure, vmap_method="expand_dims")

        is_sound = lax.cond(failure[0] == 0, lambda _: True, report, narrow)
        # The results depend on the callback, so that none can be had without it. XLA would
        # fold a select between a constant result and the same constant.
        return [jnp.where(is_sound, x, is_sound.astype(x.dtype)) for x in results]


TARGET = Jax
