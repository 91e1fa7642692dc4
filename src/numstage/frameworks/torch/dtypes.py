"""PyTorch's dtypes, and its promotion of operands."""

from __future__ import annotations

from typing import Any

import numpy as np
import torch

from ...graph import DType, sizes
from ...library import Kind, Traced, trace
from ...library.operands import DTYPES
from ...staging.state import refuse
from ..formulas import cast, require_all

# Complex numbers are left out: its gradients of them are the conjugates of ours.
FROM_NUMPY = {dtype: getattr(torch, dtype.name) for dtype in DTYPES if dtype.kind != "c"}
_TO_NUMPY = {theirs: np.dtype(ours.name) for ours, theirs in FROM_NUMPY.items()}


def to_numpy(dtype: torch.dtype) -> DType:
    if dtype not in _TO_NUMPY:
        refuse(f"the dtype {dtype}", "use bool, an integer type, float32 or float64")
    return _TO_NUMPY[dtype]


def _example(x: Any) -> Any:
    x = trace(x)
    if x.kind is not Kind.ARRAY:
        return x.dtype.type(0).item()
    return torch.empty((0,) * x.ndim, dtype=FROM_NUMPY[x.dtype])


def promoted(a: Any, b: Any) -> tuple[Any, Any]:
    """Within a category, a tensor with axes outranks one without, and that outranks a number."""
    dtype = to_numpy(torch.result_type(_example(a), _example(b)))
    return cast(a, dtype), cast(b, dtype)


def floating(x: Any) -> Any:
    x = trace(x)
    return x if x.dtype.kind == "f" else cast(x, to_numpy(torch.get_default_dtype()))


def stored_as(x: Any, dtype: DType) -> Any:
    """A Python number that is to be an element must fit. A trial has seen to the constants."""
    if isinstance(x, Traced) and x.kind is Kind.PYTHON and not np.can_cast(x.dtype, dtype):
        message = f"value cannot be converted to type {dtype} without overflow"
        if dtype.kind == "f" and x.dtype.kind == "f":
            require_all((abs(x) > float(np.finfo(dtype).max)) == np.isinf(x), ValueError, message)
        elif dtype.kind in "iu":
            low, high = int(np.iinfo(dtype).min), min(int(np.iinfo(dtype).max), sizes.INT_MAX)
            low = -high if dtype.kind == "u" and x.dtype.kind == "i" else low  # which wraps
            require_all((x >= low) & (x <= high), ValueError, message)
    return cast(x, dtype)


def as_dtype(x: Any, dtype: torch.dtype | None) -> Any:
    return x if dtype is None else cast(x, to_numpy(dtype))
