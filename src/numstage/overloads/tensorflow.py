"""Python's control flow as `tf.cond` and `tf.while_loop`, inside `tf.function`."""

from __future__ import annotations

import functools
import operator
import re
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from ..errors import StagingError
from .builtins import index_of
from .framework import Flat, Framework, Shape, Type
from .hooks import Overloads


class TensorFlow(Framework):
    wants_value = re.compile(
        r"OperatorNotAllowedInGraph|SymbolicTensor|symbolic `?tf.Tensor|Tensor is unhashable"
    )

    def is_tensor(self, x: Any) -> bool:
        return isinstance(x, tf.Tensor)

    def is_traced(self, x: Any) -> bool:
        return isinstance(x, tf.Tensor | tf.Variable) and not tf.executing_eagerly()

    def truth(self, x: Any) -> Any:
        is_boolean = x.dtype == tf.bool and x.shape.rank == 0 and self.is_tensor(x)
        return x if is_boolean else tf.reshape(tf.cast(x, tf.bool), ())

    def type_of(self, x: Any) -> Type:
        if isinstance(x, int) and not isinstance(x, bool):
            return Type(tf.int32 if -(2**31) <= x < 2**31 else tf.int64, is_weak=True)
        tensor = tf.convert_to_tensor(x)
        return Type(tensor.dtype, tuple(tensor.shape or ()), type(x) in (float, complex))

    def promote(self, a: Type, b: Type) -> Type:
        if _kind(a) == _kind(b) and a.dtype != b.dtype and not (a.is_weak or b.is_weak):
            dtypes = (x.dtype.as_numpy_dtype for x in (a, b))
            return a._replace(dtype=tf.as_dtype(np.promote_types(*dtypes)))
        return max(a, b, key=lambda x: (_kind(x), not x.is_weak, x.dtype.size))

    def common_shape(self, a: Shape, b: Shape) -> Shape | None:
        return tuple(m if m == n else None for m, n in zip(a, b)) if len(a) == len(b) else None

    def cast(self, x: Any, type: Type) -> Any:
        # Going through a tensor would round a Python float to float32.
        x = tf.cast(x if tf.is_tensor(x) else np.asarray(x, type.dtype.as_numpy_dtype), type.dtype)
        # A loop takes the static shape of its initial state to hold on every trip.
        return tf.compat.v1.placeholder_with_default(x, type.shape) if None in type.shape else x

    def zeros(self, type: Type) -> Any:
        return self.cast(tf.zeros([n or 0 for n in type.shape], type.dtype), type)

    def copy(self, x: Any) -> Any:
        return tf.identity(x)

    def scalar(self, x: Any) -> Any:
        return tf.reshape(x, ())

    def check(self, x: Any, holds: Any, error: StagingError) -> Any:
        with tf.control_dependencies([tf.raw_ops.Assert(condition=holds, data=[str(error)])]):
            return tf.identity(x)

    def record(self, block: Flat, types: Sequence[Type]) -> Flat:
        specs = [tf.TensorSpec(type.shape, type.dtype) for type in types]
        return tf.function(block, autograph=False).get_concrete_function(*specs)

    def cond(self, test: Any, then: Flat, otherwise: Flat) -> list[Any]:
        results = tf.cond(test, then, otherwise)
        return results if isinstance(results, list) else [results]  # It unpacks a list of one.

    def while_loop(self, step: Flat, state: list[Any], most_trips: int | None) -> list[Any]:
        return tf.while_loop(lambda going, *_: going, step, state, maximum_iterations=most_trips)

    def length(self, x: Any) -> Any:
        return tf.shape(x)[0] if x.shape[0] is None else x.shape[0]

    def call(self, function: Any, args: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
        """Only an eager tensor answers these builtins by itself."""
        if function is len and len(args) == 1 and self.is_traced(args[0]):
            return index_of(self.length(args[0]))
        if any(function is x for x in (enumerate, zip, reversed, list, tuple)):
            args = tuple(tf.unstack(x) if self._has_known_rows(x) else x for x in args)
        return function(*args, **keywords)

    def _has_known_rows(self, x: Any) -> bool:
        return self.is_traced(x) and bool(x.shape.rank) and x.shape[0] is not None

    def operate(self, function: Callable[..., Any], *operands: Any) -> Any:
        """TensorFlow mixes no dtypes, but merging may have changed one."""
        if all(self.is_tensor(x) or type(x) in (int, float) for x in operands):
            types = [Type(x.dtype) if self.is_tensor(x) else self.type_of(x) for x in operands]
            if len({x.dtype for x in types}) > 1:
                common = self.promote(*types)
                operands = tuple(self.cast(x, common) for x in operands)
        return function(*operands)

    def calculate(self, function: Callable[..., Any], *scalars: Any) -> Any:
        a, b = scalars[0], scalars[-1]
        if function is operator.rshift:
            return tf.bitwise.right_shift(a, b)
        if function is operator.floordiv and a.dtype.is_floating:  # `a / b` may round up to an int.
            return tf.round((a - a % b) / b)
        return function(*scalars)


def _kind(type: Type) -> int:
    return type.dtype.is_integer + 2 * type.dtype.is_floating + 3 * type.dtype.is_complex


class _Overloads(Overloads):
    def entry(self, converted: Callable[..., Any]) -> Callable[..., Any]:
        return tf.autograph.experimental.do_not_convert(super().entry(converted))


__getattr__ = functools.partial(getattr, _Overloads(TensorFlow()))
