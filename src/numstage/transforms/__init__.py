"""What `grad`, `vmap` and their kin stage. Each is a function of staged values.

The derivatives only mark the graph, with a `Watch` on each input and a `Pullback` where
cotangents are wanted. The `autodiff` pass does the rest, once it is known which arrays are written.
"""

from .derivatives import gradient, jacobian, jvp, repeated_vjp, stop_gradient, vjp
from .mapping import vmap
from .rules import checkpoint, custom_vjp

__all__ = [
    "checkpoint",
    "custom_vjp",
    "gradient",
    "jacobian",
    "jvp",
    "repeated_vjp",
    "stop_gradient",
    "vjp",
    "vmap",
]
