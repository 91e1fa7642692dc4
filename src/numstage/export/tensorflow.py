"""TensorFlow. A failed check is an `Assert`, which raises `InvalidArgumentError`."""

from __future__ import annotations

import functools
import operator
import traceback
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import tensorflow as tf
from tensorflow.python.ops.control_flow_util import GraphOrParentsInXlaContext

from ..errors import StagingError
from ..graph import BOOL, INT, DType
from ..library import Kind
from .target import Array, Failed, Inexpressible, Integer, Lengths, Placeholder, Report, Tracer

_SAME_NAMES = """
    add ceil cos cosh equal erfinv exp expm1 floor greater greater_equal imag less less_equal log
    log1p logical_and logical_not logical_or logical_xor maximum minimum multiply negative nextafter
    ndtri not_equal real reciprocal rint sign sin sinh sqrt subtract tan
"""
_OTHER_NAMES = """
    absolute:abs arccos:acos arccosh:acosh arcsin:asin arcsinh:asinh arctan:atan arctan2:atan2
    arctanh:atanh conjugate:conj divide:truediv isfinite:is_finite isinf:is_inf isnan:is_nan
    power:pow remainder:floormod floor_divide:floordiv
    expit:sigmoid gammainc:igamma gammaincc:igammac gammaln:lgamma psi:digamma
"""
_BESSEL = "i0 i0e i1 i1e j0 j1 k0 k0e k1 k1e y0 y1"
_BITWISE = "bitwise_and bitwise_or bitwise_xor invert left_shift right_shift"


def _fmod(a: Array, b: Array) -> Array:
    """TensorFlow's own has no derivative, and lacks most dtypes."""
    if a.dtype.is_unsigned:
        return tf.math.floormod(a, b)
    if a.dtype.is_floating:
        rest = tf.math.floormod(tf.where(a < 0, -a, a), abs(b))
        return tf.where(a < 0, -rest, rest)
    return tf.cast(tf.truncatemod(tf.cast(a, tf.int64), tf.cast(b, tf.int64)), a.dtype)


def _gate(is_open: Array, x: Array) -> Array:
    """Only a derivative pays for the select, which TensorFlow would not fold away."""
    is_open = tf.identity(is_open)  # A rule can read only what its own branch has made.
    if (shape := tf.broadcast_static_shape(is_open.shape, x.shape)) != x.shape:
        x = tf.broadcast_to(x, shape)

    def pull_back(cotangent: Array) -> Array:
        return tf.where(is_open, cotangent, tf.zeros((), x.dtype))

    return tf.custom_gradient(lambda x: (tf.identity(x), pull_back))(x)


def _resized(x: Array, length: int) -> Array:
    spare = max(length - x.shape[-1], 0)
    return tf.pad(x[..., :length], [(0, 0)] * (len(x.shape) - 1) + [(0, spare)])


def _rfft(x: Array, points: int) -> Array:
    """The derivative of TensorFlow's own takes quadratic time and memory."""
    return tf.signal.fft(_resized(tf.complex(x, tf.zeros_like(x)), points))[..., : points // 2 + 1]


def _svd(a: Array, is_complete: bool) -> tuple[Array, Array, Array]:
    s, u, v = tf.linalg.svd(a, is_complete)
    return u, s, tf.linalg.adjoint(v)


def _slogdet(a: Array) -> tuple[Array, Array]:
    sign, size = tf.linalg.slogdet(a)
    return sign, tf.math.real(size)


def _extreme(fold: Callable[..., Array]) -> Callable[..., Array]:
    """TensorFlow's own starts from the greatest finite number, and can lose a NaN."""

    def reduce(x: Array, axes: Lengths) -> Array:
        if not x.dtype.is_floating:
            return fold(x, axes)
        has_nan = tf.reduce_any(tf.math.is_nan(x), axes)
        return tf.where(has_nan, tf.constant(np.nan, x.dtype), fold(x, axes))

    return reduce


class TensorFlow(Tracer):
    name = "TensorFlow"
    has_unsigned_arithmetic = False
    functions = {
        **{name: getattr(tf.math, name) for name in _SAME_NAMES.split()},
        **{a: getattr(tf.math, b) for a, b in (x.split(":") for x in _OTHER_NAMES.split())},
        **{name: getattr(tf.bitwise, name) for name in _BITWISE.split()},
        **{name: getattr(tf.math.special, f"bessel_{name}") for name in _BESSEL.split()},
        "fmod": _fmod,
        # These give NaN for huge numbers.
        "erf": lambda x: tf.math.erf(tf.clip_by_value(x, -30, 30)),
        "erfc": lambda x: tf.math.erfc(tf.clip_by_value(x, -30, 30)),
        # Its float64 derivative fails in a branch in a loop, on an operand from outside them.
        "tanh": lambda x: tf.tanh(tf.identity(x)),
        "complex": tf.complex,
        "where": tf.where,
        "gate": _gate,
    }
    reductions = {
        "add": tf.reduce_sum,
        "multiply": tf.reduce_prod,
        "maximum": _extreme(tf.reduce_max),
        "minimum": _extreme(tf.reduce_min),
        "logical_and": tf.reduce_all,
        "logical_or": tf.reduce_any,
    }
    routines = {
        **{name: getattr(tf.linalg, name) for name in ("solve", "inv", "det", "cholesky", "qr")},
        "fft": lambda x, points: tf.signal.fft(_resized(x, points)),
        "ifft": lambda x, points: tf.signal.ifft(_resized(x, points)),
        "rfft": _rfft,
        "irfft": lambda x, points: tf.signal.irfft(_resized(x, points // 2 + 1), [points]),
        "slogdet": _slogdet,
        "eigvalsh": lambda a: tf.math.real(tf.linalg.eigvalsh(a)),
        "svdvals": lambda a: tf.linalg.svd(a, compute_uv=False),
        "any_svd": _svd,
    }

    # AutoGraph would rewrite the interpreter, whose control flow is not the user's.
    present = staticmethod(tf.autograph.experimental.do_not_convert)

    def __init__(self) -> None:
        self._tokens: dict[int, np.ndarray] = {}
        self._latest: dict[Any, list[Any]] = {}  # in each graph, what is done once its checks are

    def _checked(self) -> Any:
        """For what must wait for the checks so far, as it writes or could fail by itself."""
        return tf.control_dependencies(self._latest.get(tf.compat.v1.get_default_graph(), []))

    def _once_checked(self, x: Array) -> Array:
        with self._checked():
            return tf.identity(x)

    def _follow(self, step: Any) -> None:
        if not tf.executing_eagerly():
            self._latest[tf.compat.v1.get_default_graph()] = [step]

    @staticmethod
    def describe(obj: Any) -> Placeholder | None:
        if not isinstance(obj, tf.Tensor | tf.Variable):
            return None
        if not obj.shape.is_fully_defined():
            reason = f"a tensor of shape {obj.shape} cannot be exported, as a size is unknown"
            raise StagingError(reason, "let tf.function trace once for each shape")
        kind = Kind.ARRAY if obj.shape.rank or isinstance(obj, tf.Variable) else Kind.SCALAR
        return Placeholder(tuple(obj.shape), np.dtype(obj.dtype.as_numpy_dtype), kind)

    def array(self, obj: Any, dtype: DType) -> Array:
        is_ours = isinstance(obj, tf.Tensor | tf.Variable)
        return tf.convert_to_tensor(obj if is_ours else np.array(obj, dtype))

    def concrete(self, x: Array) -> np.ndarray | None:
        return None if tf.is_symbolic_tensor(x) else np.asarray(x)

    def is_mutable(self, obj: Any) -> bool:
        return isinstance(obj, tf.Variable)

    def memory(self, obj: Any) -> np.ndarray | None:
        """A variable shares memory only with itself."""
        return self._tokens.setdefault(id(obj), np.empty(1)) if self.is_mutable(obj) else None

    def assign(self, obj: Any, contents: Array) -> None:
        with self._checked():
            obj.assign(contents)

    stop_gradient = staticmethod(tf.stop_gradient)

    def with_derivative(self, x: Array, derivative: Callable[..., Any]) -> Array:
        return tf.custom_gradient(lambda x: (tf.identity(x), derivative))(x)

    def cast(self, x: Array, dtype: DType) -> Array:
        if x.dtype == tf.bool and dtype.kind == "c":
            x = tf.cast(x, tf.float32)
        return x if x.dtype == dtype else tf.cast(x, dtype)

    def arange(self, length: int) -> Array:
        return tf.range(length, dtype=tf.int64)

    reshape = staticmethod(tf.reshape)
    transpose = staticmethod(tf.transpose)
    broadcast = staticmethod(tf.broadcast_to)
    concatenate = staticmethod(tf.concat)
    matmul = staticmethod(tf.matmul)

    def _vector(self, numbers: Sequence[Integer]) -> Array:
        if all(isinstance(n, int) for n in numbers):
            return self.array(numbers, INT)
        return tf.stack([self.array(n, INT) for n in numbers])

    def block(self, x: Array, corner: Sequence[Integer], shape: Lengths) -> Array:
        with self._checked():
            return tf.slice(x, self._vector(corner), self._vector(shape))

    def crop(self, x: Array, shape: Sequence[Integer]) -> Array:
        return self.block(x, [0] * len(shape), tuple(shape))

    def with_block(self, x: Array, corner: Sequence[Integer], block: Array) -> Array:
        begin = self._vector(corner)
        end, strides = begin + self._vector(block.shape), self._vector([1] * len(corner))
        with self._checked():
            return tf.raw_ops.TensorStridedSliceUpdate(
                input=x, begin=begin, end=end, strides=strides, value=block
            )

    def gather(self, x: Array, indices: Sequence[Array]) -> Array:
        with self._checked():
            if len(indices) == 1:
                return tf.gather(x, indices[0])
            return tf.gather_nd(x, tf.stack(indices, -1))

    def scatter(self, line: Array, positions: Array, elements: Array) -> Array:
        with self._checked():
            return tf.tensor_scatter_nd_update(line, positions[:, None], elements)

    def argmax(self, x: Array, axis: int, is_least: bool) -> Array:
        if x.dtype == tf.bool:
            return tf.argmax(x != is_least, axis)
        wins = x == (tf.reduce_min if is_least else tf.reduce_max)(x, axis, keepdims=True)
        if x.dtype.is_floating:
            is_nan = tf.math.is_nan(x)
            wins = tf.where(tf.reduce_any(is_nan, axis, keepdims=True), is_nan, wins)
        return tf.argmax(wins, axis)

    def argsort(self, line: Array) -> Array:
        # `top_k` is stable, and takes the greatest first.
        opposite = operator.neg(line) if line.dtype.is_floating else tf.bitwise.invert(line)
        return self.cast(tf.math.top_k(opposite, line.shape[0]).indices, INT)

    def check(self, holds: Array, report: Report, details: Sequence[Integer]) -> None:
        if tf.executing_eagerly():
            if not holds:
                raise Failed(report, details)
            return
        if GraphOrParentsInXlaContext(tf.compat.v1.get_default_graph()):
            raise Inexpressible(
                "this line's check under XLA, which drops assertions", "leave out jit_compile=True"
            )
        error = report(*["{}"] * len(details))
        places = traceback.format_tb(error.__traceback__, limit=-1)
        message = f"{type(error).__name__}: {error}\n{''.join(places)}"
        data = [message, *(self.array(n, INT) for n in details)]
        with self._checked():
            self._follow(tf.raw_ops.Assert(condition=holds, data=data))

    def cond(self, test: Array, then: Any, otherwise: Any) -> list[Array]:
        # TensorFlow takes no branch that gives nothing.
        sides = (lambda side=x: [*side(), self._once_checked(test)] for x in (then, otherwise))
        *results, done = tf.cond(self._once_checked(test), *sides)
        self._follow(done)
        return results

    def loop(
        self,
        start: Integer,
        stop: Integer | None,
        body: Any,
        state: list[Array],
        may_break: bool,
        most: int | None,
    ) -> list[Array]:
        def goes_on(index: Array, flags: list[Array], state: list[Array]) -> Array:
            tests = [*flags, *([] if stop is None else [index < stop])]
            return functools.reduce(tf.logical_and, tests) if tests else self.array(True, BOOL)

        def trip(index: Array, flags: list[Array], state: list[Array]) -> Any:
            again, state = body(index, list(state))
            return self._once_checked(index) + 1, [again] * may_break, state

        first = self._once_checked(self.array(start, INT))
        carry = first, [self.array(True, BOOL)] * may_break, state
        done, _, state = tf.while_loop(goes_on, trip, carry)
        self._follow(done)
        return list(state)


TARGET = TensorFlow
