"""TensorFlow's tensors, variables and tapes, as staging meets them."""

from __future__ import annotations

import operator
import types
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager
from typing import Any

import numpy as np
import tensorflow as tf
from tensorflow.python.eager import forwardprop_util, record
from tensorflow.python.framework import ops as tf_ops

from ...graph import DType, Value, current, sizes
from ...graph.interface import Path
from ...library import Traced, size
from ...library.operands import checked_dtype, known_items, refuse_unless
from ...staging.iterators import Range
from ...staging.lists import List
from ...staging.state import refuse, stager
from ...staging.tensors import Lengths, Tensor
from ..formulas import cast
from ..table import TabledDialect
from .functions import table

_TAKE_SHAPES = (tf.zeros, tf.ones, tf.fill, tf.eye, tf.range, tf.reshape, tf.broadcast_to, tf.tile)
_ALIGNMENT = 64  # bytes; its kernels abort on less


def to_array(x: Any) -> np.ndarray | str:
    if not tf.executing_eagerly():
        return "it is part of a graph, as in tf.function, where only ns.export works"
    if record.could_possibly_record() and _is_watched(x):
        return "a gradient tape watches it, and only ns.export keeps its gradient"
    return np.asarray((x.read_value() if isinstance(x, tf.Variable) else x)._numpy())


def _is_watched(x: Any) -> bool:
    if isinstance(x, tf.Variable):
        return x.trainable or _is_watched(x.handle)
    has_tangent = bool(forwardprop_util.pack_tangents([x])[1])
    return has_tangent or record.should_record_backprop([x])


def to_tensor(array: np.ndarray | None, is_detached: bool = False) -> tf.Tensor:
    """A tensor must never change, so it shares only the memory of an array that is ours alone."""
    if array is None:  # This call has taken a path that gives something else.
        return None
    flags = array.flags
    if flags.owndata and flags.c_contiguous and array.size and not array.ctypes.data % _ALIGNMENT:
        return tf.experimental.dlpack.from_dlpack(array.__dlpack__())
    return tf.constant(array)


def invalid_argument(message: str) -> Exception:
    return tf.errors.InvalidArgumentError(None, None, message)


class TensorFlowTensor(Tensor):
    framework, plain_type = "tensorflow", tf_ops.EagerTensor
    realise = staticmethod(to_tensor)


class TensorShape(Lengths):
    real_type = tf.TensorShape

    @property
    def rank(self) -> int:
        return len(self)

    def as_list(self) -> list[Any]:
        return list(self)


class TensorFlow(TabledDialect):
    tensor, table = TensorFlowTensor, table
    errors = types.MappingProxyType(dict.fromkeys((ValueError, IndexError), invalid_argument))

    def __init__(self) -> None:
        super().__init__()
        # What `tf.shape` has given. As sizes, they tell staging more than a tensor's contents do.
        self._sizes: dict[Value, Any] = {}
        # What `tf.range` has given. A loop over one needs no array, which a target might not size.
        self._ranges: dict[Value, Range] = {}
        if hasattr(tf.Tensor, "astype"):  # which comes with NumPy's promotion
            refuse("TensorFlow's NumPy behaviour", "leave it switched off")

    def adopt(self, obj: Any, path: Path) -> Any:
        if isinstance(obj, tf.DType):
            stager().outside.guard(path, "is", obj)
            return obj
        if isinstance(obj, tf.Tensor | tf.Variable):
            return self.pass_in(obj, path, to_array)
        return NotImplemented

    def call(self, function: Any, args: Sequence[Any], keywords: Mapping[str, Any]) -> Any:
        if function is tf.is_tensor:
            return isinstance(args[0], TensorFlowTensor)
        if function in _TAKE_SHAPES:
            args = tuple(map(self._as_sizes, args))
        elif not any(isinstance(x, Tensor | tf.DType) for x in (*args, *keywords.values())):
            _settle_width((*args, *keywords.values()))
        result = super().call(function, args, keywords)
        match args:
            case [Tensor() as x] if function is tf.shape and not keywords:
                self._sizes[result.array.value] = x.array.shape
            case [x, k] if function is operator.getitem and type(k) is int:
                if isinstance(shape := self._as_sizes(x), tuple):
                    self._sizes[result.array.value] = shape[k]
            case [_] | [_, _] | [_, _, _] if function is tf.range and not keywords:
                self._ranges[result.array.value] = Range.of(*args)
        return result

    def row(self, x: Tensor, position: Any) -> Any:
        if x.array.value not in self._ranges:
            return super().row(x, position)
        return self.tensor(cast(self._ranges[x.array.value].item(size(position)), x.array.dtype))

    def _as_sizes(self, x: Any) -> Any:
        if isinstance(x, tuple | List) and (items := known_items(x)) is not None:
            return tuple(map(self._as_sizes, items))
        return self._sizes.get(x.array.value, x) if isinstance(x, Tensor) else x

    def example(self, x: Tensor, array: np.ndarray) -> Any:
        is_variable = issubclass(x.python_type, tf.Variable)
        return tf.Variable(array, trainable=False) if is_variable else tf.constant(array)

    def trying(self) -> AbstractContextManager[Any]:
        return tf.init_scope()

    def dtype_of(self, result: Any) -> DType | None:
        return checked_dtype(result.dtype.as_numpy_dtype) if tf.is_tensor(result) else None

    def options(self, keywords: Mapping[str, Any]) -> dict[str, Any]:
        return {key: x for key, x in keywords.items() if key != "name"}


def _settle_width(x: Any) -> None:
    """A Python integer becomes int64 if int32 cannot hold it, which one trial does not show."""
    for item in known_items(x) or ():
        _settle_width(item)
    if isinstance(x, Traced) and x.python_type is int:
        fits = sizes.less(size(x), 2**31) * (1 - sizes.less(size(x), -(2**31)))
        if current().facts.specialise(fits) is None:
            refuse_unless(fits, "this integer is too large for tf.int32", "give it a dtype")


table.attributes.update(
    shape=lambda x: TensorShape(x.array.shape),
    ndim=lambda x: x.array.ndim,
    dtype=lambda x: tf.as_dtype(x.array.dtype),
)
