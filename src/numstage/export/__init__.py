"""Run a staged graph with another framework's operations and control flow.

In reading order:

    exported     `export`: from a call's arguments to its results
    programs     staging for those arguments, and the test of whether a later call fits
    rolls        `np.roll`, as copies of blocks
    unrolling    loops whose arrays change shape in a way that is known beforehand
    routines     transforms and linear algebra, by the few routines that a target has
    functions    maps and reductions that a target lacks, or defines otherwise than NumPy
    formulas, special     what stands in for them, for NumPy's functions and for SciPy's
    untaken      keeping what a select leaves out from the target's own derivatives
    capacities   how much room an array needs whose size depends on data
    ownership    whether references may pass through traced control flow as values
    target       what the interpreter asks of a framework
    views        a view as slices, transposes and broadcasts, and a write through one
    memory       references, as buffers whose contents each write replaces
    heaps        references whose other names depend on the path taken, as addresses
    scalars      sizes and conditions
    frame        what each value holds during a run
    operations   maps, reductions, products and sorts
    interpreter  each node, and control flow
    jax, tensorflow, torch    the tables
    jax_calls    derivatives that JAX cannot take unaided: in 64 bits, and of a `while_loop`
"""

import sys
from types import ModuleType

from .exported import export

__all__ = ["export"]


class _Callable(ModuleType):
    """Importing this package binds `numstage.export` to it, so it must serve as the function."""

    __call__ = staticmethod(export)


sys.modules[__name__].__class__ = _Callable
