"""PyTorch as a source.

In reading order:

    dtypes      its promotion rules
    kinks       its gradients where there is no derivative
    functions   the table: creation, elementwise work, reductions and products
    views       the table: shapes, indexing and writes
    neural      the table: `torch.nn.functional`
    modules     `nn.Module`
    memory      between tensors and arrays
    strides     where an array lies in memory, and when `view` fails
    layouts     its tensors, with their axes in its order
    overlaps    the writes that it forbids, or makes in an order that shows
    addresses   telling two arrays apart at run time, for those checks
    dialect     its modes and calls, as staging meets them
    saved       what its backward pass needs unchanged
    autograd    a compiled call as one node of its graph
    errors      a refusal that is also its `RuntimeError`
"""

from .dialect import Torch as DIALECT

__all__ = ["DIALECT"]
