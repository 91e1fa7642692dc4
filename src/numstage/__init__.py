"""Compile plain NumPy, with its loops, branches and in-place writes, to native code."""

import importlib
from typing import TYPE_CHECKING, Any

from .collector import lasting_objects

with lasting_objects():
    from .compiled import Compiled, devices, jit
    from .errors import StagingError
    from .modes import Mode
    from .settings import config
    from .staging import compile_time, name_scope

if TYPE_CHECKING:
    from .debugging import BadOptimization, DebugMode, StochasticOrder
    from .export import export
    from .shapes import eval_on_shapes
    from .signatures import TensorSpec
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
    "BadOptimization",
    "Compiled",
    "DebugMode",
    "Mode",
    "StagingError",
    "StochasticOrder",
    "TensorSpec",
    "checkpoint",
    "compile_time",
    "config",
    "custom_vjp",
    "devices",
    "eval_on_shapes",
    "export",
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


def __getattr__(name: str) -> Any:
    """What `jit` alone does not need is loaded when it is asked for."""
    if name in ("symbolic", "export"):
        return importlib.import_module(f".{name}", __name__)
    if name in __all__:
        for home in (".transformed", ".signatures", ".shapes", ".debugging"):
            if found := getattr(importlib.import_module(home, __name__), name, None):
                return globals().setdefault(name, found)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
