"""Compile plain NumPy, with its loops, branches and in-place writes, to native code."""

from .compiled import Compiled, jit
from .errors import StagingError
from .modes import Mode
from .settings import config
from .shapes import eval_on_shapes
from .signatures import TensorSpec
from .staging import compile_time, name_scope
from .transformed import (
    checkpoint,
    custom_vjp,
    grad,
    hessian,
    jacobian,
    jvp,
    stop_gradient,
    value_and_grad,
    vjp,
    vmap,
)

__all__ = [
    "Compiled",
    "Mode",
    "StagingError",
    "TensorSpec",
    "checkpoint",
    "compile_time",
    "config",
    "custom_vjp",
    "eval_on_shapes",
    "grad",
    "hessian",
    "jacobian",
    "jit",
    "jvp",
    "name_scope",
    "stop_gradient",
    "value_and_grad",
    "vjp",
    "vmap",
]
