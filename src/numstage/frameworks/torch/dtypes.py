"""PyTorch's dtypes, and its promotion of operands."""

from __future__ import annotations

from typing import Any

import numpy as np
import torch

from ...graph import DType
from ...library import Kind, trace
from ...library.operands import DTYPES
from ...staging.state import refuse
from ..formulas import cast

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


def as_dtype(x: Any, dtype: torch.dtype | None) -> Any:
    return x if dtype is None else cast(x, to_numpy(dtype))
